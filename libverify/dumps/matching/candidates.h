// The values of a model that one dumped output may be, going by its place in the graph.
#pragma once

#include <set>
#include <vector>

#include "libverify/dumps/matching/flow.h"
#include "libverify/dumps/matching/match.h"

namespace msverify::matching {

// What says that an output is a certain node's, from weakest to strongest.
enum class Naming {
  None,
  Alike,   // The operator has the node's name, which a backend may have given out anew.
  Source,  // The dump names the node as the operator's source.
  Mapped,  // The user says so.
};

struct Candidate {
  Match match;  // With the one result.
  Naming naming = Naming::None;
  int type_likeness = 0;       // Of the operator and the last node.
  size_t steps = 0;            // Nodes that compute something from the inputs.
  size_t equal = 0;            // Operands whose bytes the operators read.
  size_t guessed = 0;          // Operands paired with a tensor of unknown origin, by its size.
  size_t unread = 0;           // Operands that the operators would have read, and did not.
  size_t foreign = 0;          // Values of the model that the operators read, and the nodes do not.
  bool readers_agree = false;  // What comes next in the dump is what comes next in the model.
};

struct Search {
  const Model& model;
  const Dump& dump;
  const Flow& flow;
  const std::set<size_t>& ready;  // Nodes with an operand that is known, and no match yet.
  size_t op;
  const Seen& output;
  const Cone& cone;
  size_t mapped_node;  // Or kNone.
};

// The likeliest first. Unless `may_be_fused`, only the nodes next to what is known are tried.
std::vector<Candidate> find_candidates(const Search& search, bool may_be_fused);

}  // namespace msverify::matching
