#include <fmt/core.h>

#include <algorithm>

#include "libconvert/convert/mindir/forms.h"
#include "libconvert/ops/formula.h"

namespace msconv::to_mindir {
namespace {

using enum DType;

const Rule kOldRelease{"convert.mindir.release.unsupported", Basis::Release, "MindIR is written for MindSpore 2."};
const Rule kMissingType{"convert.mindir.dtype.unsupported", Basis::Release,
                        "The release that is to read a MindIR file has the types of its tensors."};

// The next type that holds every value.
std::optional<DType> wider(DType type) {
  if (type == BFloat16) return Float32;
  if (type == UInt32) return Int64;
  if (type == Int32) return Float64;
  return type == Bool || (is_integer(type) && size_of(type) < 4) ? std::optional(Int32) : std::nullopt;
}

// Computes in a type that has a kernel. The result is cast back for us, which wraps integers as the narrow type would.
bool widens(Builder& b, std::string_view op) {
  const DType narrow = b.input(op == "Select" ? 1 : 0).dtype();
  if (has_kernel(op, narrow)) return false;
  std::optional<DType> wide = size_of(narrow) < 4 && !has_kernel(op, Int32) ? Float32 : wider(narrow);
  while (wide && !has_kernel(op, *wide)) wide = wider(*wide);
  if (!wide) {
    decline(
        fmt::format("MindSpore has no CPU kernel of {} for {}; cast the operands in the source", op, name_of(narrow)));
  }
  std::vector<Expr> operands;
  for (size_t i = 0; i < b.input_count(); ++i) {
    const bool is_index = (op == "Select" && i == 0) || (op == "MaskedFill" && i == 1) ||
                          (i == 1 && (op.find("Gather") != op.npos || op.starts_with("TensorScatter")));
    operands.push_back(!is_index && b.input(i).dtype() == narrow ? cast(b.input(i), *wide) : b.input(i));
  }
  Attrs attrs = b.attrs();
  attrs.erase("dst_type");
  for (const Expr result : b.emit_many(op, operands, std::move(attrs), b.call().node().outputs.size())) {
    b.add_result(result);
  }
  return true;
}

const Rules& specific_rules() {
  static const Rules kRules = [] {
    Rules rules = general_rules();
    rules.merge(window_rules());
    return rules;
  }();
  return kRules;
}

// An operator's own rule comes first, since it may need no kernel of that type at all.
void rewrite(Builder& b) {
  const OpDef& op = *find_op(b.call().node().op);
  if (const auto own = specific_rules().find(op.name); own != specific_rules().end()) own->second(b);
  if (!b.steps().outputs.empty() || (op.is_primitive && widens(b, op.name))) return;
  pass_to_expansion();
}

Rules all_rules() {
  Rules rules;
  for (const std::string_view op : operators_with_forms()) rules[op] = rewrite;
  for (const auto& [op, rule] : specific_rules()) rules[op] = rewrite;
  return rules;
}

bool holds(const Call& call) { return form_of(call).has_value(); }

void prepare(Graph& graph, const Target& target, Diagnostics& diagnostics) {
  const Profile& release = *target.release;
  if (!release.traits.flag("mindir_has_primitive_table")) {
    diagnostics.push_back(
        {&kOldRelease, Severity::Error,
         fmt::format("writing for MindSpore {} is unsupported; give --ms-version 2.0.0 or later", release.name)});
  }
  const auto found = std::find_if(graph.values.begin(), graph.values.end(),
                                  [](const Value& value) { return value.has_type && value.type.dtype == BFloat16; });
  if (found == graph.values.end() || release.traits.flag("mindir_has_bfloat16")) return;
  diagnostics.push_back({&kMissingType, Severity::Error,
                         fmt::format("'{}' is bfloat16, which is unsupported in MindSpore {}; choose a later "
                                     "--ms-version, or use float32 in the source",
                                     found->name, release.name),
                         found->where});
}

void write(const Graph& graph, const Target& target, Encoding /*encoding*/, const std::string& path) {
  std::vector<mindir::Form> forms;
  forms.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    Findings ignored;
    forms.push_back(form_of(Call(graph, node, target, ignored)).value());
  }
  mindir::write_model(graph, forms, *target.release, path);
}

Dialect dialect() { return {Format::MindIr, holds, all_rules(), write, prepare}; }

const Destination kMindIr(Format::MindIr, dialect);

}  // namespace
}  // namespace msconv::to_mindir
