#include "libverify/precision/measures.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "libconvert/tensor/narrow_float.h"
#include "libref/exec/storage.h"

namespace msverify::precision {
namespace {

using msconv::DType;
using msconv::Tensor;
using msref::Tile;
using msref::TileBuffer;

constexpr auto kTile = static_cast<int64_t>(msref::kTileSize);

Tile tile_at(const Tensor& tensor, int64_t start, TileBuffer& buffer) {
  return msref::load(tensor, {{start, 1, std::min(kTile, tensor.size() - start)}}, buffer);
}

// Visits the elements at each position of two float tensors of one size.
template <typename Visit>
void for_each_pair(const Tensor& a, const Tensor& b, const Visit& visit) {
  TileBuffer a_buffer;
  TileBuffer b_buffer;
  for (int64_t start = 0; start < a.size(); start += kTile) {
    const Tile first = tile_at(a, start, a_buffer);
    const Tile second = tile_at(b, start, b_buffer);
    for (size_t i = 0; i < first.size; ++i) visit(first.mid[i], second.mid[i]);
  }
}

template <typename Visit>
void for_each_element(const Tensor& tensor, const Visit& visit) {
  TileBuffer buffer;
  for (int64_t start = 0; start < tensor.size(); start += kTile) {
    const Tile tile = tile_at(tensor, start, buffer);
    for (size_t i = 0; i < tile.size; ++i) visit(tile.mid[i]);
  }
}

template <typename Change>
Tensor mapped(const Tensor& tensor, DType type, const Change& change) {
  Tensor result = Tensor::uninitialised(type, tensor.shape());
  TileBuffer buffer;
  TileBuffer changed;
  for (int64_t start = 0; start < tensor.size(); start += kTile) {
    const Tile tile = tile_at(tensor, start, buffer);
    for (size_t i = 0; i < tile.size; ++i) changed.mid[i] = change(tile.mid[i]);
    msref::store(msref::tile_of(changed.balls(), tile.size, type), result, start);
  }
  return result;
}

double root_mean_square(const Tensor& tensor, bool allows_masks) {
  double squares = 0;
  double count = 0;
  for_each_element(tensor, [&](double x) {
    if (!std::isfinite(x) || (allows_masks && x < kMaskLevel)) return;
    squares += x * x;
    count += 1;
  });
  return count == 0 ? 0 : std::sqrt(squares / count);
}

double share_of(int64_t count, const Tensor& tensor) {
  return count == 0 ? 0 : static_cast<double>(count) / static_cast<double>(tensor.size());
}

double float_error(const Tensor& exact, const Tensor& actual, bool allows_masks) {
  constexpr double kStillMasks = -msconv::float_format(DType::Float16).largest;
  const double typical = root_mean_square(exact, allows_masks);
  double worst = 0;
  int64_t differing = 0;
  bool is_whole = true;
  for_each_pair(exact, actual, [&](double expected, double found) {
    if (!std::isfinite(expected) || (allows_masks && expected < kMaskLevel && found <= kStillMasks)) return;
    is_whole = is_whole && expected == std::trunc(expected);
    if (found == expected) return;
    ++differing;
    // A tensor of zeros has no scale, so there the error counts as it is.
    const double scale = typical == 0 ? 1 : std::max(std::abs(expected), typical);
    worst = std::max(worst, std::isfinite(found) ? std::abs(found - expected) / scale : msref::kInfinity);
  });
  // Floor and its like jump at a few elements under any rounding.
  return is_whole && std::isfinite(worst) ? std::min(worst, share_of(differing, exact)) : worst;
}

}  // namespace

RangeUse range_use(const Tensor& tensor, DType narrow) {
  RangeUse use;
  if (!is_float(tensor.dtype())) return use;
  const msconv::FloatFormat format = msconv::float_format(narrow);
  for_each_element(tensor, [&](double x) {
    if (!std::isfinite(x)) {
      ++(std::isnan(x) ? use.nans : use.infinities);
      return;
    }
    const double size = std::abs(x);
    if (size > std::abs(use.extreme)) use.extreme = x;
    if (size > format.largest && std::isinf(round_to(format, x))) {
      ++use.overflowing;
      if (x < kMaskLevel) ++use.masking;
    }
    if (size == 0 || size >= format.smallest_normal) return;
    if (use.subnormal++ == 0 || size < std::abs(use.smallest)) use.smallest = x;
    if (round_to(format, x) == 0) ++use.vanishing;
  });
  return use;
}

Tensor converted(const Tensor& tensor, DType type, bool saturates) {
  if (tensor.dtype() == type) return tensor;
  double largest = msref::kInfinity;
  if (saturates) largest = msconv::float_format(type).largest;
  return mapped(tensor, type, [=](double x) { return std::abs(x) > largest ? std::copysign(largest, x) : x; });
}

Tensor with_underflow(const Tensor& tensor, DType narrow, bool flushes) {
  const msconv::FloatFormat format = msconv::float_format(narrow);
  return mapped(tensor, DType::Float64, [&](double x) {
    if (!(std::abs(x) < format.smallest_normal)) return x;
    return flushes ? 0.0 : round_to(format, x);
  });
}

double scaled_error(const Tensor& exact, const Tensor& actual, bool allows_masks) {
  if (is_float(part_type(exact.dtype()))) return float_error(exact.parts(), actual.parts(), allows_masks);
  if (exact.size() == 0 || std::memcmp(exact.data(), actual.data(), exact.byte_size()) == 0) return 0;
  int64_t differing = 0;
  for (int64_t i = 0; i < exact.size(); ++i) differing += exact.integer(i) != actual.integer(i) ? 1 : 0;
  return share_of(differing, exact);
}

bool loses_value(const Tensor& exact, const Tensor& actual, double value) {
  if (!is_float(exact.dtype())) return false;
  bool is_lost = false;
  for_each_pair(exact, actual, [&](double expected, double found) {
    is_lost = is_lost || (found == 0 && std::abs(expected - value) <= 0.01 * std::abs(value));
  });
  return is_lost;
}

}  // namespace msverify::precision
