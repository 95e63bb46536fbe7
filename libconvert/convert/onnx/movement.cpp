// Operators that move or pick elements.
#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "libconvert/convert/onnx/rules.h"
#include "libconvert/ops/geometry.h"

namespace msconv::to_onnx {
namespace {

constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

void reshape_rule(Builder& b) {
  const Expr x = b.input(0);
  const Shape shape = result_type(b).shape;
  if (shape == x.shape()) return b.add_result(node("Identity", {x}));
  Attrs attrs;
  if (std::find(shape.begin(), shape.end(), Dim(0)) != shape.end()) attrs.set("allowzero", 1);
  b.add_result(node("Reshape", {x, shape_operand(x, shape, true)}, std::move(attrs)));
}

// Expand keeps an axis for which it is given 1.
void broadcast(Builder& b) {
  const Expr x = b.input(0);
  Shape shape = result_type(b).shape;
  const Shape own = x.shape();
  for (size_t back = 1; back <= std::min(own.size(), shape.size()); ++back) {
    if (own[own.size() - back] != 1) shape[shape.size() - back] = 1;
  }
  b.add_result(node("Expand", {x, shape_operand(x, shape, false)}));
}

void transpose(Builder& b) {
  const Expr x = b.input(0);
  b.add_result(x.rank() == 0 ? x : node("Transpose", {x}, {{"perm", as_sizes(permutation(b.attrs(), x.rank()))}}));
}

void tile(Builder& b) {
  const Expr x = b.input(0);
  const Sizes multiples = tile_multiples(b.attrs(), x.rank());
  Shape shape = x.shape();
  shape.insert(shape.begin(), multiples.size() - x.rank(), 1);
  b.add_result(node("Tile", {reshape(x, shape), integers_constant(b, multiples)}));
}

void concatenate(Builder& b) {
  std::vector<Expr> parts;
  parts.reserve(b.input_count());
  for (size_t i = 0; i < b.input_count(); ++i) parts.push_back(b.input(i));
  b.add_result(node("Concat", parts, {{"axis", single_axis(b.attrs(), parts[0].rank())}}));
}

void split(Builder& b) {
  const Expr x = b.input(0);
  const size_t axis = single_axis(b.attrs(), x.rank());
  const Attrs& attrs = b.attrs();
  const size_t implied =
      attrs.has("size_splits") ? attrs.integers("size_splits").size() : b.call().node().outputs.size();
  const auto count =
      static_cast<size_t>(attrs.integer("output_num", attrs.integer("num_split", static_cast<int64_t>(implied))));
  std::vector<Expr> inputs{x};
  if (attrs.has("size_splits")) {
    Sizes sizes;
    for (const Dim& size : split_sizes(attrs, x.shape()[axis], count)) sizes.push_back(b.size(size));
    inputs.push_back(integers_constant(b, sizes));
  }
  for (const Expr part : b.emit_many("onnx.Split", inputs, {{"axis", axis}}, count)) b.add_result(part);
}

// A place on an axis, counted from its end if it depends on a dynamic length.
int64_t place(Builder& b, const Dim& index, const Dim& length, int64_t step) {
  if (index.is_static()) return index.size() < 0 ? -kToTheEnd : index.size();
  const int64_t from_end = b.size(index - length);
  return from_end >= 0 && step > 0 ? kToTheEnd : from_end;
}

// Bounds that are plain numbers mean in Slice what they do here, and so suit dynamic sizes too.
bool slices_as_written(Builder& b) {
  const Attrs& attrs = b.attrs();
  if (attrs.integer("ellipsis_mask", 0) != 0 || attrs.integer("new_axis_mask", 0) != 0) return false;
  Sizes starts = attrs.integers("begin");
  Sizes ends = attrs.integers("end");
  Sizes steps = attrs.integers("strides", Sizes(starts.size(), 1));
  if (starts.empty() || starts.size() > 63) return false;
  for (size_t i = 0; i < starts.size(); ++i) {
    const auto has = [&](std::string_view mask) { return ((attrs.integer(mask, 0) >> i) & 1) != 0; };
    if (has("shrink_axis_mask")) {
      ends[i] = starts[i] == -1 ? kToTheEnd : starts[i] + 1;
      steps[i] = 1;
      continue;
    }
    if (has("begin_mask")) starts[i] = steps[i] > 0 ? 0 : -1;
    if (has("end_mask")) ends[i] = steps[i] > 0 ? kToTheEnd : -kToTheEnd;
  }
  const Expr axes = integers_constant(b, as_sizes(axes_between(0, starts.size())));
  b.add_result(node("Slice", {b.input(0), integers_constant(b, starts), integers_constant(b, ends), axes,
                              integers_constant(b, steps)}));
  return true;
}

void slice(Builder& b) {
  const Expr x = b.input(0);
  const Shape shape = x.shape();
  if (!is_static(shape) && slices_as_written(b)) return;
  const SlicePlan plan = plan_slice(b.attrs(), shape);
  Sizes starts;
  Sizes ends;
  Sizes axes;
  Sizes steps;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto& [begin, step, count] = plan.axes[axis];
    if (step == 1 && count == shape[axis]) continue;
    const int64_t taken = count == 0 || count == 1 ? 1 : step;
    starts.push_back(count == 0 ? 0 : place(b, begin, shape[axis], taken));
    ends.push_back(count == 0 ? 0 : place(b, begin + (count - 1) * taken + (taken > 0 ? 1 : -1), shape[axis], taken));
    axes.push_back(static_cast<int64_t>(axis));
    steps.push_back(taken);
  }
  b.add_result(axes.empty() ? x
                            : node("Slice", {x, integers_constant(b, starts), integers_constant(b, ends),
                                             integers_constant(b, axes), integers_constant(b, steps)}));
}

void pad(Builder& b) {
  const Expr x = b.input(0);
  Sizes widths = b.attrs().integers("head");
  for (const int64_t width : b.attrs().integers("tail")) widths.push_back(width);
  if (widths.empty()) return b.add_result(x);
  b.add_result(node("Pad", {x, integers_constant(b, widths), scalar(b, b.attrs().number("pad_val", 0), x.dtype())}));
}

void gather(Builder& b) {
  const auto [data, indices] = b.inputs<2>();
  const Expr wide = indices.dtype() == DType::Int32 ? indices : cast(indices, DType::Int64);
  b.add_result(node("Gather", {data, wide}, {{"axis", single_axis(b.attrs(), data.rank())}}));
}

void gather_coordinates(Builder& b) { b.add_result(node("GatherND", {b.input(0), cast(b.input(1), DType::Int64)})); }

void scatter(Builder& b, std::string_view reduction) {
  auto [data, indices, updates] = b.inputs<3>();
  if (indices.rank() == 1) indices = reshape(indices, {indices.shape()[0], 1});
  b.add_result(node("ScatterND", {data, cast(indices, DType::Int64), updates}, {{"reduction", reduction}}));
}

}  // namespace

Expr shape_operand(Expr x, const Shape& shape, bool may_leave_one) {
  Builder& b = x.builder();
  const auto dynamic = std::count_if(shape.begin(), shape.end(), [](const Dim& size) { return !size.is_static(); });
  const Shape own = x.shape();
  std::vector<Expr> parts;
  Sizes numbers;
  const auto flush = [&] {
    if (!numbers.empty()) parts.push_back(integers_constant(b, std::exchange(numbers, {})));
  };
  for (const Dim& size : shape) {
    const int64_t axis = std::find(own.begin(), own.end(), size) - own.begin();
    if (size.is_static()) {
      numbers.push_back(size.size());
    } else if (may_leave_one && (dynamic == 1 || axis == std::ssize(own))) {
      numbers.push_back(-1);
      may_leave_one = false;
    } else if (axis < std::ssize(own)) {
      flush();
      parts.push_back(node("Shape", {x}, {{"start", axis}, {"end", axis + 1}}));
    } else {
      decline(
          fmt::format("its result {} has the dynamic size {}, which its operand {} does not give; fix the sizes with "
                      "--shape or --dim",
                      to_string(shape), size.to_string(), to_string(own)));
    }
  }
  if (parts.empty()) return integers_constant(b, numbers);
  flush();
  return parts.size() == 1 ? parts[0] : node("Concat", parts, {{"axis", 0}});
}

Rules movement_rules() {
  return {
      {"BroadcastTo", broadcast},
      {"Concat", concatenate},
      {"Gather", gather},
      {"GatherNd", gather_coordinates},
      {"PadAkg", pad},
      {"Reshape", reshape_rule},
      {"Split", split},
      {"StridedSlice", slice},
      {"TensorScatterAdd", [](Builder& b) { scatter(b, "add"); }},
      {"TensorScatterMul", [](Builder& b) { scatter(b, "mul"); }},
      {"TensorScatterUpdate", [](Builder& b) { scatter(b, "none"); }},
      {"TensorShape", [](Builder& b) { b.add_result(node("Shape", {b.input(0)})); }},
      {"Tile", tile},
      {"Transpose", transpose},
  };
}

}  // namespace msconv::to_onnx
