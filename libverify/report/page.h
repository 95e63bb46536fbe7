// The parts that the HTML report is put together from.
#pragma once

#include <string>
#include <string_view>

#include "libverify/judge/error_survey.h"

namespace msverify {

extern const std::string_view kPageStyle;
extern const std::string_view kPageScript;

// The histogram and the maps, as <figure> elements. `bound` is "radius" or "tolerance".
std::string survey_figures(const ErrorSurvey& survey, std::string_view bound);

}  // namespace msverify
