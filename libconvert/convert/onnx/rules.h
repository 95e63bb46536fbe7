// The rules that write shared operators as ONNX's, in the forms of `kWrittenOpset`.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "libconvert/convert/translate.h"
#include "libconvert/ops/contents.h"
#include "libconvert/ops/formula.h"

namespace msconv::to_onnx {

// The oldest with LayerNormalization, so that the most tools read the result.
inline constexpr int64_t kWrittenOpset = 17;

using Rules = std::map<std::string_view, Expansion>;

Rules arithmetic_rules();
Rules layer_rules();
Rules movement_rules();

// A step of the ONNX operator `op`, which has no prefix here.
Expr node(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs = {});

Expr scalar(Builder& b, double value, DType dtype);  // Of rank 0.
Sizes as_sizes(const Axes& axes);

// The shape as a tensor. A dynamic size is read from the axis of `x` that has it, and one other may be left as -1.
Expr shape_operand(Expr x, const Shape& shape, bool may_leave_one);

// Leaves the call to its expansion if the graph reads a result from `first` on.
void pass_if_reads_results_from(const Builder& b, size_t first);

}  // namespace msconv::to_onnx
