#include "libverify/report/runner_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "libverify/inputs/fitted_families.h"

namespace msverify {
namespace {

std::string side_text(Side side, const std::string& first, const std::string& second) {
  if (side == Side::First || side == Side::Second) {
    return "the reference sides with " + (side == Side::First ? first : second);
  }
  if (side == Side::Both) return "rounding explains it";
  if (side == Side::Each) return "each follows its own release";
  return side == Side::Neither ? "both are wrong" : "the reference cannot tell which is right";
}

std::string difference_text(const CaseReport& report, const ResultDifference& difference) {
  const std::string& first = report.beside->first_runner;
  const std::string& second = report.setting.runner;
  return fmt::format("{}{} is {} with {} and {} with {} ({} of {} elements differ); {}", difference.name,
                     difference.position.empty() ? "" : msconv::to_string(difference.position), difference.first_text,
                     first, difference.second_text, second, difference.differing, difference.elements,
                     side_text(difference.side, first, second));
}

const ResultDifference* first_beyond_rounding(const RunnerComparison& comparison) {
  const auto found = std::find_if(comparison.differences.begin(), comparison.differences.end(),
                                  [](const ResultDifference& difference) { return difference.side != Side::Both; });
  return found == comparison.differences.end() ? nullptr : &*found;
}

}  // namespace

std::string found_text(const RunnerInfo& info) {
  return info.software + (info.software.empty() || info.device.empty() ? "" : ", ") + info.device;
}

std::vector<std::string> extra_draw_texts(const CaseReport& report) {
  std::vector<std::string> texts;
  texts.reserve(report.extra_draws.size());
  for (const ExtraDraw& draw : report.extra_draws) {
    texts.push_back(fmt::format("--data {}, {} for the sum of {} terms at {}: {}{}", draw.family,
                                draw.family == kFewTermsFamily ? "mostly zeros" : "small integers", draw.terms,
                                draw.sum.name, verdict_name(draw.verdict), draw.is_reported ? ", shown above" : ""));
  }
  return texts;
}

std::string fresh_run_text(const FreshRun& run) {
  if (run.is_same) return "a fresh process gives the same results";
  if (!run.error.empty()) return "a fresh process gives no results: " + run.error.substr(0, run.error.find('\n'));
  return fmt::format(
      "a fresh process gives OTHER results, whose verdict is {}: the runner keeps state or is not repeatable",
      verdict_name(run.verdict));
}

std::vector<std::string> difference_texts(const CaseReport& report) {
  std::vector<std::string> texts;
  if (!report.beside) return texts;
  texts.reserve(report.beside->differences.size());
  for (const ResultDifference& each : report.beside->differences) texts.push_back(difference_text(report, each));
  return texts;
}

std::vector<std::string> agreement_texts(const Batch& batch) {
  struct Counts {
    size_t equal = 0;
    size_t rounded = 0;
    size_t other = 0;
  };
  std::map<std::pair<std::string, std::string>, Counts> pairs;
  for (const CaseReport& report : batch.cases) {
    if (!report.beside) continue;
    Counts& counts = pairs[{report.beside->first_runner, report.setting.runner}];
    if (report.beside->differences.empty()) {
      ++counts.equal;
    } else {
      ++(first_beyond_rounding(*report.beside) == nullptr ? counts.rounded : counts.other);
    }
  }
  std::vector<std::string> texts;
  texts.reserve(pairs.size());
  for (const auto& [runners, counts] : pairs) {
    texts.push_back(fmt::format("{}{} equal, {} apart by rounding, {} otherwise different",
                                pairs.size() > 1 ? runners.first + " and " + runners.second + ": " : "", counts.equal,
                                counts.rounded, counts.other));
  }
  return texts;
}

std::vector<std::string> telling_differences(const Batch& batch) {
  std::vector<std::string> texts;
  for (const CaseReport& report : batch.cases) {
    const ResultDifference* difference = report.beside ? first_beyond_rounding(*report.beside) : nullptr;
    if (difference != nullptr) texts.push_back(report.setting.path + ": " + difference_text(report, *difference));
  }
  return texts;
}

}  // namespace msverify
