// Removes nodes. What a removed node gave to the others becomes an input, with the reference's values.
#include <algorithm>
#include <map>
#include <optional>

#include "libconvert/convert/rewrite.h"
#include "libconvert/ops/contents.h"
#include "libref/run.h"
#include "libverify/reduce/search.h"

namespace msverify::reducing {
namespace {

using msconv::Graph;
using msconv::Node;
using msconv::Tensor;
using msconv::ValueId;

std::set<ValueId> read_by(const std::vector<Node>& nodes) {
  std::set<ValueId> read;
  for (const Node& node : nodes) read.insert(node.inputs.begin(), node.inputs.end());
  return read;
}

// Drops the nodes, inputs and values that no output needs.
Specimen tidied(Specimen specimen) {
  Graph& graph = specimen.loaded.graph;
  msconv::drop_unused(graph);
  std::set<ValueId> read = read_by(graph.nodes);
  read.insert(graph.outputs.begin(), graph.outputs.end());
  for (size_t i = graph.inputs.size(); i-- > 0;) {
    if (read.contains(graph.inputs[i])) continue;
    graph.inputs.erase(graph.inputs.begin() + static_cast<ptrdiff_t>(i));
    specimen.inputs.erase(specimen.inputs.begin() + static_cast<ptrdiff_t>(i));
  }
  msconv::drop_unused(graph);
  if (graph.extra.is_object()) {  // These hints name tensors and nodes that may be gone.
    std::erase_if(graph.extra.as_object(), [](const auto& member) {
      return member.first == "buffer_stitch" || member.first == "parallel_fusion" || member.first == "recompute_ops";
    });
  }
  return specimen;
}

std::vector<Tensor> reference_values(const Search& search, const std::vector<ValueId>& ids) {
  if (ids.empty()) return {};
  const std::vector<Tensor>& inputs = search.best().inputs;
  msconv::LoadedGraph probe = search.best().loaded;
  probe.graph.outputs = ids;
  msconv::drop_unused(probe.graph);
  msconv::make_runnable(probe, std::vector<std::optional<Tensor>>(inputs.begin(), inputs.end()));
  return msref::run_reference(probe.graph, inputs, search.trial().prepared->numerics);
}

// A model computes settings from its shapes, and those must stay constants.
void supply(const Search& search, const std::set<ValueId>& missing, Specimen& part) {
  Graph& graph = part.loaded.graph;
  msconv::LoadedGraph without_data = search.best().loaded;
  if (graph.is_model()) msconv::check(without_data);
  std::vector<ValueId> computed;
  for (const ValueId id : missing) {
    msconv::Value& value = graph.values[id];
    std::optional<Tensor> known = graph.is_model() ? known_tensor(without_data.graph.values[id]) : std::nullopt;
    value = {.name = value.name, .type = value.type};
    if (known) {
      value.constant = msconv::Constant{std::move(*known), {}};
    } else {
      computed.push_back(id);
    }
  }
  const std::vector<Tensor> values = reference_values(search, computed);
  for (size_t i = 0; i < computed.size(); ++i) {
    graph.inputs.push_back(computed[i]);
    part.inputs.push_back(values[i]);
  }
}

// Tries the nodes for which `stays` holds.
bool try_part(Search& search, const std::function<bool(size_t)>& stays) {
  const Graph& whole = search.best().loaded.graph;
  std::vector<Node> kept;
  std::vector<Node> removed;
  for (size_t i = 0; i < whole.nodes.size(); ++i) (stays(i) ? kept : removed).push_back(whole.nodes[i]);
  if (kept.empty() || removed.empty() || search.is_spent()) return false;

  const std::set<ValueId> read = read_by(kept);
  std::set<ValueId> wanted = read_by(removed);
  wanted.insert(whole.outputs.begin(), whole.outputs.end());
  std::set<ValueId> missing;
  for (const Node& node : removed) {
    for (const ValueId id : node.outputs) {
      if (read.contains(id)) missing.insert(id);
    }
  }
  Specimen part = search.best();
  Graph& graph = part.loaded.graph;
  graph.outputs.clear();
  for (const Node& node : kept) {
    const auto is_used = [&](ValueId id) { return wanted.contains(id) || read.contains(id); };
    if (std::none_of(node.outputs.begin(), node.outputs.end(), is_used)) wanted.insert(node.outputs.front());
    for (const ValueId id : node.outputs) {
      if (wanted.contains(id)) graph.outputs.push_back(id);
    }
  }
  graph.nodes = std::move(kept);
  try {
    supply(search, missing, part);
  } catch (const msconv::Error&) {
    return false;
  }
  return search.accepts(tidied(std::move(part)), Stage::Nodes);
}

size_t node_count(const Search& search) { return search.best().loaded.graph.nodes.size(); }

void try_blamed_node(Search& search) {
  const std::vector<NodeRef> blamed = search.trial().report.failing_nodes();
  const std::vector<Node>& nodes = search.best().loaded.graph.nodes;
  if (!blamed.empty()) try_part(search, [&](size_t i) { return nodes[i].name == blamed.front().name; });
}

void try_wrong_output(Search& search) {
  const ResultJudgement* wrong = worst_result(search.trial().report);
  Specimen part = search.best();
  Graph& graph = part.loaded.graph;
  if (wrong == nullptr || graph.outputs.size() < 2) return;
  std::erase_if(graph.outputs, [&](ValueId id) { return graph.values[id].name != wrong->name; });
  if (!graph.outputs.empty()) search.accepts(tidied(std::move(part)), Stage::Nodes);
}

// Ever shorter runs of nodes, the later ones first, so that of several faults the earliest stays.
bool remove_runs(Search& search) {
  const size_t before = node_count(search);
  for (size_t length = before; length > 1;) {
    length = (std::min(length, node_count(search)) + 1) / 2;
    for (size_t end = node_count(search); end > 0; end = std::min(end - std::min(end, length), node_count(search))) {
      try_part(search, [&](size_t i) { return i >= end || i + length < end; });
    }
  }
  return node_count(search) < before;
}

// A fault may need two nodes joined, but not the one between them.
bool bypass_nodes(Search& search) {
  const size_t before = node_count(search);
  for (size_t i = before; i-- > 0 && !search.is_spent();) {
    const Graph& whole = search.best().loaded.graph;
    if (i >= whole.nodes.size() || whole.nodes[i].outputs.size() != 1) continue;
    const Node node = whole.nodes[i];
    const ValueId result = node.outputs.front();
    for (const ValueId operand : node.inputs) {
      if (whole.values[operand].constant || to_string(whole.type(operand)) != to_string(whole.type(result))) continue;
      Specimen part = search.best();
      for (Node& reader : part.loaded.graph.nodes)
        std::replace(reader.inputs.begin(), reader.inputs.end(), result, operand);
      part = tidied(std::move(part));
      if (part.loaded.graph.nodes.size() < whole.nodes.size() && search.accepts(std::move(part), Stage::Nodes)) break;
    }
  }
  return node_count(search) < before;
}

}  // namespace

void remove_nodes(Search& search) {
  if (search.best().loaded.graph.is_single_op) return;
  try_blamed_node(search);
  try_wrong_output(search);
  while (remove_runs(search) || bypass_nodes(search)) try_wrong_output(search);
}

}  // namespace msverify::reducing
