#pragma once

#include <string>

#include "libconvert/ir/graph.h"

namespace msconv {

// For a graph of ONNX's operators whose values have unique names. Weights go from where they lie to the file. Those
// that would pass protobuf's limit of 2 GiB go to a second file, `path` + ".data".
void write_onnx(const Graph& graph, const std::string& path);

}  // namespace msconv
