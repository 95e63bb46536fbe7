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

// A row of sums of products. The arrays are padded, and the bias is exact.
struct ProductRow {
  size_t size;
  const double* value;
  const float* narrow_magnitude;
  double magnitude_scale;
  const double* wide_magnitude;  // Null if there is none, and no spread.
  const double* spread;
  const Partials& columns;  // Of the right operand's lines.
  Partial row;              // Of the left one's.
  const double* bias;
  SumLimits accumulator;
  double underflow;
  double greatest_result;
};

// Bounds the error of adding the products and the bias in any order, and leaves the bias out of the midpoints. Returns
// whether all is finite and far from overflow; the results hold only then.
bool bound_products(const ProductRow& row, Balls out);

}  // namespace msref::vector
