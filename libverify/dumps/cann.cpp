// CANN's dumps: a file for each operator, with a length, a header, and the bytes of its inputs and then its outputs.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "libconvert/formats/message_limits.h"
#include "libconvert/support/open_file.h"
#include "libconvert/support/text.h"
#include "libconvert/tensor/file_limits.h"
#include "libverify/dumps/layouts.h"
#include "libverify/dumps/readers.h"
#include "libverify/dumps/records.h"
#include "proto/dump.pb.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Error;
using msconv::Sizes;

constexpr uint64_t kMaxHeaderBytes = uint64_t{256} << 20;

struct FileName {
  std::string type;
  std::string name;
  uint64_t time = 0;
};

// <type>.<name>.<task>[.<stream>].<time>[.<number>...][.csv]
std::optional<FileName> parse_file_name(std::string_view name) {
  constexpr size_t kTimeDigits = 10;  // At least. It has 16 on a machine whose clock is set.
  if (has_ending(name, ".csv")) name.remove_suffix(4);
  const std::vector<std::string_view> parts = split_at(name, '.');
  size_t first_number = parts.size();
  while (first_number > 2 && whole_number(parts[first_number - 1])) --first_number;
  for (size_t at = first_number + 1; at < parts.size(); ++at) {
    if (parts[at].size() < kTimeDigits) continue;
    FileName parsed{std::string(parts[0]), dotted(std::span(parts).subspan(1, first_number - 1)),
                    *whole_number(parts[at])};
    if (parsed.type.starts_with("aclnn")) std::swap(parsed.type, parsed.name);
    return parsed;
  }
  return std::nullopt;
}

// Dump files have numbers of their own for types.
std::optional<DType> dtype_of(int number) {
  static const std::map<int, DType> kTypes{
      {1, DType::Float32},    {2, DType::Float16},     {3, DType::Int8},    {4, DType::UInt8},
      {5, DType::Int16},      {6, DType::UInt16},      {7, DType::Int32},   {8, DType::Int64},
      {9, DType::UInt32},     {10, DType::UInt64},     {11, DType::Bool},   {12, DType::Float64},
      {16, DType::Complex64}, {17, DType::Complex128}, {18, DType::Int8},   {19, DType::Int16},
      {20, DType::Int32},     {21, DType::UInt8},      {22, DType::UInt16}, {27, DType::BFloat16}};
  const auto found = kTypes.find(number);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

std::string layout_of(int number) {
  static const std::map<int, std::string_view> kLayouts{
      {0, "NCHW"},         {1, "NHWC"},           {2, "ND"},     {3, "NC1HWC0"},   {4, "FRACTAL_Z"},
      {12, "NC1HWC0_C04"}, {13, "FRACTAL_Z_C04"}, {14, "CHWN"},  {16, "HWCN"},     {27, "NDHWC"},
      {29, "FRACTAL_NZ"},  {30, "NCDHW"},         {31, "DHWCN"}, {32, "NDC1HWC0"}, {33, "FRACTAL_Z_3D"},
      {35, "NC"},          {40, "RESERVED"},      {47, "NCL"}};
  const auto found = kLayouts.find(number & 0xff);  // Higher bits hold a sub-format and C0.
  return found == kLayouts.end() ? fmt::format("number {}", number) : std::string(found->second);
}

Sizes sizes_of(const cann_dump::Extents& extents) {
  Sizes sizes(extents.dim().begin(), extents.dim().end());
  msconv::require_stored_shape(sizes);
  return sizes;
}

// Reads the tensors of one file, in the order of their bytes.
class OperatorFile {
 public:
  explicit OperatorFile(const std::string& path) : path_(path) {
    msconv::OpenFile file(path);
    size_ = file.size();
    uint64_t length = 0;
    if (file.read(&length, sizeof(length)) != sizeof(length)) refuse("the file ends inside the header's length");
    if ((length & 0xffffffff) == 0x5a5a5a5a) refuse("this is the nano format, which cannot be read");
    if (length + sizeof(length) > size_ || length > size_) {
      refuse(fmt::format("the header claims {} bytes, in a file of {}", length, size_));
    }
    if (length > kMaxHeaderBytes) refuse(fmt::format("the header is over the limit of {} MiB", kMaxHeaderBytes >> 20));
    std::string bytes(length, '\0');
    bytes.resize(file.read(bytes.data(), length));
    msconv::require_message_limits(bytes, msconv::FileMessage::CannHeader, path);
    if (bytes.size() != length || !header_.ParseFromString(bytes)) refuse("the header is not that of a CANN dump");
    if (header_.input().empty() && header_.output().empty()) refuse("the header lists no tensor");
    offset_ = sizeof(length) + length;
  }

  void read_into(DumpOperator& op) {
    op.scoped_name = header_.op_name();
    for (const cann_dump::Input& input : header_.input()) add(input, "input", "", op.inputs);
    for (const cann_dump::Output& output : header_.output()) {
      const cann_dump::Origin& origin = output.original_op();
      // A missing format reads as NCHW, which is tried first anyway.
      add(output, "output", origin.format() == 0 ? "" : layout_of(origin.format()), op.outputs, origin);
      if (!origin.name().empty() && (op.original_ops.empty() || op.original_ops.back() != origin.name())) {
        op.original_ops.push_back(origin.name());
      }
    }
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const { throw Error(path_ + ": " + cause); }

  template <typename Message>
  void add(const Message& message, std::string_view side, const std::string& axes, std::vector<DumpTensor>& tensors,
           const cann_dump::Origin& origin = {}) {
    const size_t slot = slots_[side]++;
    const bool is_absent = message.data_type() == 0 && message.size() == 0 && message.data().empty();
    if (is_absent) return;
    DumpTensor& tensor = tensors.emplace_back();
    tensor.slot = slot;
    tensor.label = fmt::format("{}.{}", side, slot);
    tensor.file = path_;
    tensor.original_op = origin.name();
    tensor.original_slot = origin.output_index();
    try {
      attach(message, axes, tensor);
    } catch (const Error& error) {
      tensor.problem = fmt::format("{}: {}: {}", path_, tensor.label, error.what());
      tensor.load = nullptr;
    }
  }

  template <typename Message>
  void attach(const Message& message, const std::string& axes, DumpTensor& tensor) {
    const bool is_inline = !message.data().empty();
    const uint64_t start = offset_;
    const uint64_t present = is_inline ? message.data().size() : std::min(message.size(), size_ - start);
    if (!is_inline) offset_ += present;

    tensor.dtype = dtype_of(message.data_type());
    tensor.is_unsupported = !tensor.dtype;
    if (!tensor.dtype) throw Error(fmt::format("the type number {} cannot be read", message.data_type()));
    const DType dtype = *tensor.dtype;
    const Sizes shape = sizes_of(message.shape());
    if (static_cast<uint64_t>(msconv::element_count(shape)) > present / size_of(dtype)) {
      throw Error(fmt::format("the file holds {} bytes of it, too few for {}{}", present, name_of(dtype),
                              msconv::to_string(shape)));
    }
    attach_elements(tensor, path_, start, dtype, shape);
    if (is_inline) {
      msconv::Tensor held = msconv::Tensor::uninitialised(dtype, shape);
      if (held.size() > 0) std::memcpy(held.mutable_data(), message.data().data(), held.byte_size());
      tensor.is_mapped = false;
      tensor.load = [held] { return held; };
    }

    std::string layout = layout_of(message.format());
    const int groups = std::max(message.sub_format(), (message.format() >> 8) & 0xffff);
    if (layout == "FRACTAL_Z" && groups > 1) layout = "FRACTAL_Z with groups";
    std::optional<Sizes> original;
    if (message.original_shape().dim_size() > 0) original = sizes_of(message.original_shape());
    undo_layout(tensor, layout, original, axes);
  }

  const std::string& path_;
  cann_dump::Header header_;
  uint64_t size_ = 0;
  uint64_t offset_ = 0;
  std::map<std::string_view, size_t> slots_;
};

void read_statistics(const std::string& path, DumpOperator& op) {
  const std::vector<TextLine> lines = read_lines(path);
  if (lines.size() < 2) throw Error(path + ": the table lists no tensor");
  const std::vector<std::string> headings = headings_in(lines.front(), "Input/Output");
  for (const TextLine& line : std::span(lines).subspan(1)) {
    try {
      const StatisticsRow row(headings, line.text);
      const std::string side = msconv::lower_case(row.at("Input/Output"));
      DumpTensor tensor{.slot = row.whole("Index")};
      tensor.label = fmt::format("{}.{}", side, tensor.slot);
      row.describe(tensor);
      (side == "output" ? op.outputs : op.inputs).push_back(std::move(tensor));
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", line.place, error.what()));
    }
  }
}

}  // namespace

bool is_cann_file(std::string_view name) { return parse_file_name(name).has_value(); }

void read_cann_dump(const std::vector<DumpFile>& files, Dump& dump) {
  std::multimap<uint64_t, DumpOperator> by_time;
  for (const DumpFile& file : files) {
    const std::optional<FileName> name = parse_file_name(file.name);
    try {
      if (whole_number(file.name)) throw Error(file.path + ": mapping.csv does not give this file's real name");
      if (!name || name->type == "Opdebug") continue;  // A record of an overflow has no tensors.
      DumpOperator op{.type = name->type, .name = name->name};
      if (has_ending(file.name, ".csv")) {
        read_statistics(file.path, op);
      } else {
        OperatorFile(file.path).read_into(op);
      }
      by_time.emplace(name->time, std::move(op));
    } catch (const Error& error) {
      dump.unreadable.emplace_back(error.what());
    }
  }
  for (auto& [time, op] : by_time) dump.operators.push_back(std::move(op));
}

}  // namespace msverify
