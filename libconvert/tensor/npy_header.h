#pragma once

#include <cstdint>
#include <string>

#include "libconvert/tensor/npy.h"

namespace msconv {

struct NpyHeader {
  DType dtype;
  Sizes shape;
  uint64_t data_offset;
  bool is_plain;  // The elements are little-endian and row-major.
};

// Reads no elements, but checks the file's size. Throws an Error that names the file.
NpyHeader read_npy_header(const std::string& path);
NpyHeader read_npy_header(const ReadBytes& read, uint64_t size, const std::string& source);

}  // namespace msconv
