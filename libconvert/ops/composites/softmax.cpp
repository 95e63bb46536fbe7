// Softmax, the cross-entropy losses and their gradients.
#include <fmt/core.h>

#include <limits>

#include "libconvert/ops/algorithms.h"
#include "libconvert/ops/allowance.h"
#include "libconvert/ops/formula.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/preconditions.h"

namespace msconv {
namespace {

constexpr double kLeastProbability = 1e-6;

// Axes of the logical shape. The default is the last.
Axes softmax_axes(Expr x, std::string_view attribute = "axis") {
  Builder& b = x.builder();
  require_float(x);
  if (!x.type().is_tiled()) refuse_blocked_layout(x);
  expect_attrs(b, {attribute});
  return reduced_axes({{"axis", b.attrs().integers(attribute, {-1})}}, logical_shape(x.type()).size());
}

Expr sum_along(Expr x, const Axes& axes) { return reduce_logical("ReduceSum", x, axes); }

// Ascend takes a maximum in float16 only.
Expr minus_peak(Expr x, const Axes& axes, DType dtype) {
  const Expr searched = x.builder().on_aicore() ? cast(x, DType::Float16) : x;
  return cast(x, dtype) - cast(reduce_logical("ReduceMax", searched, axes), dtype);
}

// Vector exponentials give 0 for what would be subnormal in float32.
Expr any_share(Expr e, Expr total) {
  const Expr share = any_of({e / total, e * (1 / total)});
  if (e.dtype() == DType::Float16 || e.dtype() == DType::Float64) return share;
  return allowing(share, double{std::numeric_limits<float>::min()});
}

void softmax(Builder& b) {
  const Expr x = b.input(0);
  expect_layout(x, {kDefaultLayout, kFractalNz});
  const Axes axes = softmax_axes(x);
  const bool widens = b.on_aicore() && x.dtype() == DType::Float16;
  const Expr e = exp(minus_peak(x, axes, widens ? DType::Float32 : x.dtype()));
  const Expr total = sum_along(e, axes);
  b.add_result(cast(is_computed_whole(b) ? any_share(e, total) : e / total, x.dtype()));
}

void log_softmax(Builder& b) {
  const Expr x = b.input(0);
  expect_default_layouts(b);
  const Axes axes = softmax_axes(x);
  const Expr shifted = minus_peak(x, axes, x.dtype());
  const Expr total = sum_along(exp(shifted), axes);
  const Expr log_total = log(total);
  if (!is_computed_whole(b)) return b.add_result(shifted - log_total);
  const Expr peak = reduce_logical("ReduceMax", x, axes);
  b.add_result(any_of({shifted - log_total, shifted + log(1 / total), x - (peak + log_total)}));
}

void log_softmax_grad(Builder& b) {
  const auto [y, dy] = b.inputs<2>();
  require_shape(dy, y.shape(), "dy");
  expect_default_layouts(b);
  b.add_result(dy - exp(y) * sum_along(dy, softmax_axes(dy)));
}

void softmax_grad_ext(Builder& b) {
  const auto [dy, y, scale] = b.inputs<3>();
  expect_layout(dy, {kDefaultLayout, kFractalNz});
  expect_layout(y, {dy.type().layout});
  expect_layout(scale, {kDefaultLayout});
  const Expr product = dy * y;
  Axes axes = softmax_axes(product);
  if (const size_t rank = logical_shape(product.type()).size(); takes_axis_0_as_all(b, rank)) {
    warn_of_wrong_axis(b, "takes the axis 0 as all axes, unless it is written [0]");
    axes = axes_between(0, rank);
  }
  const Expr total = reduce_logical("ReduceSum", product, axes, {{"reduce_output_fuse", true}});
  b.add_result((dy - total) * y * scale);
}

void softmax_backward(Builder& b) {
  const auto [dy, y] = b.inputs<2>();
  require_shape(dy, y.shape(), "dy");
  const Axes axes = softmax_axes(y, "dim");
  const size_t rank = logical_shape(y.type()).size();
  expect_that(
      b, axes == Axes{rank - 1},
      fmt::format("dim is {}; the expander takes only the last axis", to_string(Sizes(axes.begin(), axes.end()))));
  b.add_result(y * (dy - sum_along(y * dy, axes)));
}

void softmax_cross_entropy(Builder& b) {
  const auto [logits, labels] = b.inputs<2>();
  require_float(logits);
  require_rank_at_least(logits, 1);
  refuse_blocked_layout(logits);
  refuse_blocked_layout(labels);
  expect_default_layouts(b);
  const Axes classes{logits.rank() - 1};
  const Expr e = exp(logits - reduce("ReduceMax", logits, classes, Reduced::Kept));
  const Expr probability = e / sum(e, classes, Reduced::Kept);
  const Expr terms = labels * log(maximum(probability, kLeastProbability));
  b.add_result(-sum(terms, {terms.rank() - 1}, Reduced::Dropped));
  b.add_result(probability - labels);
}

Expr plain_sigmoid(Expr x) { return 1 / (1 + exp(-x)); }

void sigmoid_cross_entropy(Builder& b) {
  const auto [logits, labels] = b.inputs<2>();
  require_float(logits);
  expect_same_layouts(b);
  if (b.release().flag("sigmoid_cross_entropy_is_stable")) {
    return b.add_result(maximum(logits, 0) - logits * labels + log(1 + exp(-abs(logits))));
  }
  const Expr probability = plain_sigmoid(logits);
  b.add_result(-(labels * log(probability) + (1 - labels) * log(1 - probability)));
}

void sigmoid_cross_entropy_grad(Builder& b) {
  const auto [logits, labels, dy] = b.inputs<3>();
  require_float(logits);
  expect_same_layouts(b);
  b.add_result((plain_sigmoid(logits) - labels) * dy);
}

const OpFamily kSoftmax{
    "softmax",
    {
        composite("Softmax", 1, softmax, "exp(x) over its sum along the axes.", {{1, "axis"}}),
        composite("LogSoftmax", 1, log_softmax, "The logarithm of Softmax.", {{1, "axis"}}),
        composite("LogSoftmaxGrad", 2, log_softmax_grad, "The gradient of LogSoftmax, from y and dy.", {{2, "axis"}}),
        composite("SoftmaxGradExt", 3, softmax_grad_ext, "The gradient of Softmax, from dy and y, times a scale."),
        composite("SoftmaxBackward", 2, softmax_backward, "The gradient of Softmax, from dy and y.", {{2, "dim"}}),
        composite("SoftmaxCrossEntropyWithLogits", 2, softmax_cross_entropy,
                  "The loss and its gradient, with probabilities floored at 1e-6."),
        composite("SigmoidCrossEntropyWithLogits", 2, sigmoid_cross_entropy, "The loss of each logit."),
        composite("SigmoidCrossEntropyWithLogitsGrad", 3, sigmoid_cross_entropy_grad,
                  "(sigmoid(logits) - labels) * dy."),
    }};

}  // namespace
}  // namespace msconv
