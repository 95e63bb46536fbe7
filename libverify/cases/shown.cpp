#include "libverify/cases/shown.h"

#include <fmt/core.h>
#include <oneapi/tbb/global_control.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <map>
#include <set>

#include "libconvert/support/text.h"
#include "libref/run.h"
#include "libverify/nodes/end_to_end.h"
#include "libverify/nodes/shown_run.h"

namespace msverify {
namespace {

using msconv::Graph;
using msconv::Tensor;
using msconv::ValueId;

// The share of a result's largest value by which another fusion is expected to move it at most. It fails nothing.
double usual_change(const Graph& graph) { return has_narrow_floats(graph) ? 0.02 : 1e-4; }

double largest_finite_float(const Tensor& tensor) {
  double largest = 0;
  for (int64_t i = 0; is_float(tensor.dtype()) && i < tensor.size(); ++i) {
    const double size = std::abs(tensor.number(i));
    if (std::isfinite(size)) largest = std::max(largest, size);
  }
  return largest;
}

// Carries the verdict on the nodes over to the results of the untouched run.
class UntouchedJudge {
 public:
  UntouchedJudge(const PreparedCase& prepared, std::span<const std::optional<Tensor>> untouched, Judgement& nodes)
      : prepared_(prepared), graph_(prepared.loaded.graph), untouched_(untouched), nodes_(nodes) {
    for (size_t i = 0; i < nodes.results.size(); ++i) {
      const size_t index = nodes.results[i].index;
      if (index < graph_.outputs.size()) positions_.emplace(graph_.outputs[index], i);
    }
  }

  // `shown` has the results of the run whose nodes were judged. Returns whether any differs.
  bool hold_to(const std::vector<Tensor>& shown) {
    const double share = usual_change(graph_);
    bool is_changed = false;
    const Judgement changes = compare_with(graph_, shown, untouched_, {}, {.atol = 0});
    for (const ResultJudgement& change : changes.results) {
      ResultJudgement& result = result_for(change);
      if (change.verdict == Verdict::Pass) continue;
      is_changed = true;
      const double size = change.metrics.smallest_atol;
      const double largest = largest_finite_float(shown[change.index]);
      const bool is_far = !(size <= share * largest);
      nodes_.findings.push_back(
          {result.producer,
           fmt::format("exposing inner values changed the runner's fusion, and {} by {}{}", result.name,
                       std::isinf(size) ? "a NaN or an infinity" : fmt::format("up to {:.2g}", size),
                       is_far ? "; that is more than rounding usually gives, so a fusion is PROBABLY WRONG" : "")});
      if (is_far && result.verdict == Verdict::Pass) doubt(result);
    }
    nodes_.verdict = worst_verdict(nodes_.results);
    return is_changed;
  }

 private:
  // An output that is an input or a weight has no node's verdict, and must be exact.
  ResultJudgement& result_for(const ResultJudgement& change) {
    const auto position = positions_.find(graph_.outputs[change.index]);
    return position != positions_.end() ? nodes_.results[position->second] : nodes_.results.emplace_back(change);
  }

  // Only the radius of the whole model can prove a fault. It would blame a wrong node's effect on the last node.
  void doubt(ResultJudgement& result) {
    if (nodes_.verdict != Verdict::Fail) {
      if (!whole_) whole_ = judge(graph_, prepared_.inputs, untouched_, prepared_.numerics);
      const ResultJudgement& by_radius = whole_->results.at(result.index);
      if (by_radius.verdict == Verdict::Fail) {
        result = by_radius;
        return;
      }
    }
    result.verdict = Verdict::Undecided;
    result.undecided_cause = "it is right with inner values exposed, but the untouched model gives another result";
  }

  const PreparedCase& prepared_;
  const Graph& graph_;
  std::span<const std::optional<Tensor>> untouched_;
  Judgement& nodes_;
  std::map<ValueId, size_t> positions_;  // Of the outputs, in nodes_.results.
  std::optional<Judgement> whole_;
};

std::vector<Tensor> outputs_in(ValueSource& values, const Graph& graph) {
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId id : graph.outputs) {
    const Tensor output = values.has(id) ? values.load(id) : graph.values[id].constant.value().data;
    outputs.push_back(output.reshaped(sizes_of(graph.type(id).shape)));
  }
  return outputs;
}

// Another model may name its values otherwise, and the verdict is then coarser.
void note_joined_nodes(const Graph& graph, const NodeJudgement& nodes, Judgement& judgement) {
  std::vector<size_t> without_verdict;
  for (const PieceJudgement& outcome : nodes.pieces) {
    const std::vector<size_t>& joined_nodes = outcome.piece.nodes;
    without_verdict.insert(without_verdict.end(), joined_nodes.begin(), joined_nodes.end() - 1);
    if (joined_nodes.size() == 1 || outcome.verdict() == Verdict::Pass) continue;
    judgement.findings.push_back(
        {file_node(graph, joined_nodes.back()),
         fmt::format("is judged as one of {} nodes, from {} on, since the runner's model has no values of their names",
                     joined_nodes.size(), graph.nodes[joined_nodes.front()].name)});
  }
  const std::set<size_t> distinct(without_verdict.begin(), without_verdict.end());
  if (distinct.empty()) return;
  judgement.findings.push_back(
      {file_node(graph, *distinct.begin()),
       fmt::format("the runner shows no result of {}, from this one on; each is judged with a node that reads it",
                   msconv::counted(distinct.size(), "node"))});
}

}  // namespace

std::vector<Tensor> judge_shown_run(const PreparedCase& prepared, const Runner& runner, CaseReport& report) {
  const msconv::LoadedGraph whole = prepared.job().whole();
  const Graph& runnable = prepared.loaded.graph;
  const std::unique_ptr<ShownRun> run = runner.run_showing(prepared.job(), whole.graph);
  // Each of our two long steps goes side by side with one of the runner's, the first also with its start.
  std::future<ValueSource&> shown = std::async(std::launch::async, [&]() -> ValueSource& {
    // The nodes cannot be judged before the runner is done, so it has a core to itself until then.
    using Control = tbb::global_control;
    const size_t threads = std::max<size_t>(Control::active_value(Control::max_allowed_parallelism), 2) - 1;
    const Control fewer(Control::max_allowed_parallelism, threads);
    report.setting.runner_info = runner.info();
    return run->values();
  });
  const std::vector<Tensor> expected = msref::run_reference(runnable, prepared.inputs, prepared.numerics);
  ValueSource& values = shown.get();
  run->begin_untouched();
  const auto start = std::chrono::steady_clock::now();
  const NodeJudgement nodes = judge_nodes(whole, values, prepared.numerics);
  report.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  std::vector<Tensor> results = run->untouched_results();

  const std::vector<std::optional<Tensor>> untouched(results.begin(), results.end());
  report.judgement = joined(whole.graph, nodes);
  note_joined_nodes(whole.graph, nodes, report.judgement);
  NodeByNode& model = report.node_by_node.emplace();
  model.nodes = whole.graph.nodes.size() - nodes.unseen_nodes.size();
  model.end_to_end = compare_with(runnable, expected, untouched, prepared.numerics).results;
  model.is_changed_by_exposing =
      UntouchedJudge(prepared, untouched, report.judgement).hold_to(outputs_in(values, whole.graph));
  report.verdict = report.judgement.verdict;
  return results;
}

}  // namespace msverify
