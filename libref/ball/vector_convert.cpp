// Between stored elements and fp64.
#include <algorithm>
#include <cstring>

#include "libref/ball/vector.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libref/ball/vector_convert.cpp"
#include <hwy/foreach_target.h>

#include "libref/ball/lanes-inl.h"

// Without float16 instructions, Highway's conversions mishandle NaN and infinity.
#undef HAS_FLOAT16
#define HAS_FLOAT16 (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)

HWY_BEFORE_NAMESPACE();
namespace msref::vector::HWY_NAMESPACE {
namespace {

template <typename T>
using Narrow = hn::Rebind<T, Doubles>;

HWY_INLINE V widen_lanes(const double* from) { return load(from); }
HWY_INLINE V widen_lanes(const float* from) { return hn::PromoteTo(kDoubles, hn::LoadU(Narrow<float>(), from)); }

HWY_INLINE V widen_lanes(const hwy::bfloat16_t* from) {
  return hn::PromoteTo(kDoubles, hn::PromoteTo(Narrow<float>(), hn::LoadU(Narrow<hwy::bfloat16_t>(), from)));
}

HWY_INLINE V widen_lanes(const hwy::float16_t* from) {
#if HAS_FLOAT16
  return hn::PromoteTo(kDoubles, hn::PromoteTo(Narrow<float>(), hn::LoadU(Narrow<hwy::float16_t>(), from)));
#else
  uint16_t bits[kLanes];
  std::memcpy(bits, from, sizeof(bits));
  double values[kLanes];
  std::transform(bits, bits + kLanes, values, msconv::from_float16);
  return load(values);
#endif
}

HWY_INLINE V widen_lanes(const uint8_t* from) {
  return hn::Min(hn::PromoteTo(kDoubles, hn::PromoteTo(Narrow<int32_t>(), hn::LoadU(Narrow<uint8_t>(), from))), all(1));
}

// Returns the lanes that are finite.
template <typename T>
HWY_INLINE Mask widen_into(const T* from, double* out) {
  const V values = widen_lanes(from);
  store(values, out);
  return hn::Abs(values) < all(kInfinity);
}

template <typename T>
bool widen_all(const void* elements, size_t count, double* out) {
  const T* from = static_cast<const T*>(elements);
  Mask finite = every_lane();
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) finite = hn::And(finite, widen_into(from + i, out + i));
  if (i < count) {
    T tail[kLanes] = {};
    std::copy(from + i, from + count, tail);
    finite = hn::And(finite, widen_into(tail, out + i));
  }
  return !hn::AllTrue(kDoubles, finite);
}

#if HAS_FLOAT16
HWY_INLINE void narrow_lanes(V values, float* to) {
  hn::StoreU(hn::DemoteTo(Narrow<float>(), values), Narrow<float>(), to);
}

// Rounding first makes both demotions exact. Beyond float16's range they overflow by themselves.
HWY_INLINE void narrow_lanes(V values, hwy::float16_t* to) {
  constexpr msconv::FloatFormat kFormat = msconv::float_format(DType::Float16);
  const V rounded = hn::IfThenElse(hn::Abs(values) < all(0x1p16), round_lanes(values, kFormat), values);
  hn::StoreU(hn::DemoteTo(Narrow<hwy::float16_t>(), hn::DemoteTo(Narrow<float>(), rounded)), Narrow<hwy::float16_t>(),
             to);
}

template <typename T>
void narrow_all(const double* values, size_t count, void* elements) {
  T* to = static_cast<T*>(elements);
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) narrow_lanes(load(values + i), to + i);
  if (i == count) return;
  T tail[kLanes];
  narrow_lanes(load(values + i), tail);
  std::copy_n(tail, count - i, to + i);
}
#endif

}  // namespace

bool widen_elements(DType type, const void* elements, size_t count, double* out) {
  switch (type) {
    case DType::Float16:
      return widen_all<hwy::float16_t>(elements, count, out);
    case DType::BFloat16:
      return widen_all<hwy::bfloat16_t>(elements, count, out);
    case DType::Float32:
      return widen_all<float>(elements, count, out);
    case DType::Float64:
      return widen_all<double>(elements, count, out);
    default:
      return widen_all<uint8_t>(elements, count, out);
  }
}

bool narrow_elements([[maybe_unused]] DType type, [[maybe_unused]] const double* values, [[maybe_unused]] size_t count,
                     [[maybe_unused]] void* elements) {
#if HAS_FLOAT16
  if (type == DType::Float32) narrow_all<float>(values, count, elements);
  if (type == DType::Float16) narrow_all<hwy::float16_t>(values, count, elements);
  return type == DType::Float32 || type == DType::Float16;
#else
  return false;
#endif
}

bool find_special(const Tile& tile, double limit) {
  Mask ordinary = every_lane();
  for (size_t i = 0; i < tile.size; i += kLanes) {
    Mask within = hn::Abs(load(tile.mid + i)) + load(tile.radius + i) < all(limit);
    if (i + kLanes > tile.size) within = hn::Or(within, hn::Not(before(i, tile.size)));
    ordinary = hn::And(ordinary, within);
  }
  return !hn::AllTrue(kDoubles, ordinary);
}

}  // namespace msref::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace msref::vector {

HWY_EXPORT(widen_elements);
HWY_EXPORT(narrow_elements);
HWY_EXPORT(find_special);

bool widen(DType type, const void* elements, size_t count, double* out) {
  return HWY_DYNAMIC_DISPATCH(widen_elements)(type, elements, count, out);
}

bool narrow(DType type, const double* values, size_t count, void* elements) {
  return HWY_DYNAMIC_DISPATCH(narrow_elements)(type, values, count, elements);
}

bool has_special(const Tile& tile, double limit) { return HWY_DYNAMIC_DISPATCH(find_special)(tile, limit); }

}  // namespace msref::vector
#endif
