#include "libconvert/tensor/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "libconvert/support/error.h"
#include "libconvert/support/files.h"
#include "libconvert/support/open_file.h"
#include "libconvert/tensor/bytes.h"
#include "libconvert/tensor/file_limits.h"
#include "libconvert/tensor/narrow_float.h"
#include "libconvert/tensor/npy_header.h"

namespace msconv {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeaderBytes = 65535;
// A smaller file is quicker to read than to map.
constexpr uint64_t kMappedFrom = uint64_t{256} << 10;

// In the order of DType.
constexpr std::array<std::string_view, 15> kTypeCodes{"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4",
                                                      "u8", "f2", "V2", "f4", "f8", "c8", "c16"};

struct Header {
  DType dtype = DType::Float32;
  Sizes shape;
  bool is_big_endian = false;
  bool is_fortran_order = false;
  uint64_t data_offset = 0;
};

[[noreturn]] void refuse(const std::string& source, const std::string& cause) { throw Error(source + ": " + cause); }

// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, const std::string& source) : rest_(text), source_(source) {}

  Header parse() {
    Header header;
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    while (!take("}")) {
      const std::string_view key = quoted("a key");
      if (std::erase(missing, key) == 0) malformed(fmt::format("the key '{}' is unknown or repeated", key));
      expect(":");
      if (key == "descr") {
        element_type(header);
      } else if (key == "shape") {
        header.shape = tuple();
      } else {
        header.is_fortran_order = take("True");
        if (!header.is_fortran_order) expect("False");
      }
      take(",");
    }
    if (!missing.empty()) malformed(fmt::format("'{}' is missing", missing.front()));
    return header;
  }

 private:
  [[noreturn]] void malformed(const std::string& cause) const { refuse(source_, "bad .npy header: " + cause); }

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) malformed(fmt::format("expected '{}' at '{}'", token, rest_.substr(0, 12)));
  }

  std::string_view quoted(std::string_view what) {
    for (const std::string_view quote : {"'", "\""}) {
      if (!take(quote)) continue;
      const std::string_view text = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(text.size());
      expect(quote);
      return text;
    }
    malformed(fmt::format("expected {} at '{}'", what, rest_.substr(0, 12)));
  }

  void element_type(Header& header) {
    if (take("[")) refuse(source_, "the elements are records; only booleans and numbers can be read");
    const std::string_view written = quoted("a type");
    const std::string_view code = written.substr(written.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto* known = std::find(kTypeCodes.begin(), kTypeCodes.end(), code);
    if (known == kTypeCodes.end()) {
      refuse(source_, fmt::format("the element type is '{}'; only bool, integers, float16 to float64, complex64, "
                                  "complex128 and raw bfloat16 can be read",
                                  written));
    }
    header.dtype = static_cast<DType>(known - kTypeCodes.begin());
    header.is_big_endian = written.starts_with('>');
  }

  Sizes tuple() {
    Sizes sizes;
    expect("(");
    while (!take(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) malformed(fmt::format("expected a size at '{}'", rest_.substr(0, 24)));
      rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
      sizes.push_back(size);
      if (sizes.size() > kMostStoredAxes) malformed(fmt::format("more than {} dimensions", kMostStoredAxes));
      take("L");  // Python 2's long integers.
      if (!take(",")) {
        expect(")");
        break;
      }
    }
    return sizes;
  }

  std::string_view rest_;
  const std::string& source_;
};

// Empty if it overflows.
std::optional<uint64_t> bytes_needed(DType dtype, const Sizes& shape) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) return std::nullopt;
  }
  return static_cast<uint64_t>(bytes);
}

void check_size(const std::string& source, uint64_t found, DType dtype, const Sizes& shape) {
  const std::optional<uint64_t> needed = bytes_needed(dtype, shape);
  if (needed == found) return;
  const char* fault = needed && *needed < found ? "too long" : "too short";
  refuse(source, fmt::format("the file is {}: it holds {} bytes of data, and {}{} needs {}", fault, found,
                             name_of(dtype), to_string(shape), needed ? std::to_string(*needed) : "2^63 or more"));
}

Header read_header(const ReadBytes& read, uint64_t size, const std::string& source) {
  uint64_t offset = 0;
  const auto next = [&](size_t bytes) {
    std::string text(bytes, '\0');
    offset += bytes;
    if (offset > size || read(text.data(), bytes) != bytes) {
      refuse(source, fmt::format("the file is too short: its {} bytes end inside the .npy header", size));
    }
    return text;
  };
  if (next(kMagic.size()) != kMagic) refuse(source, "not a .npy file; raw elements need a name that ends in .bin");
  const int version = static_cast<unsigned char>(next(2)[0]);
  if (version < 1 || version > 3) refuse(source, fmt::format(".npy version {}; versions 1 to 3 can be read", version));

  const std::string length_bytes = next(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kMaxHeaderBytes) {
    refuse(source, fmt::format("a .npy header of {} bytes is over the limit of {}", length, kMaxHeaderBytes));
  }
  const std::string text = next(length);
  Header header = HeaderParser(text, source).parse();
  header.data_offset = offset;
  check_size(source, size - offset, header.dtype, header.shape);
  try {
    require_stored_shape(header.shape);
  } catch (const Error& error) {
    refuse(source, error.what());
  }
  return header;
}

Tensor read_elements(const ReadBytes& read, const Header& header, const std::string& source) {
  Tensor tensor = tensor_for_file(source, header.dtype, header.shape);
  if (read(tensor.mutable_data(), tensor.byte_size()) != tensor.byte_size()) refuse(source, "the data ends early");
  if (header.is_big_endian) {
    const size_t width = size_of(part_type(header.dtype));
    std::byte* bytes = tensor.mutable_data();
    for (size_t at = 0; at < tensor.byte_size(); at += width) std::reverse(bytes + at, bytes + at + width);
  }
  return tensor;
}

ReadBytes reader_of(OpenFile& file) {
  return [&file](void* buffer, size_t bytes) { return file.read(buffer, bytes); };
}

// The file has been read up to its elements.
Tensor map_or_read_elements(OpenFile& file, const Header& header, const std::string& path) {
  if (file.size() < kMappedFrom || header.is_big_endian || header.data_offset % size_of(header.dtype) != 0) {
    return read_elements(reader_of(file), header, path);
  }
  std::shared_ptr<void> mapping = file.map();
  void* data = static_cast<std::byte*>(mapping.get()) + header.data_offset;
  return {header.dtype, header.shape, data, std::move(mapping)};
}

Tensor in_row_major_order(Tensor stored, const Header& header, const std::string& source) {
  const Sizes& shape = header.shape;
  if (!header.is_fortran_order || shape.size() < 2 || stored.size() == 0) return stored;
  std::vector<size_t> strides{size_of(stored.dtype())};
  for (const int64_t size : shape) strides.push_back(strides.back() * static_cast<size_t>(size));

  Tensor result = tensor_for_file(source, stored.dtype(), shape);
  Sizes position(shape.size());
  size_t from = 0;
  for (size_t to = 0; to < result.byte_size(); to += strides[0]) {
    std::memcpy(result.mutable_data() + to, stored.data() + from, strides[0]);
    for (size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++position[axis] < shape[axis]) break;
      position[axis] = 0;
      from -= strides[axis + 1];
    }
  }
  return result;
}

Sizes sizes_for_raw(const std::string& path, uint64_t bytes, DType dtype, const Shape& shape) {
  Sizes sizes;
  std::vector<size_t> open_axes;
  for (const Dim& dim : shape) {
    if (!dim.is_static()) open_axes.push_back(sizes.size());
    sizes.push_back(dim.is_static() ? dim.size() : 1);
  }
  if (open_axes.empty()) return sizes;

  const std::string type = fmt::format("{}{}", name_of(dtype), to_string(shape));
  const uint64_t step = bytes_needed(dtype, sizes).value_or(0);
  if (open_axes.size() > 1 || step == 0) {
    refuse(path, fmt::format("a raw file's size cannot fix the shape of {}; give --shape, or use .npy", type));
  }
  if (bytes % step != 0) {
    refuse(path, fmt::format("the file holds {} bytes, and {} needs a multiple of {}", bytes, type, step));
  }
  sizes[open_axes[0]] = static_cast<int64_t>(bytes / step);
  return sizes;
}

std::string header_for(const Tensor& tensor) {
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
  std::string text = fmt::format(
      "{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(tensor.dtype()) == 1 ? '|' : '<',
      kTypeCodes[static_cast<size_t>(tensor.dtype())], sizes, tensor.shape().size() == 1 ? "," : "");
  // With the magic, the version, the length and a newline, the elements start at a multiple of 64.
  text.append(63 - (kMagic.size() + 4 + text.size()) % 64, ' ');
  text += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size() & 0xff),
                                       static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + version_and_length + text;
}

Tensor widened(const Tensor& bfloat16) {
  Tensor result = Tensor::uninitialised(DType::Float32, bfloat16.shape());
  const auto* bits = bfloat16.data<uint16_t>();
  std::transform(bits, bits + bfloat16.size(), result.mutable_data<float>(), from_bfloat16);
  return result;
}

}  // namespace

NpyHeader read_npy_header(const std::string& path) {
  OpenFile file(path);
  return read_npy_header(reader_of(file), file.size(), path);
}

NpyHeader read_npy_header(const ReadBytes& read, uint64_t size, const std::string& source) {
  const Header header = read_header(read, size, source);
  return {header.dtype, header.shape, header.data_offset, !header.is_big_endian && !header.is_fortran_order};
}

Tensor read_npy(const std::string& path) {
  OpenFile file(path);
  const Header header = read_header(reader_of(file), file.size(), path);
  return in_row_major_order(map_or_read_elements(file, header, path), header, path);
}

Tensor read_npy(const ReadBytes& read, uint64_t size, const std::string& source) {
  const Header header = read_header(read, size, source);
  return in_row_major_order(read_elements(read, header, source), header, source);
}

Tensor read_raw(const std::string& path, DType dtype, const Shape& shape) {
  OpenFile file(path);
  const Header header{dtype, sizes_for_raw(path, file.size(), dtype, shape)};
  check_size(path, file.size(), dtype, header.shape);
  return map_or_read_elements(file, header, path);
}

void write_npy(const std::string& path, const Tensor& tensor) {
  if (tensor.shape().size() > kMostStoredAxes) {
    refuse(path, fmt::format(".npy holds at most {} dimensions", kMostStoredAxes));
  }
  const Tensor stored = tensor.dtype() == DType::BFloat16 ? widened(tensor) : tensor;
  write_file(path, {header_for(stored), bytes_of(stored)});
}

void write_raw(const std::string& path, const Tensor& tensor) { write_file(path, {bytes_of(tensor)}); }

}  // namespace msconv
