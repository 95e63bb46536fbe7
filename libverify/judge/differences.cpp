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

// Lanes past the end read as zero.
HWY_INLINE V load_before(const double* from, size_t i, size_t count) {
  return i + kLanes <= count ? load(from + i) : hn::IfThenElseZero(before(i, count), load(from + i));
}

}  // namespace

// Two loops, because one would need more accumulators than there are registers.
void add_differences_of(const msref::Tile& expected, const double* actual, const Scale& settings,
                        Differences& differences) {
  const Scale scale = settings;
  const size_t count = expected.size;
  const double* mid = expected.mid;
  HWY_ALIGN double errors[msref::kTileSize];
  HWY_ALIGN double sizes[msref::kTileSize];

  V products = all(0);
  V actual_squares = all(0);
  V expected_squares = all(0);
  V ulps = all(0);
  V max_ulps = all(0);
  V max_absolute = all(0);
  V needed_atol = all(0);
  const hn::RebindToUnsigned<Doubles> bits;
  // Subtracting a power of two's bits from these gives its reciprocal.
  const auto twice_one = hn::Set(bits, 2 * std::bit_cast<uint64_t>(1.0));
  for (size_t i = 0; i < count; i += kLanes) {
    const V got = load_before(actual, i, count);
    const V exact = load_before(mid, i, count);
    const V size = hn::Abs(scale.format.fraction_bits < 52 ? round_lanes(exact, scale.format) : exact);
    const V binade = binade_of(size, scale.format);
    const V want = hn::CopySignToAbs(size, exact);
    const V error = hn::Abs(got - want);
    const V in_binades = error * hn::BitCast(kDoubles, twice_one - hn::BitCast(bits, binade));
    products += got * want;
    actual_squares += got * got;
    expected_squares += want * want;
    ulps += in_binades;
    max_ulps = hn::Max(max_ulps, in_binades);
    max_absolute = hn::Max(max_absolute, error);
    needed_atol = hn::Max(needed_atol, error - all(scale.rtol) * size);
    store(error, errors + i);
    store(size, sizes + i);
  }

  V max_relative = all(0);
  V needed_rtol = all(0);
  V guarded = all(0);
  V max_guarded = all(0);
  V over_one_thousandth = all(0);
  V over_five_thousandths = all(0);
  // Where the expected value is 0, msprobe divides by the epsilon of its working type.
  const double zero_inverse = scale.format.fraction_bits < 52 ? 0x1p23 : 0x1p52;
  const bool has_errors = max_of(max_absolute) > 0;
  for (size_t i = 0; has_errors && i < count; i += kLanes) {
    const V error = load(errors + i);
    const V size = load(sizes + i);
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

  const auto total = static_cast<double>(count);
  Differences sums{
      .count = total,
      .products = sum_of(products),
      .actual_squares = sum_of(actual_squares),
      .expected_squares = sum_of(expected_squares),
      .ulps = sum_of(ulps) / scale.format.epsilon,
      .within_one_thousandth = total - sum_of(over_one_thousandth),
      .within_five_thousandths = total - sum_of(over_five_thousandths),
      .guarded_relative = sum_of(guarded),
      .max_absolute = max_of(max_absolute),
      .max_relative = max_of(max_relative),
      .max_ulps = max_of(max_ulps) / scale.format.epsilon,
      .max_guarded_relative = max_of(max_guarded),
      .needed_rtol = max_of(needed_rtol),
      .needed_atol = max_of(needed_atol),
  };
  const auto is_safe = [](long double squares) { return squares > 0x1p-900 && squares < 0x1p900; };
  if (scale.format.fraction_bits == 52 && !(is_safe(sums.actual_squares) && is_safe(sums.expected_squares))) {
    sums.products = std::inner_product(actual, actual + count, mid, 0.0L, std::plus(), wide_product);
    sums.actual_squares = std::inner_product(actual, actual + count, actual, 0.0L, std::plus(), wide_product);
    sums.expected_squares = std::inner_product(mid, mid + count, mid, 0.0L, std::plus(), wide_product);
  }
  differences.merge(sums);
}

Misses find_misses_of(const msref::Tile& tile, const double* actual, double worst_ratio) {
  const msref::Tile expected = tile;
  V outside = all(0);
  Mask worse = hn::Not(every_lane());
  for (size_t i = 0; i < expected.size; i += kLanes) {
    const V error = hn::Abs(load_before(actual, i, expected.size) - load_before(expected.mid, i, expected.size));
    const V radius = load_before(expected.radius, i, expected.size);
    outside += one_if(error > radius);
    worse = hn::Or(worse, error > all(worst_ratio) * radius);
  }
  return {static_cast<int64_t>(sum_of(outside)), !hn::AllFalse(kDoubles, worse)};
}

Magnitudes measure_of(const msref::Tile& balls) {
  const msref::Tile tile = balls;
  V squares = all(0);
  V non_zeros = all(0);
  Mask wide = hn::Not(every_lane());
  for (size_t i = 0; i < tile.size; i += kLanes) {
    const V size = hn::Abs(load_before(tile.mid, i, tile.size));
    squares += size * size;
    non_zeros += one_if(size > all(0));
    wide = hn::Or(wide, load_before(tile.radius, i, tile.size) > all(kBlindRatio) * size);
  }
  return {sum_of(squares), static_cast<int64_t>(tile.size) - static_cast<int64_t>(sum_of(non_zeros)),
          !hn::AllFalse(kDoubles, wide)};
}

}  // namespace msverify::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace msverify {

HWY_EXPORT(add_differences_of);
HWY_EXPORT(find_misses_of);
HWY_EXPORT(measure_of);

void Differences::merge(const Differences& other) {
  products += other.products;
  actual_squares += other.actual_squares;
  expected_squares += other.expected_squares;
  for (const auto sum : {&Differences::count, &Differences::ulps, &Differences::within_one_thousandth,
                         &Differences::within_five_thousandths, &Differences::guarded_relative}) {
    this->*sum += other.*sum;
  }
  for (const auto most : {&Differences::max_absolute, &Differences::max_relative, &Differences::max_ulps,
                          &Differences::max_guarded_relative, &Differences::needed_rtol, &Differences::needed_atol}) {
    this->*most = std::max(this->*most, other.*most);
  }
}

void add_differences(const msref::Tile& expected, const double* actual, const Scale& scale, Differences& differences) {
  HWY_DYNAMIC_DISPATCH(add_differences_of)(expected, actual, scale, differences);
}

Misses find_misses(const msref::Tile& expected, const double* actual, double worst_ratio) {
  return HWY_DYNAMIC_DISPATCH(find_misses_of)(expected, actual, worst_ratio);
}

Magnitudes measure(const msref::Tile& tile) { return HWY_DYNAMIC_DISPATCH(measure_of)(tile); }

}  // namespace msverify
#endif
