// What can be said of a model's final results alone.
#pragma once

#include "libverify/judge/judge.h"

namespace msverify {

// Holds results against the midpoints of a runnable graph, and computes no radius. With no tolerance only the metrics
// mean anything, and the verdicts do not.
Judgement compare_end_to_end(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                             std::span<const std::optional<msconv::Tensor>> actual, const msref::Numerics& numerics,
                             const ClassicTolerance& classic = {});

// The same against tensors that the caller has, one for each of the graph's results.
Judgement compare_with(const msconv::Graph& graph, std::span<const msconv::Tensor> expected_results,
                       std::span<const std::optional<msconv::Tensor>> actual, const msref::Numerics& numerics,
                       const ClassicTolerance& classic = {});

bool has_narrow_floats(const msconv::Graph& graph);  // Of 16 bits.

// As judge(). A deep model is then undecided, so for each such result a finding says whether its errors look too large
// for rounding.
Judgement judge_final_results(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                              std::span<const std::optional<msconv::Tensor>> actual, const msref::Numerics& numerics,
                              const ClassicTolerance& classic = {});

}  // namespace msverify
