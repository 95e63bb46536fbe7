// Composites that only reshape, fill, slice or pick.
#include <fmt/core.h>

#include <limits>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/preconditions.h"

namespace msconv {
namespace {

const Rule kSqueezeSize{"squeeze.size", Basis::Mathematics, "Squeeze drops only axes of size 1."};
const Rule kSliceBounds{"slice.bounds", Basis::Mathematics,
                        "Slice has a begin and a size for each axis, and they stay inside it."};
const Rule kFillShape{"fill.shape", Basis::Mathematics, "FillV2 takes sizes of 0 or more and a single value."};
const Rule kTooManyAxes{"expand-dims.count", Basis::Format, "ExpandDims adds at most 64 axes."};

constexpr size_t kMostAddedAxes = 64;

void identity(Builder& b) {
  const Expr x = b.input(0);
  expect_default_layouts(b);
  b.add_result(reshape(x, x.shape(), x.type().layout));
}

// A list of axes is applied one at a time.
void insert_axes(Builder& b, const Sizes& axes) {
  const Expr x = b.input(0);
  refuse_blocked_layout(x);
  b.require(axes.size() <= kMostAddedAxes, kTooManyAxes,
            fmt::format("axis lists {} axes; it may list up to {}", axes.size(), kMostAddedAxes));
  Shape shape = x.shape();
  // A kernel writes a scalar as [1].
  const TensorType* declared = b.call().declared(0);
  if (shape == Shape{1} && declared != nullptr && declared->shape.size() == axes.size()) shape.clear();
  for (const int64_t axis : axes) {
    shape.insert(shape.begin() + static_cast<ptrdiff_t>(normalise_axis(axis, shape.size() + 1)), 1);
  }
  b.add_result(reshape(x, shape));
}

void expand_dims(Builder& b) { insert_axes(b, b.attrs().integers("axis")); }
void unsqueeze(Builder& b) { insert_axes(b, b.attrs().integers(b.attrs().has("dim") ? "dim" : "axis")); }

void squeeze(Builder& b) {
  const Expr x = b.input(0);
  refuse_blocked_layout(x);
  const Shape shape = x.shape();
  Axes axes = reduced_axes(b.attrs(), shape.size());
  if (b.attrs().integers("axis", {}).empty())
    std::erase_if(axes, [&](size_t axis) { return b.size(shape[axis]) != 1; });
  for (const size_t axis : axes) {
    b.require(equal(shape[axis], 1), kSqueezeSize,
              fmt::format("axis {} has size {}; Squeeze drops only size 1", axis, shape[axis].to_string()));
  }
  b.add_result(reshape(x, without_axes(shape, axes)));
}

void fill_like(Builder& b, int value) {
  const TensorType like = b.input(0).type();
  const auto filled = [&](int part) {
    return broadcast_to(b.constant(part, part_type(like.dtype)), like.shape, like.layout);
  };
  b.add_result(is_complex(like.dtype) ? b.emit("Complex", {filled(value), filled(0)}) : filled(value));
}

void zeros_like(Builder& b) { fill_like(b, 0); }

void ones_like(Builder& b) {
  expect_default_layouts(b);
  fill_like(b, 1);
}

void fill(Builder& b) {
  const Expr value = b.input(0);
  const Sizes sizes = b.attrs().integers("shape");
  for (const int64_t size : sizes) {
    b.require(size >= 0, kFillShape, fmt::format("shape holds {}; sizes must be 0 or more", size));
  }
  require_shape(value, {1}, "the value");
  b.add_result(broadcast_to(value, shape_of(sizes)));
}

void slice(Builder& b) {
  const Expr x = b.input(0);
  const Shape shape = x.shape();
  const Sizes begin = b.attrs().integers("begin");
  const Sizes size = b.attrs().integers("size");
  b.require(
      begin.size() == shape.size() && size.size() == shape.size(), kSliceBounds,
      fmt::format("begin has {} entries and size has {}; each must have {}", begin.size(), size.size(), shape.size()));
  Sizes end;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string outside = fmt::format("on axis {}, begin is {} and size is {}; they must stay within 0 and {}",
                                            axis, begin[axis], size[axis], shape[axis].to_string());
    const bool takes_rest = size[axis] == -1;
    b.require(begin[axis] >= 0 && size[axis] >= -1, kSliceBounds, outside);
    const Dim stop = takes_rest ? shape[axis] : Dim(begin[axis]) + size[axis];
    b.require(takes_rest ? at_most(begin[axis], stop) : at_most(stop, shape[axis]), kSliceBounds, outside);
    expect_that(b, !takes_rest, fmt::format("size[{}] is -1; the expander needs the size itself", axis));
    end.push_back(stop.is_static() ? stop.size() : std::numeric_limits<int64_t>::max());
  }
  b.add_result(b.emit("StridedSlice", {x}, {{"begin", begin}, {"end", end}, {"strides", Sizes(end.size(), 1)}}));
}

void tile(Builder& b) {
  const Expr x = b.input(0);
  expect_default_layouts(b);
  const Sizes multiples = tile_multiples(b.attrs(), x.rank());
  Shape shape = x.shape();
  shape.insert(shape.begin(), multiples.size() - shape.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    expect_that(b, multiples[axis] == 1 || shape[axis] == 1,
                fmt::format("axis {} of size {} is repeated {} times; the expander repeats only axes of size 1", axis,
                            shape[axis].to_string(), multiples[axis]));
    shape[axis] = shape[axis] * multiples[axis];
  }
  b.add_result(broadcast_to(x, shape));
}

// AKG gathers by a flat list of indices only.
void gather(Builder& b) {
  const auto [x, indices] = b.inputs<2>();
  expect_same_layouts(b);
  expect_attrs(b, {"axis"});
  expect_dtype(indices, {DType::Int32});
  expect_that(b, b.attrs().integer("batch_dims", 0) == 0, "batch_dims is not 0, and the expander ignores it");
  const Attrs along{{"axis", static_cast<int64_t>(single_axis(b.attrs(), x.rank()))}};
  if (indices.rank() == 1) return b.add_result(b.emit("Gather", {x, indices}, along));
  const Expr flat = reshape(indices, {element_count(indices.shape())});
  b.add_result(reshape(b.emit("Gather", {x, flat}, along), b.call().declared(0)->shape));
}

const OpFamily kShape{
    "shape",
    {
        composite("Identity", 1, identity, "The input itself."),
        composite("ExpandDims", 1, expand_dims, "Inserts axes of size 1.", {{1, "axis"}}),
        composite("Unsqueeze", 1, unsqueeze, "Inserts an axis of size 1.", {{1, "axis"}}),
        composite("Squeeze", 1, squeeze, "Drops the axes listed, or else all of size 1.", {{1, "axis"}}),
        composite("ZerosLike", 1, zeros_like, "Zeros in the input's shape and type."),
        composite("OnesLike", 1, ones_like, "Ones in the input's shape and type."),
        composite("FillV2", 1, fill, "A value, repeated to the shape.", {{0, "shape"}}),
        composite("Slice", 1, slice, "The block of the given size at begin. A size of -1 takes the rest.",
                  {{1, "begin"}, {2, "size"}}),
    }};

const PrimitiveExpansion kTile{"Tile", tile};
const PrimitiveExpansion kGather{"Gather", gather};

}  // namespace
}  // namespace msconv
