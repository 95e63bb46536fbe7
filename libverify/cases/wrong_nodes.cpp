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

// The run with inner values as outputs, and the verdict on each node in it.
class ExposedRun {
 public:
  ExposedRun(const PreparedCase& prepared, const Runner& runner) : prepared_(prepared), runner_(runner) {
    const LoadedGraph exposed = with_inner_outputs(prepared.job().whole());
    const std::vector<Tensor>& inputs = prepared.inputs;
    runnable_ = exposed;
    msconv::make_runnable(runnable_, std::vector<std::optional<Tensor>>(inputs.begin(), inputs.end()));
    results_ = runner.run({runnable_, inputs, prepared.numerics, &exposed});

    for (size_t i = 0; i < inputs.size(); ++i) values_.tensors.emplace(exposed.graph.inputs[i], inputs[i]);
    const std::vector<msconv::Result> listed = results_of(runnable_.graph);
    for (size_t i = 0; i < listed.size(); ++i) {
      if (!listed[i].is_fake && !listed[i].is_overwritten_input) values_.tensors.emplace(listed[i].value, results_[i]);
    }
    plain_ = without_assignments(exposed);
    pieces = judge_nodes(plain_, values_, prepared.numerics).pieces;
  }

  // The names of the values that lie outside the radius which they have from the kernel's inputs on.
  std::set<std::string> strays() const {
    std::set<std::string> names;
    for (const ResultJudgement& result : judged(runnable_, prepared_.inputs, results_).results) {
      if (result.verdict == Verdict::Fail) names.insert(result.name);
    }
    return names;
  }

  Judgement run_alone(const GraphPiece& piece) {
    const std::vector<Tensor> inputs = inputs_of(piece);
    const LoadedGraph alone{graph_of(plain_.graph, piece), plain_.target};
    const LoadedGraph runnable = runnable_piece(plain_, piece, inputs);
    return judged(runnable, inputs, runner_.run({runnable, inputs, prepared_.numerics, &alone}));
  }

  bool has_transcendental_function(const GraphPiece& piece) {
    static const std::set<std::string_view> algebraic{"Div", "Reciprocal", "Sqrt", "Rsqrt"};
    const Graph steps = runnable_piece(plain_, piece, inputs_of(piece)).graph;
    return std::any_of(steps.nodes.begin(), steps.nodes.end(), [&](const Node& step) {
      return prepared_.numerics.accuracy.tolerance(step.op, msconv::DType::Float32).ulps > 0.5 &&
             !algebraic.contains(step.op);
    });
  }

  NodeRef node_of(const PieceJudgement& outcome) const { return file_node(plain_.graph, outcome.piece.nodes.back()); }

  std::vector<PieceJudgement> pieces;

 private:
  std::vector<Tensor> inputs_of(const GraphPiece& piece) {
    std::vector<Tensor> inputs;
    inputs.reserve(piece.inputs.size());
    for (const ValueId id : piece.inputs)
      inputs.push_back(values_.load(id).reshaped(sizes_of(plain_.graph.type(id).shape)));
    return inputs;
  }

  Judgement judged(const LoadedGraph& kernel, std::span<const Tensor> inputs,
                   const std::vector<Tensor>& results) const {
    return judge(kernel.graph, inputs, std::vector<std::optional<Tensor>>(results.begin(), results.end()),
                 prepared_.numerics);
  }

  const PreparedCase& prepared_;
  const Runner& runner_;
  LoadedGraph runnable_;
  LoadedGraph plain_;
  std::vector<Tensor> results_;
  HeldValues values_;
};

std::vector<Finding> wrong_nodes_of(const ExposedRun& run, const Judgement& before) {
  // A runner that corrupts a result by its position, or only when it fuses, says nothing of these nodes.
  const std::set<std::string> strays = run.strays();
  const auto is_mended = [&](const ResultJudgement& result) {
    return result.verdict == Verdict::Fail && !strays.contains(result.name);
  };
  if (std::any_of(before.results.begin(), before.results.end(), is_mended)) return {};

  std::vector<Finding> findings;
  for (const PieceJudgement& outcome : run.pieces) {
    // A fusing device may hand on a wider value than it shows. The next node then looks wrong, but does not stray.
    const std::vector<ResultJudgement>& own = outcome.judgement.results;
    const auto wrong = std::find_if(own.begin(), own.end(), [&](const ResultJudgement& result) {
      return result.verdict == Verdict::Fail && strays.contains(result.name);
    });
    if (wrong == own.end()) continue;
    std::string message = "is wrong on the runner's own inputs to it, in a run with inner values as outputs";
    if (const std::optional<WorstElement>& worst = wrong->worst) {
      message += fmt::format("; {} is {}, expected {}", msconv::to_string(worst->position), worst->actual_text,
                             worst->expected_text);
    }
    findings.push_back({run.node_of(outcome), std::move(message)});
  }
  return findings;
}

// Returns how many nodes were judged.
size_t fail_on_wrong_nodes(ExposedRun& run, const PreparedCase& prepared, CaseReport& report) {
  Judgement nodes{.verdict = Verdict::Fail};
  size_t judged = 0;
  for (PieceJudgement& outcome : run.pieces) {
    if (outcome.verdict() == Verdict::Fail) outcome.judgement = run.run_alone(outcome.piece);
    if (outcome.verdict() == Verdict::Error) continue;
    ++judged;
    if (outcome.verdict() == Verdict::Fail) {
      nodes.findings.push_back({run.node_of(outcome), "is wrong when run alone, though no final result shows it"});
    }
    for (ResultJudgement& result : outcome.judgement.results) {
      result.index = report.judgement.results.size() + report.fake_outputs + nodes.results.size();
      nodes.results.push_back(std::move(result));
    }
  }
  if (nodes.findings.empty()) return judged;
  report.node_by_node = {judged, std::move(report.judgement.results)};
  report.judgement = std::move(nodes);
  report.verdict = Verdict::Fail;
  add_picture(prepared, {}, report);
  return judged;
}

}  // namespace

bool has_inner_values(const PreparedCase& prepared) {
  const Graph& graph = prepared.as_read.graph;
  const auto computes = [](const Node& node) { return !is_assignment(node); };
  return !graph.is_model() && prepared.runner_model.empty() &&
         std::count_if(graph.nodes.begin(), graph.nodes.end(), computes) > 1;
}

void name_wrong_nodes(const PreparedCase& prepared, const Runner& runner, CaseReport& report) {
  if (!has_inner_values(prepared)) return;
  std::vector<Finding> findings;
  try {
    findings = wrong_nodes_of(ExposedRun(prepared, runner), report.judgement);
  } catch (const msconv::Error&) {
    return;  // A hand-written kernel has no other outputs to give, and the fail stands without them.
  }
  for (const Finding& finding : findings) report.culprits.push_back(finding.node);
  report.judgement.findings.insert(report.judgement.findings.begin(), findings.begin(), findings.end());
  if (!findings.empty()) add_picture(prepared, {}, report);
}

void judge_each_node(const PreparedCase& prepared, const Runner& runner, CaseReport& report) {
  ExposedRun run(prepared, runner);
  const size_t judged = fail_on_wrong_nodes(run, prepared, report);
  if (report.verdict == Verdict::Fail || judged == 0) return;
  report.judgement.findings.push_back(
      {run.node_of(run.pieces.back()),
       fmt::format("up to here, {} of {} nodes were judged on the runner's own inputs to them, and none is wrong",
                   judged, run.pieces.size())});
}

void judge_inner_arithmetic(const PreparedCase& prepared, const Runner& runner, CaseReport& report) {
  try {
    ExposedRun run(prepared, runner);
    std::erase_if(run.pieces, [&](const PieceJudgement& outcome) {
      return outcome.verdict() == Verdict::Fail && run.has_transcendental_function(outcome.piece);
    });
    fail_on_wrong_nodes(run, prepared, report);
  } catch (const msconv::Error&) {
    return;  // A hand-written kernel has no other outputs to give, and its final results were judged.
  }
}

}  // namespace msverify
