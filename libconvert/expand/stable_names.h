#pragma once

#include "libconvert/ir/graph.h"

namespace msconv {

// Renames the values from `first_new` on, which an expansion made, after their operator and its neighbours, as in
// "mul_3fa2". With a running count, one more step would rename every later one, and a text diff would show them all.
void name_steps_stably(Graph& graph, ValueId first_new);

}  // namespace msconv
