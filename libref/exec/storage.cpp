#include "libref/exec/storage.h"

#include <algorithm>
#include <cstring>

#include "libref/ball/vector.h"

namespace msref {
namespace {

constexpr size_t kFewRuns = 8;

bool is_contiguous(const Region& region) { return region.size() == 1 && (region[0].step == 1 || region[0].count == 1); }

// Returns how many it copied.
template <typename From, typename To, typename Convert>
size_t gather(const From* elements, const Region& region, To* out, Convert convert) {
  To* next = out;
  for (const Run run : region) {
    const From* first = elements + run.start;
    if (run.step == 0) {
      std::fill_n(next, run.count, convert(*first));
    } else {
      for (int64_t i = 0; i < run.count; ++i) next[i] = convert(first[i * run.step]);
    }
    next += run.count;
  }
  return static_cast<size_t>(next - out);
}

template <typename T>
size_t gather_as_they_are(const T* elements, const Region& region, T* out) {
  constexpr int64_t kLongRun = 16;
  if (region[region.size() / 2].step != 1 || region[region.size() / 2].count < kLongRun) {
    return gather(elements, region, out, [](T element) { return element; });
  }
  T* next = out;
  for (const Run run : region) {
    if (run.step == 1) {
      std::copy_n(elements + run.start, run.count, next);
    } else {
      for (int64_t i = 0; i < run.count; ++i) next[i] = elements[run.start + i * run.step];
    }
    next += run.count;
  }
  return static_cast<size_t>(next - out);
}

template <typename T>
Tile load_integers(const msconv::Tensor& tensor, const Region& region, TileBuffer& buffer) {
  const auto bits = [](T element) { return std::bit_cast<double>(static_cast<int64_t>(element)); };
  return {buffer.mid, zero_radii(), gather(tensor.data<T>(), region, buffer.mid, bits)};
}

// T is any type of the elements' size.
template <typename T>
Tile load_floats(const msconv::Tensor& tensor, const Region& region, TileBuffer& buffer, int64_t ahead) {
  Tile tile{buffer.mid, zero_radii(), 0, overflow_limit(tensor.dtype())};
  const auto is_simple = [](const Run& run) { return run.step == 0 || run.step == 1; };
  if (region.size() > kFewRuns || !std::all_of(region.begin(), region.end(), is_simple)) {
    T gathered[kTileSize];
    tile.size = gather_as_they_are(tensor.data<T>(), region, gathered);
    tile.has_special = vector::widen(tensor.dtype(), gathered, tile.size, buffer.mid);
    return tile;
  }
  for (const Run run : region) {
    double* out = buffer.mid + tile.size;
    const auto count = static_cast<size_t>(run.count);
    const bool may_ask = ahead > 0 && run.start + run.count + ahead <= tensor.size();
    tile.has_special |= vector::widen(tensor.dtype(), tensor.data<T>() + run.start, run.step == 0 ? 1 : count, out,
                                      may_ask ? static_cast<size_t>(ahead) : 0);
    if (run.step == 0) vector::fill(*out, count, out);
    tile.size += count;
  }
  return tile;
}

// Rows of windows are short. Both arrays are padded, so whole groups are copied, and the next run overwrites the
// excess.
size_t gather_short_runs(const double* elements, const Region& region, double* out) {
  double* next = out;
  for (const Run run : region) {
    const double* first = elements + run.start;
    if (run.step == 1) {
      for (int64_t i = 0; i < run.count; i += kPadding) std::memcpy(next + i, first + i, kPadding * sizeof(double));
    } else {
      for (int64_t i = 0; i < run.count; ++i) next[i] = first[i * run.step];
    }
    next += run.count;
  }
  return static_cast<size_t>(next - out);
}

// For the midpoints or the radii of a kept expression.
size_t gather_doubles(const double* elements, const Region& region, double* out) {
  constexpr int64_t kLongestShortRun = 32;
  const Run typical = region[region.size() / 2];
  if (typical.step == 1 && typical.count > 1 && typical.count <= kLongestShortRun)
    return gather_short_runs(elements, region, out);
  const auto repeats = [](const Run& run) { return run.step == 0; };
  if (region.size() > kFewRuns || !std::all_of(region.begin(), region.end(), repeats))
    return gather_as_they_are(elements, region, out);
  size_t size = 0;
  for (const Run run : region) {
    vector::fill(elements[run.start], static_cast<size_t>(run.count), out + size);
    size += static_cast<size_t>(run.count);
  }
  return size;
}

}  // namespace

BallArray::BallArray(int64_t size) {
  const int64_t padded = size + static_cast<int64_t>(kPadding);
  memory_ = msconv::Tensor::uninitialised(DType::Float64, {2, padded});
  balls_ = {memory_.mutable_data<double>(), memory_.mutable_data<double>() + padded};
  std::fill_n(balls_.mid + size, kPadding, 0.0);
  std::fill_n(balls_.radius + size, kPadding, 0.0);
}

Tile load(const msconv::Tensor& tensor, const Region& region, TileBuffer& buffer, int64_t ahead) {
  // clang-format off
  switch (tensor.dtype()) {
    case DType::Int8: return load_integers<int8_t>(tensor, region, buffer);
    case DType::Int16: return load_integers<int16_t>(tensor, region, buffer);
    case DType::Int32: return load_integers<int32_t>(tensor, region, buffer);
    case DType::Int64: return load_integers<int64_t>(tensor, region, buffer);
    case DType::UInt8: return load_integers<uint8_t>(tensor, region, buffer);
    case DType::UInt16: return load_integers<uint16_t>(tensor, region, buffer);
    case DType::UInt32: return load_integers<uint32_t>(tensor, region, buffer);
    case DType::UInt64: return load_integers<uint64_t>(tensor, region, buffer);
    case DType::Bool: return load_floats<uint8_t>(tensor, region, buffer, ahead);
    case DType::Float32: return load_floats<float>(tensor, region, buffer, ahead);
    case DType::Float64: return load_floats<double>(tensor, region, buffer, ahead);
    default: return load_floats<uint16_t>(tensor, region, buffer, ahead);
  }
  // clang-format on
}

Tile load(const BallArray& array, DType dtype, const Region& region, TileBuffer& buffer) {
  Balls balls = buffer.balls();
  size_t size = 0;
  if (is_contiguous(region)) {
    balls = array.balls().from(region[0].start);
    size = static_cast<size_t>(region[0].count);
  } else {
    if (!array.is_exact) gather_doubles(array.balls().radius, region, buffer.radius);
    size = gather_doubles(array.balls().mid, region, buffer.mid);
  }
  Tile tile{balls.mid, array.is_exact ? zero_radii() : balls.radius, size, overflow_limit(dtype)};
  tile.has_special = !array.is_ordinary && !is_integer(dtype) && vector::has_special(tile, tile.limit);
  return tile;
}

bool has_radii(const Tile& tile) {
  if (tile.radius == zero_radii() || tile.size == 0) return false;
  if (tile.radius[0] != 0) return true;
  uint64_t bits = 0;
  for (size_t i = 0; i < tile.size; ++i) bits |= std::bit_cast<uint64_t>(tile.radius[i]);
  return bits != 0;
}

Tile tile_of(Balls balls, size_t size, DType dtype) {
  Tile tile{balls.mid, balls.radius, size, overflow_limit(dtype)};
  tile.has_special = !is_integer(dtype) && vector::has_special(tile, tile.limit);
  return tile;
}

void store(const Tile& tile, msconv::Tensor& tensor, int64_t offset) {
  const DType dtype = tensor.dtype();
  std::byte* first = tensor.mutable_data() + static_cast<size_t>(offset) * size_of(dtype);
  if (vector::narrow(dtype, tile.mid, tile.size, first)) return;
  if (dtype == DType::Bool) {
    std::transform(tile.mid, tile.mid + tile.size, first, [](double value) { return std::byte{value != 0}; });
    return;
  }
  for (size_t i = 0; i < tile.size; ++i) {
    const int64_t position = offset + static_cast<int64_t>(i);
    if (is_integer(dtype)) {
      tensor.set_integer(position, std::bit_cast<int64_t>(tile.mid[i]));
    } else {
      tensor.set_number(position, tile.mid[i]);
    }
  }
}

}  // namespace msref
