#include "libverify/nodes/pieces.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "libconvert/expand/expand.h"
#include "libconvert/ops/op.h"

namespace msverify {
namespace {

using msconv::Graph;
using msconv::Node;
using msconv::ValueId;

constexpr size_t kNone = std::numeric_limits<size_t>::max();

// All pieces together hold about this many times the graph's nodes at most.
constexpr size_t kMostRepeats = 16;

class Cutter {
 public:
  Cutter(const Graph& graph, const std::vector<bool>& is_present)
      : graph_(graph),
        is_present_(is_present),
        producers_(graph.values.size(), kNone),
        last_piece_of_(graph.nodes.size(), kNone) {
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
      for (const ValueId id : graph.nodes[node].outputs) producers_[id] = node;
    }
  }

  std::vector<GraphPiece> cut() {
    std::vector<GraphPiece> pieces;
    std::vector<size_t> rest;
    size_t held = 0;
    for (size_t node = 0; node < graph_.nodes.size(); ++node) {
      const Node& last = graph_.nodes[node];
      if (std::none_of(last.outputs.begin(), last.outputs.end(), [&](ValueId id) { return is_present_[id]; })) continue;
      if (held > kMostRepeats * graph_.nodes.size() &&
          std::any_of(last.inputs.begin(), last.inputs.end(), [&](ValueId id) { return must_compute(id); })) {
        rest.push_back(node);
      } else {
        held += pieces.emplace_back(piece_ending_in({node}, pieces.size())).nodes.size();
      }
    }
    if (!rest.empty()) pieces.push_back(piece_ending_in(rest, pieces.size()));
    return pieces;
  }

 private:
  bool must_compute(ValueId id) const { return !is_present_[id] && producers_[id] != kNone; }

  GraphPiece piece_ending_in(const std::vector<size_t>& ends, size_t number) {
    GraphPiece piece{.nodes = ends};
    for (const size_t node : ends) {
      last_piece_of_[node] = number;
      for (const ValueId id : graph_.nodes[node].outputs) {
        if (is_present_[id]) piece.outputs.push_back(id);
      }
    }
    for (size_t next = 0; next < piece.nodes.size(); ++next) {
      for (const ValueId id : graph_.nodes[piece.nodes[next]].inputs) {
        if (!must_compute(id)) {
          if (is_present_[id] || !graph_.values[id].constant) piece.inputs.push_back(id);
        } else if (last_piece_of_[producers_[id]] != number) {
          last_piece_of_[producers_[id]] = number;
          piece.nodes.push_back(producers_[id]);
        }
      }
    }
    std::sort(piece.nodes.begin(), piece.nodes.end());
    std::sort(piece.inputs.begin(), piece.inputs.end());
    piece.inputs.erase(std::unique(piece.inputs.begin(), piece.inputs.end()), piece.inputs.end());
    return piece;
  }

  const Graph& graph_;
  const std::vector<bool>& is_present_;
  std::vector<size_t> producers_;
  std::vector<size_t> last_piece_of_;
};

void require_runnable(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const std::string_view reason = msconv::find_op(node.op)->not_runnable;
    if (!reason.empty()) throw msconv::Error(fmt::format("{} can be checked but not run: {}", node.op, reason));
  }
}

}  // namespace

std::vector<GraphPiece> cut_into_pieces(const Graph& graph, const std::vector<bool>& is_present) {
  return Cutter(graph, is_present).cut();
}

Graph graph_of(const Graph& whole, const GraphPiece& piece) {
  Graph graph{.name = whole.name,
              .path = whole.path,
              .process = whole.process,
              .ms_version = whole.ms_version,
              .chip = whole.chip,
              .is_single_op = whole.is_single_op,
              .format = whole.format,
              .opset = whole.opset};
  // A node may be here for a missing result, and have another that is given. Readers then take the given one.
  std::unordered_map<ValueId, ValueId> read;
  std::unordered_map<ValueId, ValueId> made;
  for (const ValueId id : piece.inputs) {
    graph.inputs.push_back(read[id] = graph.add_value(whole.values[id]));
    graph.values.back().constant.reset();
  }
  for (const size_t position : piece.nodes) {
    Node& node = graph.nodes.emplace_back(whole.nodes[position]);
    for (ValueId& id : node.inputs) {
      if (!read.contains(id)) read[id] = graph.add_value(whole.values[id]);
      id = read[id];
    }
    for (ValueId& id : node.outputs) {
      made[id] = graph.add_value(whole.values[id]);
      if (!read.emplace(id, made[id]).second) graph.values[read[id]].name += ".given";
      id = made[id];
    }
  }
  for (const ValueId id : piece.outputs) graph.outputs.push_back(made.at(id));
  return graph;
}

msconv::LoadedGraph runnable_piece(const msconv::LoadedGraph& whole, const GraphPiece& piece,
                                   std::span<const msconv::Tensor> inputs) {
  msconv::LoadedGraph loaded{graph_of(whole.graph, piece), whole.target};
  Graph& graph = loaded.graph;
  std::vector<const msconv::Tensor*> data(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) data[graph.inputs[i]] = &inputs[i];
  if (!expand(graph, loaded.target, msconv::ExpandMode::ForRunning, loaded.diagnostics, data)) {
    throw msconv::InvalidGraph(graph.path, loaded.diagnostics);
  }
  require_runnable(graph);
  return loaded;
}

}  // namespace msverify
