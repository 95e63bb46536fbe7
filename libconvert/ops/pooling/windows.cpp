#include "libconvert/ops/pooling/windows.h"

#include <algorithm>
#include <cmath>

#include "libconvert/ops/operands.h"
#include "libconvert/tensor/narrow_float.h"

namespace msconv::pooling {
namespace {

using operands::expect;

const Rule kFits{"pool.window.fits", Basis::Mathematics,
                 "A pooled axis is not empty, and with its padding has room for its windows."};
const Rule kDescription{"pool.windows.malformed", Basis::Format,
                        "A pooling primitive names one to three neighbouring axes and a placement, and has a size, "
                        "stride, dilation, padding and count in range for each."};

constexpr std::array<std::string_view, 4> kPlacements{"sliding", "same", "adaptive", "fractional"};

struct Field {
  std::string_view name;
  int64_t WindowAxis::* member;
  int64_t least;
};

constexpr std::array<Field, 6> kFields{{{"window", &WindowAxis::size, 1},
                                        {"stride", &WindowAxis::stride, 1},
                                        {"dilation", &WindowAxis::dilation, 1},
                                        {"pad_before", &WindowAxis::before, 0},
                                        {"pad_after", &WindowAxis::after, 0},
                                        {"count", &WindowAxis::count, kKeepsLength}}};

int64_t divided_up(int64_t count, int64_t each) { return count <= 0 ? 0 : (count - 1) / each + 1; }

WindowSpan sliding_span(const WindowAxis& axis, int64_t length, int64_t index) {
  const int64_t start = index * axis.stride - axis.before;
  if (start >= 0 && start + axis.reach() <= length) return {start, axis.size, axis.size};
  const auto cells_below = [&](int64_t end) { return std::min(axis.size, divided_up(end - start, axis.dilation)); };
  const int64_t skipped = cells_below(0);
  const int64_t count = cells_below(length) - skipped;
  return {count == 0 ? 0 : start + skipped * axis.dilation, count, cells_below(length + axis.after)};
}

// From index * length / count, rounded down, to the next one's start, rounded up.
WindowSpan adaptive_span(int64_t count, int64_t length, int64_t index) {
  const int64_t whole = length / count;
  const int64_t rest = length % count;
  const int64_t first = index * whole + index * rest / count;
  const int64_t cells = (index + 1) * whole + divided_up((index + 1) * rest, count) - first;
  return {first, cells, cells};
}

// Graham's pseudo-random steps. A start is the floor of a product, so the rounding of each operation matters.
WindowSpan fractional_span(const WindowAxis& axis, int64_t length, int64_t index, double sample, DType type) {
  const int64_t last = length - axis.size;
  if (index + 1 == axis.count) return {last, axis.size, axis.size};
  const auto rounded = [&](auto value) { return round_to(float_format(type), static_cast<double>(value)); };
  const double step = rounded(rounded(last) / rounded(axis.count - 1));
  const double start =
      std::trunc(rounded(rounded(rounded(index) + sample) * step)) - std::trunc(rounded(sample * step));
  return {start > 0 ? static_cast<int64_t>(std::min(start, static_cast<double>(last))) : 0, axis.size, axis.size};
}

}  // namespace

void Windows::set(int64_t WindowAxis::* field, const Sizes& values) {
  axes.resize(values.size());
  for (size_t i = 0; i < axes.size(); ++i) axes[i].*field = values[i];
}

Sizes Windows::get(int64_t WindowAxis::* field) const {
  Sizes values;
  for (const WindowAxis& axis : axes) values.push_back(axis.*field);
  return values;
}

Dim Windows::count(size_t axis, const Dim& length) const {
  const WindowAxis& window = axes[axis];
  if (placement == Placement::Same) return ceil_div(length, window.stride);
  if (placement != Placement::Sliding) return window.count == kKeepsLength ? length : window.count;

  const Dim room = length + (window.before + window.after - window.reach());
  Dim all = (rounds_up ? ceil_div(room, window.stride) : floor_div(room, window.stride)) + 1;
  const int64_t overhang = window.after + (rounds_up ? window.stride - 1 : 0);
  if (!drops_outside || overhang < window.reach()) return all;
  const Dim inside = min(all, ceil_div(length + window.before, window.stride));
  return window.after <= window.reach() ? inside : max(all - 1, inside);  // At most one is dropped.
}

Dim Windows::same_padding(size_t axis, const Dim& length) const {
  return max((count(axis, length) - 1) * axes[axis].stride + axes[axis].reach() - length, 0);
}

Shape Windows::plane_of(const Shape& shape) const {
  return operands::axes_between(shape, first_axis, first_axis + axes.size());
}

Shape Windows::with_plane(Shape shape, const Shape& plane) const {
  for (size_t i = 0; i < plane.size(); ++i) shape[first_axis + i] = plane[i];
  return shape;
}

Shape Windows::pooled(const Shape& shape) const {
  Shape plane = plane_of(shape);
  for (size_t i = 0; i < axes.size(); ++i) plane[i] = count(i, plane[i]);
  return with_plane(shape, plane);
}

bool Windows::expect_fit(Call& call, const Shape& shape) const {
  bool fits = true;
  for (size_t i = 0; i < axes.size(); ++i) {
    const WindowAxis& window = axes[i];
    const size_t axis = first_axis + i;
    int64_t least = 1;
    if (placement == Placement::Sliding) {
      least = window.reach() - window.before - window.after - (rounds_up ? window.stride - 1 : 0);
    } else if (placement == Placement::Fractional) {
      least = window.size + window.count - 1;
    }
    if (least > 1) {
      fits &= expect(call, at_most(least, shape[axis]), kFits,
                     "axis {} of {} has the size {}; windows that span {} need at least {}", axis, shape, shape[axis],
                     window.reach(), least);
    } else {
      fits &= expect(call, at_most(1, shape[axis]), kFits, "axis {} of {} is empty; a pooled axis needs at least 1",
                     axis, shape);
    }
  }
  return fits;
}

Attrs Windows::attrs() const {
  Attrs attrs{{"first_axis", static_cast<int64_t>(first_axis)},
              {"placement", kPlacements[static_cast<size_t>(placement)]}};
  for (const Field& field : kFields) {
    const Sizes values = get(field.member);
    const bool is_default = values == Sizes(axes.size(), WindowAxis{}.*field.member);
    if (!is_default || field.member == &WindowAxis::size) attrs.set(field.name, values);
  }
  if (rounds_up) attrs.set("rounds_up", true);
  if (drops_outside) attrs.set("drops_outside", true);
  if (counts_padding) attrs.set("counts_padding", true);
  if (divisor != 0) attrs.set("divisor", divisor);
  return attrs;
}

Windows windows_of(const Attrs& attrs, size_t rank) {
  const size_t count = attrs.integers("window").size();
  const int64_t first = attrs.integer("first_axis");
  if (count < 1 || count > kMostAxes || first < 0 || static_cast<size_t>(first) + count > rank) {
    throw RuleError(kDescription,
                    fmt::format("{} axes from axis {} on are pooled; there must be 1 to {}, within rank {}", count,
                                first, kMostAxes, rank));
  }
  const std::string name = attrs.text("placement", kPlacements[0]);
  const auto* placement = std::find(kPlacements.begin(), kPlacements.end(), name);
  if (placement == kPlacements.end()) {
    throw RuleError(kDescription,
                    fmt::format("placement is {}; it must be sliding, same, adaptive or fractional", excerpt(name)));
  }
  Windows windows{.first_axis = static_cast<size_t>(first),
                  .placement = static_cast<Placement>(placement - kPlacements.begin()),
                  .rounds_up = attrs.flag("rounds_up", false),
                  .drops_outside = attrs.flag("drops_outside", false),
                  .counts_padding = attrs.flag("counts_padding", false),
                  .divisor = attrs.integer("divisor", 0)};
  for (const Field& field : kFields) {
    const Sizes values = attrs.integers(field.name, Sizes(count, WindowAxis{}.*field.member));
    const int64_t least = field.least < 0 && windows.placement == Placement::Fractional ? 1 : field.least;
    const auto is_in_range = [&](int64_t value) { return value >= least && value <= kLargestSetting; };
    if (values.size() != count || !std::all_of(values.begin(), values.end(), is_in_range)) {
      throw RuleError(kDescription, fmt::format("{} is {}; it must be {} integers from {} to {}", field.name,
                                                excerpt(values), count, least, kLargestSetting));
    }
    windows.set(field.member, values);
  }
  return windows;
}

Shape mask_shape(const Windows& windows, const Shape& pooled, bool has_spare_block) {
  const Dim cells = element_count(windows.get(&WindowAxis::size));
  const Dim blocks = ceil_div(element_count(windows.plane_of(pooled)), kMaskLanes);
  if (has_spare_block) return {pooled[0], pooled[1], cells, blocks + 1, kMaskLanes};
  return {pooled[0], pooled[1], cells, blocks * kMaskLanes, 1};
}

WindowGrid::WindowGrid(Windows windows, Sizes plane)
    : windows_(std::move(windows)), plane_(std::move(plane)), plane_size_(element_count(plane_)) {
  for (size_t i = 0; i < plane_.size(); ++i) {
    WindowAxis& axis = windows_.axes[i];
    axis.count = windows_.count(i, plane_[i]).size();
    window_count_ = (Dim(window_count_) * axis.count).size();
    if (windows_.placement == Placement::Same) {
      const int64_t padding = windows_.same_padding(i, plane_[i]).size();
      axis.before = padding / 2;
      axis.after = padding - axis.before;
    } else if (windows_.placement != Placement::Sliding) {
      axis.dilation = 1;
    }
  }
}

int64_t WindowGrid::most_cells() const {
  int64_t cells = 1;
  for (size_t i = 0; i < plane_.size(); ++i) {
    const WindowAxis& axis = windows_.axes[i];
    const bool is_adaptive = windows_.placement == Placement::Adaptive && axis.count > 0;
    cells *= std::min(plane_[i], is_adaptive ? divided_up(plane_[i], axis.count) + 1 : axis.size);
  }
  return cells;
}

WindowSpan WindowGrid::span(size_t axis, int64_t place) const {
  return windows_.placement == Placement::Adaptive ? adaptive_span(windows_.axes[axis].count, plane_[axis], place)
                                                   : sliding_span(windows_.axes[axis], plane_[axis], place);
}

Window WindowGrid::window(int64_t index, std::span<const double> samples, DType sample_type) const {
  Window window;
  int64_t pitch = 1;
  for (size_t i = plane_.size(); i-- > 0;) {
    const WindowAxis& axis = windows_.axes[i];
    const int64_t place = index % axis.count;
    const WindowSpan span = windows_.placement == Placement::Fractional
                                ? fractional_span(axis, plane_[i], place, samples[i], sample_type)
                                : this->span(i, place);
    const int64_t step = span.count > 1 ? axis.dilation * pitch : 1;
    window.sides[kMostAxes - plane_.size() + i] = {span.first * pitch, step, span.count};
    window.divisor *= static_cast<double>(windows_.counts_padding ? span.padded_count : span.count);
    index /= axis.count;
    pitch *= plane_[i];
  }
  if (windows_.divisor != 0) window.divisor = static_cast<double>(windows_.divisor);
  return window;
}

int64_t WindowGrid::cell_position(int64_t index, int64_t cell) const {
  int64_t position = 0;
  int64_t pitch = 1;
  for (size_t i = plane_.size(); i-- > 0;) {
    const WindowAxis& axis = windows_.axes[i];
    const int64_t place = index % axis.count * axis.stride - axis.before + cell % axis.size * axis.dilation;
    if (place < 0 || place >= plane_[i]) return -1;
    position += place * pitch;
    index /= axis.count;
    cell /= axis.size;
    pitch *= plane_[i];
  }
  return position;
}

}  // namespace msconv::pooling
