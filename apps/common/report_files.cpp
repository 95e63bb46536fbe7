#include "apps/common/report_files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>  // Also declares program_invocation_name.
#include <cstring>
#include <filesystem>

#include "apps/common/graph_files.h"
#include "apps/common/terminal.h"
#include "libconvert/report/escape.h"
#include "libconvert/support/error.h"
#include "libconvert/support/files.h"

namespace app {
namespace {

namespace fs = std::filesystem;
using msconv::Error;

constexpr std::string_view kStdout = "-";

fs::path resolved(const std::string& path) {
  std::error_code unreachable;
  const fs::path real = fs::weakly_canonical(fs::absolute(path, unreachable), unreachable);
  return unreachable ? fs::path(path) : real;
}

bool is_stream(const std::string& path) {
  std::error_code unreachable;
  return fs::is_other(path, unreachable);
}

// An ordinary file is replaced, which takes the right to write in its directory.
void require_writable(const std::string& path) {
  std::error_code unreachable;
  const bool is_directory = fs::is_directory(path, unreachable) || path.ends_with('/');
  const fs::path needed = is_stream(path) ? fs::path(path) : resolved(path).parent_path() / ".";
  if (!is_directory && access(needed.c_str(), W_OK) == 0) return;
  throw Error(fmt::format("{}: cannot write: {}", path, std::strerror(is_directory ? EISDIR : errno)));
}

}  // namespace

void ReportFiles::declare(Arguments& arguments) {
  declare(arguments, "--json", "Write the whole result as JSON; - is stdout and silences the text");
  declare(arguments, "--junit", "Write a test for each case, as JUnit XML");
  declare(arguments, "--csv", "Write a table for a spreadsheet");
  declare(arguments, "--markdown", "Write a comment for a pull request");
}

void ReportFiles::declare(Arguments& arguments, const std::string& flag, const std::string& help) {
  arguments.option(flag, "PATH", help, [this, flag](const std::string& path) { accept(flag, path); });
}

void ReportFiles::accept(const std::string& flag, const std::string& path) {
  for (const Wanted& other : wanted_) {
    const bool are_files = path != kStdout && other.path != kStdout;
    if (are_files ? !is_stream(path) && resolved(path) == resolved(other.path) : path == other.path) {
      throw Error(fmt::format("{} goes to {} already; name another file", other.flag, are_files ? path : "stdout"));
    }
  }
  if (path != kStdout) {
    refuse_to_replace_graph(path);
    require_writable(path);
  }
  wanted_.push_back({flag, path});
}

bool ReportFiles::is_wanted(std::string_view flag) const {
  return std::any_of(wanted_.begin(), wanted_.end(), [&](const Wanted& each) { return each.flag == flag; });
}

bool ReportFiles::silences_text() const {
  return std::any_of(wanted_.begin(), wanted_.end(), [](const Wanted& each) { return each.path == kStdout; });
}

std::vector<std::string> ReportFiles::paths() const {
  std::vector<std::string> paths;
  for (const Wanted& each : wanted_) {
    if (each.path != kStdout) paths.push_back(each.path);
  }
  return paths;
}

void ReportFiles::write(const std::function<std::string(std::string_view flag)>& text_for) const {
  std::string errors;
  for (const Wanted& each : wanted_) {
    try {
      const std::string text = text_for(each.flag);
      if (each.path == kStdout) {
        print_verbatim(text);
      } else {
        msconv::write_file(each.path, {text});
      }
    } catch (const Error& error) {
      errors.append(errors.empty() ? "" : "\n").append(error.what());
    }
  }
  if (!errors.empty()) throw Error(errors);
}

void ReportFiles::withdraw(std::string_view flag) {
  std::erase_if(wanted_, [&](const Wanted& each) { return each.flag == flag; });
}

std::string own_command(const std::vector<std::string>& words) {
  std::string command = msconv::report::shell_quoted(program_invocation_name);
  for (const std::string& word : words) command += " " + msconv::report::shell_quoted(word);
  return command;
}

std::string as_positional(const std::string& path) { return path.starts_with('-') ? "./" + path : path; }

}  // namespace app
