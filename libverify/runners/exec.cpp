// The runner that hands a directory to any program.
#include <fmt/core.h>

#include <filesystem>
#include <string_view>

#include "libverify/runners/case_directory.h"
#include "libverify/runners/child.h"

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Error;

// Quotes and backslashes work as in a POSIX shell. Nothing is expanded, and no other character is special.
std::vector<std::string> split_words(std::string_view command) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = '\0';
  for (size_t i = 0; i < command.size(); ++i) {
    const char c = command[i];
    if (quote == '\0' && (c == ' ' || c == '\t' || c == '\n' || c == '\r')) {
      is_in_word = false;
      continue;
    }
    if (c == '\\' && quote != '\'' && command.substr(i + 1).starts_with('\n')) {
      ++i;
      continue;
    }
    if (!is_in_word) words.emplace_back();
    is_in_word = true;
    if (c == '\\' && quote != '\'') {
      if (i + 1 == command.size()) throw Error(fmt::format("the command {} ends in a backslash", command));
      const bool escapes = quote == '\0' || std::string_view("\"\\$`").find(command[i + 1]) != std::string_view::npos;
      words.back() += escapes ? command[++i] : c;
    } else if (quote == '\0' ? c == '\'' || c == '"' : c == quote) {
      quote = quote == '\0' ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != '\0') throw Error(fmt::format("the command {} does not close its {}", command, quote));
  if (words.empty() || words.front().empty()) throw Error("'exec' needs a command, as in exec:./my_kernel");
  return words;
}

// Returns the absolute path of the original, beside which its weights may lie.
std::string copy_model(const std::string& path, const std::string& directory) {
  const fs::path copy = fs::path(directory) / ("graph" + fs::path(path).extension().string());
  std::error_code error;
  fs::copy_file(path, copy, error);
  if (error) throw Error(fmt::format("{}: cannot copy it to {}: {}", path, copy.string(), error.message()));
  return fs::absolute(path).string();
}

class ExecRunner : public Runner {
 public:
  ExecRunner(const std::string& command, const RunnerOptions& options)
      : command_(command),
        child_({.name = "the command",
                .words = split_words(command),
                .timeout_seconds = options.timeout_seconds,
                .works_in_directory = false}) {}

  std::string name(const msconv::Target& /*target*/) const override { return "exec:" + command_; }

  std::vector<msconv::Tensor> run(const Job& job) const override {
    // A name of its own for each case keeps a copy of the directory on another machine from holding old results.
    child_.fresh_directory("cases");
    const std::string own_name = fmt::format("{}-{}", fs::path(child_.directory()).filename().string(), ++cases_);
    const std::string directory = child_.fresh_directory("cases/" + own_name);
    const msconv::Graph& graph = job.loaded.graph;
    write_case(job, directory, graph.is_model() ? copy_model(graph.path, directory) : "");
    child_.run({directory});
    try {
      return read_case_results(job, directory, "the command");
    } catch (const Error& error) {
      throw Error(error.what() + child_.last_output());
    }
  }

 private:
  std::string command_;
  mutable Child child_;
  mutable size_t cases_ = 0;
};

const RegisteredRunner<ExecRunner> kExec("exec:COMMAND");

}  // namespace
}  // namespace msverify
