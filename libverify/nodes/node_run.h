#pragma once

#include <exception>
#include <optional>

#include "libverify/nodes/judge_nodes.h"
#include "libverify/runners/runner.h"

namespace msverify {

// Whether a case is run and judged node by node: a model of several nodes that overwrites no input, on a runner that
// is our own arithmetic or shows inner values. Another runner's nodes would each be compiled alone, which is not how it
// runs a model.
bool goes_node_by_node(const Job& job, const Runner& runner);

// Runs a graph one node at a time, as far as is needed for the value that is asked for. Each node gets its inputs as
// stored in their declared types. A value can be loaded until the last node that reads it has run.
class NodeRun final : public ValueSource {
 public:
  // `whole` is job.whole().
  NodeRun(const msconv::LoadedGraph& whole, const Job& job, const Runner& runner);

  bool has(msconv::ValueId value) const override { return is_present_[value]; }
  msconv::Tensor load(msconv::ValueId value) override;

  // The graph's outputs. Throws what the runner threw, if it did.
  std::vector<msconv::Tensor> results();

  double seconds() const { return seconds_; }  // That the runner took.

 private:
  void run_next();

  const msconv::LoadedGraph& whole_;
  const msref::Numerics& numerics_;
  const Runner& runner_;
  std::vector<bool> is_present_;
  std::vector<GraphPiece> pieces_;
  std::vector<size_t> readers_left_;
  std::vector<std::optional<msconv::Tensor>> held_;
  size_t next_ = 0;
  std::exception_ptr failure_;
  double seconds_ = 0;
};

}  // namespace msverify
