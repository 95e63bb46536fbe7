// Shrinks a failure by nodes, then shapes, then values; docs/reduce.md describes it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "libverify/reduce/folder.h"
#include "libverify/report/text_report.h"

namespace msverify::reducing {

struct ReduceOptions {
  CaseOptions cases;
  std::string directory;
  size_t most_runs = 500;
  size_t draws = 1;  // The first that fails is reduced.
};

// How large a case is.
struct Extent {
  size_t nodes = 0;
  int64_t elements = 0;  // Of the inputs and weights.
  int64_t not_zero = 0;  // Among those.
};

struct Reduction {
  CaseReport original;
  Extent before;
  std::optional<CaseReport> reduced;  // Empty if there was no failure to reduce. Its path is in the folder.
  Extent after;
  std::vector<std::string> calls;  // The nodes that are left.
  std::string directory;
  Folder folder;
  size_t runs = 0;
  size_t most_runs = 0;
  bool is_spent = false;
};

// `on_run` is told the count of runs and the size so far. Throws InvalidGraph or Error.
Reduction reduce_case(const std::string& path, const Runner& runner, ReduceOptions options,
                      const std::function<void(size_t, const Extent&)>& on_run);

msconv::Json reduction_json(const Reduction& reduction);  // schemas/reduce-report.schema.json
Lines reduction_text(const Reduction& reduction);

}  // namespace msverify::reducing
