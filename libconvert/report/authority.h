#pragma once

#include <string>

#include "libconvert/load.h"

namespace msconv {

// Whose definitions of the operators hold for the graph: "MindSpore 2.10.0", "ONNX opset 17" or "GE".
std::string name_of_rules(const LoadedGraph& loaded);

}  // namespace msconv
