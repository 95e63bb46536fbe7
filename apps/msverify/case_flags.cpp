#include "apps/msverify/case_flags.h"

#include <fmt/core.h>
#include <oneapi/tbb/global_control.h>

#include <algorithm>
#include <limits>

#include "apps/common/terminal.h"
#include "libconvert/support/text.h"
#include "libverify/inputs/fitted_families.h"
#include "libverify/report/batch.h"
#include "libverify/runners/ascend/runner.h"

namespace app {
namespace {

using msconv::Error;
using msverify::Verdict;

void add_range(const std::string& text, msverify::InputOptions& options) {
  const auto [name, ends] = split_assignment(text, "NAME=LOW:HIGH");
  const size_t colon = ends.find(':');
  if (colon == std::string::npos) throw Error(fmt::format("'{}' is not of the form NAME=LOW:HIGH", text));
  const msverify::Range range{parse_finite(ends.substr(0, colon)), parse_finite(ends.substr(colon + 1))};
  if (range.low > range.high) throw Error(fmt::format("in '{}', the low end is above the high end", text));
  if (!options.ranges.emplace(name, range).second) throw Error(fmt::format("'{}' is given twice", name));
}

Argument::Accept tolerance_into(std::optional<double>& tolerance) {
  return [&tolerance](const std::string& text) {
    tolerance = parse_finite(text);
    if (*tolerance < 0) throw Error(fmt::format("'{}' is negative", text));
  };
}

Colour colour_of(Verdict verdict) {
  if (verdict == Verdict::Pass) return Colour::Green;
  return verdict == Verdict::Undecided ? Colour::Yellow : Colour::Red;
}

}  // namespace

void CaseFlags::declare(Arguments& arguments) {
  msverify::InputOptions& generation = options_.generation;
  std::vector<std::string_view> families = msverify::input_families();
  families.insert(families.end(), msverify::kLongSumFamilies.begin(), msverify::kLongSumFamilies.end());
  families.push_back(msverify::kNanFamily);
  const auto accept_range = [&generation](const std::string& text) { add_range(text, generation); };

  Arguments repeated;
  repeated.option("--inputs", "PATH", "A directory of .npy or .bin files, or an .npz; the rest are generated",
                  options_.inputs_path);
  repeated.choice("--data", {families.begin(), families.end()},
                  "Family of the generated inputs (default: what the graph needs)", generation.family);
  repeated.option("--range", "NAME=LOW:HIGH", "Range of one generated input", accept_range).repeatable();
  repeated.option("--accuracy", "NAME_OR_FILE", "Profile of how accurate each function must be", accuracy_);
  add_load_options(repeated, options_.load);
  add_memory_option(repeated);
  for (const Argument& argument : repeated.all()) {
    const auto accept_and_record = [this, argument](const std::string& text) {
      argument.accept(text);
      words_.insert(words_.end(), {argument.names, text});
    };
    arguments.option(argument.names, argument.value_name, argument.help, accept_and_record).is_repeatable =
        argument.is_repeatable;
  }

  add_threads_option(arguments, threads_);
  arguments.option("--seed", "N", "Seed of the generated inputs (default: 0)", [&generation](const std::string& text) {
    generation.seed = parse_count(text, 0, std::numeric_limits<uint64_t>::max());
  });
}

std::shared_ptr<void> limit_threads(int threads) {
  if (threads == 0) return nullptr;
  return std::make_shared<tbb::global_control>(tbb::global_control::max_allowed_parallelism,
                                               static_cast<size_t>(threads));
}

msverify::CaseOptions CaseFlags::apply() {
  thread_limit_ = limit_threads(threads_);
  options_.accuracy = msref::Accuracy::load(accuracy_.empty() ? "default" : accuracy_);
  return options_;
}

Argument& RunnerFlags::declare(Arguments& arguments, const std::string& verb) {
  add_timeout_option(arguments, options_);
  add_precision_mode_option(arguments, options_);
  arguments.option("--om", "FILE",
                   "A model that ATC compiled from the graph, for the runner ascend to run in its place",
                   options_.compiled_model);
  const auto accept_runner = [this](const std::string& text) {
    msverify::make_runner(text);  // Refuses a wrong one now, under the flag's name.
    spellings_.push_back(text);
  };
  return arguments.option("--runner", "RUNNER", verb + " one of " + msverify::runner_usages(), accept_runner);
}

std::vector<std::string> RunnerFlags::words() const {
  std::vector<std::string> words;
  if (options_.timeout_seconds != msverify::RunnerOptions().timeout_seconds) {
    words = {"--timeout", fmt::format("{}", options_.timeout_seconds)};
  }
  if (!options_.compiled_model.empty()) words.insert(words.end(), {"--om", options_.compiled_model});
  if (!options_.precision_mode.empty()) words.insert(words.end(), {"--precision-mode", options_.precision_mode});
  return words;
}

// --om alone implies the runner ascend.
std::vector<std::string> RunnerFlags::chosen() const {
  const bool has_model = !options_.compiled_model.empty();
  const bool has_mode = !options_.precision_mode.empty();
  if (has_model && has_mode) throw Error("give --om or --precision-mode, not both: ATC has fixed a model's mode");
  if (has_model && spellings_.empty()) return {"ascend"};
  const auto is_ascend = [](const std::string& spelling) { return spelling.starts_with("ascend"); };
  if ((has_model || has_mode) && std::none_of(spellings_.begin(), spellings_.end(), is_ascend)) {
    throw Error(fmt::format("{} needs --runner ascend", has_model ? "--om" : "--precision-mode"));
  }
  return spellings_;
}

void add_tolerance_options(Arguments& arguments, msverify::ClassicTolerance& classic) {
  arguments.option("--rtol", "X", "Pass within atol + rtol * |expected|, in place of the radius",
                   tolerance_into(classic.rtol));
  arguments.option("--atol", "X", "See --rtol; the one not given is 0", tolerance_into(classic.atol));
}

void add_timeout_option(Arguments& arguments, msverify::RunnerOptions& options) {
  const auto accept = [&options](const std::string& text) {
    options.timeout_seconds = parse_finite(text);
    if (options.timeout_seconds < 0) throw Error(fmt::format("'{}' is negative", text));
  };
  arguments.option(
      "--timeout", "SECONDS",
      fmt::format("Stop a runner that takes longer for a case; 0 is never (default: {})", options.timeout_seconds),
      accept);
}

void add_precision_mode_option(Arguments& arguments, msverify::RunnerOptions& options) {
  using msverify::ascend::kPrecisionModes;
  const auto accept = [&options](const std::string& text) {
    if (std::find(kPrecisionModes.begin(), kPrecisionModes.end(), text) == kPrecisionModes.end()) {
      throw Error(
          fmt::format("'{}' is not one of {}", text, msconv::listed({kPrecisionModes.begin(), kPrecisionModes.end()})));
    }
    options.precision_mode = text;
  };
  arguments.option("--precision-mode", "MODE",
                   fmt::format("CANN's precision mode for the runner ascend (default: {})", kPrecisionModes.front()),
                   accept);
}

std::vector<std::unique_ptr<msverify::Runner>> RunnerFlags::make_all() const {
  std::vector<std::unique_ptr<msverify::Runner>> runners;
  for (const std::string& spelling : chosen()) runners.push_back(msverify::make_runner(spelling, options_));
  return runners;
}

std::unique_ptr<msverify::Runner> RunnerFlags::make_one(const std::string& fallback) const {
  const std::vector<std::string> spellings = chosen();
  return msverify::make_runner(spellings.empty() ? fallback : spellings.front(), options_);
}

void print_lines(const msverify::Lines& lines) {
  for (const msverify::Line& line : lines) {
    if (line.verdict) {
      print(msconv::upper_case(msverify::verdict_name(*line.verdict)), colour_of(*line.verdict));
      print("  ");
    }
    print(msconv::printable(line.text) + "\n");
  }
}

}  // namespace app
