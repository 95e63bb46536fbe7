#include "libconvert/ops/call.h"

#include <fmt/core.h>

#include <algorithm>

#include "libconvert/ops/builder.h"
#include "libconvert/ops/contents.h"
#include "libconvert/ops/ge/lookup.h"
#include "libconvert/ops/models/signature.h"
#include "libconvert/ops/onnx/conventions.h"
#include "libconvert/ops/op.h"
#include "libconvert/support/text.h"

namespace msconv {
namespace {

const Rule kUnknownOp{"op.unknown", Basis::Format, "Every operator is a known primitive or composite."};
const Rule kArity{"op.arity", Basis::Format, "An operator has as many inputs as its signature allows."};
const Rule kNotInRelease{"release.op.missing", Basis::Release, "An operator is used only in releases that have it."};
const Rule kNoBFloat16{"chip.dtype.bfloat16", Basis::Chip, "bfloat16 is used only on a chip that has it."};

Diagnostic diagnostic_at(const Node& node, const Rule& rule, Severity severity, std::string message) {
  // An ONNX file does not write the prefix.
  if (node.op.starts_with(onnx_ops::kPrefix) && message.starts_with(node.op))
    message.erase(0, onnx_ops::kPrefix.size());
  return {&rule, severity, std::move(message), node.where, node.name};
}

std::string unknown_op_message(const std::string& name) {
  static const std::vector<ListedOp> kKnown = all_ops();
  const auto meant = std::find_if(kKnown.begin(), kKnown.end(),
                                  [&](const ListedOp& op) { return equal_in_any_case(name, op.def->name); });
  const std::string hint =
      meant == kKnown.end() ? "'msconv list operators' names them all" : fmt::format("write \"{}\"", meant->def->name);
  return fmt::format("{} is not a known operator; {}", to_text(name), hint);
}

void require_in_release(Call& call, const OpDef& def) {
  const Profile& release = *call.target().release;
  if (const Profile* later = release_that_adds(def.name, release)) {
    call.require(false, kNotInRelease,
                 fmt::format("MindSpore {} lacks {}, which {} added", release.name, call.node().op, later->name));
  }
}

void require_arity(const Call& call, const Arity& arity) {
  const size_t count = call.input_count();
  if (count >= arity.least && count <= arity.most) return;
  std::string allowed = std::to_string(arity.least);
  if (arity.most == Arity::kAny) {
    allowed += " or more";
  } else if (arity.most != arity.least) {
    allowed += fmt::format(" to {}", arity.most);
  }
  throw RuleError(kArity, fmt::format("{} has {} input{}; it takes {}", spelled_op(call.graph(), call.node()), count,
                                      count == 1 ? "" : "s", allowed));
}

// ONNX may leave out an optional operand in the middle of the list, but none that the operator needs.
void require_operands(const Call& call, const Arity& arity) {
  if (!call.node().op.starts_with(onnx_ops::kPrefix)) return;
  const size_t needed = arity.most == Arity::kAny ? call.input_count() : arity.least;
  for (size_t i = 0; i < needed; ++i) {
    if (call.has_input(i)) continue;
    throw RuleError(
        kArity, fmt::format("input {} of {} is left out; it must be given", i, spelled_op(call.graph(), call.node())));
  }
}

void require_types_of_chip(Call& call) {
  const auto is_bfloat16 = [](const TensorType& type) { return type.dtype == DType::BFloat16; };
  bool uses_bfloat16 = std::any_of(call.results().begin(), call.results().end(), is_bfloat16);
  for (size_t i = 0; i < call.input_count(); ++i) uses_bfloat16 = uses_bfloat16 || is_bfloat16(call.input(i));
  const Profile& chip = *call.target().chip;
  if (!uses_bfloat16 || chip.traits.flag("has_bfloat16", true)) return;
  call.require(false, kNoBFloat16,
               fmt::format("{} uses bfloat16, which {} lacks; use float16 or float32",
                           spelled_op(call.graph(), call.node()), chip.name));
}

}  // namespace

Call::Call(const Graph& graph, const Node& node, const Target& target, Findings& findings,
           std::span<const Tensor* const> data)
    : graph_(graph), node_(node), target_(target), findings_(findings), data_(data) {}

bool Call::has_input(size_t position) const {
  return position < input_count() && !graph_.values[node_.inputs[position]].is_absent;
}

void Call::set_contents(size_t result, std::shared_ptr<const Contents> contents) {
  contents_.resize(std::max(contents_.size(), result + 1));
  contents_[result] = std::move(contents);
}

std::shared_ptr<const Contents> Call::result_contents(size_t result) const {
  return result < contents_.size() ? contents_[result] : nullptr;
}

const TensorType& Call::input(size_t position) const { return graph_.type(node_.inputs.at(position)); }

const Tensor* Call::input_data(size_t position) const {
  const ValueId id = node_.inputs.at(position);
  if (const std::optional<Constant>& constant = graph_.values[id].constant) return &constant->data;
  return id < data_.size() ? data_[id] : nullptr;
}

const TensorType* Call::declared(size_t position) const {
  if (position >= node_.outputs.size()) return nullptr;
  const Value& value = graph_.values[node_.outputs[position]];
  return value.has_type ? &value.type : nullptr;
}

bool Call::is_graph_input(size_t position) const {
  const ValueId id = node_.inputs.at(position);
  const std::vector<ValueId>& inputs = graph_.inputs;
  // Readers number the inputs first, which spares the search.
  return (id < inputs.size() && inputs[id] == id) || std::find(inputs.begin(), inputs.end(), id) != inputs.end();
}

bool Call::require(bool holds, const Rule& rule, const std::string& message) {
  if (!holds) {
    findings_.diagnostics.push_back(diagnostic_at(node_, rule, Severity::Error, message));
    has_failed_ = true;
  }
  return holds;
}

bool Call::require(const Claim& claim, const Rule& rule, const std::string& message) {
  if (plainly_holds(claim)) return true;
  if (plainly_fails(claim)) return require(false, rule, message);
  findings_.open_claims.push_back({claim, diagnostic_at(node_, rule, Severity::Error, message)});
  return true;
}

void Call::warn(const Rule& rule, const std::string& message) {
  findings_.diagnostics.push_back(diagnostic_at(node_, rule, Severity::Warning, message));
}

void Call::note(const Rule& rule, const std::string& message) {
  findings_.diagnostics.push_back(diagnostic_at(node_, rule, Severity::Note, message));
}

bool infer(Call& call) {
  try {
    const OpDef* def = find_op(call.graph(), call.node());
    if (def == nullptr && call.node().op.starts_with(onnx_ops::kPrefix)) onnx_ops::refuse_operator(call.node().op);
    if (def == nullptr && call.graph().format == Format::MindIr) models::refuse_primitive(call.node().op);
    if (def == nullptr) throw RuleError(kUnknownOp, unknown_op_message(call.node().op));
    require_in_release(call, *def);
    require_arity(call, def->inputs);
    require_operands(call, def->inputs);
    if (def->infer != nullptr) {
      def->infer(call);
    } else if (def->expand != nullptr) {
      infer_by_expansion(call);
    }
    for (const TensorType& result : call.results()) element_count(result.shape);  // Throws if it overflows.
    require_types_of_chip(call);
    if (!call.has_failed()) carry_contents(call);
  } catch (const RuleError& error) {
    call.require(false, *error.rule, error.what());
  }
  return !call.has_failed();
}

}  // namespace msconv
