// Walks a MindIR model: resolves its names, inlines its calls, and leaves out what only orders side effects.
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "libconvert/formats/kernel_fields.h"
#include "libconvert/formats/mindir/assembly.h"
#include "libconvert/formats/mindir/codes.h"
#include "libconvert/formats/recognise.h"
#include "libconvert/support/text.h"

namespace msconv::mindir {
namespace {

using Kind = Item::Kind;
using mind_ir::AttributeProto;
using mind_ir::GraphProto;
using mind_ir::NodeProto;

const Rule kUndefined{"mindir.name.undefined", Basis::Format,
                      "A MindIR node reads an input, a parameter or an earlier node."};
const Rule kNodeShape{"mindir.node.malformed", Basis::Format,
                      "A MindIR node has one output, and the inputs and attributes that its kind needs."};
const Rule kInput{"mindir.input.unsupported", Basis::Format, "A model's input is a tensor or a number."};
const Rule kTemplate{"mindir.gradient-template.unsupported", Basis::Format,
                     "A MindIR file is an exported model, not the template of an operator's gradient."};
const Rule kControlFlow{"mindir.control-flow.unsupported", Basis::Format,
                        "A model has no branch, loop, recursion or indirect call."};
const Rule kCallLimit{"mindir.call.too-many", Basis::Format,
                      "A model's calls nest up to 64 deep, and add up to 2^20 nodes when they are inlined."};
const Rule kQuantised{"mindir.quantised.unsupported", Basis::Format, "A model has no quantised operator."};
const Rule kAssignment{"mindir.assignment.unsupported", Basis::Format,
                       "A model changes no parameter, input or view while it runs."};

constexpr size_t kMostCallDepth = 64;
constexpr size_t kMostInlinedNodes = size_t{1} << 20;

// The primitives that compute nothing.
enum class Role { MakesTuple, TakesElement, PassesOn, OrdersEffects, Branches };

const Role* role_of(std::string_view primitive) {
  using enum Role;
  static const std::map<std::string_view, Role> kRoles{
      {"MakeTuple", MakesTuple},
      {"make_tuple", MakesTuple},
      {"RealMakeTuple", MakesTuple},
      {"MakeList", MakesTuple},
      {"make_list", MakesTuple},
      {"TupleGetItem", TakesElement},
      {"tuple_getitem", TakesElement},
      {"RealTupleGetItem", TakesElement},
      {"ListGetItem", TakesElement},
      {"list_getitem", TakesElement},
      {"Load", PassesOn},
      {"Depend", PassesOn},
      {"StopGradient", PassesOn},
      {"stop_gradient", PassesOn},
      {"ListToTuple", PassesOn},
      {"TupleToList", PassesOn},
      {"UpdateState", OrdersEffects},
      {"Print", OrdersEffects},
      {"TensorDump", OrdersEffects},
      {"ScalarSummary", OrdersEffects},
      {"TensorSummary", OrdersEffects},
      {"Switch", Branches},
      {"switch", Branches},
      {"SwitchLayer", Branches},
      {"switch_layer", Branches},
      {"Partial", Branches},
  };
  const auto found = kRoles.find(primitive);
  return found == kRoles.end() ? nullptr : &found->second;
}

bool is_bookkeeping(std::string_view attribute) {
  return attribute == "input_names" || attribute == "output_names" || attribute == "primitive_target" ||
         attribute == "cust_aicpu" || attribute.starts_with("side_effect") || attribute.starts_with('_');
}

std::string_view without_prefix(std::string_view text, std::string_view prefix) {
  return text.substr(text.starts_with(prefix) ? prefix.size() : 0);
}

// MindSpore takes any text, and so do writers that are not MindSpore.
std::string release_named_by(const mind_ir::ModelProto& model) {
  try {
    find_release(model.model_version());
    return model.model_version();
  } catch (const Error&) {
    return "";
  }
}

[[noreturn]] void refuse_control_flow(std::string_view what) {
  throw RuleError(kControlFlow, fmt::format("{} is control flow, which is unsupported; export the model with fixed "
                                            "shapes and no branch or loop that depends on a tensor",
                                            what));
}

class Reader {
 public:
  Reader(const std::string& path, Diagnostics& diagnostics)
      : model_(decode_model(path)),
        storage_(path),
        graph_{.name = model_.graph().name(), .ms_version = release_named_by(model_), .format = Format::MindIr},
        assembly_(graph_, find_release(graph_.ms_version)),
        diagnostics_(diagnostics) {
    for (const mind_ir::PrimitiveProto& primitive : model_.primitives()) primitives_[primitive.name()] = &primitive;
    for (GraphProto& function : *model_.mutable_functions()) functions_[function.name()] = &function;
  }

  Graph read() && {
    GraphProto& main = *model_.mutable_graph();
    if (is_gradient_template(main)) {
      diagnostics_.push_back({&kTemplate, Severity::Error,
                              "the file is the template of an operator's gradient (bprop), which is unsupported: it "
                              "has no types and cannot run; give a model from mindspore.export"});
      return std::move(graph_);
    }
    for (const mind_ir::ValueInfoProto& input : main.input()) {
      reporting(input.name(), [&] { add_input(input); });
      items_.try_emplace(input.name());
    }
    const Item result = walk(main);
    reporting("", [&] { add_outputs(result); });
    assembly_.finish();
    if (assembly_.is_overgrown()) graph_.nodes.clear();  // So that the part that was read is not checked.
    return std::move(graph_);
  }

 private:
  static bool is_gradient_template(const GraphProto& graph) {
    const auto is_untyped = [](const auto& input) { return input.tensor().empty() && !input.has_attr_info(); };
    return !graph.bprop_hash().empty() || (graph.name().find("bprop") != std::string::npos &&
                                           std::all_of(graph.input().begin(), graph.input().end(), is_untyped));
  }

  template <typename Step>
  bool reporting(const std::string& node, const Step& step) {
    try {
      step();
      return true;
    } catch (const RuleError& error) {
      diagnostics_.push_back({.rule = error.rule, .message = error.what(), .node = node});
      return false;
    }
  }

  void add_input(const mind_ir::ValueInfoProto& input) {
    const AttributeProto& other = input.attr_info();
    const bool is_number = other.type() == kScalar;
    const auto& tensors = is_number || other.type() == kTensors ? other.tensors() : input.tensor();
    if (tensors.size() != 1) {
      throw RuleError(kInput,
                      "an input that is no tensor or number is unsupported; pass each tensor of a tuple or a "
                      "dictionary as an argument of its own");
    }
    Value value{.name = input.name(), .type = {element_type(tensors[0])}};
    const Sizes sizes = is_number ? Sizes{} : stated_sizes(tensors[0]);
    value.has_rank = sizes != Sizes{-2};
    for (size_t axis = 0; value.has_rank && axis < sizes.size(); ++axis) {
      value.type.shape.push_back(sizes[axis] < 0 ? graph_.symbols.unknown() : Dim(sizes[axis]));
    }
    const Item item = assembly_.add_value(std::move(value));
    graph_.inputs.push_back(item.index);
    items_[input.name()] = item;
  }

  void add_outputs(const Item& result) {
    if (result.kind == Kind::State) return;
    if (!assembly_.is_tuple(result)) return graph_.outputs.push_back(assembly_.tensor(result));
    for (const Item& element : assembly_.elements(result)) {
      if (element.kind != Kind::Literal || !element.literal->is_null()) add_outputs(element);
    }
  }

  Item stored(const std::string& name, mind_ir::TensorProto& tensor) {
    Item item;
    reporting(name, [&] { item = assembly_.add_constant(name, storage_.take(tensor)); });
    return item;
  }

  Item find(const std::string& name) const {
    if (const auto found = items_.find(name); found != items_.end()) return found->second;
    if (functions_.contains(name)) return {.kind = Kind::Opaque};
    throw RuleError(kUndefined, fmt::format("{} is no input, parameter or earlier node; if it is a weight of a split "
                                            "model, keep the folder of variables beside the graph",
                                            excerpt(name)));
  }

  // Returns what the graph returns.
  Item walk(GraphProto& graph) {
    const std::string prefix = graph.name() + ":";
    active_.insert(&graph);
    for (mind_ir::TensorProto& weight : *graph.mutable_parameter()) {
      const std::string name(weight.ref_key().empty() ? without_prefix(weight.name(), prefix) : weight.ref_key());
      items_[weight.name()] = stored(name, weight);
    }
    for (NodeProto& node : *graph.mutable_node()) {
      if (assembly_.is_overgrown()) return {};
      visit(node, prefix);
    }
    active_.erase(&graph);
    Item result;
    reporting("", [&] {
      std::vector<Item> outputs;
      for (const mind_ir::ValueInfoProto& output : graph.output()) outputs.push_back(find(output.name()));
      if (outputs.empty()) throw RuleError(kNodeShape, "the graph has no output; it must have one");
      result = outputs.size() == 1 ? outputs[0] : tuple_item(std::move(outputs));
    });
    return result;
  }

  void visit(NodeProto& node, const std::string& prefix) {
    const std::string output = node.output().empty() ? node.name() : node.output(0);
    // The exporter's own names say nothing, and all start with the graph's.
    const bool is_opaque = output.starts_with(prefix);
    PrimitiveCall call{.node_name =
                           node.domain().empty() ? std::string(without_prefix(output, prefix)) : node.domain()};
    call.result_name = is_opaque ? call.node_name : output;
    Item item;
    Declaration declaration;
    const bool is_read = reporting(call.node_name, [&] {
      if (node.output_size() != 1) {
        throw RuleError(kNodeShape, fmt::format("the node has {} outputs; it must have 1", node.output_size()));
      }
      if (node.op_type() != "Constant") call.declaration = declaration = declaration_of(node);
      item = evaluate(node, call, !is_opaque);
    });
    if (!is_read) reporting(call.node_name, [&] { item = assembly_.add_undefined(call.result_name, declaration); });
    items_[output] = std::move(item);
  }

  Item constant(AttributeProto& value, const std::string& name) {
    if (holds_state(value)) return {.kind = Kind::State};
    if (holds_tensor(value)) return stored(name, *value.mutable_tensors(0));
    if (std::optional<Json> literal = literal_of(value)) return literal_item(std::move(*literal));
    if (!holds_sequence(value)) return {.kind = Kind::Opaque};
    std::vector<Item> elements;
    for (AttributeProto& element : *value.mutable_values()) elements.push_back(constant(element, name));
    return tuple_item(std::move(elements));
  }

  Item evaluate(NodeProto& node, PrimitiveCall call, bool has_own_name) {
    if (node.op_type() == "Constant") {
      if (node.attribute().empty())
        throw RuleError(kNodeShape, "the constant has no attribute; it must have its value");
      return constant(*node.mutable_attribute(0), has_own_name ? call.result_name : "constant");
    }
    for (const std::string& input : node.input()) call.arguments.push_back(find(input));
    const mind_ir::PrimitiveProto* primitive = nullptr;
    if (node.op_type().starts_with(kReference)) {
      const std::string callee = node.op_type().substr(kReference.size());
      if (!primitives_.contains(callee)) return inlined(callee, call.arguments);
      primitive = primitives_.at(callee);
    }
    const std::string_view spelled = primitive == nullptr ? node.op_type() : primitive->op_type();
    call.primitive = without_prefix(without_prefix(spelled, "S-Prim-"), "S_Prim_");
    if (const Role* role = role_of(call.primitive)) return structural(*role, node, std::move(call), has_own_name);

    for (const AttributeProto& attribute : primitive == nullptr ? node.attribute() : primitive->attribute()) {
      if (is_bookkeeping(attribute.name()) || (primitive == nullptr && declares_result(attribute))) continue;
      if (call.attributes.size() == kernel_json::kMaxAttrs) {
        throw RuleError(kNodeShape, fmt::format("the node has over {} attributes", kernel_json::kMaxAttrs));
      }
      if (std::optional<Json> value = literal_of(attribute)) call.attributes.emplace_back(attribute.name(), *value);
    }
    return computed(node, std::move(call));
  }

  Item structural(Role role, const NodeProto& node, PrimitiveCall call, bool has_own_name) {
    if (role == Role::Branches) refuse_control_flow(call.primitive);
    if (role == Role::OrdersEffects) return {.kind = Kind::State};
    if (role == Role::MakesTuple) return tuple_item(std::move(call.arguments));
    if (call.arguments.size() < (role == Role::TakesElement ? 2U : 1U)) {
      throw RuleError(kNodeShape, fmt::format("{} has {}, which is too few", call.primitive,
                                              counted(call.arguments.size(), "input")));
    }
    if (role == Role::TakesElement) {
      return assembly_.element(call.arguments[0], call.arguments[1], call.result_name, has_own_name);
    }
    const auto overwritten = new_contents_.find(node.input(0));
    return overwritten == new_contents_.end() ? call.arguments[0] : overwritten->second;
  }

  Item computed(const NodeProto& node, PrimitiveCall call) {
    if (call.primitive.find("Quant") != std::string::npos || call.primitive.find("quant") != std::string::npos) {
      throw RuleError(kQuantised, fmt::format("{} is a quantised operator, which is unsupported; export the model "
                                              "before it is quantised",
                                              call.primitive));
    }
    const bool has_effect =
        std::erase_if(call.arguments, [](const Item& item) { return item.kind == Kind::State; }) > 0;
    // A view takes a state too, and changes nothing.
    const bool is_harmless = models::find_signature(call.primitive) != nullptr || call.primitive.ends_with("View");
    if (!is_harmless && (has_effect || call.primitive.starts_with("Assign"))) return overwriting(node, std::move(call));
    const bool is_view = has_effect && !call.arguments.empty();
    if (is_view && call.arguments[0].kind == Kind::Results) private_results_.erase(call.arguments[0].index);
    const Item results = assembly_.add_call(std::move(call));
    if (!is_view) private_results_[results.index] = node.output(0);
    return results;
  }

  // An operator that works in place is its plain form, if nothing else can see the tensor that it overwrites.
  Item overwriting(const NodeProto& node, PrimitiveCall call) {
    const std::string plain(without_prefix(call.primitive, "Inplace"));
    const auto target = call.arguments.empty() || call.arguments[0].kind != Kind::Results
                            ? private_results_.end()
                            : private_results_.find(call.arguments[0].index);
    if (plain == call.primitive || find_op(plain) == nullptr || target == private_results_.end()) {
      throw RuleError(kAssignment, fmt::format("{} changes a parameter, an input or a view, which is unsupported; "
                                               "export the network for inference, without assignments",
                                               call.primitive));
    }
    const std::string name = target->second;
    private_results_.erase(target);
    call.primitive = plain;
    const Item results = assembly_.add_call(std::move(call));
    private_results_[results.index] = node.output(0);
    new_contents_[name] = results;
    items_[name] = {.kind = Kind::Opaque};  // Only a Load or a Depend says that it means the new contents.
    return results;
  }

  static size_t own_size(const GraphProto& function) {
    return static_cast<size_t>(function.node_size()) + static_cast<size_t>(function.parameter_size()) + 1;
  }

  // Counted without inlining, since a few lines of calls can stand for any number of nodes. Recursion and too deep a
  // call add nothing here, and are refused where they are met.
  size_t inlined_size(const GraphProto& function, size_t depth) {
    if (depth > kMostCallDepth) return own_size(function);
    if (const auto [known, is_new] = sizes_.try_emplace(&function); !is_new) return known->second;
    size_t size = own_size(function);
    for (const NodeProto& node : function.node()) {
      if (!node.op_type().starts_with(kReference)) continue;
      const auto callee = functions_.find(node.op_type().substr(kReference.size()));
      if (callee != functions_.end()) size += inlined_size(*callee->second, depth + 1);
    }
    return sizes_[&function] = std::min(size, kMostInlinedNodes + 1);
  }

  Item inlined(const std::string& callee, const std::vector<Item>& arguments) {
    const auto found = functions_.find(callee);
    if (found == functions_.end()) {
      const auto called = items_.find(callee);
      if (called != items_.end() && called->second.kind == Kind::Refused) return {};
      refuse_control_flow("the indirect call of " + excerpt(callee));
    }
    GraphProto& function = *found->second;
    if (active_.contains(&function)) refuse_control_flow("the recursive call of " + excerpt(callee));
    if (inlined_nodes_ > kMostInlinedNodes) return {};
    const size_t expected = inlined_nodes_ + inlined_size(function, active_.size());
    inlined_nodes_ += own_size(function);
    if (active_.size() > kMostCallDepth || expected > kMostInlinedNodes) {
      inlined_nodes_ = kMostInlinedNodes + 1;
      throw RuleError(kCallLimit, fmt::format("calls may nest up to {} deep and add up to {} nodes; these go further",
                                              kMostCallDepth, kMostInlinedNodes));
    }
    if (arguments.size() != static_cast<size_t>(function.input_size())) {
      throw RuleError(kNodeShape, fmt::format("{} is called with {}; it takes {}", excerpt(callee),
                                              counted(arguments.size(), "input"), function.input_size()));
    }
    for (int i = 0; i < function.input_size(); ++i)
      items_[function.input(i).name()] = arguments[static_cast<size_t>(i)];
    for (const NodeProto& node : function.node()) {
      if (!node.output().empty()) new_contents_.erase(node.output(0));
    }
    return walk(function);
  }

  mind_ir::ModelProto model_;
  Storage storage_;
  Graph graph_;
  Assembly assembly_;
  Diagnostics& diagnostics_;

  std::unordered_map<std::string, const mind_ir::PrimitiveProto*> primitives_;
  std::unordered_map<std::string, GraphProto*> functions_;
  std::unordered_map<std::string, Item> items_;              // Names are unique across a model's functions.
  std::unordered_map<size_t, std::string> private_results_;  // The names of the nodes whose result no view shares.
  std::unordered_map<std::string, Item> new_contents_;       // Of the tensors that were overwritten in place.
  std::unordered_set<const GraphProto*> active_;
  std::unordered_map<const GraphProto*, size_t> sizes_;
  size_t inlined_nodes_ = 0;
};

Graph read_mindir(const std::string& path, Encoding /*encoding*/, Diagnostics& diagnostics) {
  return Reader(path, diagnostics).read();
}

const ModelReader kReader{Format::MindIr, read_mindir};

}  // namespace
}  // namespace msconv::mindir
