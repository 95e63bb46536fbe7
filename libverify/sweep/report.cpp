#include "libverify/sweep/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "libconvert/support/text.h"
#include "libverify/reduce/trial.h"
#include "libverify/report/json_report.h"
#include "libverify/report/runner_text.h"

namespace msverify::sweeping {
namespace {

using msconv::counted;
using msconv::Json;

constexpr size_t kCasesShown = 3;  // Of each operator.
constexpr size_t kKindsShown = 4;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::vector<std::string> type_names(const SweptOperator& op) {
  std::vector<std::string> names;
  names.reserve(op.dtypes.size());
  for (const msconv::DType dtype : op.dtypes) names.emplace_back(name_of(dtype));
  return names;
}

Json operator_json(const SweptOperator& op) {
  Json::Array declined;
  declined.reserve(op.declined.size());
  for (const Declined& each : op.declined) {
    declined.emplace_back(Json::Object{{"kind", each.kind}, {"cases", uint64_t{each.cases}}, {"reason", each.reason}});
  }
  const std::vector<std::string> names = type_names(op);
  return Json::Object{
      {"name", op.name}, {"dtypes", Json::Array(names.begin(), names.end())}, {"declined", std::move(declined)}};
}

std::string tally(std::span<const CaseReport> cases, size_t declined) {
  std::string text;
  for (const Verdict verdict : {Verdict::Pass, Verdict::Fail, Verdict::Undecided, Verdict::Error}) {
    const auto count =
        std::count_if(cases.begin(), cases.end(), [&](const auto& each) { return each.verdict == verdict; });
    text += fmt::format("{} {}, ", count, verdict_name(verdict));
  }
  return fmt::format("{}{} declined", text, declined);
}

size_t count_declined(const SweptOperator& op) {
  size_t count = 0;
  for (const Declined& declined : op.declined) count += declined.cases;
  return count;
}

int64_t input_elements(const CaseReport& report) {
  int64_t count = 0;
  for (const InputRecord& input : report.setting.inputs) count += element_count(input.type.shape).size();
  return count;
}

void add_case(Lines& lines, const CaseReport& report, const SweptCase& about) {
  lines.push_back(
      {about.call + (about.family.empty() ? "" : fmt::format(" on {} inputs", about.family)), report.verdict});
  if (report.verdict == Verdict::Pass) return;
  const bool is_undecided = report.verdict == Verdict::Undecided;
  lines.push_back({"  " + (is_undecided ? "the radius is too wide to tell" : describe_failure(report))});
  if (report.excuse) lines.push_back({"  " + excuse_in_brief(*report.excuse)});
  if (report.fresh_run && !report.fresh_run->is_same) lines.push_back({"  " + fresh_run_text(*report.fresh_run)});
  if (about.number > 0) lines.push_back({"  repeat  " + report.repeat});
  if (!about.reduce.empty()) lines.push_back({"  reduce  " + about.reduce});
}

// Fails come first, and of those the smallest.
void add_operator(Lines& lines, const SweepReport& report, const SweptOperator& op, bool verbose) {
  const std::vector<CaseReport>& cases = report.batch.cases;
  std::vector<size_t> shown;
  for (size_t i = op.first_case; i < op.first_case + op.case_count; ++i) {
    if (verbose || cases[i].verdict != Verdict::Pass) shown.push_back(i);
  }
  if (shown.empty()) return;
  const auto order = [&](size_t i) {
    return std::tuple(cases[i].verdict != Verdict::Fail, cases[i].verdict != Verdict::Error, input_elements(cases[i]),
                      i);
  };
  if (!verbose) std::sort(shown.begin(), shown.end(), [&](size_t a, size_t b) { return order(a) < order(b); });
  lines.emplace_back();
  if (report.operators.size() > 1) {
    lines.push_back({fmt::format("{}: {}", op.name,
                                 tally(std::span(cases).subspan(op.first_case, op.case_count), count_declined(op)))});
  }
  const size_t count = verbose ? shown.size() : std::min(shown.size(), kCasesShown);
  for (size_t i = 0; i < count; ++i) add_case(lines, cases[shown[i]], report.cases[shown[i]]);
  if (count < shown.size()) lines.push_back({fmt::format("(-v or --json shows {} more)", shown.size() - count)});
}

}  // namespace

Json sweep_json(const SweepReport& report) {
  Json::Array operators;
  operators.reserve(report.operators.size());
  for (const SweptOperator& op : report.operators) operators.push_back(operator_json(op));
  Json::Array cases;
  cases.reserve(report.cases.size());
  for (const SweptCase& about : report.cases) {
    cases.emplace_back(Json::Object{{"op", about.op},
                                    {"number", uint64_t{about.number}},
                                    {"call", about.call},
                                    {"data", text_or_null(about.family)},
                                    {"file", text_or_null(about.file)},
                                    {"reduce", text_or_null(about.reduce)}});
  }
  Json json = compare_report(report.batch);
  json.set("verdict", verdict_name(report.verdict()));
  json.set("sweep", Json::Object{{"declined", uint64_t{report.declined_cases()}},
                                 {"operators", std::move(operators)},
                                 {"cases", std::move(cases)}});
  return json;
}

std::vector<std::string> declined_texts(const SweepReport& report) {
  std::vector<std::string> texts;
  for (const SweptOperator& op : report.operators) {
    if (op.declined.empty()) continue;
    std::vector<std::string> kinds;
    kinds.reserve(op.declined.size());
    for (const Declined& declined : op.declined) kinds.push_back("(" + declined.kind + ")");
    texts.push_back(fmt::format("{} of {}, untested: {}", counted(count_declined(op), "case"), op.name,
                                msconv::listed(kinds, kKindsShown)));
  }
  return texts;
}

Lines sweep_text(const SweepReport& report, bool verbose) {
  const Batch& batch = report.batch;
  const bool is_single = report.operators.size() == 1;
  std::string head = fmt::format(
      "{}, {}: {}", is_single ? report.operators[0].name : counted(report.operators.size(), "operator"),
      counted(batch.cases.size() + report.declined_cases(), "case"), tally(batch.cases, report.declined_cases()));
  if (batch.not_run > 0) head += fmt::format("; {} not run after the fail", batch.not_run);
  Lines lines{{head, report.verdict()}};
  for (const SweptOperator& op : report.operators) add_operator(lines, report, op, verbose);

  lines.emplace_back();
  const auto row = [&](std::string_view label, const std::string& text) {
    lines.push_back({fmt::format("{:<12}{}", label, text)});
  };
  const CaseSetting& setting = batch.cases.front().setting;
  const std::string found = setting.is_emulated ? "emulation, not a device" : found_text(setting.runner_info);
  row("against", setting.runner + (found.empty() ? "" : " (" + found + ")"));
  if (is_single && !report.operators[0].dtypes.empty()) {
    row("types", msconv::listed(type_names(report.operators[0]), report.operators[0].dtypes.size()));
  }
  for (const std::string& text : declined_texts(report)) row("declined", text);
  for (const SweptOperator& op : report.operators) {
    for (size_t i = 0; i < (verbose ? op.declined.size() : std::min<size_t>(op.declined.size(), is_single ? 1 : 0));
         ++i) {
      row("", fmt::format("{} ({}): {}", op.name, op.declined[i].kind, op.declined[i].reason));
    }
  }
  for (const std::string& warning : report.warnings) row("warning", warning);
  return lines;
}

}  // namespace msverify::sweeping
