#include "libref/ball/vector_multiply.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "libref/testing/oracle.h"

namespace msref::testing {
namespace {

constexpr int64_t kDepth = 7;
constexpr int64_t kPitch = 48;

// Small integers, whose products add up exactly. Past `columns`, each row has NaNs that must reach no result.
template <typename T>
std::vector<T> matrix(Draw& draw, int64_t rows, int64_t columns, int64_t pitch) {
  std::vector<T> elements(static_cast<size_t>(rows * pitch), std::numeric_limits<T>::quiet_NaN());
  for (int64_t row = 0; row < rows; ++row) {
    std::generate_n(elements.begin() + row * pitch, columns, [&] { return static_cast<T>(draw.between(-9, 9)); });
  }
  return elements;
}

template <typename T>
void expect_exact(Draw& draw, int64_t rows, int64_t columns) {
  const bool transposes = draw.between(0, 1) == 1;
  const bool replaces = draw.between(0, 1) == 1;
  const std::vector<T> a = matrix<T>(draw, rows, kDepth, kDepth);
  const std::vector<T> b = matrix<T>(draw, kDepth, columns, kPitch);
  const std::vector<T> before = matrix<T>(draw, rows, replaces ? 0 : columns, kPitch);
  std::vector<T> c = before;
  const vector::BlockProduct<T> product{
      rows,     columns,  kDepth, a.data(), transposes ? 1 : kDepth, transposes ? rows : 1,
      b.data(), c.data(), kPitch, replaces};
  vector::multiply_add(product);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const auto at = static_cast<size_t>(row * kPitch + column);
      T sum = replaces ? 0 : before[at];
      for (int64_t k = 0; k < kDepth; ++k) {
        sum += product.a[transposes ? k * rows + row : row * kDepth + k] * product.b[k * kPitch + column];
      }
      ASSERT_EQ(c[at], sum) << rows << " by " << columns << ", at " << row << ", " << column;
    }
  }
}

TEST(VectorMultiply, IsExactAtEveryEdgeOnEachTarget) {
  Draw draw;
  on_each_target([&] {
    for (const int64_t rows : {1, 2, 3, 4, 5, 6, 11, 132, 137, 265}) {
      for (int64_t columns = 32; columns <= kPitch; ++columns) {
        expect_exact<double>(draw, rows, columns);
        expect_exact<float>(draw, rows, columns);
      }
    }
  });
}

}  // namespace
}  // namespace msref::testing
