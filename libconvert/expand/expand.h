#pragma once

#include <span>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/graph.h"
#include "libconvert/profiles/profile.h"

namespace msconv {

enum class ExpandMode {
  // Declines what the release's expander declines. A single-op request for a primitive expands too, if it can.
  AsRelease,
  // Expands whatever has a meaning, and leaves primitives alone.
  ForRunning,
};

// Replaces the composites of a graph that has passed check() by primitives; the result is no longer a single-op
// request. Existing values keep their ids and names. Adds notes on how well each expansion is known. If a composite
// cannot expand, adds an error that says why, leaves the graph as it was and returns false. `data` is as Call takes it.
bool expand(Graph& graph, const Target& target, ExpandMode mode, Diagnostics& diagnostics,
            std::span<const Tensor* const> data = {});

}  // namespace msconv
