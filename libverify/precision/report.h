#pragma once

#include <string>
#include <vector>

#include "libconvert/support/json.h"
#include "libverify/precision/forecast.h"
#include "libverify/report/text_report.h"

namespace msverify::precision {

// The flagged nodes, as ATC's --keep_dtype reads them.
struct KeepList {
  std::string text;  // A name on each line.
  size_t names = 0;
  std::vector<std::string> left_out;  // Names that ATC would read as something else.
};

KeepList keep_list(const Forecast& forecast);

// `list_path` is where the list was written, or empty.
Lines forecast_text(const Forecast& forecast, const std::string& list_path, bool verbose);

// See schemas/precision-report.schema.json.
msconv::Json forecast_report(const Forecast& forecast, const std::string& list_path);

}  // namespace msverify::precision
