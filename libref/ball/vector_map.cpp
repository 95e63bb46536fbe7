// Value and spread of the common elementwise functions. A derivative bound saves evaluating them at a ball's ends.
#include <algorithm>
#include <numbers>

#include "libref/ball/vector.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libref/ball/vector_map.cpp"
#include <hwy/foreach_target.h>

#include "libref/ball/elementary-inl.h"
#include "libref/ball/lanes-inl.h"
#include "libref/ball/sleef-inl.h"

HWY_BEFORE_NAMESPACE();
namespace msref::vector::HWY_NAMESPACE {
namespace {

struct B {
  V mid;
  V radius;
};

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
HWY_INLINE B square(B a) { return multiply(a, a); }

HWY_INLINE B divide(B a, B b) {
  const V quotient = a.mid / b.mid;
  const V least_divisor = hn::Abs(b.mid) - b.radius;
  // Scaling the radii first keeps the product of two tiny numbers from underflowing.
  const V inverse = all(1) / least_divisor;
  return {quotient, only_if(least_divisor > all(0), a.radius * inverse + hn::Abs(quotient) * (b.radius * inverse))};
}

HWY_INLINE B divide_by_exact(B a, B exact) { return {a.mid / exact.mid, a.radius / hn::Abs(exact.mid)}; }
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
  const V value = exp_of(a.mid);
  return {value, only_if(a.radius < all(0x1p-4), value * (a.radius + a.radius * a.radius))};
}

HWY_INLINE B logarithm(B a) {
  const V least = a.mid - a.radius;
  return {log_of(a.mid), only_if(least > all(0), a.radius / least)};
}

// The slope 1 - tanh^2 grows by at most exp(2t) over a distance t. The constant covers its cancellation.
HWY_INLINE B hyperbolic_tangent(B a) {
  const V value = tanh_of(a.mid);
  const V slope = all(1 + 0x1p-48) - value * value;
  return {value, only_if(a.radius < all(0x1p-4), slope * a.radius * (all(1) + a.radius + a.radius))};
}

// The slope is steepest at the end nearer zero.
HWY_INLINE B error_function(B a) {
  const V nearest = hn::Max(hn::Abs(a.mid) - a.radius, all(0));
  const V slope = all(2 * std::numbers::inv_sqrtpi) * exp_of(hn::Neg(nearest * nearest));
  return {erf_of(a.mid), only_if(a.radius < all(0x1p-4), slope * a.radius)};
}

// For an exact exponent w and a small relative radius t, |(1 ± t)^w - 1| <= |w| t (1 + 2 (|w| + 1) t).
HWY_INLINE B power(B base, B exponent) {
  const V value = pow_of(base.mid, exponent.mid);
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

// The cases of Rounding::operator(), for ordinary results. Each has a shorter form for a result without a spread, and
// tells the peak how far its results reach.
struct Unrounded {
  double limit;

  HWY_INLINE B operator()(B exact, Peak& peak) const {
    peak.add(hn::Abs(exact.mid) + exact.radius);
    return exact;
  }
  HWY_INLINE B operator()(V exact, Peak& peak) const {
    peak.add(hn::Abs(exact));
    return {exact, all(0)};
  }
};

struct CorrectlyRounded {
  double limit;  // Leaves room for the rounding, which the peak does not see.
  msconv::FloatFormat format;
  double error_per_binade;

  HWY_INLINE B operator()(B exact, Peak& peak) const {
    const V magnitude = hn::Abs(exact.mid);
    const V reach = magnitude + exact.radius;
    const V binade = binade_of(reach, format);
    const V radius = exact.radius + hn::Min(binade * all(error_per_binade), reach);
    const V misfit = hn::Or(hn::Xor(round_magnitude(magnitude, binade, format), magnitude), exact.radius);
    peak.add(reach);
    return {exact.mid, hn::IfThenZeroElse(misfit == all(0), radius)};
  }
  HWY_INLINE B operator()(V exact, Peak& peak) const {
    const V magnitude = hn::Abs(exact);
    const V binade = binade_of(magnitude, format);
    const Mask fits = round_magnitude(magnitude, binade, format) == magnitude;
    peak.add(magnitude);
    return {exact, hn::IfThenZeroElse(fits, hn::Min(binade * all(error_per_binade), magnitude))};
  }
};

struct Approximate {
  double limit;
  Rounding rounding;

  HWY_INLINE B operator()(B exact, Peak& peak) const {
    const V reach = hn::Abs(exact.mid) + exact.radius;
    const V allowed = binade_of(reach, rounding.format) * all(rounding.error_per_binade);
    const V error = hn::Max(hn::Min(allowed, reach * all(rounding.error_cap)), all(rounding.floor));
    const V radius = exact.radius + error;
    peak.add(hn::Abs(exact.mid) + radius);
    return {exact.mid, radius};
  }
  HWY_INLINE B operator()(V exact, Peak& peak) const { return (*this)(B{exact, all(0)}, peak); }
};

struct Emulated {
  double limit;
  msconv::FloatFormat format;

  HWY_INLINE B operator()(V exact, Peak& peak) const {
    return Unrounded{limit}(format.fraction_bits < 52 ? round_lanes(exact, format) : exact, peak);
  }
};

// It works on copies, so that the compiler need not reload them after each store. Exact operands have no spread
// under any rule, unless the value is special.
template <bool kIsExact, auto kRule, size_t... kOperand, typename Round>
bool map_loop(const Tile* operands, Round round, Balls out) {
  Tile in[sizeof...(kOperand)];
  std::copy_n(operands, sizeof...(kOperand), in);
  Peak peak;
  for (size_t i = 0; i < in[0].size; i += kLanes) {
    B result{all(0), all(0)};  // g++ cannot compile its default constructor for NEON.
    if constexpr (kIsExact) {
      result = round(kRule(B{load(in[kOperand].mid + i), all(0)}...).mid, peak);
    } else {
      result = round(kRule(B{load(in[kOperand].mid + i), load(in[kOperand].radius + i)}...), peak);
    }
    store(result.mid, out.mid + i);
    store(result.radius, out.radius + i);
  }
  return !peak.is_below(round.limit);
}

template <auto kRule, size_t... kOperand, typename Round>
bool map_with(const Tile* in, Round round, Balls out) {
  return ((in[kOperand].radius == zero_radii()) && ...) ? map_loop<true, kRule, kOperand...>(in, round, out)
                                                        : map_loop<false, kRule, kOperand...>(in, round, out);
}

template <auto kRule, size_t... kOperand>
bool unrounded(const Tile* in, const Rounding& rounding, Balls out) {
  return map_with<kRule, kOperand...>(in, Unrounded{rounding.limit}, out);
}

template <auto kRule, size_t... kOperand>
bool rounded(const Tile* in, const Rounding& rounding, Balls out) {
  if (!rounding.rounds) return unrounded<kRule, kOperand...>(in, rounding, out);
  if (rounding.mode == Mode::Emulation) {
    return map_loop<true, kRule, kOperand...>(in, Emulated{rounding.limit, rounding.format}, out);
  }
  if (!rounding.keeps_exact) return map_with<kRule, kOperand...>(in, Approximate{rounding.limit, rounding}, out);
  const CorrectlyRounded round{rounding.limit * (1 - 0x1p-6), rounding.format, rounding.error_per_binade};
  return map_with<kRule, kOperand...>(in, round, out);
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
      if (in[0].radius == zero_radii()) return rounded<scale, 1, 0>(in, rounding, out);
      return rounded<multiply, 0, 1>(in, rounding, out);
    case Rule::Square: return rounded<square, 0>(in, rounding, out);
    case Rule::Div:
      if (in[1].radius == zero_radii()) return rounded<divide_by_exact, 0, 1>(in, rounding, out);
      return rounded<divide, 0, 1>(in, rounding, out);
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
