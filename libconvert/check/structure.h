#pragma once

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/graph.h"

namespace msconv {

// The rules on how nodes are connected, whatever they compute: order, cycles and outputs.
void check_structure(const Graph& graph, Diagnostics& diagnostics);

}  // namespace msconv
