// The sentences of a report that tell of runners: what they found, fresh processes, and how two of them differ.
#pragma once

#include <string>
#include <vector>

#include "libverify/report/batch.h"

namespace msverify {

std::string found_text(const RunnerInfo& info);  // "MindSpore 2.0.0, CPU", or empty.
std::string fresh_run_text(const FreshRun& run);

// A line for each further draw of the inputs.
std::vector<std::string> extra_draw_texts(const CaseReport& report);

// A line for each result in which the case differs from the runner before it.
std::vector<std::string> difference_texts(const CaseReport& report);

// For each pair of runners, a count of the cases by how they differ.
std::vector<std::string> agreement_texts(const Batch& batch);

// A line for each case with a difference that rounding does not explain.
std::vector<std::string> telling_differences(const Batch& batch);

}  // namespace msverify
