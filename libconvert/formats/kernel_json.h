// Graph-kernel JSON in all its dialects; docs/kernel-json.md describes them.
#pragma once

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/graph.h"
#include "libconvert/support/json.h"

namespace msconv {

// Reads on after an error. The graph then lacks the ops that could not be read, and an operand that could not be read
// is a value without a type.
Graph read_kernel_json(Json root, Diagnostics& diagnostics);

// Always a composite description: of the version that was read, or v0 for a single-op request. The graph must have
// passed check().
Json write_kernel_json(const Graph& graph);

}  // namespace msconv
