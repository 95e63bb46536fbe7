#include "libverify/inputs/model_inputs.h"

#include <algorithm>
#include <array>
#include <map>

#include "libconvert/support/text.h"

namespace msverify {
namespace {

using msconv::Sizes;
using msconv::Tensor;

// The operand's values, from the sizes of operand 0 and of the result.
using Implied = Sizes (*)(const Sizes& data, const Sizes& result);

Sizes result_sizes(const Sizes& /*data*/, const Sizes& result) { return result; }

Sizes repeats(const Sizes& data, const Sizes& result) {
  Sizes counts = result;
  for (size_t axis = 0; axis < std::min(data.size(), result.size()); ++axis)
    counts[axis] /= std::max<int64_t>(data[axis], 1);
  return counts;
}

// The size of the one axis that differs, or else of the last.
Sizes changed_size(const Sizes& data, const Sizes& result) {
  const auto changed = std::mismatch(result.begin(), result.end(), data.begin(), data.end()).first;
  return result.empty() ? Sizes{} : Sizes{changed == result.end() ? result.back() : *changed};
}

struct ShapeOperand {
  std::string_view op;
  size_t position;
  Implied implied;
};

constexpr std::array<ShapeOperand, 7> kShapeOperands{{
    {"onnx.Reshape", 1, result_sizes},
    {"onnx.Expand", 1, result_sizes},
    {"onnx.ConstantOfShape", 0, result_sizes},
    {"onnx.Resize", 3, result_sizes},
    {"onnx.Tile", 1, repeats},
    {"onnx.TopK", 1, changed_size},
    {"onnx.OneHot", 1, changed_size},
}};

std::optional<Sizes> fixed_sizes(const msconv::Value& value) {
  if (!value.has_type || !value.has_rank || !msconv::is_static(value.type.shape)) return std::nullopt;
  return msconv::sizes_of(value.type.shape);
}

Tensor padded_rows(msconv::DType dtype, const Sizes& shape, const Stream& stream) {
  Tensor mask = Tensor::zeros(dtype, shape);
  if (mask.size() == 0) return mask;
  const int64_t width = shape.empty() ? 1 : shape.back();
  const Tensor padding = draw_indices(msconv::DType::Int64, {mask.size() / width}, {width / 2 + 1}, stream);
  for (int64_t i = 0; i < mask.size(); ++i)
    mask.set_integer(i, i % width < std::max<int64_t>(width - padding.integer(i / width), 1) ? 1 : 0);
  return mask;
}

}  // namespace

std::vector<size_t> supply_shape_inputs(const msconv::Graph& graph, std::vector<std::optional<Tensor>>& given) {
  std::map<msconv::ValueId, size_t> missing;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (given.empty() || !given[i]) missing[graph.inputs[i]] = i;
  }
  std::vector<size_t> filled;
  for (const msconv::Node& node : graph.nodes) {
    const auto* line = std::find_if(kShapeOperands.begin(), kShapeOperands.end(),
                                    [&](const ShapeOperand& entry) { return entry.op == node.op; });
    if (line == kShapeOperands.end() || line->position >= node.inputs.size() || node.outputs.empty()) continue;
    const auto input = missing.find(node.inputs[line->position]);
    if (input == missing.end()) continue;
    const msconv::Value& operand = graph.values[input->first];
    const std::optional<Sizes> shape = fixed_sizes(operand);
    const std::optional<Sizes> data = fixed_sizes(graph.values[node.inputs[0]]);
    const std::optional<Sizes> result = fixed_sizes(graph.values[node.outputs[0]]);
    if (!shape || !result || (!data && line->implied != result_sizes)) continue;
    const Sizes values = line->implied(data.value_or(Sizes{}), *result);
    if (msconv::element_count(*shape) != std::ssize(values)) continue;
    given.resize(graph.inputs.size());
    given[input->second] = Tensor::from_integers(operand.type.dtype, *shape, values);
    filled.push_back(input->second);
    missing.erase(input);
  }
  return filled;
}

std::optional<Recipe> mask_recipe(const msconv::Value& input) {
  if (!msconv::is_integer(input.type.dtype) || msconv::lower_case(input.name).find("mask") == std::string::npos) {
    return std::nullopt;
  }
  return Recipe{.generator = padded_rows, .range = {0, 1}, .text = "a mask of ones, then zeros"};
}

}  // namespace msverify
