// How two graphs differ, apart from names, the order of nodes and the order of operands that commute.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ir/graph.h"

namespace msconv {

struct GraphChange {
  enum class Subject { Graph, Input, Output, Node, Attr, Constant, Weight, Operand, Type };
  enum class Kind { Added, Removed, Changed };

  Subject subject = Subject::Node;
  Kind kind = Kind::Changed;
  std::string op;        // Empty unless it is about a node.
  std::string old_node;  // Empty where that graph has none.
  std::string new_node;
  std::string name;       // Of the input, output, attribute or weight.
  std::string old_value;  // What each graph has there, in words.
  std::string new_value;
  std::string message;  // All of the above, as a line.
};

// Empty if the graphs are equal. A change that only follows from a listed one is left out. Throws Error for a cycle.
std::vector<GraphChange> diff_graphs(const Graph& older, const Graph& newer);

std::string_view name_of(GraphChange::Subject subject);
std::string_view name_of(GraphChange::Kind kind);

// As in schemas/graph-diff-report.schema.json.
Json changes_json(const std::vector<GraphChange>& changes);

}  // namespace msconv
