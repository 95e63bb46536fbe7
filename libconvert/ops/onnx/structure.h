// What the operators that reshape, slice and index share.
#pragma once

#include <initializer_list>

#include "libconvert/ops/contents.h"
#include "libconvert/ops/formula.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/onnx/settings.h"

namespace msconv::onnx_ops {

// Whether only types are wanted, and one of these operands is given but holds values that are not known.
bool has_open_setting(const Builder& b, std::initializer_list<size_t> positions);

// Sizes that only the data decides. A note says so.
Shape open_sizes(Builder& b, size_t count);

// The length of an operand that lists sizes or axes.
size_t list_length(const Builder& b, size_t position);

// Counted from the front, in the order listed. Throws RuleError if one is out of range or repeated.
Axes distinct_axes(const Builder& b, const Sizes& listed, size_t rank);

// 0, 1, ... as int64 along one axis of a tensor of this rank, whose other sizes are 1.
Expr counting_along(Builder& b, const Dim& count, size_t axis = 0, size_t rank = 1);

Expr scalar(Builder& b, int64_t value, DType dtype = DType::Int64);

}  // namespace msconv::onnx_ops
