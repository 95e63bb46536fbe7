#include "libconvert/tensor/tensor.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>

#include "libconvert/support/error.h"
#include "libconvert/tensor/memory.h"
#include "libconvert/tensor/narrow_float.h"

namespace msconv {
namespace {

struct NarrowType {
  int fraction_bits;
  int bias;
  uint16_t infinity;
  uint16_t (*narrow)(double);
  float (*widen)(uint16_t);

  // IEEE 754's definition. For the bits of infinity it gives the next power of two, where overflow is measured from.
  double value_of(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    if (exponent == 0) return std::ldexp(fraction, 1 - bias - fraction_bits);
    return std::ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits);
  }
};

constexpr std::array<NarrowType, 2> kNarrowTypes{
    {{10, 15, 0x7c00, to_float16, from_float16}, {7, 127, 0x7f80, to_bfloat16, from_bfloat16}}};

TEST(NarrowFloat, EveryValueAndEveryTieRoundsOnce) {
  for (const NarrowType& type : kNarrowTypes) {
    for (int bits = 0; bits < type.infinity; ++bits) {
      const double value = type.value_of(bits);
      ASSERT_EQ(type.widen(static_cast<uint16_t>(bits)), value);
      ASSERT_EQ(type.widen(static_cast<uint16_t>(bits | 0x8000)), -value);
      ASSERT_EQ(type.narrow(value), bits);
      ASSERT_EQ(type.narrow(-value), bits | 0x8000);
      // Rounding through float32 would turn the tie's neighbours into the tie.
      const double tie = (value + type.value_of(bits + 1)) / 2;
      ASSERT_EQ(type.narrow(tie), bits + bits % 2);
      ASSERT_EQ(type.narrow(std::nextafter(tie, 0)), bits);
      ASSERT_EQ(type.narrow(std::nextafter(tie, 2 * tie)), bits + 1);
    }
  }
}

TEST(NarrowFloat, Extremes) {
  for (const NarrowType& type : kNarrowTypes) {
    EXPECT_EQ(type.narrow(1e308), type.infinity);
    EXPECT_EQ(type.narrow(-HUGE_VAL), type.infinity | 0x8000);
    EXPECT_EQ(type.narrow(-5e-324), 0x8000);
    EXPECT_EQ(type.widen(type.infinity), HUGE_VALF);
    EXPECT_TRUE(std::isnan(type.widen(type.narrow(std::nan("")))));
  }
}

TEST(NarrowFloat, Float32RoundsAsTheHardwareDoes) {
  for (const double value : {0.1, -1e-40, 7e-46, 1 + 0x1p-24, 1 + 0x3p-24, 0x1.fffffefp127, 123456789.0}) {
    EXPECT_EQ(round_to(float_format(DType::Float32), value), static_cast<float>(value)) << value;
  }
}

TEST(Tensor, IntegersAreClampedAndTruncated) {
  const std::array values{-1e30, -2.7, std::nan(""), 2.7, 1e30};
  const auto stored = [&](DType dtype) {
    const Tensor tensor = Tensor::from_doubles(dtype, {5}, values);
    return Sizes{tensor.integer(0), tensor.integer(1), tensor.integer(2), tensor.integer(3), tensor.integer(4)};
  };
  using Limits = std::numeric_limits<int64_t>;
  EXPECT_EQ(stored(DType::Int8), (Sizes{-128, -2, 0, 2, 127}));
  EXPECT_EQ(stored(DType::Int64), (Sizes{Limits::min(), -2, 0, 2, Limits::max()}));
  EXPECT_EQ(stored(DType::UInt64), (Sizes{0, 0, 0, 2, -1}));
}

TEST(Tensor, LargeIntegersKeepTheirDigits) {
  const std::array<int64_t, 1> odd{(int64_t{1} << 60) + 1};
  EXPECT_EQ(Tensor::from_integers(DType::Int64, {}, odd).integer(0), odd[0]);
}

TEST(Tensor, ComplexTakesRealValuesOrBothParts) {
  const std::array values{1.0, 2.0};
  const Tensor real = Tensor::from_doubles(DType::Complex64, {2}, values).parts();
  EXPECT_EQ(real.shape(), (Sizes{2, 2}));
  EXPECT_EQ(real.number(1), 0);
  EXPECT_EQ(real.number(2), 2);
  EXPECT_EQ(Tensor::from_doubles(DType::Complex64, {1}, values).parts().number(1), 2);
}

TEST(Tensor, ImpossibleShapesAreRefused) {
  EXPECT_THROW(Tensor::zeros(DType::Float32, {-1}), Error);
  EXPECT_THROW(Tensor::zeros(DType::Float64, {int64_t{1} << 31, int64_t{1} << 31}), Error);
  EXPECT_THROW(Tensor::zeros(DType::Int8, {int64_t{1} << 60}), Error);
  EXPECT_THROW(Tensor::zeros(DType::Int8, {6}).reshaped({4}), Error);
  EXPECT_EQ(Tensor::zeros(DType::Int8, {int64_t{1} << 62, 8, 0}).size(), 0);
}

TEST(Tensor, MemoryIsAlignedAndCountedWhileItLives) {
  set_memory_limit(uint64_t{12} << 20);
  for (int round = 0; round < 2; ++round) {
    const Tensor large = Tensor::zeros(DType::Int8, {8 << 20});
    const Tensor small = Tensor::zeros(DType::Int8, {3});
    EXPECT_EQ(reinterpret_cast<uintptr_t>(large.data()) % 64, 0U);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(small.data()) % 64, 0U);
    EXPECT_THROW(Tensor::zeros(DType::Int8, {8 << 20}), Error);
  }
  set_memory_limit(0);
}

}  // namespace
}  // namespace msconv
