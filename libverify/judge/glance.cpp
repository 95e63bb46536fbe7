// The judge's usual case: a whole tile of finite results, of float32 or a narrower type.
#include "libverify/judge/differences.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libverify/judge/glance.cpp"
#include <hwy/foreach_target.h>

#include "libref/ball/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace msverify::HWY_NAMESPACE {

using namespace msref::vector::HWY_NAMESPACE;

namespace {

using msref::kTileSize;
using Floats = hn::ScalableTag<float>;
using F = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr size_t kFloatLanes = hn::MaxLanes(kFloats);
constexpr hn::RebindToSigned<Floats> kFloatBits;

HWY_INLINE F all_floats(float value) { return hn::Set(kFloats, value); }
HWY_INLINE double total_of(F lanes) { return hn::GetLane(hn::SumOfLanes(kFloats, lanes)); }
HWY_INLINE double greatest_of(F lanes) { return hn::GetLane(hn::MaxOfLanes(kFloats, lanes)); }

template <typename Tag>
class Counter {
 public:
  HWY_INLINE Counter() : counts_(hn::Zero(Signed())) {}

  HWY_INLINE void add(hn::Mask<Tag> mask) { counts_ -= hn::BitCast(Signed(), hn::VecFromMask(Tag(), mask)); }
  HWY_INLINE int64_t total() const { return hn::GetLane(hn::SumOfLanes(Signed(), counts_)); }

 private:
  using Signed = hn::RebindToSigned<Tag>;
  hn::Vec<Signed> counts_;
};

// All that needs fp64. It leaves the midpoints, rounded to the results' type, in `wanted`.
template <bool kIsFloat32>
void hold_to_radii(const msref::Tile& given, const float* actual, size_t ahead, msconv::FloatFormat format,
                   double ratio, float* wanted, Glance& glance) {
  const msref::Tile tile = given;
  V excess = all(0);
  V width = all(0);
  V squares = all(0);
  Counter<Doubles> zeros;
#pragma GCC unroll 2
  for (size_t i = 0; i < kTileSize; i += kLanes) {
    if (kIsFloat32) __builtin_prefetch(actual + i + ahead);
    const V mid = load(tile.mid + i);
    const V radius = load(tile.radius + i);
    const V size = hn::Abs(mid);
    excess = hn::Max(excess, hn::NegMulAdd(all(ratio), radius, hn::Abs(widen_lanes(actual + i) - mid)));
    width = hn::Max(width, hn::NegMulAdd(all(kBlindRatio), size, radius));
    squares += size * size;
    zeros.add(size == all(0));
    const V rounded = kIsFloat32 ? mid : round_magnitude(mid, binade_of(mid, format), format);
    hn::Store(hn::DemoteTo(Narrow<float>(), rounded), Narrow<float>(), wanted + i);
  }
  glance.has_worse = max_of(excess) > 0;
  glance.magnitudes = {sum_of(squares), zeros.total(), max_of(width) > 0};
}

// Most tiles that differ at all do so soon.
bool agree(const float* wanted, const float* actual) {
  constexpr size_t kStretch = 128;
  for (size_t first = 0; first < kTileSize; first += kStretch) {
    auto same = hn::FirstN(kFloats, kFloatLanes);
#pragma GCC unroll 4
    for (size_t i = first; i < first + kStretch; i += kFloatLanes) {
      same = hn::And(same, hn::Load(kFloats, wanted + i) == hn::LoadU(kFloats, actual + i));
    }
    if (!hn::AllTrue(kFloats, same)) return false;
  }
  return true;
}

double sum_of_squares(const float* values) {
  F even = hn::Zero(kFloats);
  F odd = even;
  for (size_t i = 0; i < kTileSize; i += 2 * kFloatLanes) {
    even = hn::MulAdd(hn::Load(kFloats, values + i), hn::Load(kFloats, values + i), even);
    odd = hn::MulAdd(hn::Load(kFloats, values + i + kFloatLanes), hn::Load(kFloats, values + i + kFloatLanes), odd);
  }
  return total_of(even + odd);
}

// The cosine's sums follow from those of the differences, which keeps its distance from 1 accurate.
bool add_absolute_errors(const float* wanted, const float* actual, const msconv::FloatFormat& format,
                         Differences& sums) {
  const F zero = hn::Zero(kFloats);
  F mixed = zero;
  F squares = zero;
  F ulps = zero;
  F max_ulps = zero;
  F max_absolute = zero;
  const F least_binade = all_floats(static_cast<float>(format.smallest_normal));
  // Subtracting a power of two's bits from these gives its reciprocal.
  const auto twice_one = hn::Set(kFloatBits, 2 * std::bit_cast<int32_t>(1.0F));
  for (size_t i = 0; i < kTileSize; i += kFloatLanes) {
    const F want = hn::Load(kFloats, wanted + i);
    const F difference = hn::LoadU(kFloats, actual + i) - want;
    const F binade = hn::Max(hn::And(want, all_floats(std::numeric_limits<float>::infinity())), least_binade);
    const F in_binades = hn::Abs(difference) * hn::BitCast(kFloats, twice_one - hn::BitCast(kFloatBits, binade));
    mixed = hn::MulAdd(want, difference, mixed);
    squares = hn::MulAdd(difference, difference, squares);
    ulps += in_binades;
    max_ulps = hn::Max(max_ulps, in_binades);
    max_absolute = hn::Max(max_absolute, hn::Abs(difference));
  }
  const double shift = total_of(mixed);
  const double distance = total_of(squares);
  sums.products += shift;
  sums.actual_squares += 2 * shift + distance;
  sums.ulps = total_of(ulps) / format.epsilon;
  sums.max_ulps = greatest_of(max_ulps) / format.epsilon;
  sums.max_absolute = greatest_of(max_absolute);
  // Larger differences would cancel in those sums.
  return std::isfinite(sums.ulps) && distance <= sums.expected_squares * 0x1p-10;
}

bool add_relative_errors(const float* wanted, const float* actual, Differences& sums) {
  const F zero = hn::Zero(kFloats);
  F max_relative = zero;
  F guarded = zero;
  F max_guarded = zero;
  F at_zeros = zero;
  Counter<Floats> over_one_thousandth;
  Counter<Floats> over_five_thousandths;
  for (size_t i = 0; i < kTileSize; i += kFloatLanes) {
    const F size = hn::Abs(hn::Load(kFloats, wanted + i));
    const F error = hn::Abs(hn::LoadU(kFloats, actual + i) - hn::Load(kFloats, wanted + i));
    // Where the expected value is 0, msprobe divides by the epsilon of its working type.
    const F relative = error / hn::IfThenElse(size == zero, all_floats(0x1p-23F), size);
    const F guarded_relative = error / (size + all_floats(1e-7F));
    at_zeros = hn::Or(at_zeros, hn::IfThenElseZero(size == zero, error));
    max_relative = hn::Max(max_relative, relative);
    guarded += guarded_relative;
    max_guarded = hn::Max(max_guarded, guarded_relative);
    over_one_thousandth.add(relative >= all_floats(0.001F));
    over_five_thousandths.add(relative >= all_floats(0.005F));
  }
  sums.within_one_thousandth -= static_cast<double>(over_one_thousandth.total());
  sums.within_five_thousandths -= static_cast<double>(over_five_thousandths.total());
  sums.guarded_relative = total_of(guarded);
  sums.max_relative = greatest_of(max_relative);
  sums.max_guarded_relative = greatest_of(max_guarded);
  // These two must be enough, whichever way float32 rounded. A difference of close numbers is exact.
  constexpr double kUpwards = 1 + 0x1p-22;
  const bool has_error_at_zero = !hn::AllTrue(kFloats, at_zeros == zero);
  sums.needed_rtol = has_error_at_zero ? msref::kInfinity : sums.max_relative * kUpwards;
  sums.needed_atol = sums.max_absolute * (sums.max_relative < 0.5 ? 1 : kUpwards);
  return std::isfinite(sums.max_relative + sums.guarded_relative);
}

template <typename T>
void to_floats(const T* elements, size_t ahead, float* out) {
  for (size_t i = 0; i < kTileSize; i += kFloatLanes) {
    __builtin_prefetch(elements + i + ahead);
    hn::Store(hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<T, Floats>(), elements + i)), kFloats, out + i);
  }
}

}  // namespace

bool glance_of(const msref::Tile& expected, msconv::DType type, const void* elements, size_t ahead, double ratio,
               Glance& glance) {
  using msconv::DType;
  const msconv::FloatFormat format = msconv::float_format(type);
  HWY_ALIGN float wanted[kTileSize];
  HWY_ALIGN float widened[kTileSize];
  const float* actual = type == DType::Float32 ? static_cast<const float*>(elements) : widened;
  if (type == DType::Float32) {
    hold_to_radii<true>(expected, actual, ahead, format, ratio, wanted, glance);
  } else {
    if (type == DType::BFloat16) {
      to_floats(static_cast<const hwy::bfloat16_t*>(elements), ahead, widened);
    } else if (type == DType::Float16 && kHasFloat16) {
      to_floats(static_cast<const hwy::float16_t*>(elements), ahead, widened);
    } else {
      return false;
    }
    hold_to_radii<false>(expected, actual, 0, format, ratio, wanted, glance);
  }

  glance.squares = type == DType::Float32 ? glance.magnitudes.squares : sum_of_squares(wanted);
  glance.agrees = agree(wanted, actual);
  const bool is_in_range = glance.squares > 0x1p-60 && glance.squares < 0x1p100;
  if (glance.agrees) return is_in_range || glance.magnitudes.zeros == kTileSize;
  Differences& sums = glance.differences;
  sums.count = sums.within_one_thousandth = sums.within_five_thousandths = kTileSize;
  sums.products = sums.actual_squares = sums.expected_squares = glance.squares;
  return is_in_range && add_absolute_errors(wanted, actual, format, sums) && add_relative_errors(wanted, actual, sums);
}

}  // namespace msverify::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace msverify {

HWY_EXPORT(glance_of);

bool glance_at(const msref::Tile& expected, msconv::DType type, const void* actual, size_t ahead, double ratio,
               Glance& glance) {
  return HWY_DYNAMIC_DISPATCH(glance_of)(expected, type, actual, ahead, ratio, glance);
}

}  // namespace msverify
#endif
