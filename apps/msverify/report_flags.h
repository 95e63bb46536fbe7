// --json, --junit, --csv, --markdown and --html. A command that has these needs no JsonOutput.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "apps/common/report_files.h"
#include "libconvert/support/json.h"

namespace app {

class ReportFlags {
 public:
  // `command` heads the reports.
  explicit ReportFlags(std::string command = "msverify compare") : command_(std::move(command)) {}
  void name_command(std::string command) { command_ = std::move(command); }

  void declare(Arguments& arguments);

  bool is_wanted() const { return files_.is_wanted(); }
  bool is_wanted(std::string_view flag) const { return files_.is_wanted(flag); }
  bool silences_text() const { return files_.silences_text(); }
  std::vector<std::string> paths() const { return files_.paths(); }

  // --csv gets this table in place of ours, and is not written if there is none.
  void replace_csv(std::optional<std::string> table);

  // Renders each wanted format from a report of compare-report.schema.json or golden-change-report.schema.json.
  // Members that those lack are ignored. `remarks` stand under the verdict, in every format but JSON and CSV.
  void write(const msconv::Json& report, const std::vector<std::string>& remarks = {}) const;

 private:
  std::string command_;
  ReportFiles files_;
  std::optional<std::string> other_csv_;
};

}  // namespace app
