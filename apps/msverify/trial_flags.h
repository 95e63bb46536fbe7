// What `reduce` and `sweep` share: a runner, the flags of a case, and the commands that repeat one.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>  // Declares program_invocation_name.
#include <initializer_list>

#include "apps/msverify/case_flags.h"

namespace app {

class TrialFlags {
 public:
  using Words = std::vector<std::string>;

  void declare(Arguments& arguments, const std::string& verb) {
    runner_flags_.declare(arguments, verb).required();
    case_flags_.declare(arguments);
    add_tolerance_options(arguments, classic_);
  }

  // Call these once, after parsing.
  std::unique_ptr<msverify::Runner> make_runner() const {
    if (!runner_flags_.options().compiled_model.empty()) {
      throw msconv::Error("--om holds one compiled graph, and this command runs many; give --runner ascend alone");
    }
    return runner_flags_.make_one();
  }

  msverify::CaseOptions apply() {
    msverify::CaseOptions options = case_flags_.apply();
    options.classic = classic_;
    return options;
  }

  bool has(std::string_view flag) const {
    const Words& words = case_flags_.words();
    for (size_t i = 0; i < words.size(); i += 2) {
      if (words[i] == flag) return true;
    }
    return false;
  }

  // `words`, then the runner and the flags that were given, but for `left_out`.
  std::string command(Words words, const msverify::CaseSetting& setting,
                      std::initializer_list<std::string_view> left_out = {}) const {
    const auto add = [&](const std::string& flag, const std::string& value) {
      if (std::find(left_out.begin(), left_out.end(), flag) == left_out.end()) words.insert(words.end(), {flag, value});
    };
    if (words.at(1).starts_with('-')) words[1].insert(0, "./");
    add("--runner", setting.runner);
    for (const Words& given : {case_flags_.words(), runner_flags_.words()}) {
      for (size_t i = 0; i + 1 < given.size(); i += 2) add(given[i], given[i + 1]);
    }
    if (setting.seed != msverify::InputOptions().seed) add("--seed", std::to_string(setting.seed));
    if (classic_.rtol) add("--rtol", fmt::format("{}", *classic_.rtol));
    if (classic_.atol) add("--atol", fmt::format("{}", *classic_.atol));
    std::string text = msverify::shell_quoted(program_invocation_name);
    for (const std::string& word : words) text += " " + msverify::shell_quoted(word);
    return text;
  }

 private:
  RunnerFlags runner_flags_;
  CaseFlags case_flags_;
  msverify::ClassicTolerance classic_;
};

}  // namespace app
