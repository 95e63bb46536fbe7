// Whether a fail is no more than the measured inaccuracy of some function.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "libverify/judge/judge.h"

namespace msverify {

struct AccuracyExcuse {
  struct Function {
    std::string name;
    msconv::DType type = msconv::DType::Float32;
    msref::Tolerance required;  // By the profile under which the results fail.
    msref::Tolerance allowed;   // By the first of `profiles`.
  };

  std::vector<Function> functions;    // Without the wider limit of any one of these, the results still fail.
  std::vector<std::string> profiles;  // The measured ones under which nothing fails, the tightest first.
  Verdict verdict = Verdict::Pass;    // Under the first: Pass, or Undecided.
  double sensitivity = 0;             // Under the first: the relative fault that shows in half the elements.
};

// For results that fail under `numerics`; this judges them again under each measured profile. `software` is what
// computed them, or empty. Where it has profiles of its own, only those are tried.
std::optional<AccuracyExcuse> find_accuracy_excuse(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                                                   std::span<const std::optional<msconv::Tensor>> actual,
                                                   const msref::Numerics& numerics, const std::string& software);

std::vector<std::string> excuse_lines(const AccuracyExcuse& excuse);
std::string excuse_in_brief(const AccuracyExcuse& excuse);
msconv::Json excuse_json(const AccuracyExcuse& excuse);

}  // namespace msverify
