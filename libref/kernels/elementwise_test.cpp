// Holds each elementwise radius rule against MPFR: it must contain all that a device may give, and little more.
#include "libref/kernels/elementwise.h"

#include <gtest/gtest.h>
#include <mpfr.h>

#include <algorithm>
#include <complex>

#include "libref/testing/oracle.h"

namespace msref::testing {
namespace {

using namespace functions;
using msconv::Tensor;
using enum DType;

using Truth = Wide (*)(double, double);

template <auto kFunction>
Wide by_mpfr(double a, [[maybe_unused]] double b) {
  MPFR_DECL_INIT(x, 53);
  MPFR_DECL_INIT(y, 53);
  MPFR_DECL_INIT(result, 63);
  mpfr_set_d(x, a, MPFR_RNDN);
  if constexpr (std::is_invocable_v<decltype(kFunction), mpfr_ptr, mpfr_srcptr, mpfr_rnd_t>) {
    kFunction(result, x, MPFR_RNDN);
  } else {
    mpfr_set_d(y, b, MPFR_RNDN);
    kFunction(result, x, y, MPFR_RNDN);
  }
  return mpfr_get_ld(result, MPFR_RNDN);
}

Wide floor_modulo(double a, double b) {
  const Wide rest = by_mpfr<mpfr_fmod>(a, b);
  return rest * b < 0 ? rest + b : rest;
}

// MPFR makes rsqrt(-0) positive, and IEEE 754 does not.
Wide inverse_root(double x, double) { return x == 0 ? 1 / x : by_mpfr<mpfr_rec_sqrt>(x, 0); }

struct Subject {
  const char* name;
  const Function* function;
  size_t arity;
  Truth truth;
};

// clang-format off
const Subject kSubjects[] = {
    {"Identity", &kIdentity, 1, by_mpfr<mpfr_set>},
    {"Neg", &kNeg, 1, by_mpfr<mpfr_neg>},
    {"Abs", &kAbs, 1, by_mpfr<mpfr_abs>},
    {"Sign", &kSign, 1, [](double x, double) -> Wide { return x > 0 ? 1 : x < 0 ? -1 : x; }},
    {"Floor", &kFloor, 1, by_mpfr<mpfr_rint_floor>},
    {"Ceil", &kCeil, 1, by_mpfr<mpfr_rint_ceil>},
    {"Trunc", &kTrunc, 1, by_mpfr<mpfr_rint_trunc>},
    {"Round", &kRound, 1, by_mpfr<mpfr_rint_roundeven>},
    {"Reciprocal", &kReciprocal, 1, [](double x, double) { return by_mpfr<mpfr_div>(1, x); }},
    {"Sqrt", &kSqrt, 1, by_mpfr<mpfr_sqrt>},
    {"Rsqrt", &kRsqrt, 1, inverse_root},
    {"Square", &kSquare, 1, by_mpfr<mpfr_sqr>},
    {"Exp", &kExp, 1, by_mpfr<mpfr_exp>},
    {"Expm1", &kExpm1, 1, by_mpfr<mpfr_expm1>},
    {"Log", &kLog, 1, by_mpfr<mpfr_log>},
    {"Tanh", &kTanh, 1, by_mpfr<mpfr_tanh>},
    {"Erf", &kErf, 1, by_mpfr<mpfr_erf>},
    {"Sin", &kSin, 1, by_mpfr<mpfr_sin>},
    {"Cos", &kCos, 1, by_mpfr<mpfr_cos>},
    {"Asin", &kAsin, 1, by_mpfr<mpfr_asin>},
    {"Acos", &kAcos, 1, by_mpfr<mpfr_acos>},
    {"Atan", &kAtan, 1, by_mpfr<mpfr_atan>},
    {"Asinh", &kAsinh, 1, by_mpfr<mpfr_asinh>},
    {"Acosh", &kAcosh, 1, by_mpfr<mpfr_acosh>},
    {"IsNan", &kIsNan, 1, [](double x, double) -> Wide { return std::isnan(x); }},
    {"IsInf", &kIsInf, 1, [](double x, double) -> Wide { return std::abs(x) == kInfinity; }},
    {"IsFinite", &kIsFinite, 1, [](double x, double) -> Wide { return std::abs(x) < kInfinity; }},
    {"Add", &kAdd, 2, by_mpfr<mpfr_add>},
    {"Sub", &kSub, 2, by_mpfr<mpfr_sub>},
    {"Mul", &kMul, 2, by_mpfr<mpfr_mul>},
    {"Div", &kDiv, 2, by_mpfr<mpfr_div>},
    {"Mod", &kMod, 2, by_mpfr<mpfr_fmod>},
    {"FloorMod", &kFloorMod, 2, floor_modulo},
    {"Pow", &kPow, 2, by_mpfr<mpfr_pow>},
    {"Atan2", &kAtan2, 2, by_mpfr<mpfr_atan2>},
    {"Maximum", &kMaximum, 2, [](double a, double b) { return std::isunordered(a, b) ? kNan : by_mpfr<mpfr_max>(a, b); }},
    {"Minimum", &kMinimum, 2, [](double a, double b) { return std::isunordered(a, b) ? kNan : by_mpfr<mpfr_min>(a, b); }},
    {"Equal", &kEqual, 2, [](double a, double b) -> Wide { return a == b; }},
    {"NotEqual", &kNotEqual, 2, [](double a, double b) -> Wide { return a != b; }},
    {"Greater", &kGreater, 2, [](double a, double b) -> Wide { return a > b; }},
    {"GreaterEqual", &kGreaterEqual, 2, [](double a, double b) -> Wide { return a >= b; }},
};
// clang-format on

// A device at the limit of its profile.
struct Device {
  DType type;
  bool rounds;
  Tolerance tolerance;

  Wide error_at(Wide exact) const {
    return rounds ? std::max<Wide>(tolerance.ulps * ulp(type, exact), tolerance.floor) : 0;
  }

  // The furthest that it may store on one side of an exact result. Side 0 keeps the result in a wider type.
  double result(Wide exact, int side) const {
    const double wide = nearest(Float64, exact);
    if (side == 0 || !rounds || !std::isfinite(wide)) return wide;
    // Zero, and what is next to nothing even in float64, must give zero.
    const bool vanishes = std::abs(wide) < (type == Float64 ? 0x1p-1070 : 0x1p-1000) && tolerance.floor == 0;
    if (tolerance.ulps == 0.5 || vanishes) return nearest(type, exact);
    const Wide end = side * exact + error_at(exact);
    return nearest(type, side * std::floor(end / ulp(type, end)) * ulp(type, end));
  }

  // What docs/verdicts.md says that a rounding adds to the radius.
  Wide promised_at(Wide exact) const {
    const Wide own = type != Float64 || !rounds ? 0 : tolerance.ulps == 0.5 ? 1.5 : 5;
    return error_at(exact) + own * ulp(type, exact);
  }
};

Device device_for(const Function& function, DType type) {
  return {function.kind == Function::Kind::Predicate ? Bool : type, function.kind == Function::Kind::Rounds,
          Numerics().accuracy.tolerance(function.name, type)};
}

bool matches(double mid, Wide exact) {
  const double wide = nearest(Float64, exact);
  if (!std::isfinite(wide)) return std::isnan(wide) ? std::isnan(mid) : mid == wide;
  return mid == wide || std::abs(mid - exact) <= 4 * ulp(Float64, exact);
}

// The vector loops of each instruction set, and then the scalar rule alone.
std::vector<BallList> by_every_path(const Function& function, Bench& bench, const std::vector<Term>& operands) {
  std::vector<BallList> results = bench.evaluate_on_each_target(msref::apply(function, operands));
  Function scalar = function;
  scalar.fast = vector::Rule::None;
  results.push_back(bench.evaluate(msref::apply(scalar, operands)));
  return results;
}

bool is_narrow(Ball ball, DType type) {
  return ball.is_within(overflow_limit(type)) && ball.radius <= std::min(0.05, 0.05 * std::abs(ball.mid));
}

class FunctionRule : public ::testing::TestWithParam<Subject> {};

TEST_P(FunctionRule, ContainsEveryCorrectResultAndLittleMore) {
  const auto [name, function, arity, truth] = GetParam();
  // A remainder gives up across a jump, and takes the quotient one too large between jumps.
  const bool is_remainder = function == &kMod || function == &kFloorMod;
  Draw draw;
  for (const DType type : kFloatTypes) {
    BallList a(arity * 515);
    BallList b(a.size());
    for (size_t i = 0; i < a.size(); ++i) {
      a[i] = draw.ball(type);
      if (arity == 2) b[i] = draw.one_in(8) ? a[i] : draw.ball(type);
    }
    Bench bench;
    std::vector<Term> operands{bench.given(type, a), bench.given(type, b)};
    operands.resize(arity);
    const std::vector<BallList> paths = by_every_path(*function, bench, operands);
    const Device device = device_for(*function, type);

    for (size_t i = 0; i < a.size(); ++i) {
      const auto where = [&](Ball result) {
        return std::string(name_of(type)) + " " + text(a[i]) + ", " + text(b[i]) + " gave " + text(result);
      };
      const Wide centre = truth(a[i].mid, b[i].mid);
      const bool is_exact = a[i].radius + b[i].radius == 0;
      Wide spread = 0;
      const auto reach = [&](Wide exact) {
        spread = std::isfinite(exact - centre) ? std::max(spread, std::abs(exact - centre)) : HUGE_VALL;
      };
      // The ends of a narrow float64 ball may round outwards.
      if (type == Float64 && !is_exact) {
        for (const double end : {a[i].low(), a[i].high()}) reach(truth(end, b[i].mid));
      }
      for (int trial = 0; trial < (is_exact ? 1 : 6); ++trial) {
        const double x = draw.point(a[i], type, trial < 4 ? trial % 2 * 2 - 1 : 0);
        const double y = draw.point(b[i], type, trial < 4 ? trial / 2 * 2 - 1 : 0);
        const Wide exact = truth(x, y);
        reach(exact);
        for (const int side : {-1, 0, 1}) {
          const double stored = device.result(exact, side);
          for (const BallList& path : paths) {
            ASSERT_TRUE(admits(path[i], device.type, stored))
                << where(path[i]) << ", but " << text(x) << ", " << text(y) << " may give " << text(stored);
          }
        }
      }
      const Wide needed = spread + device.promised_at((std::abs(centre) + spread) * (1 + 0x1p-50));
      const bool should_be_tight = is_narrow(a[i], type) && is_narrow(b[i], type) &&
                                   std::abs(centre) + needed < 0x1p1000 &&
                                   (is_exact || (!is_remainder && (device.type != Bool || a[i].radius != b[i].radius)));
      for (const BallList& path : paths) {
        ASSERT_TRUE(matches(path[i].mid, centre)) << where(path[i]);
        ASSERT_EQ(path[i].is_unbounded(), paths[0][i].is_unbounded()) << where(path[i]);
        // The ends of a ball do not show that it holds a point of equality.
        if (should_be_tight && (device.type != Bool || std::abs(a[i].mid - b[i].mid) > a[i].radius + b[i].radius)) {
          ASSERT_LE(path[i].radius, needed * (is_exact ? 1.002 : 2.1) + 0x1p-40 * (a[i].radius + b[i].radius))
              << where(path[i]);
        }
      }
    }
  }
}

class UnaryRule : public FunctionRule {};

TEST_P(UnaryRule, HoldsForEveryFloat16) {
  const auto [name, function, arity, truth] = GetParam();
  Tensor all = Tensor::uninitialised(Float16, {1 << 16});
  for (int bits = 0; bits < 1 << 16; ++bits) all.mutable_data<uint16_t>()[bits] = static_cast<uint16_t>(bits);
  Bench reference;
  Bench emulation({}, Mode::Emulation);
  const auto targets = reference.evaluate_on_each_target(msref::apply(*function, {reference.terms.stored(all)}));
  const BallList emulated = emulation.evaluate(msref::apply(*function, {emulation.terms.stored(all)}));
  const Device device = device_for(*function, Float16);

  for (size_t bits = 0; bits < emulated.size(); ++bits) {
    const int exponent = static_cast<int>(bits >> 10 & 31);
    const auto fraction = static_cast<double>(bits & 1023);
    double x = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    if (exponent == 31) x = fraction == 0 ? kInfinity : kNan;
    if (bits >= 1 << 15) x = -x;

    const Wide exact = truth(x, 0);
    const double least = device.result(exact, -1);
    const double most = device.result(exact, 1);
    const Wide widest = std::isfinite(exact) ? 1.002 * device.promised_at(exact * (1 + 0x1p-50)) : 0;
    bool holds = admits({nearest(Float16, exact), 0}, Float16, emulated[bits].mid);
    for (const BallList& target : targets) {
      const Ball ball = target[bits];
      holds = holds && matches(ball.mid, exact) && ball.radius <= widest && admits(ball, Float16, least) &&
              admits(ball, Float16, most);
    }
    if (!holds) FAIL() << text(x) << " gave " << text(targets[0][bits]) << ", emulated " << text(emulated[bits]);
  }
}

std::vector<Subject> unary_subjects() {
  std::vector<Subject> subjects;
  for (const Subject& subject : kSubjects) {
    if (subject.arity == 1) subjects.push_back(subject);
  }
  return subjects;
}

std::string name_of_test(const ::testing::TestParamInfo<Subject>& info) { return info.param.name; }
[[maybe_unused]] void PrintTo(const Subject& subject, std::ostream* out) { *out << subject.name; }

INSTANTIATE_TEST_SUITE_P(, FunctionRule, ::testing::ValuesIn(kSubjects), name_of_test);
INSTANTIATE_TEST_SUITE_P(, UnaryRule, ::testing::ValuesIn(unary_subjects()), name_of_test);

Ball apply_to(const Function& function, DType type, const BallList& balls, const Numerics& numerics = {}) {
  Bench bench(numerics);
  std::vector<Term> operands;
  for (const Ball ball : balls) operands.push_back(bench.given(type, {ball}));
  return bench.evaluate(msref::apply(function, operands))[0];
}

TEST(Rounding, LeavesExactWhatNoDeviceRounds) {
  EXPECT_EQ(text(apply_to(kAdd, Float16, {{1.5, 0}, {0.25, 0}})), "[1.75 +- 0]");
  EXPECT_EQ(text(apply_to(kMul, Float32, {{0, 0}, {3, 0.5}})), "[0 +- 0]");
  EXPECT_EQ(text(apply_to(kLog, Float32, {{1, 0}})), "[0 +- 0]");
  EXPECT_EQ(text(apply_to(kMaximum, Float32, {{-1, 0.5}, {0, 0}})), "[0 +- 0]");
  EXPECT_EQ(text(apply_to(kMod, Float32, {{7.5, 0}, {2, 0}})), "[1.5 +- 0]");
  EXPECT_EQ(text(apply_to(kMod, Float32, {{7.5, 0.125}, {2, 0}})), "[1.5 +- 0.125]");
}

TEST(Rounding, GivesUpOnWhatMayHaveOverflowed) {
  EXPECT_FALSE(apply_to(kMul, Float16, {{300, 0}, {300, 0}}).is_unbounded());
  EXPECT_TRUE(apply_to(kMul, Float16, {{90000, 32}, {0, 0}}).is_unbounded());
  EXPECT_FALSE(apply_to(kMul, Float32, {{90000, 32}, {0, 0}}).is_unbounded());
}

TEST(Rounding, SeesWhatABallThatJustTouchesZeroAllows) {
  // An underflow leaves such a ball.
  EXPECT_TRUE(apply_to(kRsqrt, Float32, {{1e-46, 1e-46}}).is_unbounded());
  EXPECT_TRUE(admits(apply_to(kMinimum, Float32, {{1e-70, 0}, {1e-46, 1e-46}}), Float32, 0));
  EXPECT_TRUE(admits(apply_to(kPow, Float32, {{-0.0, 0}, {-2.9, 0.2}}), Float32, -kInfinity));
}

TEST(Rounding, LosesNoRadiusToItsOwnUnderflow) {
  EXPECT_TRUE(admits(apply_to(kDiv, Float64, {{1e-320, 0}, {1e-300, 1e-310}}), Float64, 1e-320 / (1e-300 - 0.9e-310)));
}

TEST(Rounding, SaturatesOnlyFloat16) {
  const Numerics chip{.saturates_float16 = true};
  EXPECT_EQ(text(apply_to(kDiv, Float16, {{-1, 0}, {0, 0}}, chip)), "[-65504 +- 0]");
  EXPECT_EQ(text(apply_to(kSqrt, Float16, {{-1, 0}}, chip)), "[0 +- 0]");
  EXPECT_EQ(text(apply_to(kDiv, Float32, {{-1, 0}, {0, 0}}, chip)), "[-inf +- 0]");
}

TEST(Logic, IsUndecidedExactlyWhenBothAnswersArePossible) {
  const BallList bools{{0, 0}, {1, 0}, {0, 1}, {1, 1}};
  const auto least = [](Ball x) { return x.radius == 0 && x.mid == 1; };
  const auto most = [](Ball x) { return x.radius > 0 || x.mid == 1; };
  const auto expect = [](const std::vector<BallList>& paths, size_t i, bool mid, bool is_undecided) {
    for (const BallList& path : paths) EXPECT_EQ(text(path[i]), text({mid ? 1.0 : 0.0, is_undecided ? 1.0 : 0.0})) << i;
  };
  Bench bench;
  const std::vector<Term> pairs{bench.given(Bool, bools, {4, 1}), bench.given(Bool, bools)};
  const auto both = by_every_path(kAnd, bench, pairs);
  const auto either = by_every_path(kOr, bench, pairs);
  const auto opposite = by_every_path(kNot, bench, {pairs[1]});
  for (size_t i = 0; i < 16; ++i) {
    const Ball a = bools[i / 4];
    const Ball b = bools[i % 4];
    expect(both, i, a.mid + b.mid == 2, (least(a) && least(b)) != (most(a) && most(b)));
    expect(either, i, a.mid + b.mid > 0, (least(a) || least(b)) != (most(a) || most(b)));
    expect(opposite, i % 4, b.mid == 0, b.radius > 0);
  }
}

BallList some_balls(Draw& draw, DType type) {
  BallList balls(603);
  for (Ball& ball : balls) ball = draw.ball(type);
  return balls;
}

TEST(Select, TakesADecidedBranchAndCoversBothOtherwise) {
  Draw draw;
  for (const DType type : kFloatTypes) {
    const BallList branches[] = {some_balls(draw, type), some_balls(draw, type)};
    BallList conditions(branches[0].size());
    for (Ball& condition : conditions) condition = {draw.one_in(2) ? 1.0 : 0.0, draw.one_in(2) ? 1.0 : 0.0};
    Bench bench;
    const Term term =
        select(bench.given(Bool, conditions), bench.given(type, branches[1]), bench.given(type, branches[0]));
    for (const BallList& results : bench.evaluate_on_each_target(term)) {
      for (size_t i = 0; i < results.size(); ++i) {
        const Ball taken = branches[conditions[i].mid > 0 ? 1 : 0][i];
        const Ball other = conditions[i].radius == 0 ? taken : branches[conditions[i].mid > 0 ? 0 : 1][i];
        ASSERT_EQ(text(results[i].mid), text(taken.mid));
        if (conditions[i].radius == 0) {
          ASSERT_EQ(results[i].radius, taken.radius);
        } else if (taken.is_within(6e4) && other.is_within(6e4)) {
          ASSERT_LE(results[i].radius, 1.5 * std::max(taken.radius, std::abs(taken.mid - other.mid) + other.radius));
        }
        for (const int side : {-1, 0, 1}) {
          for (const Ball branch : {taken, other}) {
            ASSERT_TRUE(admits(results[i], type, draw.point(branch, type, side))) << text(taken) << text(other);
          }
        }
      }
    }
  }
}

TEST(Cast, BetweenFloatsRoundsOnceOrThroughFloat32) {
  Draw draw;
  for (const DType from : kFloatTypes) {
    for (const DType to : kFloatTypes) {
      const BallList x = some_balls(draw, from);
      Bench bench;
      for (const BallList& results : bench.evaluate_on_each_target(cast(bench.given(from, x), to))) {
        for (size_t i = 0; i < x.size(); ++i) {
          const bool rounds = from != to && size_of(to) <= size_of(from);
          for (const int side : {-1, 0, 1}) {
            const double point = draw.point(x[i], from, side);
            for (const double stored : {point, nearest(to, point), nearest(to, nearest(Float32, point))}) {
              ASSERT_TRUE(admits(results[i], to, rounds ? stored : point)) << text(x[i]) << " to " << name_of(to);
            }
          }
          if (!x[i].is_within(overflow_limit(from))) continue;
          const Wide half_ulp = rounds ? ulp(to, std::abs(x[i].mid) + x[i].radius) / 2 : 0;
          ASSERT_LE(results[i].radius, x[i].radius * (1 + 0x1p-50) + 1.002 * half_ulp);
        }
      }
    }
  }
}

constexpr DType kIntegerTypes[] = {Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64};

bool admits_integer(Ball ball, DType type, Integer value) {
  return std::abs(static_cast<Wide>(value - integer_of(ball.mid, type))) <= ball.radius;
}

TEST(Cast, ToAnIntegerTruncatesOrIsUndecided) {
  Draw draw;
  for (const DType to : kIntegerTypes) {
    const BallList x = some_balls(draw, Float32);
    Bench bench;
    const BallList results = bench.evaluate(cast(bench.given(Float32, x), to));
    const Wide beyond = std::ldexp(1.0, static_cast<int>(8 * size_of(to)) - (is_unsigned(to) ? 0 : 1));
    for (size_t i = 0; i < x.size(); ++i) {
      for (const int side : {-1, 0, 1}) {
        const double whole = std::trunc(draw.point(x[i], Float32, side));
        const bool fits = whole < beyond && whole >= (is_unsigned(to) ? 0 : -beyond);
        ASSERT_TRUE(fits ? admits_integer(results[i], to, static_cast<Integer>(whole)) : results[i].is_unbounded())
            << text(x[i]) << " to " << name_of(to);
      }
      if (x[i].low() > 0 && x[i].high() < 127 && std::trunc(x[i].low()) == std::trunc(x[i].high())) {
        ASSERT_EQ(results[i].radius, 0);
      }
    }
  }
}

Ball integer(int64_t value, double radius = 0) { return {std::bit_cast<double>(value), radius}; }

TEST(Cast, FromAnIntegerRoundsToNearest) {
  Draw draw;
  BallList x;
  for (int i = 0; i < 600; ++i) x.push_back(integer(draw.between(-(1LL << 61), 1LL << 61) >> draw.between(0, 61)));
  // Its nearest float64 is a float32.
  x.push_back(integer((1LL << 60) + 1));
  for (const DType to : kFloatTypes) {
    Bench bench;
    const BallList results = bench.evaluate(cast(bench.given(Int64, x), to));
    for (size_t i = 0; i < x.size(); ++i) {
      const auto exact = static_cast<Wide>(std::bit_cast<int64_t>(x[i].mid));
      ASSERT_TRUE(admits(results[i], to, nearest(to, exact))) << exact;
      ASSERT_LE(std::abs(results[i].mid - exact), results[i].radius) << exact;
      ASSERT_LE(results[i].radius, (to == Float64 ? 2.6 : 0.51) * ulp(to, exact * (1 + 0x1p-50))) << exact;
    }
  }
}

TEST(Integers, AreExactAndWrapAround) {
  constexpr int64_t kTop = std::numeric_limits<int64_t>::max();
  constexpr int64_t kOdd = (1LL << 53) + 1;
  const struct {
    const Function* function;
    DType type;
    int64_t a, b, result;
  } cases[] = {
      {&kAdd, Int64, kOdd, 2, kOdd + 2},
      {&kAdd, Int64, kTop, 1, -kTop - 1},
      {&kAdd, Int8, 127, 1, -128},
      {&kSub, UInt16, 0, 1, 65535},
      {&kMul, Int64, kOdd, 3, 27021597764222979},
      {&kMul, Int32, 65536, 65537, 65536},
      {&kMul, UInt64, -1, -1, 1},
      {&kDiv, Int64, -kOdd, 2, -(1LL << 52)},
      {&kDiv, Int64, -kTop - 1, -1, -kTop - 1},
      {&kDiv, UInt64, -1, 2, kTop},
      {&kFloorDiv, Int64, -kOdd, 2, -(1LL << 52) - 1},
      {&kMod, Int64, -kOdd, 2, -1},
      {&kFloorMod, Int64, -kOdd, 2, 1},
      {&kPow, Int64, 3, 39, 4052555153018976267},
      {&kPow, UInt8, 3, 6, 729 % 256},
      {&kPow, Int32, -1, -3, -1},
      {&kPow, Int32, 2, -1, 0},
      {&kMaximum, UInt64, -1, 5, -1},
      {&kMinimum, Int64, kOdd, kOdd - 1, kOdd - 1},
  };
  for (const auto& [function, type, a, b, result] : cases) {
    const Ball ball = apply_to(*function, type, {integer(a), integer(b)});
    EXPECT_EQ(std::bit_cast<int64_t>(ball.mid), result) << function->name << " of " << a << " and " << b;
    EXPECT_EQ(ball.radius, 0);
  }
  EXPECT_EQ(text(apply_to(kGreater, Int64, {integer(kOdd), integer(kOdd - 1)})), "[1 +- 0]");
  EXPECT_TRUE(apply_to(kDiv, Int32, {integer(1), integer(0)}).is_unbounded());
}

TEST(Integers, ThatAreUncertainCoverEveryResult) {
  Draw draw;
  for (const Function* function : {&kAdd, &kSub, &kMul, &kDiv, &kFloorDiv, &kMod, &kFloorMod, &kPow, &kMaximum,
                                   &kMinimum, &kNeg, &kAbs, &kSign, &kEqual, &kNotEqual, &kGreater, &kGreaterEqual}) {
    BallList a(300);
    BallList b(a.size());
    for (Ball& ball : a) ball = integer(draw.between(-125, 125) >> draw.between(0, 5), draw.one_in(3) ? 0 : 2);
    for (Ball& ball : b) ball = integer(draw.between(-9, 9), draw.one_in(2) ? 0 : 1);
    Bench bench;
    const BallList results = bench.evaluate(msref::apply(*function, {bench.given(Int8, a), bench.given(Int8, b)}));
    const auto points = [](Ball ball) {
      const auto radius = static_cast<int64_t>(ball.radius);
      return std::pair(integer_of(ball.mid, Int8) - radius, integer_of(ball.mid, Int8) + radius);
    };
    for (size_t i = 0; i < a.size(); ++i) {
      for (auto [x, last_x] = points(a[i]); x <= last_x; ++x) {
        for (auto [y, last_y] = points(b[i]); y <= last_y; ++y) {
          const std::optional<Integer> exact = function->integer(x, y);
          const bool holds = !exact ? results[i].is_unbounded()
                             : function->kind == Function::Kind::Predicate
                                 ? admits(results[i], Bool, static_cast<double>(*exact))
                                 : admits_integer(results[i], Int8, static_cast<int8_t>(*exact));
          ASSERT_TRUE(holds) << function->name << " of " << static_cast<int>(x) << " and " << static_cast<int>(y);
        }
      }
    }
  }
}

using Complex = std::complex<float>;

// A float32 quotient at the profile's limit of 2.5 ULP, on a random side.
float sloppy_quotient(Draw& draw, float a, float b) {
  return static_cast<float>(device_for(kDiv, Float32).result(by_mpfr<mpfr_div>(a, b), draw.one_in(2) ? 1 : -1));
}

Complex by_smith(Draw& draw, Complex x, Complex y) {
  if (std::abs(y.real()) < std::abs(y.imag())) return by_smith(draw, {x.imag(), -x.real()}, {y.imag(), -y.real()});
  const float ratio = sloppy_quotient(draw, y.imag(), y.real());
  const float divisor = y.real() + y.imag() * ratio;
  return {sloppy_quotient(draw, x.real() + x.imag() * ratio, divisor),
          sloppy_quotient(draw, x.imag() - x.real() * ratio, divisor)};
}

TEST(ComplexNumbers, CoverTheUsualAlgorithms) {
  Draw draw;
  Bench bench;
  std::vector<BallList> parts(4, BallList(1500));
  std::vector<Term> terms;
  for (BallList& part : parts) {
    for (Ball& ball : part) ball.mid = nearest(Float32, std::ldexp(draw.uniform(-2, 2), draw.one_in(4) ? 12 : 0));
    terms.push_back(bench.given(Float32, part));
  }
  const std::vector<Parts> operands{{terms[0], terms[1]}, {terms[2], terms[3]}};
  const auto evaluate = [&](std::string_view op) {
    const Parts result = bench.lower(op, operands, Complex64);
    return std::pair(bench.evaluate(result.real), bench.evaluate(*result.imaginary));
  };
  const auto products = evaluate("Mul");
  const auto quotients = evaluate("RealDiv");
  const BallList magnitudes = bench.evaluate(bench.lower("Abs", {operands[0]}, Float32).real);

  for (size_t i = 0; i < magnitudes.size(); ++i) {
    const auto part = [&](size_t which) { return static_cast<float>(parts[which][i].mid); };
    const auto [a, b, c, d] = std::array{part(0), part(1), part(2), part(3)};
    const auto covers = [&](const auto& results, Complex value, double ulps) {
      return admits(results.first[i], Float32, value.real()) && admits(results.second[i], Float32, value.imag()) &&
             std::max(results.first[i].radius, results.second[i].radius) <= ulps * 0x1p-23 * std::abs(value);
    };
    const auto dot = [](double p, double q, double r, double s) { return exact_dot({p, r}, {q, s}); };
    const auto rounded = [](Wide real, Wide imaginary) { return Complex(std::complex<Wide>(real, imaginary)); };
    const Wide norm = dot(c, c, d, d);
    ASSERT_TRUE(covers(products, rounded(dot(a, c, -b, d), dot(a, d, b, c)), 1.1));
    ASSERT_TRUE(covers(products, {a * c - b * d, a * d + b * c}, 1.1));
    ASSERT_TRUE(covers(products, {std::fma(a, c, -b * d), std::fma(b, c, a * d)}, 1.1));
    ASSERT_TRUE(covers(quotients, rounded(dot(a, c, b, d) / norm, dot(b, c, -a, d) / norm), 16));
    ASSERT_TRUE(covers(quotients, by_smith(draw, {a, b}, {c, d}), 16));
    ASSERT_TRUE(covers(
        quotients,
        {sloppy_quotient(draw, a * c + b * d, c * c + d * d), sloppy_quotient(draw, b * c - a * d, c * c + d * d)},
        16));
    ASSERT_TRUE(admits(magnitudes[i], Float32, nearest(Float32, by_mpfr<mpfr_hypot>(a, b))));
    ASSERT_TRUE(admits(magnitudes[i], Float32, std::sqrt(a * a + b * b)));
    ASSERT_LE(magnitudes[i].radius, 3.6 * 0x1p-23 * magnitudes[i].mid);
  }
}

}  // namespace
}  // namespace msref::testing
