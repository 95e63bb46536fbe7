#pragma once

#include "libref/kernels/term.h"

namespace msref {

Term concat(const std::vector<Term>& parts, size_t axis);

// `fill` has one element. The widths are not negative.
Term pad(const Term& x, const Sizes& before, const Sizes& after, const Term& fill);

// Between matrices [..., M, N] and FRACTAL_NZ's [..., N/16, M/16, 16, 16], which is padded with zeros.
Term to_fractals(const Term& matrices);
Term from_fractals(const Term& fractals);

}  // namespace msref
