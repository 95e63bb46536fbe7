#include "libconvert/ir/graph.h"

namespace msconv {

std::string to_string(const TensorType& type) {
  std::string text = std::string(name_of(type.dtype)) + to_string(type.shape);
  if (type.layout != kDefaultLayout) text += " " + type.layout;
  return text;
}

Value absent_operand() { return {.type = {DType::Float32, {0}}, .constant = Constant{}, .is_absent = true}; }

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return values.size() - 1;
}

std::string_view spelled_op(const Graph& graph, const Node& node) {
  if (!graph.is_model()) return node.op;
  const std::string_view op = node.op;
  for (const std::string_view prefix : {"onnx.", "ms.", "ge."}) {
    if (op.starts_with(prefix)) return op.substr(prefix.size());
  }
  return op;
}

bool is_assignment(const Node& node) { return node.op == "Assign" || node.op == "InplaceAssign"; }

bool has_fake_result(const Node& node) {
  if (!is_assignment(node)) return node.op == "Unspecified";
  const Json* is_fake = node.attrs.find("fake_output");
  return node.op == "Assign" || (is_fake != nullptr && *is_fake == Json(true));
}

std::vector<Result> results_of(const Graph& graph) {
  std::vector<bool> is_written(graph.values.size());
  std::vector<bool> is_fake(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (is_assignment(node) && !node.inputs.empty()) is_written[node.inputs[0]] = true;
    if (has_fake_result(node) && !node.outputs.empty()) is_fake[node.outputs[0]] = true;
  }

  std::vector<Result> results;
  results.reserve(graph.outputs.size());
  for (const ValueId id : graph.outputs) {
    results.push_back({.value = id, .is_fake = is_fake[id], .is_overwritten_input = is_written[id]});
  }
  for (const ValueId id : graph.inputs) {
    if (is_written[id]) results.push_back({.value = id, .is_overwritten_input = true});
  }
  return results;
}

}  // namespace msconv
