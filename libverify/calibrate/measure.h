// From a sweep's results to a limit for a profile, and the answers that no limit should cover.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "libref/numerics.h"
#include "libverify/calibrate/sweep.h"

namespace msverify {

// Wrong answers of one kind.
struct WrongAnswers {
  std::string_view where;  // "subnormal arguments"
  int64_t count = 0;
  std::vector<double> arguments;  // Of the worst.
  double actual = 0;
  double expected = 0;
};

struct Measurement {
  std::string function;
  msconv::DType type = msconv::DType::Float32;
  std::string refusal;  // Why the runner gave no results. The rest is then empty.
  int64_t samples = 0;
  bool is_exhaustive = false;

  // Over ordinary arguments and results. An error is within `ulps` or within `floor`.
  msref::Tolerance measured{0, 0};
  std::vector<double> worst_arguments;
  std::optional<msref::Tolerance> limit;  // With the margin, and at least the default. None if it is mostly wrong.
  std::vector<WrongAnswers> wrong;
};

struct Sweep {
  const SweptFunction& function;
  std::span<const msconv::Tensor> arguments;
  const msconv::Tensor& expected;  // In float64.
  const msconv::Tensor& actual;
};

// `numerics` has the default profile. `margin` is a factor.
Measurement measure_sweep(const Sweep& sweep, const msref::Numerics& numerics, double margin);

}  // namespace msverify
