// Which nodes of a converted graph compute something else than their counterparts in its source.
#pragma once

#include <vector>

#include "libconvert/load.h"
#include "libverify/judge/judge.h"

namespace msverify {

struct DifferingNodes {
  std::vector<Finding> nodes;  // Of the converted graph, in execution order.
  // A weight differs, and no node was added or removed that might make up for it, as a folded batch norm would.
  bool has_plain_weight_change = false;
};

// Both are checked and have fixed sizes. They are lowered to primitives and matched by structure. A pair that is not
// written alike is computed on the same operands, and differs if its results do by over `share` of their largest.
DifferingNodes find_differing_nodes(const msconv::LoadedGraph& source, const msconv::LoadedGraph& converted,
                                    double share);

}  // namespace msverify
