#include "libconvert/ops/algorithms.h"

#include <algorithm>
#include <numeric>

#include "libconvert/ops/operands.h"
#include "libconvert/tensor/narrow_float.h"

namespace msconv {
namespace {

using namespace operands;

const Rule kSameShape{"any-of.shape", Basis::Mathematics, "The operands of AnyOf have one shape."};

constexpr std::string_view kAnyOf = "AnyOf";

void infer_any_of(Call& call) {
  shared_type(call, kFloats, 0, call.input_count());
  for (size_t i = 1; i < call.input_count(); ++i) {
    expect_shape(call, call.input(i).shape, call.input(0).shape, kSameShape, "an operand");
  }
  call.add_result(call.input(0));
}

const OpFamily kAlgorithms{
    "elementwise",
    {primitive(kAnyOf, {2, Arity::kAny}, infer_any_of, "The first operand, for which a device may give any other.")}};

bool is_lossy(const Node& node) { return node.op == kAnyOf && node.attrs.has("lossy"); }
bool only_widens_radius(const Node& node) { return node.op == kAnyOf || node.op == "Allow"; }

// Makes a constant of the result of a step that real_number() made.
bool fold_real_number(const Node& node, Graph& graph) {
  if (node.op != "Cast" || node.origin.empty() || !is_float(graph.type(node.outputs[0]).dtype)) return false;
  const std::optional<Constant>& number = graph.values[node.inputs[0]].constant;
  if (!number || number->data.dtype() != DType::Float64 || !number->written.is_number()) return false;
  const double value = number->data.number(0);
  Value& result = graph.values[node.outputs[0]];
  result.constant = {Tensor::from_doubles(result.type.dtype, number->data.shape(), {&value, 1}), value};
  return true;
}

}  // namespace

Expr any_of(const std::vector<Expr>& algorithms) { return algorithms.at(0).builder().emit(kAnyOf, algorithms); }

Expr or_reluctantly(Expr usual, Expr lossy, std::string_view name) {
  return usual.builder().emit(kAnyOf, {usual, lossy}, {{"lossy", name}});
}

Operand real_number(double value, Expr beside) {
  const DType dtype = beside.dtype();
  if (round_to(float_format(dtype), value) == value) return value;
  return cast(beside.builder().constant(value, DType::Float64), dtype);
}

bool has_lossy_algorithms(const Graph& graph) { return std::any_of(graph.nodes.begin(), graph.nodes.end(), is_lossy); }

std::vector<size_t> admit_lossy_algorithms(Graph& graph) {
  std::vector<size_t> admitted;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!is_lossy(graph.nodes[i])) continue;
    graph.nodes[i].attrs.set("is_admitted", true);
    admitted.push_back(i);
  }
  return admitted;
}

Graph with_first_algorithms(Graph graph) {
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), only_widens_radius)) return graph;
  std::vector<bool> is_computed(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) is_computed[id] = true;
  }
  std::vector<bool> is_needed(graph.values.size());
  for (const ValueId id : graph.outputs) is_needed[id] = true;
  std::vector<ValueId> renamed(graph.values.size());
  std::iota(renamed.begin(), renamed.end(), ValueId{0});

  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (auto* ids : {&node->inputs, &node->outputs}) {
      for (ValueId& id : *ids) id = renamed[id];
    }
    const auto is_wanted = [&](ValueId id) { return is_needed[id]; };
    if (!is_assignment(*node) && std::none_of(node->outputs.begin(), node->outputs.end(), is_wanted)) continue;
    if (fold_real_number(*node, graph)) continue;
    if (only_widens_radius(*node)) {
      const ValueId first = node->inputs[0];
      if (is_computed[first] && !is_needed[first]) {
        renamed[first] = node->outputs[0];
        continue;
      }
      node->op = "Reshape";
      node->inputs = {first};
      node->attrs = shape_attribute(graph.type(first).shape);
    }
    for (const ValueId id : node->inputs) is_needed[id] = true;
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  return graph;
}

}  // namespace msconv
