// The members of a JSON report that only the page needs: graphs, histograms and maps.
#pragma once

#include <functional>
#include <vector>

#include "libconvert/formats/picture.h"
#include "libconvert/support/json.h"
#include "libverify/judge/error_survey.h"

namespace msverify {

struct CaseFigures {
  const msconv::Picture* picture = nullptr;
  std::vector<const ErrorSurvey*> surveys;  // One for each result, or null.
};

// Adds every pattern, but figures only to the most urgent cases, so that a report stays small.
void add_figures(msconv::Json::Array& cases, const std::function<CaseFigures(size_t)>& figures_of);

// Leaves cases that were joined from several reports with the figures that one report would have.
void trim_figures(msconv::Json::Array& cases);

// Each reads what add_figures() wrote. Throws JsonError if that is malformed.
msconv::Picture picture_from(const msconv::Json& graph);
ErrorSurvey survey_from(const msconv::Json& errors);

}  // namespace msverify
