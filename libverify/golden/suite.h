// The `golden` commands. Each throws Error if a file is unusable as a whole. All but `check` hold one case at a time.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "libverify/golden/change.h"
#include "libverify/golden/golden_file.h"
#include "libverify/suite/shard.h"

namespace msverify {

using Progress = std::function<void(size_t number, size_t total, const std::string& name)>;

// What `record` wrote, or `list` found. The cases have no bytes or tensors.
struct Listing {
  struct Remark {
    std::string name;
    std::string message;
  };

  std::string path;
  uint64_t format_version = kGoldenFormatVersion;
  bool is_written = false;
  size_t skipped_files = 0;
  std::vector<GoldenCase> cases;
  std::vector<Remark> errors;
  std::vector<Remark> warnings;
};

struct RecordRequest {
  std::vector<std::string> paths;
  std::vector<std::string> names;
  CaseOptions options;
  const Runner* runner = nullptr;
  uint64_t draws = 1;
  bool stores_inputs = false;
  bool keeps_going = false;  // Write the file even if some cases cannot be recorded.
};

Listing record_suite(const std::string& path, const RecordRequest& request, const Progress& progress);
Listing list_suite(const GoldenReader& file);

Verdict verdict_of(Change change);

struct SuiteChange {
  std::string old_path;
  std::string new_path;  // Empty where the new side was computed now.
  std::vector<CaseChange> cases;
  size_t not_run = 0;

  size_t count(Change change) const;
  Verdict verdict() const;
};

// The positions of the named cases, in order; of all, if none is named.
std::vector<size_t> select_cases(const GoldenReader& file, const std::vector<std::string>& names);

// With a null runner, holds today's reference against the stored one. Cases run side by side, unless the runner has a
// process of its own.
SuiteChange check_suite(const GoldenReader& file, const std::vector<size_t>& selected, const Runner* runner,
                        bool fails_fast, const Progress& progress);

// The same for one shard's share of the selected cases.
std::pair<SuiteChange, SuitePart> check_shard(const GoldenReader& file, const std::vector<size_t>& selected,
                                              Shard shard, const Runner* runner, bool fails_fast,
                                              const Progress& progress);

SuiteChange diff_suites(const GoldenReader& before, const GoldenReader& after, const Progress& progress);

struct UpdateRequest {
  std::vector<size_t> selected;
  std::function<void(CaseOptions&)> adjust;  // Lays the command line over a case's own options.
  std::string graph_path;                    // Empty: the stored graph.
  const Runner* runner = nullptr;
  bool is_runner_named = false;  // With a null runner, the reference was asked for by name.
};

// Records the selected cases anew. If there is a writer, it gets all cases, and the caller may commit it.
SuiteChange update_suite(const GoldenReader& file, const UpdateRequest& request, GoldenWriter* writer,
                         const Progress& progress);

}  // namespace msverify
