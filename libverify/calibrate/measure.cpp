#include "libverify/calibrate/measure.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "libconvert/tensor/narrow_float.h"
#include "libref/ball/ball.h"

namespace msverify {
namespace {

using msconv::DType;
using msref::kInfinity;
using msref::Tolerance;

// Below this magnitude, a result of a function with zeros may be held to an absolute floor.
constexpr double kNearZero = 0.1;
// A result within this factor of either end of the normal numbers is an edge: libraries cut off a little early.
constexpr double kEdgeFactor = 4;
// Double rounding through a wider type may cost this much, and the reference allows for it.
constexpr double kSlack = 1 + 0x1p-10;
// A function with more wrong answers than this among ordinary arguments has no accuracy to speak of.
constexpr double kMostWrongShare = 0.01;

enum Zone : uint8_t { Ordinary, NotFinite, Subnormal, Undefined, Overflow, Underflow, Large };
constexpr std::array kZoneNames{"ordinary arguments",
                                "NaN or infinite arguments",
                                "subnormal arguments",
                                "poles, or outside the domain",
                                "results near or past overflow",
                                "results near or past underflow",
                                "large arguments"};

struct Point {
  double error;  // Infinite for a misplaced NaN or infinity.
  double magnitude;
  double ulp;
  Zone zone;
};

class Points {
 public:
  Points(const Sweep& sweep, bool saturates)
      : sweep_(sweep), format_(msconv::float_format(sweep.actual.dtype())), saturates_(saturates) {}

  Point operator[](int64_t i) const {
    const double expected = sweep_.expected.number(i);
    const double magnitude = std::isfinite(expected) ? std::abs(expected) : format_.largest;
    const double ulp = std::ldexp(format_.epsilon, std::ilogb(std::max(magnitude, format_.smallest_normal)));
    return {error_of(sweep_.actual.number(i), expected), magnitude, ulp, zone_of(i, expected)};
  }

  std::vector<double> arguments(int64_t i) const {
    std::vector<double> values;
    values.reserve(sweep_.arguments.size());
    for (const msconv::Tensor& tensor : sweep_.arguments) values.push_back(tensor.number(i));
    return values;
  }

  // Too large to be called inaccuracy: 1/128 in float32, 1/32 in float16 and 1/8 in bfloat16.
  bool is_gross(const Point& point) const {
    const double share = std::clamp(32 * format_.epsilon, 0x1p-7, 0x1p-3);
    return point.error > share * std::max(point.magnitude, sweep_.function.zeros.empty() ? 0 : kNearZero);
  }

 private:
  double error_of(double actual, double expected) const {
    if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
    if (!std::isfinite(expected) || std::isnan(actual)) return kInfinity;
    // An overflow stands for every number beyond the largest.
    const bool overflowed = std::abs(actual) == (saturates_ ? format_.largest : kInfinity);
    if (!overflowed) return std::abs(actual - expected);
    return std::max(format_.largest - (actual > 0 ? expected : -expected), 0.0);
  }

  Zone zone_of(int64_t i, double expected) const {
    bool has_subnormal = false;
    bool has_zero = false;
    double largest = 0;
    for (const msconv::Tensor& tensor : sweep_.arguments) {
      const double magnitude = std::abs(tensor.number(i));
      if (!std::isfinite(magnitude)) return NotFinite;
      has_subnormal |= magnitude > 0 && magnitude < msconv::float_format(tensor.dtype()).smallest_normal;
      has_zero |= magnitude == 0;
      largest = std::max(largest, magnitude);
    }
    if (has_subnormal) return Subnormal;
    if (std::isnan(expected) || (std::isinf(expected) && has_zero)) return Undefined;
    if (std::abs(expected) > format_.largest / kEdgeFactor) return Overflow;
    if (largest > sweep_.function.reach) return Large;
    const bool is_tiny = std::abs(expected) < format_.smallest_normal * kEdgeFactor;
    return is_tiny && sweep_.function.zeros.empty() ? Underflow : Ordinary;
  }

  const Sweep& sweep_;
  msconv::FloatFormat format_;
  bool saturates_;
};

// To two significant digits.
double rounded_up(double value) {
  if (value == 0) return 0;
  const double step = std::pow(10.0, std::floor(std::log10(value)) - 1);
  return std::strtod(fmt::format("{:.2g}", std::ceil(value / step) * step).c_str(), nullptr);
}

Tolerance limit_for(const Tolerance& measured, const Tolerance& standard, double margin) {
  const bool rounds_correctly = measured.ulps <= 0.5 * kSlack;
  return {std::max(standard.ulps, rounds_correctly ? 0.5 : rounded_up(measured.ulps * margin)),
          std::max(standard.floor, rounded_up(measured.floor * margin))};
}

}  // namespace

Measurement measure_sweep(const Sweep& sweep, const msref::Numerics& numerics, double margin) {
  const DType type = sweep.actual.dtype();
  const Points source(sweep, numerics.saturates_float16 && type == DType::Float16);
  Measurement measurement{.function = std::string(sweep.function.name),
                          .type = type,
                          .samples = sweep.actual.size(),
                          .is_exhaustive = sweep.function.is_exhaustive(type)};
  std::vector<Point> points(static_cast<size_t>(measurement.samples));
  for (size_t i = 0; i < points.size(); ++i) points[i] = source[static_cast<int64_t>(i)];
  const auto counts = [&](const Point& point) { return point.zone == Ordinary && !source.is_gross(point); };

  struct Worst {
    double ulps = 0;
    int64_t position = 0;
  };
  Worst anywhere;
  Worst away_from_zero;
  double ordinary = 0;
  double counted = 0;
  for (size_t i = 0; i < points.size(); ++i) {
    ordinary += points[i].zone == Ordinary ? 1 : 0;
    if (!counts(points[i])) continue;
    ++counted;
    const Worst here{points[i].error / points[i].ulp, static_cast<int64_t>(i)};
    if (here.ulps > anywhere.ulps) anywhere = here;
    if (here.ulps > away_from_zero.ulps && points[i].magnitude >= kNearZero) away_from_zero = here;
  }

  const Tolerance standard = numerics.accuracy.tolerance(sweep.function.name, type);
  const bool needs_floor =
      !sweep.function.zeros.empty() && anywhere.ulps > std::max(2 * away_from_zero.ulps, standard.ulps);
  const Worst worst = needs_floor ? away_from_zero : anywhere;
  measurement.measured.ulps = worst.ulps;
  measurement.worst_arguments = source.arguments(worst.position);
  for (const Point& point : points) {
    if (!counts(point) || point.error / point.ulp <= worst.ulps) continue;
    measurement.measured.floor = std::max(measurement.measured.floor, point.error);
  }
  if (counted >= (1 - kMostWrongShare) * ordinary)
    measurement.limit = limit_for(measurement.measured, standard, margin);

  const Tolerance limit = measurement.limit.value_or(standard);
  std::array<WrongAnswers, kZoneNames.size()> wrong;
  std::array<double, kZoneNames.size()> gravest{};
  for (size_t i = 0; i < points.size(); ++i) {
    const Point& point = points[i];
    const double ratio = point.error / (kSlack * std::max(limit.ulps * point.ulp, limit.floor));
    if (ratio <= 1) continue;
    const int64_t count = ++wrong[point.zone].count;
    if (ratio <= gravest[point.zone]) continue;
    gravest[point.zone] = ratio;
    const auto position = static_cast<int64_t>(i);
    wrong[point.zone] = {kZoneNames[point.zone], count, source.arguments(position), sweep.actual.number(position),
                         sweep.expected.number(position)};
  }
  std::copy_if(wrong.begin(), wrong.end(), std::back_inserter(measurement.wrong),
               [](const WrongAnswers& answers) { return answers.count > 0; });
  return measurement;
}

}  // namespace msverify
