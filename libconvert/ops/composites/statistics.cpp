// Composites built around a reduction: means, norms, counts and extremes.
#include <fmt/core.h>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/preconditions.h"

namespace msconv {
namespace {

const Rule kCountOverflows{"reduce-mean.count.overflow", Basis::Release,
                           "ReduceMean holds its count in the input's type, where it must be finite."};

constexpr int64_t kFloat16Overflow = 65520;  // The least integer that rounds to infinity.

Reduced as_asked(const Builder& b, bool keeps_by_default = false) {
  return b.attrs().flag("keep_dims", keeps_by_default) ? Reduced::Kept : Reduced::Dropped;
}

void reduce_mean(Builder& b) {
  const Expr x = b.input(0);
  refuse_blocked_layout(x);
  expect_default_layouts(b);
  expect_attrs(b, {"axis", "keep_dims"});
  const Axes axes = reduced_axes(b.attrs(), x.rank());
  const int64_t count = b.size(count_along(x.shape(), axes));
  if (x.dtype() == DType::Float16 && count >= kFloat16Overflow) {
    b.call().warn(kCountOverflows, fmt::format("the expansion of ReduceMean divides by {} in float16, which ends at "
                                               "65504, so the mean is 0 or NaN; cast the input to float32",
                                               count));
  }
  b.add_result(sum(x, axes, as_asked(b)) / static_cast<double>(count));
}

void square_sum_all(Builder& b) {
  for (const Expr x : b.inputs<2>()) b.add_result(sum_all(square(x)));
}

void square_sum(Builder& b) {
  const Expr x = b.input(0);
  expect_layout(x, {kDefaultLayout, kFractalNz});
  expect_attrs(b, {"axis"});
  const Shape shape = logical_shape(x.type());
  const Axes axes = reduced_axes(b.attrs(), shape.size());
  const bool is_tiled = x.type().is_tiled();
  const Reduced reduced = as_asked(b, is_tiled);
  expect_that(b, !takes_axis_0_as_all(b, shape.size()), "the expander takes the axis 0 as all axes; write [0]");
  expect_that(b, is_tiled == (reduced == Reduced::Kept),
              "keep_dims must be true for a FRACTAL_NZ operand, and false for a plain one");
  if (!is_tiled || axes.empty() || axes.back() + 2 < shape.size()) {
    refuse_blocked_layout(x);
    return b.add_result(sum(square(x), axes, reduced));
  }
  const Expr total = reduce_logical("ReduceSum", square(x), axes);
  const Shape wanted = reduced == Reduced::Kept ? with_ones_at(shape, axes) : without_axes(shape, axes);
  b.add_result(total.shape() == wanted ? total : reshape(total, wanted));
}

// The root is never taken of what lies at or below the floor.
Expr shielded_sqrt(Expr x, const Operand& floor, const Operand& shield) {
  const Expr is_above = x > floor;
  return select(is_above, sqrt(select(is_above, x, shield)), x);
}

void clip_by_norm_no_div_sum(Builder& b) {
  const auto [squared_norm, floor, shield, limit] = b.inputs<4>();
  expect_same_layouts(b);
  b.add_result(maximum(shielded_sqrt(squared_norm, floor, shield), limit));
}

void clip_by_norm(Builder& b) {
  const Expr x = b.input(0);
  require_float(x);
  refuse_blocked_layout(x);
  expect_same_layouts(b);
  const Expr limit = cast(b.input(1), DType::Float32);
  const Expr squared_norm = cast(sum(square(x), reduced_axes(b.attrs(), x.rank()), Reduced::Kept), DType::Float32);
  const Expr clipped = cast(x, DType::Float32) * limit / maximum(limit, shielded_sqrt(squared_norm, 0, 1));
  const TensorType* declared = b.call().declared(0);
  b.add_result(declared != nullptr && declared->dtype == x.dtype() ? cast(clipped, x.dtype()) : clipped);
}

void equal_count(Builder& b) {
  const auto [x, y] = b.inputs<2>();
  require_shape(y, x.shape(), "y");
  expect_same_layouts(b);
  const Expr count = cast(sum_all(cast(is_equal(x, y), DType::Float32)), x.dtype());
  b.add_result(count.rank() == 0 ? reshape(count, {1}) : count);
}

void float_status(Builder& b) {
  const Expr x = b.input(0);
  const Expr is_not_finite = b.emit("IsInf", {x}) | b.emit("IsNan", {x});
  b.add_result(b.emit("ElemAny", {is_not_finite}, {{"dst_type", "float32"}}));
}

void extreme_with_index(Builder& b, std::string_view search, std::string_view extreme) {
  const Expr x = b.input(0);
  refuse_blocked_layout(x);
  expect_attrs(b, {"axis", "keep_dims"});
  expect_that(b, !b.is_read(0), "its index is used; MindSpore expands it only where the value alone is");
  const size_t axis = normalise_axis(b.attrs().integer("axis", 0), x.rank());
  const Expr value = reduce(extreme, x, {axis}, as_asked(b));
  const Expr index = b.emit(search, {x}, {{"axis", Sizes{static_cast<int64_t>(axis)}}, {"output_type", "int32"}});
  b.add_result(index.shape() == value.shape() ? index : reshape(index, value.shape()));
  b.add_result(value);
}

void argmax_with_value(Builder& b) { extreme_with_index(b, "Argmax", "ReduceMax"); }
void argmin_with_value(Builder& b) { extreme_with_index(b, "Argmin", "ReduceMin"); }

const std::vector<Setting> kAxisAndKeepDims{{1, "axis"}, {2, "keep_dims"}};

const OpFamily kStatistics{
    "statistics",
    {
        composite("ReduceMean", 1, reduce_mean, "The sum over the axes, divided by the count.", kAxisAndKeepDims),
        composite("SquareSumAll", 2, square_sum_all, "The sum of the squares of each operand."),
        composite("SquareSumV1", 1, square_sum, "The sum of the squares over the axes."),
        composite("ClipByNormNoDivSum", 4, clip_by_norm_no_div_sum, "max(a > b ? sqrt(a) : a, d)."),
        composite("ClipByNorm", 2, clip_by_norm, "x * limit / max(limit, the norm over the axes), in float32."),
        composite("EqualCount", 2, equal_count, "How many elements are equal, counted in float32."),
        composite("FloatStatus", 1, float_status, "1 if any element is infinite or NaN, else 0."),
        composite("ArgMaxWithValue", 1, argmax_with_value, "The index and the value of the largest element.",
                  kAxisAndKeepDims),
        composite("ArgMinWithValue", 1, argmin_with_value, "The index and the value of the smallest element.",
                  kAxisAndKeepDims),
    }};

}  // namespace
}  // namespace msconv
