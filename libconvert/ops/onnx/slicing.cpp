// ONNX's operators that cut, join, repeat, pad or fill.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "libconvert/ops/layers/pad_steps.h"
#include "libconvert/ops/onnx/structure.h"
#include "libconvert/ops/operands.h"

namespace msconv::onnx_ops {
namespace {

using layers::Border;
using layers::Pads;
using operands::expect;
using operands::insist;

const Rule kLengths{"onnx.list.length", Basis::Format, "The lists that an operator takes have an entry for each axis."};
const Rule kNegative{"onnx.size.negative", Basis::Mathematics, "No size, count or part of a split is negative."};
const Rule kSplitTotal{"onnx.split.total", Basis::Mathematics,
                       "Split has a part for each result, and they cover its axis."};
const Rule kZeroStep{"onnx.step.zero", Basis::Mathematics, "The steps of Slice and Range are not 0."};
const Rule kScalar{"onnx.scalar", Basis::Format, "A fill, a bound or a diagonal's number is a single value."};
const Rule kRangeLength{"onnx.range.length", Basis::Mathematics, "Range gives a finite number of elements."};
const Rule kPadWidth{"onnx.pad.width", Basis::Mathematics,
                     "Pad crops no more than an axis holds, and takes a border only from an axis that has elements."};

constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

Shape counts_operand(Builder& b, size_t position, std::string_view role) {
  Shape sizes = sizes_operand(b, position, role);
  for (const Dim& size : sizes) {
    insist(b.call(), !plainly_fails(at_most(0, size)), kNegative, "{} is {}; each must be 0 or more", role, sizes);
  }
  return sizes;
}

Expr scalar_operand(Builder& b, size_t position) {
  const Expr x = b.input(position);
  insist(b.call(), element_count(x.shape()) == 1, kScalar, "input {} is {}; it must have one element", position,
         x.shape());
  return x.rank() == 0 ? x : reshape(x, {});
}

void concat(Builder& b) {
  std::vector<Expr> parts;
  parts.reserve(b.input_count());
  for (size_t i = 0; i < b.input_count(); ++i) parts.push_back(b.input(i));
  const int64_t axis = opset_of(b) < 4 ? b.attrs().integer("axis", 1) : b.attrs().integer("axis");
  b.add_result(b.emit("Concat", parts, {{"axis", static_cast<int64_t>(normalise_axis(axis, parts[0].rank()))}}));
}

// Empty for equal parts.
Shape split_parts(Builder& b, const Dim& length, int64_t count) {
  if (has_open_setting(b, {1})) return open_sizes(b, static_cast<size_t>(count));
  if (b.has_input(1)) return counts_operand(b, 1, "split");
  if (b.attrs().has("split")) return shape_of(b.attrs().integers("split"));
  if (!b.attrs().has("num_outputs")) return {};
  insist(b.call(), b.attrs().integer("num_outputs") == count, kSplitTotal,
         "num_outputs is {}; it must be {}, as listed", b.attrs().integer("num_outputs"), count);
  if (plainly_holds(multiple_of(length, count))) return {};
  Shape parts(static_cast<size_t>(count), ceil_div(length, count));
  parts.back() = length - parts.back() * (count - 1);
  return parts;
}

void split(Builder& b) {
  const Expr x = b.input(0);
  const size_t axis = single_axis(b.attrs(), x.rank());
  const auto count = std::ssize(b.call().node().outputs);
  insist(b.call(), count > 0, kSplitTotal, "no result is listed; there must be one for each part");
  const Shape parts = split_parts(b, x.shape()[axis], count);
  insist(b.call(), parts.empty() || std::ssize(parts) == count, kSplitTotal, "split is {}; it must have {} parts",
         parts, count);
  if (!is_static(parts)) {
    for (const Dim& part : parts) {
      TensorType type = x.type();
      type.shape[axis] = part;
      b.add_result(result_of_type(b, type));
    }
    return;
  }
  Attrs attrs{{"axis", static_cast<int64_t>(axis)}, {"output_num", count}};
  for (const Dim& part : parts)
    insist(b.call(), part.size() >= 0, kNegative, "the parts are {}; each must be 0 or more", parts);
  if (!parts.empty()) attrs.set("size_splits", sizes_of(parts));
  for (const Expr& part : b.emit_many("Split", {x}, std::move(attrs))) b.add_result(part);
}

// A bound whose sign its form does not show is taken to count from the front.
Dim sliced_length(const Dim& length, const Dim& start, const Dim& end, int64_t step) {
  const Dim lowest = step > 0 ? 0 : -1;
  const auto place = [&](const Dim& bound) {
    constexpr int64_t kFar = int64_t{1} << 61;
    if (bound.is_static() && (bound.size() >= kFar || bound.size() <= -kFar))
      return bound.size() > 0 ? length + lowest : lowest;
    if (bound == 0) return bound;
    return is_never_negative(bound * -1) ? max(length + bound, lowest) : min(bound, length + lowest);
  };
  const Dim span = step > 0 ? place(end) - place(start) : place(start) - place(end);
  return ceil_div(is_never_negative(span) ? span : max(span, 0), step > 0 ? step : -std::max(step, -kToTheEnd));
}

void slice(Builder& b) {
  const Expr x = b.input(0);
  Shape shape = x.shape();
  if (has_open_setting(b, {3})) return b.add_result(result_of_type(b, {x.dtype(), open_sizes(b, x.rank())}));
  const bool is_open = has_open_setting(b, {1, 2, 4});
  const auto bounds = [&](size_t position, std::string_view role) {
    if (b.input_count() == 1) return shape_of(b.attrs().integers(role));
    return is_open && b.has_input(position) ? Shape(list_length(b, position)) : sizes_operand(b, position, role);
  };
  const Shape starts = bounds(1, "starts");
  const Shape ends = bounds(2, "ends");
  Sizes leading(starts.size());
  std::iota(leading.begin(), leading.end(), 0);
  const Axes axes = distinct_axes(b, integers_setting(b, 3, "axes").value_or(leading), x.rank());
  const Sizes steps = b.has_input(4) && !is_open ? integers_operand(b, 4, "steps") : Sizes(starts.size(), 1);
  insist(b.call(), ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
         kLengths, "starts, ends, axes and steps have {}, {}, {} and {} entries; they must have equally many",
         starts.size(), ends.size(), axes.size(), steps.size());
  insist(b.call(), std::count(steps.begin(), steps.end(), 0) == 0, kZeroStep, "steps is {}; none may be 0", steps);

  if (is_open || !is_static(starts) || !is_static(ends)) {
    const Shape open = open_sizes(b, is_open ? axes.size() : 0);
    for (size_t i = 0; i < axes.size(); ++i) {
      shape[axes[i]] = is_open ? open[i] : sliced_length(shape[axes[i]], starts[i], ends[i], steps[i]);
    }
    return b.add_result(result_of_type(b, {x.dtype(), shape}));
  }
  Sizes begin(x.rank(), 0);
  Sizes end;
  Sizes strides(x.rank(), 1);
  for (const Dim& length : shape) end.push_back(length.is_static() ? length.size() : kToTheEnd);
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = axes[i];
    const int64_t length = end[axis];
    // Unlike NumPy, ONNX starts a backward slice at the first element if it is told to start before that.
    begin[axis] = std::clamp(starts[i].size(), -length, length);
    end[axis] = std::clamp(ends[i].size(), -length - 1, length);
    strides[axis] = steps[i];
  }
  b.add_result(b.emit("StridedSlice", {x}, {{"begin", begin}, {"end", end}, {"strides", strides}}));
}

void expand_to_listed(Builder& b) {
  const Expr x = b.input(0);
  const size_t rank = std::max(x.rank(), list_length(b, 1));
  if (has_open_setting(b, {1})) return b.add_result(result_of_type(b, {x.dtype(), open_sizes(b, rank)}));
  const Shape shape = operands::broadcast_together(b.call(), x.shape(), counts_operand(b, 1, "shape"));
  if (!b.call().has_failed()) b.add_result(shape == x.shape() ? x : broadcast_to(x, shape));
}

// Opset 1 takes one count and its axis.
Shape tile_repeats(Builder& b, size_t rank) {
  if (!b.has_input(2)) return counts_operand(b, 1, "repeats");
  scalar_operand(b, 1);
  scalar_operand(b, 2);
  Shape repeats(rank, 1);
  repeats[normalise_axis(integers_operand(b, 2, "axis")[0], rank)] = counts_operand(b, 1, "tiles")[0];
  return repeats;
}

void tile(Builder& b) {
  const Expr x = b.input(0);
  if (has_open_setting(b, {1, 2})) return b.add_result(result_of_type(b, {x.dtype(), open_sizes(b, x.rank())}));
  const Shape repeats = tile_repeats(b, x.rank());
  insist(b.call(), repeats.size() == x.rank(), kLengths, "repeats is {}; it must have {} entries", repeats, x.rank());
  if (is_static(repeats)) return b.add_result(b.emit("Tile", {x}, {{"multiples", sizes_of(repeats)}}));
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] * repeats[axis];
  b.add_result(result_of_type(b, {x.dtype(), shape}));
}

Expr pad_with_fill(Builder& b, const Pads& pads) {
  const Expr x = b.input(0);
  // Some exporters write an empty tensor for a fill that they leave out.
  if (!b.has_input(2) || element_count(b.input(2).shape()) == 0) {
    return layers::pad_with_number(x, pads, b.attrs().number("value", 0));
  }
  operands::expect_same_type(b.call(), 2, 0);
  const Expr fill = scalar_operand(b, 2);
  const std::optional<std::vector<double>> known =
      b.call().is_graph_input(2) ? std::nullopt : known_numbers(b.call(), 2);
  const bool is_exact = known && (is_float(x.dtype()) || std::abs(known->front()) < 0x1p53);
  return is_exact ? layers::pad_with_number(x, pads, known->front()) : layers::pad_with_tensor(x, pads, fill);
}

// The border comes from what the crops leave.
Expr pad_with_border(Builder& b, const Pads& pads, const std::string& mode) {
  support_only(b, mode == "reflect" || mode == "edge" || mode == "wrap", "the mode " + mode,
               "use constant, reflect, edge or wrap");
  Pads crops;
  Pads borders;
  for (const auto [before, after] : pads) {
    crops.push_back({std::min<int64_t>(before, 0), std::min<int64_t>(after, 0)});
    borders.push_back({std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)});
  }
  const Expr x = layers::pad_with_number(b.input(0), crops, 0);
  Sizes from_last;
  bool is_spatial =
      mode != "wrap" && is_float(x.dtype()) && x.dtype() != DType::BFloat16 && x.rank() >= 3 && x.rank() <= 5;
  for (size_t axis = x.rank(); axis-- > 0;) {
    const auto [before, after] = borders[axis];
    if (axis >= 2) from_last.insert(from_last.end(), {before, after});
    if (before == 0 && after == 0) continue;
    is_spatial = is_spatial && axis >= 2;
    const Dim length = x.shape()[axis];
    b.require(at_most(1, length), kPadWidth,
              operands::message(b.call(), "axis {} is empty, so it has no border", axis));
    if (mode != "reflect") continue;
    support_only(b, !plainly_fails(at_most(std::max(before, after), length - 1)), "a reflection as wide as its axis",
                 "pad in several steps");
    expect(b.call(), at_most(std::max(before, after), length - 1), kPadWidth,
           "axis {} has size {}; it must exceed its pads", axis, length);
  }
  if (is_spatial && element_count(x.shape()) != 0)
    return b.emit("PadV3", {x}, {{"paddings", from_last}, {"mode", mode}});
  return layers::pad_from_data(x, borders,
                               mode == "reflect" ? Border::Reflect
                               : mode == "edge"  ? Border::Edge
                                                 : Border::Wrap);
}

void pad(Builder& b) {
  const Expr x = b.input(0);
  if (has_open_setting(b, {1, 3})) return b.add_result(result_of_type(b, {x.dtype(), open_sizes(b, x.rank())}));
  const Axes axes =
      b.has_input(3) ? distinct_axes(b, integers_operand(b, 3, "axes"), x.rank()) : axes_between(0, x.rank());
  const Shape widths = b.input_count() > 1
                           ? sizes_operand(b, 1, "pads")
                           : shape_of(b.attrs().integers(b.attrs().has("paddings") ? "paddings" : "pads"));
  insist(b.call(), widths.size() == 2 * axes.size(), kLengths, "pads is {}; it must have {} entries", widths,
         2 * axes.size());
  Shape shape = x.shape();
  Pads pads(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& before = widths[i];
    const Dim& after = widths[i + axes.size()];
    const Dim length = std::exchange(shape[axes[i]], shape[axes[i]] + before + after);
    if (!is_static(widths)) continue;
    pads[axes[i]] = {before.size(), after.size()};
    const Dim cropped = (min(before, 0) + min(after, 0)) * -1;
    if (cropped != 0 && !expect(b.call(), at_most(cropped, length), kPadWidth,
                                "axis {} loses {} elements; it has only {}", axes[i], cropped, length)) {
      return;
    }
  }
  if (!is_static(widths)) return b.add_result(result_of_type(b, {x.dtype(), shape}));
  const std::string mode = b.attrs().text("mode", "constant");
  b.add_result(mode == "constant" ? pad_with_fill(b, pads) : pad_with_border(b, pads, mode));
}

void constant_of_shape(Builder& b) {
  const Tensor fill =
      b.attrs().has("value") ? tensor_of_attribute(*b.attrs().find("value")) : Tensor::zeros(DType::Float32, {});
  insist(b.call(), fill.size() == 1, kScalar, "value is {}; it must have one element", fill.shape());
  const size_t rank = list_length(b, 0);
  if (has_open_setting(b, {0})) return b.add_result(result_of_type(b, {fill.dtype(), open_sizes(b, rank)}));
  b.add_result(broadcast_to(b.constant(fill.reshaped({})), counts_operand(b, 0, "input")));
}

void range_of_integers(Builder& b, Expr start, Expr delta) {
  const Dim step = sizes_operand(b, 2, "delta")[0];
  insist(b.call(), step != 0, kZeroStep, "delta is 0; it must not be");
  const Dim first = sizes_operand(b, 0, "start")[0];
  const Dim steps = floor_div(first - sizes_operand(b, 1, "limit")[0], step) * -1;
  Expr numbers = cast(counting_along(b, is_never_negative(steps) ? steps : max(steps, 0)), start.dtype());
  if (step != 1) numbers = numbers * delta;
  b.add_result(first == 0 ? numbers : numbers + start);
}

// A running sum, as the standard defines it. Its radius covers start + i * delta too.
void range_of_floats(Builder& b, Expr start, Expr delta) {
  const double step = numbers_operand(b, 2, "delta")[0];
  insist(b.call(), step != 0, kZeroStep, "delta is 0; it must not be");
  const std::vector span{numbers_operand(b, 1, "limit")[0] - numbers_operand(b, 0, "start")[0]};
  const double steps = std::ceil(Tensor::from_doubles(start.dtype(), {}, span).number(0) / step);
  insist(b.call(), steps < 0x1p62, kRangeLength, "it would take {} steps; the count must be finite and below 2^62",
         steps);
  const auto count = static_cast<int64_t>(std::max(steps, 0.0));
  if (count <= 1) return b.add_result(broadcast_to(start, {count}));
  const Expr terms = b.emit("Concat", {reshape(start, {1}), broadcast_to(delta, {count - 1})}, {{"axis", 0}});
  b.add_result(b.emit("CumSum", {terms}, {{"axis", 0}}));
}

void range(Builder& b) {
  const DType dtype = operands::shared_type(b.call(), operands::kReals, 0, 3);
  if (b.call().has_failed()) return;
  const Expr start = scalar_operand(b, 0);
  scalar_operand(b, 1);
  const Expr delta = scalar_operand(b, 2);
  if (has_open_setting(b, {0, 1, 2})) return b.add_result(result_of_type(b, {dtype, open_sizes(b, 1)}));
  (is_float(dtype) ? range_of_floats : range_of_integers)(b, start, delta);
}

// For each cell of the last two axes, how far it lies above the main diagonal.
Expr diagonal_numbers(Expr x) {
  const Shape shape = x.shape();
  const Expr columns = counting_along(x.builder(), shape.back(), 1, 2);
  return columns - counting_along(x.builder(), shape[shape.size() - 2], 0, 2);
}

void eye_like(Builder& b) {
  operands::insist_on_rank(b.call(), 0, 2, 2);
  const Expr is_on = is_equal(diagonal_numbers(b.input(0)), scalar(b, b.attrs().integer("k", 0)));
  b.add_result(cast(is_on, b.attrs().has("dtype") ? dtype_attribute(b, "dtype") : b.input(0).dtype()));
}

void trilu(Builder& b) {
  operands::insist_on_rank(b.call(), 0, 2, Arity::kAny);
  const Expr x = b.input(0);
  const Expr k = b.has_input(1) ? scalar_operand(b, 1) : scalar(b, 0);
  const Expr diagonal = diagonal_numbers(x);
  b.add_result(select(flag(b, "upper", true) ? diagonal >= k : diagonal <= k, x, scalar(b, 0, x.dtype())));
}

const OpFamily kSlicing{
    "ONNX shapes",
    {
        composite("onnx.Concat", {1, Arity::kAny}, concat, "Joins the operands along the axis."),
        composite("onnx.Split", {1, 2}, split, "Cuts the axis into the parts listed, or into equal ones."),
        composite("onnx.Slice", {1, 5}, slice, "Takes a range with a step along each axis listed."),
        composite("onnx.Expand", 2, expand_to_listed, "Broadcasts the input against a shape."),
        composite("onnx.Tile", {2, 3}, tile, "Repeats the input along each axis."),
        composite("onnx.Pad", {1, 4}, pad,
                  "Pads with a fill, a reflection, the edge or the other end. A negative width crops."),
        composite("onnx.ConstantOfShape", 1, constant_of_shape, "A value, repeated to the shape."),
        composite("onnx.Range", 3, range, "The numbers from start up to limit, delta apart."),
        composite("onnx.EyeLike", 1, eye_like, "Ones on a diagonal of a matrix of the input's shape."),
        composite("onnx.Trilu", {1, 2}, trilu, "Keeps the upper or the lower triangle of each matrix."),
    }};

}  // namespace
}  // namespace msconv::onnx_ops
