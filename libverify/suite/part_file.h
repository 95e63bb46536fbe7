// The JSON report of one shard, read back.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "libconvert/support/json.h"
#include "libverify/suite/shard.h"

namespace msverify {

struct PartFile {
  std::string path;
  msconv::Json report;  // Without "shard" and with no cases.
  msconv::Json::Array cases;

  // See SuitePart and SuiteCommand.
  Shard shard;
  SuiteCommand command;
  std::string tool_version;
  std::string suite;
  std::string order;
  size_t suite_cases = 0;
  size_t cases_per_file = 1;
  std::vector<SuitePart::Place> places;
  std::optional<size_t> stopping_turn;

  size_t not_run = 0;

  bool has_option(const std::string& option) const;
};

// Throws Error, naming the file, unless it is the whole report of a shard.
PartFile read_part_file(const std::string& path);

// Counts the cases into the report's "totals", and sets its "verdict". Throws JsonError for a malformed case.
void count_cases(const msconv::Json::Array& cases, msconv::Json& report);

// The parts of one run, by index. Throws Error with a line for each that is wrong or missing.
std::vector<PartFile> read_all_parts(const std::vector<std::string>& paths);

}  // namespace msverify
