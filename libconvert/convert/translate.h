// Rewrites a graph into the operators that a destination's files can hold.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "libconvert/formats/recognise.h"
#include "libconvert/load.h"
#include "libconvert/ops/builder.h"

namespace msconv {

// A format as a destination. For each node, the first of these that applies is taken:
//   1. `holds` keeps it as it is.
//   2. Its operator's rule replaces it, unless the rule throws Declined.
//   3. Its own expansion replaces it, by one level.
//   4. Its simpler form (simpler.h) replaces it.
//   5. It is a blocker.
// The steps that replace a node are treated in the same way, and a Cast or Reshape is added where a result needs one.
// A format of models never meets FRACTAL_NZ broadcasting, assignments or indices out of range (kernel_conventions.h).
struct Dialect {
  Format format = Format::KernelJson;
  bool (*holds)(const Call& call) = nullptr;
  std::map<std::string_view, Expansion> rules;  // By OpDef::name. Declined's message gives the cause and the remedy.

  // Replaces the file atomically. Every node is one that `holds`, and every value has a name of its own.
  void (*write)(const Graph& graph, const Target& target, Encoding encoding, const std::string& path) = nullptr;

  // Optional. Called once, before the first node: adds errors for what the format cannot hold of the graph as a whole,
  // and may fill in what the steps are to mean, such as `opset`. `graph.format` is still the source's.
  void (*prepare)(Graph& graph, const Target& target, Diagnostics& diagnostics) = nullptr;
};

// Define one at namespace scope beside each writer. Its dialect is made at first use, when all operators are known.
struct Destination {
  Destination(Format format, Dialect (*make)());
};

const Dialect& dialect_of(Format format);

inline TensorType result_type(const Builder& b) { return *b.call().declared(0); }  // Of the node that a rule replaces.

// For a rule that does not apply to a call. Only the second says why, should the node become a blocker.
[[noreturn]] void pass_to_expansion();
[[noreturn]] void decline(const std::string& cause_and_remedy);

// `source` has been through check(), whose errors are blockers too, and `target` names the release that is to read the
// result. Inputs and outputs keep their names and order; shape arithmetic on fixed sizes is folded, and what no result
// needs is dropped. Throws InvalidGraph with every blocker.
Graph translate(const LoadedGraph& source, const Dialect& dialect, const Target& target);

// The same, but it gives the blockers. Their nodes stay in the result as they are.
Graph translate(const LoadedGraph& source, const Dialect& dialect, const Target& target, Diagnostics& blockers);

}  // namespace msconv
