// Calls of a composite, found by asking its own rules what they take. Nothing here knows an operator or a change.
#pragma once

#include <string>
#include <vector>

#include "libconvert/ops/op.h"
#include "libverify/versions/isolate.h"

namespace msverify::versions {

// Calls that at least one of the releases takes, over ranks, layouts, attributes, types and processors; empty if none
// was found. A chip in the options is the only one tried.
std::vector<msconv::LoadedGraph> probes_of(const msconv::OpDef& op, const Releases& releases,
                                           const msconv::LoadOptions& options);

// "float16[4,4], float16[4], axis=0, on ascend910b"
std::string describe_probe(const msconv::LoadedGraph& probe);

}  // namespace msverify::versions
