#include "libconvert/convert/extract.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "libconvert/convert/rewrite.h"
#include "libconvert/ops/contents.h"

namespace msconv {
namespace {

class Names {
 public:
  explicit Names(const Graph& graph) : graph_(graph) {
    for (ValueId id = 0; id < graph.values.size(); ++id) tensors_.emplace(graph.values[id].name, id);
    for (const Node& node : graph.nodes) nodes_.emplace(node.name, &node);
  }

  // Empty, with the name in `unknown`, if one is neither a tensor's nor a node's.
  std::optional<std::vector<ValueId>> find(std::string_view list, bool is_start, std::string& unknown) const {
    std::vector<ValueId> ids;
    if (list.empty() || add(list, is_start, ids)) return ids;
    for (size_t start = 0; start <= list.size();) {
      const std::string_view name = list.substr(start, list.find(',', start) - start);
      if (!add(name, is_start, ids)) {
        unknown = name;
        return std::nullopt;
      }
      start += name.size() + 1;
    }
    return ids;
  }

 private:
  bool add(std::string_view name, bool is_start, std::vector<ValueId>& ids) const {
    if (name.empty()) return false;
    const auto add_once = [&](ValueId id) {
      if (std::find(ids.begin(), ids.end(), id) == ids.end()) ids.push_back(id);
    };
    if (const auto tensor = tensors_.find(name); tensor != tensors_.end()) {
      add_once(tensor->second);
      return true;
    }
    const auto node = nodes_.find(name);
    if (node == nodes_.end()) return false;
    for (const ValueId id : is_start ? node->second->inputs : node->second->outputs) {
      if (!graph_.values[id].constant && !(is_start && graph_.values[id].contents)) add_once(id);
    }
    return true;
  }

  const Graph& graph_;
  std::map<std::string_view, ValueId> tensors_;
  std::map<std::string_view, const Node*> nodes_;
};

struct Ends {
  std::vector<ValueId> from;
  std::vector<ValueId> to;
};

// Names may hold colons, so the one that parts the sides is the one that leaves known names.
Ends find_ends(const Graph& graph, std::string_view range) {
  const Names names(graph);
  std::vector<Ends> readings;
  std::string unknown;
  bool knows_start = false;
  for (size_t colon = range.find(':'); colon != std::string_view::npos; colon = range.find(':', colon + 1)) {
    std::string missing;
    const auto from = names.find(range.substr(0, colon), true, missing);
    const auto to = from ? names.find(range.substr(colon + 1), false, missing) : std::nullopt;
    if (from && to) readings.push_back({*from, *to});
    if (from || !knows_start) unknown = missing;
    knows_start = knows_start || from.has_value();
  }
  if (readings.size() == 1) return readings[0];
  std::string cause = fmt::format("no tensor or node is named '{}'; 'msconv inspect' lists them", unknown);
  if (readings.size() > 1) cause = "more than one of its colons could part FROM from TO";
  if (range.find(':') == std::string_view::npos) cause = "it must be FROM:TO, where either may be empty";
  throw Error(printable(fmt::format("{}: --extract is '{}', but {}", graph.path, range, cause)));
}

// A node's result becomes an input as a value of its own, because the node may stay for its other results.
std::vector<ValueId> cut_at(Graph& graph, const std::vector<ValueId>& from) {
  std::map<ValueId, ValueId> replaced;
  std::vector<ValueId> inputs;
  for (const ValueId id : from) {
    const Value& value = graph.values[id];
    if (!value.has_type || !value.has_rank) {
      throw Error(
          printable(fmt::format("{}: --extract cannot start at '{}', whose type is unknown", graph.path, value.name)));
    }
    inputs.push_back(graph.add_value({.name = value.name, .type = value.type}));
    replaced[id] = inputs.back();
  }
  const auto redirect = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) {
      if (replaced.contains(id)) id = replaced[id];
    }
  };
  for (Node& node : graph.nodes) redirect(node.inputs);
  redirect(graph.outputs);
  return inputs;
}

// So that the part does not keep what lies before it for the sake of a shape.
void fold_shape_arithmetic(Graph& graph) {
  std::erase_if(graph.nodes, [&](const Node& node) {
    if (node.outputs.size() != 1 || is_assignment(node)) return false;
    Value& result = graph.values[node.outputs[0]];
    if (std::optional<Tensor> data = known_tensor(result)) result.constant = Constant{std::move(*data), {}};
    return result.constant.has_value();
  });
}

}  // namespace

void extract(LoadedGraph& loaded, const std::string& range) {
  Graph& graph = loaded.graph;
  const Ends ends = find_ends(graph, range);
  std::set<std::string> cut_away;
  for (const Node& node : graph.nodes) cut_away.insert(node.name);
  if (!ends.to.empty()) graph.outputs = ends.to;
  if (!ends.from.empty()) fold_shape_arithmetic(graph);
  const std::vector<ValueId> starts = cut_at(graph, ends.from);
  graph.inputs.insert(graph.inputs.begin(), starts.begin(), starts.end());
  drop_unused(graph);

  std::set<ValueId> read(graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : graph.nodes) {
    read.insert(node.inputs.begin(), node.inputs.end());
    cut_away.erase(node.name);
  }
  const auto is_unread = [&](ValueId id) { return !read.contains(id); };
  const auto starts_end = graph.inputs.begin() + static_cast<ptrdiff_t>(starts.size());
  if (graph.nodes.empty() || (!starts.empty() && std::all_of(graph.inputs.begin(), starts_end, is_unread))) {
    throw Error(printable(fmt::format("{}: --extract is '{}', but no node leads from FROM to TO", graph.path, range)));
  }
  std::erase_if(graph.inputs, is_unread);
  drop_unused(graph);
  std::erase_if(loaded.diagnostics,
                [&](const Diagnostic& found) { return !found.node.empty() && cut_away.contains(found.node); });
}

}  // namespace msconv
