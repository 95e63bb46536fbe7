// How the settings of primitives map onto axes. Shape inference and libref share these, so they cannot disagree.
#pragma once

#include <span>
#include <vector>

#include "libconvert/ir/graph.h"

namespace msconv {

// Counts a negative axis from the end. Throws RuleError if it is out of range.
size_t normalise_axis(int64_t axis, size_t rank);

// Sorted and distinct. An empty `axis` means all, or none with `skip_mode`.
std::vector<size_t> reduced_axes(const Attrs& attrs, size_t rank);

// The shape under which an elementwise operand broadcasts: its own, unless it is plain and meets a FRACTAL_NZ operand.
// Both have the same elements in the same order.
Shape broadcast_view(const TensorType& operand, bool meets_tiled);

struct AxisSlice {
  int64_t begin;
  int64_t step;
  int64_t count;
};

// What StridedSlice takes of each input axis, with all masks applied.
std::vector<AxisSlice> slice_per_axis(const Attrs& attrs, const Sizes& input);

}  // namespace msconv
