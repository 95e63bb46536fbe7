#include "libref/kernels/functions.h"

#include <algorithm>

namespace msref::functions {
namespace {

using enum Function::Kind;
using vector::Rule;
using MaybeInteger = std::optional<Integer>;
using Spread = std::optional<double>;

constexpr double truth(bool holds) { return holds ? 1 : 0; }

// Division as C does it, towards zero.
MaybeInteger quotient(Integer a, Integer b) { return b == 0 ? std::nullopt : MaybeInteger(a / b); }
MaybeInteger remainder(Integer a, Integer b) { return b == 0 ? std::nullopt : MaybeInteger(a % b); }

MaybeInteger floor_quotient(Integer a, Integer b) {
  if (b == 0) return std::nullopt;
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

MaybeInteger floor_remainder(Integer a, Integer b) {
  return b == 0 ? std::nullopt : MaybeInteger(a - *floor_quotient(a, b) * b);
}

MaybeInteger integer_power(Integer base, Integer exponent) {
  if (exponent < 0) {
    if (base == 0) return std::nullopt;
    if (base != 1 && base != -1) return 0;
    exponent = -exponent;
  }
  Integer power = 1;
  for (; exponent > 0; exponent /= 2, base = wrapping_product(base, base)) {
    if (exponent % 2 == 1) power = wrapping_product(power, base);
  }
  return power;
}

double float_floor_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// A remainder is linear between jumps. Across one it can be anywhere in its range, which is as wide as the divisor on
// one side of zero or on both.
Spread remainder_spread(Ball a, Ball b) {
  if (!std::isfinite(a.mid) || !std::isfinite(b.mid)) return kInfinity;
  const double least_divisor = std::abs(b.mid) - b.radius;
  if (least_divisor <= 0) return kInfinity;
  const double greatest_divisor = std::abs(b.mid) + b.radius;
  const double most = (std::abs(a.mid) + a.radius) / least_divisor * (1 + 0x1p-50);
  const double least = (std::abs(a.mid) - a.radius) / greatest_divisor * (1 - 0x1p-50);
  if (least <= 0 || std::floor(most) >= least) return 2 * greatest_divisor;
  return a.radius + std::ceil(most) * b.radius;
}

// A negative base has a real power only for an integer exponent, which an inexact one need not be.
Spread power_spread(Ball base, Ball exponent) {
  // The sign of an infinite power of -0 depends on that too.
  const bool is_negative = !(base.low() >= 0) || (std::signbit(base.low()) && exponent.low() < 0);
  return exponent.radius > 0 && is_negative ? Spread(kInfinity) : std::nullopt;
}

// The slope changes by at most the distance.
double wave_spread(double slope, double radius) {
  return std::min(2.0, radius * std::min(1.0, std::abs(slope) + radius));
}

// Within a stretch shorter than its period, the tangent falls only across a pole.
Spread tangent_spread(Ball x, Ball /*unused*/) {
  return x.radius < 1 && std::tan(x.low()) <= std::tan(x.high()) ? std::nullopt : Spread(kInfinity);
}

// The bits of an uncertain integer may be any.
constexpr Function on_bits(std::string_view name, MaybeInteger (*integer)(Integer, Integer)) {
  return {name,       IsExact, [](double, double) { return 0.0; },
          Rule::None, integer, [](Ball, Ball) -> Spread { return kInfinity; }};
}

MaybeInteger shifted_left(Integer a, Integer b) {
  return b < 0 || b >= 64 ? std::nullopt : MaybeInteger(wrapping_product(a, Integer{1} << b));
}

MaybeInteger shifted_right(Integer a, Integer b) { return b < 0 || b >= 64 ? std::nullopt : MaybeInteger(a >> b); }

Spread overlap(Ball a, Ball b) { return truth(std::abs(a.mid - b.mid) <= a.radius + b.radius); }

}  // namespace

// clang-format off
constexpr Function kIdentity{"Cast", Rounds, [](double x, double) { return x; }, Rule::Copy};
constexpr Function kNeg{"Neg", IsExact, [](double x, double) { return -x; }, Rule::Neg,
                        [](Integer x, Integer) -> MaybeInteger { return -x; },
                        [](Ball x, Ball) -> Spread { return x.radius; }};
constexpr Function kAbs{"Abs", IsExact, [](double x, double) { return std::abs(x); }, Rule::Abs,
                        [](Integer x, Integer) -> MaybeInteger { return x < 0 ? -x : x; },
                        [](Ball x, Ball) -> Spread { return x.radius; }};
constexpr Function kSign{"Sign", IsExact, [](double x, double) { return std::isnan(x) ? x : truth(x > 0) - truth(x < 0); },
                         Rule::None, [](Integer x, Integer) -> MaybeInteger { return (x > 0 ? 1 : 0) - (x < 0 ? 1 : 0); }};
constexpr Function kFloor{"Floor", IsExact, [](double x, double) { return std::floor(x); }};
constexpr Function kCeil{"Ceil", IsExact, [](double x, double) { return std::ceil(x); }};
constexpr Function kTrunc{"Trunc", IsExact, [](double x, double) { return std::trunc(x); }};
constexpr Function kRound{"Round", IsExact, [](double x, double) { return std::nearbyint(x); }};

constexpr Function kAdd{"Add", Rounds, [](double a, double b) { return a + b; }, Rule::Add,
                        [](Integer a, Integer b) -> MaybeInteger { return a + b; }};
constexpr Function kSub{"Sub", Rounds, [](double a, double b) { return a - b; }, Rule::Sub,
                        [](Integer a, Integer b) -> MaybeInteger { return a - b; }};
constexpr Function kMul{"Mul", Rounds, [](double a, double b) { return a * b; }, Rule::Mul,
                        [](Integer a, Integer b) -> MaybeInteger { return wrapping_product(a, b); }};
constexpr Function kDiv{"Div", Rounds, [](double a, double b) { return a / b; }, Rule::Div, quotient};
// For integers alone: a device rounds the quotient of floats first.
constexpr Function kFloorDiv{"FloorDiv", IsExact, [](double a, double b) { return std::floor(a / b); }, Rule::None,
                             floor_quotient};
constexpr Function kMod{"Mod", IsExact, [](double a, double b) { return std::fmod(a, b); }, Rule::None, remainder,
                        remainder_spread};
constexpr Function kFloorMod{"FloorMod", Rounds, float_floor_remainder, Rule::None, floor_remainder, remainder_spread};
constexpr Function kMaximum{"Maximum", IsExact, [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); },
                            Rule::Maximum, [](Integer a, Integer b) -> MaybeInteger { return std::max(a, b); }};
constexpr Function kMinimum{"Minimum", IsExact, [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); },
                            Rule::Minimum, [](Integer a, Integer b) -> MaybeInteger { return std::min(a, b); }};

constexpr Function kReciprocal{"Reciprocal", Rounds, [](double x, double) { return 1 / x; }, Rule::Reciprocal};
constexpr Function kSqrt{"Sqrt", Rounds, [](double x, double) { return std::sqrt(x); }, Rule::Sqrt};
constexpr Function kRsqrt{"Rsqrt", Rounds, [](double x, double) { return 1 / std::sqrt(x); }, Rule::Rsqrt};
constexpr Function kPow{"Pow", Rounds, [](double a, double b) { return std::pow(a, b); }, Rule::Pow, integer_power,
                        power_spread};
// Pow with the constant exponent 2: as accurate as any other power, but much cheaper for us.
constexpr Function kSquare{"Pow", Rounds, [](double x, double) { return x * x; }, Rule::Square};
constexpr Function kExp{"Exp", Rounds, [](double x, double) { return std::exp(x); }, Rule::Exp};
constexpr Function kExpm1{"Expm1", Rounds, [](double x, double) { return std::expm1(x); }};
constexpr Function kLog{"Log", Rounds, [](double x, double) { return std::log(x); }, Rule::Log};
constexpr Function kTanh{"Tanh", Rounds, [](double x, double) { return std::tanh(x); }, Rule::Tanh};
constexpr Function kErf{"Erf", Rounds, [](double x, double) { return std::erf(x); }, Rule::Erf};

constexpr Function kSin{"Sin", Rounds, [](double x, double) { return std::sin(x); }, Rule::None, nullptr,
                        [](Ball x, Ball) -> Spread { return wave_spread(std::cos(x.mid), x.radius); }};
constexpr Function kCos{"Cos", Rounds, [](double x, double) { return std::cos(x); }, Rule::None, nullptr,
                        [](Ball x, Ball) -> Spread { return wave_spread(std::sin(x.mid), x.radius); }};
constexpr Function kAsin{"Asin", Rounds, [](double x, double) { return std::asin(x); }};
constexpr Function kAcos{"ACos", Rounds, [](double x, double) { return std::acos(x); }};
constexpr Function kAtan{"Atan", Rounds, [](double x, double) { return std::atan(x); }};
constexpr Function kAtan2{"Atan2", Rounds, [](double y, double x) { return std::atan2(y, x); }};
constexpr Function kAsinh{"Asinh", Rounds, [](double x, double) { return std::asinh(x); }};
constexpr Function kAcosh{"Acosh", Rounds, [](double x, double) { return std::acosh(x); }};
constexpr Function kAtanh{"Atanh", Rounds, [](double x, double) { return std::atanh(x); }};
constexpr Function kLog1p{"Log1p", Rounds, [](double x, double) { return std::log1p(x); }};
constexpr Function kTan{"Tan", Rounds, [](double x, double) { return std::tan(x); }, Rule::None, nullptr, tangent_spread};

constexpr Function kBitAnd = on_bits("BitwiseAnd", [](Integer a, Integer b) -> MaybeInteger { return a & b; });
constexpr Function kBitOr = on_bits("BitwiseOr", [](Integer a, Integer b) -> MaybeInteger { return a | b; });
constexpr Function kBitXor = on_bits("BitwiseXor", [](Integer a, Integer b) -> MaybeInteger { return a ^ b; });
constexpr Function kInvert = on_bits("Invert", [](Integer x, Integer) -> MaybeInteger { return ~x; });
constexpr Function kLeftShift = on_bits("LeftShift", shifted_left);
constexpr Function kRightShift = on_bits("RightShift", shifted_right);

constexpr Function kEqual{"Equal", Predicate, [](double a, double b) { return truth(a == b); }, Rule::Equal,
                          [](Integer a, Integer b) -> MaybeInteger { return a == b; }, overlap};
constexpr Function kNotEqual{"NotEqual", Predicate, [](double a, double b) { return truth(a != b); }, Rule::NotEqual,
                             [](Integer a, Integer b) -> MaybeInteger { return a != b; }, overlap};
constexpr Function kGreater{"Greater", Predicate, [](double a, double b) { return truth(a > b); }, Rule::Greater,
                            [](Integer a, Integer b) -> MaybeInteger { return a > b; }};
constexpr Function kGreaterEqual{"GreaterEqual", Predicate, [](double a, double b) { return truth(a >= b); },
                                 Rule::GreaterEqual, [](Integer a, Integer b) -> MaybeInteger { return a >= b; }};
constexpr Function kIsNan{"IsNan", Predicate, [](double x, double) { return truth(std::isnan(x)); }, Rule::Never};
constexpr Function kIsInf{"IsInf", Predicate, [](double x, double) { return truth(std::isinf(x)); }, Rule::Never};
constexpr Function kIsFinite{"IsFinite", Predicate, [](double x, double) { return truth(std::isfinite(x)); }};
constexpr Function kAnd{"LogicalAnd", Predicate, [](double a, double b) { return truth(a > 0 && b > 0); }, Rule::And};
constexpr Function kOr{"LogicalOr", Predicate, [](double a, double b) { return truth(a > 0 || b > 0); }, Rule::Or};
constexpr Function kNot{"LogicalNot", Predicate, [](double x, double) { return truth(x <= 0); }, Rule::Not};
// clang-format on

}  // namespace msref::functions
