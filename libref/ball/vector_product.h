// The vector loops around a matrix product: what prepares its operands, and what bounds its results.
#pragma once

#include "libref/ball/ball.h"
#include "libref/ball/partials.h"

namespace msref::vector {

// Products of float32 magnitudes from here up do not underflow.
inline constexpr double kLeastNarrowSize = 0x1p-60;

// The least and the greatest magnitude among some numbers, zeros apart.
struct Extent {
  double least = kInfinity;
  double greatest = 0;
};

// Where a tile of an operand goes. Both arrays are padded.
struct FactorTile {
  double* mid;
  float* size;  // |mid| to nearest, but 0 or at least kLeastNarrowSize.
};

// These take an exact tile without special elements, of whole runs or rows as sum_runs() and sum_rows() do. Of the
// partials they add only to the count of terms and the fractions.
void copy_factor_runs(const Tile& tile, size_t length, size_t first, FactorTile out, Partials& lines, Extent& extent);
void copy_factor_rows(const Tile& tile, size_t width, FactorTile out, Partials& lines, Extent& extent);

// A row of sums of products of exact, finite operands, not all of them integers. The arrays are padded.
struct ProductRow {
  size_t size;
  const double* value;
  const float* magnitude;
  double magnitude_scale;
  double row_terms;
  const double* column_terms;
  const double* bias;
  double unit_roundoff;
  double underflow;
};

// Adds the bias, and bounds the error of adding in any order. Returns the greatest sum of magnitudes and error.
double bound_products(const ProductRow& row, Balls out);

}  // namespace msref::vector
