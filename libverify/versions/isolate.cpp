#include "libverify/versions/isolate.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "libconvert/diff/outline.h"
#include "libconvert/expand/stable_names.h"
#include "libverify/versions/search.h"

namespace msverify::versions {
namespace {

using msconv::Graph;
using msconv::Json;
using msconv::LoadedGraph;
using msconv::Tensor;
using msconv::Value;
using msconv::ValueId;

constexpr int64_t kLeastShrunkSize = 4;

Json spelled(const Tensor& integers) {
  Json::Array numbers;
  for (int64_t i = 0; i < integers.size(); ++i) numbers.emplace_back(integers.integer(i));
  return numbers;
}

const Tensor* given_data(const Graph& graph, ValueId id, GivenInputs given) {
  for (size_t i = 0; i < given.size(); ++i) {
    if (graph.inputs[i] == id && given[i]) return &*given[i];
  }
  return nullptr;
}

// Where the two expansions differ, without the values, which may hold sizes.
std::vector<std::string> places_of_changes(const LoadedGraph& call, const Releases& releases) {
  std::vector<std::string> places;
  for (const msconv::GraphChange& change :
       diff_graphs(steps_under(call, releases.from), steps_under(call, releases.to))) {
    places.push_back(fmt::format("{} {} {}", change.op, name_of(change.subject), name_of(change.kind)));
  }
  return places;
}

// `inferring` leaves the results' types to be inferred, for an operator that does arithmetic on sizes.
LoadedGraph resized(LoadedGraph call, int64_t from, int64_t to, bool inferring) {
  for (Value& value : call.graph.values) {
    if (!value.constant)
      std::replace(value.type.shape.begin(), value.type.shape.end(), msconv::Dim(from), msconv::Dim(to));
  }
  for (const ValueId id : call.graph.outputs) call.graph.values[id].has_type = !inferring;
  return call;
}

}  // namespace

LoadedGraph isolated(const LoadedGraph& checked, const Graph& steps, const msconv::Node& node, GivenInputs given) {
  const Graph& whole = checked.graph;
  Graph graph{.name = node.op,
              .path = whole.path,
              .process = checked.target.process,
              .is_single_op = whole.is_single_op,
              .format = whole.format,
              .opset = whole.opset};
  msconv::Node& call = graph.nodes.emplace_back(node);
  std::map<ValueId, ValueId> placed;
  for (ValueId& id : call.inputs) {
    if (!placed.contains(id)) {
      Value value = steps.values[id];
      const Tensor* data = given_data(whole, id, given);
      if (is_float(part_type(value.type.dtype))) {
        if (value.constant && value.constant->written.is_null() && !value.is_absent) value.constant.reset();
      } else if (data != nullptr) {
        value.constant = msconv::Constant{*data};
      }
      if (value.constant && value.constant->written.is_null()) value.constant->written = spelled(value.constant->data);
      if (!value.constant) graph.inputs.push_back(graph.values.size());
      placed[id] = graph.add_value(std::move(value));
    }
    id = placed[id];
  }
  for (ValueId& id : call.outputs) id = graph.add_value(steps.values[id]);
  graph.outputs = call.outputs;
  return {std::move(graph), checked.target};
}

std::string signature_of(const Graph& call) {
  const msconv::Node& node = call.nodes[0];
  std::string text = node.op;
  for (const auto& [name, value] : canonical_attrs(node)) text += fmt::format(" {}={}", name, value);
  for (const ValueId id : node.inputs) text += fmt::format(" {}", id);
  for (const Value& value : call.values) {
    text += fmt::format(" {}{}", to_string(value.type), value.constant ? to_text(value.constant->written) : "");
  }
  return text;
}

Graph steps_under(const LoadedGraph& call, const msconv::Profile& release) {
  const LoadedGraph checked = checked_under(call, release);
  Graph steps = steps_of(checked);
  name_steps_stably(steps, checked.graph.values.size());  // As `msconv expand` prints them.
  return steps;
}

bool shrink(LoadedGraph& call, const Releases& releases) {
  std::set<int64_t> sizes;
  for (const ValueId id : call.graph.inputs) {
    for (const int64_t size : sizes_of(call.graph.type(id).shape)) sizes.insert(size);
  }
  const std::vector<std::string> places = places_of_changes(call, releases);
  const auto serves = [&](const LoadedGraph& candidate) {
    try {
      return places_of_changes(candidate, releases) == places;
    } catch (const msconv::Error&) {
      return false;
    }
  };

  bool has_shrunk = false;
  for (const int64_t size : std::vector<int64_t>(sizes.rbegin(), sizes.rend())) {
    int64_t smaller = kLeastShrunkSize;
    while (sizes.contains(smaller)) ++smaller;
    if (smaller >= size || cost_of(steps_under(call, releases.from)) <= kSmallCost) break;
    for (const bool inferring : {false, true}) {
      const LoadedGraph candidate = resized(call, size, smaller, inferring);
      if (!serves(candidate)) continue;
      call.graph = checked_under(candidate, releases.from).graph;
      sizes.insert(smaller);
      has_shrunk = true;
      break;
    }
  }
  return has_shrunk;
}

}  // namespace msverify::versions
