// What the expansions of ONNX's arithmetic operators share.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ops/allowance.h"
#include "libconvert/ops/onnx/settings.h"
#include "libconvert/ops/operands.h"

namespace msconv::onnx_ops {

using operands::insist;

extern const Rule kAttribute;    // An attribute, or an input that acts as one, has a value that ONNX does not allow.
extern const Rule kOperand;      // An operand has a wrong shape.
extern const Rule kUnsupported;  // The node is valid, and is not computed here.

inline bool is_before(const Builder& b, int64_t opset) { return opset_of(b) < opset; }

// A text attribute. The first that is allowed is the default.
std::string choice(const Builder& b, std::string_view name, std::initializer_list<std::string_view> allowed);

// An input that must be there and be a float. Half precision is widened to float32, as runtimes do.
Expr wide_input(Builder& b, size_t position);
Expr widened(Expr x);
void require_same_types(Builder& b, size_t count);  // Of the first inputs, where they are there.

// Back to the operands' type. A device may round a step or two to that type too.
Expr narrowed(Expr y, DType dtype);

// No step if it has that shape. A number beside a tensor of rank 0 gives [1], so results end with this.
Expr shaped(Expr x, const Shape& shape);
void add_like_input(Builder& b, Expr y);  // With the first input's shape and type.

Expr part(Expr x, size_t axis, int64_t first, int64_t count);
Expr mean(Expr x, const Axes& axes, Reduced reduced);
Expr filled(Builder& b, DType dtype, const Sizes& shape, double value);

// The size of a constant that broadcasts along an axis. For a symbolic axis it declines, or gives 1 if only types are
// wanted.
int64_t table_size(const Builder& b, const Dim& length);
Expr counting(Builder& b, const Dim& count, int64_t step = 1);  // int64, from 0 on.

}  // namespace msconv::onnx_ops
