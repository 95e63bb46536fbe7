#include "libref/ball/rounding.h"

#include <algorithm>

#include "libref/ball/vector.h"

namespace msref {
namespace {

// Covers double rounding through float32, and the reference's own rounding of midpoints and radii.
constexpr double kWidening = 1 + 0x1p-10;
// In float64 that is too little: the reference errs as much as the device.
constexpr double kReferenceUlpsOfArithmetic = 1.5;
constexpr double kReferenceUlpsOfFunctions = 5;

double power_of_two_below(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & std::bit_cast<uint64_t>(kInfinity));
}

}  // namespace

Rounding Rounding::none(DType type, Mode mode) { return {.mode = mode, .limit = overflow_limit(type)}; }

Rounding Rounding::to(DType type, Tolerance tolerance, Mode mode, bool saturates, Events* events) {
  const bool is_correct = tolerance.ulps <= 0.5 && tolerance.floor == 0;
  const bool is_narrow = type != DType::Float64;
  double ulps = tolerance.ulps;
  if (!is_narrow) ulps += is_correct ? kReferenceUlpsOfArithmetic : kReferenceUlpsOfFunctions;
  const msconv::FloatFormat format = msconv::float_format(type);
  return {
      .mode = mode,
      .rounds = true,
      .format = format,
      .limit = overflow_limit(type),
      .error_per_binade = ulps * kWidening * format.epsilon,
      .floor = tolerance.floor * kWidening,
      // Rounding to nearest never strays further than to zero. Any function gives an exact zero exactly.
      .error_cap = is_correct && is_narrow ? 1 : 0x1p1000,
      // In float64 the midpoint is itself rounded, and a fused multiply-add would keep what it lost.
      .keeps_exact = is_correct && is_narrow,
      .saturates = saturates && type == DType::Float16,
      .events = events,
  };
}

Rounding Rounding::to_fraction_bits(int bits, Mode mode) {
  Rounding rounding = to(DType::Float32, {}, mode);
  const double coarser = std::ldexp(1.0, rounding.format.fraction_bits - bits);
  rounding.format.fraction_bits = bits;
  rounding.format.epsilon *= coarser;
  rounding.format.largest = rounding.limit * (1 - rounding.format.epsilon / 2);
  rounding.error_per_binade *= coarser;
  return rounding;
}

Ball Rounding::operator()(Ball exact) const {
  if (mode == Mode::Emulation) exact = {rounds ? round_to(format, exact.mid) : exact.mid, 0};
  if (!(exact.radius < kInfinity)) return {exact.mid, kInfinity};
  if (!rounds) return exact;

  if (!std::isfinite(exact.mid)) {
    if (!saturates) return {exact.mid, 0};
    if (events != nullptr) events->saturated.store(true, std::memory_order_relaxed);
    return {std::isnan(exact.mid) ? 0 : std::copysign(format.largest, exact.mid), 0};
  }
  if (mode == Mode::Emulation) return exact;
  if (keeps_exact && exact.radius == 0 && round_to(format, exact.mid) == exact.mid) return exact;

  const double reach = std::abs(exact.mid) + exact.radius;
  const double binade = std::max(power_of_two_below(reach), format.smallest_normal);
  const Ball stored{exact.mid, exact.radius + std::max(std::min(binade * error_per_binade, reach * error_cap), floor)};
  if (events != nullptr && !stored.is_within(limit)) events->may_overflow.store(true, std::memory_order_relaxed);
  return stored;
}

bool Rounding::apply(TileBuffer& buffer, size_t count) const {
  const Tile exact{buffer.mid, buffer.radius, count};
  // The vector loop would leave no exact value behind for the scalar rule, so it runs only far from overflow.
  if (!vector::has_special(exact, limit / 2)) return vector::map(vector::Rule::Copy, &exact, *this, buffer.balls());
  for (size_t i = 0; i < count; ++i) buffer.balls().set(i, (*this)(exact[i]));
  return true;
}

}  // namespace msref
