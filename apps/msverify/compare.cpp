#include <fmt/core.h>

#include <utility>

#include "apps/common/graph_files.h"
#include "apps/common/terminal.h"
#include "apps/msverify/case_flags.h"
#include "apps/msverify/dump_flags.h"
#include "apps/msverify/report_flags.h"
#include "apps/msverify/shard_flag.h"
#include "libverify/dumps/matching/dump_report.h"
#include "libverify/report/json_report.h"
#include "libverify/suite/compare_suite.h"

namespace app {
namespace {

using msconv::Error;
using msverify::Verdict;

class Compare : public Command {
  void declare(Arguments& arguments) override {
    Arguments settings;
    declare_settings(settings);
    shard_.declare(arguments, settings);
    reports_.declare(arguments);
    arguments.flag("-v,--verbose", "Show every case, result and input", verbose_);
  }

  void declare_settings(Arguments& arguments) {
    arguments.positionals("FILE", "Models, graph kernels, operator files, or directories of them", files_);
    runner_flags_.declare(arguments, "May be repeated. Judge").repeatable();
    arguments.option("--runner-model", "OTHER", "A file for the runner to run in place of FILE, and be judged as FILE",
                     runner_model_);
    arguments.option("--outputs", "PATH", "Judge the results in a directory of .npy or .bin files, or an .npz",
                     batch_.outputs_path);
    arguments.option("--against", "SOURCE", "Judge each FILE as a conversion of this graph, in any format",
                     batch_.against_path);
    arguments.option("--extract", "FROM:TO", "With --against: the part of SOURCE that FILE stands for", extract_);
    arguments.option("--dump", "DIR", "Judge each operator of a dump on its own dumped inputs", dump_.path);
    dump_flags_.declare(arguments);
    arguments.option("--map", "FILE", "With --dump: pairs of a dumped operator's name and a node's", dump_.map_path);
    arguments.option("--node", "NAME", "With --dump: judge this node alone", dump_.node);
    arguments.choice("--metrics", {"msprobe", "msverify"},
                     "With --dump: print msprobe's columns as CSV, or have --csv write ours in their place", metrics_);
    flags_.declare(arguments);
    arguments.option("--repeat", "N", "Draw the inputs N times, with consecutive seeds",
                     [this](const std::string& text) { draws_ = parse_count(text, 1, 100000); });
    arguments.flag("--each-node", "Also judge each node of a kernel, on the runner's own inputs to it", each_node_);
    arguments.option("--jobs", "N", "Most cases to judge at once (default: one for each thread)",
                     [this](const std::string& text) { jobs_ = parse_count(text, 1, 100000); });
    add_tolerance_options(arguments, batch_.classic);
    arguments.flag("--allow-undecided", "Exit 0 for undecided", allow_undecided_);
    arguments.flag("--fail-fast", "Stop at the first fail", fail_fast_);
  }

  ExitStatus run() override {
    runners_ = runner_flags_.make_all();
    const bool judges_files = !batch_.outputs_path.empty();
    take_dump_flags();
    if (!batch_.against_path.empty()) {
      if (judges_files || !runner_model_.empty()) throw Error("--against takes neither --outputs nor --runner-model");
      if (!runners_.empty() && !extract_.empty()) throw Error("give --extract or --runner, not both");
      if (runners_.empty()) runners_.emplace_back();
    } else if (!extract_.empty()) {
      throw Error("--extract needs --against");
    }
    if (!judges_files && runners_.empty()) {
      throw Error("nothing to judge: give --runner, as in --runner emulate:ascend910b, --outputs PATH or --dump DIR");
    }
    if (judges_files && !runners_.empty()) throw Error("give --runner or --outputs, not both");
    if (judges_files && draws_ > 1) throw Error("--repeat needs a runner: the results of --outputs belong to one draw");
    if (judges_files) runners_.emplace_back();
    if (each_node_ && (runners_.front() == nullptr || batch_.classic.rtol || batch_.classic.atol)) {
      throw Error("--each-node needs a runner, and takes neither --rtol nor --atol");
    }

    const GraphFiles files = find_graph_files(files_);
    batch_.skipped_files = files.skipped;
    judge_all(files.paths);
    if (runners_.front() != nullptr) batch_.against_path.clear();  // The cases read as those of --runner-model.
    write_text_and_table();
    if (reports_.is_wanted()) reports_.write(report(), part_remarks(part_ ? &*part_ : nullptr));
    return exit_status();
  }

  msconv::Json report() const {
    msconv::Json json = msverify::compare_report(batch_);
    if (part_) mark_as_part(json, *part_, {"compare", shard_.settings()});
    return json;
  }

  void take_dump_flags() {
    if (dump_.path.empty()) {
      if (dump_flags_.is_given() || !dump_.map_path.empty() || !dump_.node.empty() || !metrics_.empty()) {
        throw Error("--rank, --step, --map, --node and --metrics need --dump");
      }
      return;
    }
    if (!runners_.empty() || !batch_.outputs_path.empty() || !batch_.against_path.empty() || !runner_model_.empty() ||
        draws_ > 1) {
      throw Error("--dump takes none of --runner, --runner-model, --outputs, --against and --repeat");
    }
    if (metrics_ == "msverify" && !reports_.is_wanted("--csv")) throw Error("--metrics msverify needs --csv PATH");
    dump_.wants_msprobe_table = metrics_.empty() ? reports_.is_wanted("--csv") : metrics_ == "msprobe";
    dump_.choice = dump_flags_.choice();
    batch_.dump_path = dump_.path;
    runners_.emplace_back();
  }

  void write_text_and_table() {
    std::string table;
    for (const msverify::CaseReport& report : batch_.cases) table += report.dump ? report.dump->msprobe_table : "";
    const bool has_table = dump_.wants_msprobe_table && batch_.verdict() != Verdict::Error;
    if (dump_.wants_msprobe_table) reports_.replace_csv(has_table ? std::optional(table) : std::nullopt);
    if (reports_.silences_text()) return;
    if (has_table && !reports_.is_wanted("--csv")) return print(table);
    const msverify::Lines lines = msverify::compare_text(batch_, verbose_);
    print_lines(part_ ? part_text(*part_, lines) : lines);
  }

  // The command repeats the first wrong node, if there is one.
  std::vector<std::string> dump_words(const msverify::CaseReport& report) const {
    std::vector<std::string> words{"--dump", dump_.path};
    if (dump_.choice.rank) words.insert(words.end(), {"--rank", std::to_string(*dump_.choice.rank)});
    if (dump_.choice.step) words.insert(words.end(), {"--step", std::to_string(*dump_.choice.step)});
    if (!dump_.map_path.empty()) words.insert(words.end(), {"--map", dump_.map_path});
    const std::vector<msverify::NodeRef> wrong = report.failing_nodes();
    const std::string& node = wrong.empty() ? dump_.node : wrong.front().name;
    if (!node.empty()) words.insert(words.end(), {"--node", node});
    return words;
  }

  void judge_all(const std::vector<std::string>& paths) {
    msverify::CompareRequest request{.paths = paths,
                                     .options = flags_.apply(),
                                     .dump = dump_,
                                     .against = {batch_.against_path, extract_},
                                     .draws = draws_,
                                     .wants_each_node = each_node_,
                                     .fails_fast = fail_fast_,
                                     .most_at_once = jobs_,
                                     .shard = shard_.shard()};
    request.options.outputs_path = batch_.outputs_path;
    request.options.classic = batch_.classic;
    request.options.runner_model = runner_model_;
    request.options.draws_passing_graph = reports_.is_wanted("--html");
    for (const auto& runner : runners_) {
      if (runner != nullptr) request.runners.push_back(runner.get());
    }
    msverify::CompareOutcome outcome = msverify::compare_suite(request, show_progress);
    batch_.cases = std::move(outcome.cases);
    batch_.not_run = outcome.not_run;
    part_ = std::move(outcome.part);
    for (msverify::CaseReport& report : batch_.cases) report.repeat = repeat_command(report);
  }

  std::string repeat_command(const msverify::CaseReport& report) const {
    const msverify::CaseSetting& setting = report.setting;
    std::vector<std::string> words{"compare", as_positional(setting.path)};
    const auto add = [&words](const std::string& flag, const std::string& value) {
      words.insert(words.end(), {flag, value});
    };
    if (!dump_.path.empty()) {
      for (const std::string& word : dump_words(report)) words.push_back(word);
    } else if (!batch_.against_path.empty()) {
      add("--against", batch_.against_path);
      if (!extract_.empty()) add("--extract", extract_);
    }
    if (!runner_model_.empty()) add("--runner-model", runner_model_);
    if (runners_.front() != nullptr) {
      if (!report.inputs_drawn_for.empty()) add("--runner", report.inputs_drawn_for);
      add("--runner", setting.runner);
    } else if (!batch_.outputs_path.empty()) {
      add("--outputs", batch_.outputs_path);
    }
    for (const std::string& word : flags_.words()) words.push_back(word);
    for (const msverify::ExtraDraw& draw : report.extra_draws) {
      if (draw.is_reported) add("--data", draw.family);
    }
    for (const std::string& word : runner_flags_.words()) words.push_back(word);
    if (setting.seed != msverify::InputOptions().seed) add("--seed", std::to_string(setting.seed));
    if (batch_.classic.rtol) add("--rtol", fmt::format("{}", *batch_.classic.rtol));
    if (batch_.classic.atol) add("--atol", fmt::format("{}", *batch_.classic.atol));
    if (each_node_) words.emplace_back("--each-node");
    if (allow_undecided_) words.emplace_back("--allow-undecided");
    return own_command(words);
  }

  ExitStatus exit_status() const {
    if (part_ && part_->items.empty()) return ExitStatus::Success;
    return status_of(batch_.verdict(), allow_undecided_);
  }

  std::vector<std::string> files_;
  std::vector<std::unique_ptr<msverify::Runner>> runners_;  // A null one stands for --outputs.
  RunnerFlags runner_flags_;
  std::string runner_model_;
  std::string extract_;
  msverify::DumpOptions dump_;
  DumpFlags dump_flags_;
  std::string metrics_;
  CaseFlags flags_;
  ShardFlag shard_;
  ReportFlags reports_;
  msverify::Batch batch_;
  std::optional<msverify::SuitePart> part_;
  uint64_t draws_ = 1;
  size_t jobs_ = SIZE_MAX;
  bool allow_undecided_ = false;
  bool each_node_ = false;
  bool fail_fast_ = false;
  bool verbose_ = false;
};

const Subcommand<Compare> kCompare("compare", "Judge a runner's results, or results in files, against the reference",
                                   {"msverify compare kernel.json --runner emulate:ascend910b",
                                    "msverify compare kernel.json --inputs data/ --outputs from_device/",
                                    "msverify compare model.mindir --dump dump/",
                                    "msverify compare op.json --runner mindspore:old/bin/python --runner mindspore",
                                    "msverify compare kernels/ --runner emulate --repeat 3 --json report.json"});

}  // namespace
}  // namespace app
