#include "libverify/dumps/matching/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "libconvert/ops/contents.h"
#include "libverify/dumps/matching/likeness.h"

namespace msverify::matching {

using msconv::Graph;
using msconv::Node;
using msconv::ValueId;

Model::Model(msconv::LoadedGraph checked, const Graph& runnable)
    : whole(std::move(checked)),
      producers(graph().values.size(), kNone),
      same_as(producers.size()),
      readers(producers.size()),
      is_output(producers.size()),
      is_overwritten(runnable.values.size()),
      is_view(graph().nodes.size()),
      is_read_(producers.size()) {
  std::iota(same_as.begin(), same_as.end(), ValueId{0});
  roots = same_as;
  trace_steps(runnable);
  find_repeated_nodes();
  for (size_t position = 0; position < graph().nodes.size(); ++position) {
    const Node& node = graph().nodes[position];
    const auto list_in = [position](std::vector<size_t>& list) {
      if (list.empty() || list.back() != position) list.push_back(position);
    };
    list_in(by_name_[plain_name(node.name)]);
    for (const ValueId id : node.inputs) {
      is_read_[id] = true;
      list_in(readers[roots[id]]);
    }
    for (const ValueId id : node.outputs) {
      producers[id] = position;
      list_in(by_name_[plain_name(graph().values[id].name)]);
    }
  }
  by_name_.erase("");
  for (const ValueId id : graph().outputs) {
    is_read_[id] = true;
    is_output[roots[id]] = true;
  }
}

// The primitives show which nodes only reshape and which only read sizes, in whatever dialect.
void Model::trace_steps(const Graph& runnable) {
  std::vector<ValueId> bytes_from(runnable.values.size());
  std::iota(bytes_from.begin(), bytes_from.end(), ValueId{0});
  is_static.assign(runnable.values.size(), true);
  for (const ValueId id : runnable.inputs) is_static[id] = false;
  for (const Node& step : runnable.nodes) {
    const bool is_fixed = step.op == "TensorShape" || std::all_of(step.inputs.begin(), step.inputs.end(),
                                                                  [&](ValueId id) { return is_static[id]; });
    for (const ValueId id : step.outputs) is_static[id] = is_fixed;
    if (is_assignment(step)) is_overwritten[step.inputs[0]] = true;
    if ((step.op == "Reshape" || step.op == "Cast") &&
        runnable.type(step.inputs[0]).dtype == runnable.type(step.outputs[0]).dtype) {
      bytes_from[step.outputs[0]] = bytes_from[step.inputs[0]];
    }
  }
  for (size_t position = 0; position < graph().nodes.size(); ++position) {
    const Node& node = graph().nodes[position];
    if (node.inputs.empty() || node.outputs.empty()) continue;
    const ValueId result = node.outputs[0];
    is_view[position] = bytes_from[result] == bytes_from[node.inputs[0]];
    if (is_view[position]) same_as[result] = node.inputs[0];
    if (is_static[result] && !is_static[node.inputs[0]]) {
      msconv::Value& sizes = whole.graph.values[result];
      if (const auto known = known_tensor(sizes)) sizes.constant = msconv::Constant{*known, {}};
    }
  }
  // What followed from the graph's inputs need not hold for a node's dumped ones.
  for (ValueId id = 0; id < producers.size(); ++id) {
    if (!is_static[id]) whole.graph.values[id].contents.reset();
  }
}

// A compiler runs only one of several nodes that do the same to the same operands.
void Model::find_repeated_nodes() {
  std::unordered_map<std::string, size_t> first_doing;
  for (size_t position = 0; position < graph().nodes.size(); ++position) {
    const Node& node = graph().nodes[position];
    std::string deed = fmt::format("{} {} {}", node.op, node.outputs.size(), to_text(node.attrs.members()));
    for (const ValueId id : node.inputs) {
      const msconv::Value& value = graph().values[id];
      deed += to_string(value.type);
      deed += value.constant && value.constant->data.size() <= msconv::kMostContents
                  ? fmt::format("={}", content_of(value.constant->data))
                  : fmt::format("#{}", roots[id]);
    }
    const Node& first = graph().nodes[first_doing.emplace(std::move(deed), position).first->second];
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId id = node.outputs[i];
      const bool is_repeat = !is_view[position] && size(id) == size(first.outputs[i]) &&
                             graph().type(id).dtype == graph().type(first.outputs[i]).dtype;
      if (is_repeat) same_as[id] = first.outputs[i];
      roots[id] = roots[same_as[id]];
    }
  }
}

bool Model::is_needed(ValueId value) const {
  return is_read_[value] || graph().nodes[producers[value]].outputs[0] == value;
}

const std::vector<size_t>& Model::nodes_named(std::string_view name) const {
  static const std::vector<size_t> kNobody;
  const auto found = by_name_.find(plain_name(name));
  return found == by_name_.end() ? kNobody : found->second;
}

}  // namespace msverify::matching
