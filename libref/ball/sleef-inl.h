// log and pow, from SLEEF.
#if defined(LIBREF_BALL_SLEEF_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIBREF_BALL_SLEEF_INL_H
#undef LIBREF_BALL_SLEEF_INL_H
#else
#define LIBREF_BALL_SLEEF_INL_H
#endif

#include <cmath>

#include "libref/ball/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace msref::vector::HWY_NAMESPACE {

#if defined(__clang__) && (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)

// Unless the whole file is compiled for AVX, clang passes these vectors on the stack, and SLEEF reads registers.
template <typename Function>
HWY_INLINE V lane_by_lane(V a, V b, Function function) {
  double first[kLanes];
  double second[kLanes];
  store(a, first);
  store(b, second);
  for (size_t i = 0; i < kLanes; ++i) first[i] = function(first[i], second[i]);
  return load(first);
}

HWY_INLINE V log_of(V x) {
  return lane_by_lane(x, x, [](double a, double /*unused*/) { return std::log(a); });
}

HWY_INLINE V pow_of(V base, V exponent) {
  return lane_by_lane(base, exponent, [](double a, double b) { return std::pow(a, b); });
}

#else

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

using Raw = decltype(V::raw);
extern "C" {
Raw SLEEF(log, u35)(Raw);
Raw SLEEF(pow, u10)(Raw, Raw);
}

HWY_INLINE V vector_of(Raw raw) {
  V lanes;
  lanes.raw = raw;
  return lanes;
}

HWY_INLINE V log_of(V x) { return vector_of(SLEEF(log, u35)(x.raw)); }
HWY_INLINE V pow_of(V base, V exponent) { return vector_of(SLEEF(pow, u10)(base.raw, exponent.raw)); }

#endif

}  // namespace msref::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
