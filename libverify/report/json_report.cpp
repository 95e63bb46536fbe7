#include "libverify/report/json_report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "libverify/dumps/matching/dump_report.h"
#include "libverify/report/figure_json.h"
#include "libverify/report/text_report.h"

namespace msverify {
namespace {

using msconv::Json;

// JSON has no infinity, and scripts compare these figures as numbers.
Json figure(double value) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  return std::isnan(value) ? kLargest : std::clamp(value, -kLargest, kLargest);
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json count(size_t value) { return static_cast<int64_t>(value); }

template <typename T, typename Convert>
Json list(const std::vector<T>& items, const Convert& convert) {
  Json::Array array;
  array.reserve(items.size());
  for (const T& item : items) array.emplace_back(convert(item));
  return array;
}

Json node_json(const NodeRef& node) { return Json::Object{{"name", node.name}, {"op", node.op}}; }

Json tensor_json(const std::string& name, const msconv::TensorType& type) {
  return Json::Object{{"name", name}, {"dtype", name_of(type.dtype)}, {"shape", msconv::sizes_of(type.shape)}};
}

Json input_json(const InputRecord& input) {
  Json json = tensor_json(input.name, input.type);
  json.set("generated", input.is_generated());
  json.set("source", text_or_null(input.source));
  json.set("recipe", text_or_null(input.recipe));
  json.set("size_chosen", input.has_chosen_size);
  return json;
}

Json diagnostic_json(const msconv::Diagnostic& diagnostic) {
  return Json::Object{{"rule", diagnostic.rule->label},
                      {"severity", name_of(diagnostic.severity)},
                      {"message", diagnostic.message},
                      {"node", text_or_null(diagnostic.node)}};
}

void add_setting(Json& json, const CaseSetting& setting) {
  json.set("emulated", setting.is_emulated);
  json.set("software", text_or_null(setting.runner_info.software));
  json.set("device", text_or_null(setting.runner_info.device));
  if (!setting.runner_model.empty()) {
    json.set("runner_model", Json::Object{{"path", setting.runner_model}, {"judged_as", setting.judged_as}});
  }
  json.set("seed", setting.seed);
  json.set("ms_version", text_or_null(setting.release));
  json.set("chip", text_or_null(setting.chip));
  json.set("accuracy", setting.accuracy);
  json.set("inputs", list(setting.inputs, input_json));
  json.set("diagnostics", list(setting.diagnostics, diagnostic_json));
}

Json worst_json(const WorstElement& worst) {
  return Json::Object{{"position", worst.position},       {"actual", worst.actual},
                      {"expected", worst.expected},       {"radius", figure(worst.radius)},
                      {"actual_text", worst.actual_text}, {"expected_text", worst.expected_text}};
}

Json sharpness_json(const Sharpness& sharpness) {
  return Json::Object{{"elements", sharpness.elements},
                      {"blind", sharpness.blind},
                      {"not_finite", sharpness.not_finite},
                      {"zeros", sharpness.zeros},
                      {"median_radius", figure(sharpness.median_radius)},
                      {"median_relative_radius", figure(sharpness.median_relative_radius)}};
}

Json metrics_json(const Metrics& metrics) {
  return Json::Object{{"cosine", figure(metrics.cosine)},
                      {"max_abs_error", figure(metrics.max_abs_error)},
                      {"max_rel_error", figure(metrics.max_rel_error)},
                      {"max_ulps", figure(metrics.max_ulps)},
                      {"mean_ulps", figure(metrics.mean_ulps)},
                      {"one_thousandth_ratio", figure(metrics.one_thousandth_ratio)},
                      {"five_thousandths_ratio", figure(metrics.five_thousandths_ratio)},
                      {"mere", figure(metrics.mere)},
                      {"mare", figure(metrics.mare)},
                      {"smallest_rtol", figure(metrics.smallest_rtol)},
                      {"smallest_atol", figure(metrics.smallest_atol)}};
}

Json result_json(const ResultJudgement& result, const CaseReport& report, const Batch& batch) {
  Json json = tensor_json(result.name, result.type);
  json.set("index", count(result.index));
  json.set("source", report.result_sources.empty() ? Json() : text_or_null(report.result_sources[result.index]));
  json.set("producer", node_json(result.producer));
  json.set("verdict", verdict_name(result.verdict));
  if (result.verdict != Verdict::Pass) json.set("summary", result_in_brief(batch, result));
  if (result.verdict == Verdict::Error) {  // Nothing was compared, so there are no figures.
    json.set("problem", result.problem);
    return json;
  }
  json.set("worst_ratio", figure(result.worst_ratio));
  json.set("worst", result.worst ? worst_json(*result.worst) : Json());
  json.set("outside", result.outside);
  json.set("sharpness", sharpness_json(result.sharpness));
  json.set("metrics", metrics_json(result.metrics));
  json.set("undecided_by", result.undecided_by ? node_json(*result.undecided_by) : Json());
  json.set("undecided_cause", text_or_null(result.undecided_cause));
  return json;
}

Json finding_json(const Finding& finding) {
  return Json::Object{{"node", node_json(finding.node)}, {"message", finding.message}};
}

Json fresh_run_json(const FreshRun& run) {
  return Json::Object{
      {"verdict", verdict_name(run.verdict)}, {"same", run.is_same}, {"error", text_or_null(run.error)}};
}

Json extra_draw_json(const ExtraDraw& draw) {
  return Json::Object{{"data", draw.family},
                      {"verdict", verdict_name(draw.verdict)},
                      {"sum", node_json(draw.sum)},
                      {"terms", draw.terms},
                      {"reported", draw.is_reported}};
}

Json difference_json(const ResultDifference& difference) {
  constexpr std::array<const char*, 6> kSides{"first", "second", "both", "each", "neither", "undecided"};
  return Json::Object{
      {"index", count(difference.index)}, {"name", difference.name},
      {"elements", difference.elements},  {"differing", difference.differing},
      {"position", difference.position},  {"first", difference.first_text},
      {"second", difference.second_text}, {"reference_sides_with", kSides.at(static_cast<size_t>(difference.side))}};
}

Json comparison_json(const RunnerComparison& comparison) {
  return Json::Object{{"first_runner", comparison.first_runner},
                      {"differences", list(comparison.differences, difference_json)}};
}

Json node_by_node_json(const NodeByNode& model) {
  const auto output_json = [](const ResultJudgement& result) -> Json {
    return Json::Object{{"name", result.name}, {"metrics", metrics_json(result.metrics)}};
  };
  Json json = Json::Object{{"nodes", count(model.nodes)}, {"end_to_end", list(model.end_to_end, output_json)}};
  if (model.is_changed_by_exposing) json.set("changed_by_exposing", *model.is_changed_by_exposing);
  return json;
}

Json case_json(const CaseReport& report, const Batch& batch) {
  // A script that tests the ratio alone must not accept what was never compared.
  const double ratio =
      report.verdict == Verdict::Error ? std::numeric_limits<double>::infinity() : report.worst_ratio();
  Json json = Json::Object{{"path", report.setting.path},
                           {"runner", report.setting.runner},
                           {"verdict", verdict_name(report.verdict)},
                           {"worst_ratio", figure(ratio)},
                           {"failing_nodes", list(report.failing_nodes(), node_json)},
                           {"error", text_or_null(report.error)}};
  const auto convert = [&](const ResultJudgement& result) { return result_json(result, report, batch); };
  json.set("results", list(report.judgement.results, convert));
  if (report.node_by_node) json.set("node_by_node", node_by_node_json(*report.node_by_node));
  if (report.dump) json.set("dump", dump_json(*report.dump));
  json.set("fake_outputs", count(report.fake_outputs));
  json.set("findings", list(report.judgement.findings, finding_json));
  add_setting(json, report.setting);
  json.set("accuracy_excuse", report.excuse ? excuse_json(*report.excuse) : Json());
  json.set("fresh_process", report.fresh_run ? fresh_run_json(*report.fresh_run) : Json());
  json.set("extra_draws", list(report.extra_draws, extra_draw_json));
  json.set("beside", report.beside ? comparison_json(*report.beside) : Json());
  json.set("seconds", report.seconds);
  json.set("repeat", report.repeat);
  json.set("summary", case_in_brief(batch, report));
  if (report.verdict != Verdict::Pass || !report.judgement.findings.empty()) {
    json.set("text", list(case_text(batch, report), [](const Line& line) { return line.text; }));
  }
  return json;
}

CaseFigures figures_of(const CaseReport& report) {
  CaseFigures figures{report.picture.get()};
  figures.surveys.reserve(report.judgement.results.size());
  for (const ResultJudgement& result : report.judgement.results) figures.surveys.push_back(result.survey.get());
  return figures;
}

Json saved_json(const SavedTensor& saved) {
  Json json = tensor_json(saved.name, saved.type);
  json.set("file", saved.path);
  json.set("fake", saved.is_fake);
  json.set("overwritten_input", saved.is_overwritten_input);
  return json;
}

}  // namespace

Json compare_report(const Batch& batch) {
  Json totals;
  for (const Verdict verdict : {Verdict::Pass, Verdict::Fail, Verdict::Undecided, Verdict::Error}) {
    totals.set(verdict_name(verdict), count(batch.count(verdict)));
  }
  totals.set("not_run", count(batch.not_run));
  totals.set("skipped_files", count(batch.skipped_files));
  Json json = Json::Object{{"verdict", verdict_name(batch.verdict())},
                           {"totals", std::move(totals)},
                           {"rtol", batch.classic.rtol ? Json(*batch.classic.rtol) : Json()},
                           {"atol", batch.classic.atol ? Json(*batch.classic.atol) : Json()}};
  Json cases = list(batch.cases, [&](const CaseReport& report) { return case_json(report, batch); });
  add_figures(cases.as_array(), [&](size_t index) { return figures_of(batch.cases[index]); });
  json.set("cases", std::move(cases));
  return json;
}

Json run_report(const CaseSetting& setting, const SavedCase& saved) {
  Json json = Json::Object{{"path", setting.path}, {"runner", setting.runner}};
  add_setting(json, setting);
  Json inputs = json.at("inputs");
  for (size_t i = 0; i < saved.inputs.size(); ++i) inputs.as_array()[i].set("file", saved.inputs[i].path);
  json.set("inputs", std::move(inputs));
  json.set("results", list(saved.results, saved_json));
  json.set("warnings", list(saved.warnings, [](const std::string& warning) { return warning; }));
  return json;
}

}  // namespace msverify
