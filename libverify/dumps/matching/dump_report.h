// What a comparison with a dump found, beyond the verdict on each result.
#pragma once

#include <string>
#include <vector>

#include "libconvert/support/json.h"
#include "libverify/judge/judge.h"

namespace msverify {

struct DumpedNode {
  NodeRef node;                        // That gives the results.
  std::vector<std::string> fused;      // The nodes before it that were judged with it.
  std::vector<std::string> operators;  // As the dump names them.
  std::string narrowed_to;             // The type that it was judged in, if narrower than the model's.
  Verdict verdict = Verdict::Pass;
  bool inherits_error = false;  // It passes, on inputs that a wrong node or a changed input had a part in.
  size_t first_result = 0;      // In Judgement::results.
  size_t results = 0;
};

struct ChangedOperand {
  std::string name;
  std::string kind;  // "weight", "input", or "inner" for a tensor that is not what its producer gave.
  NodeRef reader;
  std::string change;
};

struct DumpReport {
  std::string path;
  std::string folder;
  std::string kind;
  std::vector<DumpedNode> nodes;  // In execution order.
  std::vector<ChangedOperand> changed_inputs;

  size_t model_nodes = 0;
  size_t elided_nodes = 0;  // Views, repeats and constants, which a backend need not run.
  std::vector<NodeRef> unmatched_nodes;

  size_t operators = 0;           // Without cells that repeat their operators, and queries.
  size_t inserted_operators = 0;  // Copies, casts and changes of layout.
  size_t unused_outputs = 0;
  std::vector<std::string> unmatched_operators;
  std::vector<std::string> unread_tensors;

  std::string msprobe_table;  // CSV, if it was asked for.

  size_t count(Verdict verdict) const;
  bool is_complete() const;  // Everything was matched, read and judged.
};

// Lines of the text report, each list under its label.
struct DumpRows {
  std::string label;
  std::vector<std::string> texts;
};

std::string dump_outcome(const DumpReport& report);
std::vector<DumpRows> rows_of_node(const DumpedNode& node);
std::vector<DumpRows> dump_rows(const DumpReport& report, const Judgement& judgement);

msconv::Json dump_json(const DumpReport& report);

}  // namespace msverify
