#include "libverify/judge/judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "libconvert/ops/algorithms.h"
#include "libref/evaluation.h"
#include "libverify/judge/comparison.h"
#include "libverify/judge/diagnosis.h"

namespace msverify {
namespace {

using msconv::Graph;
using msconv::Sizes;
using msconv::Tensor;

// Empty if the result can be compared.
std::string problem_with(const std::optional<Tensor>& actual, const msconv::TensorType& type) {
  if (!actual) return "it is missing";
  const auto at_least_1d = [](const Sizes& shape) { return shape.empty() ? Sizes{1} : shape; };
  const Sizes shape = sizes_of(type.shape);
  if (actual->dtype() == type.dtype && at_least_1d(actual->shape()) == at_least_1d(shape)) return "";
  return fmt::format("it is {}{}, and must be {}{}", name_of(actual->dtype()), msconv::to_string(actual->shape()),
                     name_of(type.dtype), msconv::to_string(shape));
}

Judgement judge_once(const Graph& graph, std::span<const Tensor> inputs, std::span<const std::optional<Tensor>> actual,
                     const msref::Numerics& numerics, const ClassicTolerance& classic) {
  const msref::Evaluation evaluation(graph, inputs, numerics, msref::Mode::Reference);
  const std::vector<msconv::Result> results = msconv::results_of(graph);

  Judgement judgement;
  std::deque<Comparison> comparisons;
  std::vector<msref::Output> outputs;
  for (size_t index = 0; index < results.size(); ++index) {
    if (results[index].is_fake) continue;
    const msconv::Value& value = graph.values[results[index].value];
    const msref::Evaluation::Contents& expected = evaluation.results()[index];
    const ResultJudgement& result = judgement.results.emplace_back(ResultJudgement{
        .index = index,
        .name = value.name,
        .type = value.type,
        .producer = expected.producer ? node_ref(graph, *expected.producer) : NodeRef{value.name, "Input"},
        .verdict = Verdict::Error,
        .problem = problem_with(index < actual.size() ? actual[index] : std::nullopt, value.type),
    });
    if (!result.problem.empty()) continue;
    const Tensor given = actual[index]->reshaped(sizes_of(value.type.shape));
    outputs.push_back({expected.expr, &comparisons.emplace_back(*expected.expr, given, numerics, classic)});
  }
  evaluation.run(outputs);

  auto comparison = comparisons.begin();
  for (ResultJudgement& result : judgement.results) {
    if (result.problem.empty()) (comparison++)->conclude(result);
  }
  judgement.verdict = worst_verdict(judgement.results);
  judgement.findings = findings_of(graph, inputs, evaluation);
  explain_undecided(graph, evaluation, judgement.results);
  return judgement;
}

// A result that a lossy algorithm explains passes with a warning, but only while that leaves the radius of some use.
Judgement with_lossy_algorithms(Graph graph, std::span<const Tensor> inputs,
                                std::span<const std::optional<Tensor>> actual, const msref::Numerics& numerics,
                                Judgement strict) {
  const size_t node = msconv::admit_lossy_algorithms(graph).front();
  Judgement lenient = judge_once(graph, inputs, actual, numerics, {});
  if (lenient.verdict == Verdict::Fail) return strict;
  const bool passes = lenient.verdict == Verdict::Pass;
  Judgement& chosen = passes ? lenient : strict;
  const std::string message =
      fmt::format(passes ? fmt::runtime("passes only if computed with {}, which loses accuracy on these inputs")
                         : fmt::runtime("{} may be the cause; on these inputs it can lose all accuracy"),
                  graph.nodes[node].attrs.text("lossy"));
  chosen.findings.insert(chosen.findings.begin(), {node_ref(graph, node), message});
  return std::move(chosen);
}

}  // namespace

Verdict worst_verdict(const std::vector<ResultJudgement>& results) {
  for (const Verdict verdict : {Verdict::Error, Verdict::Fail, Verdict::Undecided, Verdict::Pass}) {
    if (std::any_of(results.begin(), results.end(), [&](const auto& result) { return result.verdict == verdict; }))
      return verdict;
  }
  return Verdict::Error;  // Nothing was compared.
}

Judgement judge(const Graph& graph, std::span<const Tensor> inputs, std::span<const std::optional<Tensor>> actual,
                const msref::Numerics& numerics, const ClassicTolerance& classic) {
  Judgement judgement = judge_once(graph, inputs, actual, numerics, classic);
  if (judgement.verdict != Verdict::Fail || classic.rtol || classic.atol || !msconv::has_lossy_algorithms(graph)) {
    return judgement;
  }
  return with_lossy_algorithms(graph, inputs, actual, numerics, std::move(judgement));
}

std::vector<Sharpness> assess(const Graph& graph, std::span<const Tensor> inputs, const msref::Numerics& numerics) {
  const msref::Evaluation evaluation(graph, inputs, numerics, msref::Mode::Reference);
  const std::vector<msconv::Result> results = msconv::results_of(graph);
  std::deque<SharpnessMeter> meters;
  std::vector<msref::Output> outputs;
  for (size_t index = 0; index < results.size(); ++index) {
    const msref::Expr* expr = evaluation.results()[index].expr;
    if (!results[index].is_fake) outputs.push_back({expr, &meters.emplace_back(*expr)});
  }
  evaluation.run(outputs);

  std::vector<Sharpness> sharpness;
  sharpness.reserve(meters.size());
  for (const SharpnessMeter& meter : meters) sharpness.push_back(meter.sharpness());
  return sharpness;
}

}  // namespace msverify
