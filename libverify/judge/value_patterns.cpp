// Changes that turn the expected result into the actual one: a factor, or another order. Each is tried on the sample,
// and then confirmed on every element.
#include <fmt/core.h>

#include <atomic>
#include <cmath>
#include <numeric>
#include <set>

#include "libref/exec/storage.h"
#include "libverify/judge/patterns.h"

namespace msverify {
namespace {

using msconv::Sizes;
using msref::Ball;
using msref::kInfinity;
using msref::Tile;

using PositionOf = std::function<int64_t(int64_t)>;

// Elements of the reference, each with the actual one that is held against it.
struct Pairs {
  Tile reference;
  Tile actual;
  std::span<const double> ratios;
};

// Pairs the reference's element at each position with the actual one at `position_of` that, until `take` says false.
class Pairing final : public msref::Sink {
 public:
  using Take = std::function<bool(size_t task, const Pairs&)>;

  Pairing(const WrongValues& wrong, PositionOf position_of, Take take)
      : wrong_(wrong), position_of_(std::move(position_of)), take_(std::move(take)) {}

  // A false guess mostly ends at the first few elements.
  bool holds_on_sample() {
    msref::TileBuffer buffer;
    for (size_t first = 0, size = 0; first < wrong_.sample.size() && holds_; first += size) {
      size = std::min({first + 16, size_t{msref::kTileSize}, wrong_.sample.size() - first});
      for (size_t i = 0; i < size; ++i) buffer.balls().set(i, wrong_.sample[first + i]);
      pair(0, static_cast<int64_t>(first) * wrong_.stride, wrong_.stride,
           msref::tile_of(buffer.balls(), size, wrong_.actual.dtype()));
    }
    return holds_;
  }

  bool holds_on_all(std::function<void(size_t tasks)> on_start = [](size_t) {}) {
    on_start_ = std::move(on_start);
    if (wrong_.stride > 1) wrong_.replay(*this);
    return holds_;
  }

 private:
  void start(size_t tasks) override { on_start_(tasks); }
  void take(size_t task, int64_t position, const Tile& tile) override {
    if (holds_) pair(task, position, 1, tile);
  }

  void pair(size_t task, int64_t first, int64_t stride, const Tile& reference) {
    msref::Region region{{first, stride, static_cast<int64_t>(reference.size)}};
    if (position_of_) {
      region.resize(reference.size);
      for (size_t i = 0; i < reference.size; ++i) {
        region[i] = {position_of_(first + static_cast<int64_t>(i) * stride), 1, 1};
      }
    }
    msref::TileBuffer buffer;
    const Tile actual = msref::load(wrong_.actual, region, buffer);
    std::array<double, msref::kTileSize> ratios{};
    wrong_.comparison.find_ratios(reference, actual, ratios.data());
    if (!take_(task, {reference, actual, {ratios.data(), reference.size}})) holds_ = false;
  }

  const WrongValues& wrong_;
  PositionOf position_of_;  // Null for the same position.
  Take take_;
  std::function<void(size_t)> on_start_;
  std::atomic<bool> holds_ = true;
};

// The factors that bring every element so far within its radius, and the one that fits best.
struct alignas(64) FactorFit {
  double low = -kInfinity;
  double high = kInfinity;
  double least_size = 0;  // What the elements need whose expected value may be zero.
  // Sums of squares and products, in units of each element's width.
  double expected_squares = 0;
  double products = 0;
  double error_squares = 0;
  int64_t witnesses = 0;  // Wrong elements.
  double smallest_witness = kInfinity;
  double largest_witness = -kInfinity;

  // `slack` is for the rounding of the scaled value.
  void add(double actual, Ball expected, double slack, bool is_wrong) {
    if (std::abs(expected.mid) <= expected.radius) {
      const double size = std::abs(actual) - slack;
      if (size > 0) least_size = std::max(least_size, size / (std::abs(expected.mid) + expected.radius));
      return;
    }
    const auto [lowest, highest] = std::minmax({(actual - slack) / expected.low(), (actual - slack) / expected.high(),
                                                (actual + slack) / expected.low(), (actual + slack) / expected.high()});
    low = std::max(low, lowest);
    high = std::min(high, highest);
    const double width = expected.radius + slack + 0x1p-52 * std::abs(expected.mid);
    const double error = (actual - expected.mid) / width;
    expected_squares += (expected.mid / width) * (expected.mid / width);
    products += error * (expected.mid / width);
    error_squares += error * error;
    if (!is_wrong) return;
    ++witnesses;
    smallest_witness = std::min(smallest_witness, expected.mid);
    largest_witness = std::max(largest_witness, expected.mid);
  }

  double best() const { return std::clamp(1 + products / expected_squares, low, high); }

  // Among wide radii, some factor may excuse a few stray errors without being their cause.
  bool is_convincing() const {
    constexpr int64_t kFewestWitnesses = 4;
    if (witnesses < kFewestWitnesses || smallest_witness == largest_witness) return false;
    const double change = best() - 1;
    const double left = error_squares - 2 * change * products + change * change * expected_squares;
    return left <= error_squares / 4;
  }
};

// With two digits of its distance from 1.
std::string factor_text(double factor) {
  const double digits = std::clamp(2 - std::floor(std::log10(std::abs(factor - 1))), 4.0, 17.0);
  return fmt::format("{:.{}g}", factor, static_cast<int>(digits));
}

bool is_all_right(size_t /*task*/, const Pairs& pairs) {
  return std::all_of(pairs.ratios.begin(), pairs.ratios.end(), [](double ratio) { return ratio <= 1; });
}

// The expected result, seen in `shape`, is stored with its axes in `order`.
struct Layout {
  Sizes shape;
  Sizes order;
  std::string text;
  std::optional<size_t> reversed_axis;
};

bool explains(const Layout& layout, const WrongValues& wrong) {
  Sizes pitches(layout.shape.size());
  int64_t pitch = 1;
  for (size_t i = layout.order.size(); i-- > 0;) {
    const auto axis = static_cast<size_t>(layout.order[i]);
    pitches[axis] = pitch;
    pitch *= layout.shape[axis];
  }
  const auto position_of = [&](int64_t position) {
    int64_t stored = 0;
    for (size_t axis = pitches.size(); axis-- > 0; position /= layout.shape[axis]) {
      const int64_t index = position % layout.shape[axis];
      stored += (layout.reversed_axis == axis ? layout.shape[axis] - 1 - index : index) * pitches[axis];
    }
    return stored;
  };
  Pairing pairing(wrong, position_of, is_all_right);
  return pairing.holds_on_sample() && pairing.holds_on_all();
}

void add_transposes(const Sizes& shape, std::vector<Layout>& layouts) {
  constexpr size_t kMostMovedAxes = 5;
  Sizes long_axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) long_axes.push_back(static_cast<int64_t>(axis));
  }
  if (long_axes.size() > kMostMovedAxes) return;
  std::vector<Layout> misread;
  for (Sizes moved = long_axes; std::next_permutation(moved.begin(), moved.end());) {
    Sizes order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    for (size_t i = 0; i < moved.size(); ++i) order[static_cast<size_t>(long_axes[i])] = moved[i];
    const std::string_view name = order == Sizes{0, 2, 3, 1}   ? ", as NHWC is to NCHW"
                                  : order == Sizes{0, 3, 1, 2} ? ", as NCHW is to NHWC"
                                                               : "";
    layouts.push_back({shape, order, fmt::format("its axes are in the order {}{}", msconv::to_string(order), name)});

    Sizes seen(shape.size());
    Sizes back(shape.size());
    for (size_t i = 0; i < order.size(); ++i) {
      seen[i] = shape[static_cast<size_t>(order[i])];
      back[static_cast<size_t>(order[i])] = static_cast<int64_t>(i);
    }
    misread.push_back({seen, back,
                       fmt::format("it was read as {}, and its axes put in the order {}", msconv::to_string(seen),
                                   msconv::to_string(back))});
  }
  layouts.insert(layouts.end(), misread.begin(), misread.end());
}

std::vector<Layout> likely_layouts(const Sizes& shape, int64_t size) {
  constexpr int64_t kBlock = 16;
  std::vector<Layout> layouts;
  add_transposes(shape, layouts);
  const size_t rank = shape.size();
  if (rank == 4 && shape[1] % kBlock == 0) {
    layouts.push_back({{shape[0] * shape[1] / kBlock, kBlock, shape[2] * shape[3]}, {0, 2, 1}, "it is in NC1HWC0"});
  }
  if (rank >= 2 && shape[rank - 2] % kBlock == 0 && shape[rank - 1] % kBlock == 0) {
    const int64_t rows = shape[rank - 2];
    const int64_t columns = shape[rank - 1];
    layouts.push_back({{size / rows / columns, rows, columns / kBlock, kBlock}, {0, 2, 1, 3}, "it is in FRACTAL_NZ"});
  }
  Sizes in_order(rank);
  std::iota(in_order.begin(), in_order.end(), 0);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] > 1) layouts.push_back({shape, in_order, fmt::format("axis {} is reversed", axis), axis});
  }
  return layouts;
}

// Sorting would also hide errors that are small, or few among close values.
bool is_shuffled(const WrongValues& wrong) {
  constexpr int kClearlyWrong = kLastRightLevel + 7;
  constexpr size_t kFewestValues = 16;
  if (wrong.stride > 1 || wrong.worst_level < kClearlyWrong || 4 * wrong.count < wrong.actual.size()) return false;
  std::vector<std::pair<double, int64_t>> expected;
  std::vector<std::pair<double, int64_t>> actual;
  std::set<double> values;
  for (int64_t i = 0; i < wrong.actual.size(); ++i) {
    expected.emplace_back(wrong.comparison.as_number(wrong.sample[static_cast<size_t>(i)].mid), i);
    actual.emplace_back(wrong.actual.number(i), i);
    if (std::isnan(expected.back().first) || std::isnan(actual.back().first)) return false;
    if (values.size() < kFewestValues) values.insert(actual.back().first);
  }
  if (values.size() < kFewestValues) return false;
  std::sort(expected.begin(), expected.end());
  std::sort(actual.begin(), actual.end());
  Sizes partner(actual.size());
  for (size_t i = 0; i < actual.size(); ++i) partner[static_cast<size_t>(expected[i].second)] = actual[i].second;
  return Pairing(
             wrong, [&](int64_t position) { return partner[static_cast<size_t>(position)]; }, is_all_right)
      .holds_on_sample();
}

}  // namespace

std::optional<ErrorPattern> find_factor(const WrongValues& wrong) {
  const msconv::DType dtype = wrong.actual.dtype();
  if (dtype == msconv::DType::Bool) return std::nullopt;
  const msconv::FloatFormat format = float_format(is_float(dtype) ? dtype : msconv::DType::Float64);
  std::vector<FactorFit> fits(1);
  const auto add = [&](size_t task, const Pairs& pairs) {
    FactorFit& fit = fits[task];
    for (size_t i = 0; i < pairs.ratios.size(); ++i) {
      const double actual = wrong.comparison.as_number(pairs.actual.mid[i]);
      const Ball allowed = wrong.comparison.allowed(pairs.reference[i]);
      const Ball expected{wrong.comparison.as_number(allowed.mid), allowed.radius};
      const bool is_wrong = pairs.ratios[i] > 1;
      if (std::isfinite(actual) && expected.is_within(kInfinity)) {
        fit.add(actual, expected, format.epsilon * std::max(std::abs(actual), format.smallest_normal), is_wrong);
      } else if (is_wrong) {
        return false;
      }
    }
    return fit.low <= fit.high;
  };
  Pairing pairing(wrong, nullptr, add);
  if (!pairing.holds_on_sample() || !fits[0].is_convincing()) return std::nullopt;
  FactorFit fit = fits[0];
  if (!pairing.holds_on_all([&](size_t tasks) { fits.assign(tasks, {}); })) return std::nullopt;
  for (const FactorFit& part : fits) {
    fit.low = std::max(fit.low, part.low);
    fit.high = std::min(fit.high, part.high);
    fit.least_size = std::max(fit.least_size, part.least_size);
  }
  if (fit.low > fit.high || std::max(-fit.low, fit.high) < fit.least_size) return std::nullopt;
  if (fit.low <= 0 && fit.high >= 0) return ErrorPattern{"factor", "the whole result is zero", {}, 0};
  const std::string factor = factor_text(fit.best());
  return ErrorPattern{"factor",
                      fmt::format("a constant factor: the whole result is {} times the expected one", factor),
                      {},
                      fit.best()};
}

std::optional<ErrorPattern> find_layout(const WrongValues& wrong) {
  // A few wrong booleans or small integers may well be each other's values.
  if (wrong.count < (is_float(wrong.actual.dtype()) ? 2 : 8)) return std::nullopt;
  for (const Layout& layout : likely_layouts(wrong.actual.shape(), wrong.actual.size())) {
    if (explains(layout, wrong))
      return ErrorPattern{"layout", "a permuted layout: the values are right, but " + layout.text};
  }
  if (is_shuffled(wrong))
    return ErrorPattern{"layout", "a permuted layout: the values are right, but in another order"};
  return std::nullopt;
}

}  // namespace msverify
