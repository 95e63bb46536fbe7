// The ways to pad a tensor, as steps that only move elements. The caller has checked the widths.
#pragma once

#include <cstdint>
#include <vector>

#include "libconvert/ops/builder.h"

namespace msconv::layers {

// A negative width crops.
struct AxisPad {
  int64_t before = 0;
  int64_t after = 0;
};
using Pads = std::vector<AxisPad>;  // One for each axis, from the first.

enum class Border {
  Reflect,    // Mirrors about the outermost element.
  Symmetric,  // Mirrors, and repeats the outermost element.
  Edge,       // Repeats the outermost element.
  Wrap,       // Continues with the other end.
};

Expr pad_with_number(Expr x, const Pads& pads, double fill);
Expr pad_with_tensor(Expr x, const Pads& pads, Expr fill);  // `fill` has one element.

// mask * padded + (1 - mask) * fill, where the mask is 1 on the data. So a fill that is not finite makes the data NaN.
Expr pad_by_mask(Expr x, const Pads& pads, Expr fill);

// Wrap continues what the crops have left. The others take their border from the whole axis.
Expr pad_from_data(Expr x, const Pads& pads, Border border);

}  // namespace msconv::layers
