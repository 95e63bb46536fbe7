// NumPy's .npy format, versions 1 to 3, and raw elements with no header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "libconvert/tensor/tensor.h"

namespace msconv {

// Fills a buffer from a stream, and returns fewer bytes than asked only at its end.
using ReadBytes = std::function<size_t(void* buffer, size_t bytes)>;

// A large file is mapped, unless its byte order or axis order needs a copy. Two-byte void elements, which is how NumPy
// saves the bfloat16 of other packages, are read as bfloat16. Throws an Error that names the file.
Tensor read_npy(const std::string& path);

// The same from a stream of `size` bytes. `source` is for messages.
Tensor read_npy(const ReadBytes& read, uint64_t size, const std::string& source);

// Little-endian, row-major elements. The file's size must match; it fixes one dimension that is not static.
Tensor read_raw(const std::string& path, DType dtype, const Shape& shape);

// Both replace the file atomically. NumPy has no bfloat16, so write_npy() widens it to float32.
void write_npy(const std::string& path, const Tensor& tensor);
void write_raw(const std::string& path, const Tensor& tensor);

}  // namespace msconv
