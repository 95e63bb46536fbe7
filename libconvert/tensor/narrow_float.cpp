#include "libconvert/tensor/narrow_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace msconv {

double round_to(const FloatFormat& format, double value) {
  if (format.fraction_bits == 52 || !std::isfinite(value)) return value;
  const double infinity = std::copysign(std::numeric_limits<double>::infinity(), value);
  const double magnitude = std::fabs(value);
  if (magnitude >= 2 * format.largest) return infinity;

  // Adding a number whose last place is the format's spacing makes the hardware do the rounding.
  constexpr uint64_t kExponentMask = 0x7ff0000000000000;
  const double power_of_two = std::bit_cast<double>(std::bit_cast<uint64_t>(magnitude) & kExponentMask);
  const double shifter = std::max(power_of_two, format.smallest_normal) * format.epsilon * 0x1p52;
  const double rounded = (magnitude + shifter) - shifter;
  return rounded > format.largest ? infinity : std::copysign(rounded, value);
}

uint16_t to_float16(double value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return static_cast<uint16_t>(sign | 0x7e00);
  const double magnitude = std::fabs(round_to(float_format(DType::Float16), value));
  if (std::isinf(magnitude)) return static_cast<uint16_t>(sign | 0x7c00);
  if (magnitude < 0x1p-14) return static_cast<uint16_t>(sign | static_cast<uint32_t>(magnitude * 0x1p24));
  // Scaling changes the exponent's bias from 1023 to 15.
  return static_cast<uint16_t>(sign | (std::bit_cast<uint64_t>(magnitude * 0x1p-1008) >> 42));
}

uint16_t to_bfloat16(double value) {
  if (std::isnan(value)) return std::signbit(value) ? 0xffc0 : 0x7fc0;
  const auto exact = static_cast<float>(round_to(float_format(DType::BFloat16), value));
  return static_cast<uint16_t>(std::bit_cast<uint32_t>(exact) >> 16);
}

float from_float16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000U | (magnitude << 13));
  if (magnitude >= 0x0400) return std::bit_cast<float>(sign | ((magnitude << 13) + ((127U - 15U) << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
}

float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

}  // namespace msconv
