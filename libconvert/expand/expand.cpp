#include "libconvert/expand/expand.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "libconvert/expand/provenance.h"
#include "libconvert/ops/builder.h"
#include "libconvert/ops/ge/lookup.h"
#include "libconvert/ops/onnx/conventions.h"

namespace msconv {
namespace {

const Rule kResultLayout{"expand.result-layout", Basis::Release,
                         "An expander declines a request whose declared layout is not that of its result."};

Expansion expansion_for(const Node& node, const Graph& graph, ExpandMode mode) {
  const OpDef* def = find_op(graph, node);
  if (def == nullptr) return nullptr;
  if (def->is_primitive && !(graph.is_single_op && mode == ExpandMode::AsRelease)) return nullptr;
  return expansion_of(*def);
}

std::string without_prefix(std::string_view message) {
  return std::string(message.substr(message.starts_with(onnx_ops::kPrefix) ? onnx_ops::kPrefix.size() : 0));
}

// Expands into a copy, so that a failure leaves the caller's graph whole.
class Pass {
 public:
  Pass(const Graph& graph, const Target& target, ExpandMode mode, std::span<const Tensor* const> data)
      : source_(graph), expanded_(graph), target_(target), mode_(mode), data_(data), is_read_(graph.values.size()) {
    expanded_.nodes.clear();
    for (const Node& node : graph.nodes) {
      for (const ValueId id : node.inputs) is_read_[id] = true;
    }
    for (const ValueId id : graph.outputs) is_read_[id] = true;
  }

  bool run(Diagnostics& diagnostics) {
    bool is_whole = true;
    for (const Node& node : source_.nodes) {
      try {
        add(node);
      } catch (const RuleError& error) {
        const std::string message = source_.format == Format::Onnx
                                        ? without_prefix(error.what())
                                        : fmt::format("{} is not expanded under MindSpore {}: {}", node.op,
                                                      target_.release->name, error.what());
        diagnostics.push_back({error.rule, Severity::Error, message, node.where, node.name});
        is_whole = false;
      }
    }
    if (is_whole) diagnostics.insert(diagnostics.end(), notes_.begin(), notes_.end());
    return is_whole;
  }

  Graph finish() {
    name_new_values();
    if (mode_ == ExpandMode::AsRelease && !notes_.empty()) {
      Json::Array notes;
      for (const Diagnostic& note : notes_) notes.emplace_back(note.message);
      expanded_.extra.set("expansion_notes", std::move(notes));
    }
    return std::move(expanded_);
  }

 private:
  void add(const Node& node) {
    const Expansion expansion = expansion_for(node, source_, mode_);
    if (expansion == nullptr) {
      expanded_.nodes.push_back(node);
      return;
    }
    Findings reported_by_check;
    Call call(source_, node, target_, reported_by_check, data_);
    Builder builder(call, mode_ == ExpandMode::AsRelease ? Builder::Purpose::AsRelease : Builder::Purpose::Running,
                    results_read(node));
    expansion(builder);
    if (source_.is_single_op) expect_declared_layouts(node, builder);
    builder.write_steps(node, expanded_, expanded_.nodes);

    const std::string_view op = find_op(node.op)->name;
    if (!noted_.insert(op).second) return;
    if (std::optional<Diagnostic> note = note_on_expansion(op, *target_.release)) notes_.push_back(std::move(*note));
  }

  std::vector<bool> results_read(const Node& node) const {
    std::vector<bool> is_read;
    if (source_.is_single_op) return is_read;
    for (const ValueId id : node.outputs) is_read.push_back(is_read_[id]);
    return is_read;
  }

  void expect_declared_layouts(const Node& node, const Builder& builder) const {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& made = builder.steps().type(builder.steps().outputs.at(i)).layout;
      const std::string& declared = source_.type(node.outputs[i]).layout;
      builder.decline_unless(made == declared, kResultLayout,
                             fmt::format("result {} is declared {}, and the expansion gives {}", i, declared, made));
    }
  }

  // As MindSpore names them: t0, t1, ...
  void name_new_values() {
    std::unordered_set<std::string_view> taken;
    for (const Value& value : source_.values) taken.insert(value.name);
    size_t next = 0;
    for (size_t id = source_.values.size(); id < expanded_.values.size(); ++id) {
      std::string& name = expanded_.values[id].name;
      do {
        name = fmt::format("t{}", next++);
      } while (taken.contains(name));
    }
    for (Node& node : expanded_.nodes) {
      if (node.name.empty() && !node.outputs.empty()) node.name = expanded_.values[node.outputs[0]].name;
    }
  }

  const Graph& source_;
  Graph expanded_;
  const Target& target_;
  ExpandMode mode_;
  std::span<const Tensor* const> data_;
  std::vector<bool> is_read_;
  std::set<std::string_view> noted_;
  Diagnostics notes_;
};

}  // namespace

bool expand(Graph& graph, const Target& target, ExpandMode mode, Diagnostics& diagnostics,
            std::span<const Tensor* const> data) {
  const auto expands = [&](const Node& node) { return expansion_for(node, graph, mode) != nullptr; };
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), expands)) {
    Pass pass(graph, target, mode, data);
    if (!pass.run(diagnostics)) return false;
    graph = pass.finish();
  }
  graph.is_single_op = false;
  return true;
}

}  // namespace msconv
