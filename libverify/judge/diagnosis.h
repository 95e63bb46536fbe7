// Which node is behind what the judge saw.
#pragma once

#include <span>
#include <vector>

#include "libref/evaluation.h"
#include "libverify/judge/judge.h"

namespace msverify {

// A step of an expansion goes by the name of its composite.
NodeRef node_ref(const msconv::Graph& graph, size_t node);

// Call it after the evaluation has run.
std::vector<Finding> findings_of(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                                 const msref::Evaluation& evaluation);

// Names the node that made each undecided result so. This runs the reference once more, watching every node before it.
void explain_undecided(const msconv::Graph& graph, const msref::Evaluation& evaluation,
                       std::span<ResultJudgement> results);

// Gives the first failing results of what judge() made of these arguments a survey of their errors. Each takes another
// run of the reference, so only a judgement that is to be reported should have this.
void survey_failures(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                     std::span<const std::optional<msconv::Tensor>> actual, const msref::Numerics& numerics,
                     const ClassicTolerance& classic, Judgement& judgement);

}  // namespace msverify
