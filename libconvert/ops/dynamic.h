// Sizes that are unknown until run time: fixing them, judging the claims on them, and choosing them.
//
// The symbols of the graph's inputs are the free ones. A dynamic size that a file declares for a node's result only
// says "unknown": the checker replaces it with the inferred one.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "libconvert/ops/call.h"

namespace msconv {

// Replaces symbols throughout the graph: those named in `dims`, and those that `shapes` fixes for the inputs that it
// lists. A size that a symbol forbids, or a shape that contradicts the declared one, gives an error diagnostic. Throws
// Error if `dims` names no symbol of the graph.
void bind_sizes(Graph& graph, const std::map<ValueId, Sizes>& shapes, const std::map<std::string, int64_t>& dims,
                Diagnostics& diagnostics);

// Adds diagnostics that say for which sizes the open claims hold, and leaves the claims in place. Call it once, after
// the last node. Adds nothing for a graph whose inputs are static.
void settle_claims(const Graph& graph, Findings& findings);

// Gives the symbols that are still open small sizes that meet the claims, and adds a note that says which, or an error
// if it finds none. Returns true if the graph changed; it must then be checked again.
bool choose_sizes(Graph& graph, std::span<const OpenClaim> claims, Diagnostics& diagnostics);

// A size of the call's result that only the contents of its inputs decide, where those are not given. Adds a note.
Dim size_from_data(Call& call);
bool has_sizes_from_data(const Diagnostics& diagnostics);

}  // namespace msconv
