// The file that `atc --singleop` takes: a JSON list of independent calls of GE operators.
#pragma once

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/graph.h"
#include "libconvert/support/json.h"

namespace msconv {

bool is_atc_json(const Json& root);

// One `ge.*` node for each call. A call that cannot be read is reported and left out.
Graph read_atc_json(const Json& root, Diagnostics& diagnostics);

}  // namespace msconv
