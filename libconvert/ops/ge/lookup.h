// Which definition applies to a `ge.*` node. That depends on the graph in which it stands.
#pragma once

#include <string_view>

#include "libconvert/ir/graph.h"
#include "libconvert/ops/op.h"
#include "libconvert/profiles/profile.h"

namespace msconv {

namespace ge {
struct Definition;
}

// As find_op(node.op), except that an operator of GE graphs has only its signature outside one, and that a node of one
// which has no meaning for us gets a definition that says why.
const OpDef* find_op(const Graph& graph, const Node& node);

namespace ge_ops {

// A constant whose value the file leaves out.
inline constexpr std::string_view kValuelessConstant = "ge.Const";

// Bookkeeping attributes of a GE graph's nodes.
inline constexpr std::string_view kInputFormats = "_input_formats";  // Each input's order of axes, such as "HWCN".
inline constexpr std::string_view kCompiled = "_compiled";           // How the compiler has changed the node.
inline constexpr std::string_view kHasSubgraphs = "_has_subgraphs";

bool is_graph_operator(std::string_view op);                         // With its prefix.
const ge::Definition* find_graph_definition(std::string_view type);  // Without it.

// Whether the node of a GE graph is refused whatever its operands are.
bool is_refused(const Graph& graph, const Node& node, const Target& target);

}  // namespace ge_ops
}  // namespace msconv
