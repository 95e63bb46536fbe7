// Which node of one graph stands for which of another, whatever their names and order.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "libconvert/ir/graph.h"

namespace msconv {

// What two matched nodes read in the same place, or what two graphs give as the same output.
struct ValuePair {
  std::optional<ValueId> older;  // Empty where only the other side has one.
  std::optional<ValueId> newer;
  bool is_same = false;         // The same input, the same result of matched nodes, or constants with equal bytes.
  bool has_lone_maker = false;  // One of them comes from a node that has no partner.
};

struct NodePair {
  size_t older = 0;
  size_t newer = 0;
  std::vector<ValuePair> operands;  // In the older node's order.
};

struct Matching {
  std::vector<NodePair> pairs;  // Each list is in an order of execution.
  std::vector<size_t> only_older;
  std::vector<size_t> only_newer;
  std::vector<ValuePair> outputs;
};

// Inputs and outputs correspond by position. Nodes that compute the same thing in the same way always match. The others
// match by their neighbours, so a pair may differ in constants, attributes, types and even operator. Time is about
// linear in nodes and in the bytes of constants. Throws Error for a graph with a cycle.
Matching match_graphs(const Graph& older, const Graph& newer);

}  // namespace msconv
