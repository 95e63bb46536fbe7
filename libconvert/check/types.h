#pragma once

#include <span>

#include "libconvert/ops/call.h"

namespace msconv {

// Infers each node's results and holds them against the declared ones. A result that passes has the declared element
// type and layout and the inferred shape; one that a single-op request leaves out is added. `data` is as for Call.
void check_types(Graph& graph, const Target& target, std::span<const Tensor* const> data, Findings& findings);

}  // namespace msconv
