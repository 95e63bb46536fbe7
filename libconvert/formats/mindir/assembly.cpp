#include "libconvert/formats/mindir/assembly.h"

#include <fmt/core.h>

#include <algorithm>

#include "libconvert/formats/mindir/settings.h"
#include "libconvert/support/text.h"

namespace msconv::mindir {
namespace {

using models::Parameter;
using Kind = Item::Kind;

const Rule kTupleSize{"mindir.tuple.too-large", Basis::Format,
                      "A MindIR tuple holds up to 65,536 items, nested up to 32 deep."};
const Rule kUnpacked{"mindir.tuple.unpacked-too-often", Basis::Format,
                     "A model's nodes take up to 2^17 items out of tuples and lists, and 64 more for each operator."};
const Rule kTupleIndex{"mindir.tuple.index", Basis::Format,
                       "An element is taken from a tuple, by a constant index that lies inside it."};
const Rule kOperand{"mindir.operand.unsupported", Basis::Format, "An operand is a tensor or a number."};
const Rule kArgumentCount{"mindir.input.count", Basis::Format,
                          "A MindIR node has no more inputs than its primitive has operands and settings."};
const Rule kComputedSetting{"mindir.setting.unsupported", Basis::Format,
                            "A setting is a constant. Only sizes, bounds and factors may be computed by the graph."};
const Rule kTraining{"mindir.training.unsupported", Basis::Format, "A model is exported for inference."};

constexpr size_t kMostTupleItems = 65536;
constexpr size_t kMostTupleDepth = 32;
constexpr size_t kUnpackedPerCall = 64;

// A Python number keeps its spelling, which tells it from a tensor of rank 0.
Value python_number(const Json& number) {
  const DType dtype = number.is_bool() ? DType::Bool : number.is_int() ? DType::Int64 : DType::Float32;
  Tensor data = Tensor::zeros(dtype, {});
  if (is_float(dtype)) {
    data.set_number(0, number.as_double());
  } else {
    data.set_integer(0, number.is_bool() ? int64_t{number.as_bool()} : number.as_int());
  }
  return {.name = "constant", .type = {dtype, {}}, .constant = Constant{std::move(data), number}};
}

const Json* attribute_for(const PrimitiveCall& call, std::string_view setting) {
  for (const auto& [name, value] : call.attributes) {
    if (setting_named_by(name) == setting) return &value;
  }
  return nullptr;
}

bool is_none(const Item& item) { return item.kind == Kind::Literal && item.literal->is_null(); }

// Their tuple of sizes is one vector to us.
bool gives_sizes(std::string_view primitive) { return primitive == "Shape" || primitive == "TensorToTuple"; }

}  // namespace

Item literal_item(Json value) {
  return {.kind = Kind::Literal, .literal = std::make_shared<const Json>(std::move(value))};
}

Item tuple_item(std::vector<Item> elements) {
  Item tuple{.kind = Kind::Tuple};
  for (const Item& element : elements) {
    tuple.weight += element.weight;
    tuple.depth = std::max(tuple.depth, element.depth + 1);
  }
  if (tuple.weight > kMostTupleItems || tuple.depth > kMostTupleDepth) {
    throw RuleError(kTupleSize, fmt::format("a tuple holds {} items, {} deep; it may hold up to {}, {} deep",
                                            tuple.weight, tuple.depth, kMostTupleItems, kMostTupleDepth));
  }
  tuple.elements = std::make_shared<const std::vector<Item>>(std::move(elements));
  return tuple;
}

std::string Assembly::unique(std::string name, std::map<std::string, size_t>& taken) {
  while (const size_t uses = taken[name]++) name += fmt::format("#{}", uses + 1);
  return name;
}

// A tuple is written once and can be used any number of times, so a small file could otherwise fill the memory.
void Assembly::count_unpacked(size_t items) {
  unpacked_ += items;
  if (!is_overgrown()) return;
  throw RuleError(kUnpacked, fmt::format("the nodes so far take {} items out of tuples and lists; they may take {}",
                                         unpacked_, allowed_));
}

Item Assembly::add_value(Value value) {
  value.name = unique(std::move(value.name), value_names_);
  return {.kind = Kind::Tensor, .index = graph_.add_value(std::move(value))};
}

Item Assembly::add_constant(std::string name, Tensor data) {
  TensorType type{data.dtype(), shape_of(data.shape())};
  return add_value({.name = std::move(name), .type = std::move(type), .constant = Constant{std::move(data), {}}});
}

Item Assembly::add_undefined(const std::string& name, Declaration declaration) {
  std::vector<Item> results;
  for (Value& value : declaration.values) {
    value.name = name;
    results.push_back(add_value(std::move(value)));
  }
  if (results.empty()) return {};
  return declaration.is_tuple ? tuple_item(std::move(results)) : results[0];
}

Item Assembly::add_node(Node node, const std::string& result_name, Declaration declaration) {
  const size_t index = graph_.nodes.size();
  node.name = unique(std::move(node.name), node_names_);
  if (declaration.values.empty()) declaration.values.push_back({.has_type = false});
  for (Value& value : declaration.values) {
    value.name = node.outputs.empty() ? result_name : fmt::format("{}:{}", result_name, node.outputs.size());
    node.outputs.push_back(add_value(std::move(value)).index);
  }
  graph_.nodes.push_back(std::move(node));
  if (declaration.is_tuple) tuple_nodes_.insert(index);
  return {.kind = Kind::Results, .index = index};
}

// A node that declares nothing has as many results as are taken from it.
ValueId Assembly::result(size_t node, size_t position) {
  std::vector<ValueId>& outputs = graph_.nodes[node].outputs;
  if (outputs.size() <= position) count_unpacked(position + 1 - outputs.size());
  while (outputs.size() <= position) {
    const std::string name = fmt::format("{}:{}", graph_.nodes[node].name, outputs.size());
    outputs.push_back(add_value({.name = name, .has_type = false}).index);
  }
  return outputs[position];
}

bool Assembly::is_tuple(const Item& item) const {
  return item.kind == Kind::Tuple || (item.kind == Kind::Literal && item.literal->is_array()) ||
         (item.kind == Kind::Results && tuple_nodes_.contains(item.index));
}

std::vector<Item> Assembly::elements(const Item& tuple) {
  if (!is_tuple(tuple)) return {tuple};
  std::vector<Item> items;
  if (tuple.kind == Kind::Tuple) {
    items = *tuple.elements;
  } else if (tuple.kind == Kind::Literal) {
    for (const Json& element : tuple.literal->as_array()) items.push_back(literal_item(element));
  } else {
    for (const ValueId id : graph_.nodes[tuple.index].outputs) items.push_back({.kind = Kind::Tensor, .index = id});
  }
  count_unpacked(items.size());
  return items;
}

Item Assembly::element(const Item& tuple, const Item& position, const std::string& name, bool is_name_given) {
  if (tuple.kind == Kind::Refused || position.kind == Kind::Refused) return {};
  const std::optional<Json> given = fixed(position);
  if (!given || !given->is_int()) throw RuleError(kTupleIndex, "the index is not a constant integer; it must be one");
  if (tuple.kind == Kind::Tensor || (tuple.kind == Kind::Results && gives_sizes(graph_.nodes[tuple.index].op))) {
    return add_node({.op = "TupleGetItem", .name = name, .inputs = {tensor(tuple)}, .attrs = {{"index", *given}}}, name,
                    {});
  }
  if (tuple.kind != Kind::Results && !is_tuple(tuple)) throw RuleError(kTupleIndex, "input 0 must be a tuple");
  size_t count = kMostTupleItems;
  if (tuple.kind == Kind::Tuple) count = tuple.elements->size();
  if (tuple.kind == Kind::Literal) count = tuple.literal->as_array().size();
  if (tuple.kind == Kind::Results && is_tuple(tuple)) count = graph_.nodes[tuple.index].outputs.size();
  const int64_t written = given->as_int();
  const auto at = static_cast<size_t>(written < 0 && is_tuple(tuple) ? written + static_cast<int64_t>(count) : written);
  if (at >= count) {
    throw RuleError(kTupleIndex, fmt::format("the index is {}; the tuple has {}", written, counted(count, "element")));
  }
  if (tuple.kind == Kind::Tuple) return (*tuple.elements)[at];
  if (tuple.kind == Kind::Literal) return literal_item(tuple.literal->as_array()[at]);
  const ValueId id = result(tuple.index, at);
  if (is_name_given) graph_.values[id].name = unique(name, value_names_);
  return {.kind = Kind::Tensor, .index = id};
}

ValueId Assembly::tensor(const Item& item) {
  if (item.kind == Kind::Refused) return add_value({.name = "undefined", .has_type = false}).index;
  if (item.kind == Kind::Tensor) return item.index;
  if (is_tuple(item)) {  // Of sizes, so a vector.
    Node vector{.op = "MakeTuple", .name = "MakeTuple"};
    for (const Item& element : elements(item)) vector.inputs.push_back(tensor(element));
    return result(add_node(std::move(vector), "MakeTuple", {}).index, 0);
  }
  if (item.kind == Kind::Results) return result(item.index, 0);
  if (item.kind == Kind::Literal && (item.literal->is_number() || item.literal->is_bool())) {
    return add_value(python_number(*item.literal)).index;
  }
  throw RuleError(kOperand, fmt::format("{} is unsupported as an operand or a result; it must be a tensor or a number",
                                        item.kind == Kind::Literal ? excerpt(*item.literal)
                                                                   : "a function, a state or an overwritten tensor"));
}

std::optional<Json> Assembly::fixed(const Item& item) {
  if (item.kind == Kind::Literal || (item.kind == Kind::Tensor && graph_.values[item.index].constant)) {
    Json value = item.kind == Kind::Literal ? *item.literal : literal_of(graph_.values[item.index].constant->data);
    if (value.is_array()) count_unpacked(value.as_array().size());
    return value;
  }
  if (item.kind != Kind::Tuple) return std::nullopt;
  count_unpacked(item.elements->size());
  Json::Array list;
  for (const Item& element : *item.elements) {
    std::optional<Json> value = fixed(element);
    if (!value) return std::nullopt;
    list.push_back(std::move(*value));
  }
  return Json(std::move(list));
}

void Assembly::bind(Node& node, const models::Signature& signature, const PrimitiveCall& call) {
  std::vector<std::pair<std::string_view, ValueId>> computed;
  auto next = call.arguments.begin();
  for (const auto [kind, name] : signature) {
    if (kind == Parameter::Kind::ResultType) {
      const std::vector<Value>& results = call.declaration.values;
      if (!results.empty() && results[0].has_type) node.attrs.set(name, name_of(results[0].type.dtype));
      continue;
    }
    if (kind == Parameter::Kind::Attribute || next == call.arguments.end()) {
      if (const Json* value = name.empty() ? nullptr : attribute_for(call, name)) {
        add_setting(node.attrs, name, *value, release_);
      }
      continue;
    }
    const Item& argument = *next++;
    if (kind == Parameter::Kind::Operands) {
      for (const Item& element : elements(argument)) node.inputs.push_back(tensor(element));
    } else if (name.empty()) {
      const bool is_absent = kind == Parameter::Kind::OptionalOperand && is_none(argument);
      node.inputs.push_back(is_absent ? graph_.add_value(absent_operand()) : tensor(argument));
    } else if (std::optional<Json> value = fixed(argument)) {
      if (!value->is_null()) add_setting(node.attrs, name, std::move(*value), release_);
    } else if (kind == Parameter::Kind::ComputableSetting || argument.kind == Kind::Refused) {
      computed.emplace_back(name, tensor(argument));
    } else {
      throw RuleError(kComputedSetting, fmt::format("{} with a computed {} is unsupported; export the model with fixed "
                                                    "shapes, so that it is a constant",
                                                    call.primitive, name));
    }
  }
  if (next != call.arguments.end()) {
    throw RuleError(kArgumentCount,
                    fmt::format("{} has {}; it takes up to {}", call.primitive, counted(call.arguments.size(), "input"),
                                next - call.arguments.begin()));
  }
  while (!node.inputs.empty() && graph_.values[node.inputs.back()].is_absent) node.inputs.pop_back();
  for (const auto& [name, id] : computed) {
    node.attrs.set(name, Json::Object{{std::string(models::kComputedFrom), static_cast<int64_t>(node.inputs.size())}});
    node.inputs.push_back(id);
  }
}

// An operator that graph kernels have too says where its settings stand. Of an unknown one, only the tensors matter.
void Assembly::bind_unlisted(Node& node, const OpDef* def, const PrimitiveCall& call) {
  if (def == nullptr) {
    for (const Item& argument : call.arguments) {
      for (const Item& item : elements(argument)) {
        if (item.kind == Kind::Tensor || item.kind == Kind::Results) node.inputs.push_back(tensor(item));
      }
    }
    return;
  }
  models::Signature signature(call.arguments.size(), {Parameter::Kind::Operand, {}});
  for (const Setting& setting : def->settings) {
    if (setting.position < signature.size()) signature[setting.position] = {Parameter::Kind::Setting, setting.attr};
  }
  for (const auto& [name, value] : call.attributes) {
    signature.push_back({Parameter::Kind::Attribute, setting_named_by(name)});
  }
  bind(node, signature, call);
}

// Shared operators promote no types and take no computed settings.
bool Assembly::needs_own_operator(const Node& node) const {
  const auto is_computed = [](const auto& setting) { return setting.second.is_object(); };
  if (std::any_of(node.attrs.members().begin(), node.attrs.members().end(), is_computed)) return true;
  if (node.inputs.size() < 2) return false;
  const Value& a = graph_.values[node.inputs[node.inputs.size() - 2]];
  const Value& b = graph_.values[node.inputs.back()];
  return !a.has_type || !b.has_type || a.type.dtype != b.type.dtype;
}

Item Assembly::add_call(PrimitiveCall call) {
  allowed_ += kUnpackedPerCall;
  Node node{.op = "ms." + call.primitive, .name = std::move(call.node_name)};
  if (const models::Signature* signature = models::find_signature(call.primitive)) {
    bind(node, *signature, call);
  } else {
    bind_unlisted(node, find_op(call.primitive), call);
  }
  if (find_op(node.op) == nullptr || (models::is_shared(call.primitive) && !needs_own_operator(node))) {
    node.op = call.primitive;
  }
  if (const Json* trains = node.attrs.find("is_training"); trains != nullptr && *trains == Json(true)) {
    throw RuleError(kTraining, fmt::format("{} in training is unsupported, as it changes its parameters; export the "
                                           "network after set_train(False)",
                                           call.primitive));
  }
  if (gives_sizes(call.primitive)) call.declaration = {};
  return add_node(std::move(node), call.result_name, std::move(call.declaration));
}

void Assembly::finish() {
  std::vector<bool> is_read(graph_.values.size());
  for (const ValueId id : graph_.outputs) is_read[id] = true;
  for (const Node& node : graph_.nodes) {
    for (const ValueId id : node.inputs) is_read[id] = true;
  }
  for (Node& node : graph_.nodes) {
    while (node.outputs.size() > 1 && !is_read[node.outputs.back()]) node.outputs.pop_back();
  }
}

}  // namespace msconv::mindir
