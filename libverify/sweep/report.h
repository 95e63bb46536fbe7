#pragma once

#include "libconvert/support/json.h"
#include "libverify/report/text_report.h"
#include "libverify/sweep/sweep.h"

namespace msverify::sweeping {

// A report of `compare`, with the member `sweep` of schemas/sweep-report.schema.json.
msconv::Json sweep_json(const SweepReport& report);

Lines sweep_text(const SweepReport& report, bool verbose);

// A line for each operator of which the runner declined cases.
std::vector<std::string> declined_texts(const SweepReport& report);

}  // namespace msverify::sweeping
