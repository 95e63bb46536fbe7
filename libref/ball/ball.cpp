#include "libref/ball/ball.h"

#include <algorithm>
#include <cstring>

namespace msref {

double wrap_to(DType type, Integer value) {
  const auto unused_bits = static_cast<int>(64 - 8 * msconv::size_of(type));
  const uint64_t top_aligned = static_cast<uint64_t>(value) << unused_bits;
  if (msconv::is_unsigned(type)) return std::bit_cast<double>(top_aligned >> unused_bits);
  return std::bit_cast<double>(static_cast<int64_t>(top_aligned) >> unused_bits);
}

Ball integer_ball(DType type, Integer value, double radius) {
  const double bits = wrap_to(type, value);
  if (radius == 0) return {bits, 0};
  const Integer wrapped = integer_of(bits, type);
  const auto room = static_cast<double>(std::min(wrapped - lowest_of(type), highest_of(type) - wrapped));
  return {bits, radius <= room ? radius : kInfinity};
}

Integer highest_of(DType type) { return (Integer{1} << (8 * size_of(type) - (is_unsigned(type) ? 0 : 1))) - 1; }

Integer lowest_of(DType type) { return is_unsigned(type) ? 0 : -highest_of(type) - 1; }

double overflow_limit(DType type) {
  if (type == DType::Float16) return 0x1p16;
  return type == DType::BFloat16 || type == DType::Float32 ? 0x1p128 : kInfinity;
}

const double* zero_radii() {
  static const TileBuffer zeros;
  return zeros.mid;
}

void copy(const Tile& tile, size_t offset, size_t count, Balls out) {
  std::memcpy(out.mid, tile.mid + offset, count * sizeof(double));
  std::memcpy(out.radius, tile.radius + offset, count * sizeof(double));
}

}  // namespace msref
