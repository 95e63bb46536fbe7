// Activation functions, dropout and their gradients.
#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "libconvert/ops/algorithms.h"
#include "libconvert/ops/formula.h"
#include "libconvert/ops/preconditions.h"
#include "libconvert/tensor/narrow_float.h"

namespace msconv {
namespace {

const Rule kKeepProb{"dropout.keep-prob", Basis::Mathematics, "keep_prob is above 0 and at most 1."};

constexpr double kGeluCubic = 0.044715;
constexpr double kSqrtTwoOverPi = 0.7978845608028564;
constexpr double kFastGeluSlope = 1.702F;

Expr gelu_tanh(Expr x, Expr x_squared) { return tanh(kSqrtTwoOverPi * (x + kGeluCubic * (x * x_squared))); }

// The first form keeps every exponent at or below zero. The second is the definition, cut off where it would overflow
// to a result of 0. The third, like a rational approximation, has a small absolute error but not a small relative one.
Expr any_sigmoid(Expr x) {
  const double largest_exponent = std::floor(std::log(float_format(x.dtype()).largest));
  return any_of({exp(minimum(x, 0)) / (exp(-abs(x)) + 1), 1 / (exp(minimum(-x, largest_exponent)) + 1),
                 tanh(x * 0.5) * 0.5 + 0.5});
}

// With tanh, and as the sigmoid that (tanh + 1) / 2 is.
Expr any_gelu(Expr x) {
  const Expr inner = real_number(kSqrtTwoOverPi, x) * (x + real_number(kGeluCubic, x) * (x * square(x)));
  const Expr doubled = inner * 2;
  return any_of({x * (tanh(inner) + 1) * 0.5, x * exp(minimum(doubled, 0)) / (exp(-abs(doubled)) + 1)});
}

void gelu(Builder& b) {
  const Expr x = b.input(0);
  require_float(x);
  if (is_computed_whole(b)) return b.add_result(any_gelu(x));
  b.add_result(x * (gelu_tanh(x, square(x)) + 1) * 0.5);
}

void gelu_grad(Builder& b) {
  const auto [dy, x] = b.inputs<2>();
  require_float(x);
  expect_same_layouts(b);
  const double tripled_cubic = b.release().number("gelu_grad_cubic");
  const Expr x_squared = square(x);
  const Expr t = gelu_tanh(x, x_squared);
  const Expr inner_slope = kSqrtTwoOverPi * (1 + tripled_cubic * x_squared);
  b.add_result(dy * (0.5 * (1 + t) + 0.5 * x * (1 - square(t)) * inner_slope));
}

// Both forms keep every exponent at or below zero.
void fast_gelu(Builder& b) {
  const Expr x = b.input(0);
  require_float(x);
  const Expr size = abs(x);
  b.add_result(x * exp(kFastGeluSlope / 2 * (x - size)) / (exp(-kFastGeluSlope * size) + 1));
}

void fast_gelu_grad(Builder& b) {
  const auto [dy, x] = b.inputs<2>();
  require_float(x);
  const Expr size = abs(x);
  const Expr decay = exp(-kFastGeluSlope * size);
  b.add_result((exp((x - size) * kFastGeluSlope) + (kFastGeluSlope * (x * decay) + decay)) / square(decay + 1) * dy);
}

void sigmoid(Builder& b) {
  const Expr x = b.input(0);
  require_float(x);
  const bool widens = x.dtype() != DType::Float64 && b.release().flag("sigmoid_computes_in_float32");
  const Expr inside = cast(x, widens ? DType::Float32 : x.dtype());
  b.add_result(cast(is_computed_whole(b) ? any_sigmoid(inside) : 1 / (exp(-inside) + 1), x.dtype()));
}

Expr through_sigmoid(Expr y, Expr dy) { return (1 - y) * (y * dy); }

void sigmoid_grad(Builder& b) {
  const auto [y, dy] = b.inputs<2>();
  expect_same_layouts(b);
  const Expr as_written = through_sigmoid(y, dy);
  const bool is_whole = is_computed_whole(b) && is_float(y.dtype());
  b.add_result(is_whole ? any_of({as_written, dy * (y * (1 - y)), dy * (1 - y) * y}) : as_written);
}

void silu(Builder& b) {
  const Expr x = b.input(0);
  b.add_result(x * b.emit("Sigmoid", {x}));
}

void silu_grad(Builder& b) {
  const auto [dy, x] = b.inputs<2>();
  const Expr gate = b.emit("Sigmoid", {x});
  b.add_result(through_sigmoid(gate, x * dy) + gate * dy);
}

void softplus(Builder& b) {
  const Expr x = b.input(0);
  require_float(x);
  // MindSpore takes the epsilon of the next wider type.
  const double epsilon =
      x.dtype() == DType::Float16 ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
  const double threshold = -(std::log(epsilon) + 2);
  const Expr e = exp(x);
  b.add_result(select(x < -threshold, e, select(x > threshold, x, log(e + 1))));
}

void softplus_grad(Builder& b) {
  const auto [dy, x] = b.inputs<2>();
  require_float(x);
  b.add_result(dy / (exp(-x) + 1));
}

void softsign(Builder& b) {
  const Expr x = b.input(0);
  require_float(x);
  b.add_result(x / (abs(x) + 1));
}

void relu(Builder& b) {
  const Expr x = b.input(0);
  b.add_result(b.release().flag("relu_multiplies_by_mask") ? cast(x > 0, x.dtype()) * x : maximum(x, 0));
}

void relu_grad(Builder& b) {
  const auto [dy, y] = b.inputs<2>();
  expect_same_layouts(b);
  b.add_result(b.release().flag("relu_multiplies_by_mask") ? cast(y > 0, dy.dtype()) * dy : select(y > 0, dy, 0));
}

void tanh_grad(Builder& b) {
  const auto [y, dy] = b.inputs<2>();
  expect_same_layouts(b);
  b.add_result(dy * (1 - square(y)));
}

double keep_probability(Builder& b) {
  const double keep_prob = b.attrs().number("keep_prob");
  b.require(keep_prob > 0 && keep_prob <= 1, kKeepProb,
            fmt::format("keep_prob is {}; it must be above 0 and at most 1", keep_prob));
  return keep_prob;
}

void dropout(Builder& b) {
  const auto [x, noise] = b.inputs<2>();
  require_float(x);
  expect_same_layouts(b);
  const double keep_prob = keep_probability(b);
  const Expr mask = cast(cast(noise, x.dtype()) <= keep_prob, x.dtype());
  b.add_result(1 / keep_prob * x * mask);
  b.add_result(mask);
}

void dropout_grad(Builder& b) {
  const auto [dy, mask] = b.inputs<2>();
  expect_same_layouts(b);
  const double keep_prob = keep_probability(b);
  if (!is_computed_whole(b) || !is_float(dy.dtype())) return b.add_result(dy * (1 / keep_prob) * mask);
  b.add_result(any_of({dy * real_number(1 / keep_prob, dy) * mask, dy * mask / real_number(keep_prob, dy)}));
}

const OpFamily kActivation{
    "activation",
    {
        composite("GeLU", 1, gelu, "GeLU in its tanh form.", {}, {"Gelu"}),
        composite("GeLUGrad", 3, gelu_grad, "The gradient of GeLU, from dy, x and an unused y.", {}, {"GeluGrad"}),
        composite("FastGeLU", 1, fast_gelu, "x * sigmoid(1.702 x).", {}, {"FastGelu"}),
        composite("FastGeLUGrad", 2, fast_gelu_grad, "The gradient of FastGeLU, from dy and x.", {}, {"FastGeluGrad"}),
        composite("Sigmoid", 1, sigmoid, "1 / (1 + exp(-x))."),
        composite("SigmoidGrad", 2, sigmoid_grad, "The gradient of Sigmoid, from y and dy."),
        composite("SiLU", 1, silu, "x * sigmoid(x)."),
        composite("SiLUGrad", 2, silu_grad, "The gradient of SiLU, from dy and x."),
        composite("Softplus", 1, softplus, "log(1 + exp(x)), or its limit where x is far from 0."),
        composite("SoftplusGrad", 2, softplus_grad, "The gradient of Softplus, from dy and x."),
        composite("Softsign", 1, softsign, "x / (1 + abs(x))."),
        composite("ReLU", 1, relu, "x where it is above 0, and 0 elsewhere."),
        composite("ReluGrad", 2, relu_grad, "The gradient of ReLU, from dy and y.", {}, {"ReLUGrad"}),
        composite("TanhGrad", 2, tanh_grad, "The gradient of Tanh, from y and dy."),
        composite("GkDropout", 2, dropout, "Dropout and its mask, from x and uniform noise."),
        composite("DropoutGrad", 2, dropout_grad, "The gradient of dropout, from dy and the mask."),
    }};

}  // namespace
}  // namespace msconv
