#pragma once

#include <cstdint>

#include "libconvert/ir/dtype.h"

namespace msconv {

struct FloatFormat {
  int fraction_bits;
  double epsilon;  // 2^-fraction_bits
  double smallest_normal;
  double largest;
};

constexpr FloatFormat float_format(DType type) {
  switch (part_type(type)) {
    case DType::Float16:
      return {10, 0x1p-10, 0x1p-14, 65504.0};
    case DType::BFloat16:
      return {7, 0x1p-7, 0x1p-126, 0x1.fep127};
    case DType::Float32:
      return {23, 0x1p-23, 0x1p-126, 0x1.fffffep127};
    default:
      return {52, 0x1p-52, 0x1p-1022, 0x1.fffffffffffffp1023};
  }
}

// One rounding to nearest even, with subnormals, and infinity on overflow.
double round_to(const FloatFormat& format, double value);

uint16_t to_float16(double value);
uint16_t to_bfloat16(double value);
float from_float16(uint16_t bits);
float from_bfloat16(uint16_t bits);

}  // namespace msconv
