#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "apps/common/command.h"
#include "libverify/report/text_report.h"
#include "libverify/suite/shard.h"

namespace app {

// --shard I/N.
class ShardFlag {
 public:
  // Adds `settings`, which decide what a suite's run finds, and then this flag. Parts can be merged only if they were
  // given the same settings, so those are noted.
  void declare(Arguments& arguments, const Arguments& settings);

  const std::optional<msverify::Shard>& shard() const { return shard_; }
  std::vector<std::string> settings() const;  // As in "--seed 3", in a fixed order.

 private:
  std::optional<msverify::Shard> shard_;
  std::vector<std::pair<std::string, std::string>> given_;
};

ExitStatus status_of(msverify::Verdict verdict, bool allows_undecided);

// The text of a part's cases, with a line that says that they are not all.
msverify::Lines part_text(const msverify::SuitePart& part, msverify::Lines of_cases);

// The same line for ReportFlags; none if `part` is null.
std::vector<std::string> part_remarks(const msverify::SuitePart* part);

}  // namespace app
