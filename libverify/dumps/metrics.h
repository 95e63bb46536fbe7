// All that is measured of a pair of tensors, in one vectorised and parallel pass.
#pragma once

#include <cstdint>
#include <limits>

#include "libverify/dumps/dump.h"

namespace msverify {

// In the sums, NaN and infinity count as 0.
struct TensorSummary {
  double max = -std::numeric_limits<double>::infinity();  // Of the elements that are not NaN.
  double min = std::numeric_limits<double>::infinity();
  double largest = 0;  // The largest finite magnitude.
  double sum = 0;
  double squares = 0;
  int64_t nans = 0;
  int64_t infinities = 0;

  void merge(const TensorSummary& other);
};

// A complex element counts as two.
struct PairMetrics {
  int64_t count = 0;
  TensorSummary actual;
  TensorSummary expected;
  double products = 0;
  double error_squares = 0;
  double max_absolute = 0;
  // As msprobe has it: in float32 unless a type is wider, and with that type's epsilon added where 0 is expected.
  double max_relative = 0;
  int64_t over_one_thousandth = 0;
  int64_t over_five_thousandths = 0;
  int64_t outside_tolerance = 0;
  int64_t unlike_non_finite = 0;    // NaN or infinite on one side, and not the same on the other.
  int64_t opposite_infinities = 0;  // Some of those.
  bool has_unlike_bits = false;     // Of tensors of one type. It shows what float64 loses of an int64.

  void merge(const PairMetrics& other);
};

struct MeasuredTensor {
  msconv::Tensor tensor;
  bool is_mapped = false;  // From a file, so that pages can be dropped once they are read.
};

// The tensors have as many elements, and both or neither are complex. The result does not depend on the threads.
PairMetrics measure_pair(const MeasuredTensor& actual, const MeasuredTensor& expected, double rtol = 0,
                         double atol = 0);

TensorSummary summarise(const MeasuredTensor& tensor);

// As a dump would have recorded them, for `count` elements, at least one.
DumpStatistics statistics_of(const TensorSummary& summary, int64_t count);

// msprobe's "md5": the CRC-32 of the elements, with bfloat16 widened to float32.
uint32_t msprobe_checksum(const msconv::Tensor& tensor);

}  // namespace msverify
