#include "libverify/judge/error_survey.h"

#include <bit>
#include <cmath>

#include "libconvert/tensor/memory.h"
#include "libref/exec/storage.h"
#include "libverify/judge/patterns.h"

namespace msverify {
namespace {

using msconv::Sizes;

constexpr int64_t kMostSampled = 1 << 16;
constexpr int64_t kPlaneCells = 32;  // Along each axis, at most.
constexpr int64_t kStripCells = 64;
constexpr size_t kMostMaps = 5;

uint8_t level_of(double ratio) {
  constexpr uint64_t kLowest = std::bit_cast<uint64_t>(1.0 / (1 << kLastRightLevel));
  const uint64_t above = std::max(std::bit_cast<uint64_t>(ratio), kLowest) - kLowest;
  constexpr uint64_t kDoubling = uint64_t{1} << 52U;
  return static_cast<uint8_t>(std::min<uint64_t>((above + kDoubling - 1) / kDoubling, kErrorLevels - 1));
}

class Surveyor final : public msref::Sink {
 public:
  struct alignas(64) Counts {
    std::array<int64_t, kErrorLevels> histogram{};
    int64_t wrong_zeros = 0;
    int64_t wrong_non_finite = 0;
  };

  Surveyor(WrongValues& values, uint8_t* levels) : values_(values), levels_(levels) {}

  void start(size_t tasks) override { tasks_.assign(tasks, {}); }

  void take(size_t task, int64_t position, const msref::Tile& tile) override {
    const auto size = static_cast<int64_t>(tile.size);
    msref::TileBuffer buffer;
    const msref::Tile actual = msref::load(values_.actual, {{position, 1, size}}, buffer);
    std::array<double, msref::kTileSize> ratios{};
    values_.comparison.find_ratios(tile, actual, ratios.data());

    Counts& counts = tasks_[task];
    const bool has_floats = is_float(values_.actual.dtype());
    for (size_t i = 0; i < tile.size; ++i) {
      const uint8_t level = level_of(ratios[i]);
      levels_[static_cast<size_t>(position) + i] = level;
      ++counts.histogram[level];
      if (!has_floats || !is_wrong_level(level)) continue;
      counts.wrong_zeros += actual.mid[i] == 0 ? 1 : 0;
      counts.wrong_non_finite += std::isfinite(actual.mid[i]) ? 0 : 1;
    }
    const int64_t stride = values_.stride;
    for (int64_t n = (position + stride - 1) / stride; n * stride < position + size; ++n) {
      values_.sample[static_cast<size_t>(n)] = tile[static_cast<size_t>(n * stride - position)];
    }
  }

  Counts total() const {
    Counts total;
    for (const Counts& task : tasks_) {
      for (size_t level = 0; level < kErrorLevels; ++level) total.histogram[level] += task.histogram[level];
      total.wrong_zeros += task.wrong_zeros;
      total.wrong_non_finite += task.wrong_non_finite;
    }
    return total;
  }

 private:
  WrongValues& values_;
  uint8_t* levels_;
  std::vector<Counts> tasks_;
};

// Cells are powers of two, as a device's blocks are.
ErrorMap map_along(const Sizes& axes, const WrongElements& wrong) {
  const int64_t most = axes.size() == 1 ? kStripCells : kPlaneCells;
  ErrorMap map{axes};
  Sizes cells;
  for (const int64_t axis : axes) {
    const int64_t size = wrong.shape[static_cast<size_t>(axis)];
    map.cell.push_back(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>((size + most - 1) / most))));
    cells.push_back((size + map.cell.back() - 1) / map.cell.back());
  }
  map.outside.resize(static_cast<size_t>(cells.front() * (axes.size() == 1 ? 1 : cells.back())));
  const bool cuts_rows = static_cast<size_t>(axes.back()) == wrong.row_axis();
  wrong.for_each_row([&](const Sizes& at, std::span<const uint8_t> row) {
    int64_t index = 0;
    for (size_t i = 0; i < axes.size(); ++i) index = index * cells[i] + at[static_cast<size_t>(axes[i])] / map.cell[i];
    const size_t step = cuts_rows ? static_cast<size_t>(map.cell.back()) : row.size();
    for (size_t start = 0; start < row.size(); start += step) {
      const auto part = row.subspan(start, std::min(step, row.size() - start));
      map.outside[static_cast<size_t>(index++)] += std::count_if(part.begin(), part.end(), is_wrong_level);
    }
  });
  return map;
}

// A plane through the last two axes, or through a pattern's, and a strip along each of the others.
std::vector<ErrorMap> maps_of(const WrongElements& wrong, const std::optional<ErrorPattern>& pattern) {
  Sizes long_axes;
  for (size_t axis = 0; axis < wrong.shape.size(); ++axis) {
    if (wrong.shape[axis] > 1) long_axes.push_back(static_cast<int64_t>(axis));
  }
  Sizes plane;
  if (long_axes.size() >= 2) plane.assign(long_axes.end() - 2, long_axes.end());
  if (pattern && pattern->axes.size() == 2) plane = pattern->axes;
  if (pattern && pattern->axes.size() == 1 && !plane.empty()) plane[0] = std::min(plane[0], pattern->axes[0]);

  std::vector<ErrorMap> maps;
  if (!plane.empty()) maps.push_back(map_along(plane, wrong));
  for (const int64_t axis : long_axes) {
    if (maps.size() < kMostMaps && std::find(plane.begin(), plane.end(), axis) == plane.end()) {
      maps.push_back(map_along({axis}, wrong));
    }
  }
  return maps;
}

}  // namespace

size_t WrongElements::row_axis() const {
  size_t axis = shape.size() - 1;
  while (axis > 0 && shape[axis] == 1) --axis;
  return axis;
}

void WrongElements::for_each_row(const std::function<void(const Sizes&, std::span<const uint8_t>)>& take) const {
  const size_t last = row_axis();
  const auto length = static_cast<size_t>(shape[last]);
  Sizes at(shape.size());
  for (size_t start = 0; start < levels.size(); start += length) {
    const std::span<const uint8_t> row = levels.subspan(start, length);
    if (std::any_of(row.begin(), row.end(), is_wrong_level)) take(at, row);
    for (size_t axis = last; axis-- > 0;) {
      if (++at[axis] < shape[axis]) break;
      at[axis] = 0;
    }
  }
}

std::shared_ptr<const ErrorSurvey> survey_errors(const msref::Expr& expected, const Replay& replay,
                                                 const msconv::Tensor& actual, const msref::Numerics& numerics,
                                                 const ClassicTolerance& classic) try {
  const Comparison comparison(expected, actual, numerics, classic);
  WrongValues values{actual.parts(), comparison, replay};
  const int64_t size = values.actual.size();
  values.stride = (size + kMostSampled - 1) / kMostSampled | 1;  // Odd, so as to meet every place in a block.
  values.sample.resize(static_cast<size_t>((size + values.stride - 1) / values.stride));
  const auto levels = std::static_pointer_cast<uint8_t>(msconv::allocate(static_cast<size_t>(size), false));
  Surveyor surveyor(values, levels.get());
  replay(surveyor);

  const Surveyor::Counts counts = surveyor.total();
  for (size_t level = kLastRightLevel + 1; level < kErrorLevels; ++level) {
    values.count += counts.histogram[level];
    if (counts.histogram[level] > 0) values.worst_level = static_cast<int>(level);
  }
  if (values.count == 0) return nullptr;
  ErrorSurvey survey{values.actual.shape(), counts.histogram};
  if (size == 1) return std::make_shared<ErrorSurvey>(std::move(survey));

  const WrongElements elements{survey.shape, {levels.get(), static_cast<size_t>(size)}, values.count};
  survey.pattern = find_factor(values);
  if (!survey.pattern) survey.pattern = find_layout(values);
  if (!survey.pattern) {
    survey.pattern = find_place_pattern(elements);
    if (survey.pattern && counts.wrong_zeros == values.count) survey.pattern->text += "; it holds zeros";
    if (survey.pattern && counts.wrong_non_finite == values.count) survey.pattern->text += "; it holds NaN or infinity";
  }
  survey.maps = maps_of(elements, survey.pattern);
  return std::make_shared<ErrorSurvey>(std::move(survey));
} catch (const msconv::Error&) {
  return nullptr;  // Past the memory limit. The verdict stands without a survey.
}

}  // namespace msverify
