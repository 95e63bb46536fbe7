// What this machine offers the runners and the reference.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libconvert/support/json.h"
#include "libverify/runners/runner.h"

namespace msverify {

struct SurveyOptions {
  std::string device;                // The card's number; empty for the first.
  std::vector<std::string> pythons;  // Empty for the default one.
  RunnerOptions runner;
};

struct Survey {
  msconv::Json report;  // As schemas/doctor-report.schema.json describes it.
  bool self_test_failed = false;
  bool lacks_what_was_named = false;  // A device or a Python that the options name cannot be used.
};

// What is missing or broken is a finding, and no Error.
Survey survey_machine(const SurveyOptions& options);

std::vector<std::string> survey_text(const msconv::Json& report);

}  // namespace msverify
