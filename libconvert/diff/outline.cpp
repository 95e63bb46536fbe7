#include "libconvert/diff/outline.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <queue>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ops/op.h"
#include "libconvert/tensor/bytes.h"

namespace msconv {
namespace {

// In any dialect.
constexpr auto kCommutative = std::to_array<std::string_view>(
    {"Add",   "AddN",       "AddV2",     "And",        "BitwiseAnd", "BitwiseOr",         "BitwiseXor",
     "Equal", "LogicalAnd", "LogicalOr", "LogicalXor", "Max",        "Maximum",           "Mean",
     "Min",   "Minimum",    "Mul",       "NotEqual",   "Or",         "SquaredDifference", "Sum",
     "Xor"});

constexpr auto kNamingAttrs = std::to_array<std::string_view>({"input_names", "output_names", "instance_name"});

template <typename List>
bool lists(const List& list, std::string_view name) {
  return std::find(list.begin(), list.end(), name) != list.end();
}

bool commutes(std::string_view op) { return lists(kCommutative, op.substr(op.rfind('.') + 1)); }

// 2 and 2.0 are one number.
std::string canonical_text(const Json& value) {
  if (value.is_number() && !value.is_int()) return fmt::format("{}", value.as_double());
  if (!value.is_array()) return to_text(value);
  std::string text;
  for (const Json& element : value.as_array()) text += (text.empty() ? "" : ",") + canonical_text(element);
  return "[" + text + "]";
}

// As near to the file's order as can be, since that says whether an input is read before it is overwritten.
std::vector<size_t> execution_order(const Graph& graph) {
  std::vector<size_t> maker(graph.values.size(), kNoNode);
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const ValueId id : graph.nodes[node].outputs) maker[id] = node;
  }
  std::vector<size_t> awaited(graph.nodes.size());
  std::vector<std::vector<size_t>> readers(graph.nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const ValueId id : graph.nodes[node].inputs) {
      if (maker[id] == kNoNode) continue;
      readers[maker[id]].push_back(node);
      ++awaited[node];
    }
    if (awaited[node] == 0) ready.push(node);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t reader : readers[order.back()]) {
      if (--awaited[reader] == 0) ready.push(reader);
    }
  }
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    if (awaited[node] == 0) continue;
    throw Error(printable(fmt::format("{}: {} depends on a cycle of nodes", graph.path, graph.nodes[node].name)));
  }
  return order;
}

void number_step(const Graph& graph, const Node& node, const std::vector<Outline::Step>& steps, Outline::Step& step,
                 Numbering& numbering) {
  step.op = numbering.of_text(std::string(canonical_op(node)));
  step.commutes = commutes(canonical_op(node));
  std::vector<size_t> whole;
  std::vector<size_t> skeleton;
  std::vector<size_t> local;
  for (const Outline::Source& source : step.operands) {
    whole.push_back(numbering.of({source.number, source.port}));
    if (source.is_constant) {
      local.push_back(source.number);
    } else {
      skeleton.push_back(source.node == kNoNode ? source.number : steps[source.node].skeleton);
    }
  }
  if (step.commutes) {
    for (std::vector<size_t>* list : {&whole, &skeleton, &local}) std::sort(list->begin(), list->end());
  }
  for (const auto& [name, text] : canonical_attrs(node)) {
    local.insert(local.end(), {numbering.of_text(name), numbering.of_text(text)});
  }
  local.push_back(step.op);
  step.local = numbering.of(local);
  skeleton.push_back(step.op);
  step.skeleton = numbering.of(skeleton);
  whole.push_back(step.local);
  for (const ValueId id : node.outputs) {
    if (graph.values[id].has_type) whole.push_back(numbering.of_text(canonical_type(graph.type(id))));
  }
  step.number = numbering.of(whole);
}

}  // namespace

std::string_view canonical_op(const Node& node) {
  const OpDef* def = find_op(node.op);
  return def != nullptr && lists(def->aliases, node.op) ? def->name : node.op;
}

std::map<std::string, std::string> canonical_attrs(const Node& node) {
  // To a primitive a bare number is a list of one. Some composites tell them apart.
  const OpDef* def = find_op(node.op);
  const bool unwraps = def != nullptr && def->is_primitive;
  std::map<std::string, std::string> attrs;
  for (const auto& [name, value] : node.attrs.members()) {
    if (value.is_null() || lists(kNamingAttrs, name)) continue;
    const bool is_wrapped = unwraps && value.is_array() && value.as_array().size() == 1;
    attrs.emplace(name, canonical_text(is_wrapped ? value.as_array()[0] : value));
  }
  return attrs;
}

std::string canonical_type(const TensorType& type) {
  std::string sizes;
  for (const Dim& dim : type.shape) sizes += (sizes.empty() ? "" : ",") + (dim.is_static() ? dim.to_string() : "?");
  return fmt::format("{}[{}]{}", name_of(type.dtype), sizes.empty() ? "1" : sizes,
                     type.layout == kDefaultLayout ? "" : " " + type.layout);
}

size_t Numbering::of_text(std::string text) { return texts_.try_emplace(std::move(text), next_++).first->second; }

size_t Numbering::of(const std::vector<size_t>& numbers) {
  std::string bytes(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(size_t));
  return lists_.try_emplace(std::move(bytes), next_++).first->second;
}

size_t Numbering::of_constant(const Value& constant) {
  const std::string type = canonical_type(constant.type);
  const std::string_view bytes = bytes_of(constant.constant->data);
  const size_t hash = std::hash<std::string_view>()(bytes) ^ std::hash<std::string>()(type);
  for (auto [entry, end] = constants_.equal_range(hash); entry != end; ++entry) {
    const auto& [known, number] = entry->second;
    if (canonical_type(known->type) == type && bytes_of(known->constant->data) == bytes) return number;
  }
  constants_.emplace(hash, std::pair(&constant, next_));
  return next_++;
}

Outline::Outline(const Graph& graph, Numbering& numbering) : order(execution_order(graph)), steps(graph.nodes.size()) {
  std::vector<std::optional<Source>> held(graph.values.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    held[graph.inputs[i]] = Source{.value = graph.inputs[i], .number = numbering.of_text(fmt::format("input {}", i))};
  }
  const auto source_of = [&](ValueId id) {
    if (!held[id]) {
      const Value& value = graph.values[id];
      const bool is_constant = value.constant.has_value();
      held[id] =
          Source{.value = id,
                 .number = is_constant ? numbering.of_constant(value) : numbering.of_text("undefined " + value.name),
                 .is_constant = is_constant};
    }
    return *held[id];
  };
  for (const size_t index : order) {
    const Node& node = graph.nodes[index];
    Step& step = steps[index];
    for (const ValueId id : node.inputs) step.operands.push_back(source_of(id));
    number_step(graph, node, steps, step, numbering);
    for (size_t port = 0; port < node.outputs.size(); ++port) {
      held[node.outputs[port]] = Source{node.outputs[port], index, port, step.number};
    }
    if (is_assignment(node) && !node.inputs.empty()) {
      held[node.inputs[0]] = Source{node.inputs[0], index, node.outputs.size(), step.number};
    }
  }
  for (const ValueId id : graph.outputs) outputs.push_back(source_of(id));
}

}  // namespace msconv
