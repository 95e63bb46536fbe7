#pragma once

#include "libref/kernels/functions.h"
#include "libref/kernels/term.h"

namespace msref {

// The operands share a type and are broadcast together.
Term apply(const Function& function, const std::vector<Term>& operands);
Term apply(const Function& function, const std::vector<Term>& operands, const Rounding& rounding);

inline Term operator+(const Term& a, const Term& b) { return msref::apply(functions::kAdd, {a, b}); }
inline Term operator-(const Term& a, const Term& b) { return msref::apply(functions::kSub, {a, b}); }
inline Term operator*(const Term& a, const Term& b) { return msref::apply(functions::kMul, {a, b}); }
inline Term operator/(const Term& a, const Term& b) { return msref::apply(functions::kDiv, {a, b}); }
inline Term operator-(const Term& x) { return msref::apply(functions::kNeg, {x}); }

// As C converts. A float that is NaN or out of an integer type's range leaves the result undecided.
Term cast(const Term& x, DType type);

// An undecided condition gives a ball that covers both branches.
Term select(const Term& condition, const Term& if_true, const Term& if_false);

}  // namespace msref
