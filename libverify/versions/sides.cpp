#include "libverify/versions/sides.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "libconvert/expand/expand.h"
#include "libconvert/expand/provenance.h"
#include "libconvert/ops/algorithms.h"
#include "libconvert/ops/op.h"

namespace msverify::versions {
namespace {

using msconv::Diagnostic;
using msconv::Diagnostics;
using msconv::Graph;
using msconv::LoadedGraph;
using msconv::Severity;
using Kind = Change::Kind;

constexpr std::string_view kMissingOperator = "release.op.missing";

// A change for each finding whose node and rule `others` lacks. Messages name their release, so they do not count.
void add_own_findings(const LoadedGraph& side, const Diagnostics& findings, const Diagnostics& others,
                      Severity severity, Kind kind, std::vector<Change>& changes) {
  std::set<std::pair<std::string_view, const msconv::Rule*>> shared;
  for (const Diagnostic& other : others) {
    if (other.severity == severity) shared.emplace(other.node, other.rule);
  }
  std::map<std::string_view, std::string_view> ops;
  for (const msconv::Node& node : side.graph.nodes) ops.emplace(node.name, spelled_op(side.graph, node));
  const std::string& release = side.target.release->name;
  for (const Diagnostic& found : findings) {
    if (found.severity != severity || shared.contains({found.node, found.rule})) continue;
    const bool names_release = found.message.find("MindSpore " + release) != std::string::npos;
    changes.push_back({.kind = kind,
                       .node = found.node,
                       .op = std::string(ops[found.node]),
                       .message = names_release ? found.message : fmt::format("under {}, {}", release, found.message),
                       .rule = std::string(found.rule->label)});
  }
}

Diagnostics replies_of_expander(const LoadedGraph& checked) {
  Graph graph = checked.graph;
  Diagnostics replies;
  expand(graph, checked.target, msconv::ExpandMode::AsRelease, replies);
  return replies;
}

void add_notes_on_expansions(const LoadedGraph& side, std::vector<std::string>& notes) {
  std::set<std::string_view> composites;
  for (const msconv::Node& node : side.graph.nodes) {
    const msconv::OpDef& def = *msconv::find_op(node.op);
    if (def.is_primitive || !composites.insert(def.name).second) continue;
    if (const auto note = note_on_expansion(def.name, *side.target.release)) notes.push_back(note->message);
  }
}

}  // namespace

LoadedGraph checked_under(LoadedGraph as_read, const msconv::Profile& release, GivenInputs given) {
  as_read.target.release = &release;
  check(as_read, given);
  return as_read;
}

Graph steps_of(const LoadedGraph& checked, GivenInputs given) {
  LoadedGraph loaded = checked;
  try {
    make_runnable(loaded, given);
  } catch (const msconv::InvalidGraph&) {
    throw;
  } catch (const msconv::Error&) {
    // It cannot run, but its steps can still be compared.
    if (!expand(loaded.graph, loaded.target, msconv::ExpandMode::ForRunning, loaded.diagnostics)) {
      throw msconv::InvalidGraph(loaded.graph.path, loaded.diagnostics);
    }
  }
  return msconv::with_first_algorithms(std::move(loaded.graph));
}

std::vector<Change> changes_of_legality(const LoadedGraph& before, const LoadedGraph& after) {
  std::vector<Change> changes;
  const bool was_valid = !has_errors(before.diagnostics);
  if (was_valid == !has_errors(after.diagnostics)) return changes;
  const LoadedGraph& refusing = was_valid ? after : before;
  add_own_findings(refusing, refusing.diagnostics, {}, Severity::Error, was_valid ? Kind::Refused : Kind::Accepted,
                   changes);
  for (Change& change : changes) {
    if (change.rule == kMissingOperator) change.kind = was_valid ? Kind::Removed : Kind::Added;
  }
  // A release that lacks an operator has no other rules on it.
  std::set<std::string> missing;
  for (const Change& change : changes) {
    if (change.rule == kMissingOperator) missing.insert(change.node);
  }
  std::erase_if(changes, [&](const Change& c) { return c.rule != kMissingOperator && missing.contains(c.node); });
  return changes;
}

std::vector<Change> changes_of_results(const Graph& before, const Graph& after) {
  if (before.outputs.size() != after.outputs.size()) {
    return {
        {.kind = Kind::Shape,
         .message = fmt::format("the count of results was {} and is {}", before.outputs.size(), after.outputs.size())}};
  }
  std::vector<Change> changes;
  for (size_t i = 0; i < before.outputs.size(); ++i) {
    const msconv::Value& was = before.values[before.outputs[i]];
    const msconv::TensorType& is = after.type(after.outputs[i]);
    if (to_string(was.type) == to_string(is)) continue;
    changes.push_back({.kind = was.type.shape == is.shape ? Kind::Type : Kind::Shape,
                       .node = was.name,
                       .message = fmt::format("result {} was {} and is {}", i, to_string(was.type), to_string(is))});
  }
  return changes;
}

void compare_expanders(const LoadedGraph& before, const LoadedGraph& after, Comparison& comparison) {
  const Diagnostics old_replies = replies_of_expander(before);
  const Diagnostics new_replies = replies_of_expander(after);
  // A call that both decline stays declined, whatever the reason.
  const auto alone = [](Diagnostics replies, const Diagnostics& others) {
    std::set<std::string_view> declined;
    for (const Diagnostic& other : others) declined.insert(other.node);
    std::erase_if(replies, [&](const Diagnostic& reply) { return declined.contains(reply.node); });
    return replies;
  };
  std::vector<Change>& changes = comparison.changes;
  add_own_findings(before, alone(old_replies, new_replies), {}, Severity::Error, Kind::Expanded, changes);
  add_own_findings(after, alone(new_replies, old_replies), {}, Severity::Error, Kind::Declined, changes);
  add_own_findings(before, before.diagnostics, after.diagnostics, Severity::Warning, Kind::Warning, changes);
  add_own_findings(after, after.diagnostics, before.diagnostics, Severity::Warning, Kind::Warning, changes);
  add_notes_on_expansions(before, comparison.notes);
  if (after.target.release != before.target.release) add_notes_on_expansions(after, comparison.notes);
}

}  // namespace msverify::versions
