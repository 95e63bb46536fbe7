#include "libconvert/ops/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "libconvert/ops/algorithms.h"

namespace msconv {
namespace {

const Rule kSymbolicSize{"expand.symbolic-size", Basis::Release,
                         "An expansion that holds a size as a constant needs that size fixed."};
const Rule kConstantType{"composite.constant.dtype", Basis::Mathematics,
                         "The operands' type can hold the constants of a composite's formula."};

constexpr std::string_view kStepsName = "<steps of an expansion>";
constexpr std::string_view kWholeStepsName = "<steps of a composite that is computed whole>";
constexpr size_t kNone = std::numeric_limits<size_t>::max();

std::map<std::string_view, Expansion>& attached_expansions() {
  static std::map<std::string_view, Expansion> expansions;
  return expansions;
}

// A whole number becomes an integer where the type wants one.
Json spelled_as(const Json& number, DType dtype, std::string_view op) {
  if (is_float(dtype) || (number.is_int() && !is_complex(dtype))) return number;
  const double value = number_of(number);
  if (is_complex(dtype) || value != std::trunc(value) || std::abs(value) >= 0x1p63) {
    throw RuleError(kConstantType, fmt::format("{} needs the constant {}, which {} cannot hold; use a float type", op,
                                               value, name_of(dtype)));
  }
  return static_cast<int64_t>(value);
}

}  // namespace

TensorType Expr::type() const { return builder_->steps().type(id_); }

Builder::Builder(Call& call, Purpose purpose, std::vector<bool> is_read)
    : call_(call), purpose_(purpose), is_read_(std::move(is_read)) {
  steps_.name = is_computed_whole(*this) ? kWholeStepsName : kStepsName;
  steps_.process = call.graph().process;
  steps_.format = call.graph().format;
  steps_.opset = call.graph().opset;
  for (size_t i = 0; i < call.input_count(); ++i) {
    const Value& operand = call.graph().values[call.node().inputs[i]];
    steps_.inputs.push_back(add_value({.name = operand.name,
                                       .type = operand.type,
                                       .constant = operand.constant,
                                       .is_absent = operand.is_absent,
                                       .contents = operand.contents})
                                .id());
    data_.push_back(call.input_data(i));
  }
}

Expr Builder::add_value(Value value) {
  if (value.name.empty()) value.name = fmt::format("t{}", steps_.values.size());
  return {*this, steps_.add_value(std::move(value))};
}

bool Builder::is_step() const { return call_.graph().name == kStepsName || call_.graph().name == kWholeStepsName; }

bool is_computed_whole(const Builder& b) {
  const Graph& graph = b.call().graph();
  return b.purpose() == Builder::Purpose::Running &&
         (graph.is_model() || graph.is_single_op || graph.name == kWholeStepsName);
}

Expr Builder::input(size_t position) { return {*this, steps_.inputs.at(position)}; }

bool Builder::is_kernel_input(Expr x) const { return x.id() < input_count() && call_.is_graph_input(x.id()); }

void Builder::add_result(Expr result) {
  // Each result needs a step of its own: a device writes a tensor that is listed twice to one buffer only.
  const std::vector<ValueId>& earlier = steps_.outputs;
  if (result.id() < input_count() || steps_.values[result.id()].constant ||
      std::find(earlier.begin(), earlier.end(), result.id()) != earlier.end()) {
    const TensorType type = result.type();
    result = emit_declared("Reshape", {result}, shape_attribute(type.shape), type);
  }
  steps_.outputs.push_back(result.id());
}

void Builder::require(bool holds, const Rule& rule, const std::string& message) {
  if (!holds) throw RuleError(rule, message);
}

void Builder::require(const Claim& claim, const Rule& rule, const std::string& message) {
  require(!plainly_fails(claim), rule, message);
  call_.require(claim, rule, message);
}

void Builder::decline_unless(bool holds, const Rule& rule, const std::string& message) const {
  if (!holds && purpose_ == Purpose::AsRelease) throw Declined(rule, message);
}

int64_t Builder::size(const Dim& dim) const {
  if (dim.is_static()) return dim.size();
  if (purpose_ == Purpose::Types) return 2;
  throw Declined(kSymbolicSize,
                 fmt::format("its steps need the size {} as a number; fix it with --shape or --dim", dim.to_string()));
}

Expr Builder::constant(Json value, DType dtype) {
  const bool is_list = value.is_array();
  Json::Array numbers = is_list ? std::move(value.as_array()) : Json::Array{value};
  const Sizes shape{static_cast<int64_t>(numbers.size())};
  Tensor data = Tensor::zeros(dtype, shape);
  for (int64_t i = 0; i < data.size(); ++i) {
    Json& number = numbers[static_cast<size_t>(i)];
    number = spelled_as(number.is_bool() ? Json(int{number.as_bool()}) : number, dtype, call_.node().op);
    if (is_float(dtype)) {
      data.set_number(i, number_of(number));
    } else {
      data.set_integer(i, number.as_int());
    }
  }
  Json written = is_list ? Json(std::move(numbers)) : numbers[0];
  return add_value({.type = {dtype, shape_of(shape)}, .constant = Constant{std::move(data), std::move(written)}});
}

Expr Builder::constant(Tensor data) {
  return add_value({.type = {data.dtype(), shape_of(data.shape())}, .constant = Constant{std::move(data), {}}});
}

Expr Builder::absent() { return add_value(absent_operand()); }

// What the step finds is reported as the composite's own.
std::vector<Value> Builder::check_step(const Node& step) {
  Findings findings;
  Call call(steps_, step, call_.target(), findings, data_);
  infer(call);
  const auto explained = [&](const Diagnostic& found) {
    const std::string_view op = spelled_op(call_.graph(), call_.node());
    const bool is_namesake = steps_.is_model() && found.message.starts_with(fmt::format("{}: ", op));
    return is_namesake ? found.message : fmt::format("in a step of {}: {}", op, found.message);
  };
  for (const Diagnostic& found : findings.diagnostics) {
    if (found.severity == Severity::Error) throw RuleError(*found.rule, explained(found));
    if (found.severity == Severity::Warning) call_.warn(*found.rule, explained(found));
  }
  for (const OpenClaim& open : findings.open_claims) {
    call_.require(open.claim, *open.if_broken.rule, explained(open.if_broken));
  }
  std::vector<Value> results;
  for (const TensorType& type : call.results()) {
    results.push_back({.type = type, .contents = call.result_contents(results.size())});
  }
  return results;
}

void Builder::add_composite(const Node& step, Expansion expand) {
  Findings reported_already;
  Call call(steps_, step, call_.target(), reported_already, data_);
  Builder inner(call, purpose_);
  expand(inner);
  inner.write_steps(step, steps_, steps_.nodes);
}

std::vector<Expr> Builder::emit_many(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs) {
  return emit_many(op, inputs, std::move(attrs), 0);
}

std::vector<Expr> Builder::emit_many(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs,
                                     size_t result_count) {
  Node step{.op = std::string(op), .attrs = std::move(attrs)};
  for (const Expr& input : inputs) step.inputs.push_back(input.id());
  while (step.outputs.size() < result_count) step.outputs.push_back(add_value({.has_type = false}).id());
  std::vector<Value> made = check_step(step);
  if (result_count > 0) made.resize(result_count);
  std::vector<Expr> results;
  for (Value& value : made) {
    if (result_count == 0) step.outputs.push_back(add_value({}).id());
    const ValueId id = step.outputs[results.size()];
    value.name = std::move(steps_.values[id].name);
    steps_.values[id] = std::move(value);
    results.emplace_back(*this, id);
  }
  const OpDef& def = *find_op(op);
  if (def.is_primitive || def.expand == nullptr || purpose_ == Purpose::Types || purpose_ == Purpose::OneLevel) {
    steps_.nodes.push_back(std::move(step));
  } else {
    add_composite(step, def.expand);
  }
  return results;
}

Expr Builder::emit(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs) {
  return emit_many(op, inputs, std::move(attrs)).at(0);
}

Expr Builder::emit_declared(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs,
                            const TensorType& declared) {
  const Expr result = add_value({.type = declared});
  Node step{.op = std::string(op), .outputs = {result.id()}, .attrs = std::move(attrs)};
  bool has_static_sizes = is_static(declared.shape);
  for (const Expr& input : inputs) {
    step.inputs.push_back(input.id());
    has_static_sizes = has_static_sizes && is_static(input.shape());
  }
  if (has_static_sizes) {
    const Value inferred = check_step(step).at(0);
    if (inferred.contents != nullptr && element_count(inferred.type.shape) == element_count(declared.shape)) {
      steps_.values[result.id()].contents = inferred.contents;
    }
  }
  steps_.nodes.push_back(std::move(step));
  return result;
}

// The order comes from a traversal, because the order of making depends on how a compiler evaluates arguments.
// Assignments, and what depends on them, come last, so that every other step reads the old contents.
std::vector<size_t> Builder::schedule() const {
  const std::vector<Node>& nodes = steps_.nodes;
  std::vector<size_t> maker(steps_.values.size(), kNone);
  std::vector<bool> is_late(nodes.size());
  std::vector<ValueId> roots = steps_.outputs;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (is_assignment(nodes[i])) roots.push_back(nodes[i].outputs[0]);
    is_late[i] =
        is_assignment(nodes[i]) || std::any_of(nodes[i].inputs.begin(), nodes[i].inputs.end(),
                                               [&](ValueId id) { return maker[id] != kNone && is_late[maker[id]]; });
    for (const ValueId id : nodes[i].outputs) maker[id] = i;
  }

  struct Visit {
    size_t node;
    size_t next_input;
  };
  std::vector<Visit> path;
  std::vector<bool> is_seen(nodes.size());
  const auto enter = [&](ValueId id) {
    if (maker[id] == kNone || is_seen[maker[id]]) return;
    is_seen[maker[id]] = true;
    path.push_back({maker[id], 0});
  };
  std::vector<size_t> order;
  std::vector<size_t> late;
  for (const ValueId root : roots) {
    enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next_input < nodes[visit.node].inputs.size()) {
        enter(nodes[visit.node].inputs[visit.next_input++]);
      } else {
        (is_late[visit.node] ? late : order).push_back(visit.node);
        path.pop_back();
      }
    }
  }
  order.insert(order.end(), late.begin(), late.end());
  return order;
}

void Builder::write_steps(const Node& replaced, Graph& graph, std::vector<Node>& nodes) const {
  std::vector<ValueId> placed(steps_.values.size(), kNone);
  std::copy(replaced.inputs.begin(), replaced.inputs.end(), placed.begin());
  for (size_t i = 0; i < replaced.outputs.size(); ++i) placed[steps_.outputs.at(i)] = replaced.outputs[i];
  const auto place = [&](ValueId& id) {
    if (placed[id] == kNone) {
      const Value& value = steps_.values[id];
      placed[id] = graph.add_value({.type = value.type,
                                    .constant = value.constant,
                                    .where = replaced.where,
                                    .is_absent = value.is_absent,
                                    .contents = value.contents});
    }
    id = placed[id];
  };
  for (const size_t index : schedule()) {
    Node node = steps_.nodes[index];
    std::for_each(node.inputs.begin(), node.inputs.end(), place);
    std::for_each(node.outputs.begin(), node.outputs.end(), place);
    node.where = replaced.where;
    node.origin = replaced.origin.empty() ? replaced.name : replaced.origin;
    node.origin_op = replaced.origin.empty() ? std::string(spelled_op(graph, replaced)) : replaced.origin_op;
    nodes.push_back(std::move(node));
  }
}

Attrs shape_attribute(const Shape& shape) {
  Sizes sizes;
  for (const Dim& dim : shape) sizes.push_back(dim.is_static() ? dim.size() : -1);
  if (sizes.empty()) sizes.push_back(1);
  return std::count(sizes.begin(), sizes.end(), -1) > 1 ? Attrs{} : Attrs{{"shape", sizes}};
}

void infer_by_expansion(Call& call) {
  Builder builder(call, Builder::Purpose::Types);
  try {
    find_op(call.node().op)->expand(builder);
  } catch (const Declined&) {
    // The call may well be valid, so what the file declares has to do.
    if (call.declared(0) == nullptr) throw;
    for (size_t i = 0; call.graph().is_model() && i < call.node().outputs.size(); ++i) {
      if (call.declared(i) == nullptr) throw;
    }
    for (size_t i = 0; call.declared(i) != nullptr; ++i) call.add_result(*call.declared(i));
    return;
  }
  const Graph& steps = builder.steps();
  const std::vector<Result> results = results_of(steps);
  for (size_t i = 0; i < steps.outputs.size(); ++i) {
    const TensorType* declared = call.declared(i);
    const bool is_placeholder = results[i].is_fake && declared != nullptr && element_count(declared->shape) == 1;
    TensorType type = steps.type(results[i].value);
    if (is_placeholder) type.shape = declared->shape;
    call.add_result(std::move(type));
    call.set_contents(i, steps.values[results[i].value].contents);
  }
}

OpDef composite(std::string_view name, Arity inputs, Expansion expand, std::string_view summary,
                std::vector<Setting> settings, std::vector<std::string_view> aliases) {
  return {.name = name,
          .aliases = std::move(aliases),
          .inputs = inputs,
          .settings = std::move(settings),
          .expand = expand,
          .summary = summary};
}

PrimitiveExpansion::PrimitiveExpansion(std::string_view op, Expansion expand) noexcept {
  attached_expansions().emplace(op, expand);
}

Expansion expansion_of(const OpDef& op) {
  const auto attached = attached_expansions().find(op.name);
  return attached == attached_expansions().end() ? op.expand : attached->second;
}

}  // namespace msconv
