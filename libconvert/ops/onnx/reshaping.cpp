// ONNX's operators that give a tensor's elements another shape, order or type, or tell its sizes.
#include <algorithm>
#include <numeric>

#include "libconvert/ops/dynamic.h"
#include "libconvert/ops/onnx/structure.h"
#include "libconvert/ops/operands.h"
#include "libconvert/ops/permute.h"
#include "libconvert/support/text.h"

namespace msconv::onnx_ops {
namespace {

using operands::expect;
using operands::insist;

const Rule kList{"onnx.list.shape", Basis::Format, "An operand that lists sizes or axes has up to 64 entries."};
const Rule kRepeatedAxis{"onnx.axes.repeated", Basis::Mathematics, "A list of axes names each one once."};
const Rule kReshapeTarget{"onnx.reshape.shape", Basis::Format,
                          "Reshape's shape holds sizes, 0 for an axis that the input has, and at most one -1."};
const Rule kReshapeCount{"onnx.reshape.count", Basis::Mathematics, "Reshape keeps the number of elements."};
const Rule kFlattenAxis{"onnx.flatten.axis", Basis::Mathematics, "Flatten's axis is from -r to r, for rank r."};
const Rule kSqueezeSize{"onnx.squeeze.size", Basis::Mathematics, "Squeeze drops only axes of size 1."};
const Rule kAxesMissing{"onnx.unsqueeze.axes", Basis::Format, "Unsqueeze is given its axes."};
const Rule kBlocks{"onnx.blocks", Basis::Mathematics,
                   "DepthToSpace and SpaceToDepth take rank 4, and a positive blocksize that divides what it cuts."};

constexpr int64_t kMostAxes = 64;

void identity(Builder& b) { b.add_result(b.input(0)); }

void shape(Builder& b) {
  const Expr sizes = b.emit("TensorShape", {b.input(0)});
  if (!b.attrs().has("start") && !b.attrs().has("end")) return b.add_result(sizes);
  b.add_result(b.emit("StridedSlice", {sizes},
                      {{"begin", Sizes{b.attrs().integer("start", 0)}},
                       {"end", Sizes{b.attrs().integer("end", sizes.shape()[0].size())}},
                       {"strides", Sizes{1}}}));
}

void size(Builder& b) {
  const Dim count = element_count(b.input(0).shape());
  if (count.is_static()) return b.add_result(scalar(b, count.size()));
  b.add_result(reduce("ReduceProd", b.emit("TensorShape", {b.input(0)}), {0}, Reduced::Dropped));
}

// A symbolic entry is taken to be neither 0 nor -1. The check of the fixed sizes sees to the rest.
void reshape_to_listed(Builder& b) {
  const Expr x = b.input(0);
  if (has_open_setting(b, {1})) return b.add_result(result_of_type(b, {x.dtype(), open_sizes(b, list_length(b, 1))}));
  Call& call = b.call();
  const Shape input = x.shape();
  if (b.has_input(1)) list_length(b, 1);
  const Shape listed = b.has_input(1) ? sizes_operand(b, 1, "shape") : shape_of(b.attrs().integers("shape"));
  Shape target = listed;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    insist(call, !plainly_fails(at_most(-1, target[axis])) && std::count(listed.begin(), listed.end(), Dim(-1)) <= 1,
           kReshapeTarget, "shape is {}; sizes must be 0 or more, and one may be -1", listed);
    if (target[axis] != 0 || flag(b, "allowzero")) continue;
    insist(call, axis < input.size(), kReshapeTarget, "shape is {}; a 0 must stand for an axis of {}", listed, input);
    target[axis] = input[axis];
  }
  const Dim count = element_count(input);
  bool fits = true;
  if (const auto open = std::find(target.begin(), target.end(), Dim(-1)); open != target.end()) {
    const Dim others = element_count(target) * -1;
    insist(call, others != 0, kReshapeTarget, "shape is {}; beside a -1 the sizes must be 1 or more", target);
    fits = expect(call, multiple_of(count, others), kReshapeCount,
                  "{} has {} elements; to become {} it must have a multiple of {}", input, count, target, others);
    *open = floor_div(count, others);
  } else {
    fits = expect(call, equal(count, element_count(target)), kReshapeCount,
                  "{} has {} elements; to become {} it must have {}", input, count, target, element_count(target));
  }
  if (fits) b.add_result(reshape(x, target));
}

void flatten(Builder& b) {
  const Expr x = b.input(0);
  const auto rank = static_cast<int64_t>(x.rank());
  const int64_t axis = b.attrs().integer("axis", 1);
  insist(b.call(), axis >= -rank && axis <= rank, kFlattenAxis, "axis is {}; for rank {} it must be from {} to {}",
         axis, rank, -rank, rank);
  const auto cut = static_cast<size_t>(axis < 0 ? axis + rank : axis);
  b.add_result(
      reshape(x, {count_along(x.shape(), axes_between(0, cut)), count_along(x.shape(), axes_between(cut, x.rank()))}));
}

void squeeze(Builder& b) {
  const Expr x = b.input(0);
  if (has_open_setting(b, {1}) && list_length(b, 1) <= x.rank()) {
    return b.add_result(result_of_type(b, {x.dtype(), open_sizes(b, x.rank() - list_length(b, 1))}));
  }
  const Shape shape = x.shape();
  Axes axes = distinct_axes(b, integers_setting(b, 1, "axes").value_or(Sizes{}), x.rank());
  if (axes.empty()) {
    axes = axes_between(0, x.rank());
    std::erase_if(axes, [&](size_t axis) { return b.size(shape[axis]) != 1; });
  }
  std::sort(axes.begin(), axes.end());
  for (const size_t axis : axes) {
    if (!expect(b.call(), equal(shape[axis], 1), kSqueezeSize, "axis {} of {} has size {}; it must have size 1", axis,
                shape, shape[axis])) {
      return;
    }
  }
  b.add_result(reshape(x, without_axes(shape, axes)));
}

void unsqueeze(Builder& b) {
  const Expr x = b.input(0);
  if (has_open_setting(b, {1})) {
    return b.add_result(result_of_type(b, {x.dtype(), open_sizes(b, x.rank() + list_length(b, 1))}));
  }
  const std::optional<Sizes> listed = integers_setting(b, 1, "axes");
  insist(b.call(), listed.has_value(), kAxesMissing, "axes is missing");
  insist(b.call(), std::ssize(*listed) <= kMostAxes, kList, "axes has {} entries; it may have {}", listed->size(),
         kMostAxes);
  Axes axes = distinct_axes(b, *listed, x.rank() + listed->size());
  std::sort(axes.begin(), axes.end());
  Shape shape = x.shape();
  for (const size_t axis : axes) shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 1);
  b.add_result(reshape(x, shape));
}

void transpose(Builder& b) {
  Sizes reversed(b.input(0).rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Sizes order = b.attrs().integers("perm", reversed);
  b.add_result(order.empty() && reversed.empty() ? b.input(0) : permuted(b.input(0), order));
}

Dim block_size(Builder& b) {
  const int64_t block = b.attrs().integer("blocksize");
  insist(b.call(), block > 0, kBlocks, "blocksize is {}; it must be 1 or more", block);
  insist(b.call(), b.input(0).rank() == 4, kBlocks, "the input is {}; it must have rank 4", b.input(0).shape());
  return block;
}

Dim blocks_in(Builder& b, size_t axis, const Dim& block) {
  const Dim size = b.input(0).shape()[axis];
  b.require(multiple_of(size, block), kBlocks,
            operands::message(b.call(), "axis {} has size {}; it must be a multiple of {}", axis, size, block));
  return floor_div(size, block);
}

void depth_to_space(Builder& b) {
  const Dim block = block_size(b);
  const Shape in = b.input(0).shape();
  const Dim channels = blocks_in(b, 1, block * block);
  const std::string mode = b.attrs().text("mode", "DCR");
  support_only(b, mode == "DCR" || mode == "CRD", "the mode " + mode, "use DCR or CRD");
  const Expr moved =
      mode == "DCR" ? permuted(reshape(b.input(0), {in[0], block, block, channels, in[2], in[3]}), {0, 3, 4, 1, 5, 2})
                    : permuted(reshape(b.input(0), {in[0], channels, block, block, in[2], in[3]}), {0, 1, 4, 2, 5, 3});
  b.add_result(reshape(moved, {in[0], channels, in[2] * block, in[3] * block}));
}

void space_to_depth(Builder& b) {
  const Dim block = block_size(b);
  const Shape in = b.input(0).shape();
  const Dim rows = blocks_in(b, 2, block);
  const Dim columns = blocks_in(b, 3, block);
  const Expr moved = permuted(reshape(b.input(0), {in[0], in[1], rows, block, columns, block}), {0, 3, 5, 1, 2, 4});
  b.add_result(reshape(moved, {in[0], in[1] * block * block, rows, columns}));
}

// Before opset 6 the type is named, as in "FLOAT".
DType cast_target(const Builder& b) {
  if (!b.attrs().has("to") || !b.attrs().find("to")->is_string()) return dtype_attribute(b, "to");
  const std::string name = lower_case(b.attrs().text("to"));
  const std::optional<DType> dtype = parse_dtype(name == "float" ? "float32" : name == "double" ? "float64" : name);
  support_only(b, dtype.has_value(), "to = " + name, "use bool, an integer type or a float type");
  return *dtype;
}

void cast_to_named(Builder& b) { b.add_result(cast(b.input(0), cast_target(b))); }
void cast_like(Builder& b) { b.add_result(cast(b.input(0), b.input(1).dtype())); }

void where(Builder& b) {
  operands::expect_type(b.call(), 0, operands::kBools);
  if (!b.call().has_failed()) b.add_result(select(b.input(0), b.input(1), b.input(2)));
}

void dropout(Builder& b) {
  const Expr x = b.input(0);
  const auto is_zero = [&](size_t position, std::string_view role) {
    return numbers_operand(b, position, role) == std::vector<double>{0};
  };
  if (!has_open_setting(b, {2}) && b.has_input(2) && !is_zero(2, "training_mode")) {
    support_only(b, b.has_input(1) && is_zero(1, "ratio"), "training_mode, which drops elements at random,",
                 "export the model for inference");
  }
  b.add_result(x);
  if (b.call().node().outputs.size() < 2) return;
  b.add_result(broadcast_to(scalar(b, 1, opset_of(b) < 10 ? x.dtype() : DType::Bool), x.shape()));
}

const OpFamily kReshaping{
    "ONNX shapes",
    {
        composite("onnx.Identity", 1, identity, "The input itself."),
        composite("onnx.Shape", 1, shape, "The input's sizes, from start up to end."),
        composite("onnx.Size", 1, size, "The number of the input's elements."),
        composite("onnx.Reshape", {1, 2}, reshape_to_listed,
                  "The same elements under another shape. A 0 keeps a size."),
        composite("onnx.Flatten", 1, flatten, "A matrix whose rows are the axes before the given one."),
        composite("onnx.Squeeze", {1, 2}, squeeze, "Drops the axes listed, or else all of size 1."),
        composite("onnx.Unsqueeze", {1, 2}, unsqueeze, "Gives the result an axis of size 1 at each place listed."),
        composite("onnx.Transpose", 1, transpose, "Reorders the axes by perm, or else reverses them."),
        composite("onnx.DepthToSpace", 1, depth_to_space, "Spreads channels over square blocks of pixels."),
        composite("onnx.SpaceToDepth", 1, space_to_depth, "Stacks square blocks of pixels as channels."),
        composite("onnx.Cast", 1, cast_to_named, "Converts to another element type."),
        composite("onnx.CastLike", 2, cast_like, "Converts to the second operand's element type."),
        composite("onnx.Where", 3, where, "b where a is true, and c elsewhere."),
        composite("onnx.Dropout", {1, 3}, dropout, "In inference, the input itself and a mask that is all true."),
    }};

}  // namespace

bool has_open_setting(const Builder& b, std::initializer_list<size_t> positions) {
  return b.purpose() == Builder::Purpose::Types &&
         std::any_of(positions.begin(), positions.end(), [&](size_t position) {
           return b.has_input(position) && b.call().input_data(position) == nullptr &&
                  contents_of(b.call(), position) == nullptr;
         });
}

Shape open_sizes(Builder& b, size_t count) {
  Shape sizes;
  const std::string stem = count == 0 ? "" : size_from_data(b.call()).to_string();
  for (size_t i = 0; i < count; ++i) sizes.push_back(Dim::symbol(count == 1 ? stem : fmt::format("{}_{}", stem, i)));
  return sizes;
}

size_t list_length(const Builder& b, size_t position) {
  const Shape& shape = b.call().input(position).shape;
  if (!is_static(shape)) sizes_operand(b, position, "a list");  // Declines.
  const int64_t length = element_count(shape).size();
  insist(b.call(), shape.size() <= 1 && length <= kMostAxes, kList,
         "input {} is {}; it must be a list of up to {} entries", position, shape, kMostAxes);
  return static_cast<size_t>(length);
}

Axes distinct_axes(const Builder& b, const Sizes& listed, size_t rank) {
  Axes axes;
  for (const int64_t written : listed) {
    const size_t axis = normalise_axis(written, rank);
    insist(b.call(), std::find(axes.begin(), axes.end(), axis) == axes.end(), kRepeatedAxis,
           "axes is {}, which names axis {} twice; list each one once", excerpt(Json(listed)), axis);
    axes.push_back(axis);
  }
  return axes;
}

Expr counting_along(Builder& b, const Dim& count, size_t axis, size_t rank) {
  Shape shape(rank, 1);
  shape[axis] = count;
  const bool is_carried = count.is_static() && count.size() <= kMostContents;
  if (!count.is_static() || (!is_carried && b.purpose() == Builder::Purpose::Types)) {
    return result_of_type(b, {DType::Int64, shape});
  }
  Tensor numbers = Tensor::uninitialised(DType::Int64, sizes_of(shape));
  std::iota(numbers.mutable_data<int64_t>(), numbers.mutable_data<int64_t>() + numbers.size(), int64_t{0});
  return b.constant(std::move(numbers));
}

Expr scalar(Builder& b, int64_t value, DType dtype) { return integers_constant(b, {value}, dtype, {}); }

}  // namespace msconv::onnx_ops
