// ONNX's elementwise arithmetic, logic and comparisons.
#include <algorithm>

#include "libconvert/ops/geometry.h"
#include "libconvert/ops/onnx/steps.h"

namespace msconv::onnx_ops {
namespace {

// An operator's name as a template argument.
template <size_t Length>
struct Name {
  constexpr Name(const char (&text)[Length]) { std::copy_n(text, Length, letters); }
  char letters[Length]{};
};

// Before opset 7, the second operand may line up with the first from `axis` on.
Expr second_operand(Builder& b) {
  const auto [x, y] = b.inputs<2>();
  if (!is_before(b, 7) || !flag(b, "broadcast") || !b.attrs().has("axis") || element_count(y.shape()) == 1) return y;
  const size_t axis = normalise_axis(b.attrs().integer("axis"), x.rank());
  insist(b.call(), axis + y.rank() <= x.rank(), kOperand, "{} does not fit in {} from axis {} on", y.shape(), x.shape(),
         axis);
  Shape shape = y.shape();
  shape.resize(x.rank() - axis, 1);
  return shaped(y, shape);
}

Expr combined(Builder& b, std::string_view op) { return b.emit(op, {b.input(0), second_operand(b)}); }

template <Name Op>
void unary(Builder& b) {
  b.add_result(b.emit(Op.letters, {b.input(0)}));
}

template <Name Op>
void binary(Builder& b) {
  b.add_result(combined(b, Op.letters));
}

Expr folded(Builder& b, std::string_view op) {
  Expr y = b.input(0);
  for (size_t i = 1; i < b.input_count(); ++i) y = b.emit(op, {y, b.input(i)});
  return y;
}

template <Name Op>
void variadic(Builder& b) {
  b.add_result(folded(b, Op.letters));
}

void mean_of_all(Builder& b) {
  wide_input(b, 0);
  b.add_result(folded(b, "Add") / static_cast<double>(b.input_count()));
}

void divide(Builder& b) { b.add_result(combined(b, is_integer(b.input(0).dtype()) ? "Div" : "RealDiv")); }

void modulo(Builder& b) { b.add_result(combined(b, flag(b, "fmod") ? "Mod" : "FloorMod")); }

// The exponent may have any type; the result has the base's.
void power(Builder& b) {
  const Expr base = b.input(0);
  const Expr exponent = second_operand(b);
  const auto in = [&](DType dtype, Expr raised) {
    return cast(b.emit("Pow", {cast(base, dtype), cast(raised, dtype)}), base.dtype());
  };
  if (base.dtype() == exponent.dtype()) return b.add_result(in(base.dtype(), exponent));
  if (is_float(base.dtype())) {
    const bool is_double = base.dtype() == DType::Float64 || exponent.dtype() == DType::Float64;
    // Only through float32 does an integer stay exact, which the power of a negative base needs.
    const Expr real = is_integer(exponent.dtype()) ? cast(exponent, DType::Float32) : exponent;
    return b.add_result(in(is_double ? DType::Float64 : DType::Float32, real));
  }
  if (is_integer(exponent.dtype())) return b.add_result(in(DType::Int64, exponent));
  // A float power that should be whole may fall just short, and then truncates to one less.
  const Expr is_whole = is_equal(b.emit("Floor", {abs(exponent)}), exponent) & (exponent < 64);
  b.add_result(select(is_whole, in(DType::Int64, select(is_whole, exponent, 0)), in(DType::Float64, exponent)));
}

void round_to_even(Builder& b) { b.add_result(b.emit_declared("Round", {b.input(0)}, {}, b.input(0).type())); }

// The shared operator subtracts two exponentials, which leaves nothing of a tiny x.
void hyperbolic_sine(Builder& b) {
  if (!is_for_running(b)) return unary<"Sinh">(b);
  const Expr x = wide_input(b, 0);
  add_like_input(b, (b.emit("Expm1", {x}) - b.emit("Expm1", {-x})) / 2);
}

void hyperbolic_cosine(Builder& b) { add_like_input(b, b.emit("Cosh", {wide_input(b, 0)})); }

// Vector code for float64 errs by a few ULPs of 1 near the zeros.
template <Name Op>
void wave(Builder& b) {
  const Expr x = b.input(0);
  const Expr y = b.emit(Op.letters, {x});
  b.add_result(x.dtype() == DType::Float64 ? allowing(y, minimum(abs(x), 1) * (4 * epsilon_of(x.dtype()))) : y);
}

void is_infinite(Builder& b) {
  const Expr x = b.input(0);
  Expr found = b.emit("IsInf", {x});
  if (!flag(b, "detect_negative", true)) found = found & (x > 0);
  if (!flag(b, "detect_positive", true)) found = found & (x < 0);
  b.add_result(found);
}

void shift_bits(Builder& b) {
  b.attrs().text("direction");  // Throws if it is missing.
  b.add_result(combined(b, choice(b, "direction", {"LEFT", "RIGHT"}) == "LEFT" ? "LeftShift" : "RightShift"));
}

const OpFamily kElementwise{
    "ONNX elementwise",
    {
        composite("onnx.Add", 2, binary<"Add">, "a + b."),
        composite("onnx.Sub", 2, binary<"Sub">, "a - b."),
        composite("onnx.Mul", 2, binary<"Mul">, "a * b."),
        composite("onnx.Div", 2, divide, "a / b; for integers, rounded towards zero."),
        composite("onnx.Mod", 2, modulo, "The remainder, with the sign of b, or with fmod that of a."),
        composite("onnx.Pow", 2, power, "a to the power of b, in the type of a."),
        composite("onnx.Sum", {1, Arity::kAny}, variadic<"Add">, "The sum of the operands, from left to right."),
        composite("onnx.Mean", {1, Arity::kAny}, mean_of_all, "The mean of the operands."),
        composite("onnx.Max", {1, Arity::kAny}, variadic<"Maximum">, "The largest of the operands."),
        composite("onnx.Min", {1, Arity::kAny}, variadic<"Minimum">, "The smallest of the operands."),

        composite("onnx.Abs", 1, unary<"Abs">, "The magnitude."),
        composite("onnx.Neg", 1, unary<"Neg">, "-x."),
        composite("onnx.Sign", 1, unary<"Sign">, "-1, 0 or 1."),
        composite("onnx.Floor", 1, unary<"Floor">, "Rounds down."),
        composite("onnx.Ceil", 1, unary<"Ceil">, "Rounds up."),
        composite("onnx.Round", 1, round_to_even, "The nearest whole number; ties go to the even one."),
        composite("onnx.Reciprocal", 1, unary<"Reciprocal">, "1 / x."),
        composite("onnx.Sqrt", 1, unary<"Sqrt">, "The square root."),
        composite("onnx.Exp", 1, unary<"Exp">, "e to the power of x."),
        composite("onnx.Log", 1, unary<"Log">, "The natural logarithm."),
        composite("onnx.Erf", 1, unary<"Erf">, "The error function."),
        composite("onnx.Sin", 1, wave<"Sin">, "The sine."),
        composite("onnx.Cos", 1, wave<"Cos">, "The cosine."),
        composite("onnx.Tan", 1, unary<"Tan">, "The tangent."),
        composite("onnx.Asin", 1, unary<"Asin">, "The inverse sine."),
        composite("onnx.Acos", 1, unary<"ACos">, "The inverse cosine."),
        composite("onnx.Atan", 1, unary<"Atan">, "The inverse tangent."),
        composite("onnx.Sinh", 1, hyperbolic_sine, "The hyperbolic sine."),
        composite("onnx.Cosh", 1, hyperbolic_cosine, "The hyperbolic cosine."),
        composite("onnx.Tanh", 1, unary<"Tanh">, "The hyperbolic tangent."),
        composite("onnx.Asinh", 1, unary<"Asinh">, "The inverse hyperbolic sine."),
        composite("onnx.Acosh", 1, unary<"Acosh">, "The inverse hyperbolic cosine."),
        composite("onnx.Atanh", 1, unary<"Atanh">, "The inverse hyperbolic tangent."),

        composite("onnx.Equal", 2, binary<"Equal">, "a == b."),
        composite("onnx.Greater", 2, binary<"Greater">, "a > b."),
        composite("onnx.GreaterOrEqual", 2, binary<"GreaterEqual">, "a >= b."),
        composite("onnx.Less", 2, binary<"Less">, "a < b."),
        composite("onnx.LessOrEqual", 2, binary<"LessEqual">, "a <= b."),
        composite("onnx.IsNaN", 1, unary<"IsNan">, "Whether x is NaN."),
        composite("onnx.IsInf", 1, is_infinite, "Whether x is an infinity of a sign that is asked for."),
        composite("onnx.And", 2, binary<"LogicalAnd">, "a and b."),
        composite("onnx.Or", 2, binary<"LogicalOr">, "a or b."),
        composite("onnx.Xor", 2, binary<"LogicalXor">, "Whether exactly one of a and b is true."),
        composite("onnx.Not", 1, unary<"LogicalNot">, "Not x."),
        composite("onnx.BitwiseAnd", 2, binary<"BitwiseAnd">, "The bits that both a and b have."),
        composite("onnx.BitwiseOr", 2, binary<"BitwiseOr">, "The bits that a or b has."),
        composite("onnx.BitwiseXor", 2, binary<"BitwiseXor">, "The bits in which a and b differ."),
        composite("onnx.BitwiseNot", 1, unary<"Invert">, "Flips every bit."),
        composite("onnx.BitShift", 2, shift_bits, "Moves the bits of a by b places."),
    }};

}  // namespace
}  // namespace msconv::onnx_ops
