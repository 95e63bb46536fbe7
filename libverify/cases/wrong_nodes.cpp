#include "libverify/cases/wrong_nodes.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "libverify/nodes/judge_nodes.h"
#include "libverify/report/verdict_picture.h"

namespace msverify {
namespace {

using msconv::Graph;
using msconv::LoadedGraph;
using msconv::Node;
using msconv::Tensor;
using msconv::ValueId;

class HeldValues final : public ValueSource {
 public:
  bool has(ValueId value) const override { return tensors.contains(value); }
  Tensor load(ValueId value) override { return tensors.at(value); }

  std::map<ValueId, Tensor> tensors;
};

// The kernel's own outputs keep their places.
LoadedGraph with_inner_outputs(LoadedGraph kernel) {
  Graph& graph = kernel.graph;
  const std::set<ValueId> listed(graph.outputs.begin(), graph.outputs.end());
  for (Node& node : graph.nodes) {
    node.attrs.erase("enable_atomic_add");  // An output does not start at zero, as an atomic target does.
    for (const ValueId id : node.outputs) {
      if (!is_assignment(node) && !listed.contains(id)) graph.outputs.push_back(id);
    }
  }
  return kernel;
}

// Whatever read an assignment's target or result reads the assigned value instead, so each node can be judged alone.
LoadedGraph without_assignments(LoadedGraph kernel) {
  Graph& graph = kernel.graph;
  std::vector<ValueId> contents(graph.values.size());
  std::iota(contents.begin(), contents.end(), ValueId{0});
  for (Node& node : graph.nodes) {
    const std::vector<ValueId> operands = node.inputs;
    for (ValueId& id : node.inputs) id = contents[id];
    if (!is_assignment(node)) continue;
    contents[operands.front()] = node.inputs[1];
    contents[node.outputs.front()] = node.inputs.back();
  }
  std::erase_if(graph.nodes, msconv::is_assignment);
  return kernel;
}

// A runner that corrupts a result by its position, or that only knows the one kernel, says nothing of these nodes.
bool fails_as_before(const Judgement& exposed, const Judgement& before) {
  std::set<std::string_view> wrong;
  for (const ResultJudgement& result : exposed.results) {
    if (result.verdict == Verdict::Fail) wrong.insert(result.name);
  }
  return std::all_of(before.results.begin(), before.results.end(), [&](const ResultJudgement& result) {
    return result.verdict != Verdict::Fail || wrong.contains(result.name);
  });
}

std::vector<Finding> wrong_nodes_of(const PreparedCase& prepared, const Runner& runner, const Judgement& before) {
  const LoadedGraph exposed = with_inner_outputs(prepared.job().whole());
  LoadedGraph runnable = exposed;
  msconv::make_runnable(runnable, std::vector<std::optional<Tensor>>(prepared.inputs.begin(), prepared.inputs.end()));
  const std::vector<Tensor> results = runner.run({runnable, prepared.inputs, prepared.numerics, &exposed});
  const std::vector<std::optional<Tensor>> actual(results.begin(), results.end());
  const Judgement from_inputs = judge(runnable.graph, prepared.inputs, actual, prepared.numerics);
  if (!fails_as_before(from_inputs, before)) return {};

  HeldValues values;
  const Graph& graph = exposed.graph;
  for (size_t i = 0; i < graph.inputs.size(); ++i) values.tensors.emplace(graph.inputs[i], prepared.inputs[i]);
  std::set<std::string_view> strays;
  for (const ResultJudgement& result : from_inputs.results) {
    if (result.index < graph.outputs.size()) values.tensors.emplace(graph.outputs[result.index], results[result.index]);
    if (result.verdict == Verdict::Fail) strays.insert(result.name);
  }

  const LoadedGraph plain = without_assignments(exposed);
  std::vector<Finding> findings;
  for (const PieceJudgement& piece : judge_nodes(plain, values, prepared.numerics).pieces) {
    // A fusing device may hand on a wider value than it shows. The next node then looks wrong, but does not stray.
    const std::vector<ResultJudgement>& own = piece.judgement.results;
    const auto wrong = std::find_if(own.begin(), own.end(), [&](const ResultJudgement& result) {
      return result.verdict == Verdict::Fail && strays.contains(result.name);
    });
    if (wrong == own.end()) continue;
    std::string message = "is wrong on the runner's own inputs to it, in a run with inner values as outputs";
    if (const std::optional<WorstElement>& worst = wrong->worst) {
      message += fmt::format("; {} is {}, expected {}", msconv::to_string(worst->position), worst->actual_text,
                             worst->expected_text);
    }
    findings.push_back({file_node(plain.graph, piece.piece.nodes.back()), std::move(message)});
  }
  return findings;
}

}  // namespace

void name_wrong_nodes(const PreparedCase& prepared, const Runner& runner, CaseReport& report) {
  const Graph& graph = prepared.as_read.graph;
  const auto computes = [](const Node& node) { return !is_assignment(node); };
  const bool has_choice = std::count_if(graph.nodes.begin(), graph.nodes.end(), computes) > 1;
  if (graph.is_model() || !prepared.runner_model.empty() || !has_choice) return;
  std::vector<Finding> findings;
  try {
    findings = wrong_nodes_of(prepared, runner, report.judgement);
  } catch (const msconv::Error&) {
    return;  // A hand-written kernel has no other outputs to give, and the fail stands without them.
  }
  for (const Finding& finding : findings) report.culprits.push_back(finding.node);
  report.judgement.findings.insert(report.judgement.findings.begin(), findings.begin(), findings.end());
  if (!findings.empty()) add_picture(prepared, {}, report);
}

}  // namespace msverify
