// Helpers for vector loops. Highway includes this once for each instruction set, so the guard toggles.
#if defined(LIBREF_BALL_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIBREF_BALL_LANES_INL_H
#undef LIBREF_BALL_LANES_INL_H
#else
#define LIBREF_BALL_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "libconvert/tensor/narrow_float.h"
#include "libref/ball/ball.h"

HWY_BEFORE_NAMESPACE();
namespace msref::vector::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::ScalableTag<double>;
using V = hn::Vec<Doubles>;
using Mask = hn::Mask<Doubles>;
inline constexpr Doubles kDoubles;
inline constexpr size_t kLanes = hn::MaxLanes(kDoubles);
static_assert(kLanes <= kPadding);

HWY_INLINE V all(double value) { return hn::Set(kDoubles, value); }
HWY_INLINE V load(const double* from) { return hn::LoadU(kDoubles, from); }
HWY_INLINE void store(V value, double* to) { hn::StoreU(value, kDoubles, to); }
HWY_INLINE Mask every_lane() { return hn::FirstN(kDoubles, kLanes); }
HWY_INLINE V one_if(Mask mask) { return hn::IfThenElseZero(mask, all(1)); }
HWY_INLINE double sum_of(V lanes) { return hn::GetLane(hn::SumOfLanes(kDoubles, lanes)); }
HWY_INLINE double max_of(V lanes) { return hn::GetLane(hn::MaxOfLanes(kDoubles, lanes)); }

// The lanes from element `i` on that come before element `count`.
HWY_INLINE Mask before(size_t i, size_t count) { return hn::FirstN(kDoubles, std::min(count - i, kLanes)); }

// The power of two at or below a magnitude, but at least the smallest normal number.
HWY_INLINE V binade_of(V magnitude, const msconv::FloatFormat& format) {
  return hn::Max(hn::And(magnitude, all(kInfinity)), all(format.smallest_normal));
}

// To nearest even in a format narrower than double, without overflow: the sum has no room for further bits. The
// product is exact, so fusing it changes nothing. A negative number works too, but loses the sign of a zero.
HWY_INLINE V round_magnitude(V magnitude, V binade, const msconv::FloatFormat& format) {
  const V shift = all(format.epsilon * 0x1.8p52);
  return hn::NegMulAdd(binade, shift, hn::MulAdd(binade, shift, magnitude));
}

HWY_INLINE V round_lanes(V value, const msconv::FloatFormat& format) {
  const V magnitude = hn::Abs(value);
  return hn::CopySignToAbs(round_magnitude(magnitude, binade_of(magnitude, format), format), value);
}

// Tells whether magnitudes stay below a limit, at one step each: as integers they keep their order, and NaN is last.
class Peak {
 public:
  // g++ would compile an implicit constructor without the instruction set.
  HWY_INLINE Peak() : words_(hn::Zero(Words())) {}

  HWY_INLINE void add(V magnitude) { words_ = hn::Max(words_, hn::BitCast(Words(), magnitude)); }

  // Only the limit's leading 20 fraction bits may be set.
  HWY_INLINE bool is_below(double limit) const {
    return hn::AllTrue(kDoubles, hn::Abs(hn::BitCast(kDoubles, words_)) < all(limit));
  }

 private:
  using Words = hn::Repartition<std::conditional_t<kLanes == 1, uint64_t, uint32_t>, Doubles>;
  hn::Vec<Words> words_;
};

template <typename T>
using Narrow = hn::Rebind<T, Doubles>;

HWY_INLINE V widen_lanes(const double* from) { return load(from); }
HWY_INLINE V widen_lanes(const float* from) { return hn::PromoteTo(kDoubles, hn::LoadU(Narrow<float>(), from)); }

HWY_INLINE V widen_lanes(const hwy::bfloat16_t* from) {
  return hn::PromoteTo(kDoubles, hn::PromoteTo(Narrow<float>(), hn::LoadU(Narrow<hwy::bfloat16_t>(), from)));
}

// Without float16 instructions, Highway's conversions mishandle NaN and infinity.
inline constexpr bool kHasFloat16 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

HWY_INLINE V widen_lanes(const hwy::float16_t* from) {
  if (kHasFloat16) {
    return hn::PromoteTo(kDoubles, hn::PromoteTo(Narrow<float>(), hn::LoadU(Narrow<hwy::float16_t>(), from)));
  }
  uint16_t bits[kLanes];
  std::memcpy(bits, from, sizeof(bits));
  double values[kLanes];
  std::transform(bits, bits + kLanes, values, msconv::from_float16);
  return load(values);
}

// Calls `visit` with the elements as an array of their float type.
template <typename Visit>
HWY_INLINE auto as_floats(DType type, const void* elements, Visit visit) {
  if (type == DType::Float16) return visit(static_cast<const hwy::float16_t*>(elements));
  if (type == DType::BFloat16) return visit(static_cast<const hwy::bfloat16_t*>(elements));
  return type == DType::Float32 ? visit(static_cast<const float*>(elements))
                                : visit(static_cast<const double*>(elements));
}

}  // namespace msref::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
