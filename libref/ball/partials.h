#pragma once

#include <array>

#include "libref/ball/ball.h"

namespace msref {

// What a reduction remembers of the terms that it has seen. Each kind names the fields its own way.
inline constexpr size_t kPartialFields = 5;
using Partial = std::array<double, kPartialFields>;

namespace sum {
enum Field : size_t {
  kValue,
  kSpread,     // The sum of the radii.
  kMagnitude,  // The sum of |mid| + radius.
  kTerms,      // How many may be other than zero.
  kFraction,   // Zero while every midpoint is an integer.
};
}  // namespace sum

namespace extreme {
// The largest midpoint, upper end and lower end. A minimum is the maximum of the negated terms.
enum Field : size_t { kValue, kHigh, kLow };
}  // namespace extreme

// The partial results of up to a tile of reductions.
struct alignas(64) Partials {
  double fields[kPartialFields][kTileSize + kPadding];

  Partial get(size_t i) const { return {fields[0][i], fields[1][i], fields[2][i], fields[3][i], fields[4][i]}; }
  void set(size_t i, const Partial& partial) {
    for (size_t field = 0; field < kPartialFields; ++field) fields[field][i] = partial[field];
  }
};

// `count` runs of `length` terms lie back to back in a tile, from `offset` on. They belong to the reductions from
// `first` on.
struct Runs {
  size_t offset;
  size_t length;
  size_t count;
  size_t first;
};

// What vector loops need to know of an accumulator.
struct SumLimits {
  double unit_roundoff;
  double exact_integers;
  double greatest;  // Below this, no order of adding can overflow.
};

}  // namespace msref
