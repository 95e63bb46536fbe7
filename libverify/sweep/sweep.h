// Runs generated legal cases of operators; docs/sweep.md describes them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "libconvert/ops/op.h"
#include "libverify/report/batch.h"

namespace msverify::sweeping {

struct SweepOptions {
  CaseOptions cases;
  size_t count = 100;                 // For each operator.
  std::optional<size_t> only_case;    // Its number.
  std::vector<msconv::DType> dtypes;  // Empty for all.
  std::string directory;              // For the files of the cases that do not pass.
  bool saves_all = false;
  bool stops_at_fail = false;
};

// What a sweep adds to a case's report.
struct SweptCase {
  std::string op;
  size_t number = 0;  // From 1; 0 for the error that an operator has no case.
  std::string call;
  std::string family;  // Empty for the default inputs.
  std::string file;    // Empty unless it was saved.
  std::string reduce;  // A shell command, which the caller fills in.
};

// Cases of one kind, all of which the runner refused.
struct Declined {
  std::string kind;  // "float16, float16 -> bool"
  size_t cases = 0;
  std::string reason;
};

struct SweptOperator {
  std::string name;
  std::vector<msconv::DType> dtypes;  // Those for which it has a legal call.
  std::vector<Declined> declined;
  size_t first_case = 0;
  size_t case_count = 0;
};

struct SweepReport {
  Batch batch;                   // Without the declined cases.
  std::vector<SweptCase> cases;  // One for each of the batch's.
  std::vector<SweptOperator> operators;
  std::vector<std::string> warnings;

  size_t declined_cases() const;
  Verdict verdict() const;  // A sweep looks for fails, so one outweighs an error.
};

// Takes names, aliases and patterns such as "nn.*". A pattern leaves out what cannot run. Throws Error.
std::vector<const msconv::OpDef*> find_operators(const std::vector<std::string>& names);

// `on_case` is told each operator's name and case's number. Throws Error if the runner is missing.
SweepReport sweep_operators(const std::vector<const msconv::OpDef*>& ops, const Runner& runner,
                            const SweepOptions& options, const std::function<void(std::string_view, size_t)>& on_case);

}  // namespace msverify::sweeping
