#pragma once

#include <string>

#include "libconvert/load.h"

namespace msverify {

// Writes a checked graph in its own format, composites whole, and returns the path: `stem` and the format's ending.
// A single operator stays one. Throws InvalidGraph or Error.
std::string write_graph_file(const msconv::LoadedGraph& checked, const std::string& stem);

// "Add(float32[3,17], float32[17])", with the attributes after the operands.
std::string describe_call(const msconv::Graph& graph, const msconv::Node& node);

}  // namespace msverify
