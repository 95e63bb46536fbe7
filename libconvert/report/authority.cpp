#include "libconvert/report/authority.h"

namespace msconv {

std::string name_of_rules(const LoadedGraph& loaded) {
  const Graph& graph = loaded.graph;
  if (graph.format == Format::Ge) return "GE";
  if (graph.format == Format::Onnx && graph.opset > 0) return "ONNX opset " + std::to_string(graph.opset);
  return "MindSpore " + loaded.target.release->name;
}

}  // namespace msconv
