// How the settings of primitives map onto axes. Shape inference and libref share these, so they cannot disagree.
#pragma once

#include <span>
#include <vector>

#include "libconvert/ir/graph.h"

namespace msconv {

// The side of a FRACTAL_NZ tile.
inline constexpr int64_t kFractalSide = 16;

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

struct SlicePlan {
  struct Axis {
    Dim begin;
    int64_t step;
    Dim count;
  };
  std::vector<Axis> axes;
  Shape result;
  std::vector<Claim> indices_in_range;  // For the axes of `shrink_axis_mask`.
};

// The same for sizes that may be dynamic, with the shape of the result.
SlicePlan plan_slice(const Attrs& attrs, const Shape& input);

// Result axis i is input axis [i].
std::vector<size_t> permutation(const Attrs& attrs, size_t rank);

// One for each axis of the result. Where there are more than `rank`, the input gains leading axes of size 1.
Sizes tile_multiples(const Attrs& attrs, size_t rank);

// The length of each result of Split along its `axis`.
Shape split_sizes(const Attrs& attrs, const Dim& length, size_t result_count);

// The attribute `axis`, normalised, where it names one axis: Concat, Split, Gather, CumSum and CumProd (default 0).
size_t single_axis(const Attrs& attrs, size_t rank);

// The axis that Argmax and Argmin search (default: the last).
size_t search_axis(const Attrs& attrs, size_t rank);

// Where OneHot's new axis stands in the result (default: last).
size_t one_hot_axis(const Attrs& attrs, size_t indices_rank);

struct Transposes {
  bool a;
  bool b;
};

// Of MatMul and BatchMatMul.
Transposes matmul_transposes(const Attrs& attrs);

// How a convolution's window moves along one axis.
struct ConvAxis {
  int64_t stride;
  int64_t dilation;
  int64_t pad_before;
  int64_t pad_after;
};

// The data is NHWC, and the weights are OHWI with I = C / groups.
struct ConvGeometry {
  ConvAxis height;
  ConvAxis width;
  int64_t groups;
};

ConvGeometry conv_geometry(const Attrs& attrs);

}  // namespace msconv
