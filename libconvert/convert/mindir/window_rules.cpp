// Rewrites convolutions and poolings into MindSpore's: two axes of NCHW data, and poolings with no padding but `same`.
#include <algorithm>
#include <limits>

#include "libconvert/convert/mindir/forms.h"
#include "libconvert/ops/convolution.h"
#include "libconvert/ops/models/arguments.h"
#include "libconvert/ops/operands.h"
#include "libconvert/ops/permute.h"
#include "libconvert/ops/pooling/windows.h"

namespace msconv::to_mindir {
namespace {

using models::sliced;
using models::with_axis_at;
using pooling::Placement;
using pooling::WindowAxis;
using pooling::Windows;

constexpr int64_t kMostSlices = 1024;

Expr padded(Expr x, const Sizes& head, const Sizes& tail, double fill) {
  if (head == Sizes(head.size()) && tail == head) return x;
  return x.builder().emit("PadAkg", {x}, {{"head", head}, {"tail", tail}, {"pad_val", fill}});
}

Expr concatenated(const std::vector<Expr>& parts, size_t axis) {
  return parts.size() == 1 ? parts[0]
                           : parts[0].builder().emit("Concat", parts, {{"axis", static_cast<int64_t>(axis)}});
}

// Convolutions.

// Takes the bias out, or makes one axis two. Returns false if the call needs neither.
bool simplifies(Builder& b, std::string_view op, Convolution geometry) {
  const auto [x, weights] = b.inputs<2>();
  if (b.input_count() > 2) {
    const Expr y = b.emit(op, {x, weights}, b.attrs());
    b.add_result(b.has_input(2) ? b.emit("BiasAdd", {y, b.input(2)}) : y);
    return true;
  }
  if (x.rank() != 3) return false;
  geometry.axes.insert(geometry.axes.begin(), {1, 1, 0, 0});
  if (!geometry.output_padding.empty()) geometry.output_padding.insert(geometry.output_padding.begin(), 0);
  const Expr y = b.emit(op, {with_axis_at(x, 2), with_axis_at(weights, 2)}, attributes_of(geometry));
  b.add_result(b.emit("Squeeze", {y}, {{"axis", 2}}));
  return true;
}

// Each group on its own.
Expr by_groups(Builder& b, std::string_view op, Convolution geometry) {
  const auto [x, weights] = b.inputs<2>();
  const int64_t groups = std::exchange(geometry.groups, 1);
  if (groups > kMostSlices) decline("it has over 1024 groups, and MindSpore's kernel has none; use fewer");
  const auto part = [&](Expr whole, size_t axis, int64_t group) {
    const int64_t size = b.size(whole.shape()[axis]) / groups;
    return sliced(whole, axis, group * size, (group + 1) * size);
  };
  std::vector<Expr> parts;
  parts.reserve(static_cast<size_t>(groups));
  for (int64_t group = 0; group < groups; ++group) {
    parts.push_back(b.emit(op, {part(x, 1, group), part(weights, 0, group)}, attributes_of(geometry)));
  }
  return concatenated(parts, 1);
}

void convolution(Builder& b) {
  const Convolution geometry = convolution_of(b.attrs(), b.input(0).rank() - 2);
  if (!has_kernel("Conv", b.input(0).dtype()) || simplifies(b, "Conv", geometry)) return;
  for (const Dim& size : b.input(1).shape()) b.size(size);
  b.add_result(by_groups(b, "Conv", geometry));
}

// By its definition: zeros go between the elements, and the mirrored weights slide over them.
void transposed_convolution(Builder& b) {
  auto [x, weights] = b.inputs<2>();
  const Convolution geometry = transposed_convolution_of(b.attrs(), x.rank() - 2);
  if (!has_kernel("ConvTranspose", x.dtype()) || simplifies(b, "ConvTranspose", geometry)) return;
  Convolution forward{.groups = geometry.groups};
  for (size_t i = 0; i < geometry.axes.size(); ++i) {
    const size_t at = i + 2;
    const ConvAxis& axis = geometry.axes[i];
    Shape shape = x.shape();
    shape[at] = shape[at] * axis.stride;
    Sizes gaps(x.rank() + 1);
    gaps[at + 1] = axis.stride - 1;
    if (axis.stride > 1) x = reshape(padded(with_axis_at(x, at + 1), Sizes(gaps.size()), gaps, 0), shape);
    const int64_t reach = b.size(window_span(weights.shape()[at], axis)) - 1;
    const int64_t before = (Dim(reach) - axis.pad_before).size();
    const int64_t after = (Dim(reach) - axis.pad_after + geometry.output_padding[i] - (axis.stride - 1)).size();
    constexpr int64_t kFar = std::numeric_limits<int64_t>::max();
    if (before < 0 || after < 0) x = sliced(x, at, std::max<int64_t>(-before, 0), after < 0 ? after : kFar);
    forward.axes.push_back({1, axis.dilation, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)});
    weights = sliced(weights, at, -1, -kFar, -1);
  }
  Shape grouped = weights.shape();
  Shape swapped = grouped;
  grouped[0] = swapped[1] = floor_div(grouped[0], geometry.groups);
  swapped[0] = grouped[1] * geometry.groups;
  grouped.insert(grouped.begin(), geometry.groups);
  weights = reshape(swap_axes(reshape(weights, grouped), 1, 2), swapped);
  b.add_result(b.emit("Conv", {x, weights}, attributes_of(forward)));
}

// Poolings.

// The same windows, over a tensor that holds their padding and overhang.
Expr with_explicit_padding(Expr x, Windows& windows, double fill) {
  Builder& b = x.builder();
  const Windows given = windows;
  Sizes head(x.rank());
  Sizes tail(x.rank());
  for (size_t i = 0; i < given.axes.size(); ++i) {
    const size_t at = given.first_axis + i;
    const Dim length = x.shape()[at];
    WindowAxis& axis = windows.axes[i];
    head[at] = given.placement == Placement::Same ? b.size(given.same_padding(i, length)) / 2 : axis.before;
    const Dim end = (given.count(i, length) - 1) * axis.stride + axis.reach() - head[at] - length;
    const bool is_as_given = given.placement == Placement::Sliding && !given.rounds_up && !given.drops_outside;
    tail[at] = is_as_given ? axis.after : std::max<int64_t>(b.size(end), 0);
    axis.before = axis.after = 0;
  }
  windows = {.first_axis = given.first_axis, .axes = windows.axes};
  return padded(x, head, tail, fill);
}

// Windows with no padding. Where MindSpore's operator does not fit, each axis is pooled by combining its slices.
Expr pooled(Expr x, const Windows& windows, bool is_mean) {
  Builder& b = x.builder();
  const std::string_view op = is_mean ? "PoolMean" : "PoolMax";
  const size_t count = windows.axes.size();
  if (has_kernel(op, x.dtype()) && windows.get(&WindowAxis::dilation) == Sizes(count, 1)) {
    if (x.rank() == 4 && count == 2 && windows.first_axis == 2) return b.emit(op, {x}, windows.attrs());
    if (x.rank() == 3 && count == 1 && windows.first_axis == 2) {
      const Windows image{.first_axis = 2, .axes = {{}, windows.axes[0]}};
      return b.emit("Squeeze", {b.emit(op, {with_axis_at(x, 2)}, image.attrs())}, {{"axis", 2}});
    }
  }
  for (size_t i = 0; i < count; ++i) {
    const size_t at = windows.first_axis + i;
    const WindowAxis& axis = windows.axes[i];
    if (axis.size > kMostSlices) decline("its window is over 1024 long and not on two axes of NCHW data; split it");
    const int64_t span = (b.size(windows.count(i, x.shape()[at])) - 1) * axis.stride + 1;
    Expr total = sliced(x, at, 0, span, axis.stride);
    for (int64_t tap = 1; tap < axis.size; ++tap) {
      const Expr next = sliced(x, at, tap * axis.dilation, tap * axis.dilation + span, axis.stride);
      total = is_mean ? total + next : maximum(total, next);
    }
    x = is_mean && axis.size > 1 ? total / static_cast<double>(axis.size) : total;
  }
  return x;
}

Expr adaptively_pooled(Expr x, const Windows& windows, bool is_mean) {
  Builder& b = x.builder();
  const std::string_view op = is_mean ? "ReduceMean" : "ReduceMax";
  const size_t first = windows.first_axis;
  if (windows.get(&WindowAxis::count) == Sizes(windows.axes.size(), 1)) {
    return reduce(op, x, axes_between(first, first + windows.axes.size()), Reduced::Kept);
  }
  for (size_t i = 0; i < windows.axes.size(); ++i) {
    const size_t at = first + i;
    const int64_t length = b.size(x.shape()[at]);
    const int64_t count = windows.count(i, length).size();
    if (count > 0 && length % count == 0) {
      Shape shape = x.shape();
      shape[at] = length / count;
      shape.insert(shape.begin() + static_cast<ptrdiff_t>(at), count);
      x = reduce(op, reshape(x, shape), {at + 1}, Reduced::Dropped);
      continue;
    }
    if (count == 0 || count > kMostSlices) decline("it has no uneven windows, or over 1024; use a size that divides");
    std::vector<Expr> parts;
    parts.reserve(static_cast<size_t>(count));
    for (int64_t k = 0; k < count; ++k) {
      const Expr window =
          sliced(x, at, floor_div(Dim(length) * k, count).size(), ceil_div(Dim(length) * (k + 1), count).size());
      parts.push_back(reduce(op, window, {at}, Reduced::Kept));
    }
    x = concatenated(parts, at);
  }
  return x;
}

// The means over padded zeros divide by the whole window, and this corrects that where the divisor is another.
Expr with_own_divisors(Expr means, Expr x, const Windows& windows) {
  Builder& b = x.builder();
  const auto cells = static_cast<double>(element_count(windows.get(&WindowAxis::size)));
  if (windows.divisor != 0) return means * (cells / static_cast<double>(windows.divisor));
  if (windows.counts_padding && !windows.rounds_up) return means;
  Sizes plane;
  for (const Dim& length : windows.plane_of(x.shape())) plane.push_back(b.size(length));
  const pooling::WindowGrid grid(windows, plane);
  Sizes shape = sizes_of(windows.plane_of(means.shape()));
  shape.resize(x.rank() - windows.first_axis, 1);
  Tensor divisors = Tensor::uninitialised(DType::Float32, shape);
  bool are_whole = true;
  for (int64_t i = 0; i < divisors.size(); ++i) {
    divisors.set_number(i, grid.window(i).divisor);
    are_whole = are_whole && divisors.number(i) == cells;
  }
  return are_whole ? means : means * cells / cast(b.constant(divisors), means.dtype());
}

// MindSpore's `same` needs no padded copy.
bool pads_as_same(Windows windows, const Shape& shape) {
  const Windows given = windows;
  windows.placement = Placement::Same;
  const Shape plane = given.plane_of(shape);
  for (size_t i = 0; i < plane.size(); ++i) {
    const Dim total = windows.same_padding(i, plane[i]);
    if (floor_div(total, 2) != given.axes[i].before || total != given.axes[i].before + given.axes[i].after ||
        given.axes[i].dilation != 1 || given.count(i, plane[i]) != ceil_div(plane[i], given.axes[i].stride)) {
      return false;
    }
  }
  return shape.size() == 4 && given.first_axis == 2 && plane.size() == 2 && given.placement == Placement::Sliding &&
         !given.counts_padding && given.divisor == 0;
}

template <bool kIsMean>
void pool(Builder& b) {
  // Widened once, so that the lowest value which pads it is not wrapped.
  const bool is_narrow = is_integer(b.input(0).dtype()) && size_of(b.input(0).dtype()) < 4;
  const Expr x = is_narrow ? cast(b.input(0), DType::Int32) : b.input(0);
  const std::string_view op = kIsMean ? "PoolMean" : "PoolMax";
  const Windows windows = pooling::windows_of(b.attrs(), x.rank());
  if (windows.placement == Placement::Fractional) {
    decline("its windows are drawn from samples; use an adaptive pooling in the source");
  }
  if (windows.placement == Placement::Adaptive) return b.add_result(adaptively_pooled(x, windows, kIsMean));
  if (has_kernel(op, x.dtype()) && pads_as_same(windows, x.shape())) {
    Windows same{.first_axis = windows.first_axis, .axes = windows.axes, .placement = Placement::Same};
    for (WindowAxis& axis : same.axes) axis.before = axis.after = 0;
    return b.add_result(b.emit(op, {x}, same.attrs()));
  }
  Windows plain = windows;
  const Expr data = with_explicit_padding(x, plain, kIsMean ? 0 : -std::numeric_limits<double>::infinity());
  const Expr y = pooled(data, plain, kIsMean);
  b.add_result(kIsMean && (data.id() != x.id() || windows.divisor != 0) ? with_own_divisors(y, x, windows) : y);
}

}  // namespace

Rules window_rules() {
  return {{"Conv", convolution},
          {"ConvTranspose", transposed_convolution},
          {"PoolMax", pool<false>},
          {"PoolMean", pool<true>}};
}

}  // namespace msconv::to_mindir
