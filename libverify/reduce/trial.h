// One run of a graph file that we have written ourselves, as `reduce` and `sweep` make many of.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libverify/cases/case.h"
#include "libverify/runners/child.h"

namespace msverify {

// A temporary directory, which goes however the program ends.
class Scratch {
 public:
  std::string fresh_directory(std::string_view name) { return owner_.fresh_directory(name); }

 private:
  Child owner_{{.name = "the scratch directory"}};
};

struct Trial {
  CaseReport report;
  std::optional<PreparedCase> prepared;  // Empty if the case never got as far as the runner.
  std::vector<msconv::Tensor> results;   // Empty if the runner gave none.

  // Never throws: what goes wrong is in the report. `inputs` is empty, or has a tensor for each input.
  static Trial prepare(const std::string& path, const std::vector<msconv::Tensor>& inputs, const Runner& runner,
                       const CaseOptions& options);
  void run(const Runner& runner, const CaseOptions& options);

  bool has_runner_error() const { return prepared && report.verdict == Verdict::Error; }
};

// The failing result with the largest error, or null.
const ResultJudgement* worst_result(const CaseReport& report);

std::string error_text(const CaseReport& report);  // Also where only a result has a problem.

// Whether the runner died or hung, as against refusing the case. And whether it is not there at all.
bool is_crash(const CaseReport& report);
bool is_runner_missing(const CaseReport& report);

// One line, as in "z[16] is 0, expected 1.5 ± 9e-08; 1 of 17 elements is wrong".
std::string describe_failure(const CaseReport& report);

// An error without what changes as a case shrinks, such as sizes. Equal for two errors of one kind.
std::string error_signature(const CaseReport& report);

}  // namespace msverify
