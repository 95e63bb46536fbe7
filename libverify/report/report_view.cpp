#include "libverify/report/report_view.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "libconvert/support/text.h"
#include "libverify/report/figure_json.h"

namespace msverify {
namespace {

using msconv::Json;
using msconv::report::Entry;
using msconv::report::Outcome;

// Null for a member that is absent or null.
const Json* member(const Json* object, std::string_view key) {
  const Json* value = object != nullptr ? object->find(key) : nullptr;
  return value != nullptr && !value->is_null() ? value : nullptr;
}

std::string text_at(const Json* object, std::string_view key) {
  const Json* value = member(object, key);
  return value != nullptr ? value->as_string() : "";
}

std::optional<double> number_at(const Json* object, std::string_view key) {
  const Json* value = member(object, key);
  return value != nullptr ? std::optional(value->as_double()) : std::nullopt;
}

std::optional<int64_t> count_at(const Json* object, std::string_view key) {
  const Json* value = member(object, key);
  return value != nullptr ? std::optional(value->as_int()) : std::nullopt;
}

Outcome outcome_of(const Json& verdict) {
  for (const Outcome outcome : msconv::report::kOutcomes) {
    if (verdict.as_string() == name_of(outcome)) return outcome;
  }
  throw msconv::JsonError(verdict.where, excerpt(verdict) + " is not one of pass, fail, undecided and error");
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

// What the results of both schemas have.
ResultView begin_result(const Json& result) {
  const Json* pattern = member(&result, "pattern");
  const Json* errors = member(&result, "errors");
  return {.name = result.at("name").as_string(),
          .node = text_at(member(&result, "producer"), "name"),
          .op = text_at(member(&result, "producer"), "op"),
          .cause = text_at(&result, "summary"),
          .pattern_kind = text_at(pattern, "kind"),
          .pattern = text_at(pattern, "text"),
          .errors = errors != nullptr ? std::make_shared<ErrorSurvey>(survey_from(*errors)) : nullptr};
}

ResultView compared_result(const Json& result) {
  ResultView view = begin_result(result);
  view.type = result.at("dtype").as_string() + to_text(result.at("shape"));
  view.outcome = outcome_of(result.at("verdict"));
  view.ratio = number_at(&result, "worst_ratio");
  view.outside = count_at(&result, "outside");
  view.elements = count_at(member(&result, "sharpness"), "elements");
  const Json* metrics = member(&result, "metrics");
  view.cosine = number_at(metrics, "cosine");
  view.max_abs_error = number_at(metrics, "max_abs_error");
  view.max_rel_error = number_at(metrics, "max_rel_error");
  return view;
}

ResultView golden_result(const Json& result) {
  ResultView view = begin_result(result);
  const std::string& change = result.at("change").as_string();
  view.type = text_at(&result, "type");
  view.outcome = change == "undecided" ? Outcome::Undecided : Outcome::Fail;
  if (change == "identical" || change == "rounding") view.outcome = Outcome::Pass;
  view.ratio = number_at(&result, "new_worst_ratio");
  view.outside = count_at(&result, "new_outside");
  view.elements = count_at(&result, "elements");
  return view;
}

void add_case(const Json& json, const Json& report, ReportView& view) {
  const bool is_golden = report.find("old_path") != nullptr;
  CaseView& shown = view.cases.emplace_back();
  shown.runner = text_at(&json, is_golden ? "new" : "runner");
  if (const Json* seed = member(&json, "seed")) shown.seed = std::to_string(seed->as_uint());
  shown.is_emulated = member(&json, "emulated") != nullptr && json.at("emulated").as_bool();
  shown.has_tolerances = number_at(&report, "rtol") || number_at(&report, "atol") || shown.runner == "against";
  if (const Json* graph = member(&json, "picture"))
    shown.graph = std::make_shared<msconv::Picture>(picture_from(*graph));
  for (const Json& result : json.at("results").as_array()) {
    shown.results.push_back(is_golden ? golden_result(result) : compared_result(result));
  }

  Entry& entry = view.summary.entries.emplace_back();
  entry.name = json.at(is_golden ? "name" : "path").as_string();
  entry.group = shown.runner + (shown.is_emulated && !is_golden ? " (emulation, not a device)" : "");
  entry.outcome = outcome_of(json.at("verdict"));
  if (entry.outcome != Outcome::Error && !shown.results.empty()) entry.ratio = number_at(&json, "worst_ratio");
  entry.seconds = number_at(&json, "seconds").value_or(0);
  entry.cause = text_at(&json, "summary");
  if (entry.cause.empty()) entry.cause = first_line(text_at(&json, is_golden ? "cause" : "error"));
  entry.repeat = text_at(&json, "repeat");
  if (const Json* lines = member(&json, "text")) {
    for (const Json& line : lines->as_array()) entry.lines.push_back(line.as_string());
  }
  const auto named = std::find_if(shown.results.begin(), shown.results.end(),
                                  [](const ResultView& result) { return !result.pattern.empty(); });
  if (named != shown.results.end()) {
    entry.pattern = shown.results.size() > 1 ? named->name + ": " + named->pattern : named->pattern;
  }
}

void tell_draws_apart(ReportView& view) {
  std::map<std::pair<std::string_view, std::string_view>, std::set<std::string_view>> seeds;
  std::vector<Entry>& entries = view.summary.entries;
  for (size_t i = 0; i < entries.size(); ++i) seeds[{entries[i].name, entries[i].group}].insert(view.cases[i].seed);
  for (size_t i = 0; i < entries.size(); ++i) {
    if (seeds[{entries[i].name, entries[i].group}].size() > 1) entries[i].variant = "seed " + view.cases[i].seed;
  }
}

// A fault that many cases share shows in these counts.
void count_patterns(ReportView& view) {
  std::map<std::string_view, size_t> counts;
  for (const CaseView& each : view.cases) {
    for (const ResultView& result : each.results) {
      if (!result.pattern_kind.empty()) ++counts[result.pattern_kind];
    }
  }
  std::string text;
  for (const auto& [kind, count] : counts) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, kind);
  if (!text.empty() && view.cases.size() > 1) view.summary.remarks.push_back("patterns: " + text);
}

void add_remarks(const Json& report, ReportView& view) {
  std::vector<std::string>& remarks = view.summary.remarks;
  const auto note_count = [&](std::string_view key, std::string_view noun, std::string_view state) {
    const int64_t count = count_at(member(&report, "totals"), key).value_or(0);
    if (count > 0) remarks.push_back(fmt::format("{} {}", msconv::counted(static_cast<size_t>(count), noun), state));
  };
  note_count("not_run", "case", "not run after the fail");
  note_count("unchanged_but_wrong", "case", "unchanged but wrong");
  note_count("skipped_files", "other file", "skipped");
  if (std::any_of(view.cases.begin(), view.cases.end(), [](const CaseView& each) { return each.is_emulated; })) {
    remarks.emplace_back("results come from emulation, not from a device");
  }
  if (number_at(&report, "rtol") || number_at(&report, "atol")) {
    remarks.push_back(fmt::format("judged by rtol {} and atol {}, in place of the radius",
                                  number_at(&report, "rtol").value_or(0), number_at(&report, "atol").value_or(0)));
  }
  if (member(&report, "old_path") != nullptr) remarks.push_back("held against " + text_at(&report, "old_path"));
}

template <typename T>
std::string field(const std::optional<T>& number) {
  if (!number) return "";
  return *number >= std::numeric_limits<T>::max() ? "inf" : fmt::format("{}", *number);
}

}  // namespace

ReportView view_of(const Json& report, const std::string& command, const std::vector<std::string>& remarks) {
  ReportView view{.summary = {command, outcome_of(report.at("verdict")), remarks}};
  for (const Json& json : report.at("cases").as_array()) add_case(json, report, view);
  tell_draws_apart(view);
  add_remarks(report, view);
  count_patterns(view);
  return view;
}

std::string to_csv(const ReportView& view) {
  using msconv::report::csv_row;
  std::string csv = csv_row({"path",          "runner",  "emulated",     "seed",   "verdict",
                             "result",        "node",    "op",           "type",   "result_verdict",
                             "worst_ratio",   "outside", "elements",     "cosine", "max_abs_error",
                             "max_rel_error", "pattern", "pattern_text", "cause",  "repeat"});
  for (size_t i = 0; i < view.cases.size(); ++i) {
    const Entry& entry = view.summary.entries[i];
    const CaseView& shown = view.cases[i];
    const auto add = [&](const ResultView& result, std::string_view verdict) {
      const bool tells_of_case = result.cause.empty() && entry.outcome != Outcome::Pass;
      csv += csv_row({entry.name,
                      shown.runner,
                      shown.is_emulated ? "true" : "false",
                      shown.seed,
                      std::string(name_of(entry.outcome)),
                      result.name,
                      result.node,
                      result.op,
                      result.type,
                      std::string(verdict),
                      field(result.ratio),
                      field(result.outside),
                      field(result.elements),
                      field(result.cosine),
                      field(result.max_abs_error),
                      field(result.max_rel_error),
                      result.pattern_kind,
                      result.pattern,
                      tells_of_case ? entry.cause : result.cause,
                      entry.repeat});
    };
    for (const ResultView& result : shown.results) add(result, name_of(result.outcome));
    if (shown.results.empty()) add({}, "");
  }
  return csv;
}

}  // namespace msverify
