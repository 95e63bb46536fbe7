#include "libconvert/ge/signature.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "libconvert/ge/binding.h"
#include "libconvert/ge/catalog.h"
#include "libconvert/ge/spelling.h"
#include "libconvert/ops/call.h"
#include "libconvert/ops/ge/lookup.h"
#include "libconvert/ops/op.h"

namespace msconv::ge {
namespace {

const Rule kUnknownOp("ge.op.unknown", Basis::Format, "A GE operator is built in, or defined by the given headers.");
const Rule kNotInHeaders("ge.op.not-in-headers", Basis::Release,
                         "A built-in GE operator that the given headers lack is held to its built-in signature.");
const Rule kSignatureOnly("ge.op.signature-only", Basis::Format,
                          "An operator known only from headers has no shape inference, and cannot run.");
const Rule kInputCount("ge.input.count", Basis::Format, "A GE node has the inputs that its signature names.");
const Rule kOutputCount("ge.output.count", Basis::Format, "A GE node has the outputs that its signature names.");
const Rule kUnconnected("ge.input.unconnected", Basis::Format, "Only an optional input may be left unconnected.");
const Rule kInputType("ge.input.dtype", Basis::Format, "An input has one of the types that its port lists.");
const Rule kOutputType("ge.output.dtype", Basis::Format, "An output has one of the types that its port lists.");
const Rule kVariable("ge.dtype.variable", Basis::Format, "Ports that share a type variable have the same type.");
const Rule kAttrMissing("ge.attr.missing", Basis::Format, "A GE node has every required attribute.");
const Rule kAttrUnknown("ge.attr.unknown", Basis::Format, "A GE node has only attributes that its signature names.");
const Rule kAttrType("ge.attr.type", Basis::Format, "An attribute's value has the type that the signature gives.");

using Element = AttrType::Element;

std::string_view ge_name(std::string_view op) { return op.starts_with(kOpPrefix) ? op.substr(kOpPrefix.size()) : op; }

// A GE graph has more operators built in than the pooling ones, and later signatures for some of those.
const Definition* builtin_for(const Call& call) {
  const std::string_view name = ge_name(call.node().op);
  const Definition* of_graphs = call.graph().format == Format::Ge ? ge_ops::find_graph_definition(name) : nullptr;
  return of_graphs != nullptr ? of_graphs : find_builtin(name);
}

bool is_int64(const Json& value) {
  return value.is_int() && (value.as_double() < 0 || value.as_uint() <= std::numeric_limits<int64_t>::max());
}

bool holds(const Json& value, AttrType type) {
  if (type.depth > 0) {
    const auto holds_item = [&](const Json& item) { return holds(item, {type.element, type.depth - 1}); };
    return value.is_array() && std::all_of(value.as_array().begin(), value.as_array().end(), holds_item);
  }
  switch (type.element) {
    case Element::Int:
      return is_int64(value);
    case Element::Float:
      return value.is_number() || value == Json("nan") || value == Json("inf") || value == Json("-inf");
    case Element::Bool:
      return value.is_bool();
    case Element::String:
      return value.is_string();
    case Element::Type:
      if (value.is_string()) return find_type(value.as_string()) || parse_dtype(value.as_string());
      return is_int64(value) && find_type_by_number(value.as_int());
    case Element::Opaque:
      break;
  }
  return true;
}

template <typename Named>
const Named* find_named(const std::vector<Named>& items, std::string_view name) {
  const auto found = std::find_if(items.begin(), items.end(), [&](const Named& item) { return item.name == name; });
  return found == items.end() ? nullptr : &*found;
}

// What is wrong with a call under one definition. Nothing is reported yet, because another definition may fit.
class Match {
 public:
  Match(const Call& call, const Definition& definition) : call_(&call), definition_(&definition) {
    check_inputs();
    check_outputs();
    check_declared_attrs();
    // Exporters and GE itself leave many attributes in a graph that no header names.
    if (call.graph().format != Format::Ge) check_other_attrs();
  }

  const Definition& definition() const { return *definition_; }
  const Diagnostics& problems() const { return problems_; }
  bool allows_inference() const { return allows_inference_; }

 private:
  void add(const Rule& rule, std::string message, Severity severity = Severity::Error) {
    problems_.push_back({&rule, severity, std::move(message)});
  }

  void add_fatal(const Rule& rule, std::string message) {
    add(rule, std::move(message));
    allows_inference_ = false;
  }

  const std::string& op() const { return call_->node().op; }

  void check_inputs() {
    const std::vector<int64_t> listed = call_->attrs().integers(kSkippedInputs, {});
    const std::set<size_t> skipped(listed.begin(), listed.end());
    const size_t count = call_->input_count() + skipped.size();
    if (!skipped.empty() && *skipped.rbegin() >= count) {
      throw RuleError(kInputCount, fmt::format("{} names a position outside the {} inputs", kSkippedInputs, count));
    }
    const std::vector<std::string> tags = dynamic_tags(count);
    const auto bound =
        tags.empty() ? bind_by_count(definition_->inputs, count) : bind_by_tag(definition_->inputs, tags);
    if (!bound) {
      add_fatal(kInputCount, fmt::format("{} has {} input{}{}; it takes {}", op(), count, count == 1 ? "" : "s",
                                         tags.empty() ? "" : " whose dynamic_input names do not fit its ports",
                                         describe_ports(definition_->inputs)));
      return;
    }
    size_t connected = 0;
    for (size_t i = 0; i < count; ++i) {
      const Candidates ports = (*bound)[i];
      const bool is_listed = !skipped.contains(i);
      connected += is_listed ? 1 : 0;
      if (is_listed && call_->has_input(connected - 1)) {
        check_type(kInputType, "input", i, call_->input(connected - 1).dtype, ports);
      } else if (std::none_of(ports.begin(), ports.end(), [](const Port& p) { return p.kind == PortKind::Optional; })) {
        add_fatal(kUnconnected,
                  fmt::format("input {} ({}) of {} is unconnected, but is not optional", i, ports[0].name, op()));
      }
    }
  }

  std::vector<std::string> dynamic_tags(size_t count) const {
    const Json* listed = call_->attrs().find(kDynamicInputs);
    if (listed == nullptr) return {};
    if (!holds(*listed, {Element::String, 1}) || listed->as_array().size() != count) {
      throw RuleError(kInputCount,
                      fmt::format("{} must have a string for each of the {} inputs", kDynamicInputs, count));
    }
    std::vector<std::string> tags;
    for (const Json& tag : listed->as_array()) tags.push_back(tag.as_string());
    return tags;
  }

  void check_outputs() {
    const size_t count = call_->node().outputs.size();
    if (count == 0) return;  // The file leaves them to inference.
    const auto bound = bind_by_count(definition_->outputs, count);
    if (!bound) {
      add_fatal(kOutputCount, fmt::format("{} declares {} output{}; it gives {}", op(), count, count == 1 ? "" : "s",
                                          describe_ports(definition_->outputs)));
      return;
    }
    for (size_t i = 0; i < count; ++i) {
      if (const TensorType* type = call_->declared(i)) check_type(kOutputType, "output", i, type->dtype, (*bound)[i]);
    }
  }

  void check_type(const Rule& rule, std::string_view side, size_t position, DType dtype, Candidates ports) {
    const Type type = type_of(dtype);
    const Port& port = ports[0];
    const std::string found = fmt::format("{} {} ({}{}) of {} is {}", side, position, port.name,
                                          ports.size() > 1 ? " or a later port" : "", op(), type_name(type));
    PortTypes taken;
    bool is_enforced = true;
    for (const Port& candidate : ports) {
      if (candidate.types.allowed[type] || candidate.types.allowed.none()) {
        if (ports.size() == 1) check_variable(port, type, found);
        return;
      }
      taken.allowed |= candidate.types.allowed;
      is_enforced = is_enforced && candidate.types.is_complete();
    }
    const std::string message = fmt::format("{}; the port takes {}", found, to_string(taken));
    if (!is_enforced) {
      add(rule, message + ", and names that are no known type", Severity::Warning);
    } else if (is_bit_mask(port, dtype)) {
      add(rule, message + ", though the operator's kernels use a uint16 bit mask", Severity::Warning);
    } else {
      add(rule, message);
    }
  }

  // Headers list only index types for the argmax ports that the built-in signatures also open to a bit mask.
  bool is_bit_mask(const Port& port, DType dtype) const {
    return dtype == DType::UInt16 && port.name == "argmax" && find_builtin(definition_->name) != nullptr;
  }

  void check_variable(const Port& port, Type type, const std::string& found) {
    if (port.types.variable.empty()) return;
    const auto [first_port, first_type] = variables_.try_emplace(port.types.variable, &port, type).first->second;
    if (first_type == type) return;
    add(kVariable, fmt::format("{}; it shares the type {} with {}, which is {}", found, port.types.variable,
                               first_port->name, type_name(first_type)));
  }

  void check_declared_attrs() {
    const Json* stated_types = call_->attrs().find(kAttrTypes);
    for (const Attribute& attr : definition_->attrs) {
      if (!call_->attrs().has(attr.name)) {
        if (attr.is_required)
          add_fatal(kAttrMissing, fmt::format("{} needs the attribute {} ({})", op(), attr.name, attr.type));
        continue;
      }
      const Json& value = *call_->attrs().find(attr.name);
      const AttrType type = find_attr_type(attr.type).value_or(AttrType{});
      if (type.element == Element::Opaque) continue;
      const Json* stated = stated_types == nullptr ? nullptr : stated_types->find(attr.name);
      if (stated != nullptr && stated->is_string() && find_attr_type(stated->as_string()) != type) {
        add_fatal(kAttrType, fmt::format("the attribute {} is given as {}; {} takes {}", attr.name, stated->as_string(),
                                         op(), attr.type));
      } else if (!holds(value, type)) {
        add_fatal(kAttrType,
                  fmt::format("the attribute {} is {}; {} takes {}", attr.name, excerpt(value), op(), attr.type));
      }
    }
  }

  void check_other_attrs() {
    // ATC passes on any attribute, and working files have undeclared ones. There, only a likely slip is an error.
    const bool is_from_atc = call_->attrs().has(kAttrTypes);
    for (const auto& [name, value] : call_->attrs().members()) {
      if (name.starts_with('_') || value.is_null() || find_named(definition_->attrs, name) != nullptr) continue;
      if (find_named(definition_->subgraphs, name) != nullptr) continue;
      std::string known;
      bool is_slip = false;
      for (const Attribute& attr : definition_->attrs) {
        known += (known.empty() ? "" : ", ") + attr.name;
        is_slip = is_slip || (is_near(name, attr.name) && !call_->attrs().has(attr.name));
      }
      add(kAttrUnknown,
          fmt::format("{} has no attribute {}; it has {}", op(), excerpt(name), known.empty() ? "none" : known),
          is_from_atc && !is_slip ? Severity::Warning : Severity::Error);
    }
  }

  const Call* call_;
  const Definition* definition_;
  std::map<std::string_view, std::pair<const Port*, Type>> variables_;  // The first port to fix each, and its type.
  Diagnostics problems_;
  bool allows_inference_ = true;
};

std::span<const Definition> definitions_for(Call& call) {
  const std::string& op = call.node().op;
  const Catalog* headers = call.target().ge_ops.get();
  if (headers != nullptr && !headers->find(ge_name(op)).empty()) return headers->find(ge_name(op));

  if (const Definition* builtin = builtin_for(call)) {
    if (headers != nullptr)
      call.warn(kNotInHeaders, fmt::format("the given headers lack {}; its built-in signature applies", op));
    return {builtin, 1};
  }
  throw RuleError(
      kUnknownOp,
      fmt::format("{} is not {}{}", excerpt(op),
                  headers == nullptr ? "built in, and no --ge-ops gives its header" : "in the given headers",
                  suggestion(ge_name(op), headers == nullptr ? builtin_definitions() : headers->definitions())));
}

void fill_defaults(Attrs& attrs, const Definition& definition) {
  for (const Attribute& attr : definition.attrs) {
    if (!attrs.has(attr.name) && !attr.default_value.is_null()) attrs.set(attr.name, attr.default_value);
  }
}

void take_declared_results(Call& call) {
  if (!check_signature(call)) return;
  const Node& node = call.node();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (call.declared(i) == nullptr) {
      throw RuleError(
          kSignatureOnly,
          fmt::format("output {} of {} needs a declared type and rank, because only the operator's signature is known",
                      i, node.op));
    }
    call.add_result(*call.declared(i));
  }
  call.note(kSignatureOnly,
            fmt::format("only the signature of {} is known, so shapes are not checked and {}", node.op,
                        node.outputs.empty() ? "no outputs are inferred" : "its outputs are taken as declared"));
}

}  // namespace

std::optional<Attrs> check_signature(Call& call) {
  const std::span<const Definition> definitions = definitions_for(call);
  Match best(call, definitions[0]);
  for (const Definition& other : definitions.subspan(1)) {
    Match match(call, other);
    if (has_errors(best.problems()) && !has_errors(match.problems())) best = std::move(match);
  }
  for (const Diagnostic& problem : best.problems()) {
    if (problem.severity == Severity::Error) {
      call.require(false, *problem.rule, problem.message);
    } else {
      call.warn(*problem.rule, problem.message);
    }
  }
  if (!best.allows_inference()) return std::nullopt;

  Attrs attrs = call.attrs();
  fill_defaults(attrs, best.definition());
  // An older header may lack an attribute that the built-in operator reads.
  if (const Definition* builtin = builtin_for(call)) fill_defaults(attrs, *builtin);
  return attrs;
}

const OpDef& signature_only_op() {
  static const OpDef op{.name = kOpPrefix,
                        .inputs = {0, Arity::kAny},
                        .infer = take_declared_results,
                        .is_primitive = true,
                        .not_runnable = "only its signature is known"};
  return op;
}

}  // namespace msconv::ge
