#include "libverify/dumps/matching/compare_dump.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <set>

#include "libref/progress.h"
#include "libref/run.h"
#include "libverify/dumps/matching/dump_report.h"
#include "libverify/dumps/matching/likeness.h"
#include "libverify/dumps/matching/matcher.h"
#include "libverify/dumps/matching/named_tensors.h"
#include "libverify/dumps/msprobe_table.h"
#include "libverify/judge/diagnosis.h"
#include "libverify/nodes/end_to_end.h"
#include "libverify/nodes/judge_nodes.h"
#include "libverify/report/verdict_picture.h"

namespace msverify {
namespace {

using matching::kNone;
using matching::Match;
using matching::Matching;
using matching::Model;
using matching::Operand;
using matching::Role;
using msconv::Error;
using msconv::Graph;
using msconv::Tensor;
using msconv::ValueId;

class DumpJudge {
 public:
  DumpJudge(const Model& model, const Dump& dump, const Matching& matched, const DumpOptions& options)
      : model_(model),
        graph_(model.graph()),
        dump_(dump),
        matched_(matched),
        options_(options),
        is_tainted_(graph_.values.size()),
        report_{.path = dump.path, .folder = dump.folder, .kind = std::string(name_of(dump.kind))} {
    if (options.wants_msprobe_table) table_.emplace(dump);
  }

  // Holds the tensors of one match at a time.
  void judge_all(const msref::Numerics& numerics, const ClassicTolerance& classic, CaseReport& report) {
    const std::vector<const Match*> chosen = chosen_matches();
    msref::Progress progress("judging nodes", chosen.size());
    for (const Match* match : chosen) {
      judge_match(*match, numerics, classic, report);
      progress.advance();
    }
    if (options_.node.empty()) {
      check_last_moves();
      count_coverage();
    } else {
      report_.model_nodes = 1;
      for (const DumpedNode& node : report_.nodes) report_.operators += node.operators.size();
    }
    report.judgement = joined(graph_, judged_);
    report.verdict = report.judgement.verdict = verdict();
    if (table_) report_.msprobe_table = table_->csv();
    report.dump = std::make_shared<const DumpReport>(std::move(report_));
  }

 private:
  std::vector<const Match*> chosen_matches() const {
    std::vector<size_t> wanted = model_.nodes_named(options_.node);
    const auto differs = [&](size_t node) { return graph_.nodes[node].name != options_.node; };
    if (!std::all_of(wanted.begin(), wanted.end(), differs)) std::erase_if(wanted, differs);
    std::vector<const Match*> chosen;
    for (const Match& match : matched_.matches) {
      if (options_.node.empty() || std::find_first_of(match.nodes.begin(), match.nodes.end(), wanted.begin(),
                                                      wanted.end()) != match.nodes.end()) {
        chosen.push_back(&match);
      }
    }
    if (options_.node.empty() || !chosen.empty()) return chosen;
    if (wanted.empty()) throw Error(fmt::format("{}: no node is named '{}'", graph_.path, options_.node));
    throw Error(fmt::format("{}: no dumped operator matches the node '{}'", dump_.path, options_.node));
  }

  // Returns whether an operand is not what the model and the earlier operators make it.
  bool check_operands(const Match& match) {
    bool has_change = false;
    for (const Operand& operand : match.operands) {
      const msconv::Value& source = graph_.values[operand.source];
      const bool is_weight = operand.upstream == nullptr && source.constant;
      if (operand.own == nullptr || operand.is_as_expected || (operand.upstream == nullptr && !is_weight)) continue;
      if (model_.is_overwritten[operand.source]) continue;
      std::string change = matching::change_from(expected_tensor(model_, operand), operand.own->load());
      if (change.empty()) continue;
      has_change = true;
      if (!listed_changes_.emplace(operand.source, change).second) continue;
      const char* kind = model_.producers[operand.source] == kNone ? "input" : "inner";
      report_.changed_inputs.push_back(
          {source.name, is_weight ? "weight" : kind, file_node(graph_, match.nodes.back()), std::move(change)});
    }
    return has_change;
  }

  // No reader shows whether these kept the values.
  void check_last_moves() {
    for (const size_t position : matched_.last_moves) {
      const DumpOperator& op = dump_.operators[position];
      if (!op.inputs[0].has_elements() || !op.outputs[0].has_elements()) continue;
      std::string change = matching::change_from(op.inputs[0].load(), op.outputs[0].load());
      if (!change.empty())
        report_.changed_inputs.push_back({op.name, "inner", {"the host", op.type}, std::move(change)});
    }
  }

  // The dump is msprobe's "NPU" side. Its "bench" is what the model has for each operand, and the reference's results.
  void tabulate(const Match& match, const matching::RunnableMatch& runnable, const msref::Numerics& numerics) {
    std::deque<DumpTensor> benches;
    std::vector<MsprobeRow> rows;
    const auto add = [&](const DumpTensor& dumped, const Tensor& expected, bool is_output) {
      benches.push_back({.label = dumped.label, .dtype = expected.dtype(), .shape = expected.shape()});
      rows.push_back({&dumped, &benches.back(), is_output, measure_pair({dumped.load()}, {expected}), true});
    };
    for (const Operand& operand : match.operands) {
      const bool is_known = operand.upstream != nullptr || graph_.values[operand.source].constant;
      if (operand.own == nullptr || !is_known) continue;
      add(*operand.own, expected_tensor(model_, operand).reshaped(sizes_of(graph_.type(operand.value).shape)), false);
    }
    const std::vector<Tensor> expected = msref::run_reference(runnable.graph, runnable.inputs, numerics);
    for (size_t i = 0; i < match.results.size(); ++i) add(*match.outputs[i], expected[i], true);
    table_->add(dump_.operators[match.operators.back()].name, graph_.nodes[match.nodes.back()].name, rows);
  }

  void judge_match(const Match& match, const msref::Numerics& numerics, const ClassicTolerance& classic,
                   CaseReport& report) {
    DumpedNode node{.node = file_node(graph_, match.nodes.back())};
    for (const size_t position : match.nodes) {
      if (position != match.nodes.back()) node.fused.push_back(graph_.nodes[position].name);
    }
    for (const size_t op : match.operators) node.operators.push_back(dump_.operators[op].shown_name());

    Judgement judgement;
    bool inherits = std::any_of(match.operands.begin(), match.operands.end(),
                                [&](const Operand& operand) { return is_tainted_[operand.source]; });
    try {
      inherits = check_operands(match) || inherits;
      const matching::RunnableMatch runnable = make_runnable(model_, match);
      if (results_of(runnable.graph).size() != match.results.size()) {
        throw Error("it overwrites an input, whose new contents are not known");
      }
      judgement = judge(runnable.graph, runnable.inputs, runnable.actual, numerics, classic);
      survey_failures(runnable.graph, runnable.inputs, runnable.actual, numerics, classic, judgement);
      if (runnable.narrowed_to) node.narrowed_to = name_of(*runnable.narrowed_to);
      if (judgement.verdict == Verdict::Fail && !report.excuse && !classic.rtol && !classic.atol) {
        report.excuse = find_accuracy_excuse(runnable.graph, runnable.inputs, runnable.actual, numerics,
                                             report.setting.runner_info.software);
      }
      if (table_) tabulate(match, runnable, numerics);
    } catch (const Error& error) {
      judgement = {.verdict = Verdict::Error};
      for (const ValueId id : match.results) {
        judgement.results.push_back({.index = judgement.results.size(),
                                     .name = graph_.values[id].name,
                                     .type = graph_.type(id),
                                     .verdict = Verdict::Error,
                                     .problem = error.what()});
      }
    }
    for (ResultJudgement& result : judgement.results) result.producer = node.node;
    for (const ValueId id : match.results) is_tainted_[id] = inherits || judgement.verdict == Verdict::Fail;
    node.verdict = judgement.verdict;
    node.inherits_error = inherits && node.verdict == Verdict::Pass;
    node.first_result = report_.nodes.empty() ? 0 : report_.nodes.back().first_result + report_.nodes.back().results;
    node.results = judgement.results.size();
    report_.nodes.push_back(std::move(node));
    judged_.pieces.push_back({.piece = {.outputs = match.results}, .judgement = std::move(judgement)});
  }

  void count_coverage() {
    std::vector<bool> is_matched(graph_.nodes.size());
    for (const Match& match : matched_.matches) {
      for (const size_t node : match.nodes) is_matched[node] = true;
    }
    std::vector<bool> is_live(graph_.values.size());
    std::vector<bool> is_lost(graph_.values.size());  // An output inside a fused group, which no tensor shows.
    for (const ValueId id : graph_.outputs) {
      is_live[id] = true;
      if (!matched_.is_known[id]) is_lost[model_.roots[id]] = true;
    }
    for (size_t position = graph_.nodes.size(); position-- > 0;) {
      const msconv::Node& node = graph_.nodes[position];
      const auto must_run = [&](ValueId id) {
        const bool is_copy = model_.same_as[id] != id && matched_.is_known[id];
        return is_live[id] && !is_copy && !graph_.values[id].constant &&
               (!model_.is_static[id] || model_.is_output[model_.roots[id]]);
      };
      const auto is_lost_output = [&](ValueId id) { return is_lost[id]; };
      if (is_matched[position] ? std::any_of(node.outputs.begin(), node.outputs.end(), is_lost_output)
                               : std::any_of(node.outputs.begin(), node.outputs.end(), must_run)) {
        report_.unmatched_nodes.push_back(file_node(graph_, position));
      } else if (!is_matched[position]) {
        ++report_.elided_nodes;
      }
      if (std::any_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) { return is_live[id]; })) {
        for (const ValueId id : node.inputs) is_live[id] = true;
      }
    }
    std::reverse(report_.unmatched_nodes.begin(), report_.unmatched_nodes.end());
    report_.model_nodes = graph_.nodes.size();

    for (size_t op = 0; op < dump_.operators.size(); ++op) {
      const Role role = matched_.roles[op];
      if (role != Role::Repeat) ++report_.operators;
      if (role == Role::Move) ++report_.inserted_operators;
      if (role == Role::Unmatched) report_.unmatched_operators.push_back(dump_.operators[op].shown_name());
    }
    report_.unused_outputs = matched_.unused_outputs;
    report_.unread_tensors = matched_.unread_tensors;
    report_.unread_tensors.insert(report_.unread_tensors.end(), dump_.unreadable.begin(), dump_.unreadable.end());
  }

  Verdict verdict() const {
    if (report_.count(Verdict::Fail) > 0 || !report_.changed_inputs.empty()) return Verdict::Fail;
    if (report_.count(Verdict::Error) == report_.nodes.size()) return Verdict::Error;
    return report_.is_complete() && report_.count(Verdict::Undecided) == 0 ? Verdict::Pass : Verdict::Undecided;
  }

  const Model& model_;
  const Graph& graph_;
  const Dump& dump_;
  const Matching& matched_;
  const DumpOptions& options_;
  std::vector<bool> is_tainted_;
  std::set<std::pair<ValueId, std::string>> listed_changes_;
  NodeJudgement judged_;
  std::optional<MsprobeTable> table_;
  DumpReport report_;
};

// The outputs that the dump has, against the reference's run from the dump's inputs. Empty if one of those is missing.
std::vector<ResultJudgement> end_to_end(const PreparedCase& prepared, const Matching& matched) {
  const Graph& graph = prepared.loaded.graph;
  const auto load = [&](ValueId id) -> std::optional<Tensor> {
    if (id >= matched.tensors.size() || matched.tensors[id] == nullptr) return std::nullopt;
    return matching::converted(matched.tensors[id]->load(), graph.type(id).dtype)
        .reshaped(sizes_of(graph.type(id).shape));
  };
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.inputs) {
    std::optional<Tensor> input = load(id);
    if (!input) return {};
    inputs.push_back(std::move(*input));
  }
  std::vector<std::optional<Tensor>> actual;
  for (const msconv::Result& result : results_of(graph)) {
    actual.push_back(result.is_overwritten_input ? std::nullopt : load(result.value));
  }
  if (std::none_of(actual.begin(), actual.end(), [](const auto& tensor) { return tensor.has_value(); })) return {};
  std::vector<ResultJudgement> results = compare_end_to_end(graph, inputs, actual, prepared.numerics).results;
  std::erase_if(results, [](const ResultJudgement& result) { return result.verdict == Verdict::Error; });
  return results;
}

void judge_dump(const std::string& path, const DumpOptions& dump_options, CaseOptions options, CaseReport& report) {
  const auto start = std::chrono::steady_clock::now();
  msconv::LoadedGraph loaded = msconv::read_graph(path, options.load);
  if (has_errors(loaded.diagnostics)) throw msconv::InvalidGraph(path, loaded.diagnostics);
  Dump dump = open_dump(dump_options.path, dump_options.choice);
  std::vector<NamePair> pairs;
  if (!dump_options.map_path.empty()) pairs = read_name_map(dump_options.map_path);

  if (options.inputs_path.empty() && dump.kind == DumpKind::Files && holds_inputs(dump.folder, loaded.graph)) {
    options.inputs_path = dump.folder;
  }
  msconv::GivenTensors given;
  if (!options.inputs_path.empty()) given = read_inputs(options.inputs_path, loaded.graph);
  const std::vector<bool> is_guess = matching::add_dumped_inputs(dump, loaded.graph, given);
  options.generation.family = "normal";  // Generated inputs only stand in while the graph is prepared.
  const PreparedCase prepared = prepare_case(std::move(loaded), given, nullptr, options, report.setting);
  if (!dump.release.empty()) report.setting.runner_info = {"MindSpore " + dump.release, dump.device};
  const Model model(prepared.job().whole(), prepared.loaded.graph);

  std::vector<DumpTensor> known_inputs(given.tensors.size());
  std::vector<const DumpTensor*> inputs(given.tensors.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!given.tensors[i] || is_guess[i]) continue;
    known_inputs[i].file = given.sources[i];
    known_inputs[i].load = [tensor = *given.tensors[i]] { return tensor; };
    inputs[i] = &known_inputs[i];
  }
  if (dump.kind == DumpKind::Files) {
    matching::name_loose_files(dump, model, pairs);
    pairs.clear();
  }
  const Matching matched = matching::match_dump(model, dump, inputs, pairs, prepared.numerics);
  DumpJudge(model, dump, matched, dump_options).judge_all(prepared.numerics, options.classic, report);

  // No verdict rests on a generated input, so none is listed.
  std::vector<InputRecord> used;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DumpTensor* tensor = matched.tensors[model.graph().inputs[i]];
    const InputRecord& input = report.setting.inputs[i];
    if (tensor != nullptr) used.push_back({input.name, input.type, tensor->file.empty() ? dump.folder : tensor->file});
  }
  report.setting.inputs = std::move(used);
  report.node_by_node = NodeByNode{.nodes = model.graph().nodes.size()};
  if (dump_options.node.empty()) report.node_by_node->end_to_end = end_to_end(prepared, matched);
  add_picture(model.graph(), options, report);
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

CaseReport compare_dump(const std::string& path, const DumpOptions& dump, const CaseOptions& options) {
  CaseReport report = report_of([&](CaseReport& filled) { judge_dump(path, dump, options, filled); }, path);
  report.setting.path = path;
  report.setting.runner = "dump";
  return report;
}

}  // namespace msverify
