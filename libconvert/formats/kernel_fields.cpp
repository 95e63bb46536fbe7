#include "libconvert/formats/kernel_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "libconvert/support/text.h"

namespace msconv::kernel_json {
namespace {

const Rule kMisspeltKey{"kernel.key.misspelt", Basis::Format, "A key of the format is spelt exactly, in lower case."};
const Rule kRepeatedAttr{"attr.repeated", Basis::Format, "An operator lists each attribute once."};
const Rule kTooManyAttrs{"attr.too-many", Basis::Format, "An operator has at most 1,024 attributes."};
const Rule kUnknownType{"tensor.dtype.unknown", Basis::Format, "A tensor's `data_type` names a known type."};
const Rule kUnknownLayout{"tensor.layout.unknown", Basis::Format, "A tensor's `format` names a known layout."};
const Rule kRank{"tensor.rank.too-high", Basis::Format, "A tensor has at most 32 axes."};
const Rule kBadSize{"tensor.size.invalid", Basis::Format, "A size is a whole number from 0 up, -1 or a Symbol object."};
const Rule kTooLarge{"tensor.size.overflow", Basis::Format, "A tensor has at most 2^58 elements."};
const Rule kSymbolicShape{"tensor.symbolic-shape", Basis::Format, "`symbolic_shape` agrees with `shape`."};
const Rule kMention{"tensor.mention.differs", Basis::Format,
                    "Every mention of a tensor gives the same type and shape, and agrees on FRACTAL_NZ."};
const Rule kConstantShape{"constant.shape", Basis::Format, "A constant has as many numbers as its shape has elements."};
const Rule kConstantChanged{"constant.does-not-fit", Basis::Format, "A constant's value lies within its type."};
const Rule kTypeId{"setting.type-id", Basis::Format, "A type that is passed as an input is a MindSpore type id."};

constexpr int64_t kUnknownSize = -1;
constexpr int64_t kUnknownRank = -2;

constexpr std::array<std::string_view, 19> kLayouts{
    kDefaultLayout, "NCHW",          "NHWC",        kFractalNz,    "NC1HWC0",   "ND",    "HWCN",
    "NDHWC",        "NCDHW",         "DHWCN",       "CHWN",        "NDC1HWC0",  "FracZ", "FRACTAL_Z",
    "FRACTAL_Z_3D", "FRACTAL_Z_C04", "NC1HWC0_C04", "NC1KHKWHWC0", "C1HWNCoC0",
};

constexpr std::array<std::pair<int64_t, DType>, 15> kTypeIds{{
    {30, DType::Bool},
    {32, DType::Int8},
    {33, DType::Int16},
    {34, DType::Int32},
    {35, DType::Int64},
    {37, DType::UInt8},
    {38, DType::UInt16},
    {39, DType::UInt32},
    {40, DType::UInt64},
    {42, DType::Float16},
    {43, DType::Float32},
    {44, DType::Float64},
    {45, DType::BFloat16},
    {48, DType::Complex64},
    {49, DType::Complex128},
}};

[[noreturn]] void refuse_kind(std::string_view key, const Json& value, std::string_view kind) {
  throw JsonError(value.where, fmt::format("\"{}\" is {}; it must be {}", key, excerpt(value), kind));
}

const Json::Array& list_at(const Json& object, std::string_view key) {
  const Json& value = object.at(key);
  if (!value.is_array()) refuse_kind(key, value, "a list");
  return value.as_array();
}

DType dtype_of(const Json& tensor) {
  if (const std::optional<DType> type = parse_dtype(text_at(tensor, "data_type"))) return *type;
  const Json& name = tensor.at("data_type");
  throw PlacedError(kUnknownType, name.where,
                    fmt::format("the type {} is unknown; use bool, int8 to int64, uint8 to uint64, float16, bfloat16, "
                                "float32, float64, complex64 or complex128",
                                excerpt(name)));
}

bool is_only(const Json::Array& sizes, int64_t size) {
  return sizes.size() == 1 && sizes[0].is_int() && sizes[0].as_int() == size;
}

// Sizes of 0 are left out, so that no stride overflows either.
void require_countable(const Shape& shape, Location where) {
  int64_t room = int64_t{1} << kMaxElementsLog2;
  for (const Dim& dim : shape) {
    if (dim.is_static() && dim.size() > 0) room /= dim.size();
  }
  if (room > 0) return;
  throw PlacedError(kTooLarge, where,
                    fmt::format("the element count of the shape {} overflows; the limit is 2^{}", to_string(shape),
                                kMaxElementsLog2));
}

const Json::Array* symbolic_shape_of(const Json& tensor, size_t rank) {
  const Json* names = given(tensor, "symbolic_shape");
  if (names == nullptr) return nullptr;
  const Json::Array& list = list_at(tensor, "symbolic_shape");
  if (list.size() == rank) return &list;
  if (list.size() + rank == 1) return nullptr;  // A scalar, written both ways.
  throw PlacedError(kSymbolicShape, names->where,
                    fmt::format("symbolic_shape has {} entries, but shape has {}", list.size(), rank));
}

void collect_leaves(const Json& json, std::vector<const Json*>& leaves) {
  if (!json.is_array()) {
    leaves.push_back(&json);
    return;
  }
  for (const Json& element : json.as_array()) collect_leaves(element, leaves);
}

// Returns false if the type cannot hold the value, rounding aside.
bool store(const Json& written, Tensor& data, int64_t index) {
  const DType type = data.dtype();
  if (is_integer(type) && written.is_int()) {  // Not through a double, which would lose digits.
    const bool is_negative = written.as_double() < 0;
    const int64_t bits = is_negative ? written.as_int() : static_cast<int64_t>(written.as_uint());
    data.set_integer(index, bits);
    return data.integer(index) == bits && (data.number(index) < 0) == is_negative;
  }
  const double number = written.is_bool() ? static_cast<double>(written.as_bool()) : number_of(written);
  data.set_number(index, number);
  if (is_integer(type)) return data.number(index) == number;
  return type == DType::Bool || !std::isfinite(number) || std::isfinite(data.number(index));
}

}  // namespace

const Json* given(const Json& object, std::string_view key) {
  const Json* value = object.find(key);
  return value == nullptr || value->is_null() ? nullptr : value;
}

const std::string& text_at(const Json& object, std::string_view key) {
  const Json& value = object.at(key);
  if (!value.is_string()) refuse_kind(key, value, "a string");
  return value.as_string();
}

std::vector<const Json*> tensors_at(const Json& object, std::string_view key) {
  std::vector<const Json*> tensors;
  if (given(object, key) == nullptr) return tensors;
  const Json::Array& list = list_at(object, key);
  tensors.reserve(list.size());
  for (const Json& entry : list) collect_leaves(entry, tensors);
  return tensors;
}

std::string_view known_spelling(std::string_view name, std::span<const std::string_view> known) {
  for (const std::string_view candidate : known) {
    if (equal_in_any_case(name, candidate)) return candidate;
  }
  return {};
}

namespace {

// A misspelt optional key would otherwise change the meaning in silence.
bool is_unknown_key(const Json::Object::value_type& member, std::initializer_list<std::string_view> known) {
  const std::string_view key = member.first;
  if (std::find(known.begin(), known.end(), key) != known.end()) return false;
  const std::string_view meant = known_spelling(key == "attrs" ? "attr" : key, known);
  if (meant.empty()) return true;
  throw PlacedError(kMisspeltKey, member.second.where, fmt::format("the key \"{}\" must be spelt \"{}\"", key, meant));
}

bool is_unknown_tensor_key(const Json::Object::value_type& member) {
  return is_unknown_key(member, {"data_type", "format", "name", "shape", "tensor_name", "value", "symbolic_shape"});
}

}  // namespace

Json take_unknown_keys(Json& object, std::initializer_list<std::string_view> known) {
  Json::Object unknown;
  for (auto& member : object.as_object()) {
    if (is_unknown_key(member, known)) unknown.emplace_back(member.first, std::move(member.second));
  }
  return unknown;
}

Attrs take_attrs(Json& op) {
  Attrs attrs;
  const auto add = [&attrs](const std::string& name, Json& value) {
    if (attrs.find(name) != nullptr) {
      throw PlacedError(kRepeatedAttr, value.where, fmt::format("attribute '{}' is given twice", name));
    }
    if (attrs.members().size() == kMaxAttrs) {
      throw PlacedError(kTooManyAttrs, value.where, fmt::format("there are more than {} attributes", kMaxAttrs));
    }
    attrs.set(name, std::move(value));
  };
  for (auto& [key, attr] : op.as_object()) {
    if (key != "attr" || attr.is_null()) continue;
    if (attr.is_object()) {
      for (auto& [name, value] : attr.as_object()) add(name, value);
      continue;
    }
    if (!attr.is_array()) refuse_kind(key, attr, "a list, an object or null");
    for (Json& entry : attr.as_array()) {
      Json value = entry.at("value");
      add(text_at(entry, "name"), value);
    }
  }
  return attrs;
}

std::string TensorReader::layout_of(const Json& tensor) {
  if (given(tensor, "format") == nullptr) return std::string(kDefaultLayout);
  const std::string& name = text_at(tensor, "format");
  if (const std::string_view known = known_spelling(name, kLayouts); !known.empty()) return std::string(known);
  diagnostics_.push_back({&kUnknownLayout, Severity::Warning,
                          fmt::format("the layout {} is unknown, and is taken as row-major", excerpt(name)),
                          tensor.at("format").where});
  return name;
}

Shape TensorReader::shape_of(const Json& tensor) {
  const Json::Array& sizes = list_at(tensor, "shape");
  const Location where = tensor.at("shape").where;
  if (sizes.size() > kMaxRank) {
    throw PlacedError(kRank, where, fmt::format("the shape has {} axes; the limit is {}", sizes.size(), kMaxRank));
  }
  const Json::Array* names = symbolic_shape_of(tensor, sizes.size());
  Shape shape;
  shape.reserve(sizes.size());
  for (const Json& size : sizes) {
    const Json* name = names == nullptr ? nullptr : &(*names)[shape.size()];
    if (size.is_object()) {
      shape.push_back(symbols_.declare(size));
    } else if (!size.is_int() || size.as_int() < kUnknownSize) {
      throw PlacedError(kBadSize, size.where,
                        fmt::format("size {} of the shape is {}; it must be a whole number from 0 up, -1 or a Symbol "
                                    "object",
                                    shape.size(), excerpt(size)));
    } else if (size.as_int() == kUnknownSize) {
      shape.push_back(name == nullptr ? symbols_.unknown() : symbols_.named(name->as_string(), definitions_));
    } else {
      shape.emplace_back(size.as_int());
      const Dim named = name == nullptr ? shape.back() : symbols_.named(name->as_string(), definitions_);
      if (named.is_static() && named != shape.back()) {
        throw PlacedError(kSymbolicShape, name->where,
                          fmt::format("symbolic_shape says {} where shape says {}", named.size(), size.as_int()));
      }
    }
  }
  require_countable(shape, where);
  return shape;
}

Value TensorReader::variable(const Json& tensor) {
  Value value;
  value.where = tensor.where;
  Json::Object unknown;
  for (const auto& member : tensor.as_object()) {
    if (is_unknown_tensor_key(member)) unknown.push_back(member);
  }
  if (!unknown.empty()) value.extra = std::move(unknown);
  value.type.dtype = dtype_of(tensor);
  value.type.layout = layout_of(tensor);
  value.has_rank = !is_only(list_at(tensor, "shape"), kUnknownRank);
  if (value.has_rank) value.type.shape = shape_of(tensor);
  return value;
}

Value TensorReader::constant(const Json& tensor) {
  Value value = variable(tensor);
  const Json& written = tensor.at("value");
  std::vector<const Json*> numbers;
  collect_leaves(written, numbers);
  const auto count = static_cast<int64_t>(numbers.size());
  if (!value.has_rank || !is_static(value.type.shape) || element_count(value.type.shape) != Dim(count)) {
    throw PlacedError(kConstantShape, written.where,
                      fmt::format("the constant has {} number{}, but its shape is {}", count, count == 1 ? "" : "s",
                                  excerpt(tensor.at("shape"))));
  }

  const Tensor data = Tensor::zeros(value.type.dtype, sizes_of(value.type.shape));
  Tensor parts = data.parts();
  const int64_t stride = is_complex(data.dtype()) ? 2 : 1;
  bool fits = true;
  for (int64_t i = 0; i < count; ++i) fits = store(*numbers[static_cast<size_t>(i)], parts, i * stride) && fits;
  if (!fits) {
    diagnostics_.push_back({&kConstantChanged, Severity::Warning,
                            fmt::format("the constant {} does not fit {}, and changes when it is stored",
                                        excerpt(written), name_of(data.dtype())),
                            written.where});
  }
  value.constant = Constant{data, written};
  return value;
}

bool TensorReader::has_shape(const Json& mention, const Shape& shape) {
  const Json::Array& sizes = list_at(mention, "shape");
  if (is_only(sizes, kUnknownRank)) return true;
  if (sizes.size() != shape.size()) return sizes.empty() && shape == Shape{1};
  const Json::Array* names = symbolic_shape_of(mention, sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i].is_object()) {
      if (shape[i].is_static()) return false;
    } else if (sizes[i].as_int() != kUnknownSize) {
      if (shape[i] != Dim(sizes[i].as_int())) return false;
    } else if (names != nullptr && !shape[i].is_static()) {
      if (shape[i] != symbols_.named((*names)[i].as_string(), definitions_)) return false;
    }
  }
  return true;
}

void TensorReader::reconcile(const Json& mention, Value& value) {
  TensorType& type = value.type;
  if (value.has_rank && type.shape.empty() && is_only(list_at(mention, "shape"), 1)) type.shape = {1};
  const DType dtype = dtype_of(mention);
  const std::string_view layout = given(mention, "format") == nullptr ? type.layout : text_at(mention, "format");
  const bool is_tiled = !known_spelling(layout, {&kFractalNz, 1}).empty();
  if (dtype == type.dtype && is_tiled == type.is_tiled() && (!value.has_rank || has_shape(mention, type.shape))) return;

  const Json* names = given(mention, "symbolic_shape");
  throw PlacedError(kMention, mention.where,
                    fmt::format("'{}' is {}{}{} here, but {} where it is defined, at {}:{}", value.name, name_of(dtype),
                                excerpt(names != nullptr ? *names : mention.at("shape")),
                                layout == kDefaultLayout ? "" : " " + std::string(layout), to_string(type),
                                value.where.line, value.where.column));
}

Json setting_value(const Json& tensor, std::string_view attr) {
  // For an empty list, MindSpore writes the shape [0] and whatever number was in memory.
  if (is_only(list_at(tensor, "shape"), 0)) return Json::Array();
  const Json& value = tensor.at("value");
  if (attr != "dst_type" || value.is_string()) return value;

  const Json& id = value.is_array() && value.as_array().size() == 1 ? value.as_array()[0] : value;
  for (const auto& [known, type] : kTypeIds) {
    if (id == Json(known)) return name_of(type);
  }
  throw PlacedError(kTypeId, value.where,
                    fmt::format("the type id {} is unknown; the ids are 30, 32 to 35, 37 to 40, 42 to 45, 48 and 49",
                                excerpt(value)));
}

}  // namespace msconv::kernel_json
