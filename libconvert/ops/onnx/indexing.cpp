// ONNX's operators that read or write at indices, or find them.
#include <algorithm>
#include <array>
#include <limits>

#include "libconvert/ops/allowance.h"
#include "libconvert/ops/onnx/structure.h"
#include "libconvert/ops/operands.h"
#include "libconvert/ops/permute.h"

namespace msconv::onnx_ops {
namespace {

using operands::expect;
using operands::insist;

const Rule kIndexRange{"onnx.index.out-of-range", Basis::Mathematics,
                       "An index into an axis of size n is from -n to n - 1."};
const Rule kIndexShape{"onnx.index.shape", Basis::Mathematics,
                       "Indices, and updates, have a shape that fits the data's."};
const Rule kCount{"onnx.count", Basis::Format, "TopK's k and OneHot's depth are single numbers of 0 or more."};
const Rule kSequenceAxes{"onnx.reverse-sequence.axes", Basis::Format,
                         "Of ReverseSequence's batch_axis and time_axis, one is 0 and the other 1."};
const Rule kComputedCount{"onnx.computed-size.unsupported", Basis::Format,
                          "To run, NonZero and Compress read their condition from an input or a constant."};

Shape axes_from(const Shape& shape, size_t first) { return operands::axes_between(shape, first, shape.size()); }

// Operand 1 with negative indices counted from the end. Its elements index the axes of `data` that are listed, in turn.
Expr resolved_indices(Builder& b, Expr data, const Axes& axes) {
  operands::expect_type(b.call(), 1, operands::kIntegers);
  const Expr indices = b.input(1);
  if (b.call().has_failed()) return indices;
  Shape lengths;
  for (const size_t axis : axes) lengths.push_back(data.shape()[axis]);

  if (std::optional<Sizes> known = known_integers(b.call(), 1)) {
    bool has_negative = false;
    for (size_t i = 0; i < known->size(); ++i) {
      int64_t& index = (*known)[i];
      const Dim& length = lengths[i % lengths.size()];
      has_negative = has_negative || index < 0;
      if (!length.is_static()) continue;
      insist(b.call(), index >= -length.size() && index < length.size(), kIndexRange,
             "element {} of the indices is {}; for an axis of size {} it must be from {} to {}", i, index, length,
             length * -1, length - 1);
      if (index < 0) index += length.size();
    }
    if (!b.call().is_graph_input(1) && !has_negative) return indices;
    if (!b.call().is_graph_input(1) && is_static(lengths)) {
      return integers_constant(b, *known, DType::Int64, sizes_of(indices.shape()));
    }
  }
  if (std::count(lengths.begin(), lengths.end(), Dim(0)) > 0) return indices;
  std::vector<Expr> sizes;
  for (const size_t axis : axes) sizes.push_back(size_of_axis(data, axis, indices.dtype()));
  Expr limits = sizes[0];
  if (sizes.size() > 1) {
    for (Expr& size : sizes) size = reshape(size, {1});
    limits = b.emit("Concat", sizes, {{"axis", 0}});
  }
  // The two agree on every legal index, and every destination has a remainder.
  return b.emit(is_for_running(b) ? "ResolveIndex" : "FloorMod", {indices, limits});
}

void gather(Builder& b) {
  const Expr x = b.input(0);
  const size_t axis = single_axis(b.attrs(), x.rank());
  const Expr indices = resolved_indices(b, x, {axis});
  if (!b.call().has_failed()) b.add_result(b.emit("Gather", {x, indices}, {{"axis", static_cast<int64_t>(axis)}}));
}

// The row-major positions in a tensor of this shape: `indices` along the axis, and their own place along the others.
Expr flat_positions(Expr indices, const Shape& shape, size_t axis) {
  Builder& b = indices.builder();
  const auto scaled = [&](Expr coordinate, size_t along) {
    const int64_t stride = b.size(element_count(axes_from(shape, along + 1)));
    return stride == 1 ? coordinate : coordinate * scalar(b, stride);
  };
  Expr positions = scaled(cast(indices, DType::Int64), axis);
  for (const size_t other : axes_except(axis, shape.size())) {
    const Dim count = indices.shape()[other];
    if (count != 1) positions = positions + scaled(counting_along(b, count, other, shape.size()), other);
  }
  return positions;
}

Expr take_along(Expr x, Expr indices, size_t axis) {
  if (!is_static(x.shape())) return result_of_type(x.builder(), {x.dtype(), indices.shape()});
  const Expr positions = flat_positions(indices, x.shape(), axis);
  return x.builder().emit("Gather", {reshape(x, {element_count(x.shape())}), positions}, {{"axis", 0}});
}

// Returns the axis.
size_t check_element_indices(Builder& b) {
  const Shape data = b.input(0).shape();
  const Shape indices = b.input(1).shape();
  const size_t axis = single_axis(b.attrs(), data.size());
  operands::insist_on_rank(b.call(), 1, data.size(), data.size());
  for (const size_t other : axes_except(axis, data.size())) {
    expect(b.call(), at_most(indices[other], data[other]), kIndexShape,
           "the indices are {}; on axis {} they must not be longer than the data {}", indices, other, data);
  }
  return axis;
}

void gather_elements(Builder& b) {
  const size_t axis = check_element_indices(b);
  const Expr indices = resolved_indices(b, b.input(0), {axis});
  if (!b.call().has_failed()) b.add_result(take_along(b.input(0), indices, axis));
}

// The axes of the data that each index names.
Axes indexed_axes(Builder& b, size_t batch_rank) {
  operands::insist_on_rank(b.call(), 1, batch_rank + 1, Arity::kAny);
  const Dim depth = b.input(1).shape().back();
  const auto most = static_cast<int64_t>(b.input(0).rank() - batch_rank);
  insist(b.call(), depth.is_static() && depth.size() >= 1 && depth.size() <= most, kIndexShape,
         "each index has {} coordinates; for data {} it must have from 1 to {}", depth, b.input(0).shape(), most);
  return axes_between(batch_rank, batch_rank + static_cast<size_t>(depth.size()));
}

void gather_nd(Builder& b) {
  const Expr x = b.input(0);
  const int64_t batch_dims = b.attrs().integer("batch_dims", 0);
  insist(b.call(), batch_dims >= 0 && batch_dims < static_cast<int64_t>(x.rank()), kIndexShape,
         "batch_dims is {}; it must be 0 or more, and below the data's rank {}", batch_dims, x.rank());
  const auto batch_rank = static_cast<size_t>(batch_dims);
  const Expr indices = resolved_indices(b, x, indexed_axes(b, batch_rank));
  Shape column = indices.shape();
  operands::expect_shape(b.call(), operands::axes_between(column, 0, batch_rank),
                         operands::axes_between(x.shape(), 0, batch_rank), kIndexShape, "the batch of the indices");
  if (b.call().has_failed()) return;
  if (batch_rank == 0) return b.add_result(b.emit("GatherNd", {x, indices}));
  column.back() = 1;
  std::vector<Expr> coordinates;
  coordinates.reserve(batch_rank + 1);
  for (size_t axis = 0; axis < batch_rank; ++axis) {
    coordinates.push_back(broadcast_to(counting_along(b, column[axis], axis, column.size()), column));
  }
  coordinates.push_back(cast(indices, DType::Int64));
  b.add_result(b.emit("GatherNd", {x, b.emit("Concat", coordinates, {{"axis", std::ssize(column) - 1}})}));
}

std::string_view scatter_op(const Builder& b) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kByReduction{{{"none", "TensorScatterUpdate"},
                                                                                       {"add", "TensorScatterAdd"},
                                                                                       {"mul", "TensorScatterMul"},
                                                                                       {"max", "TensorScatterMax"},
                                                                                       {"min", "TensorScatterMin"}}};
  const std::string reduction = b.attrs().text("reduction", "none");
  const auto* found = std::find_if(kByReduction.begin(), kByReduction.end(),
                                   [&](const auto& entry) { return entry.first == reduction; });
  support_only(b, found != kByReduction.end(), "the reduction " + reduction, "use none, add, mul, max or min");
  return found->second;
}

void scatter_elements(Builder& b) {
  const Expr x = b.input(0);
  const size_t axis = check_element_indices(b);
  const Expr indices = resolved_indices(b, x, {axis});
  operands::expect_shape(b.call(), b.input(2).shape(), indices.shape(), kIndexShape, "the shape of the updates");
  if (b.call().has_failed()) return;
  const Dim count = element_count(indices.shape());
  const Expr positions = reshape(flat_positions(indices, x.shape(), axis), {count, 1});
  const Expr flat = reshape(x, {element_count(x.shape())});
  b.add_result(reshape(b.emit(scatter_op(b), {flat, positions, reshape(b.input(2), {count})}), x.shape()));
}

void scatter_nd(Builder& b) {
  const Expr x = b.input(0);
  Expr indices = resolved_indices(b, x, indexed_axes(b, 0));
  if (b.call().has_failed()) return;
  Expr updates = b.input(2);
  // The shared operators read a vector as many indices, and ONNX as one.
  if (indices.rank() == 1) {
    indices = reshape(indices, operands::joined({1}, indices.shape()));
    updates = reshape(updates, operands::joined({1}, updates.shape()));
  }
  b.add_result(b.emit(scatter_op(b), {x, indices, updates}));
}

// Operand 1, which may be a float.
Dim count_operand(Builder& b, std::string_view role) {
  insist(b.call(), element_count(b.input(1).shape()) == 1, kCount, "{} is {}; it must have one element", role,
         b.input(1).shape());
  if (has_open_setting(b, {1})) return open_sizes(b, 1)[0];
  Dim count = is_float(b.input(1).dtype())
                  ? Tensor::from_doubles(DType::Int64, {}, numbers_operand(b, 1, role)).integer(0)
                  : sizes_operand(b, 1, role)[0];
  insist(b.call(), !plainly_fails(at_most(0, count)), kCount, "{} is {}; it must be 0 or more", role, count);
  return count;
}

void one_hot(Builder& b) {
  const Expr values = b.input(2);
  if (!operands::expect_shape(b.call(), values.shape(), {2}, kIndexShape, "the shape of the values")) return;
  const Dim depth = count_operand(b, "depth");
  Expr indices = cast(b.input(0), DType::Int64);
  const auto axis = static_cast<int64_t>(one_hot_axis(b.attrs(), indices.rank()));
  if (!depth.is_static()) {
    Shape shape = indices.shape();
    shape.insert(shape.begin() + axis, depth);
    return b.add_result(result_of_type(b, {values.dtype(), shape}));
  }
  if (opset_of(b) >= 11) indices = select(indices < scalar(b, 0), indices + scalar(b, depth.size()), indices);
  const Expr on = b.emit("Gather", {values, scalar(b, 1)}, {{"axis", 0}});
  const Expr off = b.emit("Gather", {values, scalar(b, 0)}, {{"axis", 0}});
  b.add_result(b.emit("OneHot", {indices, on, off}, {{"depth", depth.size()}, {"axis", axis}}));
}

// Its own inverse. Integers are complemented, which cannot overflow.
Expr in_reverse_order(Expr x) { return is_float(x.dtype()) ? -x : scalar(x.builder(), -1, x.dtype()) - x; }

void top_k(Builder& b) {
  const Expr x = b.input(0);
  const size_t axis = search_axis(b.attrs(), x.rank());
  const size_t last = x.rank() - 1;
  const Dim k = b.has_input(1) ? count_operand(b, "K") : b.attrs().integer("k");
  if (!k.is_static()) {
    Shape shape = x.shape();
    shape[axis] = k;
    b.add_result(result_of_type(b, {x.dtype(), shape}));
    return b.add_result(result_of_type(b, {DType::Int64, shape}));
  }
  const auto directed = [&](Expr values) { return flag(b, "largest", true) ? values : in_reverse_order(values); };
  const std::vector<Expr> found =
      b.emit_many("TopK", {directed(swap_axes(x, axis, last))}, {{"k", k.size()}, {"sorted", flag(b, "sorted", true)}});
  b.add_result(swap_axes(directed(found[0]), axis, last));
  b.add_result(swap_axes(cast(found[1], DType::Int64), axis, last));
}

void reverse_sequence(Builder& b) {
  operands::insist_on_rank(b.call(), 0, 2, Arity::kAny);
  const Expr x = b.input(0);
  const int64_t time = b.attrs().integer("time_axis", 0);
  const int64_t batch = b.attrs().integer("batch_axis", 1);
  insist(b.call(), (time == 0 && batch == 1) || (time == 1 && batch == 0), kSequenceAxes,
         "time_axis is {} and batch_axis is {}; one must be 0 and the other 1", time, batch);
  const auto time_axis = static_cast<size_t>(time);
  Shape along_batch(x.rank(), 1);
  along_batch[1 - time_axis] = x.shape()[1 - time_axis];
  operands::expect_type(b.call(), 1, operands::kIntegers);
  operands::expect_shape(b.call(), b.input(1).shape(), {along_batch[1 - time_axis]}, kIndexShape,
                         "the shape of sequence_lens");
  if (b.call().has_failed()) return;
  const Dim steps = x.shape()[time_axis];
  for (const int64_t length : known_integers(b.call(), 1).value_or(Sizes{})) {
    insist(b.call(), length >= 0 && !plainly_fails(at_most(length, steps)), kIndexRange,
           "sequence_lens holds {}; each must be from 0 to {}", length, steps);
  }
  Expr lengths = reshape(cast(b.input(1), DType::Int64), along_batch);
  if (is_for_running(b)) lengths = b.emit("ResolveIndex", {lengths, scalar(b, (steps + 1).size())});
  const Expr step = counting_along(b, steps, time_axis, x.rank());
  const Expr source = select(step < lengths, lengths - step - scalar(b, 1), step);
  b.add_result(take_along(x, broadcast_to(source, x.shape()), time_axis));
}

// How many elements of an operand are not zero. For an input that is yet to be generated, the checked result's guess.
Dim count_of_nonzero(Builder& b, size_t position, size_t result_axis) {
  if (const std::optional<std::vector<double>> known = known_numbers(b.call(), position)) {
    return std::count_if(known->begin(), known->end(), [](double value) { return value != 0; });
  }
  if (b.purpose() == Builder::Purpose::Types) return open_sizes(b, 1)[0];
  if (is_for_running(b) && b.call().is_graph_input(position) && b.call().declared(0) != nullptr) {
    return b.call().declared(0)->shape[result_axis];
  }
  throw Declined(kComputedCount, operands::message(b.call(),
                                                   "a size that depends on computed values is unsupported; cut "
                                                   "the model before this node with 'msconv convert --extract'"));
}

// The row-major positions of the `count` elements that are not zero. Of equal elements, TopK takes the first.
Expr nonzero_positions(Expr x, const Dim& count) {
  Builder& b = x.builder();
  if (!count.is_static() || !is_static(x.shape())) return result_of_type(b, {DType::Int64, {count}});
  const Dim total = element_count(x.shape());
  Expr is_set = cast(cast(reshape(x, {total}), DType::Bool), DType::Int32);
  if (count.size() > total.size()) is_set = broadcast_to(scalar(b, 0, DType::Int32), {count});  // Only a guess can be.
  return cast(b.emit_many("TopK", {is_set}, {{"k", count.size()}})[1], DType::Int64);
}

void non_zero(Builder& b) {
  const Expr x = b.input(0);
  const Dim count = count_of_nonzero(b, 0, 1);
  const Shape shape = operands::at_least_1d(x.shape());
  const Expr positions = reshape(nonzero_positions(x, count), {1, count});
  Sizes strides;
  Sizes lengths;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides.push_back(std::max<int64_t>(b.size(element_count(axes_from(shape, axis + 1))), 1));
    lengths.push_back(std::max<int64_t>(b.size(shape[axis]), 1));
  }
  const Sizes column{std::ssize(shape), 1};
  const Expr quotients = b.emit("FloorDiv", {positions, integers_constant(b, strides, DType::Int64, column)});
  b.add_result(b.emit("FloorMod", {quotients, integers_constant(b, lengths, DType::Int64, column)}));
}

void compress(Builder& b) {
  operands::expect_type(b.call(), 1, operands::kBools);
  operands::insist_on_rank(b.call(), 1, 1, 1);
  const Expr x = b.attrs().has("axis") ? b.input(0) : reshape(b.input(0), {element_count(b.input(0).shape())});
  const size_t axis = single_axis(b.attrs(), x.rank());
  expect(b.call(), at_most(b.input(1).shape()[0], x.shape()[axis]), kIndexShape,
         "the condition has {} elements; it may have up to {}", b.input(1).shape()[0], x.shape()[axis]);
  const Expr positions = nonzero_positions(b.input(1), count_of_nonzero(b, 1, axis));
  b.add_result(b.emit("Gather", {x, positions}, {{"axis", static_cast<int64_t>(axis)}}));
}

const OpFamily kIndexing{
    "ONNX indexing",
    {
        composite("onnx.Gather", 2, gather, "Slices of the data along the axis. A negative index counts from the end."),
        composite("onnx.GatherElements", 2, gather_elements,
                  "For each index, the element at that place along the axis."),
        composite("onnx.GatherND", 2, gather_nd, "Slices of the data at coordinates, within each batch."),
        composite("onnx.ScatterElements", 3, scatter_elements,
                  "The data with updates stored, or combined, at places along the axis.", {}, {"onnx.Scatter"}),
        composite("onnx.ScatterND", 3, scatter_nd, "The data with slices stored, or combined, at coordinates."),
        composite("onnx.OneHot", 3, one_hot,
                  "A new axis that holds the on value at each index and the off value elsewhere."),
        composite("onnx.TopK", {1, 2}, top_k, "The k largest or smallest elements along the axis, and their indices."),
        composite("onnx.ReverseSequence", 2, reverse_sequence, "Reverses the first steps of each sequence."),
        composite("onnx.NonZero", 1, non_zero, "The coordinates of the elements that are not zero."),
        composite("onnx.Compress", 2, compress, "The slices along the axis where the condition is true."),
    }};

}  // namespace
}  // namespace msconv::onnx_ops
