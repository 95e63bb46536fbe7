#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libconvert/report/escape.h"
#include "libverify/cases/save.h"
#include "libverify/report/batch.h"

namespace msverify {

// A line for the terminal. Its text holds users' names as they are, so the printer must escape control characters.
struct Line {
  std::string text;
  std::optional<Verdict> verdict;  // Printed in capitals before the text.
};

using Lines = std::vector<Line>;

// One screen, verdict first. If `verbose`, every case and every result.
Lines compare_text(const Batch& batch, bool verbose);

// For the JSON report. The text of a case lacks its first line and its command, which have members of their own.
std::string result_in_brief(const Batch& batch, const ResultJudgement& result);  // Empty for a pass.
std::string case_in_brief(const Batch& batch, const CaseReport& report);
Lines case_text(const Batch& batch, const CaseReport& report);

Lines run_text(const CaseSetting& setting, const SavedCase& saved, bool verbose);

using msconv::report::shell_quoted;

}  // namespace msverify
