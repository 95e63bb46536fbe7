#include "libverify/inputs/value_needs.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "libconvert/tensor/narrow_float.h"

namespace msverify {
namespace {

using msconv::DType;

// A bound that keeps a value from a pole stops this share short of it.
constexpr double kMargin = 0.1;
const Need kBothTruths{.landmarks = {{.at = 0, .share = 0.5, .is_exact = true}}};

std::optional<double> constant(const Site& site, size_t operand) {
  const Interval& range = site.range(operand);
  if (range.is_point() && std::isfinite(range.low)) return range.low;
  return std::nullopt;
}

bool is_whole(const std::optional<double>& value) { return value && *value == std::floor(*value); }

// The need on x, given one on scale * x + shift. Rounding would blur an exact landmark, so those are dropped.
Need before_affine(const Need& wanted, double scale, double shift) {
  Need need{.bounds = (wanted.bounds + Interval::point(-shift)) * Interval::point(1 / scale),
            .nonzero = wanted.nonzero && shift == 0,
            .is_index = wanted.is_index};
  for (const Landmark& landmark : wanted.landmarks) {
    if (landmark.is_exact && (shift != 0 || std::abs(scale) != 1)) continue;
    need.landmarks.push_back({(landmark.at - shift) / scale, landmark.share, landmark.is_exact});
  }
  return need;
}

// Only one sign keeps a sum or a maximum away from zero.
Need with_one_sign(Need need) {
  if (need.nonzero && need.bounds.high > 0) need.bounds.low = std::max(need.bounds.low, 0.0);
  return need;
}

// What each of `count` terms may be. A divisor's terms need not all be non-zero.
Need share_of(const Need& wanted, double count) {
  return {.bounds = wanted.bounds * Interval::point(1 / count), .is_index = wanted.is_index};
}

// A sum comes near a distant threshold if one of its terms does.
Need near_thresholds(const Need& wanted) {
  Need need{.landmarks = wanted.landmarks};
  std::erase_if(need.landmarks, [](const Landmark& landmark) { return landmark.is_exact; });
  return need;
}

// The need on x, given one on sign * x + shift.
Need before_shift(Need wanted, double sign, double shift) {
  if (shift == 0) return before_affine(wanted, sign, 0);
  wanted = with_one_sign(wanted);
  if (wanted.bounds.low >= 0 && !wanted.is_index) {
    // An epsilon is added to what is positive already; 1 - x only needs x to stay below 1.
    const double least = sign > 0 && shift > 0 ? shift : kMargin * std::abs(shift);
    if (least < wanted.bounds.high) wanted.bounds.low = std::max(wanted.bounds.low, least);
  }
  return before_affine(wanted, sign, shift);
}

// The need on one factor of a product whose other factor lies in `other`, and is asked the same if it is free.
Need factor_need(const Need& wanted, const Interval& other) {
  const Interval& bounds = wanted.bounds;
  const double known = other.magnitude();
  const auto part_of = [&](double size) { return known <= 1 ? size : std::sqrt(size); };
  Need need{.nonzero = wanted.nonzero};
  if (bounds.low < 0 && bounds.high > 0) {
    need.bounds = Interval::within(part_of(std::min(-bounds.low, bounds.high)));
  } else {
    need.bounds = {std::sqrt(bounds.least_magnitude()), part_of(bounds.magnitude())};
  }
  return need;
}

// The needs on two factors that are not constant.
std::pair<Need, Need> factor_needs(const Need& wanted, const Interval& a, const Interval& b) {
  std::pair needs{factor_need(wanted, b), factor_need(wanted, a)};
  if (wanted.bounds.low < 0 && wanted.bounds.high > 0) return needs;
  const bool is_negative = wanted.bounds.high <= 0;
  const bool negate_b = b.high <= 0 || (b.low < 0 && (is_negative ? a.low >= 0 : a.high <= 0));
  if (negate_b) needs.second.bounds = -needs.second.bounds;
  if (negate_b != is_negative) needs.first.bounds = -needs.first.bounds;
  return needs;
}

// The need on x, given one on 1 / x.
Need before_reciprocal(const Need& wanted) {
  const Interval& bounds = wanted.bounds;
  if (bounds.low >= 0 || bounds.high <= 0) return {.bounds = reciprocal(bounds), .nonzero = true};
  const double least = 1 / std::min(-bounds.low, bounds.high);
  return {.bounds = least > kMargin ? Interval{least, kInfinity} : Interval{}, .nonzero = true};
}

// The need on x, given one on its square root.
Need before_sqrt(const Need& wanted) {
  const Interval root = intersection(wanted.bounds, kNotNegative);
  return {.bounds = root.high > 0 ? root * root : kNotNegative, .nonzero = wanted.nonzero};
}

// Asks for values on both sides of a constant operand.
void ask_both_sides(Site& site) {
  for (size_t i = 0; i < 2; ++i) {
    if (const auto threshold = constant(site, 1 - i)) site.ask(i, {.landmarks = {{.at = *threshold, .share = 0.125}}});
  }
}

// Asks that about `share` of the pairs be equal.
void ask_ties(Site& site, double share) {
  for (size_t i = 0; i < 2; ++i) {
    const auto other = constant(site, 1 - i);
    site.ask(i,
             {.landmarks = {{.at = other.value_or(1), .share = other ? share : std::sqrt(share), .is_exact = true}}});
  }
}

// In Select(x > c, x, y), which shields a root or a quotient, the c.
std::optional<double> guard_of(const Site& site) {
  const msconv::Node* condition = site.facts(0).producer;
  if (condition == nullptr || needs_of(*condition).ops != kGreaterOps) return std::nullopt;
  const Interval& threshold = site.range_of(condition->inputs[1]);
  if (condition->inputs[0] != site.node().inputs[1] || !threshold.is_point()) return std::nullopt;
  return threshold.low;
}

}  // namespace

Interval limits_of(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  if (!msconv::is_integer(dtype)) return Interval::within(msconv::float_format(dtype).largest);
  const double count = std::ldexp(1.0, 8 * static_cast<int>(msconv::size_of(dtype)));
  return msconv::is_unsigned(dtype) ? Interval{0, count - 1} : Interval{-count / 2, count / 2 - 1};
}

Interval range_of_sum(const Site& site) {
  Interval sum = site.range(0);
  for (size_t i = 1; i < site.count(); ++i) sum = sum + site.range(i);
  return sum;
}

Interval range_of_product(const Site& site) {
  return site.are_same(0, 1) ? abs(site.range(0)) * abs(site.range(0)) : site.range(0) * site.range(1);
}

Interval range_of_power(const Site& site) {
  const Interval size = exp(site.range(1) * log(abs(site.range(0))));
  const auto exponent = constant(site, 1);
  const bool may_be_negative = site.range(0).low < 0 && is_whole(exponent) && !is_whole(*exponent / 2);
  return may_be_negative ? hull(size, -size) : size;
}

Interval range_of_maximum(const Site& site) {
  return {std::max(site.range(0).low, site.range(1).low), std::max(site.range(0).high, site.range(1).high)};
}

Interval range_of_minimum(const Site& site) {
  return {std::min(site.range(0).low, site.range(1).low), std::min(site.range(0).high, site.range(1).high)};
}

Interval range_of_select(const Site& site) {
  const Interval chosen = intersection(site.range(1), {guard_of(site).value_or(-kInfinity), kInfinity});
  return chosen.is_empty() ? site.range(2) : hull(chosen, site.range(2));
}

Interval range_of_cast(const Site& site) {
  const DType to = site.result_type().dtype;
  if (to == DType::Bool) return {0, 1};
  if (!msconv::is_integer(to)) return site.range(0);
  return {std::trunc(site.range(0).low), std::trunc(site.range(0).high)};
}

void ask_add(Site& site) {
  if (site.count() == 2) {
    for (size_t i = 0; i < 2; ++i) {
      if (const auto shift = constant(site, 1 - i)) return site.ask(i, before_shift(site.wanted(), 1, *shift));
    }
  }
  const Need wanted = with_one_sign(site.wanted());
  // One non-zero term is enough. Choosing one that must change anyway leaves a square free to be sparse.
  size_t nonzero_term = 0;
  for (size_t i = 0; i < site.count(); ++i) {
    site.ask(i, share_of(wanted, static_cast<double>(site.count())));
    if (site.range(i).low < 0) nonzero_term = i;
  }
  site.ask(nonzero_term, {.nonzero = wanted.nonzero});
  site.ask(0, near_thresholds(wanted));
}

void ask_subtract(Site& site) {
  if (const auto right = constant(site, 1)) return site.ask(0, before_shift(site.wanted(), 1, -*right));
  if (const auto left = constant(site, 0)) return site.ask(1, before_shift(site.wanted(), -1, *left));
  const Need wanted = with_one_sign(site.wanted());
  site.ask(0, near_thresholds(wanted));
  if (wanted.bounds.low >= 0 && wanted.bounds.high > wanted.bounds.low + 2) {
    site.ask(0, {.bounds = {wanted.bounds.low + 1, wanted.bounds.high}});
    site.ask(1, {.bounds = {0, 1 - kMargin}});
  } else {
    site.ask(0, share_of(wanted, 2));
    site.ask(1, share_of(wanted, -2));
  }
}

void ask_multiply(Site& site) {
  const Need wanted = site.wanted();
  for (size_t i = 0; i < 2; ++i) {
    if (const auto scale = constant(site, 1 - i)) {
      if (*scale != 0) site.ask(i, before_affine(wanted, *scale, 0));
      return;
    }
  }
  if (site.are_same(0, 1)) {
    const Interval size = sqrt(wanted.bounds);
    if (size.high == 0) return;
    return site.ask(0, {.bounds = size.low > kMargin ? size : Interval::within(size.high),
                        .nonzero = wanted.nonzero || size.low > 0});
  }
  const auto [first, second] = factor_needs(wanted, site.range(0), site.range(1));
  site.ask(0, first);
  site.ask(1, second);
}

void ask_divide(Site& site) {
  if (const auto divisor = constant(site, 1)) {
    if (*divisor != 0) site.ask(0, before_affine(site.wanted(), 1 / *divisor, 0));
  } else if (const auto dividend = constant(site, 0)) {
    site.ask(1, before_reciprocal(*dividend == 0 ? Need{} : before_affine(site.wanted(), *dividend, 0)));
  } else {
    const auto [first, second] = factor_needs(site.wanted(), site.range(0), reciprocal(site.range(1)));
    site.ask(0, first);
    site.ask(1, before_reciprocal(second));
  }
}

void ask_negate(Site& site) { site.ask(0, before_affine(site.wanted(), -1, 0)); }

void ask_abs(Site& site) {
  const Need wanted = site.wanted();
  if (wanted.bounds.high <= 0) return;
  site.ask(0, {.bounds = wanted.bounds.low > kMargin ? wanted.bounds : Interval::within(wanted.bounds.high),
               .nonzero = wanted.nonzero || wanted.bounds.low > 0,
               .landmarks = wanted.landmarks});
}

void ask_reciprocal(Site& site) { site.ask(0, before_reciprocal(site.wanted())); }

void ask_sqrt(Site& site) { site.ask(0, before_sqrt(site.wanted())); }

void ask_rsqrt(Site& site) {
  const Need root{.bounds = intersection(site.wanted().bounds, kNotNegative)};
  site.ask(0, before_sqrt(root.bounds.high > 0 ? before_reciprocal(root) : Need{.nonzero = true}));
}

void ask_exp(Site& site) {
  // exp(10) is a third of float16's largest number, and exp(40) can be squared in float32.
  const double largest = site.result_type().dtype == DType::Float16 ? 10 : 40;
  const Need wanted = site.wanted();
  // Underflow does no harm, and is what a mask of -10000 is for.
  Need need{.bounds = {wanted.nonzero ? -largest : -kInfinity, largest}};
  need.merge({.bounds = log(wanted.bounds)});
  site.ask(0, need);
}

void ask_log(Site& site) {
  Need wanted = with_one_sign(site.wanted());
  if (wanted.bounds.low == 0) wanted.bounds.low = std::min(kMargin, wanted.bounds.high / 2);
  site.ask(0, {.bounds = exp(wanted.bounds), .nonzero = true});
}

void ask_power(Site& site) {
  const auto exponent = constant(site, 1);
  if (msconv::is_integer(site.type(0).dtype)) return site.ask(1, {.bounds = {0, 3}});
  if (!is_whole(exponent)) {
    site.ask(0, {.bounds = kNotNegative, .nonzero = true});
    site.ask(1, {.bounds = exponent ? Interval{} : Interval::within(2)});
  } else if (*exponent != 0) {
    const Need wanted = site.wanted();
    const bool needs_sign = wanted.bounds.low >= 0 && !is_whole(*exponent / 2);
    site.ask(0, {.bounds = needs_sign ? kNotNegative : Interval{}, .nonzero = wanted.nonzero || *exponent < 0});
  }
}

void ask_same_sign(Site& site) {
  const Need wanted = site.wanted();
  site.ask(0, {.bounds = {wanted.bounds.low >= 0 ? 0 : -kInfinity, wanted.bounds.high <= 0 ? 0 : kInfinity},
               .nonzero = wanted.nonzero});
}

void ask_reduce_sum(Site& site) {
  const Need wanted = with_one_sign(site.wanted());
  Need need = share_of(wanted, std::max(site.nonzero_terms(), 1.0));
  if (need.bounds.low < 0 && need.bounds.high > 0) {
    need = share_of(wanted, std::sqrt(std::max(site.nonzero_terms(), 1.0)));  // Terms of both signs mostly cancel.
  }
  // Among many terms some are large enough, and the others may be the zeros of a sparse input.
  if (site.nonzero_terms() >= 8) {
    need.bounds.low = std::min(need.bounds.low, 0.0);
  } else {
    need.nonzero = wanted.nonzero;
  }
  site.ask(0, need);
}

void ask_reduce_product(Site& site) {
  if (site.nonzero_terms() <= 4) return;
  // The logarithm of the product is a random walk, which these steps keep within a few units.
  const double step = std::min(0.5, 2 / std::sqrt(site.nonzero_terms()));
  const double middle = 1 + step * step / 6;
  site.ask(0,
           {.bounds = msconv::is_integer(site.type(0).dtype) ? Interval{-1, 1} : Interval{middle - step, middle + step},
            .nonzero = true});
}

void ask_reduce_max(Site& site) {
  const Need wanted = with_one_sign(site.wanted());
  // One element is enough to lift the maximum, so only a wish for its sign binds them all.
  site.ask(0, {.bounds = {wanted.bounds.low < 0 ? -kInfinity : wanted.bounds.low, wanted.bounds.high},
               .nonzero = wanted.nonzero,
               .is_index = wanted.is_index});
}

void ask_extreme(Site& site) {
  Need wanted = with_one_sign(site.wanted());
  wanted.generator = nullptr;
  for (size_t i = 0; i < 2; ++i) site.ask(i, wanted);
  ask_both_sides(site);
}

void ask_order(Site& site) {
  ask_both_sides(site);
  ask_ties(site, 1.0 / 64);  // These tell > from >=.
}

void ask_equality(Site& site) { ask_ties(site, kEqualShare); }

void ask_select(Site& site) {
  if (site.type(0).dtype != DType::Bool) site.ask(0, kBothTruths);
  Need wanted = site.wanted();
  wanted.generator = nullptr;
  site.ask(2, wanted);
  if (const auto guard = guard_of(site); guard && *guard >= 0 && *guard >= wanted.bounds.low) {
    wanted.bounds.low = -kInfinity;
  }
  site.ask(1, wanted);
}

void ask_cast(Site& site) {
  const DType from = site.type(0).dtype;
  const DType to = site.result_type().dtype;
  if (to == DType::Bool && from != DType::Bool) return site.ask(0, kBothTruths);
  Need need = site.wanted();
  if (msconv::is_integer(to) && msconv::is_float(from)) {
    if (need.nonzero) need.merge({.bounds = {1, kInfinity}});
    need.merge({.bounds = limits_of(to)});
  }
  site.ask(0, need);
}

}  // namespace msverify
