#include "libverify/reduce/search.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "libconvert/ops/op.h"
#include "libconvert/support/text.h"
#include "libverify/golden/golden_case.h"
#include "libverify/reduce/graph_file.h"

namespace msverify::reducing {
namespace {

using msconv::Graph;
using msconv::Tensor;

// Simpler values must not leave an error so near its radius that another machine may miss it.
constexpr double kClearRatio = 2;

bool is_positional(const std::string& name) {
  const std::string lower = msconv::lower_case(name);
  const size_t digits = lower.starts_with("in") ? 2 : lower.starts_with("out") ? 3 : lower.size();
  return digits < lower.size() && lower.find_first_not_of("0123456789", digits) == std::string::npos;
}

// Data files are matched by name first, so a tensor called in1 that has moved would get another's.
void free_positional_names(Graph& graph) {
  std::set<std::string> taken;
  for (const msconv::Value& value : graph.values) taken.insert(value.name);
  const auto settle = [&](const std::vector<msconv::ValueId>& ids, std::string (*own_name)(size_t)) {
    for (size_t i = 0; i < ids.size(); ++i) {
      std::string& name = graph.values[ids[i]].name;
      if (!is_positional(name) || name == own_name(i)) continue;
      while (!taken.insert(name).second) name += '_';
    }
  };
  settle(graph.inputs, msconv::positional_input_name);
  settle(graph.outputs, msconv::positional_result_name);
}

bool is_about_special_values(const ResultJudgement& result) {
  return result.worst && !(std::isfinite(result.worst->actual) && std::isfinite(result.worst->expected));
}

}  // namespace

bool Specimen::recheck() {
  loaded.diagnostics.clear();
  try {
    msconv::check(loaded, std::vector<std::optional<Tensor>>(inputs.begin(), inputs.end()));
  } catch (const msconv::Error&) {
    return false;
  }
  return !has_errors(loaded.diagnostics);
}

bool Specimen::has_indices() const {
  msconv::LoadedGraph steps = loaded;
  msconv::make_runnable(steps, std::vector<std::optional<Tensor>>(inputs.begin(), inputs.end()));
  std::set<const msconv::OpDef*> used;
  for (const msconv::Node& node : steps.graph.nodes) used.insert(msconv::find_op(node.op));
  const std::vector<msconv::ListedOp> ops = msconv::all_ops();
  return std::any_of(ops.begin(), ops.end(),
                     [&](const auto& op) { return op.family == "indexing" && used.contains(op.def); });
}

Search::Search(Trial failure, const Runner& runner, CaseOptions options, size_t most_runs, OnRun on_run)
    : runner_(runner),
      options_(std::move(options)),
      most_runs_(most_runs),
      on_run_(std::move(on_run)),
      trial_(std::move(failure)),
      best_{trial_.prepared->job().whole(), trial_.prepared->inputs} {
  // These name the original's inputs and symbols.
  options_.inputs_path.clear();
  options_.generation.ranges.clear();
  options_.load.shapes.clear();
  options_.load.dims.clear();
  Graph& graph = best_.loaded.graph;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    best_.inputs[i] = best_.inputs[i].reshaped(sizes_of(graph.type(graph.inputs[i]).shape));
  }
}

bool Search::accepts(Specimen candidate, Stage stage) {
  if (is_spent_ || !candidate.recheck()) return false;
  free_positional_names(candidate.loaded.graph);
  std::string path;
  try {
    path = write_graph_file(candidate.loaded, scratch_.fresh_directory(accepted_ % 2 == 0 ? "even" : "odd") + "/graph");
  } catch (const msconv::Error&) {
    return false;  // Its format cannot hold it.
  }
  std::vector<uint64_t> checksums{checksum_of(map_bytes(path))};
  for (const Tensor& input : candidate.inputs) checksums.push_back(checksum_of(input));
  if (!tried_.insert(std::move(checksums)).second) return false;

  Trial trial = Trial::prepare(path, candidate.inputs, runner_, options_);
  if (!trial.prepared) return false;
  is_spent_ = runs_ >= most_runs_;
  if (is_spent_) return false;
  ++runs_;
  on_run_(*this);
  trial.run(runner_, options_);
  if (!fails_alike(trial, stage)) return false;

  candidate.inputs = trial.prepared->inputs;
  best_ = std::move(candidate);
  trial_ = std::move(trial);
  ++accepted_;
  return true;
}

bool Search::fails_alike(const Trial& trial, Stage stage) const {
  const CaseReport& report = trial.report;
  if (report.verdict != trial_.report.verdict) return false;
  // What an earlier candidate left behind in the runner's process would not be there for the vendor.
  if (report.fresh_run && report.fresh_run->verdict != report.verdict) return false;
  if (report.verdict == Verdict::Error) return error_signature(report) == error_signature(trial_.report);

  const ResultJudgement* before = worst_result(trial_.report);
  const ResultJudgement* now = worst_result(report);
  if (stage == Stage::Nodes || before == nullptr || now == nullptr) return true;
  // Zeros easily bring out another fault, as in 0 / 0.
  if (is_about_special_values(*now) && !is_about_special_values(*before)) return false;
  return stage == Stage::Shapes || now->worst_ratio >= std::min(before->worst_ratio, kClearRatio);
}

}  // namespace msverify::reducing
