#include "libverify/judge/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "libverify/inputs/needs.h"
#include "libverify/judge/error_survey.h"
#include "libverify/judge/sharpness.h"

namespace msverify {
namespace {

using msconv::Graph;
using msref::Evaluation;

struct Health {
  double blind_share = 0;
  double unbounded_share = 0;
  double relative_radius = 0;
  bool may_overflow = false;
};

std::vector<bool> nodes_before(const std::vector<size_t>& last, const Evaluation& evaluation, size_t node_count) {
  std::vector<bool> is_before(node_count);
  for (const size_t node : last) is_before[node] = true;
  for (size_t node = node_count; node-- > 0;) {
    if (!is_before[node]) continue;
    for (const size_t source : evaluation.sources(node)) is_before[source] = true;
  }
  return is_before;
}

std::vector<Health> health_of(const std::vector<bool>& is_watched, const Evaluation& evaluation) {
  std::deque<SharpnessMeter> meters;
  std::vector<size_t> owners;
  std::vector<msref::Output> outputs;
  for (size_t node = 0; node < is_watched.size(); ++node) {
    if (!is_watched[node]) continue;
    for (const msref::Expr* expr : evaluation.results_of(node)) {
      outputs.push_back({expr, &meters.emplace_back(*expr)});
      owners.push_back(node);
    }
  }
  evaluation.run(outputs);

  std::vector<Health> health(is_watched.size());
  for (size_t i = 0; i < meters.size(); ++i) {
    const Sharpness sharpness = meters[i].sharpness();
    if (sharpness.blind_share() < health[owners[i]].blind_share) continue;
    health[owners[i]] = {
        sharpness.blind_share(),
        static_cast<double>(meters[i].unbounded()) / static_cast<double>(std::max<int64_t>(sharpness.elements, 1)),
        sharpness.median_relative_radius, evaluation.events(owners[i]).may_overflow};
  }
  // Moves hand a possible overflow on, without bounding it any less.
  for (size_t node = 0; node < health.size(); ++node) {
    for (const size_t source : evaluation.sources(node)) health[node].may_overflow |= health[source].may_overflow;
  }
  return health;
}

// For each node, where a walk back ends that goes on for as long as an operand was already in trouble. What counts as
// trouble depends on whether the result in question is unbounded.
std::vector<size_t> culprits_of(bool is_unbounded, const std::vector<Health>& health, const Evaluation& evaluation) {
  const auto trouble = [&](size_t source) {
    const Health& state = health[source];
    if (state.may_overflow && (is_unbounded || state.unbounded_share > 0 || evaluation.events(source).may_overflow))
      return 2.0;
    return state.blind_share > kMaxBlindShare || (is_unbounded && state.unbounded_share > 0) ? state.blind_share : 0;
  };
  std::vector<size_t> culprits(health.size());
  for (size_t node = 0; node < health.size(); ++node) {
    const std::vector<size_t>& sources = evaluation.sources(node);
    const auto worst =
        std::max_element(sources.begin(), sources.end(), [&](size_t a, size_t b) { return trouble(a) < trouble(b); });
    culprits[node] = worst == sources.end() || trouble(*worst) == 0 ? node : culprits[*worst];
  }
  return culprits;
}

msconv::DType result_type(const Graph& graph, size_t node) { return graph.type(graph.nodes[node].outputs[0]).dtype; }

std::string cause_at(const Graph& graph, size_t node, const Health& health) {
  const std::string& op = graph.nodes[node].op;
  if (health.may_overflow) {
    return fmt::format("{} may overflow {}, which a fusing device may or may not avoid", op,
                       name_of(result_type(graph, node)));
  }
  if (health.unbounded_share > 0)
    return fmt::format("rounding may take an operand of {} to a pole or out of its domain", op);
  if (!is_float(part_type(result_type(graph, node))))
    return fmt::format("rounding may tip the answer of {} either way", op);
  if (health.relative_radius == 0)
    return fmt::format("{} cancels to zero, and leaves only the rounding allowed before it", op);
  return fmt::format("the rounding allowed up to {} is {:.2g} times its typical result", op, health.relative_radius);
}

// Devices differ in whether they add to such a target or replace it, so the reference is right only from zero.
std::optional<Finding> unclean_atomic_target(const Graph& graph, std::span<const msconv::Tensor> inputs) {
  std::vector<bool> is_sum(graph.values.size());
  std::vector<bool> is_target(graph.values.size());
  for (const msconv::Node& node : graph.nodes) {
    if (is_atomic(node, !node.inputs.empty() && is_sum[node.inputs[0]])) is_sum[node.outputs[0]] = true;
    if (is_assignment(node) && is_sum[node.inputs[1]]) is_target[node.inputs[0]] = true;
  }
  for (size_t position = 0; position < inputs.size(); ++position) {
    const msconv::Tensor elements = inputs[position].parts();
    for (int64_t i = 0; is_target[graph.inputs[position]] && i < elements.size(); ++i) {
      if (elements.number(i) == 0) continue;
      return Finding{{graph.values[graph.inputs[position]].name, "Input"},
                     "a device may add to this atomic target, but it is not zero; the reference replaces it"};
    }
  }
  return std::nullopt;
}

}  // namespace

NodeRef node_ref(const Graph& graph, size_t node) {
  const msconv::Node& step = graph.nodes[node];
  return step.origin.empty() ? NodeRef{step.name, step.op} : NodeRef{step.origin, step.origin_op};
}

std::vector<Finding> findings_of(const Graph& graph, std::span<const msconv::Tensor> inputs,
                                 const Evaluation& evaluation) {
  std::vector<Finding> findings;
  if (auto finding = unclean_atomic_target(graph, inputs)) findings.push_back(std::move(*finding));
  const auto report_first = [&](std::atomic<bool> msref::Events::* event,
                                fmt::format_string<std::string_view, std::string_view> text) {
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
      if (!(evaluation.events(node).*event)) continue;
      findings.push_back({node_ref(graph, node), fmt::format(text, std::string_view(graph.nodes[node].op),
                                                             name_of(result_type(graph, node)))});
      return;
    }
  };
  report_first(&msref::Events::may_overflow, "{} is the first step that may overflow {} on these inputs");
  report_first(&msref::Events::saturated, "the chip's saturation mode turns NaN or infinity from {} into a finite {}");
  return findings;
}

void explain_undecided(const Graph& graph, const Evaluation& evaluation, std::span<ResultJudgement> results) {
  std::vector<ResultJudgement*> undecided;
  std::vector<size_t> producers;
  for (ResultJudgement& result : results) {
    const std::optional<size_t> producer = evaluation.results()[result.index].producer;
    if (result.verdict != Verdict::Undecided || !producer) continue;
    undecided.push_back(&result);
    producers.push_back(*producer);
  }
  if (undecided.empty()) return;

  const std::vector<Health> health = health_of(nodes_before(producers, evaluation, graph.nodes.size()), evaluation);
  const std::vector<size_t> of_bounded = culprits_of(false, health, evaluation);
  const std::vector<size_t> of_unbounded = culprits_of(true, health, evaluation);
  for (size_t i = 0; i < undecided.size(); ++i) {
    const size_t culprit = (health[producers[i]].unbounded_share > 0 ? of_unbounded : of_bounded)[producers[i]];
    undecided[i]->undecided_by = node_ref(graph, culprit);
    undecided[i]->undecided_cause = cause_at(graph, culprit, health[culprit]);
  }
}

void survey_failures(const Graph& graph, std::span<const msconv::Tensor> inputs,
                     std::span<const std::optional<msconv::Tensor>> actual, const msref::Numerics& numerics,
                     const ClassicTolerance& classic, Judgement& judgement) {
  constexpr size_t kMostSurveyed = 8;
  std::optional<Evaluation> evaluation;
  size_t surveyed = 0;
  for (ResultJudgement& result : judgement.results) {
    if (result.verdict != Verdict::Fail || ++surveyed > kMostSurveyed) continue;
    if (!evaluation) evaluation.emplace(graph, inputs, numerics, msref::Mode::Reference);
    const msref::Expr* expected = evaluation->results()[result.index].expr;
    const auto replay = [&](msref::Sink& sink) { evaluation->run(std::array{msref::Output{expected, &sink}}); };
    result.survey = survey_errors(*expected, replay, actual[result.index]->reshaped(sizes_of(result.type.shape)),
                                  numerics, classic);
  }
}

}  // namespace msverify
