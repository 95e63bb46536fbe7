#include "libverify/cases/follow_up.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "libconvert/tensor/narrow_float.h"
#include "libverify/cases/wrong_nodes.h"
#include "libverify/inputs/fitted_families.h"
#include "libverify/inputs/long_sums.h"
#include "libverify/judge/diagnosis.h"

namespace msverify {
namespace {

using msconv::Graph;

// With this many results, the terms that a fault leaves out will not cancel in all of them.
constexpr int64_t kManyResults = 16;
// A radius this small is the rounding of the sum's result, or of a mean's division.
constexpr double kSharpEpsilons = 4;
// Eight ULP of float32 at most. A fault of twice the radius always shows.
constexpr double kBluntRadius = 0x1p-21;
// A runner holds and writes all inner values at once.
constexpr double kMostInnerElements = 1 << 23;

bool has_weights(const Graph& graph) {
  return graph.is_model() && std::any_of(graph.values.begin(), graph.values.end(), [](const msconv::Value& value) {
           return value.constant && is_float(value.type.dtype) && value.constant->data.size() > 1;
         });
}

const msconv::TensorType& type_of(const Graph& graph, const LongSum& sum) {
  return graph.type(graph.nodes[sum.node].outputs.front());
}

// What the reference says of a draw before a runner is troubled with it.
struct Preview {
  std::vector<bool> is_exact;  // By long sum.
  bool is_usable = false;
};

Preview preview_of(const PreparedCase& draw, const std::vector<LongSum>& sums) {
  Graph graph = draw.loaded.graph;
  std::vector<msconv::ValueId> watched;
  watched.reserve(sums.size());
  for (const LongSum& sum : sums) watched.push_back(graph.nodes.at(sum.node).outputs.front());
  graph.outputs.insert(graph.outputs.begin(), watched.begin(), watched.end());
  const std::vector<Sharpness> all = assess(graph, draw.inputs, draw.numerics);

  Preview preview;
  preview.is_exact.reserve(sums.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    const double narrow = kSharpEpsilons * msconv::float_format(type_of(graph, sums[i]).dtype).epsilon;
    preview.is_exact.push_back(all[i].median_radius == 0 ||
                               (2 * all[i].zeros < all[i].elements && all[i].median_relative_radius <= narrow));
  }
  // Devices differ at the edges of their functions, which are not what such a draw is for.
  const auto results = std::span(all).subspan(sums.size());
  preview.is_usable =
      std::all_of(all.begin(), all.end(), [](const Sharpness& each) { return each.not_finite == 0; }) &&
      std::any_of(results.begin(), results.end(), [](const Sharpness& each) { return 2 * each.blind < each.elements; });
  return preview;
}

class ExtraDraws {
 public:
  ExtraDraws(const PreparedCase& first, const Runner& runner, const CaseOptions& options, CaseReport& report)
      : first_(first),
        runner_(runner),
        options_(options),
        report_(report),
        sums_(long_sums_of(first.loaded.graph, first.numerics.accuracy)),
        was_exact_(sums_.size()) {}

  void judge_all() {
    for (const std::string_view family : kLongSumFamilies) {
      if (report_.verdict == Verdict::Fail || report_.verdict == Verdict::Error) return;
      try {
        judge_if_sharper(family);
      } catch (const msconv::Error& error) {
        throw msconv::Error(fmt::format("on the extra draw of --data {}: {}", family, error.what()));
      }
    }
  }

 private:
  bool could_gain(size_t sum, std::string_view family) const {
    const int64_t results = msconv::element_count(type_of(first_.loaded.graph, sums_[sum]).shape).size();
    return !was_exact_[sum] || (family == kBalancedFamily && results < kManyResults);
  }

  msconv::GivenTensors given_inputs() const {
    msconv::GivenTensors given;
    for (size_t i = 0; i < first_.inputs.size(); ++i) {
      const InputRecord& input = report_.setting.inputs[i];
      given.tensors.push_back(input.recipe.empty() ? std::optional(first_.inputs[i]) : std::nullopt);
      given.sources.push_back(input.source);
    }
    return given;
  }

  void judge_if_sharper(std::string_view family) {
    std::vector<size_t> open;
    for (size_t sum = 0; sum < sums_.size(); ++sum) {
      if (could_gain(sum, family)) open.push_back(sum);
    }
    if (open.empty()) return;

    CaseOptions options = options_;
    options.generation.family = family;
    CaseReport outcome;
    const PreparedCase draw = prepare_case(first_.as_read, given_inputs(), &runner_, options, outcome.setting);
    const bool has_same_steps = draw.loaded.graph.nodes.size() == first_.loaded.graph.nodes.size();
    if (!has_same_steps || !has_inputs_for_sums(draw)) return;
    const Preview preview = preview_of(draw, sums_);
    if (family != kFewTermsFamily) std::erase_if(open, [&](size_t sum) { return !preview.is_exact[sum]; });
    if (open.empty() || !preview.is_usable) return;

    judge_runner(draw, runner_, options, outcome);
    if (outcome.verdict == Verdict::Fail) name_wrong_nodes(draw, runner_, outcome);
    for (const size_t sum : open) was_exact_[sum] = true;
    const LongSum& longest = sums_[*std::max_element(
        open.begin(), open.end(), [&](size_t a, size_t b) { return sums_[a].terms < sums_[b].terms; })];
    add({.family = std::string(family), .sum = node_ref(draw.loaded.graph, longest.node), .terms = longest.terms},
        std::move(outcome));
  }

  // Where a family has nothing to offer, it gives what the default tries first.
  bool has_inputs_for_sums(const PreparedCase& draw) const {
    const auto is_same = [](const msconv::Tensor& a, const msconv::Tensor& b) {
      return a.byte_size() == b.byte_size() && (a.size() == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
    };
    return !std::equal(draw.inputs.begin(), draw.inputs.end(), first_.inputs.begin(), first_.inputs.end(), is_same);
  }

  void add(ExtraDraw draw, CaseReport outcome) {
    const std::vector<ResultJudgement>& results = outcome.judgement.results;
    const bool is_hollow = std::any_of(results.begin(), results.end(), [](const ResultJudgement& result) {
      return result.sharpness.zeros == result.sharpness.elements;
    });
    draw.verdict = outcome.verdict;
    const bool decides = report_.verdict == Verdict::Undecided && draw.verdict == Verdict::Pass && !is_hollow;
    draw.is_reported = decides || draw.verdict == Verdict::Fail || draw.verdict == Verdict::Error;
    report_.seconds += outcome.seconds;
    if (draw.is_reported) {
      for (ExtraDraw& earlier : report_.extra_draws) earlier.is_reported = false;
      report_.setting.inputs = std::move(outcome.setting.inputs);
      report_.verdict = outcome.verdict;
      report_.judgement = std::move(outcome.judgement);
      report_.culprits = std::move(outcome.culprits);
      report_.picture = std::move(outcome.picture);
      report_.excuse = std::move(outcome.excuse);
      report_.fresh_run = std::move(outcome.fresh_run);
    }
    report_.extra_draws.push_back(std::move(draw));
  }

  const PreparedCase& first_;
  const Runner& runner_;
  const CaseOptions& options_;
  CaseReport& report_;
  std::vector<LongSum> sums_;
  std::vector<bool> was_exact_;
};

bool are_inputs_ours(const CaseOptions& options, const CaseReport& report) {
  const std::vector<InputRecord>& inputs = report.setting.inputs;
  return options.generation.family.empty() &&
         std::any_of(inputs.begin(), inputs.end(), [](const InputRecord& input) { return !input.recipe.empty(); });
}

bool may_draw_again(const PreparedCase& prepared, const Runner& runner, const CaseOptions& options,
                    const CaseReport& report) {
  // Our own arithmetic shares its indexing with the reference, and so has no such fault to show.
  return are_inputs_ours(options, report) && (report.verdict == Verdict::Undecided || !runner.is_built_in()) &&
         !has_weights(prepared.loaded.graph);
}

bool has_few_inner_elements(const Graph& graph) {
  double elements = 0;
  for (const msconv::Node& node : graph.nodes) {
    for (const msconv::ValueId id : node.outputs) {
      elements += static_cast<double>(msconv::element_count(graph.type(id).shape).size());
    }
  }
  return elements <= kMostInnerElements;
}

bool is_blunt_pass(const PreparedCase& prepared, const Runner& runner, const CaseOptions& options,
                   const CaseReport& report) {
  const auto is_blunt = [](const ResultJudgement& result) {
    return result.type.dtype == msconv::DType::Float32 && result.sharpness.median_relative_radius > kBluntRadius;
  };
  const std::vector<ResultJudgement>& results = report.judgement.results;
  return report.verdict == Verdict::Pass && !runner.is_built_in() && are_inputs_ours(options, report) &&
         std::any_of(results.begin(), results.end(), is_blunt) && has_inner_values(prepared) &&
         has_few_inner_elements(prepared.loaded.graph);
}

void look_inside(const PreparedCase& prepared, const Runner& runner, CaseReport& report, bool was_asked) {
  const bool may_decide = report.verdict == Verdict::Undecided && !runner.is_built_in();
  if (report.verdict == Verdict::Error || !(was_asked || may_decide) || !has_inner_values(prepared)) return;
  try {
    judge_each_node(prepared, runner, report);
  } catch (const msconv::Error& error) {
    if (was_asked) throw msconv::Error(fmt::format("on the further kernels of --each-node: {}", error.what()));
  }
}

}  // namespace

void follow_up(const PreparedCase& prepared, const Runner& runner, const CaseOptions& options, CaseReport& report,
               bool wants_each_node) {
  if (options.classic.rtol || options.classic.atol || report.node_by_node) return;
  if (report.verdict == Verdict::Fail) return name_wrong_nodes(prepared, runner, report);
  const bool is_blunt = !wants_each_node && is_blunt_pass(prepared, runner, options, report);
  look_inside(prepared, runner, report, wants_each_node);
  if (may_draw_again(prepared, runner, options, report)) ExtraDraws(prepared, runner, options, report).judge_all();
  if (is_blunt && report.verdict == Verdict::Pass) judge_inner_arithmetic(prepared, runner, report);
}

}  // namespace msverify
