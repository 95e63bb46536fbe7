// The primitives that move, index or store elements, as Graph Engine operators; and GE's own operators as themselves.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "libconvert/ge/binding.h"
#include "libconvert/ge/catalog.h"
#include "libconvert/ge/mapping.h"
#include "libconvert/ge/signature.h"
#include "libconvert/ops/geometry.h"

namespace msconv::ge {
namespace {

Sizes axes_between(const Sizes& shape, size_t begin, size_t end) {
  return {shape.begin() + static_cast<ptrdiff_t>(begin), shape.begin() + static_cast<ptrdiff_t>(end)};
}

Sizes joined(Sizes front, const Sizes& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

View sliced(Mapping& op, const View& x, const Sizes& offsets, const Sizes& shape) {
  if (shape == x.shape) return x;
  return op.call("Slice", {x, op.setting(offsets), op.setting(shape)}, x.dtype, shape);
}

View cropped(Mapping& op, const View& x, const Sizes& shape) { return sliced(op, x, Sizes(shape.size(), 0), shape); }

void pass_on(Mapping& op, std::string_view /*type*/) { op.add_result(op.input(0)); }
void broadcast_to(Mapping& op, std::string_view /*type*/) {
  op.add_result(op.broadcast(op.input(0), op.result_shape()));
}

void transpose(Mapping& op, std::string_view /*type*/) {
  const std::vector<size_t> order = permutation(op.attrs(), op.input(0).shape.size());
  op.add_result(transposed(op, op.input(0), {order.begin(), order.end()}));
}

void tile(Mapping& op, std::string_view type) {
  const View& x = op.input(0);
  const Sizes multiples = tile_multiples(op.attrs(), x.shape.size());
  if (multiples.empty()) return op.add_result(x);
  const View source = reshaped(x, joined(Sizes(multiples.size() - x.shape.size(), 1), x.shape));
  op.add_result(op.call(type, {source, op.setting(multiples)}, x.dtype, op.result_shape()));
}

void concat(Mapping& op, std::string_view type) {
  std::vector<View> parts;
  for (size_t i = 0; i < op.input_count(); ++i) {
    if (!op.input(i).is_empty()) parts.push_back(op.input(i));
  }
  if (parts.size() < 2) return op.add_result(parts.empty() ? op.filled(op.result_dtype(), {0}, 0) : parts[0]);
  const auto axis = static_cast<int64_t>(single_axis(op.attrs(), parts[0].shape.size()));
  op.add_result(op.call(type, variadic(parts, "x"), parts[0].dtype, op.result_shape(),
                        {int_attr("concat_dim", axis), int_attr("N", std::ssize(parts))}));
}

void split(Mapping& op, std::string_view /*type*/) {
  const View& x = op.input(0);
  const size_t axis = single_axis(op.attrs(), x.shape.size());
  Sizes offsets(x.shape.size(), 0);
  Sizes shape = x.shape;
  for (size_t i = 0; i < op.node().outputs.size(); ++i) {
    shape[axis] = op.result_shape(i).empty() ? 1 : op.result_shape(i)[axis];
    op.add_result(sliced(op, x, offsets, shape));
    offsets[axis] += shape[axis];
  }
}

// The masks are resolved here. Only a backward slice that includes element 0 needs one, for its end.
void strided_slice(Mapping& op, std::string_view type) {
  const View& x = op.input(0);
  Sizes begin;
  Sizes end;
  Sizes strides;
  Sizes shape;
  int64_t end_mask = 0;
  if (x.shape.empty()) return op.add_result(x);
  if (x.shape.size() >= 63) op.refuse("its masks cannot name so many axes");
  for (const AxisSlice& axis : slice_per_axis(op.attrs(), x.shape)) {
    const int64_t step = axis.count > 1 ? axis.step : 1;
    const int64_t past_last = axis.begin + (axis.count - 1) * step + (step > 0 ? 1 : -1);
    if (past_last < 0) end_mask |= int64_t{1} << shape.size();
    begin.push_back(axis.begin);
    end.push_back(std::max<int64_t>(past_last, 0));
    strides.push_back(step);
    shape.push_back(axis.count);
  }
  op.add_result(op.call(type, {x, op.setting(begin), op.setting(end), op.setting(strides)}, x.dtype, shape,
                        {int_attr("begin_mask", 0), int_attr("end_mask", end_mask), int_attr("ellipsis_mask", 0),
                         int_attr("new_axis_mask", 0), int_attr("shrink_axis_mask", 0)}));
}

void pad(Mapping& op, std::string_view /*type*/) {
  const Attrs& attrs = op.attrs();
  op.add_result(padded(op, op.input(0), attrs.integers("head"), attrs.integers("tail"), attrs.number("pad_val", 0)));
}

void unpad(Mapping& op, std::string_view /*type*/) { op.add_result(cropped(op, op.input(0), op.result_shape())); }

// GE's own TransData sizes its tiles by the element type, and a graph kernel's are always 16 by 16.
void change_layout(Mapping& op, std::string_view /*type*/) {
  if (op.attrs().text("dst_format") == kFractalNz) return op.add_result(to_fractals(op, op.input(0)));
  op.add_result(cropped(op, from_fractals(op, op.input(0)), op.result_shape()));
}

void unspecified(Mapping& op, std::string_view /*type*/) {
  op.add_result(op.constant(Tensor::zeros(op.result_dtype(), op.result_shape())));
}

template <size_t kGiven>
void assign(Mapping& op, std::string_view type) {
  const View given = op.input(kGiven);
  op.overwrite_first_input(op.input(1));
  // A fake result may be declared with one element, and then holds nothing of meaning.
  if (element_count(op.result_shape()) == 1 && element_count(given.shape) != 1) return unspecified(op, type);
  op.add_result(op.broadcast(given, op.result_shape()));
}

// GE takes only int32 and int64 indices.
View indices(Mapping& op, size_t position) {
  const View& given = op.input(position);
  return op.cast(given, given.dtype == DType::Int32 || size_of(given.dtype) < 4 ? DType::Int32 : DType::Int64);
}

// With no data, every index is out of range.
bool gives_zeros(Mapping& op) {
  if (op.input(0).is_empty()) op.add_result(op.filled(op.result_dtype(), op.result_shape(), 0));
  return op.input(0).is_empty();
}

void gather(Mapping& op, std::string_view type) {
  if (gives_zeros(op)) return;
  const View& x = op.input(0);
  const size_t axis = single_axis(op.attrs(), x.shape.size());
  const Sizes shape = joined(joined(axes_between(x.shape, 0, axis), op.input(1).shape),
                             axes_between(x.shape, axis + 1, x.shape.size()));
  op.add_result(op.call(type, {x, indices(op, 1), op.scalar_setting(static_cast<int64_t>(axis))}, x.dtype, shape));
}

Sizes indexed_slices(const Sizes& data, const Sizes& places) {
  return joined(axes_between(places, 0, places.size() - 1),
                axes_between(data, static_cast<size_t>(places.back()), data.size()));
}

void gather_nd(Mapping& op, std::string_view type) {
  if (gives_zeros(op)) return;
  const View& x = op.input(0);
  op.add_result(op.call(type, {x, indices(op, 1)}, x.dtype, indexed_slices(x.shape, op.input(1).shape)));
}

void scatter_add(Mapping& op, std::string_view type) {
  const View& x = op.input(0);
  if (op.input(2).is_empty()) return op.add_result(x);
  View places = indices(op, 1);
  if (places.shape.size() == 1) places = reshaped(places, {places.shape[0], 1});
  const View updates = reshaped(op.input(2), indexed_slices(x.shape, places.shape));
  op.add_result(op.call(type, {x, places, updates}, x.dtype, x.shape));
}

void segment_sum(Mapping& op, std::string_view type) {
  if (gives_zeros(op)) return;
  op.add_result(op.call(type, {op.input(0), indices(op, 1), op.scalar_setting(op.attrs().integer("num_segments"))},
                        op.result_dtype(), op.result_shape()));
}

void one_hot(Mapping& op, std::string_view type) {
  Sizes shape = op.input(0).shape;
  const auto axis = static_cast<int64_t>(one_hot_axis(op.attrs(), shape.size()));
  const int64_t depth = op.attrs().integer("depth");
  shape.insert(shape.begin() + axis, depth);
  op.add_result(
      op.call(type, {indices(op, 0), op.scalar_setting(depth), reshaped(op.input(1), {}), reshaped(op.input(2), {})},
              op.result_dtype(), shape, {int_attr("axis", axis)}));
}

const MappingTable kMovement{
    {"Reshape", pass_on},
    {"EquivFormat", pass_on},
    {"Allow", pass_on},
    {"BroadcastTo", broadcast_to},
    {"Transpose", transpose},
    {"Tile", tile},
    {"Concat", concat, "ConcatD"},
    {"Split", split},
    {"StridedSlice", strided_slice},
    {"PadAkg", pad},
    {"UnPadAkg", unpad},
    {"TransData", change_layout},
    {"Assign", assign<1>},
    {"InplaceAssign", assign<2>},
    {"Unspecified", unspecified},
    {"Gather", gather, "GatherV2"},
    {"GatherNd", gather_nd},
    {"TensorScatterAdd", scatter_add},
    {"UnsortedSegmentSum", segment_sum},
    {"OneHot", one_hot},
};

// GE's own operators.

// No header marks the ports whose contents decide a shape, so they are known by their names.
constexpr std::array<std::string_view, 18> kSettingPorts{
    "axes",      "axis",         "begin",   "concat_dim",       "depth",    "dimension", "dims",  "end",  "ksize",
    "multiples", "num_segments", "offsets", "orig_input_shape", "paddings", "perm",      "shape", "size", "strides"};

const Definition& definition_of(const Mapping& op, std::string_view type, const Target& target) {
  if (target.ge_ops != nullptr && !target.ge_ops->find(type).empty()) return target.ge_ops->find(type).front();
  const Definition* builtin = find_builtin(type);
  if (builtin == nullptr) op.refuse("its signature is not known; give its header with --ge-ops");
  return *builtin;
}

// A header's Type is a name or a number, at any depth of lists.
Json as_type_numbers(const Json& value) {
  if (value.is_array()) {
    Json::Array numbers;
    for (const Json& item : value.as_array()) numbers.push_back(as_type_numbers(item));
    return numbers;
  }
  if (!value.is_string()) return value;
  const std::optional<Type> type = find_type(value.as_string());
  return static_cast<int64_t>(type ? *type : type_of(parse_dtype(value.as_string()).value()));
}

// A default goes too, since the device's release may have another.
std::vector<TypedAttr> typed_attrs(const Mapping& op, const Definition& definition) {
  std::vector<TypedAttr> attrs;
  for (const Attribute& attr : definition.attrs) {
    const Json& value = op.attrs().has(attr.name) ? *op.attrs().find(attr.name) : attr.default_value;
    if (value.is_null()) continue;
    const AttrType type = find_attr_type(attr.type).value_or(AttrType{});
    if (type.element == AttrType::Element::Opaque) {
      op.refuse(fmt::format("its attribute {} is a {}, which cannot be passed", attr.name, attr.type));
    }
    attrs.push_back({attr.name, type, type.element == AttrType::Element::Type ? as_type_numbers(value) : value});
  }
  return attrs;
}

// A tensor that states no layout has the one that the operator's data_format names, if its rank fits.
std::string format_of(const TensorType& type, const std::vector<TypedAttr>& attrs, const Definition& definition) {
  if (type.layout != kDefaultLayout && type.layout != kPlainFormat) return type.layout;
  const bool is_pooling = find_builtin(definition.name) != nullptr;
  std::string implied = is_pooling ? "NCHW" : "";
  for (const TypedAttr& attr : attrs) {
    if (attr.name == "ksize" && is_pooling) implied = "NHWC";  // TensorFlow's order, where the rest are Caffe's.
  }
  for (const TypedAttr& attr : attrs) {
    if (attr.name == "data_format" && attr.value.is_string()) implied = attr.value.as_string();
  }
  if (is_pooling && implied.size() == 4 && type.shape.size() == 5) return "NC1HWC0";
  return !implied.empty() && implied.size() == type.shape.size() ? implied : std::string(kPlainFormat);
}

}  // namespace

View transposed(Mapping& op, const View& x, const Sizes& order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  Sizes shape;
  for (const int64_t axis : order) shape.push_back(x.shape[static_cast<size_t>(axis)]);
  return op.call("Transpose", {x, op.setting(order)}, x.dtype, shape);
}

View padded(Mapping& op, const View& x, const Sizes& before, const Sizes& after, double fill) {
  Sizes widths;
  Sizes shape = x.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    widths.insert(widths.end(), {before[axis], after[axis]});
    shape[axis] += before[axis] + after[axis];
  }
  if (shape == x.shape) return x;
  if (x.is_empty()) return op.filled(x.dtype, shape, fill);
  const Operand paddings = op.setting(widths, {std::ssize(shape), 2});
  if (fill == 0) return op.call("Pad", {x, paddings}, x.dtype, shape);
  return op.call("PadV2", {x, paddings, op.scalar(x.dtype, fill)}, x.dtype, shape);
}

View to_fractals(Mapping& op, const View& matrices) {
  const size_t batch_rank = matrices.shape.size() - 2;
  const Sizes batch = axes_between(matrices.shape, 0, batch_rank);
  const int64_t rows = ceil_div(matrices.shape[batch_rank], kFractalSide).size();
  const int64_t columns = ceil_div(matrices.shape.back(), kFractalSide).size();
  const Sizes after = joined(Sizes(batch_rank, 0), {rows * kFractalSide - matrices.shape[batch_rank],
                                                    columns * kFractalSide - matrices.shape.back()});
  const View whole = padded(op, matrices, Sizes(after.size(), 0), after);
  const View strips = reshaped(whole, {element_count(batch), rows * kFractalSide, columns, kFractalSide});
  return reshaped(transposed(op, strips, {0, 2, 1, 3}), joined(batch, {columns, rows, kFractalSide, kFractalSide}));
}

View from_fractals(Mapping& op, const View& fractals) {
  const size_t batch_rank = fractals.shape.size() - 4;
  const Sizes batch = axes_between(fractals.shape, 0, batch_rank);
  const int64_t columns = fractals.shape[batch_rank];
  const int64_t rows = fractals.shape[batch_rank + 1] * fractals.shape[batch_rank + 2];
  const View strips = reshaped(fractals, {element_count(batch), columns, rows, fractals.shape.back()});
  return reshaped(transposed(op, strips, {0, 2, 1, 3}), joined(batch, {rows, columns * fractals.shape.back()}));
}

void call_as_itself(Mapping& op, const Target& target) {
  const Node& node = op.node();
  const Graph& graph = op.graph();
  const std::string_view type = std::string_view(node.op).substr(kOpPrefix.size());
  const Definition& definition = definition_of(op, type, target);
  std::vector<TypedAttr> attrs = typed_attrs(op, definition);

  std::vector<std::optional<size_t>> positions;  // Of each tensor in the node's inputs; nothing for a skipped port.
  positions.reserve(op.input_count());
  for (size_t i = 0; i < op.input_count(); ++i) {
    positions.push_back(graph.values[node.inputs[i]].is_absent ? std::nullopt : std::optional(i));
  }
  const Sizes listed = op.attrs().integers(kSkippedInputs, {});
  for (const int64_t skipped : std::set(listed.begin(), listed.end())) {
    positions.insert(positions.begin() + std::clamp<int64_t>(skipped, 0, std::ssize(positions)), std::nullopt);
  }
  const auto ports = bind_by_count(definition.inputs, positions.size());
  if (!ports) op.refuse("its inputs do not fit its ports");

  std::vector<Operand> inputs;
  for (size_t i = 0; i < positions.size(); ++i) {
    Operand& operand = inputs.emplace_back(View{}, Operand::Kind::Absent);
    if (!positions[i]) continue;
    if ((*ports)[i].size() > 1) op.refuse("its inputs cannot be told apart among several variadic ports");
    const Port& port = (*ports)[i].front();
    const ValueId id = node.inputs[*positions[i]];
    const bool is_on_host = graph.values[id].constant || std::count(graph.inputs.begin(), graph.inputs.end(), id) > 0;
    const bool is_setting = is_on_host && is_integer(graph.type(id).dtype) &&
                            std::find(kSettingPorts.begin(), kSettingPorts.end(), port.name) != kSettingPorts.end();
    operand = {with_format(op.input(*positions[i]), format_of(graph.type(id), attrs, definition)),
               is_setting ? Operand::Kind::Setting : Operand::Kind::Data};
    if (port.kind == PortKind::Dynamic) operand.dynamic_port = port.name;
  }

  std::vector<std::string> formats;
  formats.reserve(node.outputs.size());
  for (const ValueId id : node.outputs) formats.push_back(format_of(graph.type(id), attrs, definition));
  op.call_for_results(type, std::move(inputs), std::move(attrs), formats);
}

}  // namespace msconv::ge
