#include "libverify/sweep/propose.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "libconvert/ge/signature.h"
#include "libconvert/ops/ge/lookup.h"
#include "libconvert/ops/onnx/conventions.h"
#include "libverify/sweep/hints.h"

namespace msverify::sweeping {
namespace {

using msconv::DType;
using msconv::Error;
using msconv::Format;
using msconv::Graph;
using msconv::Json;
using msconv::Sizes;
using msconv::Value;
namespace ge = msconv::ge;

constexpr std::string_view kFlag = "false|true";
constexpr size_t kMostOptionalOperands = 2;

void flatten(const Json& json, std::vector<double>& numbers) {
  if (!json.is_array()) return numbers.push_back(json.as_double());
  for (const Json& entry : json.as_array()) flatten(entry, numbers);
}

Value constant_of(const Json& written, DType dtype) {
  if (is_complex(dtype)) throw Error("a constant cannot be complex");
  Sizes shape;
  for (const Json* level = &written; level->is_array(); level = &level->as_array().at(0)) {
    shape.push_back(std::ssize(level->as_array()));
  }
  std::vector<double> numbers;
  flatten(written, numbers);
  return {.type = {dtype, msconv::shape_of(shape)},
          .constant = msconv::Constant{msconv::Tensor::from_doubles(dtype, shape, numbers), {}}};
}

Format format_of(std::string_view op) {
  if (op.starts_with(msconv::onnx_ops::kPrefix)) return Format::Onnx;
  return msconv::ge_ops::is_graph_operator(op) ? Format::Ge : Format::KernelJson;
}

const ge::Definition* ge_definition(std::string_view op) {
  if (!op.starts_with(ge::kOpPrefix)) return nullptr;
  const std::string_view type = op.substr(ge::kOpPrefix.size());
  return format_of(op) == Format::Ge ? msconv::ge_ops::find_graph_definition(type) : ge::find_builtin(type);
}

class CallDraft {
 public:
  CallDraft(const msconv::OpDef& op, DType dtype, Draw& draw)
      : op_(op), definition_(ge_definition(op.name)), dtype_(dtype), draw_(draw) {
    draw_.set("type", name_of(dtype));
    draw_.set("opset", msconv::onnx_ops::kNewestOpset);
    for (const int axes : {1, 2, 3}) {
      const auto is_named = [&](char letter) {
        return op.name.find(fmt::format("{}{}", axes, letter)) != std::string::npos;
      };
      if (is_named('d') || is_named('D')) draw_.set("n", axes);
    }
    const std::vector<std::string_view> forms = forms_of(op.name);
    if (!forms.empty()) {
      for (const std::string_view word : words_of(forms[draw_.below(forms.size())])) take(word);
    }
    add_settings();
    if (operands_.empty()) add_plain_operands();
    if (definition_ != nullptr) move_settings_to_ports();
  }

  Graph graph() && {
    const std::string name(op_.name);
    // The checker lists the results of a single operator as outputs.
    Graph graph{.name = name, .path = name, .is_single_op = true, .format = format_of(name)};
    if (graph.format == Format::Onnx) {
      if (is_complex(dtype_)) throw Error("ONNX's arithmetic takes no complex numbers");
      graph.opset = draw_.evaluate("opset").as_int();
    }
    msconv::Node node{.op = name, .name = name.substr(name.rfind('.') + 1), .attrs = std::move(attrs_)};
    for (Value& operand : operands_) {
      if (!operand.is_absent) operand.name = fmt::format("input_{}", node.inputs.size());
      const bool is_input = !operand.constant;
      node.inputs.push_back(graph.add_value(std::move(operand)));
      if (is_input) graph.inputs.push_back(node.inputs.back());
    }
    for (int64_t i = 0; i < draw_.evaluate("results").as_int(); ++i) {
      node.outputs.push_back(graph.add_value({.name = fmt::format("output_{}", i), .has_type = false}));
    }
    graph.outputs = node.outputs;
    graph.nodes.push_back(std::move(node));
    return graph;
  }

 private:
  void take(std::string_view word) {
    if (word.starts_with('+')) return add_attribute(word.substr(1), kFlag, 2);
    const size_t equals = word.find('=');
    if (equals == std::string_view::npos) return add_operand(word);
    const std::string_view name = word.substr(0, equals);
    const std::string_view value = word.substr(equals + 1);
    if (name.starts_with('$')) return draw_.set(name.substr(1), draw_.evaluate(value));
    name.ends_with('?') ? add_attribute(name.substr(0, equals - 1), value, 2) : add_attribute(name, value, 0);
  }

  // It is left out once in `rarity` times, or never for 0.
  void add_attribute(std::string_view name, std::string_view expression, size_t rarity) {
    if (expression.empty() || !mentioned_.insert(name).second || (rarity > 0 && draw_.below(rarity) == 0)) return;
    const Json value = draw_.evaluate(expression);
    if (value.is_null()) return;
    attrs_.set(name, value.is_bool() && format_of(op_.name) == Format::Onnx ? Json(int{value.as_bool()}) : value);
  }

  void add_operand(std::string_view word) {
    if (word.ends_with('?')) {
      word.remove_suffix(1);
      has_ended_ = has_ended_ || draw_.below(2) == 0;
    }
    if (has_ended_) return;
    if (word == "_") return operands_.push_back(msconv::absent_operand());
    const size_t mark = word.find_first_of(":#[(");
    const char kind = mark == std::string_view::npos ? '[' : word[mark];
    const bool has_mark = kind == ':' || kind == '#';
    const std::string_view role = has_mark ? word.substr(0, mark) : "";
    const Json value = draw_.evaluate(has_mark ? word.substr(mark + 1) : word);
    if (kind == '#') return operands_.push_back(constant_of(value, dtype_for(role)));
    Value& input = operands_.emplace_back(Value{.type = {dtype_for(role)}});
    for (const Json& size : value.as_array()) {
      if (size.as_int() < 1) throw Error("a size is not positive");
      input.type.shape.emplace_back(size.as_int());
    }
    if (role == "tiled") input.type.layout = msconv::kFractalNz;
  }

  DType dtype_for(std::string_view role) {
    if (role.empty() || role == "tiled") return dtype_;
    const std::optional<DType> named = msconv::parse_dtype(role);
    return named ? *named : msconv::parse_dtype(draw_.evaluate(role).as_string()).value();
  }

  void add_settings() {
    for (const msconv::Setting& setting : op_.settings) add_attribute(setting.attr, setting_hint(setting.attr), 4);
    if (definition_ == nullptr) return;
    for (const ge::Port& port : definition_->inputs) {
      if (!port.types.allowed.test(ge::type_of(DType::Float32))) add_attribute(port.name, setting_hint(port.name), 0);
    }
    for (const ge::Attribute& attr : definition_->attrs) {
      add_attribute(attr.name, attr.type == "Bool" ? kFlag : setting_hint(attr.name), attr.is_required ? 0 : 2);
    }
  }

  size_t plain_operand_count() {
    if (definition_ != nullptr) {
      const auto is_data = [&](const ge::Port& port) {
        return port.kind != ge::PortKind::Optional && !attrs_.has(port.name);
      };
      return static_cast<size_t>(std::count_if(definition_->inputs.begin(), definition_->inputs.end(), is_data));
    }
    // Beyond the least, an operator with settings takes only those.
    const size_t optional = op_.settings.empty() ? op_.inputs.most - op_.inputs.least : 0;
    return op_.inputs.least + draw_.below(std::min(optional, kMostOptionalOperands) + 1);
  }

  void add_plain_operands() {
    const size_t count = plain_operand_count();
    const size_t narrow = count > 1 ? draw_.below(3 * count) : count;
    for (size_t i = 0; i < count; ++i) add_operand(i == narrow ? "broadcast(S)" : "S");
  }

  // Many of GE's operators have a twin that takes an attribute as a constant input of that name.
  void move_settings_to_ports() {
    size_t position = 0;
    for (const ge::Port& port : definition_->inputs) {
      position = port.kind == ge::PortKind::Dynamic ? operands_.size() : std::min(position, operands_.size());
      if (attrs_.has(port.name)) {
        operands_.insert(operands_.begin() + static_cast<ptrdiff_t>(position),
                         constant_of(*attrs_.find(port.name), DType::Int32));
        attrs_.erase(port.name);
      }
      ++position;
    }
    const auto is_foreign = [&](std::string_view name) {
      return std::none_of(definition_->attrs.begin(), definition_->attrs.end(),
                          [&](const ge::Attribute& attr) { return attr.name == name; });
    };
    for (const std::string_view name : mentioned_) {
      if (is_foreign(name)) attrs_.erase(name);
    }
  }

  const msconv::OpDef& op_;
  const ge::Definition* definition_;
  DType dtype_;
  Draw& draw_;
  std::vector<Value> operands_;
  msconv::Attrs attrs_;
  std::set<std::string_view> mentioned_;
  bool has_ended_ = false;
};

void require_modest_sizes(const Graph& graph) {
  for (const Value& value : graph.values) {
    if (value.is_absent || !is_static(value.type.shape)) continue;
    const int64_t count = element_count(value.type.shape).size();
    if (count == 0 || count > kMostElements) throw Error(fmt::format("a tensor has {} elements", count));
  }
}

void require_valid(const msconv::Diagnostics& diagnostics) {
  for (const msconv::Diagnostic& found : diagnostics) {
    if (found.severity == msconv::Severity::Error)
      throw Error(fmt::format("{} [{}]", found.message, found.rule->label));
  }
}

}  // namespace

std::optional<msconv::LoadedGraph> Proposer::propose(const Proposal& proposal) {
  try {
    Draw rehearsal(proposal.seed, {.focus_size = 7, .other_sizes = {7}});
    const CallDraft counted(op_, proposal.dtype, rehearsal);
    SizePlan plan = proposal.sizes;
    if (const size_t count = rehearsal.sizes_drawn(); count > 0) plan.focus = count - 1 - plan.focus % count;
    Draw draw(proposal.seed, std::move(plan));

    msconv::LoadedGraph call{CallDraft(op_, proposal.dtype, draw).graph(), target_};
    require_modest_sizes(call.graph);
    msconv::check(call);
    require_valid(call.diagnostics);
    require_modest_sizes(call.graph);
    call.graph.is_single_op = !call.graph.is_model();
    msconv::LoadedGraph runnable = call;
    msconv::make_runnable(runnable);
    return call;
  } catch (const Error& refusal) {
    last_refusal_ = refusal.what();
    return std::nullopt;
  }
}

}  // namespace msverify::sweeping
