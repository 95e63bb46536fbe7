#include "libverify/dumps/matching/dump_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "libconvert/support/text.h"
#include "libverify/report/batch.h"

namespace msverify {
namespace {

using msconv::counted;
using msconv::Json;
using msconv::listed;

constexpr size_t kNamesShown = 4;

std::string describe(const NodeRef& node) { return fmt::format("{} ({})", node.name, node.op); }

size_t count_inheriting(const DumpReport& report) {
  return static_cast<size_t>(std::count_if(report.nodes.begin(), report.nodes.end(),
                                           [](const DumpedNode& node) { return node.inherits_error; }));
}

std::string describe(const ChangedOperand& input) {
  const std::string_view origin = input.kind == "weight"  ? "the model's weight"
                                  : input.kind == "input" ? "the graph's input"
                                                          : "what its producer gave";
  return fmt::format("{}, as {} read it, is not {}: {}", input.name, input.reader.name, origin, input.change);
}

std::string passing_text(const DumpReport& report) {
  std::string text = fmt::format("{} on their own inputs", report.count(Verdict::Pass));
  if (const size_t heirs = count_inheriting(report); heirs > 0) {
    text += fmt::format("; {} of them {} the error", heirs, heirs == 1 ? "inherits" : "inherit");
  }
  return text;
}

std::vector<std::string> coverage_texts(const DumpReport& report) {
  std::string nodes = fmt::format("{} of {} matched, {} undecided", report.model_nodes - report.unmatched_nodes.size(),
                                  counted(report.model_nodes, "node"), report.count(Verdict::Undecided));
  if (report.elided_nodes > 0) nodes += fmt::format("; {} did not need to run", report.elided_nodes);
  std::string operators = fmt::format("{} of {} matched", report.operators - report.unmatched_operators.size(),
                                      counted(report.operators, "dumped operator"));
  if (report.inserted_operators > 0) operators += fmt::format("; {} only copy or cast", report.inserted_operators);
  if (report.unused_outputs > 0)
    operators += fmt::format("; {} not judged", counted(report.unused_outputs, "unused output"));
  return {nodes, operators};
}

Json texts_json(const std::vector<std::string>& texts) { return Json::Array(texts.begin(), texts.end()); }
Json node_json(const NodeRef& node) { return Json::Object{{"name", node.name}, {"op", node.op}}; }

}  // namespace

size_t DumpReport::count(Verdict verdict) const {
  return static_cast<size_t>(
      std::count_if(nodes.begin(), nodes.end(), [&](const DumpedNode& node) { return node.verdict == verdict; }));
}

bool DumpReport::is_complete() const {
  return unmatched_nodes.empty() && unmatched_operators.empty() && unread_tensors.empty() && count(Verdict::Error) == 0;
}

std::string dump_outcome(const DumpReport& report) {
  const size_t judged = report.nodes.size() - report.count(Verdict::Error);
  if (judged == 0) return "nothing was judged";
  const size_t wrong = report.count(Verdict::Fail);
  const std::string nodes = counted(judged, "judged node");
  std::string text = wrong == 0 ? fmt::format("none of {} is wrong", nodes)
                                : fmt::format("{} of {} {} wrong", wrong, nodes, wrong == 1 ? "is" : "are");
  if (!report.changed_inputs.empty()) text += "; " + counted(report.changed_inputs.size(), "changed input");
  if (const size_t open = report.count(Verdict::Undecided); open > 0) text += fmt::format("; {} undecided", open);
  return report.is_complete() ? text : text + "; not all was covered";
}

std::vector<DumpRows> rows_of_node(const DumpedNode& node) {
  std::vector<DumpRows> rows;
  if (node.operators != std::vector{node.node.name})
    rows.push_back({"  ran as", {listed(node.operators, kNamesShown)}});
  if (!node.fused.empty()) rows.push_back({"  with", {listed(node.fused, kNamesShown) + "; the fault may be in any"}});
  return rows;
}

std::vector<DumpRows> dump_rows(const DumpReport& report, const Judgement& judgement) {
  std::vector<std::string> changed;
  changed.reserve(report.changed_inputs.size());
  for (const ChangedOperand& input : report.changed_inputs) changed.push_back(describe(input));
  std::vector<std::string> not_judged;
  std::vector<std::string> narrowed;
  for (const DumpedNode& node : report.nodes) {
    if (!node.narrowed_to.empty()) narrowed.push_back(node.narrowed_to);
    if (node.verdict != Verdict::Error) continue;
    const std::string cause = node.results > 0 ? judgement.results[node.first_result].problem : "it has no result";
    not_judged.push_back(fmt::format("{}: {}", describe(node.node), cause));
  }
  std::vector<std::string> nodes;
  nodes.reserve(report.unmatched_nodes.size());
  for (const NodeRef& node : report.unmatched_nodes) nodes.push_back(describe(node));

  std::vector<DumpRows> rows{{"changed", changed},
                             {"pass", {passing_text(report)}},
                             {"covered", coverage_texts(report)},
                             {"not judged", not_judged},
                             {"no operator", nodes},
                             {"no node", report.unmatched_operators},
                             {"not read", report.unread_tensors}};
  if (!narrowed.empty()) {
    rows.push_back({"precision",
                    {fmt::format("{} judged in {}, as dumped; the model's types are wider",
                                 counted(narrowed.size(), "node"), narrowed.front())}});
  }
  if (!nodes.empty() && !report.unmatched_operators.empty() && report.unread_tensors.empty()) {
    rows.push_back({"next", {"if this is the dump's model, pair the remaining names with --map FILE"}});
  }
  return rows;
}

Json dump_json(const DumpReport& report) {
  Json::Array nodes;
  for (const DumpedNode& node : report.nodes) {
    nodes.emplace_back(Json::Object{{"name", node.node.name},
                                    {"op", node.node.op},
                                    {"verdict", verdict_name(node.verdict)},
                                    {"inherits_error", node.inherits_error},
                                    {"operators", texts_json(node.operators)},
                                    {"fused", texts_json(node.fused)},
                                    {"judged_in", node.narrowed_to.empty() ? Json() : Json(node.narrowed_to)}});
  }
  Json::Array changed;
  for (const ChangedOperand& input : report.changed_inputs) {
    changed.emplace_back(Json::Object{
        {"name", input.name}, {"kind", input.kind}, {"reader", node_json(input.reader)}, {"change", input.change}});
  }
  Json::Array unmatched;
  for (const NodeRef& node : report.unmatched_nodes) unmatched.push_back(node_json(node));
  return Json::Object{{"path", report.path},
                      {"folder", report.folder},
                      {"kind", report.kind},
                      {"nodes", std::move(nodes)},
                      {"changed_inputs", std::move(changed)},
                      {"elided_nodes", uint64_t{report.elided_nodes}},
                      {"unmatched_nodes", std::move(unmatched)},
                      {"operators", uint64_t{report.operators}},
                      {"inserted_operators", uint64_t{report.inserted_operators}},
                      {"unused_outputs", uint64_t{report.unused_outputs}},
                      {"unmatched_operators", texts_json(report.unmatched_operators)},
                      {"unread_tensors", texts_json(report.unread_tensors)}};
}

}  // namespace msverify
