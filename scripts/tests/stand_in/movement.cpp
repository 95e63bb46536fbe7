// The stand-in's operators that move or index elements.
#include <algorithm>

#include "scripts/tests/stand_in/state.h"

namespace stand_in {
namespace {

// A host constant with an entry, or several, for each axis of the first input.
Shape per_axis(const Operation& op, size_t position, size_t each = 1) {
  Shape list = op.inputs[position].integers();
  require(list.size() == each * op.inputs[0].shape.size(), op.type + " has a setting for each axis", 100021);
  return list;
}

// Element i along each axis comes from source(axis, i).
Array rearranged(const Array& x, const Shape& shape, const std::function<int64_t(size_t, int64_t)>& source) {
  return tabulate(x.type, shape, [&](Shape place) {
    for (size_t axis = 0; axis < place.size(); ++axis) place[axis] = source(axis, place[axis]);
    return x.at(place);
  });
}

Array broadcast_to(const Operation& op) {
  const Array& x = op.inputs[0];
  const Shape shape = op.inputs[1].integers();
  require(broadcast(x.shape, shape) == shape, "BroadcastTo only stretches", 100021);
  return tabulate(x.type, shape, [&](const Shape& place) { return x.at(place); });
}

Array transpose(const Operation& op) {
  const Array& x = op.inputs[0];
  const Shape order = per_axis(op, 1);
  Shape shape;
  for (const int64_t axis : order) shape.push_back(x.shape[op.axis(axis)]);
  Shape source(order.size());
  return tabulate(x.type, shape, [&](const Shape& place) {
    for (size_t axis = 0; axis < order.size(); ++axis) source[static_cast<size_t>(order[axis])] = place[axis];
    return x.at(source);
  });
}

Array tile(const Operation& op) {
  const Array& x = op.inputs[0];
  Shape shape = per_axis(op, 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= x.shape[axis];
  return rearranged(x, shape, [&](size_t axis, int64_t i) { return i % x.shape[axis]; });
}

Array concat(const Operation& op) {
  require(op.scalar("N", "Int") == std::ssize(op.inputs), "N counts the inputs", 100023);
  const size_t axis = op.axis(op.scalar("concat_dim", "Int"));
  Shape shape = op.inputs[0].shape;
  for (size_t i = 1; i < op.inputs.size(); ++i) shape[axis] += op.inputs[i].shape.at(axis);
  return tabulate(op.inputs[0].type, shape, [&](Shape place) {
    size_t i = 0;
    for (; place[axis] >= op.inputs[i].shape[axis]; ++i) place[axis] -= op.inputs[i].shape[axis];
    return op.inputs[i].at(place);
  });
}

Array slice(const Operation& op) {
  const Shape offsets = per_axis(op, 1);
  return rearranged(op.inputs[0], per_axis(op, 2), [&](size_t axis, int64_t i) { return offsets[axis] + i; });
}

// As Python slices.
Array strided_slice(const Operation& op) {
  for (const char* mask : {"begin_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
    if (op.scalar(mask, "Int", 0) != 0) throw Failure(100023, "the stand-in has only end_mask");
  }
  const Array& x = op.inputs[0];
  Shape begin = per_axis(op, 1);
  const Shape end = per_axis(op, 2);
  const Shape steps = per_axis(op, 3);
  Shape shape(begin.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t length = x.shape[axis];
    const int64_t back = steps[axis] < 0 ? 1 : 0;
    require(steps[axis] != 0, "a stride is not 0", 100021);
    const auto bounded = [&](int64_t i) { return std::clamp(i < 0 ? i + length : i, -back, length - back); };
    const bool is_open = (op.scalar("end_mask", "Int", 0) >> axis & 1) != 0;
    const int64_t stop = is_open ? (back == 1 ? -1 : length) : bounded(end[axis]);
    begin[axis] = bounded(begin[axis]);
    for (int64_t i = begin[axis]; back == 1 ? i > stop : i < stop; i += steps[axis]) ++shape[axis];
  }
  return rearranged(x, shape, [&](size_t axis, int64_t i) { return begin[axis] + i * steps[axis]; });
}

Array pad(const Operation& op) {
  const Array& x = op.inputs[0];
  require(op.inputs[1].shape == Shape{std::ssize(x.shape), 2}, "paddings has a row of two for each axis", 100021);
  const Shape widths = per_axis(op, 1, 2);
  Shape shape = x.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] += widths[2 * axis] + widths[2 * axis + 1];
  const Number fill = op.inputs.size() > 2 ? op.inputs[2].values.at(0) : 0;
  return tabulate(x.type, shape, [&](Shape place) {
    for (size_t axis = 0; axis < place.size(); ++axis) {
      place[axis] -= widths[2 * axis];
      if (place[axis] < 0 || place[axis] >= x.shape[axis]) return fill;
    }
    return x.at(place);
  });
}

int64_t index_at(const Array& indices, const Shape& place) { return static_cast<int64_t>(indices.at(place).real()); }

Array gather(const Operation& op) {
  const Array& x = op.inputs[0];
  const Array& indices = op.inputs[1];
  const size_t axis = op.axis(op.inputs[2].integers().at(0));
  const size_t rest = axis + indices.shape.size();
  return tabulate(x.type, part(x.shape, 0, axis) + indices.shape + part(x.shape, axis + 1), [&](const Shape& place) {
    return x.at(part(place, 0, axis) + Shape{index_at(indices, part(place, axis, rest))} + part(place, rest));
  });
}

// Where in the data an element of the slices that the indices name lies.
Shape indexed_place(const Array& indices, const Shape& place) {
  const size_t leading = indices.shape.size() - 1;
  Shape source;
  for (int64_t i = 0; i < indices.shape.back(); ++i)
    source.push_back(index_at(indices, part(place, 0, leading) + Shape{i}));
  return source + part(place, leading);
}

Shape indexed_shape(const Array& x, const Array& indices) {
  return part(indices.shape, 0, indices.shape.size() - 1) + part(x.shape, static_cast<size_t>(indices.shape.back()));
}

Array gather_nd(const Operation& op) {
  const Array& x = op.inputs[0];
  return tabulate(x.type, indexed_shape(x, op.inputs[1]),
                  [&](const Shape& place) { return x.at(indexed_place(op.inputs[1], place)); });
}

Array scatter_add(const Operation& op) {
  Array x = op.inputs[0];
  const Array& updates = op.inputs[2];
  require(updates.shape == indexed_shape(x, op.inputs[1]), "there is an update for each index", 100021);
  for_places(updates.shape, [&](const Shape& place) { x.at(indexed_place(op.inputs[1], place)) += updates.at(place); });
  return x;
}

Array segment_sum(const Operation& op) {
  const Array& x = op.inputs[0];
  const size_t leading = op.inputs[1].shape.size();
  Array sums =
      tabulate(x.type, op.inputs[2].integers() + part(x.shape, leading), [](const Shape&) { return Number(); });
  for_places(x.shape, [&](const Shape& place) {
    const int64_t id = index_at(op.inputs[1], part(place, 0, leading));
    if (id >= 0 && id < sums.shape[0]) sums.at(Shape{id} + part(place, leading)) += x.at(place);
  });
  return sums;
}

Array one_hot(const Operation& op) {
  const Array& indices = op.inputs[0];
  require(op.inputs[2].shape.empty() && op.inputs[3].shape.empty(), "the on and off values are scalars", 100021);
  const int64_t given = op.scalar("axis", "Int", -1);
  const size_t axis = given < 0 ? indices.shape.size() : static_cast<size_t>(given);
  const Shape shape = part(indices.shape, 0, axis) + op.inputs[1].integers() + part(indices.shape, axis);
  return tabulate(op.inputs[2].type, shape, [&](const Shape& place) {
    return op.inputs[index_at(indices, part(place, 0, axis) + part(place, axis + 1)) == place[axis] ? 2 : 3].values[0];
  });
}

// Its window and strides are inputs, and so test host constants in an operator that goes as itself.
Array max_pool_v2(const Operation& op) {
  Operation plain = op;
  plain.attrs["ksize"].type = plain.attrs["strides"].type = "ListInt";
  for (const int64_t size : per_axis(op, 1)) plain.attrs["ksize"].numbers.push_back(Real(size));
  for (const int64_t stride : per_axis(op, 2)) plain.attrs["strides"].numbers.push_back(Real(stride));
  return find_operator("MaxPool")->compute(plain);
}

Array upsample(const Operation& op) {
  const Array& x = op.inputs[0];
  require(op.attrs.contains("scale") && op.attrs.at("scale").type == "Float", "scale is a Float", 100023);
  const Shape factors{1, 1, op.scalar("stride_h", "Int", 2), op.scalar("stride_w", "Int", 2)};
  const Shape shape{x.shape.at(0), x.shape.at(1), x.shape.at(2) * factors[2], x.shape.at(3) * factors[3]};
  Array result = rearranged(x, shape, [&](size_t axis, int64_t i) { return i / factors[axis]; });
  for (Number& value : result.values) value *= op.attrs.at("scale").numbers[0];
  return result;
}

}  // namespace

Operators movement_operators() {
  return {
      {"BroadcastTo", {"Tc", broadcast_to}},
      {"Transpose", {"Tc", transpose}},
      {"Tile", {"Tc", tile}},
      {"ConcatD", {"*", concat}},
      {"Slice", {"Tcc", slice}},
      {"StridedSlice", {"Tccc", strided_slice}},
      {"Pad", {"Tc", pad}},
      {"PadV2", {"TcT", pad}},
      {"GatherV2", {"Tic", gather}},
      {"GatherNd", {"Ti", gather_nd}},
      {"TensorScatterAdd", {"TiT", scatter_add}},
      {"UnsortedSegmentSum", {"Tic", segment_sum}},
      {"OneHot", {"icTT", one_hot}},
      {"MaxPoolV2", {"Tcc", max_pool_v2}},
      {"Upsample", {"T", upsample}},
  };
}

}  // namespace stand_in
