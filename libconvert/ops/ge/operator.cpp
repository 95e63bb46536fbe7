#include "libconvert/ops/ge/operator.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "libconvert/ge/catalog.h"
#include "libconvert/ge/signature.h"
#include "libconvert/ops/contents.h"
#include "libconvert/ops/ge/lookup.h"

namespace msconv::ge_ops {
namespace {

using namespace std::string_view_literals;

const Rule kSetting{"ge.setting", Basis::Mathematics, "A GE operator's settings have legal values."};
const Rule kOption{"ge.option.unsupported", Basis::Format, "A GE operator uses only options whose meaning is known."};
const Rule kNotConstant{"ge.computed-setting.unsupported", Basis::Format,
                        "A setting of a GE operator is a constant, or is computed from shapes alone."};
const Rule kOperator{"ge.operator.unsupported", Basis::Format,
                     "Every operator of a GE graph is built in, or defined by the given headers."};
const Rule kControlFlow{"ge.control-flow.unsupported", Basis::Format, "A GE graph has no control flow or subgraphs."};
const Rule kQuantised{"ge.quantised.unsupported", Basis::Format, "A GE graph has no quantised operators."};
const Rule kCompiledNode{"ge.compiled.unsupported", Basis::Format,
                         "A node that the compiler has fused or tiled is taken as declared, and cannot run."};

constexpr std::array kControlTypes{"Case"sv,        "Enter"sv,         "Exit"sv,           "For"sv,
                                   "If"sv,          "LoopCond"sv,      "Merge"sv,          "NextIteration"sv,
                                   "StatelessIf"sv, "StatelessCase"sv, "StatelessWhile"sv, "PartitionedCall"sv,
                                   "StreamMerge"sv, "StreamSwitch"sv,  "Switch"sv,         "While"sv};

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

ge::TypeSet types_called(std::string_view name) {
  using enum DType;
  static const std::map<std::string_view, std::vector<DType>> kSets{
      {"half", {Float16, BFloat16, Float32}},
      {"cube", {Float16, BFloat16, Float32, Int8, Int32}},
      {"float", {Float16, BFloat16, Float32, Float64}},
      {"index", {Int32, Int64}},
      {"bool", {Bool}},
  };
  ge::TypeSet members;
  for (const DType dtype : kSets.at(name)) members.set(ge::type_of(dtype));
  return members;
}

ge::Port port_of(std::string_view word) {
  const size_t colon = word.find(':');
  std::string_view name = word.substr(0, colon);
  ge::Port port;
  if (name.ends_with('?') || name.ends_with('*')) {
    port.kind = name.ends_with('?') ? ge::PortKind::Optional : ge::PortKind::Dynamic;
    name.remove_suffix(1);
  }
  port.name = name;
  port.types.allowed = colon == std::string_view::npos ? ge::all_types() : types_called(word.substr(colon + 1));
  return port;
}

std::string type_of_default(const Json& value) {
  if (value.is_array()) return "ListInt";
  if (value.is_number()) return value.is_int() ? "Int" : "Float";
  return value.is_bool() ? "Bool" : "String";
}

ge::Attribute attribute_of(std::string_view word) {
  const size_t equals = word.find('=');
  const std::string_view head = word.substr(0, equals);
  const size_t colon = head.find(':');
  ge::Attribute attr{.name = std::string(head.substr(0, colon)), .is_required = equals == std::string_view::npos};
  if (!attr.is_required) attr.default_value = parse_json(word.substr(equals + 1));
  attr.type =
      colon == std::string_view::npos ? type_of_default(attr.default_value) : std::string(head.substr(colon + 1));
  return attr;
}

ge::Definition definition_of(std::string_view type, std::string_view signature) {
  ge::Definition definition{.name = std::string(type)};
  std::vector<ge::Port>* ports = &definition.inputs;
  for (const std::string_view word : words_of(signature)) {
    if (word == ">" || word == "|") {
      ports = word == ">" ? &definition.outputs : nullptr;
    } else if (ports != nullptr) {
      ports->push_back(port_of(word));
    } else {
      definition.attrs.push_back(attribute_of(word));
    }
  }
  return definition;
}

std::map<std::string, Operator, std::less<>>& rows_by_op() {
  static std::map<std::string, Operator, std::less<>> rows;
  return rows;
}

std::string_view type_of(std::string_view op) { return op.substr(ge::kOpPrefix.size()); }

void infer_signed(Call& call) {
  if (ge::check_signature(call) && !call.has_failed()) infer_by_expansion(call);
}

void expand_signed(Builder& b) {
  const Call& call = b.call();
  Findings reported_by_check;
  Call again(call.graph(), call.node(), call.target(), reported_by_check);
  const ge::Definition& definition = *find_graph_definition(type_of(call.node().op));
  const Use use(b, definition, ge::check_signature(again).value_or(call.attrs()));
  // The user's header may give the operator other ports than its meaning has.
  size_t position = 0;
  bool is_bounded = true;
  for (const ge::Port& port : definition.inputs) {
    use.require(port.kind == ge::PortKind::Optional || b.has_input(position),
                fmt::format("its input {} is missing; its meaning needs it", port.name));
    is_bounded = is_bounded && port.kind != ge::PortKind::Dynamic;
    ++position;
  }
  use.support_only(!is_bounded || b.input_count() <= position, "an input that its built-in signature lacks", "drop it");
  rows_by_op().find(call.node().op)->second.expand(use);
}

void take_declared(Call& call) {
  const Node& node = call.node();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (call.declared(i) == nullptr) {
      throw RuleError(kCompiledNode,
                      fmt::format("{} has no meaning that can be computed, and output {} has no declared "
                                  "type, which is unsupported; dump the graph with its descriptors",
                                  type_of(node.op), i));
    }
    call.add_result(*call.declared(i));
  }
}

void infer_compiled(Call& call) {
  take_declared(call);
  call.warn(kCompiledNode,
            fmt::format("{} is {}, which is unsupported, so its results are taken as declared; to run or "
                        "convert it, give the graph from before compilation",
                        type_of(call.node().op), call.attrs().text(kCompiled)));
}

bool is_control_flow(const Node& node) {
  return node.attrs.has(kHasSubgraphs) || std::count(kControlTypes.begin(), kControlTypes.end(), type_of(node.op)) > 0;
}

bool is_quantised(const Node& node) {
  return node.op.find("Quant") != std::string::npos || node.op.find("quant") != std::string::npos;
}

[[noreturn]] void refuse_as_quantised(std::string_view type) {
  throw RuleError(kQuantised, fmt::format("{} is quantised, which is unsupported; export the model in floats", type));
}

void infer_unknown(Call& call) {
  const Node& node = call.node();
  if (!is_refused(call.graph(), node, call.target())) return ge::signature_only_op().infer(call);
  if (is_control_flow(node)) {
    throw RuleError(kControlFlow, fmt::format("{} is control flow, which is unsupported; export one branch, or unroll "
                                              "the loop",
                                              type_of(node.op)));
  }
  if (is_quantised(node)) refuse_as_quantised(type_of(node.op));
  throw RuleError(kOperator, fmt::format("{} is an unsupported operator; give its header with --ge-ops to check its "
                                         "signature, or take the parts around it with --extract",
                                         excerpt(type_of(node.op))));
}

OpDef never_run(void (*infer)(Call&), std::string_view why) {
  return {.name = ge::kOpPrefix, .inputs = {0, Arity::kAny}, .infer = infer, .is_primitive = true, .not_runnable = why};
}

const OpDef kCompiledOp = never_run(infer_compiled, "the compiler has fused or tiled it");
const OpDef kValuelessOp = never_run(take_declared, "the file lacks its value, or holds it only in tiles");
const OpDef kUnknownOp = never_run(infer_unknown, "only its signature is known");

}  // namespace

std::optional<size_t> Use::position(std::string_view port) const {
  const std::vector<ge::Port>& ports = definition_.inputs;
  bool follows_dynamic = false;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].name == port) return follows_dynamic ? b.input_count() - (ports.size() - i) : i;
    follows_dynamic = follows_dynamic || ports[i].kind == ge::PortKind::Dynamic;
  }
  return std::nullopt;
}

bool Use::has(std::string_view port) const {
  const std::optional<size_t> at = position(port);
  return at && b.has_input(*at);
}

std::vector<Expr> Use::operands() const {
  const std::vector<ge::Port>& ports = definition_.inputs;
  const auto dynamic =
      std::find_if(ports.begin(), ports.end(), [](const ge::Port& port) { return port.kind == ge::PortKind::Dynamic; });
  const size_t first = dynamic == ports.end() ? 0 : static_cast<size_t>(dynamic - ports.begin());
  const size_t count = b.input_count() - (dynamic == ports.end() ? 0 : ports.size() - 1);
  std::vector<Expr> all;
  all.reserve(count);
  for (size_t i = 0; i < count; ++i) all.push_back(b.input(first + i));
  return all;
}

Shape Use::sizes(std::string_view setting) const {
  const std::optional<size_t> at = position(setting);
  if (!at) return shape_of(attrs.integers(setting));
  require(is_integer(b.input(*at).dtype()),
          fmt::format("{} is {}; it must be of an integer type", setting, name_of(b.input(*at).dtype())));
  if (std::optional<Shape> known = known_sizes(b.call(), *at)) return std::move(*known);
  throw Declined(kNotConstant,
                 fmt::format("{} of {} depends on the contents of a tensor, which is unsupported; make it "
                             "a constant",
                             setting, type()));
}

Sizes Use::integers(std::string_view setting) const {
  const Shape known = sizes(setting);
  if (is_static(known)) return sizes_of(known);
  throw Declined(kNotConstant,
                 fmt::format("{} of {} is {}, and a dynamic one is unsupported; fix the sizes with --shape", setting,
                             type(), to_string(known)));
}

int64_t Use::integer(std::string_view setting) const {
  const Sizes values = integers(setting);
  require(values.size() == 1, fmt::format("{} is {}; it must be one number", setting, excerpt(values)));
  return values[0];
}

DType Use::dtype(std::string_view attr) const {
  const int64_t number = attrs.integer(attr);
  const std::optional<ge::Type> known = ge::find_type_by_number(number);
  const std::optional<DType> found = known ? ge::dtype_of(*known) : std::nullopt;
  support_only(found.has_value(), fmt::format("the {} {}", attr, number), "use bool, an integer or a float type");
  return *found;
}

std::string Use::format(std::string_view port, std::initializer_list<std::string_view> known,
                        std::string otherwise) const {
  const Json* formats = attrs.find(kInputFormats);
  const size_t at = position(port).value_or(0);
  if (formats == nullptr || at >= formats->as_array().size()) return otherwise;
  const std::string& stated = formats->as_array()[at].as_string();
  if (std::find(known.begin(), known.end(), stated) == known.end()) return otherwise;
  return stated;
}

Expr Use::widened(Expr operand) const {
  const TensorType* declared = b.call().declared(0);
  const bool widens = declared != nullptr && size_of(declared->dtype) == 4 && size_of(operand.dtype()) < 4 &&
                      is_float(declared->dtype) == is_float(operand.dtype());
  return widens ? cast(operand, declared->dtype) : operand;
}

void Use::give(const std::vector<Expr>& results) const {
  for (const Expr result : results) b.add_result(result);
}

void Use::require(bool holds, const std::string& found_and_allowed) const {
  if (!holds) throw RuleError(kSetting, fmt::format("{}: {}", type(), found_and_allowed));
}

void Use::support_only(bool holds, std::string_view what, std::string_view remedy) const {
  if (!holds) throw RuleError(kOption, fmt::format("{}: {} is unsupported; {}", type(), what, remedy));
}

void Use::refuse_quantised() const {
  if (has("offset_w") || attrs.integer("offset_x", 0) != 0) refuse_as_quantised(type() + " with offset_w or offset_x");
}

Operators::Operators(std::initializer_list<Operator> rows) {
  for (const Operator& row : rows) {
    for (const std::string_view type : words_of(row.types)) {
      const std::string& op = rows_by_op().emplace(fmt::format("{}{}", ge::kOpPrefix, type), row).first->first;
      if (row.expand == nullptr) continue;
      // The signature counts the inputs, because the user's headers may replace it.
      const OpFamily registered("GE graphs", {{.name = op,
                                               .inputs = {0, Arity::kAny},
                                               .infer = infer_signed,
                                               .expand = expand_signed,
                                               .summary = row.summary}});
    }
  }
}

bool is_graph_operator(std::string_view op) {
  const auto row = rows_by_op().find(op);
  return row != rows_by_op().end() && row->second.expand != nullptr;
}

const ge::Definition* find_graph_definition(std::string_view type) {
  static const std::map<std::string_view, ge::Definition> kByType = [] {
    std::map<std::string_view, ge::Definition> all;
    for (const auto& [op, row] : rows_by_op()) all.emplace(type_of(op), definition_of(type_of(op), row.signature));
    return all;
  }();
  const auto found = kByType.find(type);
  return found == kByType.end() ? nullptr : &found->second;
}

bool is_refused(const Graph& graph, const Node& node, const Target& target) {
  if (graph.format != Format::Ge || find_op(graph, node) != &kUnknownOp) return false;
  return is_control_flow(node) || is_quantised(node) || target.ge_ops == nullptr ||
         target.ge_ops->find(type_of(node.op)).empty();
}

}  // namespace msconv::ge_ops

namespace msconv {

const OpDef* find_op(const Graph& graph, const Node& node) {
  const OpDef* def = find_op(node.op);
  if (!node.op.starts_with(ge::kOpPrefix)) return def;
  if (graph.format != Format::Ge) return ge_ops::is_graph_operator(node.op) ? &ge::signature_only_op() : def;
  if (node.op == ge_ops::kValuelessConstant) return &ge_ops::kValuelessOp;
  if (ge_ops::is_control_flow(node) || ge_ops::is_quantised(node)) return &ge_ops::kUnknownOp;
  if (node.attrs.has(ge_ops::kCompiled)) return &ge_ops::kCompiledOp;
  return def == &ge::signature_only_op() ? &ge_ops::kUnknownOp : def;
}

}  // namespace msconv
