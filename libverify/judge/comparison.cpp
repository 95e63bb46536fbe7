#include "libverify/judge/comparison.h"

#include <fmt/core.h>

#include <algorithm>

#include "libref/exec/storage.h"

namespace msverify {
namespace {

using msconv::DType;
using msref::Ball;
using msref::kInfinity;
using msref::Tile;

constexpr int64_t kAhead = 2 * msref::kTileSize;

double ratio_of(double error, double radius) {
  if (error == 0 || radius == kInfinity) return 0;
  // The quotient of an error just over its radius may round to 1.
  return error > radius ? std::max(error / radius, std::nextafter(1.0, 2.0)) : error / radius;
}

// Half-way cases give one ratio again and again, and each would look worse through rounding alone.
double just_over(double ratio) { return ratio <= 1 ? std::min(ratio * (1 + 0x1p-40), 1.0) : ratio; }

bool is_same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

msconv::Sizes coordinates_of(int64_t position, const msconv::Sizes& shape) {
  msconv::Sizes coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) coordinates[axis] = position % shape[axis];
  return coordinates;
}

}  // namespace

Comparison::Comparison(const msref::Expr& expected, const msconv::Tensor& actual, const msref::Numerics& numerics,
                       const ClassicTolerance& classic)
    : actual_(actual.parts()),
      dtype_(expected.dtype),
      element_size_(size_of(dtype_)),
      scale_{msconv::float_format(dtype_), classic.rtol.value_or(0), classic.atol.value_or(0)},
      is_classic_(classic.rtol || classic.atol),
      saturates_(numerics.saturates_float16 && dtype_ == DType::Float16),
      meter_(expected) {}

void Comparison::Task::add(const Glance& glance) {
  if (!glance.agrees) return differences.merge(glance.differences);
  agreeing += msref::kTileSize;
  agreeing_squares += glance.squares;
}

void Comparison::start(size_t tasks) {
  meter_.start(tasks);
  tasks_.assign(tasks, {});
}

void Comparison::take(size_t task_index, int64_t position, const Tile& tile) {
  Task& task = tasks_[task_index];
  thread_local Glance glance;
  bool has_glance = !is_classic_ && !tile.has_special && tile.size == msref::kTileSize && task.outside == 0;
  if (has_glance) {
    const size_t ahead = position + kAhead + int64_t{msref::kTileSize} <= actual_.size() ? kAhead : 0;
    const std::byte* elements = actual_.data() + static_cast<size_t>(position) * element_size_;
    has_glance = glance_at(tile, dtype_, elements, ahead, std::min(just_over(task.worst.ratio), 1.0), glance);
  }
  has_glance ? meter_.take(task_index, position, tile, glance.magnitudes) : meter_.take(task_index, position, tile);
  if (has_glance && !glance.has_worse) return task.add(glance);

  thread_local msref::TileBuffer buffer;
  thread_local msref::Region region;
  region.assign(1, {position, 1, static_cast<int64_t>(tile.size)});
  const Tile actual = msref::load(actual_, region, buffer, kAhead);
  if (is_classic_ || is_integer(dtype_) || tile.has_special || actual.has_special) {
    return take_carefully(tile, actual, position, task);
  }
  find_worst(tile, actual, position, task);
  if (task.worst.ratio > 1) task.outside += count_outside(tile, actual.mid);
  if (has_glance && task.outside == 0) return task.add(glance);
  add_differences(tile, actual.mid, scale_, task.differences);
}

void Comparison::find_worst(const Tile& tile, const Tile& actual, int64_t position, Task& task) {
  for (size_t i = 0; (i = next_worse(tile, actual.mid, i, just_over(task.worst.ratio))) < tile.size; ++i) {
    const double ratio = ratio_of(std::abs(actual.mid[i] - tile.mid[i]), tile.radius[i]);
    if (ratio > task.worst.ratio) task.worst = {ratio, position + static_cast<int64_t>(i), actual.mid[i], tile[i]};
  }
}

void Comparison::take_carefully(const Tile& tile, const Tile& actual, int64_t position, Task& task) const {
  msref::TileBuffer finite;  // The pairs that the metrics can take: expected in `mid`, and actual in `radius`.
  size_t pairs = 0;
  for (size_t i = 0; i < tile.size; ++i) {
    const double got = as_number(actual.mid[i]);
    const double want = stored_form(as_number(tile.mid[i]));
    const Ball expected = allowed(tile[i]);
    double ratio = 0;
    if (is_integer(dtype_)) {
      const msref::Integer error = msref::integer_of(actual.mid[i], dtype_) - msref::integer_of(expected.mid, dtype_);
      const double distance = std::abs(static_cast<double>(error));
      ratio = ratio_of(distance, expected.radius);
      // Beyond 2^53, different integers may be the same double.
      if (distance > 0) {
        task.differences.merge({.max_absolute = distance,
                                .needed_rtol = distance > scale_.atol ? (distance - scale_.atol) / std::abs(want) : 0,
                                .needed_atol = distance - scale_.rtol * std::abs(want)});
      }
    } else {
      ratio = float_ratio(got, expected);
    }
    task.outside += ratio > 1 ? 1 : 0;
    if (ratio > task.worst.ratio) task.worst = {ratio, position + static_cast<int64_t>(i), actual.mid[i], expected};
    if (std::isfinite(got) && std::isfinite(want)) {
      finite.balls().set(pairs++, {want, got});
    } else if (!is_same(got, want)) {
      task.has_misplaced_special = true;
    }
  }
  add_differences({finite.mid, msref::zero_radii(), pairs}, finite.radius, scale_, task.differences);
}

void Comparison::find_ratios(const Tile& tile, const Tile& actual, double* ratios) const {
  const bool is_ordinary = !is_classic_ && !is_integer(dtype_) && !tile.has_special && !actual.has_special;
  for (size_t i = 0; i < tile.size; ++i) {
    if (is_ordinary) {
      ratios[i] = ratio_of(std::abs(actual.mid[i] - tile.mid[i]), tile.radius[i]);
    } else if (is_integer(dtype_)) {
      const msref::Integer error = msref::integer_of(actual.mid[i], dtype_) - msref::integer_of(tile.mid[i], dtype_);
      ratios[i] = ratio_of(std::abs(static_cast<double>(error)), allowed(tile[i]).radius);
    } else {
      ratios[i] = float_ratio(actual.mid[i], allowed(tile[i]));
    }
  }
}

double Comparison::stored_form(double mid) const {
  if (!is_float(dtype_) || !std::isfinite(mid)) return mid;
  return round_to(scale_.format, saturates_ ? std::clamp(mid, -scale_.format.largest, scale_.format.largest) : mid);
}

Ball Comparison::allowed(Ball reference) const {
  if (!is_classic_) return reference;
  const double want = stored_form(as_number(reference.mid));
  return {is_integer(dtype_) ? reference.mid : want,
          std::isfinite(want) ? scale_.atol + scale_.rtol * std::abs(want) : 0};
}

double Comparison::float_ratio(double actual, Ball expected) const {
  if (expected.is_unbounded()) return 0;
  if (!std::isfinite(expected.mid)) return is_same(actual, expected.mid) ? 0 : kInfinity;
  // What a device stores when the part of the ball beyond the type's range is its result.
  const double overflowed = saturates_ ? scale_.format.largest : kInfinity;
  const double limit = msref::overflow_limit(dtype_);
  const double reach = actual > 0 ? expected.high() : -expected.low();
  if (!is_classic_ && std::abs(actual) == overflowed && reach >= limit) return 0;
  return std::isfinite(actual) ? ratio_of(std::abs(actual - expected.mid), expected.radius) : kInfinity;
}

double Comparison::as_number(double element) const {
  return is_integer(dtype_) ? static_cast<double>(msref::integer_of(element, dtype_)) : element;
}

std::string Comparison::as_text(double element) const {
  if (is_integer(dtype_)) return fmt::format("{}", msref::integer_of(element, dtype_));
  if (dtype_ == DType::Bool) return element != 0 ? "true" : "false";
  // Enough digits to tell neighbouring numbers of the type apart.
  return fmt::format("{:.{}g}", element, scale_.format.fraction_bits * 3 / 10 + 3);
}

Metrics Comparison::metrics_of(const Task& total) const {
  const Differences& sums = total.differences;
  // Keeps the rounding of these two figures from making them just too small.
  constexpr double kUpwards = 1 + 0x1p-40;
  Metrics metrics{
      .max_abs_error = sums.max_absolute,
      .max_rel_error = sums.max_relative,
      .mare = sums.max_guarded_relative,
      .smallest_rtol = total.has_misplaced_special ? kInfinity : sums.needed_rtol * kUpwards,
      .smallest_atol = total.has_misplaced_special ? kInfinity : sums.needed_atol * kUpwards,
  };
  if (sums.count == 0) return metrics;
  if (sums.max_absolute > 0) {
    // Nothing resembles a tensor of zeros.
    const long double norms = std::sqrt(sums.actual_squares) * std::sqrt(sums.expected_squares);
    metrics.cosine = norms > 0 ? std::clamp(static_cast<double>(sums.products / norms), -1.0, 1.0) : 0;
  }
  if (is_float(dtype_)) {
    metrics.max_ulps = sums.max_ulps;
    metrics.mean_ulps = sums.ulps / sums.count;
  }
  metrics.one_thousandth_ratio = sums.within_one_thousandth / sums.count;
  metrics.five_thousandths_ratio = sums.within_five_thousandths / sums.count;
  metrics.mere = sums.guarded_relative / sums.count;
  return metrics;
}

void Comparison::conclude(ResultJudgement& result) const {
  Task total;
  for (const Task& task : tasks_) {
    total.differences.merge(task.differences);
    total.differences.merge({.count = task.agreeing,
                             .products = task.agreeing_squares,
                             .actual_squares = task.agreeing_squares,
                             .expected_squares = task.agreeing_squares,
                             .within_one_thousandth = task.agreeing,
                             .within_five_thousandths = task.agreeing});
    total.outside += task.outside;
    total.has_misplaced_special |= task.has_misplaced_special;
    if (task.worst.ratio > total.worst.ratio) total.worst = task.worst;
  }
  result.outside = total.outside;
  result.worst_ratio = total.worst.ratio;
  result.metrics = metrics_of(total);
  result.sharpness = meter_.sharpness();
  if (is_classic_) result.sharpness.blind = 0;
  if (const Element& worst = total.worst; worst.ratio > 0) {
    result.worst = {coordinates_of(worst.position, actual_.shape()),
                    as_number(worst.actual),
                    as_number(worst.expected.mid),
                    worst.expected.radius,
                    as_text(worst.actual),
                    as_text(worst.expected.mid)};
  }
  if (total.outside > 0) {
    result.verdict = Verdict::Fail;
  } else {
    result.verdict = result.sharpness.blind_share() > kMaxBlindShare ? Verdict::Undecided : Verdict::Pass;
  }
}

}  // namespace msverify
