// A matrix product of blocks that lie in the cache. OpenBLAS packs both operands first, at an eighth of the time.
#pragma once

#include <cstdint>

namespace msref::vector {

template <typename T>
struct BlockProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const T* a;
  int64_t a_row_step;
  int64_t a_depth_step;
  const T* b;
  T* c;
  int64_t pitch;  // Of the rows of b and c: a multiple of 16. What lies past `columns` is read, and in c overwritten.
  bool replaces;  // Or else it adds to c.
};

// Whether these are the faster way. They were measured so on AVX2, and have as many sums as suit its registers.
bool multiplies_well();

void multiply_add(const BlockProduct<double>& product);
void multiply_add(const BlockProduct<float>& product);

}  // namespace msref::vector
