// Tensors of random numbers. Each element depends on its stream and its position alone.
#pragma once

#include <cstdint>
#include <vector>

#include "libconvert/tensor/tensor.h"

namespace msverify {

struct Stream {
  uint64_t seed = 0;
  uint64_t input = 0;    // The input's position.
  uint64_t attempt = 0;  // Tells apart several draws for one input.
};

// A bell is cut off at this many standard deviations, so that every value has a known bound.
inline constexpr double kBellWidth = 4;

// One piece of a distribution. Integer types take the floor, so 0 to 3 gives 0, 1 and 2.
struct Piece {
  enum class Form {
    Flat,      // Uniform; a single value, NaN and infinities included, if both ends are the same.
    HalfBell,  // One side of a normal distribution, with its peak at `from` and its cut at `to`.
  };
  Form form = Form::Flat;
  double from = 0;
  double to = 0;
  double weight = 1;  // Relative to the other pieces; shares are rounded to multiples of 1/1024.
};

using Distribution = std::vector<Piece>;

// Where a sparse tensor has values: at one random place in every `period` elements, and at the first and last term of
// every sum. Tensors of one seed, size and period have the same random places.
struct Sparsity {
  struct Axis {
    int64_t stride;
    int64_t size;
  };
  int64_t period = 1;        // 1 is dense.
  std::vector<Axis> summed;  // By rising stride. With none, the whole tensor is one sum.

  bool is_dense() const { return period <= 1; }
};

// The parts of a complex number are drawn apart. Values beyond an integer type are clamped to it.
msconv::Tensor draw(msconv::DType dtype, const msconv::Sizes& shape, const Distribution& distribution,
                    const Stream& stream, const Sparsity& sparsity = {});

// Uniform integers from 0 to limits[i % limits.size()] - 1 at position i.
msconv::Tensor draw_indices(msconv::DType dtype, const msconv::Sizes& shape, const std::vector<int64_t>& limits,
                            const Stream& stream);

}  // namespace msverify
