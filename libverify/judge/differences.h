// The vector loops of the judge. They take ordinary, finite elements.
#pragma once

#include <cstdint>

#include "libconvert/tensor/narrow_float.h"
#include "libref/ball/ball.h"

namespace msverify {

// Sums and maxima over pairs of an actual element and the reference rounded to its type.
struct Differences {
  double count = 0;
  // The squares of float64 numbers need a wider range.
  long double products = 0;
  long double actual_squares = 0;
  long double expected_squares = 0;
  double ulps = 0;
  double within_one_thousandth = 0;
  double within_five_thousandths = 0;
  double guarded_relative = 0;  // Over |expected| + 1e-7, as MERE and MARE have it.

  double max_absolute = 0;
  double max_relative = 0;
  double max_ulps = 0;
  double max_guarded_relative = 0;
  double needed_rtol = 0;
  double needed_atol = 0;

  void merge(const Differences& other);
};

struct Scale {
  msconv::FloatFormat format;
  double rtol;
  double atol;
};

void add_differences(const msref::Tile& expected, const double* actual, const Scale& scale, Differences& differences);

int64_t count_outside(const msref::Tile& expected, const double* actual);

// The first element from `from` on whose error is over `ratio` radii, or the tile's size.
size_t next_worse(const msref::Tile& expected, const double* actual, size_t from, double ratio);

struct Magnitudes {
  double squares = 0;
  int64_t zeros = 0;
  bool has_wide = false;  // Some radius is over kBlindRatio of its midpoint.
};

inline constexpr double kBlindRatio = 0.1;

Magnitudes measure(const msref::Tile& tile);

// The figures of a whole tile of float32 or narrower results, in half the steps.
struct Glance {
  Magnitudes magnitudes;
  bool has_worse = false;   // Some error is over `ratio` radii.
  bool agrees = false;      // Each element is the rounded midpoint.
  double squares = 0;       // Of the rounded midpoints.
  Differences differences;  // Unless it agrees. Without tolerances, and computed in float32, so good to seven digits.
};

// Fails if an actual element is not finite, or float32 will not do for the figures. Meanwhile it asks for the elements
// `ahead` further on.
bool glance_at(const msref::Tile& expected, msconv::DType type, const void* actual, size_t ahead, double ratio,
               Glance& glance);

}  // namespace msverify
