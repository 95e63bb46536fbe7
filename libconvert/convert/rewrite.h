// The edits of a checked graph that conversion is made of.
#pragma once

#include <vector>

#include "libconvert/ops/builder.h"

namespace msconv {

// The nodes that stand for `node` by one level of `expansion`, with their new values added to `graph`. They give the
// node's results in the types that those have. Throws RuleError.
std::vector<Node> steps_for(Graph& graph, const Node& node, const Target& target, Expansion expansion);

// A Reshape from one value of the graph to another.
Node reshaping(const Graph& graph, ValueId from, ValueId to);

// Drops the nodes that no output or assignment needs, and then the values that nothing mentions.
void drop_unused(Graph& graph);

// Gives every value, and every node, a name that no other has. Inputs and outputs keep theirs where they can.
void name_uniquely(Graph& graph);

}  // namespace msconv
