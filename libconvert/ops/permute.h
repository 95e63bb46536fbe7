// Steps that reorder axes. They add nothing for the order that a tensor has.
#pragma once

#include "libconvert/ops/builder.h"

namespace msconv {

Expr permuted(Expr x, const Sizes& order);
Expr swap_axes(Expr x, size_t a, size_t b);

}  // namespace msconv
