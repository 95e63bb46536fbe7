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

// Opens OpenBLAS, unless it is open. Call it before any thread multiplies. Throws Error.
void open_blas();

// Its release, and the kernels that it chose for this CPU. Throws as open_blas() does.
std::string describe_blas();

// Adds a b to c, or replaces c by it, on the calling thread.
void multiply_add(const ProductShape& shape, const double* a, const double* b, double* c, bool replaces = false);
void multiply_add(const ProductShape& shape, const float* a, const float* b, float* c, bool replaces = false);

}  // namespace msref
