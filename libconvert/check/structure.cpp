#include "libconvert/check/structure.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace msconv {
namespace {

const Rule kCycle{"graph.cycle", Basis::Mathematics, "No tensor depends on itself."};
const Rule kOrder{"graph.order", Basis::Format, "An op comes after the ops whose results it reads."};
const Rule kNoResult{"graph.no-result", Basis::Format, "A kernel has an output or writes to an input."};
const Rule kResultOmitted{"graph.output.repeated-for-another", Basis::Format,
                          "The outputs do not repeat one result of an op in place of another that nothing reads."};

constexpr size_t kNone = std::numeric_limits<size_t>::max();

void report(Diagnostics& diagnostics, const Rule& rule, const Node& node, std::string message) {
  diagnostics.push_back({&rule, Severity::Error, std::move(message), node.where, node.name});
}

// For each value, the index of the node that makes it, or kNone.
std::vector<size_t> producers_of(const Graph& graph) {
  std::vector<size_t> producers(graph.values.size(), kNone);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId id : graph.nodes[i].outputs) producers[id] = i;
  }
  return producers;
}

// Marks the nodes that no order can execute: those on a cycle and those after one.
std::vector<bool> stuck_nodes(const Graph& graph, const std::vector<size_t>& producers) {
  std::vector<std::vector<size_t>> readers(graph.nodes.size());
  std::vector<size_t> waits_for(graph.nodes.size());
  std::vector<size_t> ready;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId id : graph.nodes[i].inputs) {
      if (producers[id] == kNone) continue;
      readers[producers[id]].push_back(i);
      ++waits_for[i];
    }
    if (waits_for[i] == 0) ready.push_back(i);
  }
  std::vector<bool> is_stuck(graph.nodes.size(), true);
  while (!ready.empty()) {
    const size_t done = ready.back();
    ready.pop_back();
    is_stuck[done] = false;
    for (const size_t reader : readers[done]) {
      if (--waits_for[reader] == 0) ready.push_back(reader);
    }
  }
  return is_stuck;
}

// A stuck node reads a stuck node, so walking backwards from one ends in a cycle. Returns whether there is any.
bool report_cycles(const Graph& graph, const std::vector<size_t>& producers, Diagnostics& diagnostics) {
  const std::vector<bool> is_stuck = stuck_nodes(graph, producers);
  const auto step_back = [&](size_t node) {
    const std::vector<ValueId>& inputs = graph.nodes[node].inputs;
    return producers[*std::find_if(inputs.begin(), inputs.end(),
                                   [&](ValueId id) { return producers[id] != kNone && is_stuck[producers[id]]; })];
  };

  bool has_cycle = false;
  std::vector<size_t> reached_from(graph.nodes.size(), kNone);
  for (size_t start = 0; start < graph.nodes.size(); ++start) {
    if (!is_stuck[start]) continue;
    size_t first = start;
    for (; reached_from[first] == kNone; first = step_back(first)) reached_from[first] = start;
    if (reached_from[first] != start) continue;

    constexpr size_t kMostNamed = 8;
    std::string chain = fmt::format("'{}'", graph.nodes[first].name);
    size_t length = 1;
    for (size_t node = step_back(first); node != first; node = step_back(node), ++length) {
      if (length < kMostNamed) chain += fmt::format(" needs '{}', which", graph.nodes[node].name);
    }
    report(diagnostics, kCycle, graph.nodes[first],
           fmt::format("a cycle of {} op{}: {} {}needs '{}'", length, length == 1 ? "" : "s", chain,
                       length > kMostNamed ? "in the end " : "", graph.nodes[first].name));
    has_cycle = true;
  }
  return has_cycle;
}

void check_order(const Graph& graph, Diagnostics& diagnostics) {
  const std::vector<size_t> producers = producers_of(graph);
  Diagnostics early_reads;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const auto early = std::find_if(node.inputs.begin(), node.inputs.end(),
                                    [&](ValueId id) { return producers[id] != kNone && producers[id] >= i; });
    if (early == node.inputs.end()) continue;
    report(early_reads, kOrder, node,
           fmt::format("op {} ({}) reads '{}' before op {} ({}) defines it; ops must be listed in execution order", i,
                       node.op, graph.values[*early].name, producers[*early], graph.nodes[producers[*early]].op));
  }
  if (early_reads.empty() || report_cycles(graph, producers, diagnostics)) return;
  diagnostics.insert(diagnostics.end(), early_reads.begin(), early_reads.end());
}

// An output may repeat. But where it does and its sibling is lost, the writer of the file mixed the two up.
void check_repeated_outputs(const Graph& graph, Diagnostics& diagnostics) {
  std::vector<size_t> listings(graph.values.size());
  std::vector<bool> is_read(graph.values.size());
  for (const ValueId id : graph.outputs) ++listings[id];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) is_read[id] = true;
  }
  for (const Node& node : graph.nodes) {
    const auto begin = node.outputs.begin();
    const auto end = node.outputs.end();
    const auto repeated = std::find_if(begin, end, [&](ValueId id) { return listings[id] > 1; });
    const auto lost = std::find_if(begin, end, [&](ValueId id) { return listings[id] == 0 && !is_read[id]; });
    if (repeated == end || lost == end) continue;
    report(diagnostics, kResultOmitted, node,
           fmt::format("output_desc lists {}'s result '{}' {} and omits its result '{}', which nothing reads", node.op,
                       graph.values[*repeated].name,
                       listings[*repeated] == 2 ? "twice" : fmt::format("{} times", listings[*repeated]),
                       graph.values[*lost].name));
  }
}

}  // namespace

void check_structure(const Graph& graph, Diagnostics& diagnostics) {
  check_order(graph, diagnostics);
  if (graph.is_model()) return;
  check_repeated_outputs(graph, diagnostics);
  if (graph.is_single_op || !graph.outputs.empty() || has_errors(diagnostics)) return;
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_assignment)) {
    diagnostics.push_back({&kNoResult, Severity::Error, "output_desc is empty and no op writes to an input"});
  }
}

}  // namespace msconv
