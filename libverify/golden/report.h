#pragma once

#include "libconvert/support/json.h"
#include "libverify/golden/suite.h"
#include "libverify/report/text_report.h"

namespace msverify {

Lines listing_text(const Listing& listing, bool lists_cases, bool verbose);
msconv::Json listing_report(const Listing& listing);  // schemas/golden-list-report.schema.json

Lines change_text(const SuiteChange& suite, bool verbose);
msconv::Json change_report(const SuiteChange& suite);  // schemas/golden-change-report.schema.json

}  // namespace msverify
