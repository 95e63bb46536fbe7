#include "libconvert/formats/ge/fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "libconvert/formats/confined.h"
#include "libconvert/ge/types.h"
#include "libconvert/support/open_file.h"
#include "libconvert/tensor/file_limits.h"

namespace msconv::ge_format {
namespace {

const Rule kType{"ge.dtype.unsupported", Basis::Format,
                 "A tensor of a GE graph holds bool, integers of 8 bits or more, or floats of 16 bits or more."};
const Rule kSize{"ge.tensor.size", Basis::Format,
                 "A tensor of a GE graph has at most 64 axes of legal sizes, and a constant the bytes that they need."};
const Rule kExternal{"ge.external.data", Basis::Format,
                     "An external weight is a file in the model's folder or below it, which holds the bytes named."};

constexpr size_t kMostAxes = 64;

template <typename List>
Json array_of(const List& list) {
  return Json::Array(list.begin(), list.end());
}

Json json_of(const ge_ir::AttrDef& attr) {
  switch (attr.value_case()) {
    case ge_ir::AttrDef::kS:
      return attr.s();
    case ge_ir::AttrDef::kI:
      return attr.i();
    case ge_ir::AttrDef::kF:
      return double{attr.f()};
    case ge_ir::AttrDef::kB:
      return attr.b();
    case ge_ir::AttrDef::kDt:
      return attr.dt();
    case ge_ir::AttrDef::kListListInt: {
      Json::Array rows;
      for (const ge_ir::IntRow& row : attr.list_list_int().list_list_i()) rows.push_back(array_of(row.list_i()));
      return rows;
    }
    case ge_ir::AttrDef::kList: {
      const ge_ir::ListValue& list = attr.list();
      if (!list.s().empty()) return array_of(list.s());
      if (!list.f().empty()) return array_of(std::vector<double>(list.f().begin(), list.f().end()));
      if (!list.b().empty()) return array_of(list.b());
      return array_of(list.dt().empty() ? list.i() : list.dt());
    }
    default:
      return {};
  }
}

bool is_plain(std::string_view format) {
  return format.find_first_not_of("NCHWD") == std::string_view::npos || format == "RESERVED" || format == "ALL" ||
         format == "FORMAT_RESERVED";
}

// A number overrides the name. Only its lowest byte is the format.
std::string named_format(const Attrs& attrs, std::string_view number_attr, const std::string& name) {
  static const std::map<int64_t, std::string> kNames{
      {0, "NCHW"},  {1, "NHWC"},   {2, "ND"},          {3, "NC1HWC0"}, {4, "FRACTAL_Z"}, {14, "CHWN"},
      {16, "HWCN"}, {27, "NDHWC"}, {29, "FRACTAL_NZ"}, {30, "NCDHW"},  {31, "DHWCN"},    {32, "NDC1HWC0"}};
  const auto known = attrs.has(number_attr) ? kNames.find(attrs.integer(number_attr) & 0xff) : kNames.end();
  return known == kNames.end() ? name : known->second;
}

DType supported_dtype(std::optional<ge::Type> type, const std::string& name) {
  if (const std::optional<DType> dtype = type ? ge::dtype_of(*type) : std::nullopt) return *dtype;
  throw RuleError(kType, fmt::format("its element type is {}, which is unsupported; use bool, an integer type, or a "
                                     "float type of 16 bits or more",
                                     name));
}

void require_sizes(const Sizes& sizes, int64_t least) {
  const bool are_legal = std::all_of(sizes.begin(), sizes.end(), [&](int64_t size) { return size >= least; });
  if (sizes.size() > kMostAxes || !(are_legal || (least < 0 && sizes == Sizes{-2}))) {
    throw RuleError(
        kSize, fmt::format("its shape is {}; it may have {} sizes of {} or more", excerpt(sizes), kMostAxes, least));
  }
  element_count(sizes);  // Throws if it overflows.
  if (const std::optional<std::string> excess = excess_of(sizes)) throw RuleError(kSize, *excess);
}

uint64_t byte_count(const Description& described) {
  require_sizes(described.sizes, 0);
  return static_cast<uint64_t>(element_count(described.sizes)) * size_of(described.dtype);
}

void require_bytes(uint64_t held, const Description& described) {
  if (held == byte_count(described)) return;
  throw RuleError(kSize, fmt::format("it holds {} bytes; as {}{} it must hold {}", held, name_of(described.dtype),
                                     to_string(described.sizes), byte_count(described)));
}

Tensor external(const Attrs& place, const Description& described, const std::string& model_path) {
  const std::string location = place.text("location", place.text("file_path", ""));
  const auto offset = static_cast<uint64_t>(place.integer("offset", 0));
  const uint64_t bytes = byte_count(described);
  if (place.integer("length", 0) != 0) require_bytes(static_cast<uint64_t>(place.integer("length")), described);
  if (bytes == 0) return Tensor::zeros(described.dtype, described.sizes);
  std::shared_ptr<void> mapped;
  try {
    const OpenFile file(confined(model_path, location));
    if (offset > file.size() || bytes > file.size() - offset) {
      throw Error(fmt::format("{} has {} bytes, and {} should start at {}; it is truncated or belongs to another model",
                              excerpt(location), file.size(), bytes, offset));
    }
    mapped = file.map();
  } catch (const Error& error) {
    throw RuleError(kExternal, error.what());
  }
  std::byte* start = static_cast<std::byte*>(mapped.get()) + offset;
  if (offset % size_of(described.dtype) == 0) return {described.dtype, described.sizes, start, mapped};
  Tensor aligned = Tensor::uninitialised(described.dtype, described.sizes);
  std::memcpy(aligned.mutable_data(), start, bytes);
  return aligned;
}

Weight file_constant(const Attrs& attrs, const std::string& model_path) {
  const int64_t number = attrs.integer("dtype");
  Weight weight{
      {supported_dtype(ge::find_type_by_number(number), fmt::format("number {}", number)), attrs.integers("shape")}};
  require_sizes(weight.description.sizes, 0);
  if (attrs.text("location", attrs.text("file_path", "")).empty()) return weight;  // Known only by its file_id.
  weight.data = external(attrs, weight.description, model_path);
  return weight;
}

}  // namespace

Attrs attributes_of(const Entries& entries) {
  constexpr size_t kMostAttributes = 1024;  // Adding one costs a search.
  Attrs attrs;
  for (const ge_ir::Entry& entry : entries) {
    Json value = entry.key().starts_with('_') ? Json() : json_of(entry.value());
    if (!value.is_null()) attrs.set(entry.key(), std::move(value));
    if (attrs.members().size() > kMostAttributes) {
      throw RuleError(kSize, fmt::format("it has {} attributes; it may have {}", entries.size(), kMostAttributes));
    }
  }
  return attrs;
}

Json bookkeeping(const Entries& entries, std::string_view name) {
  const auto found =
      std::find_if(entries.begin(), entries.end(), [&](const ge_ir::Entry& entry) { return entry.key() == name; });
  return found == entries.end() ? Json() : json_of(found->value());
}

bool Description::is_tiled() const { return !is_plain(format); }

std::string format_of(const ge_ir::TensorDescriptor& descriptor) {
  const Attrs attrs = attributes_of(descriptor.attr());
  std::string stored = named_format(attrs, "format_for_int", descriptor.layout());
  if (is_plain(stored) || attrs.integers("origin_shape", {}).empty()) return stored;
  return named_format(attrs, "origin_format_for_int", attrs.text("origin_format", "ND"));
}

Description description_of(const ge_ir::TensorDescriptor& descriptor) {
  const Attrs attrs = attributes_of(descriptor.attr());
  const std::string& type = ge_ir::DataType_Name(descriptor.dtype());
  Description described{supported_dtype(ge::find_type(type), type.empty() ? "unknown" : type),
                        {descriptor.shape().dim().begin(), descriptor.shape().dim().end()},
                        format_of(descriptor),
                        !is_plain(named_format(attrs, "format_for_int", descriptor.layout()))};
  if (described.is_stored_in_tiles && !described.is_tiled()) described.sizes = attrs.integers("origin_shape");
  require_sizes(described.sizes, -1);
  return described;
}

Weight take_weight(ge_ir::OpDef& op, const std::string& model_path) {
  const Attrs attrs = attributes_of(op.attr());
  if (op.type() == "FileConstant") return file_constant(attrs, model_path);
  Entries& entries = *op.mutable_attr();
  const auto value = std::find_if(entries.begin(), entries.end(), [](const ge_ir::Entry& entry) {
    return entry.key() == "value" && entry.value().has_t();
  });
  if (value == entries.end()) {
    if (op.output_desc().empty()) throw RuleError(kSize, "it has neither a value nor a descriptor of one");
    return {description_of(op.output_desc(0))};
  }
  ge_ir::TensorDef& tensor = *value->mutable_value()->mutable_t();
  Weight weight{description_of(tensor.desc())};
  const Description& described = weight.description;
  const Attrs own = attributes_of(tensor.desc().attr());
  if (described.is_stored_in_tiles) return weight;
  if (own.has("location") || attrs.has("location")) {
    weight.data = external(own.has("location") ? own : attrs, described, model_path);
  } else if (!tensor.data().empty()) {
    require_bytes(tensor.data().size(), described);
    const auto owner = std::make_shared<std::string>(std::move(*tensor.mutable_data()));
    weight.data = Tensor(described.dtype, described.sizes, owner->data(), owner);
  } else if (byte_count(described) == 0) {
    weight.data = Tensor::zeros(described.dtype, described.sizes);
  }
  return weight;
}

}  // namespace msconv::ge_format
