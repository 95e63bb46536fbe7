#pragma once

#include "libref/ball/fold.h"
#include "libref/kernels/term.h"

namespace msref {

// The row-major position, as int64, of each point within `sizes`; -1 for one outside. There is a term for each axis.
Term positions_within(const std::vector<Term>& coordinates, const Sizes& sizes);

// From data [outer, n, inner] and `count` positions within n: [outer, count, inner], with 0 at position -1.
Term take(const Term& data, const Term& positions);

// From data [count, inner] and `count` positions within `segments`: [segments, inner], where each row folds the rows
// that have its position, in order. Position -1 drops a row.
Term fold_segments(const Term& data, const Term& positions, int64_t segments, std::unique_ptr<Fold> fold);

// A device adds such rows atomically, so in their own type and in any order.
Term sum_segments(const Term& data, const Term& positions, int64_t segments);

}  // namespace msref
