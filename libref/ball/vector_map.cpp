// Value and spread of the common elementwise functions. A derivative bound saves evaluating them at a ball's ends.
#include <algorithm>
#include <numbers>

#include "libref/ball/vector.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libref/ball/vector_map.cpp"
#include <hwy/foreach_target.h>

#include "libref/ball/lanes-inl.h"

// sleef.h hides the prototypes of instruction sets that the compiler flags do not name.
#undef SLEEF
#if HWY_TARGET == HWY_AVX3
#define SLEEF(name, ulps) Sleef_##name##d8_##ulps##avx512f
#elif HWY_TARGET == HWY_AVX2
#define SLEEF(name, ulps) Sleef_##name##d4_##ulps##avx2
#elif HWY_TARGET == HWY_NEON
#define SLEEF(name, ulps) Sleef_##name##d2_##ulps##advsimd
#else
#define SLEEF(name, ulps) Sleef_##name##d1_##ulps##purec
#endif

HWY_BEFORE_NAMESPACE();
namespace msref::vector::HWY_NAMESPACE {

using Raw = decltype(V::raw);
extern "C" {
Raw SLEEF(exp, u10)(Raw);
Raw SLEEF(log, u35)(Raw);
Raw SLEEF(tanh, u35)(Raw);
Raw SLEEF(erf, u10)(Raw);
Raw SLEEF(pow, u10)(Raw, Raw);
}

namespace {

struct B {
  V mid;
  V radius;
};

HWY_INLINE V vector_of(Raw raw) {
  V lanes;
  lanes.raw = raw;
  return lanes;
}

// Leaves the element to the scalar rule unless the bound holds.
HWY_INLINE V only_if(Mask holds, V spread) { return hn::IfThenElse(holds, spread, all(kNan)); }

HWY_INLINE B copy(B a) { return a; }
HWY_INLINE B negate(B a) { return {hn::Neg(a.mid), a.radius}; }
HWY_INLINE B absolute(B a) { return {hn::Abs(a.mid), a.radius}; }
HWY_INLINE B add(B a, B b) { return {a.mid + b.mid, a.radius + b.radius}; }
HWY_INLINE B subtract(B a, B b) { return {a.mid - b.mid, a.radius + b.radius}; }

HWY_INLINE B multiply(B a, B b) {
  return {a.mid * b.mid, hn::Abs(a.mid) * b.radius + (hn::Abs(b.mid) + b.radius) * a.radius};
}

HWY_INLINE B scale(B a, B exact) { return {a.mid * exact.mid, a.radius * hn::Abs(exact.mid)}; }
HWY_INLINE B scale_second(B exact, B b) { return scale(b, exact); }
HWY_INLINE B square(B a) { return multiply(a, a); }

HWY_INLINE B divide(B a, B b) {
  const V quotient = a.mid / b.mid;
  const V least_divisor = hn::Abs(b.mid) - b.radius;
  // Scaling the radii first keeps the product of two tiny numbers from underflowing.
  const V inverse = all(1) / least_divisor;
  return {quotient, only_if(least_divisor > all(0), a.radius * inverse + hn::Abs(quotient) * (b.radius * inverse))};
}

HWY_INLINE B reciprocal(B a) { return divide({all(1), all(0)}, a); }

HWY_INLINE B square_root(B a) {
  const V root = hn::Sqrt(a.mid);
  return {root, hn::IfThenZeroElse(a.radius == all(0), a.radius / (root + hn::Sqrt(a.mid - a.radius)))};
}

// The lower end is further away, and infinitely far if it is zero.
HWY_INLINE B inverse_root(B a) {
  const V root = hn::Sqrt(a.mid);
  const V least = hn::Sqrt(a.mid - a.radius);
  const V value = all(1) / root;
  return {value, value * (a.radius / (root + least)) / least};
}

// exp(t) - 1 <= t + t^2 for t <= 1.
HWY_INLINE B exponential(B a) {
  const V value = vector_of(SLEEF(exp, u10)(a.mid.raw));
  return {value, only_if(a.radius < all(0x1p-4), value * (a.radius + a.radius * a.radius))};
}

HWY_INLINE B logarithm(B a) {
  const V least = a.mid - a.radius;
  return {vector_of(SLEEF(log, u35)(a.mid.raw)), only_if(least > all(0), a.radius / least)};
}

// The slope 1 - tanh^2 grows by at most exp(2t) over a distance t. The constant covers its cancellation.
HWY_INLINE B hyperbolic_tangent(B a) {
  const V value = vector_of(SLEEF(tanh, u35)(a.mid.raw));
  const V slope = all(1 + 0x1p-48) - value * value;
  return {value, only_if(a.radius < all(0x1p-4), slope * a.radius * (all(1) + a.radius + a.radius))};
}

// The slope is steepest at the end nearer zero.
HWY_INLINE B error_function(B a) {
  const V nearest = hn::Max(hn::Abs(a.mid) - a.radius, all(0));
  const V slope = all(2 * std::numbers::inv_sqrtpi) * vector_of(SLEEF(exp, u10)(hn::Neg(nearest * nearest).raw));
  return {vector_of(SLEEF(erf, u10)(a.mid.raw)), only_if(a.radius < all(0x1p-4), slope * a.radius)};
}

// For an exact exponent w and a small relative radius t, |(1 ± t)^w - 1| <= |w| t (1 + 2 (|w| + 1) t).
HWY_INLINE B power(B base, B exponent) {
  const V value = vector_of(SLEEF(pow, u10)(base.mid.raw, exponent.mid.raw));
  const V relative = hn::IfThenZeroElse(base.radius == all(0), base.radius / hn::Abs(base.mid));
  const V growth = (hn::Abs(exponent.mid) + all(1)) * relative;
  const V spread = hn::Abs(value * exponent.mid) * relative * (all(1) + growth + growth);
  return {value, only_if(hn::And(exponent.radius == all(0), growth < all(0x1p-5)), spread)};
}

// The upper ends decide: the lower end of the result is never further away.
HWY_INLINE B maximum(B a, B b) {
  const V value = hn::Max(a.mid, b.mid);
  const V high = hn::Max(a.mid + a.radius, b.mid + b.radius);
  return {value, hn::Max(high - value, hn::IfThenElse(a.mid > b.mid, a.radius, b.radius))};
}

HWY_INLINE B minimum(B a, B b) { return negate(maximum(negate(a), negate(b))); }

HWY_INLINE B comparison(Mask holds, B a, B b) {
  const V slack = a.radius + b.radius;
  return {one_if(holds), one_if(hn::And(slack > all(0), hn::Abs(a.mid - b.mid) <= slack))};
}

HWY_INLINE B greater(B a, B b) { return comparison(a.mid > b.mid, a, b); }
HWY_INLINE B greater_equal(B a, B b) { return comparison(a.mid >= b.mid, a, b); }
HWY_INLINE B equal(B a, B b) { return comparison(a.mid == b.mid, a, b); }
HWY_INLINE B not_equal(B a, B b) { return comparison(hn::Not(a.mid == b.mid), a, b); }
HWY_INLINE B never(B /*ordinary*/) { return {all(0), all(0)}; }
HWY_INLINE B logical_not(B a) { return {all(1) - a.mid, a.radius}; }

HWY_INLINE B logical_and(B a, B b) {
  const Mask may_hold = hn::Min(a.mid + a.radius, b.mid + b.radius) > all(0);
  return {a.mid * b.mid, hn::IfThenElseZero(may_hold, hn::Max(a.radius, b.radius))};
}

HWY_INLINE B logical_or(B a, B b) { return logical_not(logical_and(logical_not(a), logical_not(b))); }

HWY_INLINE B select(B condition, B a, B b) {
  const Mask takes_a = condition.mid > all(0);
  return {hn::IfThenElse(takes_a, a.mid, b.mid),
          only_if(condition.radius == all(0), hn::IfThenElse(takes_a, a.radius, b.radius))};
}

// The cases of Rounding::operator(), for ordinary results.
struct Unrounded {
  HWY_INLINE B operator()(B exact) const { return exact; }
};

struct CorrectlyRounded {
  msconv::FloatFormat format;
  double error_per_binade;

  HWY_INLINE B operator()(B exact) const {
    const V magnitude = hn::Abs(exact.mid);
    const V reach = magnitude + exact.radius;
    const V binade = binade_of(reach, format);
    const V radius = exact.radius + hn::Min(binade * all(error_per_binade), reach);
    const Mask fits = hn::And(round_magnitude(magnitude, binade, format) == magnitude, exact.radius == all(0));
    return {exact.mid, hn::IfThenZeroElse(fits, radius)};
  }
};

struct Approximate {
  Rounding rounding;

  HWY_INLINE B operator()(B exact) const {
    const V reach = hn::Abs(exact.mid) + exact.radius;
    const V allowed = binade_of(reach, rounding.format) * all(rounding.error_per_binade);
    return {exact.mid, exact.radius + hn::Max(hn::Min(allowed, reach * all(rounding.error_cap)), all(rounding.floor))};
  }
};

struct Emulated {
  msconv::FloatFormat format;

  HWY_INLINE B operator()(B exact) const {
    return {format.fraction_bits < 52 ? round_lanes(exact.mid, format) : exact.mid, all(0)};
  }
};

// The arguments are copies, so that the compiler need not reload them after each store.
template <auto kRule, size_t... kOperand, typename Round>
bool map_loop(std::array<Tile, sizeof...(kOperand)> operands, Round round, double limit, Balls out) {
  Mask ordinary = every_lane();
  for (size_t i = 0; i < operands[0].size; i += kLanes) {
    const B result = round(kRule(B{load(operands[kOperand].mid + i), load(operands[kOperand].radius + i)}...));
    ordinary = hn::And(ordinary, hn::Abs(result.mid) + result.radius < all(limit));
    store(result.mid, out.mid + i);
    store(result.radius, out.radius + i);
  }
  return !hn::AllTrue(kDoubles, ordinary);
}

template <auto kRule, size_t... kOperand>
bool unrounded(const Tile* in, const Rounding& rounding, Balls out) {
  return map_loop<kRule, kOperand...>({in[kOperand]...}, Unrounded{}, rounding.limit, out);
}

template <auto kRule, size_t... kOperand>
bool rounded(const Tile* in, const Rounding& rounding, Balls out) {
  const auto with = [&](auto round) {
    return map_loop<kRule, kOperand...>({in[kOperand]...}, round, rounding.limit, out);
  };
  if (!rounding.rounds) return unrounded<kRule, kOperand...>(in, rounding, out);
  if (rounding.mode == Mode::Emulation) return with(Emulated{rounding.format});
  return rounding.keeps_exact ? with(CorrectlyRounded{rounding.format, rounding.error_per_binade})
                              : with(Approximate{rounding});
}

}  // namespace

bool map_lanes(Rule rule, const Tile* in, const Rounding& rounding, Balls out) {
  // clang-format off
  switch (rule) {
    case Rule::None: break;
    case Rule::Copy: return rounded<copy, 0>(in, rounding, out);
    case Rule::Neg: return unrounded<negate, 0>(in, rounding, out);
    case Rule::Abs: return unrounded<absolute, 0>(in, rounding, out);
    case Rule::Add: return rounded<add, 0, 1>(in, rounding, out);
    case Rule::Sub: return rounded<subtract, 0, 1>(in, rounding, out);
    case Rule::Mul:
      if (in[1].radius == zero_radii()) return rounded<scale, 0, 1>(in, rounding, out);
      if (in[0].radius == zero_radii()) return rounded<scale_second, 0, 1>(in, rounding, out);
      return rounded<multiply, 0, 1>(in, rounding, out);
    case Rule::Square: return rounded<square, 0>(in, rounding, out);
    case Rule::Div: return rounded<divide, 0, 1>(in, rounding, out);
    case Rule::Reciprocal: return rounded<reciprocal, 0>(in, rounding, out);
    case Rule::Sqrt: return rounded<square_root, 0>(in, rounding, out);
    case Rule::Rsqrt: return rounded<inverse_root, 0>(in, rounding, out);
    case Rule::Exp: return rounded<exponential, 0>(in, rounding, out);
    case Rule::Log: return rounded<logarithm, 0>(in, rounding, out);
    case Rule::Tanh: return rounded<hyperbolic_tangent, 0>(in, rounding, out);
    case Rule::Erf: return rounded<error_function, 0>(in, rounding, out);
    case Rule::Pow: return rounded<power, 0, 1>(in, rounding, out);
    case Rule::Maximum: return unrounded<maximum, 0, 1>(in, rounding, out);
    case Rule::Minimum: return unrounded<minimum, 0, 1>(in, rounding, out);
    case Rule::Greater: return unrounded<greater, 0, 1>(in, rounding, out);
    case Rule::GreaterEqual: return unrounded<greater_equal, 0, 1>(in, rounding, out);
    case Rule::Equal: return unrounded<equal, 0, 1>(in, rounding, out);
    case Rule::NotEqual: return unrounded<not_equal, 0, 1>(in, rounding, out);
    case Rule::Never: return unrounded<never, 0>(in, rounding, out);
    case Rule::And: return unrounded<logical_and, 0, 1>(in, rounding, out);
    case Rule::Or: return unrounded<logical_or, 0, 1>(in, rounding, out);
    case Rule::Not: return unrounded<logical_not, 0>(in, rounding, out);
    case Rule::Select: return unrounded<select, 0, 1, 2>(in, rounding, out);
  }
  // clang-format on
  std::fill_n(out.mid, in[0].size, kNan);
  return true;
}

}  // namespace msref::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace msref::vector {

HWY_EXPORT(map_lanes);

bool map(Rule rule, const Tile* operands, const Rounding& rounding, Balls out) {
  return HWY_DYNAMIC_DISPATCH(map_lanes)(rule, operands, rounding, out);
}

}  // namespace msref::vector
#endif
