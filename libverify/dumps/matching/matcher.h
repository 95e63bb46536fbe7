// Walks a dump in execution order, and gives each operator its place in the model. Equal bytes show what an operator
// read; types, sizes and names narrow down the nodes that read the same; where doubt remains, their values settle it.
#pragma once

#include <string>
#include <vector>

#include "libref/numerics.h"
#include "libverify/dumps/matching/match.h"
#include "libverify/dumps/name_map.h"

namespace msverify::matching {

enum class Role {
  Unmatched,
  Matched,
  Move,    // A copy, a cast or a change of layout that the model does not have.
  Repeat,  // A cell that repeats its operators' tensors, or a query that gives no tensor.
};

struct Matching {
  std::vector<Match> matches;               // In execution order.
  std::vector<Role> roles;                  // By operator.
  std::vector<size_t> last_moves;           // Those whose result no operator reads.
  std::vector<const DumpTensor*> tensors;   // By value: what stands for it, or null.
  std::vector<bool> is_known;               // By value: it is a constant, or has the bytes of a known value.
  std::vector<std::string> unread_tensors;  // Each with the cause.
  size_t unused_outputs = 0;                // Of matched operators; the model has no use for them.
};

// `inputs` has an entry for each input of the graph, which is null where it is not known. Throws Error for a pair of
// names that are not an operator's and a node's.
Matching match_dump(const Model& model, const Dump& dump, const std::vector<const DumpTensor*>& inputs,
                    const std::vector<NamePair>& pairs, const msref::Numerics& numerics);

}  // namespace msverify::matching
