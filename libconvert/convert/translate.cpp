#include "libconvert/convert/translate.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <set>

#include "libconvert/convert/kernel_conventions.h"
#include "libconvert/convert/rewrite.h"
#include "libconvert/convert/simpler.h"
#include "libconvert/ops/contents.h"
#include "libconvert/ops/ge/lookup.h"

namespace msconv {
namespace {

const Rule kNoCounterpart{"convert.operator.unsupported", Basis::Format,
                          "The destination has the operator, or operators that it can be written with."};

constexpr int kMostLevels = 24;  // Rules that lead back to their own operator end here.

struct Registered {
  Dialect dialect;
  Dialect (*make)() = nullptr;
  std::once_flag is_made;
};

std::map<Format, Registered>& dialects() {
  static std::map<Format, Registered> by_format;
  return by_format;
}

class Translator {
 public:
  Translator(const LoadedGraph& source, const Dialect& dialect, const Target& target)
      : source_(source), dialect_(dialect), target_(target), graph_(source.graph) {
    for (const Diagnostic& found : source.diagnostics) {
      if (found.severity != Severity::Error) continue;
      blockers_.push_back(found);
      broken_nodes_.insert(found.node);
    }
  }

  Graph run(Diagnostics& blockers) {
    if (!source_.graph.is_model() && dialect_.format != Format::KernelJson && blockers_.empty()) {
      remove_kernel_conventions(graph_, source_.target, blockers_);
    }
    if (dialect_.prepare != nullptr) dialect_.prepare(graph_, target_, blockers_);
    separate_outputs();
    for (const Node& node : graph_.nodes) read_.insert(node.inputs.begin(), node.inputs.end());
    for (Node& node : std::exchange(graph_.nodes, {})) add(std::move(node));
    drop_unused(graph_);
    report_blockers();
    blockers = std::move(blockers_);

    graph_.format = dialect_.format;
    graph_.is_single_op = false;
    name_uniquely(graph_);
    return std::move(graph_);
  }

 private:
  struct Pending {
    Node node;
    int level = 0;
    bool is_from_rule = false;  // It then means what it does in the destination, and otherwise in the source.
  };

  // Each output is the result of a node, and is listed once.
  void separate_outputs() {
    std::set<ValueId> taken(graph_.inputs.begin(), graph_.inputs.end());
    for (ValueId& id : graph_.outputs) {
      if (!graph_.values[id].has_type || (!graph_.values[id].constant && taken.insert(id).second)) continue;
      Value copy{.name = graph_.values[id].name, .type = graph_.type(id)};
      if (graph_.values[id].constant) graph_.values[id].name.clear();
      const ValueId original = std::exchange(id, graph_.add_value(std::move(copy)));
      graph_.nodes.push_back(reshaping(graph_, original, id));
    }
    outputs_.insert(graph_.outputs.begin(), graph_.outputs.end());
  }

  void add(Node node) {
    std::vector<Pending> stack;
    stack.push_back({std::move(node)});
    while (!stack.empty()) {
      Pending next = std::move(stack.back());
      stack.pop_back();
      for (ValueId& id : next.node.inputs) {
        if (const auto same = aliases_.find(id); same != aliases_.end()) id = same->second;
      }
      if (!is_checked(next)) {
        graph_.nodes.push_back(std::move(next.node));
      } else if (!folds(next)) {
        keep_or_replace(std::move(next), stack);
      }
    }
  }

  bool is_checked(const Pending& pending) const {
    const Node& node = pending.node;
    const auto is_typed = [&](ValueId id) { return graph_.values[id].has_type && graph_.values[id].has_rank; };
    return pending.level > 0 || (find_op(node.op) != nullptr && !broken_nodes_.contains(node.name) &&
                                 std::all_of(node.inputs.begin(), node.inputs.end(), is_typed) &&
                                 std::all_of(node.outputs.begin(), node.outputs.end(), is_typed));
  }

  // Needs no node: shape arithmetic on fixed sizes, and a Reshape that changes nothing or has a constant.
  bool folds(const Pending& pending) {
    const Node& node = pending.node;
    if (node.outputs.size() != 1 || outputs_.contains(node.outputs[0]) || is_assignment(node)) return false;
    if (pending.level == 0 && source_.graph.format == dialect_.format) return false;
    Value& result = graph_.values[node.outputs[0]];
    // Arithmetic on weights stays, so that they keep their names.
    const bool is_weight = is_float(result.type.dtype) && element_count(result.type.shape) != 1;
    std::optional<Tensor> data = is_weight ? std::nullopt : known_tensor(result);
    if (!data && node.op == "Reshape") {
      const Value& operand = graph_.values[node.inputs[0]];
      if (operand.type.shape == result.type.shape && operand.type.layout == result.type.layout) {
        aliases_[node.outputs[0]] = node.inputs[0];
        return true;
      }
      if (operand.constant && is_static(result.type.shape)) {
        data = operand.constant->data.reshaped(sizes_of(result.type.shape));
        if (result.name.empty()) result.name = operand.name;
      }
    }
    if (data) result.constant = Constant{std::move(*data), {}};
    return data.has_value();
  }

  void keep_or_replace(Pending pending, std::vector<Pending>& stack) {
    const Node& node = pending.node;
    Findings ignored;
    speak_as(pending.is_from_rule);
    const OpDef& def = *find_op(graph_, node);
    if (dialect_.holds(Call(graph_, node, target_, ignored))) {
      graph_.nodes.push_back(std::move(pending.node));
      return;
    }

    const auto rule = dialect_.rules.find(def.name);
    const std::array<std::pair<Expansion, bool>, 3> ways{{
        {rule == dialect_.rules.end() ? nullptr : rule->second, true},
        {def.is_primitive ? nullptr : def.expand, pending.is_from_rule},
        {simpler_form(def.name), pending.is_from_rule},
    }};
    // A rule need not give the last results if nothing reads them.
    Node shortened = node;
    std::vector<ValueId>& results = shortened.outputs;
    while (results.size() > 1 && !read_.contains(results.back()) && !outputs_.contains(results.back()))
      results.pop_back();

    std::optional<RuleError> refusal;
    for (const auto& [expansion, is_rule] : ways) {
      if (expansion == nullptr || pending.level == kMostLevels) continue;
      try {
        speak_as(is_rule);
        push(steps_for(graph_, expansion == ways[0].first && !def.is_primitive ? shortened : node,
                       is_rule ? target_ : source_.target, expansion),
             pending, is_rule, stack);
        return;
      } catch (const RuleError& error) {
        // A rule that only does not apply says nothing.
        if (!refusal || std::string_view(refusal->what()).empty()) refusal = error;
      }
    }
    block(std::move(pending.node), refusal);
  }

  // Some operators depend on the kind of graph that they stand in.
  void speak_as(bool is_destination) {
    graph_.format = is_destination ? dialect_.format : source_.graph.format;
    graph_.is_single_op = !is_destination && source_.graph.is_single_op;
  }

  // The step that gives the first result takes over the node's name.
  void push(std::vector<Node> steps, const Pending& replaced, bool is_rule, std::vector<Pending>& stack) {
    const std::vector<ValueId>& results = replaced.node.outputs;
    std::reverse(steps.begin(), steps.end());
    for (Node& step : steps) {
      if (!results.empty() && step.outputs[0] == results[0]) step.name = replaced.node.name;
      read_.insert(step.inputs.begin(), step.inputs.end());
      stack.push_back({std::move(step), replaced.level + 1, is_rule});
    }
  }

  // It stays in the graph, since it blocks nothing unless a result needs it.
  void block(Node node, const std::optional<RuleError>& refusal) {
    const bool has_cause = refusal && !std::string_view(refusal->what()).empty();
    const std::string own_op(spelled_op(source_.graph, node));
    const std::string op = node.origin.empty() ? own_op : node.origin_op;
    const std::string_view why_not_run = find_op(graph_, node)->not_runnable;
    const std::string cause =
        has_cause ? refusal->what()
        : !why_not_run.empty()
            ? fmt::format("{}; replace the node in the source, or convert the parts around it with --extract",
                          why_not_run)
            : fmt::format(
                  "there is no counterpart of {}; replace the node in the source, or convert the parts "
                  "around it with --extract",
                  own_op == op ? "it" : "its step " + own_op);
    node.extra.set("blocker", candidates_.size());
    candidates_.push_back({has_cause ? refusal->rule : &kNoCounterpart, Severity::Error,
                           fmt::format("{} is unsupported in {}: {}", op, name_of(dialect_.format), cause), node.where,
                           node.origin.empty() ? node.name : node.origin});
    graph_.nodes.push_back(std::move(node));
  }

  void report_blockers() {
    std::set<std::pair<std::string, std::string>> reported;
    for (const Node& node : graph_.nodes) {
      const Json* index = candidates_.empty() ? nullptr : node.extra.find("blocker");
      if (index == nullptr || !index->is_int() || index->as_uint() >= candidates_.size()) continue;
      const Diagnostic& blocker = candidates_[index->as_uint()];
      if (reported.emplace(blocker.node, blocker.message).second) blockers_.push_back(blocker);
    }
  }

  const LoadedGraph& source_;
  const Dialect& dialect_;
  const Target& target_;
  Graph graph_;
  std::set<ValueId> outputs_;
  std::set<ValueId> read_;
  std::map<ValueId, ValueId> aliases_;
  std::set<std::string> broken_nodes_;
  Diagnostics candidates_;
  Diagnostics blockers_;
};

}  // namespace

Destination::Destination(Format format, Dialect (*make)()) { dialects()[format].make = make; }

const Dialect& dialect_of(Format format) {
  Registered& entry = dialects().at(format);
  std::call_once(entry.is_made, [&] { entry.dialect = entry.make(); });
  return entry.dialect;
}

void pass_to_expansion() { throw Declined(kNoCounterpart, ""); }

void decline(const std::string& cause_and_remedy) { throw Declined(kNoCounterpart, cause_and_remedy); }

Graph translate(const LoadedGraph& source, const Dialect& dialect, const Target& target) {
  Diagnostics blockers;
  Graph graph = translate(source, dialect, target, blockers);
  if (has_errors(blockers)) throw InvalidGraph(source.graph.path, std::move(blockers));
  return graph;
}

Graph translate(const LoadedGraph& source, const Dialect& dialect, const Target& target, Diagnostics& blockers) {
  return Translator(source, dialect, target).run(blockers);
}

}  // namespace msconv
