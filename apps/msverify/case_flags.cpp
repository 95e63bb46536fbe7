#include "apps/msverify/case_flags.h"

#include <fmt/core.h>
#include <oneapi/tbb/global_control.h>

#include <cctype>
#include <limits>

#include "apps/common/terminal.h"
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
  arguments.option("--inputs", "PATH", "A directory of .npy or .bin files, or an .npz; the rest are generated",
                   options_.inputs_path);
  arguments.option("--seed", "N", "Seed of the generated inputs (default: 0)", [&generation](const std::string& text) {
    generation.seed = parse_count(text, 0, std::numeric_limits<uint64_t>::max());
  });
  const std::vector<std::string_view> families = msverify::input_families();
  arguments.choice("--data", {families.begin(), families.end()},
                   "Family of the generated inputs (default: what the graph needs)", generation.family);
  const auto accept_range = [&generation](const std::string& text) { add_range(text, generation); };
  arguments.option("--range", "NAME=LOW:HIGH", "Range of one generated input", accept_range).repeatable();
  arguments.option("--accuracy", "NAME_OR_FILE", "Profile of how accurate each function must be", accuracy_);
  add_load_options(arguments, options_.load);
  add_threads_option(arguments, threads_);
  add_memory_option(arguments);
}

msverify::CaseOptions CaseFlags::apply() {
  if (threads_ > 0) {
    thread_limit_ = std::make_shared<tbb::global_control>(tbb::global_control::max_allowed_parallelism,
                                                          static_cast<size_t>(threads_));
  }
  options_.accuracy = msref::Accuracy::load(accuracy_.empty() ? "default" : accuracy_);
  return options_;
}

std::vector<std::string> CaseFlags::words() const {
  std::vector<std::string> words;
  const auto add = [&words](const std::string& flag, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {flag, value});
  };
  add("--inputs", options_.inputs_path);
  add("--data", options_.generation.family);
  for (const auto& [name, range] : options_.generation.ranges) {
    add("--range", fmt::format("{}={}:{}", name, range.low, range.high));
  }
  add("--accuracy", accuracy_);
  add("--ms-version", options_.load.ms_version);
  add("--target", options_.load.chip);
  for (const auto& [name, sizes] : options_.load.shapes) {
    const std::string bracketed = msconv::to_string(sizes);
    add("--shape", name + "=" + bracketed.substr(1, bracketed.size() - 2));
  }
  for (const auto& [name, size] : options_.load.dims) add("--dim", fmt::format("{}={}", name, size));
  return words;
}

void print_lines(const msverify::Lines& lines) {
  for (const msverify::Line& line : lines) {
    if (line.verdict) {
      std::string word(msverify::verdict_name(*line.verdict));
      for (char& letter : word) letter = static_cast<char>(std::toupper(letter));
      print(word, colour_of(*line.verdict));
      print("  ");
    }
    print(msconv::printable(line.text) + "\n");
  }
}

}  // namespace app
