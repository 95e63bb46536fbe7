#pragma once

#include <cstdint>
#include <string>

namespace msref {

// A row-major matrix product: [rows, depth] times [depth, columns], where either operand may be stored transposed.
struct ProductShape {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool transposes_a;
  bool transposes_b;
};

// The distance between the stored rows of a block. From 32 on it is an odd number of cache lines of floats, so that
// every row is aligned and a column does not crowd into a few sets of the cache.
inline int64_t padded_pitch(int64_t width) { return width < 32 ? width : ((width + 15) / 16 | 1) * 16; }

// Opens OpenBLAS, unless it is open. Call it before any thread multiplies. Throws Error.
void open_blas();

// Its release, and the kernels that it chose for this CPU. Throws as open_blas() does.
std::string describe_blas();

// Adds a b to c, or replaces c by it, on the calling thread. Stored rows that run along the depth lie back to back, and
// all others a padded_pitch() apart.
void multiply_add(const ProductShape& shape, const double* a, const double* b, double* c, bool replaces = false);
void multiply_add(const ProductShape& shape, const float* a, const float* b, float* c, bool replaces = false);

}  // namespace msref
