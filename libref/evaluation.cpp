#include "libref/evaluation.h"

#include <fmt/core.h>

#include "libconvert/ir/diagnostic.h"
#include "libref/kernels/lowering.h"
#include "libref/kernels/movement.h"

namespace msref {
namespace {

using msconv::Graph;
using msconv::Node;
using msconv::Tensor;

bool is_widened(const Tensor& tensor, const msconv::TensorType& type) {
  return (type.dtype == DType::Float64 && is_float(tensor.dtype())) ||
         (type.dtype == DType::Complex128 && is_complex(tensor.dtype()));
}

Parts parts_of(Terms& terms, const Tensor& tensor, const msconv::TensorType& type) {
  const Sizes shape = sizes_of(type.shape);
  const Term stored = terms.stored(tensor.parts());
  // Loading widens every float anyway, so one that is held in a narrower type needs only its new label.
  if (is_widened(tensor, type)) terms.exprs()[stored.expr->id]->dtype = DType::Float64;
  const Term elements = terms.flushed(stored);
  if (!is_complex(type.dtype)) return {reshape(elements, shape), std::nullopt};
  const auto part = [&](int64_t offset) { return reshape(terms.view(elements, {tensor.size()}, {2}, offset), shape); };
  return {part(0), part(1)};
}

const Expr* side_by_side(const Parts& parts) {
  if (!parts.imaginary) return parts.real.expr;
  const Sizes column{parts.real.size(), 1};
  return concat({reshape(parts.real, column), reshape(*parts.imaginary, column)}, 1).expr;
}

struct Lowered {
  std::vector<Parts> results;
  std::optional<Parts> overwritten;
};

// A kernel that reads its indices at once may find them illegal.
void call_kernel(void (*kernel)(Lowering&), Lowering& op, const Graph& graph, const Node& node) {
  try {
    kernel(op);
  } catch (const msconv::RuleError& error) {
    throw msconv::InvalidGraph(graph.path,
                               {{error.rule, msconv::Severity::Error, error.what(), node.where, node.name}});
  }
}

Lowered lower(Terms& terms, const Graph& graph, const Node& node, const std::vector<Parts>& inputs) {
  const KernelDef* kernel = find_kernel(node.op);
  if (kernel == nullptr) throw msconv::Error(fmt::format("{}: {}: {} cannot be run", graph.path, node.name, node.op));
  bool has_complex = false;
  for (const auto* ids : {&node.inputs, &node.outputs}) {
    for (const msconv::ValueId id : *ids) has_complex |= is_complex(graph.type(id).dtype);
  }
  const bool by_parts = has_complex && kernel->lower_complex == nullptr;

  Lowering real(terms, graph, node, inputs, Lowering::Part::Real);
  call_kernel(has_complex && !by_parts ? kernel->lower_complex : kernel->lower, real, graph, node);
  Lowered lowered{real.results(), std::nullopt};
  if (real.overwritten()) lowered.overwritten = {*real.overwritten(), std::nullopt};
  if (!by_parts) return lowered;

  Lowering imaginary(terms, graph, node, inputs, Lowering::Part::Imaginary);
  kernel->lower(imaginary);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (is_complex(graph.type(node.outputs[i]).dtype)) lowered.results[i].imaginary = imaginary.results()[i].real;
  }
  if (lowered.overwritten && inputs[0].imaginary) lowered.overwritten->imaginary = imaginary.overwritten();
  return lowered;
}

void expect_inputs(const Graph& graph, std::span<const Tensor> inputs) {
  if (inputs.size() != graph.inputs.size()) {
    throw msconv::Error(fmt::format("{}: takes {} inputs, not {}", graph.path, graph.inputs.size(), inputs.size()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const msconv::Value& input = graph.values[graph.inputs[i]];
    const bool has_type = inputs[i].dtype() == input.type.dtype || is_widened(inputs[i], input.type);
    if (has_type && inputs[i].size() == element_count(input.type.shape).size()) continue;
    throw msconv::Error(fmt::format("{}: input {} is {}{}, not {}", graph.path, input.name, name_of(inputs[i].dtype()),
                                    msconv::to_string(inputs[i].shape()), to_string(input.type)));
  }
}

}  // namespace

Evaluation::Evaluation(const Graph& graph, std::span<const Tensor> inputs, const Numerics& numerics, Mode mode)
    : terms_(numerics, mode), nodes_(graph.nodes.size()) {
  expect_inputs(graph, inputs);
  std::vector<Parts> held(graph.values.size());
  std::vector<std::optional<size_t>> producers(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    held[graph.inputs[i]] = parts_of(terms_, inputs[i], graph.type(graph.inputs[i]));
  const auto contents = [&](msconv::ValueId id) -> const Parts& {
    if (held[id].real.expr == nullptr)
      held[id] = parts_of(terms_, graph.values[id].constant.value().data, graph.type(id));
    return held[id];
  };

  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    NodeState& state = nodes_[index];
    std::vector<Parts> operands;
    for (const msconv::ValueId id : node.inputs) {
      operands.push_back(contents(id));
      if (producers[id]) state.sources.push_back(*producers[id]);
    }
    terms_.report_to(&state.events);
    const Lowered lowered = lower(terms_, graph, node, operands);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      held[node.outputs[i]] = lowered.results.at(i);
      producers[node.outputs[i]] = index;
      state.results.push_back(side_by_side(lowered.results[i]));
    }
    if (lowered.overwritten) {
      held[node.inputs[0]] = *lowered.overwritten;
      producers[node.inputs[0]] = producers[node.inputs[1]].value_or(index);
    }
  }
  for (const msconv::Result& result : msconv::results_of(graph)) {
    results_.push_back({side_by_side(contents(result.value)), producers[result.value]});
  }
}

}  // namespace msref
