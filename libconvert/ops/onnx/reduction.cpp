// ONNX's reductions, searches, running sums and classification losses.
#include <limits>

#include "libconvert/ops/geometry.h"
#include "libconvert/ops/onnx/steps.h"
#include "libconvert/ops/preconditions.h"

namespace msconv::onnx_ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Over {
  Axes axes;
  Reduced reduced;

  Expr operator()(std::string_view op, Expr x) const { return reduce(op, x, axes, reduced); }
  Shape result(const Shape& shape) const {
    return reduced == Reduced::Kept ? with_ones_at(shape, axes) : without_axes(shape, axes);
  }
};

Reduced as_asked(const Builder& b) { return flag(b, "keepdims", true) ? Reduced::Kept : Reduced::Dropped; }

template <Expr (*Formula)(Expr, const Over&)>
void reduction(Builder& b) {
  const Expr x = b.input(0);
  const Sizes listed = integers_setting(b, 1, "axes").value_or(Sizes{});
  const bool is_none = listed.empty() && (x.rank() == 0 || flag(b, "noop_with_empty_axes"));
  const Over over{is_none ? Axes{} : reduced_axes({{"axis", listed}}, x.rank()), as_asked(b)};
  b.add_result(shaped(cast(Formula(x, over), x.dtype()), over.result(x.shape())));
}

Expr as_real(Expr x) { return is_integer(x.dtype()) ? cast(x, DType::Float64) : widened(x); }

Expr total(Expr x, const Over& over) { return over("ReduceSum", x); }
Expr product(Expr x, const Over& over) { return over("ReduceProd", x); }
Expr average(Expr x, const Over& over) { return over("ReduceMean", widened(x)); }
Expr sum_of_sizes(Expr x, const Over& over) { return total(abs(x), over); }
Expr sum_of_squares(Expr x, const Over& over) { return total(square(widened(x)), over); }
Expr length(Expr x, const Over& over) { return sqrt(total(square(as_real(x)), over)); }
Expr log_of_sum(Expr x, const Over& over) { return log(total(as_real(x), over)); }

// Over no elements, the result is the far end of the type's range.
template <bool IsMax>
Expr extreme(Expr x, const Over& over) {
  if (x.dtype() == DType::Bool) return over(IsMax ? "ReduceAny" : "ReduceAll", x);
  if (count_along(x.shape(), over.axes) != 0) return over(IsMax ? "ReduceMax" : "ReduceMin", x);
  return total(x, over) + filled(x.builder(), x.dtype(), {1}, IsMax ? -kInfinity : kInfinity);
}

Expr log_sum_exp(Expr data, const Over& over) {
  const Expr x = as_real(data);
  if (over.axes.empty()) return x;
  const Over kept{over.axes, Reduced::Kept};
  const Expr peak = extreme<true>(x, kept);
  const Expr shift = select(x.builder().emit("IsFinite", {peak}), peak, 0);
  const Expr y = log(total(exp(x - shift), kept)) + shift;
  return allowing(y, y * (3 * epsilon_of(y.dtype())));  // For a runtime that does not shift.
}

Expr reversed(Expr x, size_t axis) {
  Sizes strides(axis + 1, 1);
  strides[axis] = -1;
  const Sizes unused(axis + 1, 0);
  const int64_t all = (int64_t{2} << axis) - 1;
  return x.builder().emit(
      "StridedSlice", {x},
      {{"begin", unused}, {"end", unused}, {"strides", strides}, {"begin_mask", all}, {"end_mask", all}});
}

void search(Builder& b, std::string_view op) {
  const Expr x = b.input(0);
  const size_t axis = normalise_axis(b.attrs().integer("axis", 0), x.rank());
  const Attrs attrs{{"axis", static_cast<int64_t>(axis)}, {"output_type", "int64"}};
  const Expr index = flag(b, "select_last_index") ? b.constant(b.size(x.shape()[axis]) - 1, DType::Int64) -
                                                        b.emit(op, {reversed(x, axis)}, attrs)
                                                  : b.emit(op, {x}, attrs);
  b.add_result(shaped(index, Over{{axis}, as_asked(b)}.result(x.shape())));
}

void argmax(Builder& b) { search(b, "Argmax"); }
void argmin(Builder& b) { search(b, "Argmin"); }

void running_sum(Builder& b) {
  const Sizes axis = integers_operand(b, 1, "axis");
  insist(b.call(), axis.size() == 1, kAttribute, "axis is {}; it must be one integer", axis);
  b.add_result(b.emit("CumSum", {b.input(0)},
                      {{"axis", axis[0]}, {"exclusive", flag(b, "exclusive")}, {"reverse", flag(b, "reverse")}}));
}

// From the logarithms of probabilities [N, C, ...], the labels [N, ...] and optional weights [C].
void add_loss(Builder& b, Expr logs) {
  Call& call = b.call();
  const Expr labels = b.input(1);
  const Shape shape = without_axes(logs.shape(), {1});
  require_shape(labels, shape, "the tensor of labels");
  const std::string reduction = choice(b, "reduction", {"mean", "sum", "none"});

  // A label that is out of range is ignored or invalid, and picks nothing.
  const Expr is_label = b.emit("OneHot", {labels, b.constant(true, DType::Bool), b.constant(false, DType::Bool)},
                               {{"depth", table_size(b, logs.shape()[1])}, {"axis", 1}});
  Expr losses = -sum(select(is_label, logs, 0), {1}, Reduced::Dropped);
  Expr weights = cast(is_equal(labels, labels), logs.dtype());
  if (b.has_input(2)) {
    insist(call, b.input(2).dtype() == b.input(0).dtype(), kOperand, "the weights are {}; they must be {}",
           b.input(2).dtype(), b.input(0).dtype());
    require_shape(b.input(2), {logs.shape()[1]}, "the tensor of weights");
    weights = shaped(b.emit("Gather", {wide_input(b, 2), labels}, {{"axis", 0}}), shape);
    losses = losses * weights;
  }
  if (b.attrs().has("ignore_index")) {
    const Expr is_ignored =
        is_equal(cast(labels, DType::Int64), b.constant(b.attrs().integer("ignore_index"), DType::Int64));
    losses = select(is_ignored, 0, losses);
    weights = select(is_ignored, 0, weights);
  }
  if (reduction != "none") losses = reduction == "sum" ? sum_all(losses) : sum_all(losses) / sum_all(weights);
  b.add_result(shaped(narrowed(losses, b.input(0).dtype()), reduction == "none" ? shape : Shape{}));
}

void likelihood_loss(Builder& b) {
  require_rank_at_least(b.input(0), 2);
  add_loss(b, wide_input(b, 0));
}

void cross_entropy_loss(Builder& b) {
  require_rank_at_least(b.input(0), 2);
  const Expr logs = b.emit("LogSoftmax", {wide_input(b, 0)}, {{"axis", 1}});
  add_loss(b, logs);
  add_like_input(b, logs);
}

const OpFamily kReduction{
    "ONNX reduction",
    {
        composite("onnx.ReduceSum", {1, 2}, reduction<total>, "The sum over the axes."),
        composite("onnx.ReduceProd", {1, 2}, reduction<product>, "The product over the axes."),
        composite("onnx.ReduceMean", {1, 2}, reduction<average>, "The mean over the axes."),
        composite("onnx.ReduceMax", {1, 2}, reduction<extreme<true>>, "The largest element over the axes."),
        composite("onnx.ReduceMin", {1, 2}, reduction<extreme<false>>, "The smallest element over the axes."),
        composite("onnx.ReduceL1", {1, 2}, reduction<sum_of_sizes>, "The sum of the magnitudes over the axes."),
        composite("onnx.ReduceL2", {1, 2}, reduction<length>, "The root of the sum of the squares over the axes."),
        composite("onnx.ReduceSumSquare", {1, 2}, reduction<sum_of_squares>, "The sum of the squares over the axes."),
        composite("onnx.ReduceLogSum", {1, 2}, reduction<log_of_sum>, "The logarithm of the sum over the axes."),
        composite("onnx.ReduceLogSumExp", {1, 2}, reduction<log_sum_exp>, "log(sum(exp(x))) over the axes."),
        composite("onnx.ArgMax", 1, argmax, "The index of the first or last maximum along the axis."),
        composite("onnx.ArgMin", 1, argmin, "The index of the first or last minimum along the axis."),
        composite("onnx.CumSum", 2, running_sum, "Running sums along the axis."),
        composite("onnx.NegativeLogLikelihoodLoss", {2, 3}, likelihood_loss,
                  "Minus the input at each label, weighted and reduced."),
        composite("onnx.SoftmaxCrossEntropyLoss", {2, 3}, cross_entropy_loss,
                  "NegativeLogLikelihoodLoss of LogSoftmax; and that LogSoftmax."),
    }};

}  // namespace
}  // namespace msconv::onnx_ops
