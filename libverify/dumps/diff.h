// Two dumps, operator by operator, with each difference put down to its cause.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "libverify/dumps/name_map.h"
#include "libverify/dumps/tensor_diff.h"
#include "libverify/report/text_report.h"

namespace msverify {

enum class OperatorState {
  Agrees,        // Its outputs are equal, or differ by rounding.
  Wrong,         // They differ, and its inputs do not.
  ChangedInput,  // They differ, as does an input that no operator made.
  Inherited,     // They differ, as does an earlier operator's output that it reads.
  Differs,       // They differ, and its inputs could not be compared.
  NotCompared,
  Unpaired,
  View,  // Unpaired, but its output is its input, as after a Flatten that the other release does not dump.
};

struct OperatorDiff {
  const DumpOperator* a = nullptr;  // One of the two may be null.
  const DumpOperator* b = nullptr;
  OperatorState state = OperatorState::Unpaired;
  std::vector<TensorDiff> inputs;
  std::vector<TensorDiff> outputs;
  bool lacks_weights = false;  // It reads some that the dumps name, but do not hold.

  const DumpOperator& either() const { return a != nullptr ? *a : *b; }
};

struct ChangedInput {
  std::string name;    // Of the weight; else of the first operator that reads it, and the slot.
  std::string reader;  // That operator, if there is one.
  std::string remark;
};

// It points into the two dumps.
struct DumpDiff {
  const Dump* a = nullptr;
  const Dump* b = nullptr;
  Verdict verdict = Verdict::Pass;
  std::vector<OperatorDiff> operators;  // In A's order, and then those that B alone has.
  std::vector<TensorDiff> parameters;
  std::vector<ChangedInput> changed_inputs;
  std::vector<std::string> not_compared;  // A line for each such tensor, with the reason.
  std::vector<std::string> unreadable;
  size_t lone_settings = 0;  // That one release of MindSpore dumps as inputs, and the other does not.
};

// Throws Error if the map is wrong.
DumpDiff diff_dumps(const Dump& a, const Dump& b, std::span<const NamePair> map, const DumpDiffOptions& options);

Lines dump_diff_text(const DumpDiff& diff, bool verbose);
msconv::Json dump_diff_json(const DumpDiff& diff);  // schemas/dump-diff-report.schema.json
std::string dump_diff_csv(const DumpDiff& diff);    // With A as msprobe's NPU, and B as its bench.

}  // namespace msverify
