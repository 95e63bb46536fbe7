// Joins the JSON reports of a suite's shards.
#pragma once

#include <string>
#include <vector>

#include "libconvert/support/json.h"
#include "libverify/report/text_report.h"

namespace msverify {

struct MergedReport {
  msconv::Json report;  // As a run of the whole suite writes it.
  size_t parts = 0;
  std::string command;  // "compare" or "golden check"
  Verdict verdict = Verdict::Error;
  bool allows_undecided = false;
};

// Throws Error with a line for each part that is unreadable, incomplete, foreign, repeated or missing.
MergedReport merge_parts(const std::vector<std::string>& paths);

// The totals, and the cases that did not pass. If `verbose`, all cases.
Lines merged_text(const MergedReport& merged, bool verbose);

}  // namespace msverify
