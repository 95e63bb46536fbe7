// Primitives that rearrange, repeat, drop or store elements, whatever their values.
#include <algorithm>

#include "libconvert/ops/geometry.h"
#include "libconvert/ops/operands.h"

namespace msconv {
namespace {

using namespace operands;

const Rule kReshapeTarget{"reshape.shape", Basis::Format,
                          "Reshape's shape holds sizes of 0 or more, and at most one -1."};
const Rule kReshapeCount{"reshape.count", Basis::Mathematics, "Reshape keeps the number of elements."};
const Rule kReshapeAssumed{"reshape.dynamic.assumed", Basis::Format,
                           "Of several unknown sizes in Reshape's result, all but the last are taken from the input."};
const Rule kBroadcastTarget{"broadcast-to.shape", Basis::Format,
                            "BroadcastTo's shape holds sizes of 0 or more, or -1 for an axis that the input has."};
const Rule kConcatShapes{"concat.shapes", Basis::Mathematics, "Concat's operands differ only along its axis."};
const Rule kSplitCount{"split.count", Basis::Format, "Split has from 1 to 65,536 results."};
const Rule kSplitTotal{"split.total", Basis::Mathematics, "Split's results cover its axis exactly."};
const Rule kSliceIndex{"slice.index.out-of-range", Basis::Mathematics,
                       "An axis that StridedSlice drops holds the index that it takes."};
const Rule kPadWidths{"pad-akg.widths", Basis::Format,
                      "head and tail of PadAkg and UnPadAkg have a width of 0 or more for each axis."};
const Rule kUnpadLength{"pad-akg.too-short", Basis::Mathematics, "UnPadAkg drops no more than an axis holds."};
const Rule kTransDataLayouts{"trans-data.layouts", Basis::Format,
                             "TransData goes from a plain layout to FRACTAL_NZ, or back."};
const Rule kTransDataCrop{"trans-data.crop", Basis::Mathematics, "TransData crops only the padding of the last tiles."};
const Rule kAssignTarget{"assign.target", Basis::Format, "An assignment overwrites an input of the graph."};

constexpr int64_t kUnknown = -1;
constexpr int64_t kMostSplitResults = 65536;

void add_moved(Call& call, Shape shape) {
  const TensorType& input = call.input(0);
  call.add_result({input.dtype, std::move(shape), stated_layout(call, input.layout)});
}

// A file does not say how several unknown sizes share the elements. The usual reshape keeps the leading axes.
void assume_leading_sizes(Call& call, Shape& target) {
  const Shape& input = call.input(0).shape;
  auto open = std::count(target.begin(), target.end(), Dim(kUnknown));
  const bool only_adds_ones =
      target.size() - static_cast<size_t>(std::count(target.begin(), target.end(), Dim(1))) == input.size();
  size_t axis = 0;
  for (Dim& size : target) {
    if (only_adds_ones && size == 1) continue;
    if (size == kUnknown && open > 1) {
      insist(call, axis < input.size(), kReshapeTarget,
             "the result {} has more unknown sizes than follow from the input {}; state all but one", target, input);
      size = input[axis];
      --open;
    }
    ++axis;
  }
  call.warn(kReshapeAssumed,
            message(call, "the result has several unknown sizes; {} is taken to become {}", input, target));
}

// Holds at most one -1.
Shape reshape_target(Call& call) {
  const auto has_one_unknown_at_most = [](const Shape& shape) {
    return std::count(shape.begin(), shape.end(), Dim(kUnknown)) <= 1;
  };
  if (call.attrs().has("shape")) {
    const Sizes listed = call.attrs().integers("shape");
    Shape target = shape_of(listed);
    // A dynamic kernel writes -1 for every size that it does not know.
    const bool is_dynamic = call.declared(0) != nullptr && !is_static(call.declared(0)->shape);
    insist(call,
           (is_dynamic || has_one_unknown_at_most(target)) &&
               std::all_of(listed.begin(), listed.end(), [](int64_t size) { return size >= kUnknown; }),
           kReshapeTarget, "shape is {}; sizes must be 0 or more, and one may be -1", listed);
    if (has_one_unknown_at_most(target)) return target;
  }
  Shape target = stated_result(call, "shape is missing").shape;
  if (element_count(target) == element_count(call.input(0).shape)) return target;
  std::replace_if(target.begin(), target.end(), [](const Dim& size) { return !size.is_static(); }, kUnknown);
  if (!has_one_unknown_at_most(target)) assume_leading_sizes(call, target);
  return target;
}

void infer_reshape(Call& call) {
  const TensorType& input = call.input(0);
  const Dim count = element_count(input.shape);
  Shape target = reshape_target(call);
  const auto open = std::find(target.begin(), target.end(), Dim(kUnknown));
  if (open == target.end()) {
    const Dim wanted = element_count(target);
    expect(call, equal(count, wanted), kReshapeCount, "{} has {} elements; to become {} it must have {}", input.shape,
           count, target, wanted);
  } else {
    const Dim others = element_count(target) * kUnknown;
    insist(call, others != 0, kReshapeTarget, "shape is {}; beside a -1 the sizes must be 1 or more", target);
    expect(call, multiple_of(count, others), kReshapeCount,
           "{} has {} elements; to become {} it must have a multiple of {}", input.shape, count, target, others);
    *open = floor_div(count, others);
  }
  call.add_result({input.dtype, result_shape(call, std::move(target)),
                   stated_layout(call, call.attrs().text("format", kDefaultLayout))});
}

void infer_broadcast_to(Call& call) {
  const Shape& input = call.input(0).shape;
  const TensorType* declared = call.declared(0);
  Shape target = call.attrs().has("shape") ? shape_of(call.attrs().integers("shape"))
                                           : stated_result(call, "shape is missing").shape;
  for (size_t back = 1; back <= target.size(); ++back) {
    Dim& size = target[target.size() - back];
    if (size.is_static() && size.size() >= 0) continue;
    const bool is_in_input = back <= input.size();
    const bool is_declared = declared != nullptr && declared->shape.size() == target.size();
    insist(call, !size.is_static() || (size == kUnknown && (is_in_input || is_declared)), kBroadcastTarget,
           "shape is {}; sizes must be 0 or more, or -1 for an axis of {}", target, input);
    const bool keeps_input = is_in_input && (input[input.size() - back] != 1 || !is_declared);
    size = keeps_input ? input[input.size() - back] : declared->shape[target.size() - back];
  }
  expect_broadcasts_to(call, input, target);
  add_moved(call, result_shape(call, std::move(target)));
}

void infer_identity(Call& call) { add_moved(call, call.input(0).shape); }

void infer_transpose(Call& call) {
  const Shape& input = call.input(0).shape;
  Shape shape;
  for (const size_t axis : permutation(call.attrs(), input.size())) shape.push_back(input[axis]);
  add_moved(call, std::move(shape));
}

void infer_tile(Call& call) {
  const Shape& input = call.input(0).shape;
  Shape shape = shape_of(tile_multiples(call.attrs(), input.size()));
  const size_t added = shape.size() - input.size();
  for (size_t axis = 0; axis < input.size(); ++axis) shape[added + axis] = shape[added + axis] * input[axis];
  add_moved(call, std::move(shape));
}

void infer_concat(Call& call) {
  shared_type(call, kAnyType, 0, call.input_count());
  Shape shape = call.input(0).shape;
  const size_t axis = single_axis(call.attrs(), shape.size());
  for (size_t i = 1; i < call.input_count(); ++i) {
    insist_on_rank(call, i, shape.size(), shape.size());
    const Shape& next = call.input(i).shape;
    const Dim total = shape[axis] + next[axis];
    shape[axis] = next[axis];
    expect_shape(call, next, shape, kConcatShapes, "input " + std::to_string(i));
    std::transform(shape.begin(), shape.end(), next.begin(), shape.begin(), better_known);
    shape[axis] = total;
  }
  add_moved(call, std::move(shape));
}

void infer_split(Call& call) {
  const Attrs& attrs = call.attrs();
  const size_t implied = attrs.has("size_splits") ? attrs.integers("size_splits").size() : call.node().outputs.size();
  const int64_t count = attrs.integer("output_num", attrs.integer("num_split", static_cast<int64_t>(implied)));
  insist(call, count >= 1 && count <= kMostSplitResults, kSplitCount, "output_num is {}; it must be from 1 to {}",
         count, kMostSplitResults);

  Shape shape = call.input(0).shape;
  const size_t axis = single_axis(attrs, shape.size());
  const Dim length = shape[axis];
  const Shape sizes = split_sizes(attrs, length, static_cast<size_t>(count));
  if (attrs.has("size_splits")) {
    Dim total = 0;
    for (const Dim& size : sizes) {
      expect(call, at_most(0, size), kSplitTotal, "the size left for -1 is {}; it must be 0 or more", size);
      total = total + size;
    }
    expect(call, equal(total, length), kSplitTotal, "the sizes {} add up to {}; they must add up to {}", sizes, total,
           length);
  } else {
    expect(call, multiple_of(length, count), kSplitTotal, "axis {} has {} elements; it must have a multiple of {}",
           axis, length, count);
  }
  for (const Dim& size : sizes) {
    shape[axis] = size;
    add_moved(call, shape);
  }
}

void infer_strided_slice(Call& call) {
  SlicePlan plan = plan_slice(call.attrs(), call.input(0).shape);
  for (const Claim& claim : plan.indices_in_range) {
    expect(call, claim, kSliceIndex, "an axis that is dropped has {} elements; for its index it must have {} or more",
           claim.right, claim.left);
  }
  add_moved(call, result_shape(call, std::move(plan.result)));
}

Sizes pad_widths(const Call& call, std::string_view name) {
  Sizes widths = call.attrs().integers(name);
  const size_t rank = call.input(0).shape.size();
  insist(call,
         widths.size() == rank && std::all_of(widths.begin(), widths.end(), [](int64_t width) { return width >= 0; }),
         kPadWidths, "{} is {}; it must have {} widths of 0 or more", name, widths, rank);
  return widths;
}

void infer_pad(Call& call) {
  const Sizes head = pad_widths(call, "head");
  const Sizes tail = pad_widths(call, "tail");
  call.attrs().number("pad_val", 0);  // Throws if it is no number.
  Shape shape = call.input(0).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] + head[axis] + tail[axis];
  add_moved(call, std::move(shape));
}

void infer_unpad(Call& call) {
  const Sizes tail = pad_widths(call, "tail");
  Shape shape = call.input(0).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    expect(call, at_most(tail[axis], shape[axis]), kUnpadLength, "tail[{}] is {}; it must be at most {}", axis,
           tail[axis], shape[axis]);
    shape[axis] = shape[axis] - tail[axis];
  }
  add_moved(call, std::move(shape));
}

bool is_plain(std::string_view layout) {
  return layout == kDefaultLayout || layout == "NCHW" || layout == "NHWC" || layout == "ND";
}

// The tiles do not record how much of them is padding, so the file has to.
Shape cropped(Call& call, Shape padded) {
  Shape stated = padded;
  if (call.declared(0) != nullptr) {
    stated = call.declared(0)->shape;
  } else if (call.attrs().has("output_shape")) {
    stated = shape_of(call.attrs().integers("output_shape"));
  }
  if (stated.size() != padded.size()) return padded;
  for (size_t axis = padded.size() - 2; axis < padded.size(); ++axis) {
    const Dim& size = stated[axis];
    if (!size.is_static()) continue;
    expect(call, equal(ceil_div(max(size, 0), kFractalSide) * kFractalSide, padded[axis]), kTransDataCrop,
           "axis {} of the result has {} elements; it must have from {} to {}", axis, size,
           padded[axis] - (kFractalSide - 1), padded[axis]);
    padded[axis] = max(size, 0);
  }
  return padded;
}

void infer_trans_data(Call& call) {
  const TensorType& input = call.input(0);
  const std::string from = call.attrs().text("src_format");
  const std::string to = call.attrs().text("dst_format");
  insist(call, (is_plain(from) && to == kFractalNz) || (from == kFractalNz && is_plain(to)), kTransDataLayouts,
         "src_format is {} and dst_format is {}; one must be FRACTAL_NZ and the other DefaultFormat, ND, NCHW or NHWC",
         from, to);
  if (to == kFractalNz) {
    insist_on_rank(call, 0, 2, Arity::kAny);
    call.add_result({input.dtype, tiled_shape(input.shape), to});
  } else {
    call.add_result({input.dtype, cropped(call, untiled_shape(call, input.shape)), to});
  }
}

void infer_assignment(Call& call, TensorType result) {
  expect(call, call.is_graph_input(0), kAssignTarget,
         "input 0 is a constant or another operator's result; it must be an input of the graph");
  expect_same_type(call, 1, 0);
  const Shape& target = call.input(0).shape;
  const Shape& source = call.input(1).shape;
  if (element_count(source) != element_count(target)) expect_broadcasts_to(call, source, target);
  call.add_result(std::move(result));
}

void infer_assign(Call& call) {
  TensorType result = call.input(0);
  const TensorType& source = call.input(1);
  if (call.declared(0) != nullptr && call.declared(0)->shape == source.shape) result.shape = source.shape;
  if (result.layout == kDefaultLayout) result.layout = source.layout;
  infer_assignment(call, std::move(result));
}

void infer_inplace_assign(Call& call) {
  call.attrs().flag("fake_output", false);  // Throws if it is no bool.
  infer_assignment(call, call.input(2));
}

const OpFamily kMovement{
    "movement",
    {
        primitive("Reshape", 1, infer_reshape, "The same elements in the same order, under another shape.",
                  {{1, "shape"}}),
        primitive("EquivFormat", 1, infer_identity, "The input, under another layout's name."),
        primitive("BroadcastTo", 1, infer_broadcast_to, "Stretches axes of size 1 to the shape.", {{1, "shape"}}),
        primitive("Transpose", 1, infer_transpose, "Axis i of the result is axis perm[i] of the input.", {{1, "perm"}}),
        primitive("Tile", 1, infer_tile, "Repeats the input along each axis.", {{1, "multiples"}}),
        primitive("Concat", {1, Arity::kAny}, infer_concat, "Joins the operands along the axis."),
        primitive("Split", 1, infer_split, "Cuts the axis into size_splits, or into equal parts.",
                  {{1, "axis"}, {2, "output_num"}}),
        primitive("StridedSlice", 1, infer_strided_slice, "A slice as NumPy takes it, written as lists and masks.",
                  {{1, "begin"}, {2, "end"}, {3, "strides"}}),
        primitive("PadAkg", 1, infer_pad, "Adds pad_val before and after each axis."),
        primitive("UnPadAkg", 1, infer_unpad, "Drops trailing elements of each axis."),
        primitive("TransData", 1, infer_trans_data, "Tiles the last two axes to FRACTAL_NZ, or back."),
    }};

const OpFamily kAssignment{
    "assignment",
    {
        primitive("Assign", 2, infer_assign, "Stores b in the graph input a. As an output, its result is fake."),
        primitive("InplaceAssign", 3, infer_inplace_assign, "Stores b in the graph input a, and gives c."),
    }};

}  // namespace
}  // namespace msconv
