// Midpoint and radius, alone and in tiles.
//
// A float is a ball: every result that a correct device may give lies within `radius` of the fp64 `mid`.
//   - A NaN or infinite midpoint with radius 0 is exactly that value.
//   - An infinite radius allows anything, NaN included. The midpoint is still the fp64 result.
//   - A ball that reaches its type's overflow limit may have overflowed. Moves keep it; arithmetic gives up on it.
// A bool is 0 or 1, with radius 1 if it may be either. An integer keeps its int64 bits in `mid`.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "libconvert/ir/dtype.h"

namespace msref {

using msconv::DType;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Ball {
  double mid = 0;
  double radius = 0;

  bool is_unbounded() const { return radius == kInfinity; }
  bool is_within(double limit) const { return std::abs(mid) + radius < limit; }
  double low() const { return mid - radius; }
  double high() const { return mid + radius; }
};

// Wide enough for int64 and uint64 alike.
__extension__ using Integer = __int128;

inline Integer integer_of(double bits, DType type) {
  return type == DType::UInt64 ? Integer{std::bit_cast<uint64_t>(bits)} : Integer{std::bit_cast<int64_t>(bits)};
}

// The bits of `value`, wrapped around into an integer type.
double wrap_to(DType type, Integer value);

// Wraps around. The radius becomes infinite if only a part of the ball might.
Ball integer_ball(DType type, Integer value, double radius);

Integer lowest_of(DType type);
Integer highest_of(DType type);

// Right in the low 64 bits, which is all that any type keeps.
inline Integer wrapping_product(Integer a, Integer b) {
  const uint64_t low_bits = static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
  return low_bits;
}

// The first power of two that a float type cannot hold; infinite for other types.
double overflow_limit(DType type);

// Elements in a tile: a few of them fit in the first-level cache.
inline constexpr size_t kTileSize = 512;
// Vector loops read, and in a TileBuffer write, up to this many elements past the end.
inline constexpr size_t kPadding = 8;

struct Tile {
  const double* mid = nullptr;
  const double* radius = nullptr;
  size_t size = 0;
  double limit = kInfinity;  // The overflow limit of its type.
  bool has_special = false;  // Some float may be outside that limit, so vector loops do not suffice.

  Ball operator[](size_t i) const { return {mid[i], radius[i]}; }
  bool is_special(size_t i) const { return !(*this)[i].is_within(limit); }

  // The element as arithmetic must see it: a fusing device may or may not avoid an overflow.
  Ball operand(size_t i) const {
    return has_special && std::isfinite(mid[i]) && is_special(i) ? Ball{mid[i], kInfinity} : (*this)[i];
  }
};

// Where results go.
struct Balls {
  double* mid = nullptr;
  double* radius = nullptr;

  void set(size_t i, Ball ball) const {
    mid[i] = ball.mid;
    radius[i] = ball.radius;
  }
  Balls from(int64_t offset) const { return {mid + offset, radius + offset}; }
};

struct alignas(64) TileBuffer {
  double mid[kTileSize + kPadding] = {};
  double radius[kTileSize + kPadding] = {};

  Balls balls() { return {mid, radius}; }
};

// The radii of any exact tile.
const double* zero_radii();

// Copies `count` elements, from `offset` on.
void copy(const Tile& tile, size_t offset, size_t count, Balls out);

}  // namespace msref
