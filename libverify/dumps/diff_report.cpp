// A difference of two dumps as text, JSON and CSV.
#include <fmt/core.h>

#include <array>
#include <cmath>
#include <map>

#include "libconvert/support/text.h"
#include "libverify/dumps/diff.h"
#include "libverify/dumps/listing.h"
#include "libverify/dumps/msprobe_table.h"

namespace msverify {
namespace {

using msconv::counted;
using msconv::Json;

// In the order of their enums.
constexpr std::array<std::string_view, 8> kStates{"agrees",  "wrong",        "changed-input", "inherited",
                                                  "differs", "not-compared", "unpaired",      "view"};
constexpr std::array<std::string_view, 4> kLikenesses{"equal", "rounding", "different", "not-compared"};
constexpr std::array<std::string_view, 5> kEvidence{"none", "elements", "statistics", "checksum", "value"};

template <typename Visit>
void for_each_tensor(const OperatorDiff& op, const Visit& visit) {
  for (const TensorDiff& input : op.inputs) visit(input, false);
  for (const TensorDiff& output : op.outputs) visit(output, true);
}

struct Tally {
  explicit Tally(const DumpDiff& diff) {
    const auto add = [this](const TensorDiff& x, bool /*is_output*/) {
      compared += x.likeness == Likeness::NotCompared ? 0 : 1;
      by_statistics += x.evidence == Evidence::Statistics ? 1 : 0;
    };
    for (const OperatorDiff& op : diff.operators) {
      ++states[op.state];
      paired += op.a != nullptr && op.b != nullptr ? 1 : 0;
      for_each_tensor(op, add);
    }
    for (const TensorDiff& parameter : diff.parameters) add(parameter, false);
  }

  std::map<OperatorState, size_t> states;
  size_t paired = 0;
  size_t compared = 0;
  size_t by_statistics = 0;
};

std::string title_of(const OperatorDiff& op) {
  std::string title = op.either().shown_name();
  if (op.a != nullptr && op.b != nullptr && op.b->shown_name() != title) title += " against " + op.b->shown_name();
  return title;
}

std::string described(const OperatorDiff& op) {
  for (const TensorDiff& output : op.outputs) {
    if (output.likeness != Likeness::Different) continue;
    return fmt::format(
        "{}: {} {}{}", title_of(op), output.a->label, output.remark,
        op.lacks_weights && op.state == OperatorState::Wrong ? "; its weights are not in the dumps" : "");
  }
  return title_of(op);
}

std::string cause_of(const DumpDiff& diff, Tally& tally) {
  std::vector<std::string> causes;
  const auto add = [&](size_t count, std::string_view noun, std::string_view rest) {
    if (count > 0) causes.push_back(counted(count, noun).append(rest));
  };
  add(tally.states[OperatorState::Wrong], "wrong operator", "");
  add(diff.changed_inputs.size(), "changed input", "");
  add(tally.states[OperatorState::Differs], "differing result", "");
  if (causes.empty())
    add(tally.states[OperatorState::Inherited], "operator", " with differences that none is to blame for");
  add(diff.unreadable.size(), "unreadable item", "");
  add(diff.not_compared.size(), "tensor", " not compared");
  if (tally.paired == 0) return "no operator has a partner; --map can pair them";
  return causes.empty() ? fmt::format("no difference beyond rounding in {}", counted(tally.paired, "operator"))
                        : msconv::listed(causes);
}

Json tensor_json(const TensorDiff& x, bool is_parameter) {
  const DumpTensor& tensor = x.a != nullptr ? *x.a : *x.b;
  Json json = Json::Object{{"name", is_parameter ? tensor.name : tensor.label},
                           {"likeness", kLikenesses.at(static_cast<size_t>(x.likeness))},
                           {"evidence", kEvidence.at(static_cast<size_t>(x.evidence))}};
  if (!x.remark.empty()) json.set("remark", x.remark);
  if (x.likeness == Likeness::NotCompared) return json;
  json.set("max_absolute", x.absolute);
  json.set("share_of_largest", x.relative);
  if (x.metrics) {
    json.set("cosine", cosine_of(*x.metrics));
    json.set("distance", std::sqrt(x.metrics->error_squares));
  }
  return json;
}

Json operator_json(const OperatorDiff& op) {
  Json json = node_json(op.either());
  json.set("state", kStates.at(static_cast<size_t>(op.state)));
  if (op.a != nullptr && op.b != nullptr) {
    json.set("partner", op.b->shown_name());
  } else {
    json.set("only_in", op.a != nullptr ? "a" : "b");
  }
  Json::Array tensors;
  for_each_tensor(op, [&](const TensorDiff& x, bool /*is_output*/) { tensors.push_back(tensor_json(x, false)); });
  json.set("tensors", std::move(tensors));
  return json;
}

}  // namespace

Lines dump_diff_text(const DumpDiff& diff, bool verbose) {
  Tally tally(diff);
  Lines lines{{fmt::format("{} against {}: {}", diff.a->path, diff.b->path, cause_of(diff, tally)), diff.verdict}};
  const auto list = [&](OperatorState state, const std::string& heading, bool all) {
    std::vector<std::string> items;
    for (const OperatorDiff& op : diff.operators) {
      if (op.state == state) items.push_back(described(op));
    }
    add_listing(lines, heading, items, all);
  };
  list(OperatorState::Wrong, "wrong on equal inputs", true);
  std::vector<std::string> changes;
  changes.reserve(diff.changed_inputs.size());
  for (const ChangedInput& input : diff.changed_inputs) {
    const bool names_reader = input.reader.empty() || input.name.ends_with(input.reader);
    changes.push_back(
        fmt::format("{} {}{}", input.name, input.remark, names_reader ? "" : "; first read by " + input.reader));
  }
  add_listing(lines, "changed inputs that no dumped operator made", changes, verbose);
  list(OperatorState::Differs, "different, with no inputs to tell why", verbose);
  if (verbose) list(OperatorState::ChangedInput, "different after a changed input", true);
  if (verbose || diff.verdict == Verdict::Undecided) list(OperatorState::Inherited, "inherited", verbose);
  if (verbose) list(OperatorState::Agrees, "equal but for rounding", true);
  list(OperatorState::Unpaired, "unpaired operators, which --map can pair", verbose);
  list(OperatorState::View, "in one dump alone, and changing nothing", verbose);
  add_listing(lines, "tensors not compared", diff.not_compared, verbose);
  add_listing(lines, "unreadable", diff.unreadable, verbose);

  lines.push_back({""});
  const size_t later = tally.states[OperatorState::Inherited] + tally.states[OperatorState::ChangedInput];
  lines.push_back({fmt::format("operators   {} of {} paired, {} agree, {} inherit a difference", tally.paired,
                               diff.operators.size(), tally.states[OperatorState::Agrees], later)});
  std::string tensors = fmt::format("tensors     {} compared, {} not", tally.compared, diff.not_compared.size());
  if (tally.by_statistics > 0)
    tensors += fmt::format("; {} by statistics alone, which can miss a fault", tally.by_statistics);
  if (diff.lone_settings > 0) tensors += fmt::format("; {} in one dump alone", counted(diff.lone_settings, "setting"));
  lines.push_back({tensors});
  if (later > 0) {
    lines.push_back(
        {"next        an inherited difference can hide another fault; this judges each operator on its own inputs:"});
    lines.push_back({"            msverify compare MODEL --dump " + shell_quoted(diff.a->folder)});
  }
  return lines;
}

Json dump_diff_json(const DumpDiff& diff) {
  Json::Array failing;
  Json::Array operators;
  for (const OperatorDiff& op : diff.operators) {
    if (op.state == OperatorState::Wrong) failing.push_back(node_json(*op.a));
    operators.push_back(operator_json(op));
  }
  Json::Array changes;
  for (const ChangedInput& input : diff.changed_inputs) {
    changes.emplace_back(Json::Object{{"name", input.name}, {"first_reader", input.reader}, {"remark", input.remark}});
  }
  Json::Array parameters;
  for (const TensorDiff& parameter : diff.parameters) parameters.push_back(tensor_json(parameter, true));
  const Tally tally(diff);
  return Json::Object{{"verdict", verdict_name(diff.verdict)},
                      {"a", dump_json(*diff.a)},
                      {"b", dump_json(*diff.b)},
                      {"failing_nodes", std::move(failing)},
                      {"changed_inputs", std::move(changes)},
                      {"compared", uint64_t{tally.compared}},
                      {"by_statistics", uint64_t{tally.by_statistics}},
                      {"lone_settings", uint64_t{diff.lone_settings}},
                      {"not_compared", json_list(diff.not_compared)},
                      {"unreadable", json_list(diff.unreadable)},
                      {"operators", std::move(operators)},
                      {"parameters", std::move(parameters)}};
}

std::string dump_diff_csv(const DumpDiff& diff) {
  MsprobeTable table(*diff.a);
  const bool is_stale = diff.a->shapes_may_be_stale || diff.b->shapes_may_be_stale;
  for (const OperatorDiff& op : diff.operators) {
    std::vector<MsprobeRow> rows;
    for_each_tensor(op, [&](const TensorDiff& x, bool is_output) {
      if (x.a != nullptr) rows.push_back({x.a, x.b, is_output, x.metrics, is_stale && x.metrics});
    });
    if (op.a != nullptr) table.add(op.a->name, op.b != nullptr ? op.b->name : "", rows);
  }
  return table.csv();
}

}  // namespace msverify
