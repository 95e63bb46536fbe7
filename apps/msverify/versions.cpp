#include <fmt/core.h>

#include <cerrno>
#include <limits>

#include "apps/common/graph_files.h"
#include "apps/common/terminal.h"
#include "apps/msverify/case_flags.h"
#include "libconvert/support/text.h"
#include "libverify/versions/report.h"

namespace app {
namespace {

namespace versions = msverify::versions;
using versions::Outcome;

Colour colour_of(Outcome outcome) {
  if (outcome <= Outcome::Rounding) return Colour::Green;
  return outcome == Outcome::Undecided ? Colour::Yellow : Colour::Red;
}

class Versions : public Command {
  void declare(Arguments& arguments) override {
    const auto add_file = [this](const std::string& path) { files_.push_back(path); };
    arguments.option("FILE", "", "Graph files or directories", add_file).repeatable();
    declare_release(arguments, "--from", "The release in use", options_.from);
    declare_release(arguments, "--to", "The release to move to, which may be the earlier one", options_.to);
    arguments.flag("--all", "Give the table for every composite; needs no FILE", all_);
    const auto add_operator = [this](const std::string& name) { options_.operators.push_back(name); };
    arguments.option("--op", "NAME", "Give the table for this composite alone", add_operator).repeatable();
    arguments.option("-o,--output", "DIR", "Where witnesses are saved (default: witnesses)", directory_);
    arguments.option("--inputs", "PATH", "Inputs to try first, such as a saved witness", options_.inputs_path);
    arguments.option("--seed", "N", "Seed of the generated inputs (default: 0)", [this](const std::string& text) {
      options_.seed = parse_count(text, 0, std::numeric_limits<uint64_t>::max());
    });
    declare_load_options(arguments);
    add_memory_option(arguments);
    add_threads_option(arguments, threads_);
    arguments.flag("--allow-undecided", "Exit 0 where it is not known whether the function changes", allows_undecided_);
    json_.declare(arguments);
    arguments.flag("-v,--verbose", "List every file, and every step that differs", verbose_);
  }

  void declare_release(Arguments& arguments, std::string flag, std::string help, const msconv::Profile*& release) {
    const auto accept = [this, &release](const std::string& version) {
      release = &msconv::find_release(version);
      if (const auto note = msconv::note_on_release(version)) report_.notes.push_back(note->message);
    };
    arguments.option(std::move(flag), "V", std::move(help), accept).required();
  }

  // A replay needs them too.
  void declare_load_options(Arguments& arguments) {
    Arguments load;
    add_load_options(load, options_.load);
    for (const Argument& argument : load.all()) {
      if (argument.names == "--ms-version") continue;
      const auto accept = [this, argument](const std::string& text) {
        argument.accept(text);
        report_.flags.insert(report_.flags.end(), {argument.names, text});
      };
      arguments.option(argument.names, argument.value_name, argument.help, accept).is_repeatable =
          argument.is_repeatable;
    }
  }

  ExitStatus run() override {
    all_ = all_ || !options_.operators.empty();
    if (files_.empty() && !all_) throw msconv::Error("give a FILE, or --all for every composite");
    const std::shared_ptr<void> thread_limit = limit_threads(threads_);
    compare();
    if (json_.is_wanted()) json_.write(report_json(report_));
    if (!json_.silences_text()) print_report();
    const Outcome outcome = report_.outcome();
    if (outcome == Outcome::Error) return ExitStatus::Trouble;
    if (outcome == Outcome::Changed) return ExitStatus::Negative;
    return outcome == Outcome::Undecided && !allows_undecided_ ? ExitStatus::Undecided : ExitStatus::Success;
  }

  void compare() {
    report_.from = options_.from->name;
    report_.to = options_.to->name;
    report_.program = program_invocation_name;
    const GraphFiles found = find_graph_files(files_);
    report_.skipped = found.skipped;
    versions::WitnessStore witnesses(directory_, options_);
    for (const std::string& path : found.paths) {
      show_progress(fmt::format("{} of {}: {}", report_.files.size() + 1, found.paths.size(), path));
      witnesses.save(report_.files.emplace_back(compare_file(path, options_)));
    }
    if (!all_) return;
    report_.operators = compare_composites(options_, [](const std::string& op) { show_progress(op); });
    for (versions::OperatorRow& row : *report_.operators) {
      for (versions::Comparison& finding : row.findings) witnesses.save(finding);
    }
  }

  void print_report() const {
    for (const versions::ReportLine& line : report_text(report_, verbose_)) {
      if (line.outcome) print(msconv::upper_case(name_of(*line.outcome)) + "  ", colour_of(*line.outcome));
      print(msconv::printable(line.text) + "\n");
    }
  }

  std::vector<std::string> files_;
  std::string directory_ = "witnesses";
  versions::Options options_;
  versions::Report report_;
  JsonOutput json_;
  int threads_ = 0;
  bool all_ = false;
  bool allows_undecided_ = false;
  bool verbose_ = false;
};

const Subcommand<Versions> kVersions("versions", "Say what changes for graphs between two MindSpore releases",
                                     {"msverify versions gelu_grad.json --from 2.1.0 --to 2.4.0",
                                      "msverify versions --all --from 1.x --to 2.10.0 --json table.json"});

}  // namespace
}  // namespace app
