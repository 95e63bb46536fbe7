#include "libverify/cases/case.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <set>
#include <utility>

#include "libconvert/ops/dynamic.h"
#include "libconvert/tensor/graph_data.h"

namespace msverify {
namespace {

using msconv::Graph;
using msconv::Tensor;

// Adds the length of its own life to a total.
class Stopwatch {
 public:
  explicit Stopwatch(double& seconds) : seconds_(seconds) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() { seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  double& seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct Prepared {
  msconv::LoadedGraph loaded;
  msref::Numerics numerics;
  std::vector<Tensor> inputs;
  double reading_seconds = 0;
};

// --target, else the runner's chip, else the file's.
const msconv::Profile& judged_chip(const msconv::Target& target, const Runner* runner, const CaseOptions& options) {
  const msconv::Profile* runners_chip = runner != nullptr ? runner->chip(target) : nullptr;
  return options.load.chip.empty() && runners_chip != nullptr ? *runners_chip : *target.chip;
}

msconv::Target target_before_reading(const CaseOptions& options) {
  return {&msconv::find_release(options.load.ms_version), &msconv::find_chip(options.load.chip)};
}

std::vector<bool> dynamic_inputs(const Graph& graph) {
  std::vector<bool> is_dynamic;
  is_dynamic.reserve(graph.inputs.size());
  for (const msconv::ValueId id : graph.inputs) {
    is_dynamic.push_back(!graph.values[id].has_rank || !msconv::is_static(graph.type(id).shape));
  }
  return is_dynamic;
}

// Small inputs can have a huge result. Trying them on the reference would take hours before a runner found that out.
void require_room_for_results(const Graph& graph) {
  for (const msconv::Result& result : msconv::results_of(graph)) {
    const msconv::TensorType& type = graph.type(result.value);
    Tensor::uninitialised(type.dtype, msconv::sizes_of(type.shape));  // Its pages are never touched.
  }
}

// Where the data decides a size, `loaded` holds a guess at it and cannot run. So the inputs are made without a trial
// on the reference, and the graph as it was read is then prepared again with them.
Inputs inputs_that_fix_sizes(msconv::LoadedGraph& loaded, msconv::LoadedGraph as_read,
                             const msconv::GivenTensors& given, InputOptions options, const msref::Numerics& numerics) {
  if (options.family.empty()) options.family = "normal";
  Inputs inputs = complete_inputs(loaded.graph, given.tensors, options, numerics);
  loaded = std::move(as_read);
  msconv::make_runnable(loaded, std::vector<std::optional<Tensor>>(inputs.tensors.begin(), inputs.tensors.end()));
  if (msconv::has_sizes_from_data(loaded.diagnostics)) {
    throw msconv::Error(loaded.graph.path + ": cannot run, since a size depends on values that the graph computes");
  }
  return inputs;
}

Prepared prepare(const std::string& path, const Runner* runner, const CaseOptions& options, CaseSetting& setting) {
  setting.path = path;
  setting.runner = runner != nullptr ? runner->name(target_before_reading(options)) : "outputs";
  setting.is_emulated = runner != nullptr && runner->is_emulation();
  setting.seed = options.generation.seed;
  setting.accuracy = options.accuracy.name();

  msconv::LoadedGraph loaded = msconv::read_graph(path, options.load);
  const msconv::Profile& chip = judged_chip(loaded.target, runner, options);
  if (runner != nullptr) setting.runner = runner->name(loaded.target);
  setting.release = loaded.target.release->name;
  setting.chip = chip.name;

  double reading_seconds = 0;
  msconv::GivenTensors given;
  if (!options.inputs_path.empty() && !msconv::has_errors(loaded.diagnostics)) {
    const Stopwatch stopwatch(reading_seconds);
    given = msconv::read_inputs(options.inputs_path, loaded.graph);
  }
  const std::vector<bool> was_dynamic = dynamic_inputs(loaded.graph);
  msconv::LoadedGraph as_read = loaded;
  msconv::make_runnable(loaded, given.tensors);
  setting.diagnostics = loaded.diagnostics;

  const Graph& graph = loaded.graph;
  msref::Numerics numerics = msref::Numerics::of(chip, options.accuracy);
  if (runner != nullptr) require_room_for_results(graph);
  Inputs inputs;
  if (msconv::has_sizes_from_data(loaded.diagnostics)) {
    inputs = inputs_that_fix_sizes(loaded, std::move(as_read), given, options.generation, numerics);
    setting.diagnostics = loaded.diagnostics;
  } else {
    inputs = complete_inputs(graph, given.tensors, options.generation, numerics);
  }
  given.sources.resize(graph.inputs.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const msconv::Value& value = graph.values[graph.inputs[i]];
    setting.inputs.push_back(
        {value.name, value.type, given.sources[i], inputs.recipes[i], was_dynamic.at(i) && given.sources[i].empty()});
  }
  return {std::move(loaded), std::move(numerics), std::move(inputs.tensors), reading_seconds};
}

void judge_runner(const Prepared& prepared, const Runner& runner, const CaseOptions& options, CaseReport& report) {
  const std::vector<Tensor> results = runner.run(prepared.loaded, prepared.inputs, prepared.numerics);
  const std::vector<std::optional<Tensor>> actual(results.begin(), results.end());
  const Stopwatch stopwatch(report.seconds);
  report.judgement = judge(prepared.loaded.graph, prepared.inputs, actual, prepared.numerics, options.classic);
}

void judge_files(const Prepared& prepared, const CaseOptions& options, CaseReport& report) {
  const Graph& graph = prepared.loaded.graph;
  report.outputs_path_holds_inputs = options.inputs_path.empty() && msconv::holds_inputs(options.outputs_path, graph);
  const Stopwatch stopwatch(report.seconds);
  const msconv::GivenTensors given = msconv::read_results(options.outputs_path, graph, options.inputs_path);
  report.judgement = judge(graph, prepared.inputs, given.tensors, prepared.numerics, options.classic);
  report.result_sources = given.sources;
  // The judge knows only that the result is absent.
  for (ResultJudgement& result : report.judgement.results) {
    if (!given.problems[result.index].empty()) result.problem = given.problems[result.index];
  }
}

void judge_case(const std::string& path, const Runner* runner, const CaseOptions& options, CaseReport& report) {
  const Prepared prepared = prepare(path, runner, options, report.setting);
  report.seconds = prepared.reading_seconds;
  const std::vector<msconv::Result> results = msconv::results_of(prepared.loaded.graph);
  report.fake_outputs = static_cast<size_t>(
      std::count_if(results.begin(), results.end(), [](const msconv::Result& result) { return result.is_fake; }));
  if (report.fake_outputs == results.size()) throw msconv::Error(path + ": the graph has no result to judge");

  if (runner != nullptr) {
    judge_runner(prepared, *runner, options, report);
  } else {
    judge_files(prepared, options, report);
  }
  report.verdict = report.judgement.verdict;
}

}  // namespace

double CaseReport::worst_ratio() const {
  double worst = 0;
  for (const ResultJudgement& result : judgement.results) worst = std::max(worst, result.worst_ratio);
  return worst;
}

std::vector<NodeRef> CaseReport::failing_nodes() const {
  std::vector<NodeRef> nodes;
  std::set<std::string> listed;
  for (const ResultJudgement& result : judgement.results) {
    if (result.verdict == Verdict::Fail && listed.insert(result.producer.name).second) nodes.push_back(result.producer);
  }
  return nodes;
}

CaseReport compare_case(const std::string& path, const Runner* runner, const CaseOptions& options) {
  CaseReport report;
  try {
    judge_case(path, runner, options, report);
  } catch (const msconv::InvalidGraph& invalid) {
    report.error = invalid.what();
    report.setting.diagnostics = invalid.diagnostics;
  } catch (const msconv::Error& error) {
    report.error = error.what();
  } catch (const std::bad_alloc&) {
    report.error = path + ": out of memory";
  } catch (const std::exception& error) {
    report.error = path + ": internal error: " + error.what();
  }
  return report;
}

CaseData run_case(const std::string& path, const Runner& runner, const CaseOptions& options) {
  CaseData data;
  Prepared prepared = prepare(path, &runner, options, data.setting);
  data.results = runner.run(prepared.loaded, prepared.inputs, prepared.numerics);
  data.inputs = std::move(prepared.inputs);
  data.graph = std::move(prepared.loaded.graph);
  return data;
}

}  // namespace msverify
