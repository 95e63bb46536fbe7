#include <algorithm>

#include "apps/msverify/case_flags.h"
#include "apps/msverify/report_flags.h"
#include "apps/msverify/shard_flag.h"
#include "libconvert/support/open_file.h"
#include "libverify/suite/merge.h"

namespace app {
namespace {

class Merge : public Command {
  void declare(Arguments& arguments) override {
    arguments.positionals("PART", "The --json report of each shard, in any order", paths_);
    reports_.declare(arguments);
    arguments.flag("-v,--verbose", "Show every case", verbose_);
  }

  ExitStatus run() override {
    for (const std::string& report : reports_.paths()) {
      const auto is_replaced = [&](const std::string& part) { return msconv::is_same_file(part, report); };
      if (std::any_of(paths_.begin(), paths_.end(), is_replaced)) {
        throw msconv::Error(report + " is given as a part, which a report must not replace; name another file");
      }
    }
    const msverify::MergedReport merged = msverify::merge_parts(paths_);
    if (!reports_.silences_text()) print_lines(msverify::merged_text(merged, verbose_));
    reports_.name_command("msverify " + merged.command);
    reports_.write(merged.report);
    return status_of(merged.verdict, merged.allows_undecided);
  }

  std::vector<std::string> paths_;
  ReportFlags reports_;
  bool verbose_ = false;
};

struct ReportGroup {
  ReportGroup() {
    register_command({"report", "Work with JSON reports", {"msverify report merge parts/*.json"}, nullptr});
  }
};

const ReportGroup kReport;
const Subcommand<Merge> kMerge("report merge", "Join the parts that --shard made into the report of one run",
                               {"msverify report merge parts/*.json --json report.json --junit report.xml"});

}  // namespace
}  // namespace app
