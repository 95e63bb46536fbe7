#include "apps/msverify/case_flags.h"

#include <fmt/core.h>
#include <oneapi/tbb/global_control.h>

#include <limits>

#include "apps/common/terminal.h"
#include "libconvert/support/text.h"
#include "libverify/report/batch.h"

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

Colour colour_of(Verdict verdict) {
  if (verdict == Verdict::Pass) return Colour::Green;
  return verdict == Verdict::Undecided ? Colour::Yellow : Colour::Red;
}

}  // namespace

void CaseFlags::declare(Arguments& arguments) {
  msverify::InputOptions& generation = options_.generation;
  const std::vector<std::string_view> families = msverify::input_families();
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
  const auto accept_timeout = [this](const std::string& text) {
    options_.timeout_seconds = parse_finite(text);
    if (options_.timeout_seconds < 0) throw Error(fmt::format("'{}' is negative", text));
    words_ = {"--timeout", text};
  };
  arguments.option(
      "--timeout", "SECONDS",
      fmt::format("Stop a runner that takes longer for a case; 0 is never (default: {})", options_.timeout_seconds),
      accept_timeout);
  const auto accept_runner = [this](const std::string& text) {
    msverify::make_runner(text);  // Refuses a wrong one now, under the flag's name.
    spellings_.push_back(text);
  };
  return arguments.option("--runner", "RUNNER", verb + " one of " + msverify::runner_usages(), accept_runner);
}

std::vector<std::unique_ptr<msverify::Runner>> RunnerFlags::make_all() const {
  std::vector<std::unique_ptr<msverify::Runner>> runners;
  runners.reserve(spellings_.size());
  for (const std::string& spelling : spellings_) runners.push_back(msverify::make_runner(spelling, options_));
  return runners;
}

std::unique_ptr<msverify::Runner> RunnerFlags::make_one(const std::string& fallback) const {
  return msverify::make_runner(is_given() ? spellings_.front() : fallback, options_);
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
