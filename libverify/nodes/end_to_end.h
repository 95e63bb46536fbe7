// What can be said of a model's final results alone.
#pragma once

#include "libverify/judge/judge.h"

namespace msverify {

// Holds results against the midpoints of a runnable graph, and computes no radius. With no tolerance only the metrics
// mean anything, and the verdicts do not.
Judgement compare_end_to_end(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                             std::span<const std::optional<msconv::Tensor>> actual, const msref::Numerics& numerics,
                             const ClassicTolerance& classic = {});

// As judge(). A deep model is then undecided, so for each such result a finding says whether its errors look too large
// for rounding.
Judgement judge_final_results(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                              std::span<const std::optional<msconv::Tensor>> actual, const msref::Numerics& numerics,
                              const ClassicTolerance& classic = {});

}  // namespace msverify
