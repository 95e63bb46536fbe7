#include "libverify/nodes/end_to_end.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "libref/run.h"
#include "libverify/judge/diagnosis.h"

namespace msverify {
namespace {

using msconv::Graph;

// The relative error of a whole tensor that rounding is not expected to reach, as an angle. It decides no verdict.
double suspicious_angle(const Graph& graph) { return has_narrow_floats(graph) ? 0.1 : 0.001; }

}  // namespace

bool has_narrow_floats(const Graph& graph) {
  const auto is_narrow = [](const msconv::Value& value) {
    return is_float(value.type.dtype) && size_of(value.type.dtype) == 2;
  };
  return std::any_of(graph.values.begin(), graph.values.end(), is_narrow);
}

Judgement compare_end_to_end(const Graph& graph, std::span<const msconv::Tensor> inputs,
                             std::span<const std::optional<msconv::Tensor>> actual, const msref::Numerics& numerics,
                             const ClassicTolerance& classic) {
  return compare_with(graph, msref::run_reference(graph, inputs, numerics), actual, numerics, classic);
}

Judgement compare_with(const Graph& graph, std::span<const msconv::Tensor> expected_results,
                       std::span<const std::optional<msconv::Tensor>> actual, const msref::Numerics& numerics,
                       const ClassicTolerance& classic) {
  // A graph that hands the expected results on.
  Graph expected{.path = graph.path};
  const std::vector<msconv::Result> results = results_of(graph);
  for (const msconv::Result& result : results) {
    const msconv::Value& value = graph.values[result.value];
    expected.inputs.push_back(expected.add_value({.name = value.name, .type = value.type}));
  }
  expected.outputs = expected.inputs;
  Judgement judgement = judge(expected, expected_results, actual, numerics, classic);

  std::vector<std::optional<size_t>> producers(graph.values.size());
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const msconv::ValueId id : graph.nodes[node].outputs) producers[id] = node;
  }
  std::erase_if(judgement.results, [&](const ResultJudgement& result) { return results[result.index].is_fake; });
  for (ResultJudgement& result : judgement.results) {
    if (const auto node = producers[results[result.index].value]) result.producer = node_ref(graph, *node);
  }
  judgement.verdict = worst_verdict(judgement.results);
  return judgement;
}

Judgement judge_final_results(const Graph& graph, std::span<const msconv::Tensor> inputs,
                              std::span<const std::optional<msconv::Tensor>> actual, const msref::Numerics& numerics,
                              const ClassicTolerance& classic) {
  if (!graph.is_model()) return judge(graph, inputs, actual, numerics, classic);
  if (classic.rtol || classic.atol) return compare_end_to_end(graph, inputs, actual, numerics, classic);
  Judgement judgement = judge(graph, inputs, actual, numerics);
  const double limit = suspicious_angle(graph);
  std::vector<Finding> findings;
  for (const ResultJudgement& result : judgement.results) {
    if (result.verdict != Verdict::Undecided) continue;
    const Metrics& metrics = result.metrics;
    // A wrong scale leaves the cosine at 1, but then few elements are close.
    const bool is_far = std::acos(metrics.cosine) > limit || (limit < 0.005 && metrics.five_thousandths_ratio < 0.5);
    std::string message = "is close to the reference, but final results cannot show that every node is right";
    if (is_far) message = "is PROBABLY WRONG: it is further from the reference than rounding usually takes a model";
    if (std::isinf(metrics.smallest_atol)) message = "is PROBABLY WRONG: a NaN or an infinity is misplaced";
    findings.push_back({result.producer, fmt::format("{} {} (cosine {:.6f}, largest error {:.2g})", result.name,
                                                     message, metrics.cosine, metrics.max_abs_error)});
  }
  judgement.findings.insert(judgement.findings.begin(), findings.begin(), findings.end());
  return judgement;
}

}  // namespace msverify
