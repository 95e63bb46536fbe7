#include "libverify/nodes/node_run.h"

#include <algorithm>
#include <chrono>

namespace msverify {

using msconv::Tensor;
using msconv::ValueId;

bool goes_node_by_node(const Job& job, const Runner& runner) {
  const msconv::Graph& graph = job.loaded.graph;
  return graph.is_model() && job.as_read != nullptr && job.as_read->graph.nodes.size() > 1 &&
         (runner.is_built_in() || runner.shows_inner_values()) &&
         std::none_of(graph.nodes.begin(), graph.nodes.end(), msconv::is_assignment);
}

NodeRun::NodeRun(const msconv::LoadedGraph& whole, const Job& job, const Runner& runner)
    : whole_(whole),
      numerics_(job.numerics),
      runner_(runner),
      is_present_(whole.graph.values.size()),
      readers_left_(is_present_.size()),
      held_(is_present_.size()) {
  const msconv::Graph& graph = whole.graph;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    is_present_[graph.inputs[i]] = true;
    held_[graph.inputs[i]] = job.inputs[i].reshaped(sizes_of(graph.type(graph.inputs[i]).shape));
    ++readers_left_[graph.inputs[i]];
  }
  for (const msconv::Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) is_present_[id] = !graph.values[id].is_absent;
  }
  pieces_ = cut_into_pieces(graph, is_present_);
  for (const GraphPiece& piece : pieces_) {
    for (const ValueId id : piece.inputs) ++readers_left_[id];
  }
  for (const ValueId id : graph.outputs) {
    ++readers_left_[id];
    if (!is_present_[id]) held_[id] = graph.values[id].constant.value().data;
  }
}

Tensor NodeRun::load(ValueId value) {
  while (!held_[value]) {
    if (failure_) std::rethrow_exception(failure_);
    const auto start = std::chrono::steady_clock::now();
    try {
      run_next();
    } catch (const msconv::Error&) {
      failure_ = std::current_exception();
    }
    seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  return held_[value].value();
}

void NodeRun::run_next() {
  if (next_ > 0) {
    for (const ValueId id : pieces_[next_ - 1].outputs) {
      if (readers_left_[id] == 0) held_[id].reset();
    }
  }
  const GraphPiece& piece = pieces_.at(next_++);
  std::vector<Tensor> inputs;
  for (const ValueId id : piece.inputs) {
    inputs.push_back(held_[id].value());
    if (--readers_left_[id] == 0) held_[id].reset();
  }
  const std::vector<Tensor> results = runner_.run({runnable_piece(whole_, piece, inputs), inputs, numerics_});
  for (size_t i = 0; i < piece.outputs.size(); ++i) held_[piece.outputs[i]] = results.at(i);
}

std::vector<Tensor> NodeRun::results() {
  if (failure_) std::rethrow_exception(failure_);
  std::vector<Tensor> tensors;
  tensors.reserve(whole_.graph.outputs.size());
  for (const ValueId id : whole_.graph.outputs) tensors.push_back(load(id));
  return tensors;
}

}  // namespace msverify
