#include "libverify/judge/differences.h"

#include <algorithm>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libverify/judge/differences.cpp"
#include <hwy/foreach_target.h>

#include "libref/ball/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace msverify::HWY_NAMESPACE {

using namespace msref::vector::HWY_NAMESPACE;

namespace {

long double wide_product(long double a, long double b) { return a * b; }

// The elements of a tile, followed by zeros up to a whole vector. Only a tensor's last tile needs the copy.
class Padded {
 public:
  Padded(const double* elements, size_t count) : elements_(elements) {
    if (count % kLanes == 0) return;
    std::fill_n(std::copy_n(elements, count, copy_), kLanes, 0.0);
    elements_ = copy_;
  }

  HWY_INLINE V at(size_t i) const { return load(elements_ + i); }

 private:
  const double* elements_;
  double copy_[msref::kTileSize + msref::kPadding];
};

// 0 bits stands for a 16-bit format.
template <int kFractionBits>
HWY_INLINE V as_stored(V exact, const msconv::FloatFormat& format) {
  if (kFractionBits == 23) return hn::PromoteTo(kDoubles, hn::DemoteTo(hn::Rebind<float, Doubles>(), exact));
  return kFractionBits == 52 ? exact : round_lanes(exact, format);
}

// The figures that hold even where all elements agree. It leaves the rounded midpoints in `wanted`.
template <int kFractionBits>
Differences agreement(const Padded& mid, const Padded& actual, size_t count, msconv::FloatFormat format,
                      double* wanted) {
  V products = all(0);
  V actual_squares = all(0);
  V expected_squares = all(0);
  V max_absolute = all(0);
  for (size_t i = 0; i < count; i += kLanes) {
    const V got = actual.at(i);
    const V want = as_stored<kFractionBits>(mid.at(i), format);
    products += got * want;
    actual_squares += got * got;
    expected_squares += want * want;
    max_absolute = hn::Max(max_absolute, hn::Abs(got - want));
    store(want, wanted + i);
  }
  const auto total = static_cast<double>(count);
  return {.count = total,
          .products = sum_of(products),
          .actual_squares = sum_of(actual_squares),
          .expected_squares = sum_of(expected_squares),
          .within_one_thousandth = total,
          .within_five_thousandths = total,
          .max_absolute = max_of(max_absolute)};
}

void add_absolute_errors(const double* wanted, const Padded& actual, size_t count, Scale scale, Differences& sums) {
  V ulps = all(0);
  V max_ulps = all(0);
  V needed_atol = all(0);
  const hn::RebindToUnsigned<Doubles> bits;
  // Subtracting a power of two's bits from these gives its reciprocal.
  const auto twice_one = hn::Set(bits, 2 * std::bit_cast<uint64_t>(1.0));
  for (size_t i = 0; i < count; i += kLanes) {
    const V size = hn::Abs(load(wanted + i));
    const V error = hn::Abs(actual.at(i) - load(wanted + i));
    const V in_binades = error * hn::BitCast(kDoubles, twice_one - hn::BitCast(bits, binade_of(size, scale.format)));
    ulps += in_binades;
    max_ulps = hn::Max(max_ulps, in_binades);
    needed_atol = hn::Max(needed_atol, error - all(scale.rtol) * size);
  }
  sums.ulps = sum_of(ulps) / scale.format.epsilon;
  sums.max_ulps = max_of(max_ulps) / scale.format.epsilon;
  sums.needed_atol = max_of(needed_atol);
}

void add_relative_errors(const double* wanted, const Padded& actual, size_t count, Scale scale, Differences& sums) {
  V max_relative = all(0);
  V needed_rtol = all(0);
  V guarded = all(0);
  V max_guarded = all(0);
  V over_one_thousandth = all(0);
  V over_five_thousandths = all(0);
  // Where the expected value is 0, msprobe divides by the epsilon of its working type.
  const double zero_inverse = scale.format.fraction_bits < 52 ? 0x1p23 : 0x1p52;
  for (size_t i = 0; i < count; i += kLanes) {
    const V size = hn::Abs(load(wanted + i));
    const V error = hn::Abs(actual.at(i) - load(wanted + i));
    const V inverse = all(1) / size;
    const V relative = error * hn::IfThenElse(inverse < all(msref::kInfinity), inverse, all(zero_inverse));
    const V excess = error - all(scale.atol);
    const V guarded_relative = error / (size + all(1e-7));
    max_relative = hn::Max(max_relative, relative);
    needed_rtol = hn::Max(needed_rtol, hn::IfThenElseZero(excess > all(0), excess * inverse));
    guarded += guarded_relative;
    max_guarded = hn::Max(max_guarded, guarded_relative);
    over_one_thousandth += one_if(relative >= all(0.001));
    over_five_thousandths += one_if(relative >= all(0.005));
  }
  sums.within_one_thousandth -= sum_of(over_one_thousandth);
  sums.within_five_thousandths -= sum_of(over_five_thousandths);
  sums.guarded_relative = sum_of(guarded);
  sums.max_relative = max_of(max_relative);
  sums.max_guarded_relative = max_of(max_guarded);
  sums.needed_rtol = max_of(needed_rtol);
}

}  // namespace

void add_differences_of(const msref::Tile& expected, const double* actual, const Scale& scale,
                        Differences& differences) {
  const size_t count = expected.size;
  const double* mid = expected.mid;
  const Padded mids(mid, count);
  const Padded actuals(actual, count);
  HWY_ALIGN double wanted[msref::kTileSize];
  const int bits = scale.format.fraction_bits;
  const auto first_pass = bits == 23 ? agreement<23> : bits == 52 ? agreement<52> : agreement<0>;
  Differences sums = first_pass(mids, actuals, count, scale.format, wanted);
  if (sums.max_absolute > 0) {
    add_absolute_errors(wanted, actuals, count, scale, sums);
    add_relative_errors(wanted, actuals, count, scale, sums);
  }
  const auto is_safe = [](long double squares) { return squares > 0x1p-900 && squares < 0x1p900; };
  if (scale.format.fraction_bits == 52 && !(is_safe(sums.actual_squares) && is_safe(sums.expected_squares))) {
    sums.products = std::inner_product(actual, actual + count, mid, 0.0L, std::plus(), wide_product);
    sums.actual_squares = std::inner_product(actual, actual + count, actual, 0.0L, std::plus(), wide_product);
    sums.expected_squares = std::inner_product(mid, mid + count, mid, 0.0L, std::plus(), wide_product);
  }
  differences.merge(sums);
}

int64_t count_outside_of(const msref::Tile& tile, const double* actual) {
  const size_t count = tile.size;
  const Padded mids(tile.mid, count);
  const Padded radii(tile.radius, count);
  const Padded actuals(actual, count);
  V outside = all(0);
  for (size_t i = 0; i < count; i += kLanes) outside += one_if(hn::Abs(actuals.at(i) - mids.at(i)) > radii.at(i));
  return static_cast<int64_t>(sum_of(outside));
}

size_t next_worse_of(const msref::Tile& tile, const double* actual, size_t from, double ratio) {
  size_t i = from;
  for (; i + kLanes <= tile.size; i += kLanes) {
    const V error = hn::Abs(load(actual + i) - load(tile.mid + i));
    if (!hn::AllFalse(kDoubles, error > all(ratio) * load(tile.radius + i))) break;
  }
  while (i < tile.size && !(std::abs(actual[i] - tile.mid[i]) > ratio * tile.radius[i])) ++i;
  return i;
}

Magnitudes measure_of(const msref::Tile& tile) {
  const size_t count = tile.size;
  const Padded mids(tile.mid, count);
  const Padded radii(tile.radius, count);
  V squares = all(0);
  V non_zeros = all(0);
  Mask wide = hn::Not(every_lane());
  for (size_t i = 0; i < count; i += kLanes) {
    const V size = hn::Abs(mids.at(i));
    squares += size * size;
    non_zeros += one_if(size > all(0));
    wide = hn::Or(wide, radii.at(i) > all(kBlindRatio) * size);
  }
  return {sum_of(squares), static_cast<int64_t>(count) - static_cast<int64_t>(sum_of(non_zeros)),
          !hn::AllFalse(kDoubles, wide)};
}

}  // namespace msverify::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace msverify {

HWY_EXPORT(add_differences_of);
HWY_EXPORT(count_outside_of);
HWY_EXPORT(next_worse_of);
HWY_EXPORT(measure_of);

void Differences::merge(const Differences& other) {
  products += other.products;
  actual_squares += other.actual_squares;
  expected_squares += other.expected_squares;
  count += other.count;
  ulps += other.ulps;
  within_one_thousandth += other.within_one_thousandth;
  within_five_thousandths += other.within_five_thousandths;
  guarded_relative += other.guarded_relative;
  max_absolute = std::max(max_absolute, other.max_absolute);
  max_relative = std::max(max_relative, other.max_relative);
  max_ulps = std::max(max_ulps, other.max_ulps);
  max_guarded_relative = std::max(max_guarded_relative, other.max_guarded_relative);
  needed_rtol = std::max(needed_rtol, other.needed_rtol);
  needed_atol = std::max(needed_atol, other.needed_atol);
}

void add_differences(const msref::Tile& expected, const double* actual, const Scale& scale, Differences& differences) {
  HWY_DYNAMIC_DISPATCH(add_differences_of)(expected, actual, scale, differences);
}

int64_t count_outside(const msref::Tile& expected, const double* actual) {
  return HWY_DYNAMIC_DISPATCH(count_outside_of)(expected, actual);
}

size_t next_worse(const msref::Tile& expected, const double* actual, size_t from, double ratio) {
  return HWY_DYNAMIC_DISPATCH(next_worse_of)(expected, actual, from, ratio);
}

Magnitudes measure(const msref::Tile& tile) { return HWY_DYNAMIC_DISPATCH(measure_of)(tile); }

}  // namespace msverify
#endif
