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

struct Misses {
  int64_t outside = 0;
  bool has_worse = false;  // Some error is over `worst_ratio` radii.
};

Misses find_misses(const msref::Tile& expected, const double* actual, double worst_ratio);

struct Magnitudes {
  double squares = 0;
  int64_t zeros = 0;
  bool has_wide = false;  // Some radius is over kBlindRatio of its midpoint.
};

inline constexpr double kBlindRatio = 0.1;

Magnitudes measure(const msref::Tile& tile);

}  // namespace msverify
