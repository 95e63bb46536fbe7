// GE's operators that reshape, slice, join, pad and index.
#include <fmt/core.h>

#include <algorithm>

#include "libconvert/ops/contents.h"
#include "libconvert/ops/ge/operator.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/permute.h"

namespace msconv::ge_ops {
namespace {

void pass_on(const Use& use) { use.give(use.x()); }

// The reader gives tensors in their logical form, which a change of storage leaves alone.
void change_storage(const Use& use) {
  const TensorType* declared = use.b.call().declared(0);
  const std::string from = use.attrs.text("src_format");
  const std::string to = use.attrs.text("dst_format");
  if (from.size() == use.x().rank() && std::is_permutation(from.begin(), from.end(), to.begin(), to.end())) {
    Sizes order;
    for (const char axis : to) order.push_back(static_cast<int64_t>(from.find(axis)));
    return use.give(permuted(use.x(), order));
  }
  use.support_only(declared != nullptr && element_count(declared->shape) == element_count(use.x().shape()),
                   fmt::format("{} to {} with no origin shapes", excerpt(from), excerpt(to)),
                   "give the graph from before compilation");
  use.give(reshape(use.x(), declared->shape));
}

Expr as_sizes(const Use& use, std::string_view setting) {
  if (!use.has(setting)) return integers_constant(use.b, use.integers(setting));
  use.sizes(setting);  // Declines what is not known.
  return cast(use.operand(setting), DType::Int64);
}

// GE follows ONNX in reading 0 as the input's size.
void reshape_to(const Use& use) {
  use.support_only(use.attrs.integer("axis") == 0 && use.attrs.integer("num_axes") == -1, "reshaping a range of axes",
                   "give the whole shape");
  const bool is_empty = element_count(use.x().shape()) == 0;
  use.give(use.b.emit("onnx.Reshape", {use.x(), as_sizes(use, "shape")},
                      {{"allowzero", use.attrs.integer("allowzero", is_empty ? 1 : 0)}}));
}

void squeeze(const Use& use) { use.give(use.b.emit("Squeeze", {use.x()}, {{"axis", use.integers("axis")}})); }

void unsqueeze(const Use& use) {
  use.give(use.b.emit("onnx.Unsqueeze", {use.x(), as_sizes(use, use.type() == "Unsqueeze" ? "axes" : "axis")}));
}

void expand_dims(const Use& use) {
  Shape shape = use.x().shape();
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(normalise_axis(use.integer("axis"), shape.size() + 1)), 1);
  use.give(reshape(use.x(), shape));
}

void broadcast(const Use& use) { use.give(use.b.emit("BroadcastTo", {use.x()}, {{"shape", use.integers("shape")}})); }

void fill(const Use& use) {
  use.give(use.b.emit("BroadcastTo", {reshape(use.operand("value"), {})}, {{"shape", use.integers("dims")}}));
}

void transpose(const Use& use) { use.give(use.b.emit("Transpose", {use.x()}, {{"perm", use.integers("perm")}})); }
void tile(const Use& use) { use.give(use.b.emit("Tile", {use.x()}, {{"multiples", use.integers("multiples")}})); }
void concat(const Use& use) { use.give(use.b.emit("Concat", use.operands(), {{"axis", use.integer("concat_dim")}})); }
void pack(const Use& use) { use.give(use.b.emit("Stack", use.operands(), {{"axis", use.integer("axis")}})); }
void unpack(const Use& use) { use.give(use.b.emit_many("Unstack", {use.x()}, {{"axis", use.integer("axis")}})); }

void split(const Use& use) {
  Attrs attrs{{"axis", use.integer("split_dim")}, {"output_num", use.integer("num_split")}};
  if (use.type().starts_with("SplitV")) attrs.set("size_splits", use.integers("size_splits"));
  use.give(use.b.emit_many("Split", {use.x()}, std::move(attrs)));
}

void slice(const Use& use) {
  use.give(use.b.emit("Slice", {use.x()}, {{"begin", use.integers("offsets")}, {"size", use.integers("size")}}));
}

void strided_slice(const Use& use) {
  Attrs attrs;
  for (const std::string_view list : {"begin", "end", "strides"}) attrs.set(list, use.integers(list));
  for (const std::string_view mask : {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
    attrs.set(mask, use.integer(mask));
  }
  use.give(use.b.emit("StridedSlice", {use.x()}, std::move(attrs)));
}

Sizes listed_widths(const Use& use) {
  if (use.has("paddings")) return use.integers("paddings");
  Sizes widths;
  for (const Json& pair : use.attrs.find("paddings")->as_array()) {
    for (const Json& width : pair.as_array()) widths.push_back(width.as_int());
  }
  return widths;
}

// Unlike MindSpore's PadV3, GE's counts its pairs from the first axis.
void pad(const Use& use) {
  const size_t rank = use.x().rank();
  const Sizes listed = listed_widths(use);
  use.require(listed.size() == 2 * rank,
              fmt::format("paddings has {} entries; it must have two for each of {} axes", listed.size(), rank));
  Sizes widths = listed;  // All begins, then all ends.
  for (size_t i = 0; i < listed.size() && use.attrs.flag("paddings_contiguous", true); ++i) {
    widths[i % 2 * rank + i / 2] = listed[i];
  }
  std::string mode = use.attrs.text("mode", "constant");
  if (mode == "REFLECT") mode = "reflect";
  use.support_only(mode == "constant" || mode == "reflect" || mode == "edge", "the mode " + excerpt(mode),
                   "use constant, reflect or edge");
  std::vector<Expr> inputs{use.x(), integers_constant(use.b, widths)};
  if (use.has("constant_values")) inputs.push_back(use.operand("constant_values"));
  use.give(use.b.emit("onnx.Pad", inputs, {{"mode", mode}}));
}

void gather(const Use& use) {
  use.support_only(use.attrs.integer("batch_dims", 0) == 0, "batch_dims", "use GatherElements or GatherNd");
  use.give(use.b.emit(use.attrs.flag("negative_index_support", false) ? "onnx.Gather" : "Gather",
                      {use.x(), use.operand("indices")}, {{"axis", use.type() == "Gather" ? 0 : use.integer("axis")}}));
}

void gather_nd(const Use& use) {
  if (!use.attrs.flag("negative_index_support", false)) return use.give(use.b.emit("GatherNd", use.operands()));
  use.give(use.b.emit("onnx.GatherND", {use.x(), cast(use.operand("indices"), DType::Int64)}));
}

void one_hot(const Use& use) {
  use.give(use.b.emit("OneHot", {use.x(), use.operand("on_value"), use.operand("off_value")},
                      {{"depth", use.integer("depth")}, {"axis", use.integer("axis")}}));
}

void segment_sum(const Use& use) {
  use.give(use.b.emit("UnsortedSegmentSum", {use.x(), use.operand("segment_ids")},
                      {{"num_segments", use.integer("num_segments")}}));
}

const Operators kMovement{
    {"Identity TensorMove StopGradient", "x > y", pass_on, "The input itself."},
    {"TransData", "src > dst | src_format:String dst_format:String", change_storage,
     "The same tensor in another storage format."},
    {"Shape", "x > y | dtype=3",
     [](const Use& use) { use.give(cast(use.b.emit("TensorShape", {use.x()}), use.dtype("dtype"))); },
     "The input's sizes."},
    {"Reshape", "x shape:index > y | axis=0 num_axes=-1", reshape_to, "The same elements in another shape."},
    {"Flatten", "x > y | axis=1",
     [](const Use& use) { use.give(use.b.emit("onnx.Flatten", {use.x()}, {{"axis", use.integer("axis")}})); },
     "A matrix whose rows are the axes before `axis`."},
    {"Squeeze", "x > y | axis=[]", squeeze, "Drops the axes listed, or else all of size 1."},
    {"Unsqueeze", "x > y | axes=[]", unsqueeze, "Inserts axes of size 1."},
    {"ExpandDims", "x axis:index > y", expand_dims, "Inserts an axis of size 1."},
    {"BroadcastTo", "x shape:index > y", broadcast, "Repeats the input to a shape."},
    {"BroadcastToD", "x > y | shape:ListInt", broadcast, "ge.BroadcastTo with its shape as an attribute."},
    {"Fill", "dims:index value > y", fill, "A value, repeated to a shape."},
    {"Range", "start limit delta > y", [](const Use& use) { use.give(use.b.emit("onnx.Range", use.operands())); },
     "Numbers from start to before limit, delta apart."},
    {"Transpose", "x perm:index > y", transpose, "Permutes the axes."},
    {"TransposeD", "x > y | perm:ListInt", transpose, "ge.Transpose with its order as an attribute."},
    {"Tile", "x multiples:index > y", tile, "Repeats the input along each axis."},
    {"TileD", "x > y | multiples:ListInt", tile, "ge.Tile with its multiples as an attribute."},
    {"ConcatD ConcatV2D", "x* > y | concat_dim:Int N=1", concat, "Joins the operands along an axis."},
    {"Concat", "concat_dim:index x* > y | N=1", concat, "ge.ConcatD with its axis as the first input."},
    {"ConcatV2", "x* concat_dim:index > y | N=1", concat, "ge.ConcatD with its axis as the last input."},
    {"Pack", "x* > y | axis=0 N=1", pack, "Joins the operands along a new axis."},
    {"Unpack", "x > y* | num:Int axis=0", unpack, "A result for each index of an axis."},
    {"Split", "split_dim:index x > y* | num_split:Int", split, "Cuts an axis into equal parts."},
    {"SplitD", "x > y* | split_dim:Int num_split:Int", split, "ge.Split with its axis as an attribute."},
    {"SplitV", "x size_splits:index split_dim:index > y* | num_split:Int", split, "Cuts an axis into given parts."},
    {"SplitVD", "x > y* | size_splits:ListInt split_dim:Int num_split:Int", split,
     "ge.SplitV with its settings as attributes."},
    {"Slice", "x offsets:index size:index > y", slice, "The block of a size at an offset."},
    {"SliceD", "x > y | offsets:ListInt size:ListInt", slice, "ge.Slice with its bounds as attributes."},
    {"StridedSlice",
     "x begin:index end:index strides:index > y | begin_mask=0 end_mask=0 ellipsis_mask=0 new_axis_mask=0 "
     "shrink_axis_mask=0",
     strided_slice, "The shared StridedSlice, with its bounds as inputs."},
    {"StridedSliceD",
     "x > y | begin:ListInt end:ListInt strides:ListInt begin_mask=0 end_mask=0 ellipsis_mask=0 new_axis_mask=0 "
     "shrink_axis_mask=0",
     strided_slice, "The shared StridedSlice."},
    {"Pad", "x paddings:index > y", pad, "Pads with zeros."},
    {"PadD", "x > y | paddings:ListListInt", pad, "ge.Pad with its widths as an attribute."},
    {"PadV2", "x paddings:index constant_values > y", pad, "Pads with a value."},
    {"PadV3", R"(x paddings:index constant_values? > y | mode="constant" paddings_contiguous=true)", pad,
     "Pads with a value, a reflection or the edge."},
    {"MirrorPad", "x paddings:index > y | mode:String", pad, "Pads with a reflection."},
    {"Gather", "x indices:index > y", gather, "Slices along the first axis."},
    {"GatherV2", "x indices:index axis:index > y", gather, "Slices along an axis."},
    {"GatherV2D", "x indices:index > y | axis:Int", gather, "ge.GatherV2 with its axis as an attribute."},
    {"GatherNd", "x indices:index > y", gather_nd, "Slices at coordinates."},
    {"GatherElements", "x index:index > y | dim=0",
     [](const Use& use) {
       use.give(use.b.emit("onnx.GatherElements", use.operands(), {{"axis", use.integer("dim")}}));
     },
     "An element for each index, along one axis."},
    {"TensorScatterUpdate TensorScatterAdd", "x indices:index updates > y",
     [](const Use& use) { use.give(use.b.emit(use.type(), use.operands())); }, "The shared operator of that name."},
    {"UnsortedSegmentSum", "x segment_ids:index num_segments:index > y", segment_sum, "The sum of each segment."},
    {"OneHot", "x depth:index on_value off_value > y | axis=-1", one_hot, "on_value at each index, else off_value."},
    {"Tril Triu", "x > y | diagonal=0",
     [](const Use& use) { use.give(use.b.emit(use.type(), {use.x()}, {{"diagonal", use.integer("diagonal")}})); },
     "Keeps a triangle of each matrix."},
};

}  // namespace
}  // namespace msconv::ge_ops
