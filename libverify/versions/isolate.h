// One composite of a graph, as a small graph of its own.
#pragma once

#include <string>

#include "libverify/versions/sides.h"

namespace msverify::versions {

struct Releases {
  const msconv::Profile& from;
  const msconv::Profile& to;
};

// The node of `checked` alone, with the sizes that it has in `steps`, the expansion of `checked`. Float weights become
// inputs, and given inputs that are no floats become constants.
msconv::LoadedGraph isolated(const msconv::LoadedGraph& checked, const msconv::Graph& steps, const msconv::Node& node,
                             GivenInputs given);

// Equal for two graphs of one node that are the same call.
std::string signature_of(const msconv::Graph& call);

// Makes sizes smaller for as long as the call stays legal and its two expansions differ as they did. Equal sizes stay
// equal, and others stay apart. Returns whether it changed any.
bool shrink(msconv::LoadedGraph& call, const Releases& releases);

// Throws InvalidGraph.
msconv::Graph steps_under(const msconv::LoadedGraph& call, const msconv::Profile& release);

}  // namespace msverify::versions
