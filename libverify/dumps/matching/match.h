// Nodes of a model, with the dumped operators that ran them.
#pragma once

#include <optional>
#include <vector>

#include "libverify/dumps/dump.h"
#include "libverify/dumps/matching/model.h"
#include "libverify/nodes/pieces.h"

namespace msverify::matching {

struct Operand {
  msconv::ValueId value = 0;
  msconv::ValueId source = 0;            // The value that it has its bytes from: itself, or one before a view.
  const DumpTensor* upstream = nullptr;  // The source as its producer or the user gave it. Null for a weight.
  const DumpTensor* own = nullptr;       // What the operator read, if that was dumped.
  bool is_as_expected = false;           // `own` has the very bytes of the source.
};

struct Match {
  std::vector<size_t> nodes;      // In the graph's order. The last gives the results.
  std::vector<size_t> operators;  // In the dump's order.
  std::vector<Operand> operands;
  std::vector<msconv::ValueId> results;
  std::vector<const DumpTensor*> outputs;  // One for each result.
};

// The model's own, or else what its producer gave. Throws Error if neither is known.
msconv::Tensor expected_tensor(const Model& model, const Operand& operand);

// The nodes as a graph that can run, on the dumped operands, and in the types that were dumped.
struct RunnableMatch {
  msconv::Graph graph;
  std::vector<msconv::Tensor> inputs;
  std::vector<std::optional<msconv::Tensor>> actual;
  std::optional<msconv::DType> narrowed_to;  // Where the dump's floats are narrower than the model's.
};

RunnableMatch make_runnable(const Model& model, const Match& match);  // Throws Error.

}  // namespace msverify::matching
