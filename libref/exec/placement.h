#pragma once

#include <span>
#include <vector>

#include "libref/exec/expr.h"

namespace msref {

// By expression id.
struct Placement {
  std::vector<bool> is_needed;
  std::vector<bool> is_kept;  // Computed once and held whole, at 16 bytes an element, rather than where it is read.
};

// Keeps what is small and would be computed many times, and what cannot be produced in the order in which it is read.
Placement place(const Exprs& exprs, std::span<const Expr* const> outputs);

}  // namespace msref
