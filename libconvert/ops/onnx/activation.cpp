// ONNX's activation functions, and Softmax with its relatives.
#include <cmath>
#include <numbers>

#include "libconvert/ops/geometry.h"
#include "libconvert/ops/onnx/steps.h"
#include "libconvert/tensor/narrow_float.h"

namespace msconv::onnx_ops {
namespace {

constexpr double kSeluAlpha = 1.67326319217681884765625;
constexpr double kSeluGamma = 1.05070102214813232421875;

// Below this, the sigmoid equals exp(x) to the last bit of a double, and exp(-x) still fits in float32.
constexpr double kSigmoidTail = -64;

template <Expr (*Formula)(Expr)>
void activation(Builder& b) {
  add_like_input(b, Formula(wide_input(b, 0)));
}

double setting(Expr x, std::string_view name, double fallback) { return x.builder().attrs().number(name, fallback); }

// For a function that runtimes get right to a few units in the last place of `scale`, however small its value.
Expr coarse(Expr y, double scale) { return allowing(y, 4 * epsilon_of(y.dtype()) * scale); }

Expr sigmoid(Expr x) {
  if (!is_for_running(x.builder())) return x.builder().emit("Sigmoid", {x});
  return coarse(exp(minimum(x - kSigmoidTail, 0)) / (exp(-maximum(x, kSigmoidTail)) + 1), 0.5);
}

Expr softplus(Expr x) {
  if (!is_for_running(x.builder())) return x.builder().emit("Softplus", {x});
  return coarse(maximum(x, 0) + x.builder().emit("Log1p", {exp(-abs(x))}), 0.5);
}

// alpha * (exp(x / width) - 1) where x is negative.
Expr exponential_unit(Expr x, double alpha, double width) {
  const Expr negative = minimum(x, 0);
  const Expr dip = coarse(x.builder().emit("Expm1", {width == 1 ? negative : negative / width}), 1);
  return select(x < 0, alpha == 1 ? dip : dip * alpha, x);
}

Expr elu(Expr x) { return exponential_unit(x, setting(x, "alpha", 1), 1); }

Expr selu(Expr x) {
  const bool is_first = is_before(x.builder(), 6);
  return exponential_unit(x, setting(x, "alpha", is_first ? 1.6732F : kSeluAlpha), 1) *
         setting(x, "gamma", is_first ? 1.0507F : kSeluGamma);
}

Expr celu(Expr x) {
  const double alpha = setting(x, "alpha", 1);
  insist(x.builder().call(), alpha != 0, kAttribute, "alpha is 0; it must be any other number");
  return exponential_unit(x, alpha, alpha);
}

Expr gelu(Expr x) {
  if (choice(x.builder(), "approximate", {"none", "tanh"}) == "tanh") return x.builder().emit("GeLU", {x});
  return x * (erf(x / std::numbers::sqrt2) + 1) * 0.5;
}

Expr within_unit(Expr x) { return minimum(maximum(x, 0), 1); }

Expr hard_sigmoid(Expr x) { return within_unit(x * setting(x, "alpha", 0.2F) + setting(x, "beta", 0.5)); }
Expr hard_swish(Expr x) { return x * within_unit(x / 6 + 0.5); }
Expr leaky_relu(Expr x) { return select(x < 0, x * setting(x, "alpha", 0.01F), x); }
Expr mish(Expr x) { return x * tanh(softplus(x)); }
Expr softsign(Expr x) { return x.builder().emit("Softsign", {x}); }

void relu(Builder& b) {
  const Expr x = b.input(0);
  // Some releases multiply by a mask, which makes NaN of minus infinity.
  b.add_result(shaped(is_for_running(b) ? maximum(x, 0) : b.emit("ReLU", {x}), x.shape()));
}

void thresholded_relu(Builder& b) {
  const Expr x = b.input(0);
  b.add_result(shaped(select(wide_input(b, 0) > setting(x, "alpha", 1), x, 0), x.shape()));
}

void shrink(Builder& b) {
  const Expr x = is_integer(b.input(0).dtype()) ? cast(b.input(0), DType::Float32) : wide_input(b, 0);
  const double bias = setting(x, "bias", 0);
  const double limit = setting(x, "lambd", 0.5);
  add_like_input(b, select(x < -limit, x + bias, select(x > limit, x - bias, 0)));
}

void parametric_relu(Builder& b) {
  const Expr x = b.input(0);
  Expr slope = b.input(1);
  // Before opset 7, a vector has a slope for each channel.
  if (is_before(b, 7) && slope.rank() == 1 && x.rank() > 1) slope = along_channels(slope, x, 1);
  if (x.rank() == 0 && slope.shape() == Shape{1}) slope = reshape(slope, {});
  b.add_result(select(x < 0, x * slope, x));
  operands::expect_broadcasts_to(b.call(), slope.shape(), x.shape());
}

void clip(Builder& b) {
  const Expr x = b.input(0);
  Expr y = x;
  const auto bound = [&](std::string_view name, size_t position, std::string_view op) {
    if (b.has_input(position)) {
      const Expr limit = b.input(position);
      insist(b.call(), element_count(limit.shape()) == 1, kOperand, "{} is {}; it must be a scalar", name,
             limit.shape());
      y = b.emit(op, {y, limit.rank() > 1 ? reshape(limit, {1}) : limit});
    } else if (b.attrs().has(name)) {
      y = elementwise(op, {y, b.attrs().number(name)});
    }
  };
  bound("min", 1, "Maximum");
  bound("max", 2, "Minimum");
  b.add_result(shaped(y, x.shape()));
}

// Before opset 13, all axes from `axis` on count as one.
template <Expr (*Formula)(Expr, size_t)>
void along_axis(Builder& b) {
  const Expr x = wide_input(b, 0);
  const Shape shape = x.shape();
  const bool flattens = is_before(b, 13);
  const size_t axis = normalise_axis(b.attrs().integer("axis", flattens ? 1 : -1), x.rank());
  if (element_count(shape) == 0) return b.add_result(b.input(0));
  if (!flattens) return add_like_input(b, Formula(x, axis));
  Shape rows = operands::axes_between(shape, 0, axis);
  rows.push_back(count_along(shape, axes_between(axis, x.rank())));
  add_like_input(b, Formula(shaped(x, rows), axis));
}

// Vector code stops its exponential at the smallest normal number.
Expr softmax(Expr x, size_t axis) {
  const Expr y = x.builder().emit("Softmax", {x}, {{"axis", Sizes{static_cast<int64_t>(axis)}}});
  return allowing(y, float_format(y.dtype()).smallest_normal);
}

Expr log_softmax(Expr x, size_t axis) {
  return x.builder().emit("LogSoftmax", {x}, {{"axis", static_cast<int64_t>(axis)}});
}

Expr hardmax(Expr x, size_t axis) {
  Builder& b = x.builder();
  const Expr winner = b.emit("Argmax", {x}, {{"axis", static_cast<int64_t>(axis)}, {"output_type", "int64"}});
  const Expr places = along_channels(counting(b, x.shape()[axis]), x, axis);
  const Expr is_winner = is_equal(shaped(winner, with_ones_at(x.shape(), {axis})), places);
  return cast(is_winner, b.input(0).dtype());
}

const OpFamily kActivation{
    "ONNX activation",
    {
        composite("onnx.Relu", 1, relu, "max(x, 0)."),
        composite("onnx.LeakyRelu", 1, activation<leaky_relu>, "x, times alpha where it is negative."),
        composite("onnx.PRelu", 2, parametric_relu, "x, times the slope where it is negative."),
        composite("onnx.ThresholdedRelu", 1, thresholded_relu, "x where it is above alpha, and 0 elsewhere."),
        composite("onnx.Elu", 1, activation<elu>, "x, or alpha * (exp(x) - 1) where it is negative."),
        composite("onnx.Selu", 1, activation<selu>, "Elu times gamma."),
        composite("onnx.Celu", 1, activation<celu>, "x, or alpha * (exp(x / alpha) - 1) where it is negative."),
        composite("onnx.Gelu", 1, activation<gelu>, "GeLU, in its erf or its tanh form."),
        composite("onnx.Sigmoid", 1, activation<sigmoid>, "1 / (1 + exp(-x))."),
        composite("onnx.HardSigmoid", 1, activation<hard_sigmoid>, "alpha * x + beta, kept between 0 and 1."),
        composite("onnx.HardSwish", 1, activation<hard_swish>, "x times x / 6 + 0.5 kept between 0 and 1."),
        composite("onnx.Softplus", 1, activation<softplus>, "log(1 + exp(x))."),
        composite("onnx.Softsign", 1, activation<softsign>, "x / (1 + abs(x))."),
        composite("onnx.Mish", 1, activation<mish>, "x * tanh(softplus(x))."),
        composite("onnx.Shrink", 1, shrink, "0 within lambd of 0; elsewhere x, moved towards 0 by the bias."),
        composite("onnx.Clip", {1, 3}, clip, "x, raised to min and then lowered to max."),
        composite("onnx.Softmax", 1, along_axis<softmax>, "exp(x) over its sum along the axis."),
        composite("onnx.LogSoftmax", 1, along_axis<log_softmax>, "The logarithm of Softmax."),
        composite("onnx.Hardmax", 1, along_axis<hardmax>, "1 at the first maximum along the axis, and 0 elsewhere."),
    }};

}  // namespace
}  // namespace msconv::onnx_ops
