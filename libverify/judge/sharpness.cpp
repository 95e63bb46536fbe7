#include "libverify/judge/sharpness.h"

#include <algorithm>
#include <numeric>

#include "libref/ball/unspecified.h"

namespace msverify {
namespace {

using msref::Ball;

// The medians of a larger tensor come from about this many evenly spaced elements.
constexpr int64_t kSamples = 1024;

// Radii are counted in classes that share the exponent and four more bits.
constexpr int kClassShift = 48;
uint32_t class_of(double radius) { return static_cast<uint32_t>(std::bit_cast<uint64_t>(radius) >> kClassShift); }
double top_of(uint32_t radius_class) { return std::bit_cast<double>((uint64_t{radius_class} + 1) << kClassShift); }

// One that shares no factor with the size cannot keep landing in the same column.
int64_t sample_step(int64_t size) {
  int64_t step = std::max<int64_t>(size / kSamples, 1);
  while (size > 0 && std::gcd(step, size) != 1) ++step;
  return step;
}

// Quickselect without branches, which std::nth_element would mispredict for much of a small node's time.
double median(std::vector<double>& values) {
  size_t rank = values.size() / 2;
  std::vector<double> above(values.size());
  for (size_t count = values.size(); count > 0;) {
    const double pivot = values[count / 2];
    size_t smaller = 0;
    size_t larger = 0;
    for (size_t i = 0; i < count; ++i) {
      const double value = values[i];
      values[smaller] = above[larger] = value;
      smaller += value < pivot ? 1 : 0;
      larger += value > pivot ? 1 : 0;
    }
    if (rank >= smaller && rank < count - larger) return pivot;
    if (rank >= smaller) {
      rank -= count - larger;
      values.swap(above);
      smaller = larger;
    }
    count = smaller;
  }
  return 0;
}

}  // namespace

SharpnessMeter::SharpnessMeter(const msref::Expr& expr)
    : dtype_(expr.dtype), size_(expr.size), sample_step_(sample_step(expr.size)) {}

Ball SharpnessMeter::number(const msref::Tile& tile, size_t i) const {
  return is_integer(dtype_) ? Ball{static_cast<double>(msref::integer_of(tile.mid[i], dtype_)), tile.radius[i]}
                            : tile[i];
}

void SharpnessMeter::sample(int64_t position, const msref::Tile& tile, Task& task) const {
  for (auto i = static_cast<size_t>((sample_step_ - position % sample_step_) % sample_step_); i < tile.size;
       i += static_cast<size_t>(sample_step_)) {
    task.samples.push_back(number(tile, i));
  }
}

void SharpnessMeter::take(size_t task, int64_t position, const msref::Tile& tile) {
  if (!tile.has_special && !is_integer(dtype_)) return take(task, position, tile, measure(tile));
  sample(position, tile, tasks_[task]);
  for (size_t i = 0; i < tile.size; ++i) take_one(number(tile, i), tile.limit, tasks_[task]);
}

void SharpnessMeter::take(size_t task_index, int64_t position, const msref::Tile& tile, const Magnitudes& magnitudes) {
  Task& task = tasks_[task_index];
  sample(position, tile, task);
  task.squares += magnitudes.squares;
  task.zeros += magnitudes.zeros;
  for (size_t i = 0; magnitudes.has_wide && i < tile.size; ++i) {
    if (tile.radius[i] > kBlindRatio * std::abs(tile.mid[i])) ++task.wide_by_radius[class_of(tile.radius[i])];
  }
}

void SharpnessMeter::take_one(Ball ball, double limit, Task& task) const {
  if (ball.is_within(limit)) {
    task.squares += ball.mid * ball.mid;
  } else {
    ++task.special;
    task.not_finite += ball.is_unbounded() && std::abs(ball.mid) < limit ? 0 : 1;
  }
  task.zeros += ball.mid == 0 ? 1 : 0;
  if (ball.is_unbounded()) {
    ++task.unbounded;
  } else if (ball.radius != msref::kUnspecifiedRadius && ball.radius > kBlindRatio * std::abs(ball.mid)) {
    ++task.wide_by_radius[class_of(ball.radius)];
  }
}

int64_t SharpnessMeter::unbounded() const {
  int64_t count = 0;
  for (const Task& task : tasks_) count += task.unbounded;
  return count;
}

Sharpness SharpnessMeter::sharpness() const {
  Sharpness sharpness{.elements = size_, .blind = unbounded()};
  double squares = 0;
  int64_t ordinary = size_;
  std::vector<double> radii;
  std::vector<double> relative_radii;
  for (const Task& task : tasks_) {
    squares += task.squares;
    ordinary -= task.special;
    sharpness.zeros += task.zeros;
    sharpness.not_finite += task.not_finite;
    for (const Ball sample : task.samples) {
      radii.push_back(sample.radius);
      if (sample.mid != 0 && std::isfinite(sample.mid)) relative_radii.push_back(sample.radius / std::abs(sample.mid));
    }
  }
  sharpness.median_radius = median(radii);
  sharpness.median_relative_radius = median(relative_radii);

  // In doubt an element counts as blind: in a class that straddles the line, and when the squares overflow.
  const bool has_scale = ordinary > 0 && std::isfinite(squares);
  const double line = has_scale ? kBlindRatio * std::sqrt(squares / static_cast<double>(ordinary)) : 0;
  for (const Task& task : tasks_) {
    for (const auto& [radius_class, count] : task.wide_by_radius)
      sharpness.blind += top_of(radius_class) > line ? count : 0;
  }
  return sharpness;
}

}  // namespace msverify
