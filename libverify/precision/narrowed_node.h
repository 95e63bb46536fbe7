#pragma once

#include <optional>
#include <span>
#include <vector>

#include "libref/numerics.h"
#include "libverify/nodes/pieces.h"

namespace msverify::precision {

using Tensors = std::vector<msconv::Tensor>;

// One node's steps, as they are and with every step in a narrow type. An expansion's own widening is undone, since
// nothing promises that a chip's kernel has it. Float64 stays, and so does a node with complex numbers.
//
// Inputs may be held in any float type. Results are in the order of msconv::results_of(steps()).
class NarrowedNode {
 public:
  // `inputs` are the piece's, since some decide the steps. Throws InvalidGraph or Error.
  NarrowedNode(const msconv::LoadedGraph& whole, const GraphPiece& piece, std::span<const msconv::Tensor> inputs,
               msconv::DType narrow, const msref::Numerics& numerics);

  // Primitives in their declared types. Constants are as the file or the expansion wrote them, before any rounding.
  const msconv::Graph& steps() const { return steps_; }

  bool is_narrowed() const { return is_narrowed_; }  // False if it has no value to narrow.
  bool is_narrowed(msconv::ValueId value) const { return is_narrow_[value]; }

  Tensors exact(std::span<const msconv::Tensor> inputs) const;

  // Empty if rounding has made an index illegal. If not `as_chip`, IEEE 754 decides an overflow whatever the chip.
  std::optional<Tensors> narrowed(std::span<const msconv::Tensor> inputs, bool as_chip = true) const;

  // The largest scaled_error() of a result that is not fake, with masks allowed.
  double error(const Tensors& exact, const std::optional<Tensors>& actual) const;

 private:
  msconv::DType narrow_;
  const msref::Numerics& numerics_;
  msconv::Graph steps_;
  std::vector<bool> is_wide_step_;
  std::vector<bool> is_narrow_;
  bool is_narrowed_ = false;
};

}  // namespace msverify::precision
