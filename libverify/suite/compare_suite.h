// The cases of one `compare`: every file, with every runner, on every draw.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "libverify/against/against.h"
#include "libverify/dumps/matching/compare_dump.h"
#include "libverify/suite/shard.h"

namespace msverify {

struct CompareRequest {
  std::vector<std::string> paths;
  CaseOptions options;

  // What is judged: the runners; else a dump; else the files as conversions; else `options.outputs_path`.
  std::vector<const Runner*> runners;
  DumpOptions dump;
  Source against;  // With runners, FILE --against SOURCE is SOURCE --runner-model FILE.

  uint64_t draws = 1;
  bool wants_each_node = false;
  bool fails_fast = false;
  size_t most_at_once = SIZE_MAX;
  std::optional<Shard> shard;
};

struct CompareOutcome {
  std::vector<CaseReport> cases;  // By file, then runner, then draw. Their `repeat` is empty.
  size_t not_run = 0;
  std::optional<SuitePart> part;
};

// Cases run side by side, unless a runner has a process of its own or a file is a pipe. `progress` gets a line of text
// as each starts. Throws Error only if the suite cannot be split.
CompareOutcome compare_suite(const CompareRequest& request, const std::function<void(std::string_view)>& progress);

}  // namespace msverify
