// Judges a model node by node, each on the runner's own inputs to it. Radii then never grow with the model's depth, and
// a wrong node makes no later one look wrong.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "libverify/judge/judge.h"
#include "libverify/nodes/pieces.h"

namespace msverify {

// The values that a runner computed or read, by their ids in the graph. One thread calls it.
class ValueSource {
 public:
  virtual ~ValueSource() = default;

  // True also of the graph's inputs, where they are known. A weight that it has is taken in place of the graph's.
  virtual bool has(msconv::ValueId value) const = 0;

  // Pieces ask in execution order, each for its inputs and then its outputs, and drop them soon. If this throws Error,
  // the piece is not judged, and the message is the reason.
  virtual msconv::Tensor load(msconv::ValueId value) = 0;
};

struct PieceJudgement {
  GraphPiece piece;
  std::string not_judged;  // Why; empty if it was. The verdict is then Error, as is that of each result.
  Judgement judgement;     // A result for each of the piece's outputs, with its worst element.

  Verdict verdict() const { return judgement.verdict; }
  double worst_ratio() const;
};

struct NodeJudgement {
  std::vector<PieceJudgement> pieces;  // In execution order.
  std::vector<size_t> unseen_nodes;    // Those in no piece, since no present value depends on them.
};

// `whole` is checked and has fixed sizes, as Job::whole() gives it. Holds the tensors of one piece at a time, or of
// several small ones, which are judged side by side.
NodeJudgement judge_nodes(const msconv::LoadedGraph& whole, ValueSource& source, const msref::Numerics& numerics,
                          const ClassicTolerance& classic = {});

// The results and findings of all pieces as one judgement, in execution order. A result's index is its position among
// the graph's outputs, and inner values are numbered on from there. With no piece, the verdict is Error.
Judgement joined(const msconv::Graph& whole, const NodeJudgement& nodes);

// The node as the file spells it.
NodeRef file_node(const msconv::Graph& whole, size_t node);

}  // namespace msverify
