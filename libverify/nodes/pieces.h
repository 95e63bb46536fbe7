// A graph, cut at the values that a runner has shown.
#pragma once

#include <span>
#include <vector>

#include "libconvert/load.h"

namespace msverify {

// One node; or a node with all that lead to it through values that are missing, as after a fusion.
struct GraphPiece {
  std::vector<size_t> nodes;             // Positions in the graph, in its order.
  std::vector<msconv::ValueId> inputs;   // What it reads, but for constants that are not present.
  std::vector<msconv::ValueId> outputs;  // The present results of its last node.
};

// `is_present` has an entry for each value. There is a piece for each node with a present result, in execution order.
// A node whose results are missing is in every piece that needs it, and so perhaps in none. Where that would repeat
// nodes without end, the later such pieces become a single one, the last, with the outputs of them all.
//
// A graph input that is missing is still an input of its pieces.
std::vector<GraphPiece> cut_into_pieces(const msconv::Graph& graph, const std::vector<bool>& is_present);

// The piece as a graph of its own, in the format and with the names of the whole. Weights are shared, not copied.
msconv::Graph graph_of(const msconv::Graph& whole, const GraphPiece& piece);

// The same with its composites expanded, for a checked graph with fixed sizes. `inputs` has a tensor for each of the
// piece's inputs, since some decide the steps. Throws InvalidGraph or Error.
msconv::LoadedGraph runnable_piece(const msconv::LoadedGraph& whole, const GraphPiece& piece,
                                   std::span<const msconv::Tensor> inputs);

}  // namespace msverify
