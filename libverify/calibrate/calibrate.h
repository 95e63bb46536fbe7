// Measures how accurate each function of a runner is.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "libverify/calibrate/measure.h"
#include "libverify/report/text_report.h"

namespace msverify {

struct CalibrationOptions {
  std::vector<std::string> functions;  // Empty: all.
  std::vector<msconv::DType> types;    // Empty: float32, float16 and bfloat16.
  int64_t samples = int64_t{1} << 20;  // For a sweep that cannot be exhaustive.
  double margin = 1.25;
};

struct Calibration {
  std::string runner;
  RunnerInfo info;
  bool is_emulated = false;
  CalibrationOptions options;
  std::vector<Measurement> measurements;

  bool has_limits() const;
  bool has_wrong_function() const;  // It ran, and is too often wrong to have a limit.
};

// A function or type that the runner refuses is noted. Throws Error if the runner is missing.
Calibration calibrate(const Runner& runner, const CalibrationOptions& options,
                      const std::function<void(const std::string&)>& progress);

std::string calibrated_profile(const Calibration& calibration);  // The file that --accuracy loads.
Lines calibration_text(const Calibration& calibration, bool verbose);
msconv::Json calibration_report(const Calibration& calibration);  // schemas/calibrate-report.schema.json

}  // namespace msverify
