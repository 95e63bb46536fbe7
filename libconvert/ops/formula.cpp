#include "libconvert/ops/formula.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "libconvert/ops/preconditions.h"

namespace msconv {
namespace {

const Rule kTileShape{"composite.fractal-nz.shape", Basis::Format, "A FRACTAL_NZ operand has rank 4 or more."};
const Rule kWriteTarget{"composite.write.not-an-input", Basis::Format, "A composite overwrites only kernel inputs."};
const Rule kTiledAxes{"expand.fractal-nz.axes", Basis::Release,
                      "An expander reduces exactly one of the two tiled axes of a FRACTAL_NZ operand."};

bool contains(const Axes& axes, size_t axis) { return std::binary_search(axes.begin(), axes.end(), axis); }

// Logical [..., M, N] is stored as [..., N/16, M/16, 16, 16].
Axes tiled_axes(const Axes& logical, size_t logical_rank) {
  Axes stored;
  for (const size_t axis : logical) {
    if (axis + 1 == logical_rank) {
      stored.insert(stored.end(), {axis - 1, axis + 2});
    } else if (axis + 2 == logical_rank) {
      stored.insert(stored.end(), {axis + 1, axis + 2});
    } else {
      stored.push_back(axis);
    }
  }
  std::sort(stored.begin(), stored.end());
  return stored;
}

// Steps write a scalar as [1], as kernels do. While the results of an operator file are inferred it is [] instead.
// They count as declared from then on, so this adds no step to an expansion.
Expr as_scalar(Expr x) {
  const Call& call = x.builder().call();
  if (call.graph().is_model()) return x.rank() == 0 ? x : reshape(x, {}, x.type().layout);
  return call.graph().is_single_op && call.declared(0) == nullptr ? reshape(x, {}, x.type().layout) : x;
}

void require_writable(Expr target, Expr value) {
  Builder& b = target.builder();
  const std::string& name = b.steps().values[target.id()].name;
  b.require(b.is_kernel_input(target), kWriteTarget,
            fmt::format("{} overwrites {}, which is not an input of the kernel", b.call().node().op, to_text(name)));
  require_shape(value, target.shape(), fmt::format("the new value of {}", to_text(name)));
}

}  // namespace

Expr elementwise(std::string_view op, const std::vector<Operand>& operands, Attrs attrs) {
  // The last tensor, because Select's first is its condition.
  const auto is_tensor = [](const Operand& operand) { return operand.tensor.has_value(); };
  const Expr model = *std::find_if(operands.rbegin(), operands.rend(), is_tensor)->tensor;
  Builder& b = model.builder();
  std::vector<Expr> inputs;
  for (const Operand& operand : operands) {
    inputs.push_back(operand.tensor ? *operand.tensor : b.constant(operand.number, model.dtype()));
    expect_layout(inputs.back(), {kDefaultLayout, kNchw, kNhwc, kFractalNz});
  }
  const Expr result = b.emit(op, inputs, std::move(attrs));
  const auto has_axes = [](const Operand& operand) { return operand.tensor && operand.tensor->rank() > 0; };
  return result.rank() == 0 || std::any_of(operands.begin(), operands.end(), has_axes) ? result : as_scalar(result);
}

Expr cast(Expr x, DType dtype) {
  return x.dtype() == dtype ? x : elementwise("Cast", {x}, {{"dst_type", name_of(dtype)}});
}

Expr reshape(Expr x, const Shape& shape, std::string_view layout) {
  return x.builder().emit_declared("Reshape", {x}, shape_attribute(shape), {x.dtype(), shape, std::string(layout)});
}

Expr broadcast_to(Expr x, const Shape& shape, std::string_view layout) {
  Builder& b = x.builder();
  for (const Dim& dim : shape) b.size(dim);  // No operand would say what a symbolic size is.
  return b.emit_declared("BroadcastTo", {x}, shape_attribute(shape), {x.dtype(), shape, std::string(layout)});
}

Axes axes_between(size_t first, size_t end) {
  Axes axes(end - std::min(first, end));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Dim count_along(const Shape& shape, const Axes& axes) {
  Dim count = 1;
  for (const size_t axis : axes) count = count * shape.at(axis);
  return count;
}

Shape with_ones_at(Shape shape, const Axes& axes) {
  for (const size_t axis : axes) shape.at(axis) = 1;
  return shape;
}

Shape without_axes(const Shape& shape, const Axes& axes) {
  Shape kept;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!contains(axes, axis)) kept.push_back(shape[axis]);
  }
  return kept;
}

Expr reduce(std::string_view op, Expr x, const Axes& axes, Reduced reduced, Attrs attrs) {
  if (axes.empty()) return x;
  attrs.set("axis", Sizes(axes.begin(), axes.end()));
  attrs.set("keep_dims", reduced == Reduced::Kept);
  const Expr result = x.builder().emit(op, {x}, std::move(attrs));
  return reduced == Reduced::Dropped && axes.size() == x.rank() ? as_scalar(result) : result;
}

size_t channel_axis(Expr x) {
  require_rank_at_least(x, 2);
  const Attrs& attrs = x.builder().attrs();
  const std::string format = attrs.text("data_format", attrs.text("format", kNchw));
  const std::string layout = x.type().layout;
  const auto ends_in_channels = [](std::string_view name) { return name == kNhwc || name == "NDHWC"; };
  return ends_in_channels(layout) || (layout != kNchw && ends_in_channels(format)) ? x.rank() - 1 : 1;
}

Axes axes_except(size_t kept, size_t rank) {
  Axes axes = axes_between(0, rank);
  std::erase(axes, kept);
  return axes;
}

Expr along_channels(Expr vector, Expr x, size_t channel) {
  if (channel + 1 == x.rank()) return vector;
  Shape shape(x.rank() - channel, 1);
  shape[0] = element_count(vector.shape());
  return reshape(vector, shape);
}

Shape logical_shape(const TensorType& type) {
  if (!type.is_tiled()) return type.shape;
  const Shape& stored = type.shape;
  if (stored.size() < 4) {
    throw RuleError(kTileShape, fmt::format("an operand is {}; that layout needs rank 4 or more", to_string(type)));
  }
  const size_t batch = stored.size() - 4;
  Shape shape(stored.begin(), stored.end() - 4);
  shape.push_back(stored[batch + 1] * stored[batch + 2]);
  shape.push_back(stored[batch] * stored[batch + 3]);
  return shape;
}

Expr reduce_logical(std::string_view op, Expr x, const Axes& axes, Attrs attrs) {
  if (!x.type().is_tiled()) return reduce(op, x, axes, Reduced::Kept, std::move(attrs));
  const Shape shape = logical_shape(x.type());
  const Expr reduced = reduce(op, x, tiled_axes(axes, shape.size()), Reduced::Kept, std::move(attrs));
  const bool is_row_or_column = contains(axes, shape.size() - 1) != contains(axes, shape.size() - 2);
  x.builder().decline_unless(is_row_or_column, kTiledAxes,
                             fmt::format("it reduces the axes {} of the FRACTAL_NZ tensor {}; exactly one of the last "
                                         "two must be among them",
                                         to_string(Sizes(axes.begin(), axes.end())), to_string(shape)));
  return is_row_or_column ? reshape(reduced, with_ones_at(shape, axes)) : reshape(reduced, reduced.shape(), kFractalNz);
}

Expr assign(Expr target, Expr value) {
  require_writable(target, value);
  return elementwise("Assign", {target, value});
}

Expr inplace_assign(Expr target, Expr value, Expr passed_on) {
  require_writable(target, value);
  return elementwise("InplaceAssign", {target, value, passed_on}, {{"fake_output", true}});
}

}  // namespace msconv
