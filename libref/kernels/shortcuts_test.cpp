// Stored tensors take shorter paths than other operands, which the other tests hold to the oracle.
#include <gtest/gtest.h>

#include <cmath>

#include "libref/kernels/elementwise.h"
#include "libref/kernels/reduction.h"
#include "libref/testing/oracle.h"

namespace msref::testing {
namespace {

using namespace functions;
using Numbers = std::vector<double>;

struct BothWays {
  BothWays(Bench& bench, DType type, const Numbers& numbers, const Sizes& shape)
      : stored(bench.terms.stored(msconv::Tensor::from_doubles(type, shape, numbers))) {
    BallList balls;
    balls.reserve(numbers.size());
    for (const double number : numbers) balls.push_back({number, 0});
    given = bench.given(type, balls, shape);
  }

  Term stored;
  Term given;
};

bool is_close(double a, double b, double slack) {
  return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= slack;
}

// `slack` is what another order of adding in fp64 may change in a midpoint.
void expect_same(const Bench& bench, const Term& short_way, const Term& long_way, double slack) {
  const BallList expected = bench.evaluate(long_way);
  for (const BallList& path : bench.evaluate_on_each_target(short_way)) {
    ASSERT_EQ(path.size(), expected.size());
    for (size_t i = 0; i < path.size(); ++i) {
      ASSERT_TRUE(is_close(path[i].mid, expected[i].mid, slack) &&
                  is_close(path[i].radius, expected[i].radius, 1e-9 * path[i].radius))
          << name_of(short_way.dtype()) << " at " << i << ": " << text(path[i]) << ", not " << text(expected[i]);
    }
  }
}

TEST(Shortcuts, ExactOperandsGiveTheSameBalls) {
  Draw draw;
  for (const DType type : kFloatTypes) {
    for (const bool has_odd_numbers : {false, true}) {
      Bench bench;
      const auto operand = [&] {
        Numbers numbers(600);
        for (double& x : numbers) x = has_odd_numbers ? draw.number(type) : nearest(type, draw.uniform(0.1, 4));
        return BothWays(bench, type, numbers, {600});
      };
      const BothWays a = operand();
      const BothWays b = operand();
      for (const Function* function : {&kAdd, &kSub, &kMul, &kDiv, &kMaximum, &kMinimum, &kGreater, &kEqual}) {
        SCOPED_TRACE(std::string(function->name));
        expect_same(bench, msref::apply(*function, {a.stored, b.stored}), msref::apply(*function, {a.given, b.given}),
                    0);
      }
      // Near the ends of float64's range, one way may leave to the scalar rule what the other does not.
      const Term inexact = a.given * b.given;
      if (type != DType::Float64 || !has_odd_numbers) expect_same(bench, inexact / b.stored, inexact / b.given, 0);
      expect_same(bench, cast(-a.stored, DType::Float64), cast(-a.given, DType::Float64), 0);
    }
  }
}

TEST(Shortcuts, StoredTermsGiveTheSameSums) {
  const std::pair<Sizes, std::vector<size_t>> layouts[] = {{{3, 1100}, {1}}, {{40, 37}, {1}}, {{39, 24}, {0}},
                                                           {{6, 520}, {0}},  {{9, 13}, {0}},  {{3, 5, 70}, {0, 2}},
                                                           {{270001}, {0}}};
  enum Kind { Ordinary, SparseIntegers, WithInfinity };
  Draw draw;
  for (const DType type : kFloatTypes) {
    for (const auto& [shape, axes] : layouts) {
      for (const Kind kind : {Ordinary, SparseIntegers, WithInfinity}) {
        if (shape.size() == 1 && (type != DType::Float32 || kind == WithInfinity)) continue;
        Numbers terms(static_cast<size_t>(msconv::element_count(shape)));
        for (double& term : terms) {
          term = kind == SparseIntegers ? std::rint(draw.uniform(-0.7, 0.7)) : nearest(type, draw.uniform(-2, 2));
        }
        if (kind == WithInfinity) terms.back() = kInfinity;
        if (kind == SparseIntegers && shape.size() > 1) terms.back() = 0.5;
        Bench bench;
        const BothWays x(bench, type, terms, shape);
        expect_same(bench, sum_over(x.stored, axes), sum_over(x.given, axes), 1e-10);
        expect_same(bench, sum_over(cast(x.stored, DType::Float64), axes),
                    sum_over(cast(x.given, DType::Float64), axes), 1e-10);
      }
    }
  }
}

TEST(Shortcuts, WideningKeepsNoBoundOnWhatMayHaveOverflowed) {
  Bench bench;
  const Term x = BothWays(bench, DType::Float16, {3, 300}, {2}).stored;
  const BallList squares = bench.evaluate(cast(x * x, DType::Float32));
  EXPECT_EQ(squares[0].mid, 9);
  EXPECT_EQ(squares[0].radius, 0);
  EXPECT_TRUE(squares[1].is_unbounded());
}

TEST(Shortcuts, OurOwnFunctionsAreWithinFourUlps) {
  const std::tuple<const Function*, Wide (*)(Wide), double> subjects[] = {
      {&kExp, expl, 745}, {&kTanh, tanhl, 25}, {&kErf, erfl, 7}};
  Draw draw;
  for (const auto& [function, truth, reach] : subjects) {
    Numbers points(20000);
    for (double& x : points)
      x = draw.uniform(-reach, std::min(reach, 709.0)) * (draw.one_in(2) ? 1 : std::exp2(draw.uniform(-20, 0)));
    Bench bench;
    const Term x = bench.terms.stored(msconv::Tensor::from_doubles(DType::Float64, {std::ssize(points)}, points));
    for (const BallList& path : bench.evaluate_on_each_target(msref::apply(*function, {x}))) {
      for (size_t i = 0; i < points.size(); ++i) {
        const Wide exact = truth(points[i]);
        ASSERT_LE(std::abs(path[i].mid - exact), 4 * ulp(DType::Float64, exact))
            << function->name << " " << text(points[i]);
      }
    }
  }
}

}  // namespace
}  // namespace msref::testing
