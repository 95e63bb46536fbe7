#include "libverify/reduce/trial.h"

#include <fmt/core.h>

#include <cctype>
#include <cmath>
#include <utility>

namespace msverify {
namespace {

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

// What a command printed last. Empty if the text has one line.
std::string last_line(const std::string& text) {
  const size_t newline = text.rfind('\n');
  const size_t start = newline == std::string::npos ? newline : text.find_first_not_of(" \n", newline);
  return start == std::string::npos ? "" : text.substr(start);
}

bool says(const CaseReport& report, std::string_view phrase) {
  return first_line(report.error).find(phrase) != std::string::npos;
}

std::string letters_of(std::string text) {
  std::erase_if(text, [](char c) { return std::isalpha(static_cast<unsigned char>(c)) == 0; });
  return text;
}

}  // namespace

Trial Trial::prepare(const std::string& path, const std::vector<msconv::Tensor>& inputs, const Runner& runner,
                     const CaseOptions& options) {
  Trial trial;
  const auto fill = [&](CaseReport& report) {
    if (inputs.empty()) {
      trial.prepared = prepare_case(path, &runner, options, report.setting);
      return;
    }
    msconv::GivenTensors given{.tensors = {inputs.begin(), inputs.end()}};
    trial.prepared =
        prepare_case(msconv::read_graph(path, options.load), std::move(given), &runner, options, report.setting);
  };
  trial.report = report_of(fill, path);
  return trial;
}

void Trial::run(const Runner& runner, const CaseOptions& options) {
  if (!prepared) return;
  const auto fill = [&](CaseReport& filled) {
    filled.setting = report.setting;
    results = judge_runner(*prepared, runner, options, filled);
  };
  report = report_of(fill, report.setting.path);
}

const ResultJudgement* worst_result(const CaseReport& report) {
  const ResultJudgement* worst = nullptr;
  for (const ResultJudgement& result : report.judgement.results) {
    if (result.verdict == Verdict::Fail && (worst == nullptr || result.worst_ratio > worst->worst_ratio)) {
      worst = &result;
    }
  }
  return worst;
}

std::string error_text(const CaseReport& report) {
  if (!report.error.empty()) return report.error;
  for (const ResultJudgement& result : report.judgement.results) {
    if (!result.problem.empty()) return fmt::format("{}: {}", result.name, result.problem);
  }
  return "";
}

bool is_crash(const CaseReport& report) {
  return says(report, "was ended by signal") || says(report, "timed out after") || says(report, "internal error");
}

bool is_runner_missing(const CaseReport& report) { return says(report, " cannot start '"); }

std::string describe_failure(const CaseReport& report) {
  const ResultJudgement* result = worst_result(report);
  if (report.verdict == Verdict::Error) {
    const std::string text = error_text(report);
    return last_line(text).empty() ? text : fmt::format("{} ... {}", first_line(text), last_line(text));
  }
  if (result == nullptr) return "";
  if (!result->worst) return result->name + " is wrong";
  const WorstElement& worst = *result->worst;
  const bool has_radius = worst.radius > 0 && std::isfinite(worst.expected);
  return fmt::format("{}{} is {}, expected {}{}; {} of {} elements {} wrong", result->name,
                     msconv::to_string(worst.position), worst.actual_text, worst.expected_text,
                     has_radius ? fmt::format(" ± {:.2g}", worst.radius) : "", result->outside,
                     result->sharpness.elements, result->outside == 1 ? "is" : "are");
}

std::string error_signature(const CaseReport& report) {
  std::string text = error_text(report);
  const std::string& path = report.setting.path;
  if (!path.empty() && text.starts_with(path)) text.erase(0, path.size());
  // What a process printed before it died need have nothing to do with its death.
  if (is_crash(report)) return first_line(text);
  // Python exits with 1 for every exception, and names it last.
  return (says(report, "exited with status") ? first_line(text) : letters_of(first_line(text))) +
         letters_of(last_line(text));
}

}  // namespace msverify
