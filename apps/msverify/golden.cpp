#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "apps/common/graph_files.h"
#include "apps/common/terminal.h"
#include "apps/msverify/case_flags.h"
#include "apps/msverify/report_flags.h"
#include "apps/msverify/shard_flag.h"
#include "libconvert/support/open_file.h"
#include "libverify/golden/recording.h"
#include "libverify/golden/report.h"

namespace app {
namespace {

using msconv::Error;
using msverify::GoldenReader;
using msverify::Verdict;

void show_case(size_t number, size_t total, const std::string& name) {
  show_progress(fmt::format("[{}/{}] {}", number + 1, total, name));
}

// What the five commands share.
class GoldenCommand : public Command {
 protected:
  virtual void declare_own(Arguments& arguments) = 0;
  virtual void declare_reports(Arguments& arguments) { json_.declare(arguments); }

  bool is_given(const std::string& flag) const { return given_.contains(flag); }
  const std::string& given(const std::string& flag) const { return given_.at(flag); }

  void protect(const std::string& golden_path) const {
    std::vector<std::string> reports = reports_.paths();
    if (is_given("--json")) reports.push_back(given_.at("--json"));
    for (const std::string& report : reports) {
      if (report != golden_path && !msconv::is_same_file(report, golden_path)) continue;
      throw Error(golden_path + " is the golden file, which a report must not replace; name another file");
    }
  }

  void declare_only(Arguments& arguments, const std::string& help) {
    arguments.option("--only", "CASE", help, [this](const std::string& name) { only_.push_back(name); }).repeatable();
  }

  // Of the flags that set up a case, those that a stored case leaves open.
  void declare_resources(Arguments& arguments) {
    Arguments all;
    flags_.declare(all);
    for (const Argument& argument : all.all()) {
      if (argument.names != "--threads" && argument.names != "--max-memory") continue;
      arguments.option(argument.names, argument.value_name, argument.help, argument.accept);
    }
  }

  // Null for the reference, which every case holds anyway.
  std::unique_ptr<msverify::Runner> make_runner() const {
    return runner_.is_given() && given_.at("--runner") != "reference" ? runner_.make_one() : nullptr;
  }

  void show(const msverify::Lines& lines) const {
    if (!json_.silences_text() && !reports_.silences_text()) print_lines(lines);
  }

  // `part` is null unless the cases are those of one shard.
  ExitStatus report(const msverify::SuiteChange& suite, const msverify::SuitePart* part = nullptr) const {
    const msverify::Lines lines = msverify::change_text(suite, verbose_);
    show(part != nullptr ? part_text(*part, lines) : lines);
    if (reports_.is_wanted()) {
      msconv::Json json = msverify::change_report(suite);
      if (part != nullptr) mark_as_part(json, *part, {"golden check", shard_.settings()});
      reports_.write(json, part_remarks(part));
    }
    return part != nullptr && part->items.empty() ? ExitStatus::Success : status_of(suite.verdict(), allow_undecided_);
  }

  std::string path_;
  std::vector<std::string> only_;
  CaseFlags flags_;
  RunnerFlags runner_;
  ShardFlag shard_;
  JsonOutput json_;
  ReportFlags reports_;  // In its place, where there are verdicts.
  bool allow_undecided_ = false;
  bool verbose_ = false;

 private:
  void declare(Arguments& arguments) final {
    Arguments own;
    declare_own(own);
    declare_reports(own);
    own.flag("-v,--verbose", "Show every case in full", verbose_);
    for (const Argument& argument : own.all()) {
      const auto accept_and_note = [this, argument](const std::string& text) {
        argument.accept(text);
        given_[argument.names] = text;
      };
      Argument& added = arguments.option(argument.names, argument.value_name, argument.help, accept_and_note);
      added.is_required = argument.is_required;
      added.is_repeatable = argument.is_repeatable;
    }
  }

  std::map<std::string, std::string> given_;
};

class Record : public GoldenCommand {
  void declare_own(Arguments& arguments) override {
    arguments.positionals("FILE", "Graphs, or directories of them", files_);
    arguments.option("-o,--output", "G.h5", "The golden file to write", path_).required();
    runner_.declare(arguments, "Beside the reference, store the results of");
    flags_.declare(arguments);
    arguments.option("--repeat", "N", "Record N draws of the inputs, with consecutive seeds",
                     [this](const std::string& text) { request_.draws = parse_count(text, 1, 100000); });
    arguments.flag("--store-inputs", "Store generated inputs as data too", request_.stores_inputs);
    arguments.flag("--keep-going", "Write the file even if some cases cannot be recorded", request_.keeps_going);
  }

  ExitStatus run() override {
    protect(path_);
    if (!msverify::is_hdf5_file(path_)) refuse_to_replace_graph(path_);
    const GraphFiles files = find_graph_files(files_);
    const std::unique_ptr<msverify::Runner> runner = make_runner();
    request_.paths = files.paths;
    request_.names = msverify::case_names(files_, files.paths);
    request_.options = flags_.apply();
    request_.runner = runner.get();
    msverify::Listing listing = msverify::record_suite(path_, request_, show_case);
    listing.skipped_files = files.skipped;
    show(msverify::listing_text(listing, false, verbose_));
    if (json_.is_wanted()) json_.write(msverify::listing_report(listing));
    return listing.errors.empty() ? ExitStatus::Success : ExitStatus::Trouble;
  }

  std::vector<std::string> files_;
  msverify::RecordRequest request_;
};

class List : public GoldenCommand {
  void declare_own(Arguments& arguments) override { arguments.positional("GOLDEN", "A golden file", path_); }

  ExitStatus run() override {
    protect(path_);
    const msverify::Listing listing = msverify::list_suite(GoldenReader(path_));
    show(msverify::listing_text(listing, true, verbose_));
    if (json_.is_wanted()) json_.write(msverify::listing_report(listing));
    return ExitStatus::Success;
  }
};

class Check : public GoldenCommand {
  void declare_own(Arguments& arguments) override {
    Arguments settings;
    settings.positional("GOLDEN", "A golden file", path_);
    runner_.declare(settings, "In place of today's reference, check");
    declare_only(settings, "Check this case alone; may be repeated");
    declare_resources(settings);
    settings.flag("--allow-undecided", "Exit 0 for undecided", allow_undecided_);
    settings.flag("--fail-fast", "Stop at the first change", fail_fast_);
    shard_.declare(arguments, settings);
  }

  ExitStatus run() override {
    protect(path_);
    flags_.apply();
    const GoldenReader file(path_);
    const std::vector<size_t> selected = select_cases(file, only_);
    const std::unique_ptr<msverify::Runner> runner = make_runner();
    if (!shard_.shard()) return report(with_commands(check_suite(file, selected, runner.get(), fail_fast_, show_case)));
    auto [suite, part] = check_shard(file, selected, *shard_.shard(), runner.get(), fail_fast_, show_case);
    return report(with_commands(std::move(suite)), &part);
  }

  void declare_reports(Arguments& arguments) override {
    reports_.name_command("msverify golden check");
    reports_.declare(arguments);
  }

  msverify::SuiteChange with_commands(msverify::SuiteChange suite) const {
    for (msverify::CaseChange& each : suite.cases) {
      std::vector<std::string> words{"golden", "check", as_positional(path_), "--only", each.name};
      if (is_given("--runner")) words.insert(words.end(), {"--runner", given("--runner")});
      for (const std::string& word : runner_.words()) words.push_back(word);
      for (const std::string& word : flags_.words()) words.push_back(word);
      if (allow_undecided_) words.emplace_back("--allow-undecided");
      each.repeat = own_command(words);
    }
    return suite;
  }

  bool fail_fast_ = false;
};

class Diff : public GoldenCommand {
  void declare_own(Arguments& arguments) override {
    arguments.positional("OLD", "A golden file, whose radii decide what rounding explains", path_);
    arguments.positional("NEW", "Another", new_path_);
    declare_resources(arguments);
    arguments.flag("--allow-undecided", "Exit 0 for undecided", allow_undecided_);
  }

  ExitStatus run() override {
    protect(path_);
    protect(new_path_);
    const GoldenReader before(path_);
    const GoldenReader after(new_path_);
    return report(diff_suites(before, after, show_case));
  }

  void declare_reports(Arguments& arguments) override {
    reports_.name_command("msverify golden diff");
    reports_.declare(arguments);
  }

  std::string new_path_;
};

class Update : public GoldenCommand {
  void declare_own(Arguments& arguments) override {
    arguments.positional("GOLDEN", "A golden file", path_);
    declare_only(arguments, "The case to record anew; may be repeated");
    arguments.flag("--all", "Record every case anew", updates_all_);
    arguments.option("--graph", "FILE", "Replace the one case's graph with this file", graph_);
    arguments.flag("-n,--dry-run", "Show what would change, and write nothing", is_dry_run_);
    runner_.declare(arguments, "Store the results of");
    flags_.declare(arguments);
  }

  void lay_over(const msverify::CaseOptions& flags, msverify::CaseOptions& options) const {
    options.inputs_path = flags.inputs_path;
    options.load.ge_ops = flags.load.ge_ops;
    if (is_given("--ms-version")) options.load.ms_version = flags.load.ms_version;
    if (is_given("--target")) options.load.chip = flags.load.chip;
    if (is_given("--shape")) options.load.shapes = flags.load.shapes;
    if (is_given("--dim")) options.load.dims = flags.load.dims;
    if (is_given("--accuracy")) options.accuracy = flags.accuracy;
    if (is_given("--seed")) options.generation.seed = flags.generation.seed;
    if (is_given("--data")) options.generation.family = flags.generation.family;
    if (is_given("--range")) options.generation.ranges = flags.generation.ranges;
  }

  ExitStatus run() override {
    protect(path_);
    if (only_.empty() != updates_all_) throw Error("give either --only CASE or --all; `golden list` names the cases");
    const msverify::CaseOptions flags = flags_.apply();
    const GoldenReader file(path_);
    const std::unique_ptr<msverify::Runner> runner = make_runner();
    const msverify::UpdateRequest request{select_cases(file, only_),
                                          [&](msverify::CaseOptions& options) { lay_over(flags, options); }, graph_,
                                          runner.get(), runner_.is_given()};
    if (!graph_.empty() && request.selected.size() != 1) throw Error("--graph replaces one case; name it with --only");

    const auto writer = is_dry_run_ ? nullptr : std::make_unique<msverify::GoldenWriter>(path_);
    msverify::SuiteChange suite = update_suite(file, request, writer.get(), show_case);
    const bool has_errors = suite.verdict() == Verdict::Error;
    msverify::Lines lines = msverify::change_text(suite, true);
    for (msverify::Line& line : lines) line.verdict.reset();  // A change is what was asked for.
    show(lines);
    const bool writes = writer && !has_errors;
    if (writes) writer->commit();
    show({{""},
          {writes ? fmt::format("{}: updated {} of its {} cases", path_, suite.cases.size(), file.names().size())
                  : path_ + ": left as it was"}});
    msconv::Json json = msverify::change_report(suite);
    json.set("written", writes);
    json_.write(json);
    return has_errors ? ExitStatus::Trouble : ExitStatus::Success;
  }

  std::string graph_;
  bool updates_all_ = false;
  bool is_dry_run_ = false;
};

struct Group {
  Group() {
    register_command({"golden",
                      "Record results in a file, and check later runs against it",
                      {"msverify golden record kernels/ -o suite.h5"},
                      nullptr});
  }
};

const Group kGolden;
const Subcommand<Record> kRecord("golden record", "Store graphs, inputs and results in a golden file",
                                 {"msverify golden record kernels/ -o suite.h5",
                                  "msverify golden record kernels/ -o old.h5 --runner mindspore:old/bin/python"});
const Subcommand<Check> kCheck("golden check", "Hold today's reference, or a runner, against a golden file",
                               {"msverify golden check suite.h5",
                                "msverify golden check old.h5 --runner mindspore:new/bin/python"});
const Subcommand<List> kList("golden list", "List the cases of a golden file", {"msverify golden list suite.h5 -v"});
const Subcommand<Diff> kDiff("golden diff", "Say what differs between two golden files",
                             {"msverify golden diff old.h5 new.h5"});
const Subcommand<Update> kUpdate("golden update", "Record some cases anew, and show what that changes",
                                 {"msverify golden update suite.h5 --only softmax.json --dry-run",
                                  "msverify golden update suite.h5 --only softmax.json --graph kernels/softmax.json"});

}  // namespace
}  // namespace app
