// Holds the radii of sums, products, extremes and matrix products against devices that work in many orders.
#include "libref/kernels/reduction.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "libref/kernels/matrix_product.h"
#include "libref/testing/oracle.h"

namespace msref::testing {
namespace {

using enum DType;
using Numbers = std::vector<double>;

enum class Family { Signed, Positive, Stagnating, SmallIntegers, Sparse, Inexact, Anything };
constexpr Family kFamilies[] = {Family::Signed, Family::Positive, Family::Stagnating, Family::SmallIntegers,
                                Family::Sparse, Family::Inexact,  Family::Anything};

// After a leading 1, each stagnating term is just lost when it is added in `accumulator`.
BallList draw_line(Draw& draw, Family family, DType type, DType accumulator, size_t length) {
  BallList line(length);
  for (Ball& term : line) {
    term.mid = nearest(type, draw.uniform(family == Family::Positive ? 0.5 : -2, 2));
    if (family == Family::Stagnating) term.mid = &term == line.data() ? 1 : nearest(type, ulp(accumulator, 1) / 2);
    if (family == Family::SmallIntegers) term.mid = std::rint(term.mid);
    if (family == Family::Sparse && !draw.one_in(8)) term.mid = 0;
    if (family == Family::Inexact) term = draw.narrow_ball(type, term.mid);
    if (family == Family::Anything && (length < 10 || draw.one_in(static_cast<int64_t>(length))))
      term = draw.ball(type);
  }
  return line;
}

Numbers points_of(Draw& draw, const BallList& line, DType type, int side) {
  Numbers points;
  for (const Ball ball : line) points.push_back(draw.point(ball, type, side));
  return points;
}

// In order, in reverse and pairwise.
template <typename Combine>
Numbers in_each_order(Numbers terms, Combine combine) {
  Numbers results{terms.front(), terms.back(), 0};
  for (size_t i = 1; i < terms.size(); ++i) {
    results[0] = combine(results[0], terms[i]);
    results[1] = combine(results[1], terms[terms.size() - 1 - i]);
  }
  for (size_t gap = 1; gap < terms.size(); gap *= 2) {
    for (size_t i = 0; i + gap < terms.size(); i += 2 * gap) terms[i] = combine(terms[i], terms[i + gap]);
  }
  results[2] = terms[0];
  return results;
}

Numbers sums_of(const Numbers& terms, DType accumulator) {
  return in_each_order(terms, [&](double a, double b) { return nearest(accumulator, Wide{a} + b); });
}

struct Totals {
  Numbers mids;
  double magnitude = 0;
  double radii = 0;
  double terms = 0;
};

Totals totals_of(const BallList& line) {
  Totals totals;
  for (const Ball ball : line) {
    totals.mids.push_back(ball.mid);
    totals.magnitude += std::abs(ball.mid) + ball.radius;
    totals.radii += ball.radius;
    totals.terms += ball.mid != 0 || ball.radius > 0 ? 1 : 0;
  }
  return totals;
}

std::string text_of(DType type, const BallList& line) {
  std::string all = std::string(name_of(type)) + ", " + std::to_string(line.size()) + " terms";
  for (size_t i = 0; i < std::min<size_t>(line.size(), 9); ++i) all += " " + text(line[i]);
  return all;
}

// Lines of one length, as the rows of a matrix and as the columns of another.
struct Lines {
  Lines(Bench& bench, DType type, const std::vector<BallList>& lines) {
    BallList flat;
    for (const BallList& line : lines) flat.insert(flat.end(), line.begin(), line.end());
    rows = bench.given(type, flat, {std::ssize(lines), std::ssize(lines[0])});
    columns = transpose(rows, {1, 0});
  }

  Term rows;
  Term columns;
};

// Calls `check(type, family, line, balls)` with what every path makes of many lines. `fold(term, axis)` reduces them.
template <typename Reduce, typename Check>
void for_each_line(Draw& draw, Reduce fold, Check check) {
  for (const DType type : kFloatTypes) {
    for (const size_t length : {2, 3, 7, 67, 530}) {
      for (const Family family : kFamilies) {
        std::vector<BallList> lines(length > 9 ? 2 : family == Family::Anything ? 90 : 9);
        for (BallList& line : lines)
          line = draw_line(draw, family, type, Numerics().accuracy.accumulator(type), length);
        Bench bench;
        const Lines matrix(bench, type, lines);
        std::vector<BallList> paths = bench.evaluate_on_each_target(fold(matrix.rows, 1));
        for (BallList& path : bench.evaluate_on_each_target(fold(matrix.columns, 0))) paths.push_back(std::move(path));
        for (size_t i = 0; i < lines.size() && !::testing::Test::HasFailure(); ++i) {
          BallList balls;
          for (const BallList& path : paths) balls.push_back(path[i]);
          check(type, family, lines[i], balls);
        }
      }
    }
  }
}

TEST(Sum, ContainsEveryOrderAndLittleMore) {
  Draw draw;
  const auto fold = [](const Term& x, size_t axis) { return sum_over(x, {axis}); };
  for_each_line(draw, fold, [&](DType type, Family family, const BallList& line, const BallList& balls) {
    const DType accumulator = Numerics().accuracy.accumulator(type);
    for (const int side : {-1, 0, 1}) {
      for (const double sum : sums_of(points_of(draw, line, type, side), accumulator)) {
        for (const Ball ball : balls) {
          ASSERT_TRUE(admits(ball, type, nearest(type, sum))) << text_of(type, line) << " gave " << text(ball);
        }
      }
    }
    if (family == Family::Anything) return;
    const Totals totals = totals_of(line);
    const Wide exact = exact_dot(totals.mids, Numbers(line.size(), 1));
    // In float64 the reference's own errors are twice the device's in adding, and three times in the last rounding.
    const Wide unit = ulp(accumulator, 1) * (type == Float64 ? 1.5 : 0.5);
    Wide promised = totals.radii + std::max(totals.terms - 1, 0.0) * unit * totals.magnitude;
    promised += ulp(type, std::abs(exact) + 1.002 * promised) * (type == Float64 ? 2 : 0.5);
    if (family == Family::SmallIntegers && type != Float64 && nearest(type, exact) == exact) promised = 0;
    for (const Ball ball : balls) {
      ASSERT_LE(std::abs(ball.mid - exact), totals.terms * 0x1p-53 * totals.magnitude);
      ASSERT_LE(ball.radius, 1.002 * promised) << text_of(type, line);
    }
  });
}

TEST(Sum, InItsOwnTypeAllowsForStagnation) {
  // In order, float16 ones stop adding up at 2048.
  Bench bench;
  const Term ones = bench.terms.filled(Float16, 1, {4096});
  const BallList running = bench.evaluate(bench.lower("CumSum", {{ones}}, Float16).real);
  EXPECT_EQ(text(running[2046]), "[2047 +- 0]");
  for (size_t i = 2047; i < running.size(); ++i) ASSERT_TRUE(admits(running[i], Float16, 2048)) << i;
  EXPECT_EQ(text(bench.evaluate(sum_over(ones, {0}))[0]), "[4096 +- 0]");
}

TEST(Sum, OfSeveralOperandsContainsEveryOrder) {
  Draw draw;
  for (const DType type : kFloatTypes) {
    Bench bench;
    std::vector<BallList> lines(560);
    for (size_t i = 0; i < lines.size(); ++i) lines[i] = draw_line(draw, kFamilies[i % 7], type, type, 5);
    const Lines matrix(bench, type, lines);
    std::vector<Parts> operands(5);
    for (int64_t i = 0; i < 5; ++i) operands[static_cast<size_t>(i)].real = slice(matrix.rows, 1, {i, 1, 1});
    const auto paths = bench.evaluate_on_each_target(bench.lower("AddN", operands, type).real);
    for (size_t i = 0; i < lines.size(); ++i) {
      for (const double sum : sums_of(points_of(draw, lines[i], type, static_cast<int>(i % 3) - 1), type)) {
        for (const BallList& path : paths) ASSERT_TRUE(admits(path[i], type, sum)) << text_of(type, lines[i]);
      }
    }
  }
}

TEST(Folds, AllowForAChipThatSaturatesEachStep) {
  const Numerics chip{.saturates_float16 = true};
  for (const char* op : {"CumSum", "CumProd"}) {
    for (const double first : {kInfinity, kNan, 60000.0}) {
      Bench reference(chip);
      Bench device(chip, Mode::Emulation);
      const auto run = [&](Bench& bench) {
        const Term x = bench.given(Float16, {{first, 0}, {20000, 0}, {-30000, 0}, {0.5, 0}});
        return bench.evaluate(bench.lower(op, {{x}}, Float16).real);
      };
      const BallList balls = run(reference);
      const BallList values = run(device);
      for (size_t i = 0; i < balls.size(); ++i) {
        EXPECT_TRUE(admits(balls[i], Float16, values[i].mid)) << op << " from " << first << ", element " << i;
      }
    }
  }
}

Term product_over(const Term& x, size_t axis) {
  return reduce(x, {axis}, make_product(x.dtype(), x.terms->rounding("Mul", x.dtype())));
}

TEST(Product, ContainsEveryOrderAndLittleMore) {
  Draw draw;
  for_each_line(draw, product_over, [&](DType type, Family family, const BallList& line, const BallList& balls) {
    const auto times = [&](double a, double b) { return nearest(type, Wide{a} * b); };
    for (const int side : {-1, 0, 1}) {
      for (const double product : in_each_order(points_of(draw, line, type, side), times)) {
        for (const Ball ball : balls) {
          ASSERT_TRUE(admits(ball, type, product)) << text_of(type, line) << " gave " << text(ball);
        }
      }
    }
    if (family != Family::Positive || line.size() > 9) return;
    const Wide unit = ulp(type, 1) * (type == Float64 ? 2 : 0.5);
    for (const Ball ball : balls) ASSERT_LE(ball.radius, 1.1 * static_cast<double>(line.size()) * unit * ball.mid);
  });
}

TEST(Product, IsExactlyZeroOnlyWithAZeroFactor) {
  Bench bench;
  const auto product = [&](const BallList& line) {
    return bench.evaluate(product_over(bench.given(Float64, line), 0))[0];
  };
  EXPECT_EQ(text(product({{3, 0.5}, {0, 0}, {0.1, 0}})), "[0 +- 0]");
  // The first two underflow together, and the last two do not.
  EXPECT_TRUE(admits(product({{1e-200, 0}, {1e-200, 0}, {1e200, 0}}), Float64, 1e-200));
}

TEST(Extreme, ContainsWhatAnyOperandsGiveAndNoMore) {
  Draw draw;
  for (const Extreme which : {Extreme::Largest, Extreme::Smallest}) {
    const auto fold = [&](const Term& x, size_t axis) { return reduce(x, {axis}, make_extreme(x.dtype(), which)); };
    const auto pick = [&](double a, double b) {
      return std::isnan(a) || (which == Extreme::Largest ? a > b : a < b) ? a : b;
    };
    for_each_line(draw, fold, [&](DType type, Family family, const BallList& line, const BallList& balls) {
      double furthest = 0;
      for (const int side : {-1, 0, 1}) {
        const double picked = in_each_order(points_of(draw, line, type, side), pick)[0];
        furthest = std::max(furthest, std::abs(picked - balls[0].mid));
        for (const Ball ball : balls) ASSERT_TRUE(admits(ball, type, picked)) << text_of(type, line) << text(ball);
      }
      if (family == Family::Anything) return;
      for (const Ball ball : balls) ASSERT_LE(ball.radius, furthest == 0 ? 0 : 1.002 * furthest + 0x1p-49);
    });
  }
}

TEST(Extreme, OfBoolsIsDecidedByOneCertainTerm) {
  const auto of = [](Extreme which, const BallList& line) {
    Bench bench;
    return text(bench.evaluate(reduce(bench.given(Bool, line), {0}, make_extreme(Bool, which)))[0]);
  };
  EXPECT_EQ(of(Extreme::Largest, {{0, 1}, {1, 0}}), "[1 +- 0]");
  EXPECT_EQ(of(Extreme::Largest, {{0, 1}, {0, 0}}), "[0 +- 1]");
  EXPECT_EQ(of(Extreme::Largest, {{1, 1}, {0, 0}}), "[1 +- 1]");
  EXPECT_EQ(of(Extreme::Largest, {{0, 0}, {0, 0}}), "[0 +- 0]");
  EXPECT_EQ(of(Extreme::Smallest, {{1, 1}, {0, 0}}), "[0 +- 0]");
  EXPECT_EQ(of(Extreme::Smallest, {{1, 1}, {1, 0}}), "[1 +- 1]");
  EXPECT_EQ(of(Extreme::Smallest, {{0, 1}, {1, 0}}), "[0 +- 1]");
  EXPECT_EQ(of(Extreme::Smallest, {{1, 0}, {1, 0}}), "[1 +- 0]");
}

TEST(Search, ReachesEveryIndexThatCanWinAndNoFurther) {
  Draw draw;
  for (const Extreme which : {Extreme::Largest, Extreme::Smallest}) {
    const int up = which == Extreme::Largest ? 1 : -1;
    const auto winner = [&](const Numbers& points) {
      const auto loses = [&](double a, double b) { return !std::isnan(a) && (std::isnan(b) || up * a < up * b); };
      return std::max_element(points.begin(), points.end(), loses) - points.begin();
    };
    const auto fold = [&](const Term& x, size_t axis) { return search(x, axis, which, Int32); };
    for_each_line(draw, fold, [&](DType type, Family family, const BallList& line, const BallList& balls) {
      const int64_t index = winner(totals_of(line).mids);
      // Each term's best chance is at its one end while all others are at the other.
      Numbers points = points_of(draw, line, type, -up);
      int64_t furthest = 0;
      for (size_t i = 0; i < line.size() && line.size() < 100; ++i) {
        const double own = std::exchange(points[i], draw.point(line[i], type, up));
        furthest = std::max(furthest, std::abs(winner(points) - index));
        points[i] = own;
      }
      for (const Ball ball : balls) {
        ASSERT_EQ(std::bit_cast<int64_t>(ball.mid), index) << text_of(type, line);
        ASSERT_GE(ball.radius, furthest) << text_of(type, line);
        if (family != Family::Anything && line.size() < 100) {
          ASSERT_EQ(ball.radius, furthest) << text_of(type, line);
        }
      }
    });
  }
}

TEST(IntegerFolds, AreExactBeyondFloat64AndWrapAround) {
  constexpr int64_t kOdd = (int64_t{1} << 53) + 1;
  Bench bench;
  const auto stored = [&](DType type, const std::vector<int64_t>& values) {
    return bench.terms.stored(msconv::Tensor::from_integers(type, {std::ssize(values)}, values));
  };
  const auto value = [&](const Term& term) { return std::bit_cast<int64_t>(bench.evaluate(term)[0].mid); };
  EXPECT_EQ(value(sum_over(stored(Int64, {kOdd, 1, 1}), {0})), kOdd + 2);
  EXPECT_EQ(value(sum_over(stored(Int8, {100, 100, 100}), {0})), 300 - 256);
  EXPECT_EQ(value(product_over(stored(Int64, {kOdd, -3}), 0)), -3 * kOdd);
  EXPECT_EQ(value(product_over(stored(UInt8, {16, 17}), 0)), 272 - 256);
  EXPECT_EQ(value(reduce(stored(Int64, {kOdd - 1, kOdd}), {0}, make_extreme(Int64, Extreme::Largest))), kOdd);
  EXPECT_EQ(value(search(stored(Int64, {kOdd - 1, kOdd, kOdd}), 0, Extreme::Largest, Int32)), 1);
}

double to_hf32(double x) {
  return std::isfinite(x) && x != 0 ? nearest(Float32, std::rint(x / (4096 * ulp(Float32, x))) * 4096 * ulp(Float32, x))
                                    : x;
}

// With each product rounded and in three orders, and then by fused multiply-add.
Numbers dot_products(const Numbers& a, const Numbers& b, DType accumulator) {
  Numbers products;
  double fused = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    products.push_back(nearest(accumulator, Wide{a[i]} * b[i]));
    fused = nearest(accumulator, Wide{a[i]} * b[i] + fused);
  }
  Numbers results = sums_of(products, accumulator);
  results.push_back(fused);
  return results;
}

struct ProductCase {
  DType type;
  DType result;
  int fraction_bits;
};

void check_product(Draw& draw, const ProductCase& with, Family family, size_t depth, bool has_bias) {
  const auto [type, result, fraction_bits] = with;
  const DType accumulator = Numerics().accuracy.accumulator(type);
  std::vector<BallList> a(depth < 10 ? 5 : 2);
  std::vector<BallList> b(depth < 10 ? 3 : 1);
  for (BallList& line : a) line = draw_line(draw, family, type, accumulator, depth);
  for (BallList& line : b) {
    line = family == Family::Stagnating ? BallList(depth, {1, 0}) : draw_line(draw, family, type, accumulator, depth);
  }
  const BallList bias = has_bias ? draw_line(draw, family, result, accumulator, b.size()) : BallList(b.size());

  Bench bench;
  const auto stacked = [](const Term& x) { return reshape(x, {1, x.shape[0], x.shape[1]}); };
  const Lines left(bench, type, a);
  const Lines right(bench, type, b);
  const msconv::Transposes transposes{draw.one_in(2), draw.one_in(2)};
  const auto paths = bench.evaluate_on_each_target(multiply(
      {stacked(transposes.a ? left.columns : left.rows), stacked(transposes.b ? right.rows : right.columns),
       has_bias ? std::optional(bench.given(result, bias)) : std::nullopt, transposes, result, fraction_bits}));

  for (size_t at = 0; at < paths[0].size(); ++at) {
    const BallList& row = a[at / b.size()];
    const BallList& column = b[at % b.size()];
    const auto where = [&] {
      return text_of(type, row) + " by " + text_of(type, column) + " gave " + text(paths[0][at]);
    };
    for (const int side : {-1, 1}) {
      Numbers x = points_of(draw, row, type, side);
      Numbers y = points_of(draw, column, type, side);
      for (size_t i = 0; fraction_bits < 23 && i < depth; ++i) {
        x[i] = to_hf32(x[i]);
        y[i] = to_hf32(y[i]);
      }
      const double added = draw.point(bias[at % b.size()], result, side);
      for (const double dot : dot_products(x, y, accumulator)) {
        // The product may be stored before the bias is added.
        for (const double stored :
             {nearest(result, Wide{dot} + added), nearest(result, Wide{nearest(result, dot)} + added)}) {
          for (const BallList& path : paths)
            ASSERT_TRUE(admits(path[at], result, stored)) << where() << ", not " << stored;
        }
      }
    }
    if (family == Family::Anything) continue;

    const Wide exact = exact_dot(totals_of(row).mids, totals_of(column).mids) + bias[at % b.size()].mid;
    double magnitude = std::abs(bias[at % b.size()].mid);
    double spread = bias[at % b.size()].radius;
    for (size_t i = 0; i < depth; ++i) {
      const double size = std::abs(row[i].mid * column[i].mid);
      const double reach = (std::abs(row[i].mid) + row[i].radius) * (std::abs(column[i].mid) + column[i].radius);
      magnitude += reach;
      spread += reach - size + (fraction_bits < 23 ? 0x1p-11 * reach : 0) + (type == Float64 ? 0x1p-51 * reach : 0);
    }
    const Wide unit = ulp(accumulator, 1) * (type == Float64 ? 1.5 : 0.5);
    const Wide adding = static_cast<double>(depth + 1) * unit * magnitude;
    const Wide storing =
        has_bias ? ulp(result, 1.1 * magnitude) : ulp(result, std::abs(exact) + 1.1 * (adding + spread)) / 2;
    ASSERT_LE(std::abs(paths[0][at].mid - exact), static_cast<double>(depth + 1) * 0x1p-52 * magnitude) << where();
    ASSERT_LE(paths[0][at].radius, 1.1 * (spread + adding + storing * (type == Float64 ? 4 : 1))) << where();
    if (family == Family::SmallIntegers && result == Float32) {
      ASSERT_EQ(paths[0][at].radius, 0) << where();
    }
  }
}

TEST(MatrixProduct, ContainsEveryOrderAndLittleMore) {
  constexpr ProductCase kCases[] = {{Float16, Float16, 23}, {Float16, Float32, 23}, {BFloat16, BFloat16, 23},
                                    {Float32, Float32, 23}, {Float32, Float32, 11}, {Float64, Float64, 23}};
  Draw draw;
  for (const ProductCase& with : kCases) {
    for (const Family family : kFamilies) {
      for (const size_t depth : {1, 2, 5, 260}) {
        for (int trial = 0; trial < (family == Family::Anything && depth < 10 ? 16 : 2); ++trial) {
          ASSERT_NO_FATAL_FAILURE(check_product(draw, with, family, depth, trial % 2 == 1));
        }
      }
    }
  }
}

}  // namespace
}  // namespace msref::testing
