// The vector loops, for the best instruction set that the CPU has.
//
// They are right for ordinary numbers. Where one cannot bound a result, it leaves a special one, and the caller's
// scalar rule, which is the definition, takes over for that element.
#pragma once

#include "libref/ball/ball.h"
#include "libref/ball/partials.h"
#include "libref/ball/rounding.h"

namespace msref::vector {

enum class Rule {
  None,
  Copy,
  Neg,
  Abs,
  Add,
  Sub,
  Mul,
  Square,
  Div,
  Reciprocal,
  Sqrt,
  Rsqrt,
  Exp,
  Log,
  Tanh,
  Erf,
  Pow,
  Maximum,
  Minimum,
  Greater,
  GreaterEqual,
  Equal,
  NotEqual,
  Never,
  And,
  Or,
  Not,
  Select,
};

// Returns whether a result may be special. `out` is padded, and may be the first operand.
bool map(Rule rule, const Tile* operands, const Rounding& rounding, Balls out);

bool has_special(const Tile& tile, double limit);

// Widens floats or bools into padded `out`. Returns whether one may be NaN or infinite. Meanwhile it asks for the
// elements `ahead` further on, which must exist: a tile is too short for the hardware to run ahead of it.
bool widen(DType type, const void* elements, size_t count, double* out, size_t ahead = 0);

void fill(double value, size_t count, double* out);  // `out` is padded.

// Rounds to float16 or float32. Returns false, having done nothing, for a type that it has no loop for.
bool narrow(DType type, const double* values, size_t count, void* elements);

// These take tiles without special elements. A row has one term for each of the first `width` reductions.
void sum_runs(const Tile& tile, Runs runs, Partials& partials);
void sum_rows(const Tile& tile, size_t width, Partials& partials);
void max_runs(const Tile& tile, double sign, Runs runs, Partials& partials);
void max_rows(const Tile& tile, double sign, size_t width, Partials& partials);

// The sums before their last rounding. They hold only if it returns true: all is finite and far from overflow.
bool bound_sums(const Partials& partials, size_t count, SumLimits limits, Balls out);

// Rows of floats as a tensor holds them, which are summed without becoming tiles.
struct StoredRows {
  DType type;
  const std::byte* first;
  size_t count;
  size_t width;
  size_t pitch;
};

// A NaN or an infinity among the terms leaves a magnitude that is not finite, and the other fields meaningless.
void sum_each_row(const StoredRows& rows, size_t first, Partials& partials);
void sum_each_column(const StoredRows& rows, Partials& partials);  // The width is a multiple of kPadding.

}  // namespace msref::vector
