// Rough interval arithmetic for planning inputs. It ignores rounding, but gives the same bits on every CPU.
#pragma once

#include <limits>

namespace msverify {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Numbers from `low` to `high`, none of them nearer to zero than `gap`.
struct Interval {
  double low = -kInfinity;
  double high = kInfinity;
  double gap = 0;

  static Interval point(double value) { return {value, value}; }
  static Interval within(double magnitude) { return {-magnitude, magnitude}; }

  bool is_point() const { return low == high; }
  bool is_empty() const { return !(low <= high); }
  bool contains(double value) const { return low <= value && value <= high; }
  bool contains(const Interval& other) const { return low <= other.low && other.high <= high; }
  double least_magnitude() const;
  double magnitude() const;
};

Interval hull(const Interval& a, const Interval& b);
Interval intersection(const Interval& a, const Interval& b);

Interval operator-(const Interval& a);
Interval operator+(const Interval& a, const Interval& b);
Interval operator*(const Interval& a, const Interval& b);
Interval abs(const Interval& a);
Interval reciprocal(const Interval& a);
Interval exp(const Interval& a);
Interval sqrt(const Interval& a);  // Of the part that is not negative.
Interval log(const Interval& a);   // Likewise.

// The last bit of libm's exp depends on the library and the CPU.
double portable_exp(double x);

}  // namespace msverify
