#include "libverify/cases/side_by_side.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "libverify/cases/follow_up.h"

namespace msverify {
namespace {

using msconv::Tensor;

bool is_same(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         (a.size() == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
}

Verdict verdict_of(const Judgement& judgement, size_t index) {
  const auto result = std::lower_bound(judgement.results.begin(), judgement.results.end(), index,
                                       [](const ResultJudgement& each, size_t wanted) { return each.index < wanted; });
  return result != judgement.results.end() && result->index == index ? result->verdict : Verdict::Error;
}

bool is_wrong(Verdict verdict) { return verdict == Verdict::Fail || verdict == Verdict::Error; }

Side side_of(Verdict first, Verdict second) {
  if (is_wrong(first)) return is_wrong(second) ? Side::Neither : Side::Second;
  if (is_wrong(second)) return Side::First;
  return first == Verdict::Pass && second == Verdict::Pass ? Side::Both : Side::Undecided;
}

}  // namespace

// Inputs are generated to suit a release and a chip, so a later runner might draw others.
PreparedCase SideBySide::prepare(const Runner& runner, CaseReport& report) const {
  PreparedCase own = prepare_case(path_, &runner, options_, report.setting);
  if (!first_) return own;
  const std::vector<Tensor>& inputs = first_->prepared.inputs;
  if (std::equal(inputs.begin(), inputs.end(), own.inputs.begin(), own.inputs.end(), is_same)) return own;

  report.setting = {};
  report.inputs_drawn_for = first_->report.setting.runner;
  const msconv::GivenTensors given{.tensors = {inputs.begin(), inputs.end()}};
  PreparedCase prepared = prepare_case(std::move(own.as_read), given, &runner, options_, report.setting);
  report.setting.inputs = first_->report.setting.inputs;
  return prepared;
}

void SideBySide::compare_with_first(const Run& second, CaseReport& report) const {
  const Run& first = *first_;
  RunnerComparison comparison{first.report.setting.runner,
                              differences_between(first.results, second.results, report.judgement)};

  // Each was judged by the rules of its own release. Rounding explains a difference only if one set accepts both.
  std::vector<Judgement> crosswise;
  if (!comparison.differences.empty() && first.report.setting.release != report.setting.release) {
    crosswise.push_back(judge_results(first.prepared, second.results, options_));
    crosswise.push_back(judge_results(second.prepared, first.results, options_));
  }
  for (ResultDifference& difference : comparison.differences) {
    const size_t index = difference.index;
    difference.side = side_of(verdict_of(first.report.judgement, index), verdict_of(report.judgement, index));
    const auto refuses = [&](const Judgement& judgement) { return is_wrong(verdict_of(judgement, index)); };
    const bool rules_differ = !crosswise.empty() && std::all_of(crosswise.begin(), crosswise.end(), refuses);
    if (rules_differ && (difference.side == Side::Both || difference.side == Side::Undecided)) {
      difference.side = Side::Each;
    }
  }
  report.beside = std::move(comparison);
}

CaseReport SideBySide::compare(const Runner& runner) {
  const auto fill = [&](CaseReport& report) {
    Run run{prepare(runner, report)};
    report.seconds = run.prepared.reading_seconds;
    run.results = judge_runner(run.prepared, runner, options_, report);
    if (first_) {
      compare_with_first(run, report);
    } else {
      run.report = report;
      first_ = run;
    }
    follow_up(run.prepared, runner, options_, report, wants_each_node_);
  };
  return report_of(fill, path_);
}

}  // namespace msverify
