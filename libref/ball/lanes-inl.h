// Helpers for vector loops. Highway includes this once for each instruction set, so the guard toggles.
#if defined(LIBREF_BALL_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIBREF_BALL_LANES_INL_H
#undef LIBREF_BALL_LANES_INL_H
#else
#define LIBREF_BALL_LANES_INL_H
#endif

#include <hwy/highway.h>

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

// To nearest even in a format narrower than double, without overflow: the sum has no room for further bits.
HWY_INLINE V round_magnitude(V magnitude, V binade, const msconv::FloatFormat& format) {
  const V shifter = binade * all(format.epsilon * 0x1p52);
  return (magnitude + shifter) - shifter;
}

HWY_INLINE V round_lanes(V value, const msconv::FloatFormat& format) {
  const V magnitude = hn::Abs(value);
  return hn::CopySignToAbs(round_magnitude(magnitude, binade_of(magnitude, format), format), value);
}

}  // namespace msref::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
