#include "libverify/dumps/matching/match.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "libverify/dumps/matching/likeness.h"

namespace msverify::matching {
namespace {

using msconv::DType;
using msconv::Error;
using msconv::Graph;
using msconv::Tensor;
using msconv::ValueId;

// A float keeps the type that it was dumped in. A device's narrower integers are widened again.
Tensor in_shape_of(const msconv::Value& value, const Tensor& tensor) {
  const Tensor shaped = tensor.reshaped(sizes_of(value.type.shape));
  return is_float(tensor.dtype()) && is_float(value.type.dtype) ? shaped : converted(shaped, value.type.dtype);
}

msconv::Node cast_node(const Graph& graph, const msconv::Node& owner, ValueId from, ValueId to) {
  return {.op = "Cast",
          .name = owner.name,
          .inputs = {from},
          .outputs = {to},
          .attrs = {{"dst_type", name_of(graph.type(to).dtype)}},
          .origin = owner.name,
          .origin_op = std::string(spelled_op(graph, owner))};
}

// Makes the graph take and give the types of these tensors. Given `inside`, its nodes compute in that type.
void retype(Graph& graph, const RunnableMatch& tensors, std::optional<DType> inside) {
  const auto retyped = [&graph](ValueId id, DType dtype) {
    msconv::Value copy{.name = graph.values[id].name, .type = graph.type(id)};
    copy.type.dtype = dtype;
    return graph.add_value(std::move(copy));
  };
  const msconv::Node last = graph.nodes.back();
  std::vector<msconv::Node> casts;
  for (ValueId id = 0, count = graph.values.size(); inside && id < count; ++id) {
    const DType declared = graph.type(id).dtype;
    if (!is_float(declared) || size_of(declared) <= size_of(*inside) || graph.values[id].is_absent) continue;
    // A Python number has no type of its own.
    if (graph.values[id].constant && graph.is_model() && !graph.values[id].constant->written.is_null()) continue;
    if (graph.values[id].constant) {
      const ValueId wide = graph.add_value(graph.values[id]);
      graph.values[id].constant.reset();
      graph.values[id].type.dtype = *inside;
      casts.push_back(cast_node(graph, last, wide, id));
    }
    graph.values[id].type.dtype = *inside;
    graph.values[id].contents.reset();
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const ValueId id = graph.inputs[i];
    if (graph.type(id).dtype == tensors.inputs[i].dtype()) continue;
    graph.inputs[i] = retyped(id, tensors.inputs[i].dtype());
    casts.push_back(cast_node(graph, last, graph.inputs[i], id));
  }
  graph.nodes.insert(graph.nodes.begin(), casts.begin(), casts.end());
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const ValueId id = graph.outputs[i];
    if (graph.type(id).dtype == tensors.actual[i]->dtype()) continue;
    graph.outputs[i] = retyped(id, tensors.actual[i]->dtype());
    graph.nodes.push_back(cast_node(graph, last, id, graph.outputs[i]));
  }
}

Graph expanded(const Model& model, const GraphPiece& piece, const RunnableMatch& tensors, std::optional<DType> inside) {
  msconv::LoadedGraph part{graph_of(model.graph(), piece), model.whole.target};
  retype(part.graph, tensors, inside);
  GraphPiece all{std::vector<size_t>(part.graph.nodes.size()), part.graph.inputs, part.graph.outputs};
  std::iota(all.nodes.begin(), all.nodes.end(), size_t{0});
  return runnable_piece(part, all, tensors.inputs).graph;
}

}  // namespace

Tensor expected_tensor(const Model& model, const Operand& operand) {
  if (operand.upstream != nullptr) return operand.upstream->load();
  const msconv::Value& source = model.graph().values[operand.source];
  if (source.constant) return source.constant->data;
  throw Error(fmt::format("its input {} is not in the dump; give it with --inputs", source.name));
}

RunnableMatch make_runnable(const Model& model, const Match& match) {
  RunnableMatch runnable;
  const auto take = [&](ValueId id, const Tensor& tensor) {
    const msconv::Value& value = model.graph().values[id];
    Tensor shaped = in_shape_of(value, tensor);
    const size_t narrowest = size_of(runnable.narrowed_to.value_or(value.type.dtype));
    if (size_of(shaped.dtype()) < narrowest && shaped.dtype() != value.type.dtype) {
      runnable.narrowed_to = shaped.dtype();
    }
    return shaped;
  };

  GraphPiece piece{.nodes = match.nodes, .outputs = match.results};
  for (const Operand& operand : match.operands) {
    const bool is_weight = operand.upstream == nullptr && model.graph().values[operand.value].constant;
    if (is_weight && (operand.own == nullptr || operand.is_as_expected)) continue;
    piece.inputs.push_back(operand.value);
    runnable.inputs.push_back(
        take(operand.value, operand.own != nullptr ? operand.own->load() : expected_tensor(model, operand)));
  }
  for (size_t i = 0; i < match.results.size(); ++i) {
    runnable.actual.emplace_back(take(match.results[i], match.outputs[i]->load()));
  }
  try {
    runnable.graph = expanded(model, piece, runnable, runnable.narrowed_to);
  } catch (const Error&) {
    if (!runnable.narrowed_to) throw;
    // A node that names its type, as Cast does, keeps it. Only its operands and results are narrow then.
    runnable.graph = expanded(model, piece, runnable, std::nullopt);
  }
  return runnable;
}

}  // namespace msverify::matching
