#pragma once

#include <string>

#include "libconvert/load.h"

namespace msconv {

// Cuts a checked graph down to the part that `range`, "FROM:TO", names. Each side lists tensors or nodes, with commas
// between them. A node counts as inside the part. An empty side stands for the graph's own inputs or outputs. Errors
// of the nodes that are cut away are dropped. Throws Error.
void extract(LoadedGraph& loaded, const std::string& range);

}  // namespace msconv
