// Where NaN and infinity first appear in a dump.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libverify/dumps/dump.h"
#include "libverify/report/text_report.h"

namespace msverify {

struct NonFinite {
  const DumpOperator* op = nullptr;  // Null for a parameter.
  const DumpTensor* tensor = nullptr;
  std::string remark;  // "has 3 NaN and 0 infinite elements of 12"
};

// It points into the dump. Each list is in execution order.
struct DumpScan {
  const Dump* dump = nullptr;
  Verdict verdict = Verdict::Pass;
  std::vector<NonFinite> made;         // An output, of an operator whose inputs are all finite.
  std::vector<NonFinite> given;        // A weight or an input that was so before any operator read it.
  std::vector<NonFinite> unexplained;  // An output, of an operator whose inputs could not be scanned.
  size_t inheriting = 0;               // Operators that read such elements, and write some.
  size_t scanned = 0;                  // Tensors.
  std::vector<std::string> not_scanned;
  std::vector<std::string> unreadable;
};

// `raw_dtype` is the type of bare .bin files.
DumpScan scan_dump(const Dump& dump, std::optional<msconv::DType> raw_dtype);

Lines dump_scan_text(const DumpScan& scan, bool verbose);
msconv::Json dump_scan_json(const DumpScan& scan);  // schemas/dump-scan-report.schema.json

}  // namespace msverify
