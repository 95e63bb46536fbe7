// Products that span several blocks and parts. reduction_test.cpp holds the radii of small ones to the oracle.
#include "libref/kernels/matrix_product.h"

#include <gtest/gtest.h>

#include <cmath>

#include "libref/testing/oracle.h"

namespace msref::testing {
namespace {

constexpr int64_t kRows = 131;
constexpr int64_t kDepth = 150;

// Small integers, whose products add up exactly in any order.
struct Matrix {
  Matrix(Draw& draw, int64_t rows, int64_t columns)
      : rows(rows), columns(columns), balls(static_cast<size_t>(rows * columns)) {
    for (Ball& ball : balls) ball.mid = static_cast<double>(draw.between(-9, 9));
  }

  Ball& at(int64_t row, int64_t column) { return balls[static_cast<size_t>(row * columns + column)]; }

  Term term(Bench& bench, DType type, bool is_transposed) const {
    const Term plain = bench.given(type, balls, {1, rows, columns});
    return is_transposed ? transpose(plain, {0, 2, 1}) : plain;
  }

  int64_t rows;
  int64_t columns;
  BallList balls;
};

// The exact sum, and how far the radii of b move it.
Ball dot(Matrix& a, int64_t row, Matrix& b, int64_t column) {
  Ball sum;
  for (int64_t i = 0; i < kDepth; ++i) {
    sum.mid += a.at(row, i).mid * b.at(i, column).mid;
    sum.radius += std::abs(a.at(row, i).mid) * b.at(i, column).radius;
  }
  return sum;
}

void expect_product(Matrix& a, Matrix& b, DType type, Mode mode, double most_rounding) {
  BallList expected;
  for (int64_t at = 0; at < kRows * b.columns; ++at) expected.push_back(dot(a, at / b.columns, b, at % b.columns));
  for (const msconv::Transposes flips :
       {msconv::Transposes{false, false}, {false, true}, {true, false}, {true, true}}) {
    Bench bench({}, mode);
    const BallList found =
        bench.evaluate(multiply({a.term(bench, type, flips.a), b.term(bench, type, flips.b), {}, flips, type}));
    ASSERT_EQ(found.size(), expected.size());
    for (size_t i = 0; i < found.size(); ++i) {
      const double excess = found[i].radius - expected[i].radius;
      const bool is_right = std::isnan(expected[i].mid)
                                ? std::isnan(found[i].mid)
                                : found[i].mid == expected[i].mid && excess >= 0 && excess <= most_rounding;
      ASSERT_TRUE(is_right) << b.columns << " columns, transposes " << flips.a << flips.b << ", at " << i << ": "
                            << text(found[i]) << ", not " << text(expected[i]);
    }
  }
}

TEST(MatrixProduct, IsExactAcrossBlocks) {
  Draw draw;
  for (const int64_t columns : {31, 48, 49, 70, 261}) {
    Matrix a(draw, kRows, kDepth);
    Matrix b(draw, kDepth, columns);
    for (const Mode mode : {Mode::Reference, Mode::Emulation}) expect_product(a, b, DType::Float32, mode, 0);
    expect_product(a, b, DType::Float64, Mode::Emulation, 0);
  }
}

TEST(MatrixProduct, KeepsARadiusToItsColumnAndANanToItsRow) {
  // Twice the bound for adding kDepth products of up to 9 by 10 in float32.
  constexpr double kMostRounding = kDepth * 0x1p-23 * kDepth * 90;
  Draw draw;
  for (const int64_t columns : {31, 49, 261}) {
    Matrix a(draw, kRows, kDepth);
    Matrix b(draw, kDepth, columns);
    a.at(draw.between(0, kRows - 1), draw.between(0, kDepth - 1)).mid = kNan;
    for (int i = 0; i < 3; ++i) b.at(draw.between(0, kDepth - 1), draw.between(0, columns - 1)).radius = 1;
    expect_product(a, b, DType::Float32, Mode::Reference, kMostRounding);
  }
}

}  // namespace
}  // namespace msref::testing
