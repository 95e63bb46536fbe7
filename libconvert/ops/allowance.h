// How a composite's radius comes to cover algorithms other than its own steps.
#pragma once

#include "libconvert/ops/formula.h"

namespace msconv {

// Whether the steps are made to be computed here. Steps that are only typed or converted need no allowance.
inline bool is_for_running(const Builder& b) { return b.purpose() == Builder::Purpose::Running; }

// `x`, with a radius that is wider by the size of `error`. If the steps are not for running, `x` itself.
Expr allowing(Expr x, const Operand& error);

// The gap between 1 and the next number of a float type.
double epsilon_of(DType dtype);

}  // namespace msconv
