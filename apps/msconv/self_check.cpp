#include "apps/msconv/self_check.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/support/text.h"

namespace app {

using msconv::Error;

msconv::Json compare_with_msverify(std::vector<std::string> arguments) {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("msverify");
  arguments.insert(arguments.begin(), {program, "compare", "--json", "-"});
  std::vector<char*> argv(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();

  const auto failure = [&](std::string_view cause) {
    return Error(fmt::format("cannot verify the result with {}: {}; --no-verify skips that", program, cause));
  };
  std::array<int, 2> pipe{};
  if (pipe2(pipe.data(), O_CLOEXEC) != 0) throw failure(std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe[1], STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(pipe[1]);

  std::string report;
  std::array<char, 4096> buffer{};
  for (ssize_t got = 0; (got = read(pipe[0], buffer.data(), buffer.size())) > 0;) {
    report.append(buffer.data(), static_cast<size_t>(got));
  }
  close(pipe[0]);
  if (error != 0) throw failure(std::strerror(error));
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) throw failure(strsignal(WTERMSIG(status)));
  if (report.empty() || WEXITSTATUS(status) > 3) throw failure("it gave no verdict");
  return msconv::parse_json(report).at("cases").as_array().at(0);
}

std::string describe_case(const msconv::Json& checked) {
  using msconv::Json;
  if (checked.at("error").is_string()) return "cannot verify the result: " + checked.at("error").as_string();
  std::string wrong;
  double largest = 0;
  const Json::Array& results = checked.at("results").as_array();
  for (const Json& result : results) {
    const std::string name = "\n" + msconv::printable(result.at("name").as_string());
    if (const Json* problem = result.find("problem")) {
      wrong += fmt::format("{}: {}", name, problem->as_string());
      continue;
    }
    largest = std::max(largest, result.at("metrics").at("max_abs_error").as_double());
    if (const Json& cause = result.at("undecided_cause"); cause.is_string()) wrong += name + ": " + cause.as_string();
    if (result.at("verdict") != Json("fail")) continue;
    const Json& worst = result.at("worst");
    wrong += fmt::format("{}: {} is {}, and in the source {}", name, to_text(worst.at("position")),
                         worst.at("actual_text").as_string(), worst.at("expected_text").as_string());
  }
  std::vector<std::string> inputs;
  for (const Json& input : checked.at("inputs").as_array()) {
    inputs.push_back(fmt::format("{} {}{}", msconv::printable(input.at("name").as_string()), to_text(input.at("shape")),
                                 input.at("generated").as_bool() ? " generated" : ""));
  }
  return fmt::format("{} held to the source's in fp64; the largest difference is {:.2g}\ninputs: {}{}",
                     msconv::counted(results.size(), "result"), largest,
                     inputs.empty() ? "none" : msconv::listed(inputs, 4), wrong);
}

}  // namespace app
