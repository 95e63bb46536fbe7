// A runner computes a model's composite whole, by whichever algorithm it likes. So there an expansion lists the legal
// ones, and the reference's radius covers them all. docs/verdicts.md names them.
#pragma once

#include <string_view>
#include <vector>

#include "libconvert/ops/formula.h"

namespace msconv {

// Whether the steps are for running a model's node or a single-op request, or a step of one. Only then may an
// expansion use what follows.
bool is_computed_whole(const Builder& b);

// One value by several algorithms, in one type and shape. The first gives the midpoint, and is the one emulated.
Expr any_of(const std::vector<Expr>& algorithms);

// The same, but the second counts only once the first has failed, and then with a warning that has its name.
Expr or_reluctantly(Expr usual, Expr lossy, std::string_view name);

// A number of the formula. Its midpoint is exact, and a device holds it rounded to the type of `beside`.
Operand real_number(double value, Expr beside);

// Admits the algorithms that count only reluctantly. Returns the nodes that have one; their attribute `lossy` names it.
std::vector<size_t> admit_lossy_algorithms(Graph& graph);
bool has_lossy_algorithms(const Graph& graph);

// A runnable graph as a device would be given it: each value's first algorithm alone, with its numbers rounded and no
// allowance. The inputs and outputs keep their ids.
Graph with_first_algorithms(Graph graph);

}  // namespace msconv
