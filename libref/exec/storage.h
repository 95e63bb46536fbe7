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

  // What readers may rely on.
  bool is_ordinary = false;  // No element is special.
  bool is_exact = false;

 private:
  msconv::Tensor memory_;
  Balls balls_;
};

// The tile may point into `buffer`. A later region is expected `ahead` elements further on.
Tile load(const msconv::Tensor& tensor, const Region& region, TileBuffer& buffer, int64_t ahead = 0);
Tile load(const BallArray& array, DType dtype, const Region& region, TileBuffer& buffer);

// Looks for special elements among balls of this type.
Tile tile_of(Balls balls, size_t size, DType dtype);

bool has_radii(const Tile& tile);  // Other than 0.

// Rounds the midpoints to the tensor's type.
void store(const Tile& tile, msconv::Tensor& tensor, int64_t offset);

}  // namespace msref
