// Primitives that take places from a tensor of indices. An index out of range is legal: it reads 0 and writes nothing.
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/operands.h"

namespace msconv {
namespace {

using namespace operands;

const Rule kBatchDims{"gather.batch-dims", Basis::Format, "Gather in a graph kernel has no batch axes."};
const Rule kIndexDepth{
    "index.depth", Basis::Mathematics,
    "The last axis of GatherNd's and TensorScatterAdd's indices is static, from 1 to the data's rank."};
const Rule kUpdates{"scatter.updates.shape", Basis::Mathematics, "TensorScatterAdd has one update for each index."};
const Rule kSegmentIds{"segment.ids.shape", Basis::Mathematics,
                       "The shape of UnsortedSegmentSum's ids is a prefix of the data's."};
const Rule kNewAxis{"index.count", Basis::Mathematics, "num_segments, TopK's k and OneHot's depth are not negative."};
const Rule kTopCount{"top-k.count", Basis::Mathematics, "TopK takes no more elements than its axis has."};
const Rule kOneHotValues{"one-hot.values", Basis::Format, "OneHot's on and off values are scalars."};

Shape axes_from(const Shape& shape, size_t begin) { return axes_between(shape, begin, shape.size()); }

void add_indexed(Call& call, DType dtype, Shape shape) {
  call.add_result({dtype, result_shape(call, std::move(shape)), stated_layout(call, call.input(0).layout)});
}

int64_t new_axis_size(const Call& call, std::string_view name) {
  const int64_t size = call.attrs().integer(name);
  insist(call, size >= 0, kNewAxis, "{} is {}; it must be 0 or more", name, size);
  return size;
}

void infer_gather(Call& call) {
  expect_type(call, 1, kIntegers);
  const int64_t batch_dims = call.attrs().integer("batch_dims", 0);
  insist(call, batch_dims == 0, kBatchDims, "batch_dims is {}; it must be 0", batch_dims);
  const Shape& data = call.input(0).shape;
  const size_t axis = single_axis(call.attrs(), data.size());
  Shape indices = call.input(1).shape;
  // A scalar index is written [1] too. Only the declared result tells them apart.
  const TensorType* declared = call.declared(0);
  if (indices == Shape{1} && declared != nullptr && declared->shape.size() + 1 == data.size()) indices.clear();
  add_indexed(call, call.input(0).dtype,
              joined(joined(axes_between(data, 0, axis), indices), axes_from(data, axis + 1)));
}

// The shape of all the slices of the data that the indices name.
Shape indexed_slices(Call& call, Shape indices) {
  expect_type(call, 1, kIntegers);
  insist_on_rank(call, 1, 1, Arity::kAny);
  const Shape& data = call.input(0).shape;
  const Dim depth = indices.back();
  insist(call, depth.is_static() && depth.size() >= 1 && static_cast<size_t>(depth.size()) <= data.size(), kIndexDepth,
         "each index has {} coordinates; for data {} it must have from 1 to {}", depth, data, data.size());
  indices.pop_back();
  return joined(std::move(indices), axes_from(data, static_cast<size_t>(depth.size())));
}

void infer_gather_nd(Call& call) { add_indexed(call, call.input(0).dtype, indexed_slices(call, call.input(1).shape)); }

template <const TypeSet& allowed>
void infer_scatter(Call& call) {
  expect_type(call, 0, allowed);
  expect_same_type(call, 2, 0);
  Shape indices = call.input(1).shape;
  if (indices.size() == 1) indices.emplace_back(1);  // AKG reads a vector as that many indices of the first axis.
  expect_shape(call, call.input(2).shape, indexed_slices(call, indices), kUpdates, "the shape of the updates");
  call.add_result(call.input(0));
}

void infer_segment_sum(Call& call) {
  expect_type(call, 0, kReals);
  expect_type(call, 1, kIntegers);
  const Shape& data = call.input(0).shape;
  const Shape& ids = call.input(1).shape;
  insist_on_rank(call, 1, 0, data.size());
  expect_shape(call, ids, axes_between(data, 0, ids.size()), kSegmentIds, "the shape of the ids");
  add_indexed(call, call.input(0).dtype, joined({new_axis_size(call, "num_segments")}, axes_from(data, ids.size())));
}

void infer_one_hot(Call& call) {
  expect_type(call, 0, kIntegers);
  const DType dtype = shared_type(call, kOrdered, 1, 3);
  expect_shape(call, call.input(1).shape, {1}, kOneHotValues, "the on value");
  expect_shape(call, call.input(2).shape, {1}, kOneHotValues, "the off value");
  Shape shape = call.input(0).shape;
  const size_t axis = one_hot_axis(call.attrs(), shape.size());
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), new_axis_size(call, "depth"));
  add_indexed(call, dtype, std::move(shape));
}

void infer_top_k(Call& call) {
  expect_type(call, 0, kReals);
  insist_on_rank(call, 0, 1, Arity::kAny);
  call.attrs().flag("sorted", true);  // Throws if it is no bool.
  Shape shape = call.input(0).shape;
  const int64_t k = new_axis_size(call, "k");
  expect(call, at_most(k, shape.back()), kTopCount, "k is {}; it must be at most {}, the size of the axis", k,
         shape.back());
  shape.back() = k;
  call.add_result({call.input(0).dtype, shape});
  call.add_result({DType::Int32, shape});
}

void infer_resolve_index(Call& call) {
  const DType dtype = shared_type(call, kIntegers, 0, 2);
  call.add_result({dtype, broadcast_together(call, call.input(0).shape, call.input(1).shape)});
}

const OpFamily kIndexing{
    "indexing",
    {
        also_called(primitive("Gather", 2, infer_gather,
                              "Slices of the data along the axis; 0 for an index out of range.", {{2, "axis"}}),
                    {"GatherV2"}),
        primitive("GatherNd", 2, infer_gather_nd, "Slices of the data at coordinates; 0 for those out of range."),
        primitive("TensorScatterAdd", 3, infer_scatter<kReals>,
                  "The data with updates added at coordinates; those out of range are dropped."),
        primitive("TensorScatterUpdate", 3, infer_scatter<kOrdered>,
                  "The data with updates stored at coordinates. Of several for one place, any may stay."),
        primitive("TensorScatterMul", 3, infer_scatter<kReals>, "The data, multiplied by updates at coordinates."),
        primitive("TensorScatterMax", 3, infer_scatter<kReals>,
                  "The larger of the data and the updates at coordinates."),
        primitive("TensorScatterMin", 3, infer_scatter<kReals>,
                  "The smaller of the data and the updates at coordinates."),
        primitive("TopK", 1, infer_top_k,
                  "The k largest elements along the last axis, from the largest down, and their int32 indices.",
                  {{1, "k"}}),
        primitive("ResolveIndex", 2, infer_resolve_index,
                  "Index a into an axis of size b, counted from the end if it is negative. Undecided if out of range."),
        primitive("UnsortedSegmentSum", 2, infer_segment_sum,
                  "Sums the slices that share an id; ids out of range are dropped.", {{2, "num_segments"}}),
        primitive("OneHot", 3, infer_one_hot,
                  "A new axis that holds the on value at each index and the off value elsewhere.", {{1, "depth"}}),
    }};

}  // namespace
}  // namespace msconv
