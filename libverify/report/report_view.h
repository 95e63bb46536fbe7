// A JSON report of `compare` or `golden check`, read into what JUnit, CSV, Markdown and the page show. They have no
// other source, so a report that was joined from shards gives the same as one run.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "libconvert/report/summary.h"
#include "libconvert/support/json.h"

namespace msconv {
struct Picture;
}

namespace msverify {

struct ErrorSurvey;

struct ResultView {
  std::string name;
  std::string node;
  std::string op;
  std::string type;
  msconv::report::Outcome outcome = msconv::report::Outcome::Error;
  std::optional<double> ratio;
  std::optional<int64_t> outside;
  std::optional<int64_t> elements;
  std::optional<double> cosine;
  std::optional<double> max_abs_error;
  std::optional<double> max_rel_error;
  std::string cause;
  std::string pattern_kind;
  std::string pattern;
  std::shared_ptr<const ErrorSurvey> errors;  // The histogram and the maps.
};

struct CaseView {
  std::string runner;
  std::string seed;
  bool is_emulated = false;
  bool has_tolerances = false;
  std::vector<ResultView> results;
  std::shared_ptr<const msconv::Picture> graph;
};

struct ReportView {
  msconv::report::Summary summary;
  std::vector<CaseView> cases;  // One for each entry of the summary.
};

// Throws JsonError if the report is not of either schema.
ReportView view_of(const msconv::Json& report, const std::string& command, const std::vector<std::string>& remarks);

std::string to_csv(const ReportView& view);  // A row for each result, and for each case that has none.
std::string to_html(const ReportView& view);

}  // namespace msverify
