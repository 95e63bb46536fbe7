// The table of `msprobe compare`, with its 27 columns, as CSV.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "libverify/dumps/dump.h"
#include "libverify/dumps/metrics.h"

namespace msverify {

struct MsprobeRow {
  const DumpTensor* npu = nullptr;
  const DumpTensor* bench = nullptr;  // Null if it has no partner. For a reference, a label, type and shape will do.
  bool is_output = false;
  // Of measure_pair(npu, bench), if both have elements. It also gives the statistics that were not recorded.
  std::optional<PairMetrics> metrics;
  bool is_shape_stale = false;  // The shapes may differ, and that is no error.
};

// As msprobe has it: 1 if both tensors are zero, and NaN if one is.
double cosine_of(const PairMetrics& metrics);

class MsprobeTable {
 public:
  // Reads the call stacks that lie beside an msprobe dump.
  explicit MsprobeTable(const Dump& npu);

  // The rows of one operator, inputs first. Its name in each dump comes before a tensor's label.
  void add(const std::string& npu_name, const std::string& bench_name, std::span<const MsprobeRow> rows);

  const std::string& csv() const { return csv_; }

 private:
  std::map<std::string, std::string> stacks_;
  std::string csv_;
};

}  // namespace msverify
