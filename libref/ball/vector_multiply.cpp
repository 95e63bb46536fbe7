#include "libref/ball/vector_multiply.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libref/ball/vector_multiply.cpp"
#include <hwy/foreach_target.h>

#include "libref/ball/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace msref::vector::HWY_NAMESPACE {
namespace {

constexpr int64_t kPatchRows = 6;
// These rows of a stay in the second-level cache, while a strip of b at a time stays in the first.
constexpr int64_t kPanelRows = 22 * kPatchRows;

// Its sums stay in registers over the whole depth.
template <int64_t kRows, int64_t kVectors, typename T>
HWY_INLINE void multiply_patch(const BlockProduct<T>& block, int64_t row, int64_t column) {
  const hn::ScalableTag<T> lanes;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(lanes));
  const T* a = block.a + row * block.a_row_step;
  const T* b = block.b + column;
  T* c = block.c + row * block.pitch + column;
  const auto place = [&](int64_t i) { return c + i / kVectors * block.pitch + i % kVectors * kWidth; };

  hn::Vec<decltype(lanes)> sums[kRows * kVectors];
#pragma GCC unroll 12
  for (int64_t i = 0; i < kRows * kVectors; ++i)
    sums[i] = block.replaces ? hn::Zero(lanes) : hn::LoadU(lanes, place(i));
#pragma GCC unroll 2
  for (int64_t k = 0; k < block.depth; ++k) {
#pragma GCC unroll 12
    for (int64_t i = 0; i < kRows * kVectors; ++i) {
      const auto left = hn::Set(lanes, a[i / kVectors * block.a_row_step + k * block.a_depth_step]);
      sums[i] = hn::MulAdd(left, hn::LoadU(lanes, b + k * block.pitch + i % kVectors * kWidth), sums[i]);
    }
  }
#pragma GCC unroll 12
  for (int64_t i = 0; i < kRows * kVectors; ++i) hn::StoreU(sums[i], lanes, place(i));
}

template <int64_t kVectors, typename T>
void multiply_strip(const BlockProduct<T> block, int64_t row, int64_t end, int64_t column) {
  for (; row + kPatchRows <= end; row += kPatchRows) multiply_patch<kPatchRows, kVectors>(block, row, column);
  for (; row + 4 <= end; row += 4) multiply_patch<4, kVectors>(block, row, column);
  for (; row + 2 <= end; row += 2) multiply_patch<2, kVectors>(block, row, column);
  if (row < end) multiply_patch<1, kVectors>(block, row, column);
}

template <typename T>
void multiply_block(const BlockProduct<T>& block) {
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));
  for (int64_t row = 0; row < block.rows; row += kPanelRows) {
    const int64_t end = std::min(row + kPanelRows, block.rows);
    int64_t column = 0;
    for (; column + kWidth < block.columns; column += 2 * kWidth) multiply_strip<2>(block, row, end, column);
    if (column < block.columns) multiply_strip<1>(block, row, end, column);
  }
}

}  // namespace

bool is_avx2() { return HWY_TARGET == HWY_AVX2; }
void multiply_doubles(const BlockProduct<double>& product) { multiply_block(product); }
void multiply_floats(const BlockProduct<float>& product) { multiply_block(product); }

}  // namespace msref::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace msref::vector {

HWY_EXPORT(is_avx2);
HWY_EXPORT(multiply_doubles);
HWY_EXPORT(multiply_floats);

bool multiplies_well() { return HWY_DYNAMIC_DISPATCH(is_avx2)(); }
void multiply_add(const BlockProduct<double>& product) { HWY_DYNAMIC_DISPATCH(multiply_doubles)(product); }
void multiply_add(const BlockProduct<float>& product) { HWY_DYNAMIC_DISPATCH(multiply_floats)(product); }

}  // namespace msref::vector
#endif
