#include "libverify/inputs/interval.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace msverify {
namespace {

// An infinite end stands for numbers that are large but finite.
double product(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

double portable_log(double x) {
  if (x <= 0) return -kInfinity;
  if (!std::isfinite(x)) return x;
  int exponent = 0;
  const double fraction = 2 * std::frexp(x, &exponent);
  const double t = (fraction - 1) / (fraction + 1);
  double series = 0;  // Of atanh(t) / t.
  for (int n = 33; n >= 1; n -= 2) series = series * t * t + 1.0 / n;
  return 2 * t * series + (exponent - 1) * std::numbers::ln2;
}

}  // namespace

double portable_exp(double x) {
  if (x < -745) return 0;
  if (!(x < 709)) return kInfinity;
  const double doublings = std::floor(x / std::numbers::ln2);
  const double rest = x - doublings * std::numbers::ln2;
  double series = 1;
  for (int n = 17; n >= 1; --n) series = 1 + series * rest / n;
  return std::ldexp(series, static_cast<int>(doublings));
}

double Interval::least_magnitude() const { return std::max({gap, low, -high}); }

double Interval::magnitude() const { return std::max(-low, high); }

Interval hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), std::min(a.least_magnitude(), b.least_magnitude())};
}

Interval intersection(const Interval& a, const Interval& b) {
  return {std::max(a.low, b.low), std::min(a.high, b.high), std::max(a.gap, b.gap)};
}

Interval operator-(const Interval& a) { return {-a.high, -a.low, a.gap}; }

Interval operator+(const Interval& a, const Interval& b) {
  const Interval sum{a.low + b.low, a.high + b.high};
  return sum.is_empty() ? Interval{} : sum;  // Opposite infinities met.
}

Interval operator*(const Interval& a, const Interval& b) {
  const auto [low, high] =
      std::minmax({product(a.low, b.low), product(a.low, b.high), product(a.high, b.low), product(a.high, b.high)});
  return {low, high, product(a.least_magnitude(), b.least_magnitude())};
}

Interval abs(const Interval& a) { return {a.least_magnitude(), a.magnitude()}; }

Interval reciprocal(const Interval& a) {
  const auto inverse = [](double x) { return x == 0 ? kInfinity : 1 / x; };
  const Interval size{inverse(a.magnitude()), inverse(a.least_magnitude())};
  if (a.low >= 0) return size;
  return a.high <= 0 ? -size : hull(size, -size);
}

Interval exp(const Interval& a) { return {portable_exp(a.low), portable_exp(a.high)}; }

Interval sqrt(const Interval& a) { return {std::sqrt(std::max(a.low, 0.0)), std::sqrt(std::max(a.high, 0.0))}; }

Interval log(const Interval& a) { return {portable_log(a.low), portable_log(a.high)}; }

}  // namespace msverify
