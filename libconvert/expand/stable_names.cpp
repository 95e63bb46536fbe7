#include "libconvert/expand/stable_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "libconvert/support/text.h"

namespace msconv {
namespace {

// FNV-1a, since std::hash may differ between builds.
uint32_t short_hash(std::string_view text) {
  uint32_t hash = 2166136261U;
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
  return (hash ^ (hash >> 16U)) & 0xFFFFU;
}

}  // namespace

void name_steps_stably(Graph& graph, ValueId first_new) {
  std::unordered_map<std::string, size_t> uses;
  std::vector<std::string> role(graph.values.size());  // An old value's name, or a new one's operator.
  for (ValueId id = 0; id < first_new; ++id) {
    role[id] = graph.values[id].name;
    uses[role[id]] = 1;
  }
  const auto rename = [&](ValueId id, const std::string& stem) {
    std::string name = stem;
    while (uses.contains(name)) name = fmt::format("{}_{}", stem, ++uses[stem]);
    uses[name] = 1;
    graph.values[id].name = std::move(name);
  };

  for (Node& node : graph.nodes) {
    if (node.origin.empty()) continue;
    std::string surroundings = node.origin;
    for (const ValueId id : node.inputs) surroundings += " " + role[id];
    std::string stem = fmt::format("{}_{:04x}", lower_case(node.op), short_hash(surroundings));
    std::replace(stem.begin(), stem.end(), '.', '_');
    for (const ValueId id : node.inputs) {
      if (id >= first_new && graph.values[id].constant) rename(id, stem + "_constant");
    }
    for (const ValueId id : node.outputs) {
      if (id < first_new) continue;
      rename(id, stem);
      role[id] = node.op;
    }
    if (!node.outputs.empty()) node.name = graph.values[node.outputs[0]].name;
  }
}

}  // namespace msconv
