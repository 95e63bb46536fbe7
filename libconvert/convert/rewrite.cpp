#include "libconvert/convert/rewrite.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <unordered_map>

namespace msconv {
namespace {

const Rule kOtherResult{"convert.result.unsupported", Basis::Format,
                        "The operators that stand for a node give results of the sizes that the node's have."};

// Symbolic sizes that are equal need not be written alike.
bool may_be_same(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Dim& x, const Dim& y) { return !plainly_fails(equal(x, y)); });
}

// Kernels write a scalar as [1], and some of their operators take the result's type from its declaration.
void append_conformity(Graph& graph, ValueId made, ValueId wanted, std::vector<Node>& nodes) {
  const TensorType from = graph.type(made);
  const TensorType to = graph.type(wanted);
  if (plainly_fails(equal(element_count(from.shape), element_count(to.shape)))) {
    throw Declined(kOtherResult, fmt::format("its replacement gives {}, not {}", to_string(from), to_string(to)));
  }
  if (from.dtype != to.dtype) {
    const ValueId cast = graph.add_value({.type = {to.dtype, from.shape}});
    nodes.push_back({.op = "Cast", .inputs = {made}, .outputs = {cast}, .attrs = {{"dst_type", name_of(to.dtype)}}});
    made = cast;
  }
  nodes.push_back(reshaping(graph, made, wanted));
}

class UniqueNames {
 public:
  bool take(const std::string& name) { return !name.empty() && uses_.emplace(name, 0).second; }

  std::string like(const std::string& stem) {
    std::string name = stem;
    while (!take(name)) name = fmt::format("{}_{}", stem, ++uses_[stem]);
    return name;
  }

 private:
  std::unordered_map<std::string, size_t> uses_;
};

}  // namespace

Node reshaping(const Graph& graph, ValueId from, ValueId to) {
  return {.op = "Reshape", .inputs = {from}, .outputs = {to}, .attrs = shape_attribute(graph.type(to).shape)};
}

std::vector<Node> steps_for(Graph& graph, const Node& node, const Target& target, Expansion expansion) {
  Findings reported_by_check;
  Call call(graph, node, target, reported_by_check);
  Builder builder(call, Builder::Purpose::OneLevel);
  expansion(builder);

  const Graph& steps = builder.steps();
  if (steps.outputs.size() < node.outputs.size()) {
    throw Declined(kOtherResult, fmt::format("its replacement lacks result {}", steps.outputs.size()));
  }
  Node replaced = node;
  std::vector<Node> conformity;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const TensorType& made = steps.type(steps.outputs[i]);
    const TensorType& wanted = graph.type(node.outputs[i]);
    if (made.dtype == wanted.dtype && may_be_same(made.shape, wanted.shape)) continue;
    replaced.outputs[i] = graph.add_value({.type = made});
    append_conformity(graph, replaced.outputs[i], node.outputs[i], conformity);
  }
  std::vector<Node> nodes;
  builder.write_steps(replaced, graph, nodes);
  for (Node& step : conformity) {
    step.origin = nodes.front().origin;
    step.origin_op = nodes.front().origin_op;
    nodes.push_back(std::move(step));
  }
  return nodes;
}

void drop_unused(Graph& graph) {
  std::vector<bool> is_needed(graph.values.size());
  const auto need = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) is_needed[id] = true;
  };
  need(graph.outputs);
  std::vector<Node> kept;
  std::reverse(graph.nodes.begin(), graph.nodes.end());
  for (Node& node : graph.nodes) {
    const bool is_read =
        std::any_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) { return is_needed[id]; });
    if (!is_read && !is_assignment(node)) continue;
    need(node.inputs);
    kept.push_back(std::move(node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));

  constexpr ValueId kNone = std::numeric_limits<ValueId>::max();
  std::vector<ValueId> moved(graph.values.size(), kNone);
  std::vector<Value> values;
  const auto renumber = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) {
      if (moved[id] == kNone) {
        moved[id] = values.size();
        values.push_back(std::move(graph.values[id]));
      }
      id = moved[id];
    }
  };
  renumber(graph.inputs);
  for (Node& node : graph.nodes) {
    renumber(node.inputs);
    renumber(node.outputs);
  }
  renumber(graph.outputs);
  graph.values = std::move(values);
}

void name_uniquely(Graph& graph) {
  UniqueNames node_names;
  std::vector<Node*> unnamed;
  for (Node& node : graph.nodes) {
    if (!node_names.take(node.name)) unnamed.push_back(&node);
  }
  for (Node* node : unnamed) {
    const std::string op(node->op.substr(node->op.find('.') + 1));
    const std::string& stem = node->name.empty() ? node->origin : node->name;
    node->name = node_names.like(stem.empty() ? op : fmt::format("{}/{}", stem, op));
  }

  UniqueNames value_names;
  std::vector<bool> is_named(graph.values.size());
  const auto keep_name = [&](ValueId id) { is_named[id] = is_named[id] || value_names.take(graph.values[id].name); };
  std::for_each(graph.inputs.begin(), graph.inputs.end(), keep_name);
  std::for_each(graph.outputs.begin(), graph.outputs.end(), keep_name);
  for (ValueId id = 0; id < graph.values.size(); ++id) keep_name(id);
  const auto give_names = [&](const std::vector<ValueId>& ids, const std::string& stem) {
    for (size_t i = 0; i < ids.size(); ++i) {
      std::string& name = graph.values[ids[i]].name;
      if (!is_named[ids[i]]) name = value_names.like(name.empty() ? fmt::format("{}_{}", stem, i) : name);
      is_named[ids[i]] = true;
    }
  };
  give_names(graph.inputs, "input");
  for (const Node& node : graph.nodes) {
    give_names(node.inputs, node.name + "_input");
    give_names(node.outputs, node.name + "_output");
  }
  give_names(graph.outputs, "output");
}

}  // namespace msconv
