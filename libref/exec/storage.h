// Tiles from and to memory.
#pragma once

#include "libconvert/tensor/tensor.h"
#include "libref/ball/ball.h"
#include "libref/exec/region.h"

namespace msref {

// Midpoints and radii of a whole expression, or of a chunk of one.
class BallArray {
 public:
  BallArray() = default;
  explicit BallArray(int64_t size);

  Balls balls() const { return balls_; }

 private:
  msconv::Tensor memory_;
  Balls balls_;
};

// The tile may point into `buffer`.
Tile load(const msconv::Tensor& tensor, const Region& region, TileBuffer& buffer);
Tile load(const BallArray& array, DType dtype, const Region& region, TileBuffer& buffer);

// Asks for the elements `shift` further on. A tile is too short for the hardware to run ahead of it.
void prefetch(const msconv::Tensor& tensor, const Region& region, int64_t shift);

// Looks for special elements among balls of this type.
Tile tile_of(Balls balls, size_t size, DType dtype);

// Rounds the midpoints to the tensor's type.
void store(const Tile& tile, msconv::Tensor& tensor, int64_t offset);

}  // namespace msref
