// Constants as their files and expansions spell them, before they are rounded to a type.
#pragma once

#include <vector>

#include "libconvert/ir/graph.h"

namespace msconv {

// Empty unless the constant is of a float type and was written out.
std::vector<double> written_numbers(const Constant& constant);

// Whether one may be the other, written less precisely: cut to six or more digits, or rounded to float32 or to `dtype`.
// A shorter number, such as 0.5 or 1e-12, means just itself.
bool agree_as_written(double a, double b, DType dtype);

}  // namespace msconv
