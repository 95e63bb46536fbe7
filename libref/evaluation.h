#pragma once

#include <optional>
#include <span>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libref/exec/execute.h"
#include "libref/kernels/term.h"

namespace msref {

// A runnable graph on given inputs, as expressions. Nothing is computed until `run`.
class Evaluation {
 public:
  // What a tensor holds at some point of the graph. The parts of a complex number lie side by side.
  struct Contents {
    const Expr* expr = nullptr;
    std::optional<size_t> producer;  // The node that computed it; none for an input or a constant.
  };

  // Throws Error if an input is not as the graph declares it.
  Evaluation(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs, const Numerics& numerics, Mode mode);

  // In the order of msconv::results_of.
  const std::vector<Contents>& results() const { return results_; }

  // For each node: the nodes that computed its inputs, and its own results.
  const std::vector<size_t>& sources(size_t node) const { return nodes_[node].sources; }
  const std::vector<const Expr*>& results_of(size_t node) const { return nodes_[node].results; }

  // Covers the elements that have been computed so far.
  const Events& events(size_t node) const { return nodes_[node].events; }

  void run(std::span<const Output> outputs) const { execute(terms_.exprs(), outputs); }

 private:
  struct NodeState {
    std::vector<size_t> sources;
    std::vector<const Expr*> results;
    Events events;
  };

  Terms terms_;
  std::vector<NodeState> nodes_;
  std::vector<Contents> results_;
};

}  // namespace msref
