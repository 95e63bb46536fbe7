// Between stored elements and fp64.
#include <algorithm>
#include <cstring>

#include "libref/ball/vector.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libref/ball/vector_convert.cpp"
#include <hwy/foreach_target.h>

#include "libref/ball/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace msref::vector::HWY_NAMESPACE {
namespace {

HWY_INLINE V widen_bools(const uint8_t* from) {
  return hn::Min(hn::PromoteTo(kDoubles, hn::PromoteTo(Narrow<int32_t>(), hn::LoadU(Narrow<uint8_t>(), from))), all(1));
}

template <typename T, V (*kWiden)(const T*)>
void widen_all(const T* from, size_t count, size_t ahead, double* out) {
  constexpr size_t kInLine = std::max(64 / sizeof(T), kLanes);
  size_t i = 0;
  for (; i + kInLine <= count; i += kInLine) {
    __builtin_prefetch(from + i + ahead);
#pragma GCC unroll 8
    for (size_t k = 0; k < kInLine; k += kLanes) store(kWiden(from + i + k), out + i + k);
  }
  for (; i + kLanes <= count; i += kLanes) store(kWiden(from + i), out + i);
  if (i == count) return;
  T tail[kLanes] = {};
  std::copy(from + i, from + count, tail);
  store(kWiden(tail), out + i);
}

// Looks at the stored bits, of which a vector holds more than of the widened numbers.
template <typename Bits>
bool has_full_exponent(const void* elements, size_t count, Bits exponent) {
  const hn::ScalableTag<Bits> lanes;
  const auto* from = static_cast<const std::byte*>(elements);
  const auto mask = hn::Set(lanes, exponent);
  auto greatest = hn::Zero(lanes);
  size_t i = 0;
  for (; i + hn::Lanes(lanes) <= count; i += hn::Lanes(lanes)) {
    greatest = hn::Max(greatest, hn::And(hn::LoadU(lanes, reinterpret_cast<const Bits*>(from) + i), mask));
  }
  bool found = !hn::AllFalse(lanes, greatest == mask);
  for (Bits bits = 0; i < count; ++i) {
    std::memcpy(&bits, from + i * sizeof(Bits), sizeof(Bits));
    found |= (bits & exponent) == exponent;
  }
  return found;
}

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

}  // namespace

bool widen_elements(DType type, const void* elements, size_t count, double* out, size_t ahead) {
  if (type == DType::Bool) {
    widen_all<uint8_t, widen_bools>(static_cast<const uint8_t*>(elements), count, ahead, out);
    return false;
  }
  as_floats(type, elements,
            [&]<typename T>(const T* from) HWY_ATTR { widen_all<T, widen_lanes>(from, count, ahead, out); });
  if (type == DType::Float32) return has_full_exponent<uint32_t>(elements, count, 0x7f800000);
  if (type == DType::Float64) return has_full_exponent(elements, count, std::bit_cast<uint64_t>(kInfinity));
  return has_full_exponent<uint16_t>(elements, count, type == DType::Float16 ? 0x7c00 : 0x7f80);
}

bool narrow_elements(DType type, const double* values, size_t count, void* elements) {
  if (!kHasFloat16) return false;
  if (type == DType::Float32) narrow_all<float>(values, count, elements);
  if (type == DType::Float16) narrow_all<hwy::float16_t>(values, count, elements);
  return type == DType::Float32 || type == DType::Float16;
}

bool find_special(const Tile& given, double limit) {
  const Tile tile = given;
  const auto reach = [&](size_t i) HWY_ATTR { return hn::Abs(load(tile.mid + i)) + load(tile.radius + i); };
  Peak peak;
  size_t i = 0;
  for (; i + kLanes <= tile.size; i += kLanes) peak.add(reach(i));
  if (i < tile.size) peak.add(hn::IfThenElseZero(before(i, tile.size), reach(i)));
  return !peak.is_below(limit);
}

void fill_lanes(double value, size_t count, double* out) {
  for (size_t i = 0; i < count; i += kLanes) store(all(value), out + i);
}

}  // namespace msref::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace msref::vector {

HWY_EXPORT(widen_elements);
HWY_EXPORT(narrow_elements);
HWY_EXPORT(find_special);
HWY_EXPORT(fill_lanes);

bool widen(DType type, const void* elements, size_t count, double* out, size_t ahead) {
  return HWY_DYNAMIC_DISPATCH(widen_elements)(type, elements, count, out, ahead);
}

void fill(double value, size_t count, double* out) { HWY_DYNAMIC_DISPATCH(fill_lanes)(value, count, out); }

bool narrow(DType type, const double* values, size_t count, void* elements) {
  return HWY_DYNAMIC_DISPATCH(narrow_elements)(type, values, count, elements);
}

bool has_special(const Tile& tile, double limit) { return HWY_DYNAMIC_DISPATCH(find_special)(tile, limit); }

}  // namespace msref::vector
#endif
