#pragma once

#include <optional>

#include "libref/kernels/term.h"

namespace msref {

struct Product {
  Term a;                    // [batch, rows, depth], or [batch, depth, rows] if transposed.
  Term b;                    // [batch, depth, columns], or [batch, columns, depth].
  std::optional<Term> bias;  // [columns], or [batch, rows, 1] if it is by row.
  msconv::Transposes transposes{};
  DType result = DType::Float32;
  int fraction_bits = 23;  // What the device keeps of a float32 operand.
  bool has_bias_by_row = false;
};

// [batch, rows, columns]. The products may be added up in any order, in the profile's accumulator.
Term multiply(const Product& product);

}  // namespace msref
