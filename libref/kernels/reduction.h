#pragma once

#include "libref/ball/fold.h"
#include "libref/kernels/term.h"

namespace msref {

// The axes are sorted, and the result lacks them.
Term reduce(const Term& x, const std::vector<size_t>& axes, std::unique_ptr<Fold> fold);

// In any order, in the accumulator that the profile gives for the type.
Term sum_over(const Term& x, const std::vector<size_t>& axes);

// The index of the extreme element along an axis. The first wins a tie, and NaN beats every number.
Term search(const Term& x, size_t axis, Extreme which, DType index_type);

}  // namespace msref
