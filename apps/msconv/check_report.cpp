#include "apps/msconv/check_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "apps/common/report_files.h"
#include "libconvert/report/summary.h"

namespace app {
namespace {

using msconv::Json;
using msconv::report::Outcome;

// Empty if it is absent.
std::string member_text(const Json& object, std::string_view key) {
  const Json* value = object.find(key);
  if (value == nullptr) return "";
  return value->is_string() ? value->as_string() : to_text(*value);
}

Outcome outcome_of(const Json& file) {
  if (file.find("error") != nullptr) return Outcome::Error;
  return file.at("valid").as_bool() ? Outcome::Pass : Outcome::Fail;
}

msconv::report::Entry entry_of(const Json& file) {
  msconv::report::Entry entry{
      .name = member_text(file, "path"), .outcome = outcome_of(file), .cause = member_text(file, "error")};
  if (!entry.cause.empty()) entry.lines.push_back(entry.cause);
  for (const Json& diagnostic : file.at("diagnostics").as_array()) {
    const auto text = [&](std::string_view key) { return member_text(diagnostic, key); };
    if (text("severity") == "note") continue;
    const std::string place = text("line").empty() ? "" : fmt::format("{}:{}: ", text("line"), text("column"));
    const std::string message =
        fmt::format("{}{}{} [{}]", text("node"), text("node").empty() ? "" : ": ", text("message"), text("rule"));
    entry.lines.push_back(fmt::format("{}{}: {}", place, text("severity"), message));
    if (entry.cause.empty() && text("severity") == "error") entry.cause = message;
  }
  return entry;
}

// A row for each diagnostic, and for each file that has none.
std::string csv_of(const Json& report) {
  using msconv::report::csv_row;
  const std::vector<std::string> keys{"severity", "rule", "line", "column", "node", "message"};
  std::vector<std::string> headings{"path", "verdict"};
  headings.insert(headings.end(), keys.begin(), keys.end());
  std::string csv = csv_row(headings);
  for (const Json& file : report.at("files").as_array()) {
    Json::Array diagnostics = file.at("diagnostics").as_array();
    if (diagnostics.empty()) diagnostics.emplace_back().set("message", member_text(file, "error"));
    for (const Json& diagnostic : diagnostics) {
      std::vector<std::string> row{member_text(file, "path"), std::string(name_of(outcome_of(file)))};
      for (const std::string& key : keys) row.push_back(member_text(diagnostic, key));
      csv += csv_row(row);
    }
  }
  return csv;
}

}  // namespace

std::string check_report_text(const Json& report, std::string_view flag, const std::vector<std::string>& settings,
                              bool is_inline) {
  if (flag == "--json") return to_text(report, 2) + "\n";
  if (flag == "--csv") return csv_of(report);
  msconv::report::Summary summary{"msconv check", Outcome::Pass};
  for (const Json& file : report.at("files").as_array()) {
    msconv::report::Entry& entry = summary.entries.emplace_back(entry_of(file));
    std::vector<std::string> words{"check"};
    if (!is_inline) words.push_back(as_positional(entry.name));
    words.insert(words.end(), settings.begin(), settings.end());
    entry.repeat = own_command(words);
    summary.outcome = std::max(summary.outcome, entry.outcome);
  }
  return flag == "--junit" ? to_junit(summary) : to_markdown(summary);
}

}  // namespace app
