#include "libconvert/formats/onnx/tensors.h"

#include <fmt/core.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <limits>

#include "libconvert/formats/decode.h"
#include "libconvert/formats/onnx/tensor_file.h"
#include "libconvert/ir/diagnostic.h"
#include "libconvert/ops/onnx/conventions.h"
#include "libconvert/support/open_file.h"
#include "libconvert/tensor/file_limits.h"

namespace msconv::onnx_format {
namespace {

namespace fs = std::filesystem;
namespace pb = google::protobuf;
using ::onnx::TensorProto;

const Rule kType{"onnx.dtype.unsupported", Basis::Format,
                 "An ONNX tensor holds bool, integers of 8 bits or more, or floats of 16 bits or more."};
const Rule kSize{"onnx.tensor.size", Basis::Format, "An ONNX tensor holds as many elements as its shape says."};
const Rule kRank{"onnx.rank.unsupported", Basis::Format, "An ONNX tensor has at most 64 axes."};
const Rule kTooLarge{"onnx.tensor.too-large", Basis::Format, "An ONNX tensor has at most 2^58 elements."};
const Rule kOutside{"onnx.external.outside", Basis::Format,
                    "External data lies in the model's folder or below it, also once links are followed."};
const Rule kExternal{"onnx.external.data", Basis::Format,
                     "External data is a readable file that holds the bytes which its offset and length name."};

uint64_t byte_count(DType dtype, const Sizes& shape) {
  if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; })) {
    throw RuleError(kSize, fmt::format("its shape is {}; sizes must be 0 or more", excerpt(shape)));
  }
  require_shape_limits(shape);
  return static_cast<uint64_t>(element_count(shape)) * size_of(dtype);
}

void require_held(uint64_t held, uint64_t needed, std::string_view unit, DType dtype, const Sizes& shape) {
  if (held == needed) return;
  throw RuleError(kSize, fmt::format("it holds {} {}; as {}{} it must hold {}", held, unit, name_of(dtype),
                                     to_string(shape), needed));
}

// A typed field has an entry for each element or complex part, and may be wider than the type.
template <typename T>
Tensor from_field(pb::RepeatedField<T>& field, DType dtype, const Sizes& shape, uint64_t bytes) {
  const size_t width = size_of(part_type(dtype));
  require_held(static_cast<uint64_t>(field.size()), bytes / width, "values", dtype, shape);
  const auto owner = std::make_shared<pb::RepeatedField<T>>(std::move(field));
  if (width == sizeof(T) && bytes > 0) return {dtype, shape, owner->mutable_data(), owner};
  Tensor narrowed = Tensor::uninitialised(dtype, shape);
  std::byte* next = narrowed.mutable_data();
  for (const T& entry : *owner) next = std::copy_n(reinterpret_cast<const std::byte*>(&entry), width, next);
  return narrowed;
}

uint64_t byte_position(const std::string& key, const std::string& text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return value;
  throw RuleError(kExternal, fmt::format("its external {} is {}; it must be a number of bytes", key, excerpt(text)));
}

}  // namespace

void parse_file(const std::string& path, FileMessage kind, pb::MessageLite& message) {
  const char* what = kind == FileMessage::OnnxModel ? "model" : "tensor";
  OpenFile file(path);
  if (file.size() > uint64_t{std::numeric_limits<int>::max()}) {
    throw Error(fmt::format("{}: an ONNX {} holds less than 2 GiB; save the weights as external data", path, what));
  }
  if (!decode_message(file, path, kind, message)) {
    throw Error(
        fmt::format("{}: cannot be decoded as an ONNX {}; it is damaged, truncated or of another kind", path, what));
  }
}

std::vector<std::string> newer_fields(const std::string& unknown_fields, int number) {
  using Wire = pb::internal::WireFormatLite;
  pb::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(unknown_fields.data()),
                                 static_cast<int>(unknown_fields.size()));
  std::vector<std::string> found;
  for (uint32_t tag = input.ReadTag(); tag != 0; tag = input.ReadTag()) {
    const bool is_wanted = tag == Wire::MakeTag(number, Wire::WIRETYPE_LENGTH_DELIMITED);
    if (!(is_wanted ? Wire::ReadBytes(&input, &found.emplace_back()) : Wire::SkipField(&input, tag))) break;
  }
  return found;
}

void require_shape_limits(const Sizes& shape) {
  if (shape.size() > kMostStoredAxes) {
    throw RuleError(kRank, fmt::format("its rank {} is unsupported; the limit is {}", shape.size(), kMostStoredAxes));
  }
  element_count(shape);  // Throws if it overflows.
  if (const std::optional<std::string> excess = excess_of(shape)) throw RuleError(kTooLarge, *excess);
}

DType supported_dtype(int64_t number) {
  if (const std::optional<DType> dtype = onnx_ops::dtype_numbered(number)) return *dtype;
  throw RuleError(kType, fmt::format("its element type is {}, which is unsupported; use bool, an integer type, or a "
                                     "float type of 16 bits or more",
                                     onnx_ops::type_name(number)));
}

Tensor TensorDecoder::take(TensorProto& tensor) {
  const DType dtype = supported_dtype(tensor.data_type());
  const Sizes shape(tensor.dims().begin(), tensor.dims().end());
  const uint64_t bytes = byte_count(dtype, shape);
  if (tensor.data_location() == TensorProto::EXTERNAL) return external(tensor, dtype, shape, bytes);
  if (!tensor.raw_data().empty()) {
    require_held(tensor.raw_data().size(), bytes, "bytes", dtype, shape);
    const std::shared_ptr<std::string> owner(tensor.release_raw_data());
    return {dtype, shape, owner->data(), owner};
  }
  switch (part_type(dtype)) {
    case DType::Float32:
      return from_field(*tensor.mutable_float_data(), dtype, shape, bytes);
    case DType::Float64:
      return from_field(*tensor.mutable_double_data(), dtype, shape, bytes);
    case DType::Int64:
      return from_field(*tensor.mutable_int64_data(), dtype, shape, bytes);
    case DType::UInt32:
    case DType::UInt64:
      return from_field(*tensor.mutable_uint64_data(), dtype, shape, bytes);
    default:
      return from_field(*tensor.mutable_int32_data(), dtype, shape, bytes);
  }
}

const TensorDecoder::MappedFile& TensorDecoder::external_file(const std::string& location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;
  const auto refuse_unless_inside = [&](const fs::path& relative) {
    if (!relative.empty() && relative.is_relative() && *relative.begin() != "..") return;
    throw RuleError(kOutside, fmt::format("its data is at {}, which leads out of the model's folder; put the file "
                                          "itself beside the model",
                                          excerpt(location)));
  };
  if (location.empty() || location.find('\0') != std::string::npos) {
    throw RuleError(kExternal, fmt::format("its external location is {}; it must name a file", excerpt(location)));
  }
  refuse_unless_inside(fs::path(location).lexically_normal());
  try {
    const fs::path folder = fs::canonical(fs::absolute(path_).parent_path());
    const fs::path real = fs::canonical(folder / location);
    refuse_unless_inside(real.lexically_relative(folder));
    if (!fs::is_regular_file(real))
      throw RuleError(kExternal, fmt::format("its data {} is no regular file", excerpt(location)));
    const OpenFile file((folder / location).string());  // By the name under which a golden file must store it.
    return files_[location] = {file.size() == 0 ? nullptr : file.map(), file.size()};
  } catch (const fs::filesystem_error& error) {
    throw RuleError(kExternal, fmt::format("its data file {} cannot be read: {}; it must lie beside the model",
                                           excerpt(location), error.code().message()));
  }
}

Tensor TensorDecoder::external(const TensorProto& tensor, DType dtype, const Sizes& shape, uint64_t bytes) {
  std::string location;
  uint64_t offset = 0;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = byte_position(entry.key(), entry.value());
    if (entry.key() == "length") require_held(byte_position(entry.key(), entry.value()), bytes, "bytes", dtype, shape);
  }
  const MappedFile& file = external_file(location);
  if (offset > file.size || bytes > file.size - offset) {
    throw RuleError(kExternal, fmt::format("its {} bytes start at {} in {}, which has only {}; that file is truncated "
                                           "or belongs to another model",
                                           bytes, offset, excerpt(location), file.size));
  }
  if (bytes == 0) return Tensor::zeros(dtype, shape);
  std::byte* start = static_cast<std::byte*>(file.bytes.get()) + offset;
  if (offset % size_of(part_type(dtype)) == 0) return {dtype, shape, start, file.bytes};
  Tensor aligned = Tensor::uninitialised(dtype, shape);
  std::memcpy(aligned.mutable_data(), start, bytes);
  return aligned;
}

}  // namespace msconv::onnx_format

namespace msconv {

Tensor read_onnx_tensor(const std::string& path) {
  ::onnx::TensorProto tensor;
  onnx_format::parse_file(path, FileMessage::OnnxTensor, tensor);
  try {
    return onnx_format::TensorDecoder(path).take(tensor);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path, error.what()));
  }
}

}  // namespace msconv
