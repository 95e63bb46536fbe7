#include "libverify/calibrate/excuse.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "libconvert/support/text.h"
#include "libverify/calibrate/limits.h"

namespace msverify {
namespace {

using msconv::Json;
using msref::Accuracy;
using msref::Tolerance;

// "MindSpore 2.0.0" is nearest to mindspore-2.0.0-cpu. Software that no name begins like may have any profile's error.
std::vector<std::string> profiles_for(const std::string& software) {
  std::string spelled = msconv::lower_case(software);
  std::replace(spelled.begin(), spelled.end(), ' ', '-');
  const auto likeness = [&](const std::string& name) {
    const auto end = std::mismatch(name.begin(), name.end(), spelled.begin(), spelled.end()).first;
    const auto shared = static_cast<size_t>(end - name.begin());
    return shared >= name.find('-') ? shared : 0;
  };
  std::vector<std::string> names = measured_profiles();
  size_t best = 0;
  for (const std::string& name : names) best = std::max(best, likeness(name));
  std::erase_if(names, [&](const std::string& name) { return likeness(name) < best; });
  return names;
}

// It errs towards yes, as "RealDiv" and "Expm1" show. Judging again decides.
bool may_use(const msconv::Graph& graph, const FunctionAndType& function) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const msconv::Node& node) {
    return node.op.find(function.first) != std::string::npos && !node.outputs.empty() &&
           part_type(graph.type(node.outputs.front()).dtype) == function.second;
  });
}

// The profile's limits that are wider than the required ones and that matter to the graph.
Limits widened(const msconv::Graph& graph, const Accuracy& profile, const Accuracy& required) {
  Limits limits = limits_of(profile);
  std::erase_if(limits, [&](const auto& entry) {
    const Tolerance strict = required.tolerance(entry.first.first, entry.first.second);
    return (entry.second.ulps <= strict.ulps && entry.second.floor <= strict.floor) || !may_use(graph, entry.first);
  });
  return limits;
}

Accuracy laid_over(const Accuracy& base, Limits limits) {
  limits.merge(limits_of(base));
  Json profile = msconv::parse_json(profile_text(base));
  profile.set("functions", functions_json(limits));
  return Accuracy::load(to_text(profile));
}

struct Acceptance {
  Verdict verdict;
  double sensitivity;
  std::string profile;

  bool operator<(const Acceptance& other) const {
    return std::tie(verdict, sensitivity, profile) < std::tie(other.verdict, other.sensitivity, other.profile);
  }
};

bool is_accepted(Verdict verdict) { return verdict == Verdict::Pass || verdict == Verdict::Undecided; }

std::string limit_text(const Tolerance& limit) {
  return fmt::format("{:g} ULP{}", limit.ulps, limit.floor > 0 ? fmt::format(" or {:.2g}", limit.floor) : "");
}

}  // namespace

std::optional<AccuracyExcuse> find_accuracy_excuse(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                                                   std::span<const std::optional<msconv::Tensor>> actual,
                                                   const msref::Numerics& numerics, const std::string& software) {
  const Accuracy& required = numerics.accuracy;
  const auto judge_under = [&](Accuracy accuracy) {
    msref::Numerics other = numerics;
    other.accuracy = std::move(accuracy);
    return judge(graph, inputs, actual, other);
  };

  std::vector<Acceptance> accepting;
  for (const std::string& name : profiles_for(software)) {
    const Accuracy profile = Accuracy::load(name);
    if (widened(graph, profile, required).empty()) continue;
    const Judgement judgement = judge_under(profile);
    if (!is_accepted(judgement.verdict)) continue;
    double sensitivity = 0;
    for (const ResultJudgement& result : judgement.results) {
      sensitivity = std::max(sensitivity, 2 * result.sharpness.median_relative_radius);
    }
    accepting.push_back({judgement.verdict, sensitivity, name});
  }
  if (accepting.empty()) return std::nullopt;
  std::sort(accepting.begin(), accepting.end());

  const Limits candidates = widened(graph, Accuracy::load(accepting.front().profile), required);
  if (!is_accepted(judge_under(laid_over(required, candidates)).verdict)) return std::nullopt;
  Limits needed = candidates;
  for (const auto& [function, limit] : candidates) {
    needed.erase(function);
    if (needed.empty() || !is_accepted(judge_under(laid_over(required, needed)).verdict)) needed[function] = limit;
  }

  AccuracyExcuse excuse{.verdict = accepting.front().verdict, .sensitivity = accepting.front().sensitivity};
  for (const auto& [function, limit] : needed) {
    excuse.functions.push_back(
        {function.first, function.second, required.tolerance(function.first, function.second), limit});
  }
  for (const Acceptance& each : accepting) {
    if (each.verdict == excuse.verdict) excuse.profiles.push_back(each.profile);
  }
  return excuse;
}

std::vector<std::string> excuse_lines(const AccuracyExcuse& excuse) {
  const std::string& profile = excuse.profiles.front();
  std::vector<std::string> lines;
  lines.reserve(excuse.functions.size() + 2);
  for (const AccuracyExcuse::Function& function : excuse.functions) {
    lines.push_back(fmt::format("a coarse {} {} would explain it: {} required, {} allowed in {}",
                                name_of(function.type), function.name, limit_text(function.required),
                                limit_text(function.allowed), profile));
  }
  if (excuse.verdict == Verdict::Undecided) {
    lines.push_back(fmt::format("with --accuracy {} nothing fails, but the verdict is undecided", profile));
  } else {
    lines.push_back(fmt::format("it passes with --accuracy {}, which can miss a relative fault of {:.2g}", profile,
                                excuse.sensitivity));
  }
  if (excuse.profiles.size() > 1) {
    lines.push_back("the same holds for " + msconv::listed({excuse.profiles.begin() + 1, excuse.profiles.end()}));
  }
  return lines;
}

std::string excuse_in_brief(const AccuracyExcuse& excuse) {
  std::vector<std::string> names;
  names.reserve(excuse.functions.size());
  for (const AccuracyExcuse::Function& function : excuse.functions) {
    names.push_back(fmt::format("{} {}", name_of(function.type), function.name));
  }
  return fmt::format("a coarse {} would explain it; it {} with --accuracy {}", msconv::listed(names),
                     excuse.verdict == Verdict::Pass ? "passes" : "is undecided", excuse.profiles.front());
}

Json excuse_json(const AccuracyExcuse& excuse) {
  Json::Array functions;
  for (const AccuracyExcuse::Function& function : excuse.functions) {
    functions.emplace_back(Json::Object{{"name", function.name},
                                        {"dtype", name_of(function.type)},
                                        {"required_ulps", function.required.ulps},
                                        {"allowed_ulps", function.allowed.ulps},
                                        {"allowed_floor", function.allowed.floor}});
  }
  return Json::Object{{"functions", functions},
                      {"profiles", Json::Array(excuse.profiles.begin(), excuse.profiles.end())},
                      {"verdict", excuse.verdict == Verdict::Pass ? "pass" : "undecided"}};
}

}  // namespace msverify
