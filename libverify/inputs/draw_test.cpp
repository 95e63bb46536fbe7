#include "libverify/inputs/draw.h"

#include <Random123/philox.h>
#include <gtest/gtest.h>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "libconvert/tensor/narrow_float.h"
#include "libverify/inputs/interval.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Tensor;
using enum Piece::Form;

const Distribution kNormal = {{HalfBell, 0, -kBellWidth}, {HalfBell, 0, kBellWidth}};

bool same_bytes(const Tensor& a, const Tensor& b) {
  return a.byte_size() == b.byte_size() && std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

uint64_t fnv1a(const Tensor& tensor) {
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < tensor.byte_size(); ++i) hash = (hash ^ tensor.data<uint8_t>()[i]) * 0x100000001b3;
  return hash;
}

TEST(Draw, TakesItsBitsFromPhiloxKeyedBySeedAndInput) {
  const Tensor words = draw_indices(DType::UInt32, {2064}, {int64_t{1} << 32}, {.seed = 7, .input = 3, .attempt = 2});
  const auto expected = r123::Philox4x64_R<7>()({{257, 2, 0, 0}}, {{7, 3}});
  for (int64_t i = 0; i < 8; ++i) {
    EXPECT_EQ(words.integer(2056 + i), static_cast<uint32_t>(expected.v[i / 2] >> (32 * (i % 2))));
  }
}

// Recorded on x86-64. A change here changes the inputs of every recorded seed.
TEST(Draw, GivesTheRecordedBytes) {
  EXPECT_EQ(fnv1a(draw(DType::Float64, {50000}, kNormal, {1, 2})), 10113844502860046689U);
  EXPECT_EQ(fnv1a(draw(DType::Float32, {50000}, kNormal, {1, 2})), 13659222398065964250U);
  EXPECT_EQ(fnv1a(draw(DType::Float16, {50000}, kNormal, {1, 2}, {.period = 7})), 11339026325874531891U);
  EXPECT_EQ(fnv1a(draw(DType::Int32, {50000}, {{Flat, -9, 10}}, {1, 2})), 5967082526794672947U);
}

TEST(Draw, DependsOnNeitherThreadsNorLength) {
  const tbb::global_control allowed(tbb::global_control::max_allowed_parallelism, 4);
  const auto with_threads = [](int threads, int64_t period) {
    return tbb::task_arena(threads).execute([&] { return draw(DType::Float16, {1200001}, kNormal, {5}, {period}); });
  };
  EXPECT_TRUE(same_bytes(with_threads(1, 1), with_threads(4, 1)));
  EXPECT_TRUE(same_bytes(with_threads(1, 2), with_threads(4, 2)));
  const Tensor start = draw(DType::Float16, {1027}, kNormal, {5});
  EXPECT_EQ(std::memcmp(start.data(), with_threads(1, 1).data(), start.byte_size()), 0);
}

TEST(Draw, NormalHasItsMomentsAndTails) {
  constexpr int kCount = 1 << 20;
  const Tensor tensor = draw(DType::Float64, {kCount}, kNormal, {});
  const auto* values = tensor.data<double>();
  const auto mean_of = [&](auto function) {
    double sum = 0;
    for (int i = 0; i < kCount; ++i) sum += function(values[i]);
    return sum / kCount;
  };
  EXPECT_NEAR(mean_of([](double x) { return x; }), 0, 0.004);
  EXPECT_NEAR(mean_of([](double x) { return x * x; }), 1, 0.008);
  EXPECT_NEAR(mean_of([](double x) { return x * x * x * x; }), 3, 0.1);
  for (const double z : {-3.0, -1.0, 0.1, 0.5, 2.0, 3.0}) {
    const double above = std::erfc(z / std::sqrt(2.0)) / 2;
    EXPECT_NEAR(mean_of([&](double x) { return x > z; }), above, 4.5 * std::sqrt(above * (1 - above) / kCount)) << z;
  }
  EXPECT_EQ(mean_of([](double x) { return std::abs(x) > kBellWidth; }), 0);
  double neighbours = 0;
  for (int i = 0; i < kCount; i += 2) neighbours += values[i] * values[i + 1];
  EXPECT_NEAR(2 * neighbours / kCount, 0, 0.006);
}

TEST(Draw, FillsTheWholeMantissa) {
  for (const Distribution& distribution : {kNormal, Distribution{{Flat, 0, 1}}}) {
    for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
      const Tensor tensor = draw(dtype, {10000}, distribution, {});
      const int last_bit = 52 - msconv::float_format(dtype).fraction_bits;
      uint64_t odd = 0;
      for (int i = 0; i < 10000; ++i) odd += (std::bit_cast<uint64_t>(tensor.number(i)) >> last_bit) & 1;
      EXPECT_NEAR(static_cast<double>(odd), 5000, 250) << msconv::name_of(dtype);
    }
  }
}

TEST(Draw, NarrowTypesAreTheRoundedFloat32) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const Distribution all_kinds = {{Flat, -1e-7, 1e-7},  {Flat, -1e-4, 1e-4}, {Flat, -4, 4},
                                  {Flat, 65000, 66000}, {Flat, nan, nan},    {Flat, -kInfinity, -kInfinity},
                                  {Flat, -0.0, -0.0},   {Flat, 2049, 2049},  {Flat, 2051, 2051},
                                  {Flat, 257, 257}};
  const Tensor wide = draw(DType::Float32, {20000}, all_kinds, {});
  const Tensor half = draw(DType::Float16, {20000}, all_kinds, {});
  const Tensor brain = draw(DType::BFloat16, {20000}, all_kinds, {});
  for (int i = 0; i < 20000; ++i) {
    ASSERT_EQ(half.data<uint16_t>()[i], msconv::to_float16(wide.number(i))) << wide.number(i);
    ASSERT_EQ(brain.data<uint16_t>()[i], msconv::to_bfloat16(wide.number(i))) << wide.number(i);
  }
}

TEST(Draw, IntegersAreFlooredAndClamped) {
  const Tensor tensor = draw(DType::Int8, {4000}, {{Flat, -2, 1, 3}, {Flat, 1e30, 1e30}}, {});
  for (const int value : {-2, -1, 0, 127}) {
    EXPECT_NEAR(static_cast<double>(std::count(tensor.data<int8_t>(), tensor.data<int8_t>() + 4000, value)), 1000, 120);
  }
}

TEST(Draw, SparseSumsKeepTheirEndsAndShareTheirPlaces) {
  // Sums over axes 0 and 2 of [50, 3, 80].
  const Sparsity sparsity{.period = 16, .summed = {{1, 80}, {240, 50}}};
  const Tensor a = draw(DType::Float32, {50, 3, 80}, kNormal, {.input = 0}, sparsity);
  const Tensor b = draw(DType::Complex64, {50, 3, 80}, kNormal, {.input = 1}, sparsity).parts();
  int terms[3] = {};
  for (int64_t i = 0; i < a.size(); ++i) {
    ASSERT_EQ(a.number(i) != 0, b.number(2 * i + 1) != 0);
    terms[i / 80 % 3] += a.number(i) != 0;
  }
  for (int64_t sum = 0; sum < 3; ++sum) {
    EXPECT_NEAR(terms[sum], 251, 1);
    EXPECT_NE(a.number(80 * sum), 0);
    EXPECT_NE(a.number(11760 + 80 * sum + 79), 0);
  }
}

TEST(Draw, EmptyTensorsStayEmpty) {
  EXPECT_EQ(draw(DType::Float32, {3, 0}, kNormal, {}).size(), 0);
  EXPECT_EQ(draw(DType::Float32, {3, 0}, kNormal, {}, {.period = 4}).size(), 0);
}

TEST(Interval, ExpAndLogAgreeWithTheCLibrary) {
  for (const double x : {1e-30, 0.001, 0.5, 1.0, 1.999, 37.0, 600.0}) {
    EXPECT_NEAR(portable_exp(x) / std::exp(x), 1, 1e-12);
    EXPECT_NEAR(portable_exp(-x) / std::exp(-x), 1, 1e-12);
    EXPECT_NEAR(log(Interval::point(x)).low, std::log(x), 1e-12);
  }
}

}  // namespace
}  // namespace msverify
