#pragma once

#include "libconvert/support/json.h"
#include "libverify/cases/save.h"
#include "libverify/report/batch.h"

namespace msverify {

msconv::Json compare_report(const Batch& batch);                              // schemas/compare-report.schema.json
msconv::Json run_report(const CaseSetting& setting, const SavedCase& saved);  // schemas/run-report.schema.json

}  // namespace msverify
