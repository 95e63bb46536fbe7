#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "libconvert/support/json.h"

namespace app {

// A report of check-report.schema.json, in the format of one of ReportFiles' flags. `settings` are the words that check
// a file in the same way again; if `is_inline`, they also name the operator, and there is no file.
std::string check_report_text(const msconv::Json& report, std::string_view flag,
                              const std::vector<std::string>& settings, bool is_inline);

}  // namespace app
