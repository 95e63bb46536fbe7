// The operators of MindSpore's models that compute sizes, or that move, cut, join, fill and pad tensors.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "libconvert/ops/contents.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/models/arguments.h"
#include "libconvert/ops/operands.h"
#include "libconvert/ops/permute.h"
#include "libconvert/ops/preconditions.h"

namespace msconv::models {
namespace {

constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();
constexpr int64_t kMostParts = 65536;

void same(Builder& b) { b.add_result(b.input(0)); }
void to_dtype(Builder& b) { b.add_result(in_dtype_setting(b.input(0))); }
void to_dtype_of(Builder& b) { b.add_result(cast(b.input(0), b.input(1).dtype())); }

// Sizes. A tuple of them is a vector, and one of them has rank 0.

void sizes_of_input(Builder& b) { b.add_result(b.emit("TensorShape", {b.input(0)})); }
void to_scalar(Builder& b) { b.add_result(reshape(b.input(0), {})); }

Expr picked(Expr x, size_t axis, int64_t index) {
  const Dim length = x.shape()[axis];
  const std::string outside = fmt::format("the index is {}; the axis has {} elements", index, length.to_string());
  require_setting(x.builder(), index < 0 ? at_most(Dim(0) - index, length) : at_most(Dim(index) + 1, length), outside);
  return reshape(sliced(x, axis, index, index == -1 ? kToTheEnd : index + 1), without_axes(x.shape(), {axis}));
}

void element(Builder& b) {
  require_rank_at_least(b.input(0), 1);
  b.add_result(picked(b.input(0), 0, b.attrs().integer("index")));
}

void vector_of(Builder& b) {
  if (b.input_count() == 0) return b.add_result(integers_constant(b, {}));
  DType dtype = DType::Int64;
  for (size_t i = 0; i < b.input_count(); ++i) dtype = std::max(dtype, b.input(i).dtype());
  std::vector<Expr> parts;
  parts.reserve(b.input_count());
  for (size_t i = 0; i < b.input_count(); ++i) parts.push_back(reshape(cast(b.input(i), dtype), {1}));
  b.add_result(b.emit("Concat", parts, {{"axis", 0}}));
}

// Shapes.

Expr reshaped(Expr x, Shape target) {
  Builder& b = x.builder();
  if (is_static(target)) return b.emit("Reshape", {x}, {{"shape", sizes_of(target)}});
  const Dim count = element_count(x.shape());
  const std::string misfit = fmt::format("{} cannot become {}", to_string(x.shape()), to_string(target));
  if (const auto open = std::find(target.begin(), target.end(), Dim(-1)); open != target.end()) {
    *open = 1;
    require_setting(b, at_most(1, element_count(target)), misfit);
    *open = floor_div(count, element_count(target));
  }
  for (const Dim& size : target) require_setting(b, at_most(0, size), misfit);
  require_setting(b, equal(count, element_count(target)), misfit);
  return reshape(x, target);
}

void view(Builder& b) { b.add_result(reshaped(b.input(0), sizes_setting(b, "shape"))); }
void view_as(Builder& b) { b.add_result(reshaped(b.input(0), b.input(1).shape())); }

Expr stretched(Expr x, Shape target) {
  Builder& b = x.builder();
  const Shape shape = x.shape();
  for (size_t back = 1; back <= target.size(); ++back) {
    Dim& size = target[target.size() - back];
    if (size == -1 && back <= shape.size()) size = shape[shape.size() - back];
    require_setting(b, at_most(0, size), fmt::format("a size is {}; it must be 0 or more", size.to_string()));
  }
  if (target == shape) return x;
  operands::expect_broadcasts_to(b.call(), shape, target);
  return is_static(target) ? broadcast_to(x, target) : result_of_type(b, {x.dtype(), target});
}

void broadcast(Builder& b) { b.add_result(stretched(b.input(0), sizes_setting(b, "shape"))); }
void broadcast_as(Builder& b) { b.add_result(stretched(b.input(0), b.input(1).shape())); }

void tile(Builder& b) {
  const Expr x = b.input(0);
  Shape multiples = sizes_setting(b, "multiples");
  if (is_static(multiples)) return b.add_result(b.emit("Tile", {x}, {{"multiples", sizes_of(multiples)}}));
  Shape shape = x.shape();
  shape.insert(shape.begin(), std::max(multiples.size(), shape.size()) - shape.size(), 1);
  multiples.insert(multiples.begin(), shape.size() - multiples.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = shape[axis] * multiples[axis];
  b.add_result(result_of_type(b, {x.dtype(), shape}));
}

Expr merged(Expr x, size_t first, size_t last) {
  Shape shape = x.shape();
  const Axes others = axes_between(first + 1, last + 1);
  shape[first] = shape[first] * count_along(shape, others);
  return reshape(x, without_axes(shape, others));
}

void flatten(Builder& b) {
  const Expr x = b.input(0);
  require_rank_at_least(x, 1);
  b.add_result(x.rank() == 1 ? with_axis_at(x, 1) : merged(x, 1, x.rank() - 1));
}

void flatten_between(Builder& b) {
  const Expr x = b.input(0).rank() == 0 ? with_axis_at(b.input(0), 0) : b.input(0);
  const size_t first = axis_setting(x, "start_dim", 0);
  const size_t last = axis_setting(x, "end_dim", -1);
  require_setting(b, first <= last, fmt::format("start_dim is axis {}; it must be at most end_dim, {}", first, last));
  b.add_result(merged(x, first, last));
}

void insert_axis(Builder& b) { b.add_result(b.emit("ExpandDims", {b.input(0)}, b.attrs())); }
void permute(Builder& b) { b.add_result(permuted(b.input(0), b.attrs().integers("perm"))); }

void swap_axes(Builder& b) {
  const Expr x = b.input(0);
  b.add_result(x.rank() < 2 ? x : swap_axes(x, axis_setting(x, "dim0", 0), axis_setting(x, "dim1", 1)));
}

// Cutting and joining.

// Where a bound is symbolic, the whole axis is taken first, and then the result's size is corrected.
void strided_slice(Builder& b) {
  const Expr x = b.input(0);
  const Shape begin = sizes_setting(b, "begin");
  const Shape end = sizes_setting(b, "end");
  const Shape strides = sizes_setting(b, "strides");
  const auto masks = [&](std::string_view mask, size_t entry) {
    return entry < 63 && (b.attrs().integer(mask, 0) >> entry & 1) != 0;
  };
  require_setting(b, begin.size() == end.size() && begin.size() == strides.size(),
                  "begin, end and strides differ in length; they must be equally long");
  refuse_unless(b, is_static(strides), "a dynamic stride is unsupported; fix the sizes with --shape or --dim");
  Sizes firsts;
  Sizes lasts;
  std::vector<std::pair<size_t, Dim>> corrections;
  for (size_t entry = 0, axis = 0; entry < begin.size(); ++entry) {
    const bool is_dropped = masks("shrink_axis_mask", entry);
    const Dim first = masks("begin_mask", entry) && !is_dropped ? 0 : begin[entry];
    const Dim last = masks("end_mask", entry) || is_dropped ? kToTheEnd : end[entry];
    firsts.push_back(first.is_static() ? first.size() : 0);
    lasts.push_back(last.is_static() ? last.size() : kToTheEnd);
    if (!first.is_static() || !last.is_static()) {
      refuse_unless(b,
                    entry < x.rank() && !is_dropped && strides[entry].size() > 0 && is_never_negative(first) &&
                        b.attrs().integer("ellipsis_mask", 0) == 0 && b.attrs().integer("new_axis_mask", 0) == 0,
                    "such dynamic bounds are unsupported; fix the sizes with --shape or --dim");
      const Dim length = x.shape()[entry];
      const Dim stop = last == kToTheEnd ? length : plainly_fails(at_most(0, last)) ? length + last : min(last, length);
      if (!last.is_static()) require_setting(b, at_most(0, last), "a dynamic end must be 0 or more");
      if (!first.is_static() || stop != length) {
        corrections.emplace_back(axis, max(ceil_div(stop - first, strides[entry]), 0));
      }
    }
    if (!is_dropped) ++axis;
  }
  Attrs attrs = b.attrs();
  attrs.set("begin", firsts);
  attrs.set("end", lasts);
  attrs.set("strides", sizes_of(strides));
  const Expr y = b.emit("StridedSlice", {x}, std::move(attrs));
  TensorType type = y.type();
  for (const auto& [axis, size] : corrections) type.shape.at(axis) = size;
  b.add_result(corrections.empty() ? y : result_of_type(b, type));
}

void slice(Builder& b) {
  const Expr x = b.input(0);
  const Shape begin = sizes_setting(b, "begin");
  Shape size = sizes_setting(b, "size");
  require_setting(b, begin.size() == x.rank() && size.size() == x.rank(),
                  fmt::format("begin and size must each have {} entries", x.rank()));
  Shape result = size;
  for (size_t axis = 0; axis < size.size(); ++axis) {
    const Dim rest = x.shape()[axis] - begin[axis];
    if (size[axis] == -1 || size[axis] == rest) std::tie(result[axis], size[axis]) = std::pair(rest, Dim(-1));
  }
  b.add_result(is_static(begin) && is_static(size)
                   ? b.emit("Slice", {x}, {{"begin", sizes_of(begin)}, {"size", sizes_of(size)}})
                   : result_of_type(b, {x.dtype(), result}));
}

Dim size_setting(Builder& b, std::string_view name) {
  const Shape sizes = sizes_setting(b, name);
  require_setting(b, sizes.size() == 1, fmt::format("{} is {}; it must be one integer", name, to_string(sizes)));
  return sizes[0];
}

Expr part_of(Expr x, size_t axis, const Dim& begin, const Dim& end, int64_t step) {
  Builder& b = x.builder();
  TensorType type = x.type();
  const Dim last = end == type.shape[axis] ? kToTheEnd : end;
  if (begin.is_static() && last.is_static()) return sliced(x, axis, begin.size(), last.size(), step);
  refuse_unless(b, is_never_negative(begin) && is_never_negative(end) && step > 0,
                "such dynamic bounds are unsupported; fix the sizes with --shape or --dim");
  type.shape[axis] = max(ceil_div(min(end, type.shape[axis]) - begin, step), 0);
  return result_of_type(b, type);
}

void slice_axis(Builder& b) {
  const Expr x = b.input(0);
  b.add_result(part_of(x, axis_setting(x, "dim", 0), size_setting(b, "start"), size_setting(b, "end"),
                       b.attrs().integer("step", 1)));
}

void narrow(Builder& b) {
  const Expr x = b.input(0);
  const size_t axis = axis_setting(x, "dim", 0);
  Dim start = size_setting(b, "start");
  const Dim length = size_setting(b, "length");
  const std::string outside = fmt::format("start is {} and length is {}; they must stay within the axis, of {}",
                                          start.to_string(), length.to_string(), x.shape()[axis].to_string());
  if (plainly_fails(at_most(0, start))) start = start + x.shape()[axis];
  for (const Claim& claim : {at_most(0, start), at_most(0, length), at_most(start + length, x.shape()[axis])}) {
    require_setting(b, claim, outside);
  }
  b.add_result(part_of(x, axis, start, start + length, 1));
}

void select_index(Builder& b) {
  b.add_result(picked(b.input(0), axis_setting(b.input(0), "dim", 0), b.attrs().integer("index")));
}

std::vector<Expr> cut(Expr x, size_t axis, const Sizes& sizes) {
  return x.builder().emit_many("Split", {x}, {{"axis", static_cast<int64_t>(axis)}, {"size_splits", sizes}});
}

// The last part may be shorter.
std::vector<Expr> cut_evenly(Expr x, size_t axis, const Dim& part) {
  Builder& b = x.builder();
  const Dim length = x.shape()[axis];
  refuse_unless(b, length.is_static(), "cutting a dynamic axis is unsupported; fix its size with --shape or --dim");
  require_setting(b, part.size() >= 1 && ceil_div(length, part).size() <= kMostParts,
                  fmt::format("{} elements are cut into parts of {}; there must be from 1 to {} parts", length.size(),
                              part.size(), kMostParts));
  Sizes sizes(static_cast<size_t>(length.size() / part.size()), part.size());
  if (const int64_t rest = length.size() % part.size(); rest > 0 || sizes.empty()) sizes.push_back(rest);
  return cut(x, axis, sizes);
}

void add_all(Builder& b, const std::vector<Expr>& results) {
  for (const Expr result : results) b.add_result(result);
}

void split_by_sizes(Builder& b) {
  add_all(b, cut(b.input(0), axis_setting(b.input(0), "dim", 0), b.attrs().integers("split_size")));
}

void split_by_size(Builder& b) {
  add_all(b, cut_evenly(b.input(0), axis_setting(b.input(0), "dim", 0), b.attrs().integer("split_size")));
}

void chunk(Builder& b) {
  const Expr x = b.input(0);
  const size_t axis = axis_setting(x, "dim", 0);
  const int64_t chunks = b.attrs().integer("chunks");
  require_setting(b, chunks >= 1, fmt::format("chunks is {}; it must be 1 or more", chunks));
  add_all(b, cut_evenly(x, axis, ceil_div(x.shape()[axis], chunks)));
}

void unstack(Builder& b) {
  const size_t axis = axis_setting(b.input(0), "axis", 0);
  for (const Expr part : cut_evenly(b.input(0), axis, 1))
    b.add_result(reshape(part, without_axes(part.shape(), {axis})));
}

void stack(Builder& b) {
  const size_t axis = normalise_axis(b.attrs().integer("axis", 0), b.input(0).rank() + 1);
  std::vector<Expr> parts;
  parts.reserve(b.input_count());
  for (size_t i = 0; i < b.input_count(); ++i) parts.push_back(with_axis_at(b.input(i), axis));
  b.add_result(b.emit("Concat", parts, {{"axis", static_cast<int64_t>(axis)}}));
}

void reverse(Builder& b) {
  Expr x = b.input(0);
  for (const int64_t axis : b.attrs().integers("axis"))
    x = sliced(x, normalise_axis(axis, x.rank()), -1, -kToTheEnd, -1);
  b.add_result(x);
}

Expr flat(Expr x) { return reshape(x, {element_count(x.shape())}); }

void roll(Builder& b) {
  const Sizes axes = b.attrs().integers("axis", {});
  const Sizes shifts = per_axis(b, "shift", std::max<size_t>(axes.size(), 1), 0);
  Expr x = axes.empty() ? flat(b.input(0)) : b.input(0);
  for (size_t i = 0; i < shifts.size(); ++i) {
    const size_t axis = axes.empty() ? 0 : normalise_axis(axes[i], x.rank());
    if (!x.shape()[axis].is_static()) return b.add_result(result_of_type(b, b.input(0).type()));
    const int64_t shift = shifts[i] % std::max<int64_t>(x.shape()[axis].size(), 1);
    if (shift == 0) continue;
    x = b.emit("Concat", {sliced(x, axis, -shift, kToTheEnd), sliced(x, axis, 0, -shift)},
               {{"axis", static_cast<int64_t>(axis)}});
  }
  b.add_result(axes.empty() ? reshape(x, b.input(0).shape()) : x);
}

void repeat_each(Builder& b) {
  const Expr x = b.attrs().has("dim") ? b.input(0) : flat(b.input(0));
  const size_t axis = axis_setting(x, "dim", 0);
  Sizes multiples(x.rank() + 1, 1);
  multiples[axis + 1] = b.attrs().integer("repeats");
  b.add_result(merged(b.emit("Tile", {with_axis_at(x, axis + 1)}, {{"multiples", multiples}}), axis, axis + 1));
}

// Filling and padding.

DType dtype_or(const Builder& b, DType fallback) {
  return b.attrs().has("dtype") ? b.attrs().dtype("dtype") : fallback;
}

void add_filled(Builder& b, Expr value, const Shape& shape) { b.add_result(stretched(reshape(value, {}), shape)); }

template <int kValue>
void filled(Builder& b) {
  const DType dtype = dtype_or(b, has_operand(b, 0) ? b.input(0).dtype() : DType::Float32);
  const bool is_like_input = has_operand(b, 0) && !b.attrs().has("shape");
  add_filled(b, scalar(b, kValue, dtype), is_like_input ? b.input(0).shape() : sizes_setting(b, "shape"));
}

void filled_with(Builder& b) { add_filled(b, in_dtype_setting(b.input(0)), sizes_setting(b, "shape")); }

void filled_like(Builder& b) {
  add_filled(b, converted(b.input(1), dtype_or(b, b.input(0).dtype())), b.input(0).shape());
}

void range(Builder& b) {
  const auto [start, limit, step] = b.inputs<3>();
  const DType widest = std::max({start.dtype(), limit.dtype(), step.dtype()});
  const DType dtype = dtype_or(b, widest);
  b.add_result(
      cast(b.emit("onnx.Range", {converted(start, widest), converted(limit, widest), converted(step, widest)}), dtype));
}

void pad_with_number(Builder& b) {
  const Expr x = b.input(0);
  b.add_result(b.emit("PadV3", {x, Number(b, "value", 0).as(x.dtype())},
                      {{"paddings", b.attrs().integers("paddings")}, {"mode", "constant"}}));
}

// PadV3 wants a batch axis, which these may lack.
void pad_with_edge(Builder& b) {
  const Sizes widths = b.attrs().integers("paddings");
  const bool lacks_batch = b.input(0).rank() == widths.size() / 2 + 1;
  const Expr y = b.emit("PadV3", {lacks_batch ? with_axis_at(b.input(0), 0) : b.input(0)},
                        {{"paddings", widths}, {"mode", "edge"}});
  b.add_result(lacks_batch ? reshape(y, without_axes(y.shape(), {0})) : y);
}

void pad_with_reflection(Builder& b) {
  b.add_result(b.emit("nn.ReflectionPad3d", {b.input(0)}, {{"padding", b.attrs().integers("paddings")}}));
}

template <bool kIsUpper>
void triangle(Builder& b) {
  const Expr diagonal = integers_constant(b, {b.attrs().integer("diagonal", 0)}, DType::Int64, {});
  b.add_result(b.emit("onnx.Trilu", {b.input(0), diagonal}, {{"upper", int{kIsUpper}}}));
}

const OpFamily kSizes{
    "model sizes",
    {
        primitive_of_models("Shape", "_", sizes_of_input, "The input's sizes.", {"DynamicShape"}),
        composite("TupleGetItem", 1, element, "One of a tuple of sizes."),
        composite("MakeTuple", {0, Arity::kAny}, vector_of, "A tuple of sizes, as a vector."),
        primitive_of_models("ScalarToTensor", "_ dtype", to_dtype, "A number or a tuple of numbers as a tensor.",
                            {"TupleToTensor", "ListToTensor", "ScalarCast"}),
        primitive_of_models("TensorToScalar", "_", to_scalar, "The one element of a tensor, as a number."),
        primitive_of_models("TensorToTuple", "_", same, "A vector as a tuple of numbers."),
    }};

const OpFamily kMovement{
    "model movement",
    {
        primitive_of_models("Contiguous", "_", same, "The input itself.", {"Clone", "Copy", "TensorMove"}),
        primitive_of_models("ToDtype", "_ dtype non_blocking copy", to_dtype, "Cast."),
        primitive_of_models("TypeAs", "_ _", to_dtype_of, "Cast to the type of another tensor."),
        primitive_of_models("ms.Reshape", "_ shape*", view, "Reshape, to sizes that the graph may compute.", {"View"}),
        primitive_of_models("ViewAs", "_ _", view_as, "Reshape to the shape of another tensor."),
        primitive_of_models("ms.BroadcastTo", "_ shape*", broadcast,
                            "BroadcastTo, to sizes that the graph may compute.",
                            {"BroadcastToView", "DynamicBroadcastTo"}),
        primitive_of_models("ExpandAs", "_ _", broadcast_as, "BroadcastTo the shape of another tensor."),
        primitive_of_models("ms.Tile", "_ multiples*", tile, "Tile, by multiples that the graph may compute.",
                            {"Repeat"}),
        primitive_of_models("Flatten", "_", flatten, "Merges all axes but the first."),
        primitive_of_models("FlattenExt", "_ start_dim end_dim", flatten_between, "Merges a run of axes."),
        primitive_of_models("ExpandDimsView", "_ axis", insert_axis, "ExpandDims."),
        primitive_of_models("TransposeView", "_ perm", permute, "Transpose."),
        primitive_of_models("TransposeExtView", "_ dim0 dim1", swap_axes, "Swaps two axes.", {"TransposeExt", "TExt"}),

        composite("ms.StridedSlice", {1, 4}, strided_slice, "StridedSlice, with bounds that the graph computes."),
        composite("ms.Slice", {1, 3}, slice, "Slice, with bounds that the graph computes."),
        primitive_of_models("SliceExt", "_ dim start* end* step", slice_axis, "Python's slice of one axis.",
                            {"SliceExtView"}),
        primitive_of_models("Narrow", "_ dim start* length*", narrow, "A run of one axis.", {"NarrowView"}),
        primitive_of_models("SelectExt", "_ dim index", select_index, "Takes one index of an axis, and drops the axis.",
                            {"SelectExtView"}),
        primitive_of_models("SplitWithSize", "_ split_size dim", split_by_sizes, "Cuts an axis into the given sizes.",
                            {"SplitWithSizeView"}),
        primitive_of_models("SplitTensor", "_ split_size dim", split_by_size,
                            "Cuts an axis into parts of one size. The last may be shorter.", {"SplitTensorView"}),
        primitive_of_models("Chunk", "_ chunks dim", chunk, "Cuts an axis into up to so many parts.", {"ChunkView"}),
        primitive_of_models("Unstack", "_ axis", unstack, "A result for each index of an axis.",
                            {"Unpack", "UnstackExt", "UnstackExtView"}),
        primitive_of_models("Stack", "_* axis", stack, "Joins the operands along a new axis.", {"Pack", "StackExt"}),
        primitive_of_models("ReverseV2", "_ axis", reverse, "Reverses the axes listed."),
        primitive_of_models("Roll", "_ shift axis", roll, "Shifts along axes; what leaves one end enters the other."),
        primitive_of_models("RepeatInterleaveInt", "_ repeats dim output_size", repeat_each,
                            "Repeats each element along an axis."),

        primitive_of_models("Zeros", "shape* dtype", filled<0>, "Zeros of a shape."),
        primitive_of_models("Ones", "shape* dtype", filled<1>, "Ones of a shape."),
        primitive_of_models("NewZeros", "_ shape* dtype", filled<0>, "Zeros of a shape, in the input's type."),
        primitive_of_models("NewOnes", "_ shape* dtype", filled<1>, "Ones of a shape, in the input's type."),
        primitive_of_models("ZerosLikeExt", "_ dtype", filled<0>, "Zeros in the input's shape."),
        primitive_of_models("OnesLikeExt", "_ dtype", filled<1>, "Ones in the input's shape."),
        primitive_of_models("ms.FillV2", "shape* _ dtype", filled_with,
                            "A value, repeated to sizes that the graph may compute.", {"FillScalar", "FillTensor"}),
        primitive_of_models("FullLike", "_ _ dtype", filled_like, "A value, repeated to the input's shape."),
        primitive_of_models("Range", "_ _ _ maxlen", range, "The numbers from a start up to a limit, a step apart."),
        primitive_of_models("Arange", "_ _ _ dtype", range, "Range, in a given type."),
        primitive_of_models("ConstantPadND", "_ paddings value", pad_with_number,
                            "Pads from the last axis with a number."),
        primitive_of_models("ReplicationPad2D", "_ paddings", pad_with_edge, "Pads from the last axis with the edge.",
                            {"ReplicationPad1D", "ReplicationPad3D"}),
        primitive_of_models("ReflectionPad2D", "_ paddings", pad_with_reflection,
                            "Pads from the last axis with a reflection.", {"ReflectionPad1D", "ReflectionPad3D"}),
        primitive_of_models("Tril", "_ diagonal", triangle<false>, "Zeroes what lies above a diagonal.", {"TrilExt"}),
        primitive_of_models("Triu", "_ diagonal", triangle<true>, "Zeroes what lies below a diagonal."),
    }};

}  // namespace
}  // namespace msconv::models
