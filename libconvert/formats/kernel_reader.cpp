// Links the tensors of a graph-kernel description into a graph.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "libconvert/formats/kernel_fields.h"
#include "libconvert/formats/kernel_json.h"
#include "libconvert/ops/op.h"

namespace msconv {
namespace {

using namespace kernel_json;

const Rule kStructure{"kernel.structure", Basis::Format,
                      "A description has the keys that its dialect requires, each with the right kind of value."};
const Rule kProcess{"kernel.process.unknown", Basis::Format, "`process` is aicore, cuda or cpu."};
const Rule kVersion{"kernel.version.unknown", Basis::Format, "`version` is absent, 0, 1 or 2."};
const Rule kUndefined{"tensor.undefined", Basis::Format, "A tensor is a kernel input, a constant or an op's result."};
const Rule kRedefined{"tensor.redefined", Basis::Format, "A tensor name is defined once."};
const Rule kNotConstant{"setting.not-constant", Basis::Format,
                        "An axis, shape or other setting that is passed as an input is a constant."};
const Rule kInputValue{"kernel.input.value", Basis::Format,
                       "A constant is an op's operand, and no input of the kernel."};
const Rule kSettingDiffers{"setting.differs", Basis::Format,
                           "A setting that is both an attribute and an input has the same value in both places."};

constexpr std::array<std::string_view, 3> kProcesses{"aicore", "cuda", "cpu"};
constexpr size_t kMostSymbolDefinitions = 20'000;  // Using one costs a search.

Json as_list(const Json& value) { return value.is_array() ? value : Json(Json::Array{value}); }

class KernelReader {
 public:
  KernelReader(Json& root, Diagnostics& diagnostics)
      : root_(root),
        diagnostics_(diagnostics),
        tensors_(graph_.symbols, given(root, "symbol_calc_expr"), diagnostics) {}

  Graph read() {
    attempt(root_, "", [&] {
      if (root_.find("op_desc") == nullptr && root_.find("name") == nullptr) {
        take_unknown_keys(root_, {"op_desc", "name"});  // Names a misspelling, if that is the cause.
        throw JsonError(root_.where, "this is no graph kernel or operator: it has neither \"op_desc\" nor \"name\"");
      }
      require_few_symbol_definitions();
      read_target();
      graph_.is_single_op = given(root_, "op_desc") == nullptr && root_.find("name") != nullptr;
      graph_.is_single_op ? read_single_op() : read_kernel();
    });
    return std::move(graph_);
  }

 private:
  // Runs one step, and records the rule that it breaks, if any.
  template <typename Step>
  bool attempt(const Json& about, const std::string& node, Step step) {
    try {
      step();
      return true;
    } catch (const JsonError& error) {
      diagnostics_.push_back({&kStructure, Severity::Error, error.what(), error.where, node});
    } catch (const PlacedError& error) {
      diagnostics_.push_back({error.rule, Severity::Error, error.what(), error.where, node});
    } catch (const RuleError& error) {
      diagnostics_.push_back({error.rule, Severity::Error, error.what(), about.where, node});
    }
    return false;
  }

  void warn(const Rule& rule, const Json& about, std::string message) {
    diagnostics_.push_back({&rule, Severity::Warning, std::move(message), about.where});
  }

  void require_few_symbol_definitions() const {
    const Json* definitions = given(root_, "symbol_calc_expr");
    if (definitions == nullptr || !definitions->is_object()) return;
    if (const size_t count = definitions->as_object().size(); count > kMostSymbolDefinitions) {
      throw JsonError(definitions->where, fmt::format("symbol_calc_expr has {} entries, over the limit of {}", count,
                                                      kMostSymbolDefinitions));
    }
  }

  void read_target() {
    if (const Json* process = given(root_, "process")) {
      graph_.process = known_spelling(text_at(root_, "process"), kProcesses);
      if (graph_.process.empty() && !process->as_string().empty()) {
        diagnostics_.push_back({&kProcess, Severity::Error,
                                fmt::format("process is {}; it must be aicore, cuda or cpu", excerpt(*process)),
                                process->where});
      }
    }
    const Json* version = given(root_, "version");
    if (version != nullptr && *version != Json(0) && *version != Json(1) && *version != Json(2)) {
      warn(kVersion, *version, fmt::format("version is {}; the known ones are 0, 1 and 2", excerpt(*version)));
    }
    // On other processors `arch` is an instruction set.
    const Json* target = given(root_, "target_info");
    if (graph_.process == "aicore" && target != nullptr && given(*target, "arch") != nullptr) {
      graph_.chip = text_at(*target, "arch");
    }
  }

  // A tensor that cannot be read becomes a value without a type, which keeps the checker away from its users.
  ValueId add_unreadable(std::string name, const Json& tensor) {
    return graph_.add_value({.name = std::move(name), .has_type = false, .where = tensor.where});
  }

  ValueId add_value(const Json& tensor, std::string name, const std::string& node, bool is_constant = false) {
    Value value;
    if (!attempt(tensor, node, [&] { value = is_constant ? tensors_.constant(tensor) : tensors_.variable(tensor); })) {
      return add_unreadable(std::move(name), tensor);
    }
    value.name = std::move(name);
    return graph_.add_value(std::move(value));
  }

  static std::string name_or(const Json& tensor, std::string_view stem, size_t number) {
    const Json* name = given(tensor, "tensor_name");
    return name != nullptr && name->is_string() ? name->as_string() : fmt::format("{}_{}", stem, number);
  }

  // Moves the operands that are settings into the node's attributes. Their number tells whether there are any.
  void fold_settings(Node& node, std::vector<const Json*>& operands) {
    const OpDef* def = find_op(node.op);
    if (def == nullptr || def->settings.empty() || operands.size() <= def->inputs.most) return;
    if (operands.size() < def->inputs.least + def->settings.size()) return;
    if (operands.size() - def->settings.size() > def->inputs.most) return;

    for (const auto& [position, attr] : def->settings) {
      const Json& tensor = *operands.at(position);
      if (given(tensor, "value") == nullptr) {
        throw PlacedError(kNotConstant, tensor.where,
                          fmt::format("input {} of {} is its '{}', which must be a constant with a \"value\", or be "
                                      "given as an attribute instead",
                                      position, node.op, attr));
      }
      Json value = setting_value(tensor, attr);
      if (node.attrs.has(attr) && as_list(*node.attrs.find(attr)) != as_list(value)) {
        warn(kSettingDiffers, tensor,
             fmt::format("{} has '{}' as the attribute {} and as the input {}; the input is used", node.op, attr,
                         excerpt(*node.attrs.find(attr)), excerpt(value)));
      }
      node.attrs.set(attr, std::move(value));
    }
    for (const Setting& setting : def->settings) operands[setting.position] = nullptr;
    std::erase(operands, nullptr);
  }

  // Operands count by position here: names are optional and link nothing.
  void read_single_op() {
    // The known keys include the envelope of a request, which says nothing about its reply.
    graph_.extra = take_unknown_keys(root_, {"name", "attr", "input_desc", "output_desc", "process", "composite", "op",
                                             "id", "impl_path", "platform", "version", "symbol_calc_expr"});
    if (const Json* definitions = given(root_, "symbol_calc_expr")) graph_.extra.set("symbol_calc_expr", *definitions);
    Node node;
    graph_.name = node.name = node.op = text_at(root_, "name");
    node.where = root_.where;
    node.attrs = take_attrs(root_);

    root_.at("input_desc");
    std::vector<const Json*> operands = tensors_at(root_, "input_desc");
    fold_settings(node, operands);
    for (const Json* tensor : operands) {
      const bool is_constant = given(*tensor, "value") != nullptr;
      node.inputs.push_back(add_value(*tensor, name_or(*tensor, "input", node.inputs.size()), node.name, is_constant));
      if (!is_constant) graph_.inputs.push_back(node.inputs.back());
    }
    for (const Json* tensor : tensors_at(root_, "output_desc")) {
      node.outputs.push_back(add_value(*tensor, name_or(*tensor, "output", node.outputs.size()), node.name));
    }
    graph_.outputs = node.outputs;
    graph_.nodes.push_back(std::move(node));
  }

  ValueId define(const Json& tensor, const std::string& node) {
    const std::string* name = nullptr;
    if (!attempt(tensor, node, [&] { name = &text_at(tensor, "tensor_name"); })) {
      lacks_definitions_ = true;
      return add_unreadable("", tensor);
    }
    const ValueId id = add_value(tensor, *name, node);
    if (const auto [first, is_new] = by_name_.emplace(*name, id); !is_new) {
      const Location where = graph_.values[first->second].where;
      diagnostics_.push_back(
          {&kRedefined, Severity::Error,
           fmt::format("'{}' is defined again; its first definition is at {}:{}", *name, where.line, where.column),
           tensor.where, node});
      first->second = add_unreadable(*name, tensor);  // Its users could mean either.
    }
    return id;
  }

  ValueId use(const Json& mention, const std::string& node) {
    ValueId id = 0;
    const auto link = [&] {
      const std::string& name = text_at(mention, "tensor_name");
      const auto [entry, is_new] = by_name_.emplace(name, 0);
      if (is_new) entry->second = add_unreadable(name, mention);
      id = entry->second;
      if (is_new && !lacks_definitions_) {
        // MindSpore's JSON library writes a constant that is not finite as null.
        const char* hint = mention.find("value") == nullptr
                               ? ""
                               : R"(; if it is a constant, replace its null value by a number, "inf", "-inf" or "nan")";
        throw RuleError(kUndefined,
                        fmt::format("'{}' is undefined: it is no kernel input and no op's result{}", name, hint));
      }
      if (graph_.values[id].has_type) tensors_.reconcile(mention, graph_.values[id]);
    };
    if (attempt(mention, node, link)) return id;

    // One message for a tensor is enough.
    const ValueId stand_in = add_unreadable(name_or(mention, "tensor", 0), mention);
    if (const auto entry = by_name_.find(graph_.values[stand_in].name); entry != by_name_.end())
      entry->second = stand_in;
    return stand_in;
  }

  void define_results(const Json& op, Node& node) {
    const std::vector<const Json*> results = tensors_at(op, "output_desc");
    if (results.empty()) throw JsonError(op.where, "this op has no result in \"output_desc\"");
    node.name = name_or(*results[0], "output", 0);
    for (const Json* tensor : results) node.outputs.push_back(define(*tensor, node.name));
  }

  void read_op(Json& op, Node& node) {
    node.where = op.where;
    node.extra = take_unknown_keys(op, {"name", "attr", "input_desc", "output_desc"});
    node.op = text_at(op, "name");
    node.attrs = take_attrs(op);
    std::vector<const Json*> operands = tensors_at(op, "input_desc");
    fold_settings(node, operands);
    node.inputs.reserve(operands.size());
    for (const Json* tensor : operands) {
      // A constant's name is never a link.
      node.inputs.push_back(
          given(*tensor, "value") == nullptr
              ? use(*tensor, node.name)
              : add_value(*tensor, name_or(*tensor, "constant", graph_.values.size()), node.name, true));
    }
  }

  // All definitions come first, so that an op out of order is not mistaken for an undefined tensor.
  void read_ops(Json::Array& ops) {
    std::vector<Node> nodes(ops.size());
    for (size_t i = 0; i < ops.size(); ++i) {
      if (!attempt(ops[i], "", [&] { define_results(ops[i], nodes[i]); })) lacks_definitions_ = true;
    }
    graph_.nodes.reserve(ops.size());
    for (size_t i = 0; i < ops.size(); ++i) {
      if (!nodes[i].outputs.empty() && attempt(ops[i], nodes[i].name, [&] { read_op(ops[i], nodes[i]); })) {
        graph_.nodes.push_back(std::move(nodes[i]));
      }
    }
  }

  void read_kernel() {
    graph_.extra =
        take_unknown_keys(root_, {"op", "op_desc", "input_desc", "output_desc", "process", "symbol_calc_expr"});
    if (const Json* definitions = given(root_, "symbol_calc_expr")) graph_.extra.set("symbol_calc_expr", *definitions);
    if (given(root_, "op") != nullptr) graph_.name = text_at(root_, "op");
    root_.at("input_desc");
    root_.at("output_desc");
    Json::Array& ops = std::find_if(root_.as_object().begin(), root_.as_object().end(), [](const auto& member) {
                         return member.first == "op_desc";
                       })->second.as_array();

    const std::vector<const Json*> inputs = tensors_at(root_, "input_desc");
    graph_.values.reserve(inputs.size() + 2 * ops.size());
    by_name_.reserve(inputs.size() + ops.size());
    for (const Json* tensor : inputs) {
      graph_.inputs.push_back(define(*tensor, ""));
      if (!graph_.values[graph_.inputs.back()].has_type || given(*tensor, "value") == nullptr) continue;
      warn(kInputValue, *tensor,
           fmt::format(
               "the value of the kernel input '{}' is ignored; a constant is listed only in the ops that read it",
               graph_.values[graph_.inputs.back()].name));
    }
    read_ops(ops);
    for (const Json* tensor : tensors_at(root_, "output_desc")) graph_.outputs.push_back(use(*tensor, ""));
  }

  Json& root_;
  Diagnostics& diagnostics_;
  Graph graph_;
  TensorReader tensors_;
  std::unordered_map<std::string_view, ValueId> by_name_;  // The names live in `root_`.
  bool lacks_definitions_ = false;                         // Then an undefined tensor is only a follow-on error.
};

}  // namespace

Graph read_kernel_json(Json root, Diagnostics& diagnostics) {
  if (const Json* wrapped = root.find("expand_info"); wrapped != nullptr && root.as_object().size() == 1)
    root = *wrapped;
  return KernelReader(root, diagnostics).read();
}

}  // namespace msconv
