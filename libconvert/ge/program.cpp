#include "libconvert/ge/program.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "libconvert/ge/mapping.h"
#include "libconvert/ge/signature.h"
#include "libconvert/ops/op.h"

namespace msconv::ge {
namespace {

using Element = AttrType::Element;

std::map<std::string_view, MappedPrimitive>& table() {
  static std::map<std::string_view, MappedPrimitive> entries;
  return entries;
}

View add_slot(Program& program, DType dtype, Sizes shape, std::optional<Tensor> constant = {}) {
  if (element_count(shape) == 0) constant = Tensor::zeros(dtype, shape);
  program.slots.push_back({dtype, shape, std::move(constant)});
  return {program.slots.size() - 1, dtype, std::move(shape)};
}

std::vector<bool> needed_nodes(const Graph& graph) {
  std::vector<bool> is_read(graph.values.size());
  for (const ValueId id : graph.outputs) is_read[id] = true;
  std::vector<bool> is_needed(graph.nodes.size());
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    is_needed[i] = is_assignment(node) ||
                   std::any_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) { return is_read[id]; });
    if (!is_needed[i]) continue;
    // The second operand of Allow only widens the reference's radius.
    const size_t count = node.op == "Allow" ? 1 : node.inputs.size();
    for (size_t position = 0; position < count; ++position) is_read[node.inputs[position]] = true;
  }
  return is_needed;
}

void map_node(Mapping& op, const Target& target) {
  const Node& node = op.node();
  if (node.op.starts_with(kOpPrefix)) return call_as_itself(op, target);
  const OpDef* def = find_op(node.op);
  const auto found = table().find(def != nullptr ? def->name : node.op);
  if (found == table().end()) op.refuse("no Graph Engine operator is known to compute it");
  const MappedPrimitive& entry = found->second;
  entry.map(op, entry.type.empty() ? entry.primitive : entry.type);
}

}  // namespace

TypedAttr flag_attr(std::string name, bool value) { return {std::move(name), {Element::Bool}, value}; }
TypedAttr int_attr(std::string name, int64_t value) { return {std::move(name), {Element::Int}, value}; }
TypedAttr ints_attr(std::string name, const Sizes& values) { return {std::move(name), {Element::Int, 1}, values}; }
TypedAttr text_attr(std::string name, std::string_view value) { return {std::move(name), {Element::String}, value}; }
TypedAttr type_attr(std::string name, DType value) {
  return {std::move(name), {Element::Type}, static_cast<int64_t>(type_of(value))};
}

View reshaped(const View& view, Sizes shape) {
  if (element_count(view.shape) != element_count(shape)) {
    throw Error(
        fmt::format("internal error: {} is taken for {}", msconv::to_string(view.shape), msconv::to_string(shape)));
  }
  return {view.slot, view.dtype, std::move(shape)};
}

View with_format(View view, std::string_view format) {
  view.format = format;
  return view;
}

std::vector<Operand> variadic(const std::vector<View>& members, std::string_view port) {
  std::vector<Operand> operands(members.begin(), members.end());
  for (Operand& operand : operands) operand.dynamic_port = port;
  return operands;
}

Sizes broadcast_shape(Sizes a, const Sizes& b) {
  if (a.size() < b.size()) a.insert(a.begin(), b.size() - a.size(), 1);
  for (size_t back = 1; back <= b.size(); ++back) {
    if (a[a.size() - back] == 1) a[a.size() - back] = b[b.size() - back];
  }
  return a;
}

View Mapping::new_slot(DType dtype, Sizes shape) { return add_slot(program_, dtype, std::move(shape)); }

View Mapping::constant(Tensor data) { return add_slot(program_, data.dtype(), data.shape(), data); }

View Mapping::scalar(DType dtype, double value) {
  Tensor data = Tensor::zeros(dtype, {});
  data.parts().set_number(0, value);
  return constant(std::move(data));
}

Operand Mapping::setting(const Sizes& values) { return setting(values, {static_cast<int64_t>(values.size())}); }

// Every port for a setting takes int32, and not every one takes int64.
Operand Mapping::setting(const Sizes& values, Sizes shape) {
  const bool is_narrow = std::all_of(values.begin(), values.end(), [](int64_t value) {
    return value >= std::numeric_limits<int32_t>::min() && value <= std::numeric_limits<int32_t>::max();
  });
  return {constant(Tensor::from_integers(is_narrow ? DType::Int32 : DType::Int64, std::move(shape), values)),
          Operand::Kind::Setting};
}

View Mapping::call(std::string_view type, std::vector<Operand> inputs, DType dtype, Sizes shape,
                   std::vector<TypedAttr> attrs) {
  View result = new_slot(dtype, std::move(shape));
  if (result.is_empty()) return result;
  const View output = with_format(result, inputs.at(0).view.format);
  program_.calls.push_back({std::string(type), std::move(inputs), std::move(attrs), {output}, node_.name});
  return result;
}

void Mapping::call_for_results(std::string_view type, std::vector<Operand> inputs, std::vector<TypedAttr> attrs,
                               const std::vector<std::string>& formats) {
  OpCall made{std::string(type), std::move(inputs), std::move(attrs), {}, node_.name};
  for (size_t i = 0; i < node_.outputs.size(); ++i) {
    const View result = new_slot(result_type(i).dtype, result_shape(i));
    made.outputs.push_back(with_format(result, formats.at(i)));
    add_result(result);
  }
  const auto is_empty = [](const View& view) { return view.is_empty(); };
  if (!std::all_of(made.outputs.begin(), made.outputs.end(), is_empty)) program_.calls.push_back(std::move(made));
}

View Mapping::cast(const View& x, DType dtype) {
  if (x.dtype == dtype) return x;
  return call("Cast", {x}, dtype, x.shape, {int_attr("dst_type", static_cast<int64_t>(type_of(dtype)))});
}

View Mapping::broadcast(const View& x, Sizes shape) {
  if (element_count(x.shape) == element_count(shape)) return reshaped(x, std::move(shape));
  const auto surplus = static_cast<ptrdiff_t>(x.shape.size() - std::min(x.shape.size(), shape.size()));
  const View source = reshaped(x, {x.shape.begin() + surplus, x.shape.end()});
  return call("BroadcastTo", {source, setting(shape)}, x.dtype, shape);
}

void Mapping::add_result(const View& result) {
  const size_t position = results_added_++;
  views_[node_.outputs.at(position)] = reshaped(cast(result, result_type(position).dtype), result_shape(position));
}

void Mapping::overwrite_first_input(const View& contents) {
  views_[node_.inputs[0]] = broadcast(contents, input(0).shape);
}

void Mapping::refuse(std::string_view why) const {
  const bool is_step = !node_.origin_op.empty();
  const std::string what = is_step ? fmt::format("{}, a step of {},", node_.op, node_.origin_op) : node_.op;
  throw Error(printable(
      fmt::format("{}: {}: {} cannot go to Ascend: {}", graph_.path, is_step ? node_.origin : node_.name, what, why)));
}

MappingTable::MappingTable(std::initializer_list<MappedPrimitive> entries) {
  for (const MappedPrimitive& entry : entries) table().emplace(entry.primitive, entry);
}

Program make_program(const Graph& graph, const Target& target) {
  Program program;
  std::vector<View> views(graph.values.size());
  for (const ValueId id : graph.inputs) {
    views[id] = add_slot(program, graph.type(id).dtype, sizes_of(graph.type(id).shape));
    program.inputs.push_back(views[id].slot);
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const Value& value = graph.values[id];
    if (!value.constant || value.is_absent) continue;
    const Sizes shape = sizes_of(value.type.shape);
    views[id] = add_slot(program, value.type.dtype, shape, value.constant->data.reshaped(shape));
  }

  const std::vector<bool> is_needed = needed_nodes(graph);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!is_needed[i]) continue;
    Mapping op(graph, graph.nodes[i], program, views);
    map_node(op, target);
  }
  for (const Result& result : results_of(graph)) program.results.push_back(views[result.value]);
  return program;
}

std::vector<std::string_view> mapped_primitives() {
  std::vector<std::string_view> names;
  names.reserve(table().size());
  for (const auto& [name, entry] : table()) names.push_back(name);
  return names;
}

}  // namespace msconv::ge
