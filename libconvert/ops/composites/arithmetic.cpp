// Small elementwise formulas and their gradients.
#include "libconvert/ops/formula.h"
#include "libconvert/ops/preconditions.h"

namespace msconv {
namespace {

void square_of(Builder& b) { b.add_result(square(b.input(0))); }

void squared_difference(Builder& b) {
  const auto [x, y] = b.inputs<2>();
  expect_same_layouts(b);
  expect_that(b, x.dtype() != DType::Float64, "the operands are float64, which the expander does not take");
  b.add_result(square(x - y));
}

void fused_mul_add(Builder& b) {
  const auto [x, y, z] = b.inputs<3>();
  b.add_result(x * y + z);
}

void add_n(Builder& b) {
  expect_same_layouts(b);
  expect_that(b, b.input_count() >= 2, "there is 1 operand; the expander takes 2 or more");
  Expr total = b.input(0);
  for (size_t i = 1; i < b.input_count(); ++i) total = total + b.input(i);
  b.add_result(total);
}

void erfc(Builder& b) {
  const Expr x = b.input(0);
  const Expr wide = x.dtype() == DType::Float16 ? cast(x, DType::Float32) : x;
  b.add_result(cast(1 - erf(wide), x.dtype()));
}

void sinh(Builder& b) {
  const Expr x = b.input(0);
  require_float(x);
  b.add_result((exp(x) - exp(x * -1)) / 2);
}

void cosh(Builder& b) {
  const Expr x = b.input(0);
  require_float(x);
  b.add_result((exp(x) + exp(x * -1)) / 2);
}

void logical_xor(Builder& b) {
  const auto [x, y] = b.inputs<2>();
  b.add_result((y & (!x)) | (x & (!y)));
}

void sqrt_grad(Builder& b) {
  const auto [y, dy] = b.inputs<2>();
  require_float(y);
  expect_same_layouts(b);
  b.add_result(dy / (y * 2));
}

void rsqrt_grad(Builder& b) {
  const auto [y, dy] = b.inputs<2>();
  b.add_result(square(y) * y * dy * -0.5);
}

// Undoes the broadcasting of `operand`.
Expr summed_back(Expr gradient, Expr operand) {
  const Shape wide = gradient.shape();
  const Shape narrow = operand.shape();
  if (wide == narrow) return gradient;
  if (gradient.type().is_tiled() != operand.type().is_tiled()) refuse_blocked_layout(gradient);
  const size_t added = wide.size() - narrow.size();
  Axes axes;
  for (size_t axis = 0; axis < wide.size(); ++axis) {
    const Dim size = axis < added ? Dim(1) : narrow[axis - added];
    if (size != wide[axis] && gradient.builder().size(size) == 1) axes.push_back(axis);
  }
  const Expr total = sum(gradient, axes, Reduced::Dropped);
  const bool stays_tiled = operand.type().is_tiled();
  return total.shape() == narrow ? total : reshape(total, narrow, stays_tiled ? kFractalNz : kDefaultLayout);
}

// Ties go wholly to x.
void extremum_grad(Builder& b, Expr x_wins) {
  const auto [x, y, dz] = b.inputs<3>();
  expect_same_layouts(b);
  expect_that(b, b.attrs().flag("grad_x", true) || b.attrs().flag("grad_y", true),
              "grad_x and grad_y are both false; the expander wants one of them");
  const Expr dx = cast(x_wins, x.dtype()) * dz;
  b.add_result(summed_back(dx, x));
  b.add_result(summed_back(dz - dx, y));
}

void maximum_grad(Builder& b) { extremum_grad(b, b.input(0) >= b.input(1)); }
void minimum_grad(Builder& b) { extremum_grad(b, b.input(0) <= b.input(1)); }

const OpFamily kArithmetic{
    "arithmetic",
    {
        composite("Square", 1, square_of, "x * x."),
        composite("SquaredDifference", 2, squared_difference, "(x - y) squared."),
        composite("FusedMulAdd", 3, fused_mul_add, "x * y + z, rounded twice."),
        composite("Erfc", 1, erfc, "1 - erf(x), so the tail cancels to 0."),
        composite("Sinh", 1, sinh, "The hyperbolic sine, from two exponentials."),
        composite("Cosh", 1, cosh, "The hyperbolic cosine, from two exponentials."),
        composite("LogicalXor", 2, logical_xor, "Whether exactly one of x and y is true."),
        composite("SqrtGrad", 2, sqrt_grad, "The gradient of Sqrt, from y and dy."),
        composite("RsqrtGrad", 2, rsqrt_grad, "The gradient of Rsqrt, from y and dy."),
        composite("MaximumGrad", 3, maximum_grad, "Both gradients of Maximum, from x, y and dz."),
        composite("MinimumGrad", 3, minimum_grad, "Both gradients of Minimum, from x, y and dz."),
    }};

const PrimitiveExpansion kAddN{"AddN", add_n};

}  // namespace
}  // namespace msconv
