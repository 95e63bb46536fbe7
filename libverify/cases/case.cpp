#include "libverify/cases/case.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <set>
#include <utility>

#include "libconvert/ops/dynamic.h"
#include "libconvert/report/authority.h"
#include "libverify/cases/follow_up.h"
#include "libverify/cases/shown.h"
#include "libverify/inputs/model_inputs.h"
#include "libverify/judge/diagnosis.h"
#include "libverify/nodes/all_tensors.h"
#include "libverify/nodes/end_to_end.h"
#include "libverify/nodes/node_run.h"
#include "libverify/report/verdict_picture.h"
#include "libverify/runners/child.h"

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

void begin_setting(const std::string& path, const Runner* runner, const CaseOptions& options, CaseSetting& setting) {
  setting.path = path;
  setting.runner = runner != nullptr ? runner->name(target_before_reading(options)) : "outputs";
  setting.is_emulated = runner != nullptr && runner->is_emulation();
  setting.seed = options.generation.seed;
  setting.accuracy = options.accuracy.name();
  if (options.runner_model.empty()) return;
  setting.runner_model = options.runner_model;
  setting.judged_as = path;
  if (runner == nullptr || !runner->takes_runner_model()) {
    throw msconv::Error(setting.runner + " cannot run one file in place of another; the runner onnxruntime can");
  }
}

// A framework is held to the rules of its own release, unless a flag or the file names one.
void default_to_release(const std::string& release, const CaseOptions& options, msconv::LoadedGraph& loaded) {
  if (release.empty() || !options.load.ms_version.empty() || !loaded.graph.ms_version.empty()) return;
  loaded.target.release = &msconv::find_release(release);
  const std::optional<msconv::Diagnostic> note = msconv::note_on_release(release);
  const auto says_it = [&](const msconv::Diagnostic& other) { return other.rule == note->rule; };
  if (note && std::none_of(loaded.diagnostics.begin(), loaded.diagnostics.end(), says_it)) {
    loaded.diagnostics.push_back(*note);
  }
}

size_t count_fake_outputs(const Graph& graph) {
  const std::vector<msconv::Result> results = msconv::results_of(graph);
  const auto fakes = static_cast<size_t>(
      std::count_if(results.begin(), results.end(), [](const msconv::Result& result) { return result.is_fake; }));
  if (fakes == results.size()) throw msconv::Error(graph.path + ": the graph has no result to judge");
  return fakes;
}

// Some CPU kernels keep state between calls, so a fail may be owed to an earlier case.
std::optional<FreshRun> repeat_afresh(const PreparedCase& prepared, const Runner& runner, const CaseOptions& options,
                                      std::span<const Tensor> results, const CaseReport& report) {
  try {
    const std::optional<std::vector<Tensor>> again = runner.run_afresh(prepared.job());
    if (!again) return std::nullopt;
    if (differences_between(results, *again, report.judgement).empty()) return FreshRun{report.verdict, true};
    return FreshRun{judge_results(prepared, *again, options).verdict};
  } catch (const msconv::Error& error) {
    return FreshRun{.error = error.what()};
  }
}

void look_for_excuse(const PreparedCase& prepared, std::span<const std::optional<Tensor>> actual,
                     const CaseOptions& options, CaseReport& report) {
  const bool uses_radius = !options.classic.rtol && !options.classic.atol;
  if (report.verdict != Verdict::Fail || !uses_radius || report.setting.is_emulated) return;
  report.excuse = find_accuracy_excuse(prepared.loaded.graph, prepared.inputs, actual, prepared.numerics,
                                       report.setting.runner_info.software);
}

void explain(const PreparedCase& prepared, std::span<const std::optional<Tensor>> actual, const CaseOptions& options,
             CaseReport& report) {
  look_for_excuse(prepared, actual, options, report);
  survey_failures(prepared.loaded.graph, prepared.inputs, actual, prepared.numerics, options.classic, report.judgement);
  add_picture(prepared, options, report);
}

// Kept state can also give a result of another size, or a crash.
std::vector<Tensor> run_or_explain(const PreparedCase& prepared, const Runner& runner, const CaseOptions& options,
                                   CaseReport& report) {
  try {
    return runner.run(prepared.job());
  } catch (const UsedProcessError&) {
    const std::optional<std::vector<Tensor>> again = runner.run_afresh(prepared.job());
    if (again) report.fresh_run = FreshRun{judge_results(prepared, *again, options).verdict};
    throw;
  }
}

void judge_files(const PreparedCase& prepared, const CaseOptions& options, CaseReport& report) {
  const Graph& graph = prepared.loaded.graph;
  report.fake_outputs = count_fake_outputs(graph);
  report.outputs_path_holds_inputs = options.inputs_path.empty() && msconv::holds_inputs(options.outputs_path, graph);
  const Stopwatch stopwatch(report.seconds);
  const msconv::GivenTensors given = msconv::read_results(options.outputs_path, graph, options.inputs_path);
  report.judgement = judge_final_results(graph, prepared.inputs, given.tensors, prepared.numerics, options.classic);
  report.verdict = report.judgement.verdict;
  explain(prepared, given.tensors, options, report);
  report.result_sources = given.sources;
  // The judge knows only that the result is absent.
  for (ResultJudgement& result : report.judgement.results) {
    if (!given.problems[result.index].empty()) result.problem = given.problems[result.index];
  }
}

std::vector<Tensor> judge_node_by_node(const PreparedCase& prepared, const Runner& runner, CaseReport& report) {
  const msconv::LoadedGraph whole = prepared.job().whole();
  NodeRun run(whole, prepared.job(), runner);
  {
    const Stopwatch stopwatch(report.seconds);
    report.judgement = joined(whole.graph, judge_nodes(whole, run, prepared.numerics));
  }
  report.seconds -= run.seconds();
  std::vector<Tensor> results = run.results();
  const std::vector<std::optional<Tensor>> actual(results.begin(), results.end());
  report.node_by_node = {whole.graph.nodes.size(),
                         compare_end_to_end(prepared.loaded.graph, prepared.inputs, actual, prepared.numerics).results};
  report.verdict = report.judgement.verdict;
  return results;
}

// Of the runner. One that shows inner values has no release of its own, so the reference may begin while it starts.
enum class Description { Awaited, LeftToTheJudge };

PreparedCase prepare_graph(msconv::LoadedGraph loaded, msconv::GivenTensors given, const Runner* runner,
                           Description description, const CaseOptions& options, CaseSetting& setting) {
  begin_setting(loaded.graph.path, runner, options, setting);
  if (runner != nullptr) setting.runner = runner->name(loaded.target);
  if (runner != nullptr && description == Description::Awaited) {
    setting.runner_info = runner->info();
    default_to_release(setting.runner_info.release, options, loaded);
  }
  const msconv::Profile& chip = judged_chip(loaded.target, runner, options);
  setting.release = loaded.target.release->name;
  setting.rules = msconv::name_of_rules(loaded);
  setting.chip = chip.name;
  setting.is_model = loaded.graph.is_model();

  const std::vector<bool> was_dynamic = dynamic_inputs(loaded.graph);
  const std::vector<size_t> shape_inputs = supply_shape_inputs(loaded.graph, given.tensors);
  msconv::LoadedGraph as_read = loaded;
  msconv::make_runnable(loaded, given.tensors);
  setting.diagnostics = loaded.diagnostics;

  const Graph& graph = loaded.graph;
  msref::Numerics numerics = msref::Numerics::of(chip, options.accuracy);
  if (runner != nullptr) require_room_for_results(graph);
  Inputs inputs;
  if (msconv::has_sizes_from_data(loaded.diagnostics)) {
    inputs = inputs_that_fix_sizes(loaded, as_read, given, options.generation, numerics);
    setting.diagnostics = loaded.diagnostics;
  } else {
    inputs = complete_inputs(graph, given.tensors, options.generation, numerics);
  }
  for (const size_t i : shape_inputs) inputs.recipes[i] = "as the declared result implies";
  given.sources.resize(graph.inputs.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const msconv::Value& value = graph.values[graph.inputs[i]];
    setting.inputs.push_back(
        {value.name, value.type, given.sources[i], inputs.recipes[i], was_dynamic.at(i) && given.sources[i].empty()});
  }
  return {std::move(as_read),  std::move(loaded), std::move(numerics), std::move(inputs.tensors), 0,
          options.runner_model};
}

PreparedCase prepare_file(const std::string& path, const Runner* runner, Description description,
                          const CaseOptions& options, CaseSetting& setting) {
  begin_setting(path, runner, options, setting);
  if (runner != nullptr) runner->warm_up();
  msconv::LoadedGraph loaded = msconv::read_graph(path, options.load);
  double reading_seconds = 0;
  msconv::GivenTensors given;
  if (!options.inputs_path.empty() && !msconv::has_errors(loaded.diagnostics)) {
    const Stopwatch stopwatch(reading_seconds);
    given = msconv::read_inputs(options.inputs_path, loaded.graph);
  }
  PreparedCase prepared = prepare_graph(std::move(loaded), std::move(given), runner, description, options, setting);
  prepared.reading_seconds = reading_seconds;
  return prepared;
}

void judge_case(const std::string& path, const Runner* runner, const CaseOptions& options, CaseReport& report) {
  const bool can_wait = runner != nullptr && runner->shows_inner_values();
  const Description description = can_wait ? Description::LeftToTheJudge : Description::Awaited;
  const PreparedCase prepared = prepare_file(path, runner, description, options, report.setting);
  report.seconds = prepared.reading_seconds;
  if (runner != nullptr) {
    judge_runner(prepared, *runner, options, report);
    follow_up(prepared, *runner, options, report);
  } else {
    judge_files(prepared, options, report);
  }
}

}  // namespace

CaseOptions options_for_file(CaseOptions options, const std::string& path) {
  const size_t slash = path.rfind('/');
  const std::string directory = slash == std::string::npos ? "." : path.substr(0, slash);
  const std::string file = path.substr(slash + 1);
  const std::string name = file.substr(0, file.rfind('.'));
  for (std::string* pattern : {&options.inputs_path, &options.outputs_path, &options.runner_model}) {
    for (size_t at = 0; (at = pattern->find('{', at)) != std::string::npos;) {
      const std::string mark = pattern->substr(at, pattern->find('}', at) - at + 1);
      const bool is_known = mark == "{dir}" || mark == "{name}";
      const std::string& part = mark == "{dir}" ? directory : name;
      if (is_known) pattern->replace(at, mark.size(), part);
      at += is_known ? part.size() : 1;
    }
  }
  return options;
}

PreparedCase prepare_case(msconv::LoadedGraph loaded, msconv::GivenTensors given, const Runner* runner,
                          const CaseOptions& options, CaseSetting& setting) {
  return prepare_graph(std::move(loaded), std::move(given), runner, Description::Awaited, options, setting);
}

PreparedCase prepare_case(const std::string& path, const Runner* runner, const CaseOptions& options,
                          CaseSetting& setting) {
  return prepare_file(path, runner, Description::Awaited, options, setting);
}

Judgement judge_results(const PreparedCase& prepared, std::span<const Tensor> results, const CaseOptions& options) {
  const std::vector<std::optional<Tensor>> actual(results.begin(), results.end());
  return judge_final_results(prepared.loaded.graph, prepared.inputs, actual, prepared.numerics, options.classic);
}

std::vector<Tensor> judge_runner(const PreparedCase& prepared, const Runner& runner, const CaseOptions& options,
                                 CaseReport& report) {
  report.fake_outputs = count_fake_outputs(prepared.loaded.graph);
  const bool is_classic = options.classic.rtol || options.classic.atol;
  if (!is_classic && goes_node_by_node(prepared.job(), runner)) {
    std::vector<Tensor> results =
        (runner.is_built_in() ? judge_node_by_node : judge_shown_run)(prepared, runner, report);
    add_picture(prepared, options, report);
    return results;
  }
  report.setting.runner_info = runner.info();
  std::vector<Tensor> results = run_or_explain(prepared, runner, options, report);
  {
    const Stopwatch stopwatch(report.seconds);
    report.judgement = judge_results(prepared, results, options);
  }
  report.verdict = report.judgement.verdict;
  explain(prepared, std::vector<std::optional<Tensor>>(results.begin(), results.end()), options, report);
  if (report.verdict == Verdict::Fail) report.fresh_run = repeat_afresh(prepared, runner, options, results, report);
  return results;
}

double CaseReport::worst_ratio() const {
  double worst = 0;
  for (const ResultJudgement& result : judgement.results) worst = std::max(worst, result.worst_ratio);
  return worst;
}

std::vector<NodeRef> CaseReport::failing_nodes() const {
  if (!culprits.empty()) return culprits;
  std::vector<NodeRef> nodes;
  std::set<std::string> listed;
  for (const ResultJudgement& result : judgement.results) {
    if (result.verdict == Verdict::Fail && listed.insert(result.producer.name).second) nodes.push_back(result.producer);
  }
  return nodes;
}

CaseReport compare_case(const std::string& path, const Runner* runner, const CaseOptions& options) {
  return report_of([&](CaseReport& report) { judge_case(path, runner, options, report); }, path);
}

CaseReport report_of(const std::function<void(CaseReport&)>& fill, const std::string& path) {
  CaseReport report;
  try {
    fill(report);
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
  if (!report.error.empty()) report.verdict = Verdict::Error;
  return report;
}

CaseData run_case(const std::string& path, const Runner& runner, const CaseOptions& options,
                  const std::string& all_tensors_directory) {
  CaseData data;
  PreparedCase prepared = prepare_case(path, &runner, options, data.setting);
  data.results = all_tensors_directory.empty() ? runner.run(prepared.job())
                                               : run_saving_all_tensors(prepared.job(), runner, all_tensors_directory);
  data.inputs = std::move(prepared.inputs);
  data.graph = std::move(prepared.loaded.graph);
  return data;
}

}  // namespace msverify
