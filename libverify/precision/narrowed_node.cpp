#include "libverify/precision/narrowed_node.h"

#include <algorithm>
#include <map>
#include <utility>

#include "libconvert/ops/algorithms.h"
#include "libref/ball/ball.h"
#include "libref/run.h"
#include "libverify/precision/measures.h"

namespace msverify::precision {
namespace {

using msconv::DType;
using msconv::Graph;
using msconv::Node;
using msconv::Tensor;
using msconv::ValueId;

bool can_narrow(DType type) { return is_float(type) && type != DType::Float64; }

Tensors as_declared(const Graph& graph, const std::vector<ValueId>& ids, std::span<const Tensor> tensors,
                    bool saturates = false) {
  Tensors declared;
  declared.reserve(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    const DType type = graph.type(ids[i]).dtype;
    declared.push_back(is_float(type) ? converted(tensors[i], type, saturates && type == DType::Float16) : tensors[i]);
  }
  return declared;
}

// A float16 graph holds an epsilon of 1e-12 as 0, which is the very loss to be found.
void restore_written_numbers(Graph& graph) {
  for (msconv::Value& value : graph.values) {
    if (!value.constant || !is_float(value.type.dtype) || size_of(value.type.dtype) != 2) continue;
    if (!value.constant->written.is_number() || value.constant->data.size() != 1) continue;
    const double number = value.constant->written.as_double();
    value.constant->data = Tensor::from_doubles(DType::Float32, value.constant->data.shape(), {&number, 1});
  }
}

// A mean of an operand is divided while its sum is still in the float32 accumulator. These are the steps that do so.
std::vector<bool> steps_in_accumulator(const Graph& graph) {
  enum class Holds { Other, Operand, Total };
  std::vector<Holds> holds(graph.values.size(), Holds::Other);
  for (const ValueId id : graph.inputs) holds[id] = Holds::Operand;
  std::vector<bool> is_wide(graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& step = graph.nodes[i];
    if (step.inputs.empty() || step.outputs.size() != 1 || is_assignment(step)) continue;
    const Holds first = holds[step.inputs[0]];
    const ValueId result = step.outputs[0];
    const bool is_float32 = graph.type(result).dtype == DType::Float32;
    if (step.op == "Cast" || step.op == "Reshape") holds[result] = first;
    if (step.op == "ReduceSum" && first == Holds::Operand && is_float32) holds[result] = Holds::Total;
    is_wide[i] = is_float32 && (first == Holds::Total || holds[result] == Holds::Total);
  }
  return is_wide;
}

// Gives each step its working type, with a Cast wherever a value is read in another.
class Retyper {
 public:
  Retyper(const Graph& steps, DType narrow, bool saturates)
      : steps_(steps), graph_(steps), narrow_(narrow), saturates_(saturates) {}

  Graph retyped(const std::vector<bool>& is_wide_step) {
    graph_.nodes.clear();
    for (const ValueId id : graph_.inputs) set_type(id, narrow_);
    for (size_t i = 0; i < steps_.nodes.size(); ++i) {
      const DType working = is_wide_step[i] ? DType::Float32 : narrow_;
      Node step = steps_.nodes[i];
      for (ValueId& id : step.inputs) id = read_as(id, working);
      for (const ValueId id : step.outputs) set_type(id, working);
      graph_.nodes.push_back(std::move(step));
    }
    for (ValueId& id : graph_.outputs) id = read_as(id, narrow_);
    return std::move(graph_);
  }

 private:
  void set_type(ValueId id, DType type) {
    if (can_narrow(graph_.type(id).dtype)) graph_.values[id].type.dtype = type;
  }

  ValueId read_as(ValueId id, DType type) {
    msconv::Value value = graph_.values[id];
    if (!can_narrow(value.type.dtype) || value.is_absent) return id;
    if (value.type.dtype == type && (!value.constant || value.constant->data.dtype() == type)) return id;
    const auto [copy, is_new] = copies_.emplace(std::pair(id, type), graph_.values.size());
    if (!is_new) return copy->second;
    value.type.dtype = type;
    if (value.constant) {
      value.constant->data = converted(value.constant->data, type, saturates_ && type == DType::Float16);
    } else {
      graph_.nodes.push_back({.op = "Cast", .name = value.name, .inputs = {id}, .outputs = {copy->second}});
    }
    return graph_.add_value(std::move(value));
  }

  const Graph& steps_;
  Graph graph_;
  DType narrow_;
  bool saturates_;
  std::map<std::pair<ValueId, DType>, ValueId> copies_;
};

}  // namespace

NarrowedNode::NarrowedNode(const msconv::LoadedGraph& whole, const GraphPiece& piece, std::span<const Tensor> inputs,
                           DType narrow, const msref::Numerics& numerics)
    : narrow_(narrow),
      numerics_(numerics),
      steps_(msconv::with_first_algorithms(
          runnable_piece(whole, piece, as_declared(whole.graph, piece.inputs, inputs)).graph)),
      is_wide_step_(steps_in_accumulator(steps_)),
      is_narrow_(steps_.values.size()) {
  restore_written_numbers(steps_);
  const auto has_parts = [](const msconv::Value& value) { return is_complex(value.type.dtype); };
  if (std::any_of(steps_.values.begin(), steps_.values.end(), has_parts)) return;

  const auto mark = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) is_narrow_[id] = can_narrow(steps_.type(id).dtype) && !steps_.values[id].is_absent;
  };
  for (size_t i = 0; i < steps_.nodes.size(); ++i) {
    if (is_wide_step_[i]) continue;
    mark(steps_.nodes[i].inputs);
    mark(steps_.nodes[i].outputs);
  }
  mark(steps_.inputs);
  mark(steps_.outputs);
  is_narrowed_ = std::find(is_narrow_.begin(), is_narrow_.end(), true) != is_narrow_.end();
}

Tensors NarrowedNode::exact(std::span<const Tensor> inputs) const { return msref::run_midpoints(steps_, inputs); }

std::optional<Tensors> NarrowedNode::narrowed(std::span<const Tensor> inputs, bool as_chip) const {
  msref::Numerics numerics = numerics_;
  numerics.saturates_float16 = numerics.saturates_float16 && as_chip;
  try {
    if (!is_narrowed_) return exact(inputs);
    const Graph graph = Retyper(steps_, narrow_, numerics.saturates_float16).retyped(is_wide_step_);
    return msref::run_emulation(graph, as_declared(graph, graph.inputs, inputs, numerics.saturates_float16), numerics);
  } catch (const msconv::InvalidGraph&) {
    return std::nullopt;
  }
}

double NarrowedNode::error(const Tensors& exact, const std::optional<Tensors>& actual) const {
  if (!actual) return msref::kInfinity;
  const std::vector<msconv::Result> results = results_of(steps_);
  double worst = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].is_fake) worst = std::max(worst, scaled_error(exact[i], (*actual)[i], true));
  }
  return worst;
}

}  // namespace msverify::precision
