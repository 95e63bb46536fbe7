// A case is one graph on one draw of inputs, with results from one runner or from files.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "libconvert/load.h"
#include "libconvert/tensor/graph_data.h"
#include "libverify/calibrate/excuse.h"
#include "libverify/cases/difference.h"
#include "libverify/inputs/generate.h"
#include "libverify/judge/judge.h"
#include "libverify/runners/runner.h"

namespace msconv {
struct Picture;
}

namespace msverify {

struct CaseOptions {
  msconv::LoadOptions load;
  InputOptions generation;
  msref::Accuracy accuracy;
  ClassicTolerance classic;
  std::string inputs_path;   // May be empty.
  std::string outputs_path;  // Read where a case has no runner.
  std::string runner_model;  // A file that the runner runs in the graph's place; may be empty.
  bool draws_passing_graph = false;
};

// The options for one of several files. In their paths, {dir} stands for the file's directory and
// {name} for its name without the extension.
CaseOptions options_for_file(CaseOptions options, const std::string& path);

struct InputRecord {
  std::string name;
  msconv::TensorType type;
  std::string source;  // The file, or empty for a generated input.
  std::string recipe;
  bool has_chosen_size = false;  // It is dynamic, and neither a file nor an option fixed its shape.

  bool is_generated() const { return source.empty(); }
};

// What a report says of a case, apart from its results. It is filled in as far as the case got.
struct CaseSetting {
  std::string path;
  std::string runner;  // "outputs" where files gave the results.
  RunnerInfo runner_info;
  std::string runner_model;  // A file that the runner ran, or empty,
  std::string judged_as;     // and the one that its results were held to.
  bool is_emulated = false;
  bool is_model = false;
  uint64_t seed = 0;
  std::string release;
  std::string rules;  // As name_of_rules() gives it.
  std::string chip;   // Whose arithmetic the reference allows for; empty for IEEE 754 alone.
  std::string accuracy;
  std::vector<InputRecord> inputs;
  msconv::Diagnostics diagnostics;
};

// A fail, repeated in a process that has run nothing else.
struct FreshRun {
  Verdict verdict = Verdict::Error;
  bool is_same = false;  // Every judged element is as it was.
  std::string error;
};

// A case beside an earlier runner's on the same inputs. That one is the first, and this one the second.
struct RunnerComparison {
  std::string first_runner;
  std::vector<ResultDifference> differences;
};

// Of a model whose nodes were each judged on the runner's own inputs. Its results are those of all nodes.
struct NodeByNode {
  size_t nodes = 0;
  std::vector<ResultJudgement> end_to_end;     // The outputs against the reference's own; only their metrics count.
  std::optional<bool> is_changed_by_exposing;  // For a runner that ran the model a second time, untouched.
};

// Further inputs, on which a long sum has a narrower radius.
struct ExtraDraw {
  std::string family;  // As --data spells it.
  Verdict verdict = Verdict::Error;
  NodeRef sum;  // The longest that it was made for.
  int64_t terms = 0;
  bool is_reported = false;  // The case's inputs and results are those of this draw.
};

struct DumpReport;  // See dumps/matching/dump_report.h.

struct CaseReport {
  CaseSetting setting;
  Verdict verdict = Verdict::Error;
  std::string error;  // Why nothing was judged; it may have several lines.
  Judgement judgement;
  std::optional<NodeByNode> node_by_node;
  std::vector<std::string> result_sources;  // By ResultJudgement::index; empty with a runner.
  std::vector<NodeRef> culprits;            // Where more is known of a fail than which nodes gave the wrong results.
  size_t fake_outputs = 0;
  bool outputs_path_holds_inputs = false;  // Looked into only if no inputs were given.
  double seconds = 0;                      // Reading the tensors, the reference and the verdict.
  std::string repeat;                      // A shell command, which the caller fills in.
  std::optional<AccuracyExcuse> excuse;
  std::shared_ptr<const DumpReport> dump;
  std::shared_ptr<const msconv::Picture> picture;  // See report/verdict_picture.h.
  std::optional<FreshRun> fresh_run;
  std::vector<ExtraDraw> extra_draws;
  std::optional<RunnerComparison> beside;
  std::string inputs_drawn_for;  // Another runner, if this one alone would have had other inputs.

  double worst_ratio() const;
  std::vector<NodeRef> failing_nodes() const;
};

// A case that is ready for a runner and for the judge.
struct PreparedCase {
  msconv::LoadedGraph as_read;
  msconv::LoadedGraph loaded;  // Runnable.
  msref::Numerics numerics;
  std::vector<msconv::Tensor> inputs;
  double reading_seconds = 0;
  std::string runner_model;

  Job job() const { return {loaded, inputs, numerics, &as_read, runner_model}; }
};

// Each fills in `setting` as far as it gets, and throws InvalidGraph or Error. `runner` may be null. The second takes a
// graph that was read with `options.load`, and inputs in place of `options.inputs_path`; `given` may be empty.
PreparedCase prepare_case(const std::string& path, const Runner* runner, const CaseOptions& options,
                          CaseSetting& setting);
PreparedCase prepare_case(msconv::LoadedGraph loaded, msconv::GivenTensors given, const Runner* runner,
                          const CaseOptions& options, CaseSetting& setting);

Judgement judge_results(const PreparedCase& prepared, std::span<const msconv::Tensor> results,
                        const CaseOptions& options);

// Runs, judges, and repeats a fail in a fresh process. Fills in all of `report` but its setting, and returns the
// results. Throws Error if the runner does.
std::vector<msconv::Tensor> judge_runner(const PreparedCase& prepared, const Runner& runner, const CaseOptions& options,
                                         CaseReport& report);

// Never throws for a bad file or a runner that refuses: the verdict is then Error. `runner` may be null.
CaseReport compare_case(const std::string& path, const Runner* runner, const CaseOptions& options);

// What `fill` makes of an empty report. If it throws, the report has the cause and the verdict Error.
CaseReport report_of(const std::function<void(CaseReport&)>& fill, const std::string& path);

struct CaseData {
  CaseSetting setting;
  msconv::Graph graph;
  std::vector<msconv::Tensor> inputs;
  std::vector<msconv::Tensor> results;
};

// Given a directory, it saves every node's results there. Throws InvalidGraph or Error.
CaseData run_case(const std::string& path, const Runner& runner, const CaseOptions& options,
                  const std::string& all_tensors_directory = "");

}  // namespace msverify
