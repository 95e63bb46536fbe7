// Whole results of a graph that msconv::make_runnable has prepared, in the order of msconv::results_of.
#pragma once

#include <span>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libref/numerics.h"

namespace msref {

// The reference's midpoints, rounded once to the declared types.
std::vector<msconv::Tensor> run_reference(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                                          const Numerics& numerics);

// The same midpoints, unrounded: float64 or complex128 tensors, and integers and bools as they are. No radius is
// computed, so this suits a model of any depth. The arithmetic is IEEE 754's, with no chip's modes.
std::vector<msconv::Tensor> run_midpoints(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs);

// Rounds every step to its declared type, with the documented behaviour of a chip. This is no device.
std::vector<msconv::Tensor> run_emulation(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                                          const Numerics& numerics);

}  // namespace msref
