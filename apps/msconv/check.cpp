#include <fmt/core.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>

#include "apps/common/graph_files.h"
#include "apps/common/report_files.h"
#include "apps/common/terminal.h"
#include "apps/msconv/check_report.h"
#include "apps/msconv/graph_flags.h"
#include "apps/msconv/inline_op.h"
#include "apps/msconv/report.h"
#include "libconvert/convert/chip_check.h"
#include "libconvert/formats/picture.h"
#include "libconvert/report/authority.h"

namespace app {
namespace {

using namespace msconv;

// What is kept of a file once its graph is gone.
struct Outcome {
  ExitStatus status = ExitStatus::Success;
  std::string text;  // For Trouble, the cause.
  Json report;
};

class Check : public Command {
 public:
  void declare(Arguments& arguments) override {
    const auto add_file = [this](const std::string& path) { files_.push_back(path); };
    arguments.option("FILE", "", "Models, graph kernels, operator files, or directories of them", add_file)
        .repeatable();
    Arguments settings;
    op_.declare(settings);
    flags_.declare(settings);
    for (const Argument& argument : settings.all()) declare_and_note(argument, arguments);
    arguments.flag("-v,--verbose", "With several files, show notes, and the valid files with their outputs",
                   is_verbose_);
    reports_.declare(arguments);
  }

  ExitStatus run() override {
    if (op_.is_given() == !files_.empty()) throw Error("give either FILE or --op; see 'msconv check --help'");
    const GraphFiles found = op_.is_given() ? GraphFiles{{op_.name()}} : find_graph_files(files_);
    const bool is_batch = found.paths.size() + found.skipped > 1;
    is_verbose_ = is_verbose_ || found.paths.size() == 1;

    std::vector<Outcome> outcomes(found.paths.size());
    const auto check_one = [&](size_t i) { outcomes[i] = outcome_of(found.paths[i]); };
    const int cores = tbb::this_task_arena::max_concurrency();
    tbb::task_arena arena(flags_.threads() > 0 ? std::min(flags_.threads(), cores) : cores);
    arena.execute([&] { tbb::parallel_for(size_t{0}, outcomes.size(), check_one); });

    ExitStatus status = ExitStatus::Success;
    Json::Array reports;
    for (Outcome& outcome : outcomes) {
      status = combine(status, outcome.status);
      if (outcome.status == ExitStatus::Trouble) {
        log_line("msconv: error: " + outcome.text);
      } else if (!reports_.silences_text() && !outcome.text.empty()) {
        print(outcome.text, outcome.status == ExitStatus::Negative ? Colour::Red : Colour::Plain);
      }
      reports.push_back(std::move(outcome.report));
    }
    if (is_batch && !reports_.silences_text()) print(summary(outcomes, found.skipped), Colour::Bold);
    Json report;
    report.set("files", std::move(reports)).set("skipped", found.skipped);
    reports_.write([&](std::string_view flag) { return check_report_text(report, flag, settings_, op_.is_given()); });
    return status;
  }

 private:
  void declare_and_note(const Argument& argument, Arguments& arguments) {
    const auto accept = [this, argument](const std::string& text) {
      argument.accept(text);
      settings_.push_back(argument.names.substr(argument.names.rfind(',') + 1));
      if (!argument.value_name.empty()) settings_.push_back(text);
    };
    arguments.option(argument.names, argument.value_name, argument.help, accept).is_repeatable = argument.is_repeatable;
  }

  Outcome outcome_of(const std::string& path) const {
    try {
      LoadedGraph loaded =
          op_.is_given() ? graph_from_json(op_.request(), path, flags_.load()) : read_graph(path, flags_.load());
      check_for_chip(loaded, [this](LoadedGraph& graph) { flags_.check(graph); });
      const ExitStatus status = has_errors(loaded.diagnostics) ? ExitStatus::Negative : ExitStatus::Success;
      return {status, text_of(loaded), reports_.is_wanted() ? report_of(loaded) : Json()};
    } catch (const Error& error) {
      Json report;
      report.set("path", path).set("valid", false).set("error", error.what());
      report.set("diagnostics", Json::Array()).set("outputs", Json::Array());
      const bool names_file = std::string_view(error.what()).starts_with(path);
      return {ExitStatus::Trouble, (names_file ? "" : path + ": ") + error.what(), std::move(report)};
    }
  }

  std::string text_of(const LoadedGraph& loaded) const {
    const Graph& graph = loaded.graph;
    std::string text;
    for (const Diagnostic& diagnostic : loaded.diagnostics) {
      if (is_verbose_ || diagnostic.severity != Severity::Note) text += to_string(diagnostic, graph.path) + "\n";
    }
    if (has_errors(loaded.diagnostics)) return text + printable(graph.path) + ": invalid\n";
    if (!is_verbose_) return text;

    const std::string& chip = loaded.target.chip->name;
    const std::string rules = name_of_rules(loaded);
    text += fmt::format("{}: valid for {}{}\n", printable(graph.path), rules, chip.empty() ? "" : " on " + chip);
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const Value& output = graph.values[graph.outputs[i]];
      text += fmt::format("  out{}  {}  {}\n", i, printable(output.name), printable(type_text(output)));
    }
    return text;
  }

  // The outputs of an invalid graph mean nothing, so it lists none.
  static Json report_of(const LoadedGraph& loaded) {
    Json::Array outputs;
    if (!has_errors(loaded.diagnostics)) {
      for (const ValueId id : loaded.graph.outputs) outputs.push_back(tensor_report(loaded.graph.values[id]));
    }
    Json report = file_report(loaded);
    report.set("outputs", std::move(outputs));
    return report;
  }

  static std::string summary(const std::vector<Outcome>& outcomes, size_t skipped) {
    const auto count = [&](ExitStatus status) {
      return std::count_if(outcomes.begin(), outcomes.end(), [&](const Outcome& o) { return o.status == status; });
    };
    std::string text = fmt::format("{} valid, {} invalid", count(ExitStatus::Success), count(ExitStatus::Negative));
    if (count(ExitStatus::Trouble) > 0) text += fmt::format(", {} not checked", count(ExitStatus::Trouble));
    if (skipped > 0) text += fmt::format("; {} other file{} skipped", skipped, skipped == 1 ? "" : "s");
    return text + "\n";
  }

  std::vector<std::string> files_;
  std::vector<std::string> settings_;  // The words that give op_ and flags_ again.
  InlineOp op_;
  GraphFlags flags_;
  bool is_verbose_ = false;
  ReportFiles reports_;
};

const Subcommand<Check> kCheck("check", "Report every rule that a model, a kernel or an operator breaks",
                               {
                                   "msconv check kernel.json",
                                   "msconv check kernel_meta/ --json report.json",
                                   "msconv check dynamic.json --shape input_0=8,128 --target ascend910b",
                                   "msconv check --op ReduceSum --input f16:N,8,14 --attr axis=1,2",
                                   "msconv check atc_single_op.json --ge-ops inc/ops",
                               });

}  // namespace
}  // namespace app
