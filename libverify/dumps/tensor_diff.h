// How far one dumped tensor is from another, by the best evidence that both have.
#pragma once

#include <optional>
#include <string>

#include "libverify/dumps/dump.h"
#include "libverify/dumps/metrics.h"

namespace msverify {

struct DumpDiffOptions {
  std::optional<double> rtol;  // Either one replaces the rule for rounding, and the other is then 0.
  std::optional<double> atol;
  std::optional<msconv::DType> raw_dtype;  // Of a .bin file whose partner does not give one.
};

enum class Likeness { Equal, Rounding, Different, NotCompared };
enum class Evidence { None, Elements, Statistics, Checksum, Value };

struct TensorDiff {
  const DumpTensor* a = nullptr;  // One of the two may be null.
  const DumpTensor* b = nullptr;
  Likeness likeness = Likeness::NotCompared;
  Evidence evidence = Evidence::None;
  // The largest difference, and that over B's largest magnitude. Statistics give lower bounds. Both are infinite if
  // shapes, checksums, values or the places of NaN and infinity differ.
  double absolute = 0;
  double relative = 0;
  double scale = 0;    // B's largest magnitude.
  std::string remark;  // What differs, or why nothing was compared.
  std::optional<PairMetrics> metrics;
  bool load_failed = false;  // The remark is the cause.
  std::string contents;      // Equal for two pairs of the same two values, whatever their shapes.
};

TensorDiff diff_tensors(const DumpTensor& a, const DumpTensor& b, bool shapes_may_be_stale,
                        const DumpDiffOptions& options);

}  // namespace msverify
