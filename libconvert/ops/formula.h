// The operators and functions that let an expansion read like its formula. Each adds a step to its operand's builder.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "libconvert/ops/builder.h"

namespace msconv {

// A tensor, or a number that takes the type of the tensor beside it.
struct Operand {
  Operand(Expr value) : tensor(value) {}
  Operand(double value) : number(value) {}
  std::optional<Expr> tensor;
  double number = 0;
};

// At least one operand is a tensor.
Expr elementwise(std::string_view op, const std::vector<Operand>& operands, Attrs attrs = {});

inline Expr operator-(Expr x) { return elementwise("Neg", {x}); }
inline Expr operator+(const Operand& a, const Operand& b) { return elementwise("Add", {a, b}); }
inline Expr operator-(const Operand& a, const Operand& b) { return elementwise("Sub", {a, b}); }
inline Expr operator*(const Operand& a, const Operand& b) { return elementwise("Mul", {a, b}); }
inline Expr operator/(const Operand& a, const Operand& b) { return elementwise("RealDiv", {a, b}); }
inline Expr operator<(const Operand& a, const Operand& b) { return elementwise("Less", {a, b}); }
inline Expr operator<=(const Operand& a, const Operand& b) { return elementwise("LessEqual", {a, b}); }
inline Expr operator>(const Operand& a, const Operand& b) { return elementwise("Greater", {a, b}); }
inline Expr operator>=(const Operand& a, const Operand& b) { return elementwise("GreaterEqual", {a, b}); }
inline Expr operator!(Expr x) { return elementwise("LogicalNot", {x}); }
inline Expr operator&(Expr a, Expr b) { return elementwise("LogicalAnd", {a, b}); }
inline Expr operator|(Expr a, Expr b) { return elementwise("LogicalOr", {a, b}); }
inline Expr is_equal(const Operand& a, const Operand& b) { return elementwise("Equal", {a, b}); }
inline Expr maximum(const Operand& a, const Operand& b) { return elementwise("Maximum", {a, b}); }
inline Expr minimum(const Operand& a, const Operand& b) { return elementwise("Minimum", {a, b}); }
inline Expr abs(Expr x) { return elementwise("Abs", {x}); }
inline Expr erf(Expr x) { return elementwise("Erf", {x}); }
inline Expr exp(Expr x) { return elementwise("Exp", {x}); }
inline Expr log(Expr x) { return elementwise("Log", {x}); }
inline Expr rsqrt(Expr x) { return elementwise("Rsqrt", {x}); }
inline Expr sqrt(Expr x) { return elementwise("Sqrt", {x}); }
inline Expr tanh(Expr x) { return elementwise("Tanh", {x}); }
inline Expr square(Expr x) { return x * x; }
inline Expr select(Expr condition, const Operand& if_true, const Operand& if_false) {
  return elementwise("Select", {condition, if_true, if_false});
}

Expr cast(Expr x, DType dtype);  // No step if it has that type.

// The caller sees to it that the counts of elements agree for all values of the symbols.
Expr reshape(Expr x, const Shape& shape, std::string_view layout = kDefaultLayout);
Expr broadcast_to(Expr x, const Shape& shape, std::string_view layout = kDefaultLayout);

// Stored axes, sorted and distinct. An empty list reduces nothing.
using Axes = std::vector<size_t>;
Axes axes_between(size_t first, size_t end);
Dim count_along(const Shape& shape, const Axes& axes);
Shape with_ones_at(Shape shape, const Axes& axes);
Shape without_axes(const Shape& shape, const Axes& axes);

enum class Reduced { Dropped, Kept };
Expr reduce(std::string_view op, Expr x, const Axes& axes, Reduced reduced, Attrs attrs = {});
inline Expr sum(Expr x, const Axes& axes, Reduced reduced) { return reduce("ReduceSum", x, axes, reduced); }
inline Expr sum_all(Expr x) { return sum(x, axes_between(0, x.rank()), Reduced::Dropped); }

// Axis 1, or the last where the layout or the attribute `format` or `data_format` says NHWC.
size_t channel_axis(Expr x);
Axes axes_except(size_t kept, size_t rank);

// A vector with a value for each channel, shaped to broadcast against `x`.
Expr along_channels(Expr vector, Expr x, size_t channel);

// The shape before tiling, padding included, if the tensor is FRACTAL_NZ. Else its own.
Shape logical_shape(const TensorType& type);

// Reduces axes of the logical shape and keeps them, so that the result broadcasts against `x` in any layout.
Expr reduce_logical(std::string_view op, Expr x, const Axes& axes, Attrs attrs = {});

// Overwrites a kernel input. As a kernel's output, the result is fake.
Expr assign(Expr target, Expr value);
Expr inplace_assign(Expr target, Expr value, Expr passed_on);

}  // namespace msconv
