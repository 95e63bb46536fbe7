// The primitives to which every pooling layer, MindSpore primitive and GE operator expands.
#include "libconvert/ops/operands.h"
#include "libconvert/ops/pooling/request.h"

namespace msconv::pooling {
namespace {

using namespace operands;

const Rule kOperands{"pool.operand.shape", Basis::Mathematics,
                     "Maxima, gradients and indices have the shapes that the windows give."};
const Rule kSampled{"pool.samples.count", Basis::Format,
                    "Fractional windows, and no others, take samples; only a maximum or its index has such windows."};
const Rule kMasked{"pool.mask.layout", Basis::Format,
                   "A bit mask describes windows that slide over H and W of an NC1HWC0 tensor with C0 = 16."};
const Rule kPlane{"pool.plane.malformed", Basis::Format,
                  "A scatter or gather names neighbouring axes of its operand, and sizes that are not negative."};

void add_result(Call& call, DType dtype, Shape shape) {
  call.add_result({dtype, std::move(shape), stated_layout(call, call.input(0).layout)});
}

Windows windows_over(Call& call, const Shape& shape, bool has_samples = false) {
  Windows windows = windows_of(call.attrs(), shape.size());
  insist(call, has_samples == (windows.placement == Placement::Fractional), kSampled,
         "there are {}samples; fractional windows, and no others, take them", has_samples ? "" : "no ");
  windows.expect_fit(call, shape);
  if (has_samples) {
    expect_samples(call, windows, shape);
    sample_order(call.attrs(), windows.axes.size());
  }
  return windows;
}

// For a primitive that has only the pooled tensor: its shape with the plane of the attribute `plane`.
Shape unpooled(const Call& call, const Shape& pooled) {
  const Sizes plane = call.attrs().integers("plane");
  const int64_t first = call.attrs().integer("first_axis");
  bool is_sound = first >= 0 && static_cast<size_t>(first) + plane.size() <= pooled.size();
  for (const int64_t size : plane) is_sound &= size >= 0;
  insist(call, is_sound, kPlane, "the plane is {} from axis {} on; it must be sizes within rank {}", plane, first,
         pooled.size());
  return Windows{.first_axis = static_cast<size_t>(first)}.with_plane(pooled, shape_of(plane));
}

Windows windows_over_plane(Call& call, const Shape& shape) {
  Windows windows = windows_over(call, shape);
  const size_t count = call.attrs().integers("plane").size();
  insist(call, count == windows.axes.size(), kPlane, "the plane has {} sizes; it must have {}, like the window", count,
         windows.axes.size());
  return windows;
}

void insist_on_blocks(const Call& call, const Windows& windows, const Shape& shape) {
  const bool slides = windows.placement == Placement::Sliding || windows.placement == Placement::Same;
  insist(call,
         slides && shape.size() == 5 && shape[4] == kMaskLanes && windows.first_axis == 2 && windows.axes.size() == 2,
         kMasked, "the tensor is {}; it must be [N,C1,H,W,16], with windows that slide over H and W", shape);
}

Shape pooled_input(Call& call, const TypeSet& allowed) {
  expect_type(call, 0, allowed);
  const Shape& shape = call.input(0).shape;
  return windows_over(call, shape, call.input_count() == 2).pooled(shape);
}

void infer_max(Call& call) { add_result(call, call.input(0).dtype, pooled_input(call, kReals)); }
void infer_mean(Call& call) { add_result(call, call.input(0).dtype, pooled_input(call, kFloats)); }

void infer_argmax(Call& call) {
  const Shape pooled = pooled_input(call, kReals);
  insist(call, !call.attrs().flag("counts_in_sample", false) || call.attrs().integer("first_axis") > 0, kPlane,
         "axis 0 is pooled, so it cannot number the samples");
  add_result(call, index_type(call, "index_type"), pooled);
}

void infer_find(Call& call) {
  shared_type(call, kReals, 0, 2);
  call.attrs().flag("compares");
  const Shape pooled = windows_over(call, call.input(0).shape).pooled(call.input(0).shape);
  expect_shape(call, call.input(1).shape, pooled, kOperands, "the tensor of maxima");
  add_result(call, DType::Int64, pooled);
}

void infer_mask(Call& call) {
  const Shape pooled = pooled_input(call, kReals);
  const Windows windows = windows_of(call.attrs(), pooled.size());
  insist_on_blocks(call, windows, call.input(0).shape);
  add_result(call, DType::UInt16, mask_shape(windows, pooled, call.attrs().flag("has_spare_block", true)));
}

void infer_unmask(Call& call) {
  expect_type(call, 0, {"uint16", [](DType type) { return type == DType::UInt16; }});
  insist_on_rank(call, 0, 5, 5);
  const Shape& mask = call.input(0).shape;
  const Shape shape = unpooled(call, {mask[0], mask[1], 0, 0, kMaskLanes});
  const Windows windows = windows_over_plane(call, shape);
  insist_on_blocks(call, windows, shape);
  const Shape pooled = windows.pooled(shape);
  expect_shape(call, mask, mask_shape(windows, pooled, mask[4] != 1), kOperands, "the mask");
  add_result(call, DType::Int64, pooled);
}

void infer_spread(Call& call) {
  expect_type(call, 0, kFloats);
  call.attrs().number("scale", 1);
  const Shape shape = unpooled(call, call.input(0).shape);
  expect_shape(call, call.input(0).shape, windows_over_plane(call, shape).pooled(shape), kOperands, "the input");
  add_result(call, call.input(0).dtype, shape);
}

void infer_scatter(Call& call) {
  expect_type(call, 0, kReals);
  expect_type(call, 1, kIndexTypes);
  call.attrs().flag("adds");
  expect_shape(call, call.input(1).shape, call.input(0).shape, kOperands, "the tensor of indices");
  add_result(call, call.input(0).dtype, unpooled(call, call.input(0).shape));
}

void infer_gather(Call& call) {
  expect_type(call, 0, kReals);
  expect_type(call, 1, kIndexTypes);
  expect_shape(call, call.input(0).shape, unpooled(call, call.input(1).shape), kOperands, "the data");
  add_result(call, call.input(0).dtype, call.input(1).shape);
}

void infer_unspecified(Call& call) {
  const TensorType& result = stated_result(call, "the contents are unspecified");
  insist(call, !is_complex(result.dtype), kOperands, "the result is {}; it must be real", result.dtype);
  call.add_result(result);
}

const OpFamily kPrimitives{
    "pooling",
    {
        primitive("PoolMax", {1, 2}, infer_max, "The maximum of each window. NaN wins, and padding never does."),
        primitive("PoolArgmax", {1, 2}, infer_argmax,
                  "The position of each window's first maximum or last NaN, within its plane or its sample."),
        primitive("PoolMean", 1, infer_mean,
                  "The sum of each window over its count of cells, or over a given divisor."),
        primitive("PoolFind", 2, infer_find,
                  "The position in its plane of each window's maximum, or of the first cell that equals a given one."),
        primitive("PoolMask", 1, infer_mask, "The positions of the maxima of an NC1HWC0 tensor, as a bit mask."),
        primitive("PoolUnmask", 1, infer_unmask, "The positions that a bit mask names; -1 where it names none."),
        primitive("PoolSpread", 1, infer_spread, "The gradient of PoolMean, times a scale."),
        primitive("PoolScatter", 2, infer_scatter, "Stores or adds values at positions in planes of zeros."),
        primitive("PoolGather", 2, infer_gather, "Reads each plane at given positions; -1 gives 0."),
        primitive("Unspecified", 1, infer_unspecified,
                  "A result whose contents are private to a device. It is never judged."),
    }};

}  // namespace
}  // namespace msconv::pooling
