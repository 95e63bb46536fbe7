#include "apps/common/graph_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "libconvert/formats/recognise.h"
#include "libconvert/support/error.h"
#include "libconvert/support/files.h"
#include "libconvert/support/json.h"
#include "libconvert/support/open_file.h"

namespace app {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSpace = " \t\r\n";

bool has_graph_key(std::string_view text) {
  for (const std::string_view key : {"\"input_desc\"", "\"op_desc\"", "\"composite\"", "\"expand_info\""}) {
    if (text.find(key) != std::string_view::npos) return true;
  }
  return false;
}

// A damaged graph counts as a graph: skipping it would let a batch pass without it.
bool holds_graph(const std::string& path) {
  std::string head(2048, '\0');
  head.resize(msconv::OpenFile(path).read(head.data(), head.size()));
  const size_t start = head.find_first_not_of(kSpace, head.starts_with("\xef\xbb\xbf") ? 3 : 0);
  const bool opens_object = start != std::string::npos && head[start] == '{';
  if (opens_object && has_graph_key(head)) return true;

  const bool is_named_like_graph = path.ends_with(".json") || path.ends_with(".info");
  try {
    if (msconv::recognise(path).format != msconv::Format::KernelJson) return true;
  } catch (const msconv::ForeignFile&) {
    return msconv::is_named_like_model(path) || is_named_like_graph;
  }
  if (msconv::is_named_like_model(path)) return true;
  if (!opens_object && !is_named_like_graph) return false;

  const std::string text = msconv::read_file(path);
  if (has_graph_key(text)) return true;
  const size_t last = text.find_last_not_of(kSpace);
  const bool is_cut_short = last == std::string::npos || (text[last] != '}' && text[last] != ']');
  return is_named_like_graph && is_cut_short;
}

bool is_graph_file(const fs::directory_entry& entry) {
  std::error_code unreachable;
  if (!entry.is_regular_file(unreachable) && !unreachable) return false;
  try {
    return holds_graph(entry.path().string());
  } catch (const msconv::Error&) {
    return true;  // It may be one, and reading it again will report the cause.
  }
}

// A report may quote a graph, so only the outermost keys count.
bool is_whole_graph(const std::string& path) {
  try {
    if (!names_graph_file(path)) return false;
    if (msconv::recognise(path).format != msconv::Format::KernelJson) return true;
    const msconv::Json root = msconv::parse_json(msconv::read_file(path));
    const msconv::Json& first = root.is_array() && !root.as_array().empty() ? root.as_array().front() : root;
    return first.is_object() && (first.find("input_desc") != nullptr || first.find("expand_info") != nullptr);
  } catch (const msconv::Error&) {
    return false;
  }
}

void add_directory(const std::string& directory, GraphFiles& found) {
  std::vector<std::string> paths;
  size_t skipped = 0;
  try {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(directory)) {
      if (!entry.is_symlink() && entry.is_directory()) continue;
      if (is_graph_file(entry)) {
        paths.push_back(entry.path().string());
      } else {
        ++skipped;
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw msconv::Error(fmt::format("{}: cannot list all of the directory: {}", directory, error.code().message()));
  }
  if (paths.empty()) {
    throw msconv::Error(fmt::format("{}: no graph file in the directory ({} other files)", directory, skipped));
  }
  std::sort(paths.begin(), paths.end());
  found.paths.insert(found.paths.end(), paths.begin(), paths.end());
  found.skipped += skipped;
}

}  // namespace

GraphFiles find_graph_files(const std::vector<std::string>& arguments) {
  GraphFiles found;
  for (const std::string& argument : arguments) {
    std::error_code unreachable;
    if (fs::is_directory(argument, unreachable)) {
      add_directory(argument, found);
    } else {
      found.paths.push_back(argument);
    }
  }
  return found;
}

bool names_graph_file(const std::string& path) {
  std::error_code unreachable;
  return fs::is_regular_file(path, unreachable) && holds_graph(path);
}

void refuse_to_replace_graph(const std::string& path) {
  if (is_whole_graph(path))
    throw msconv::Error(path + " holds a graph, which a report must not replace; name another file");
}

}  // namespace app
