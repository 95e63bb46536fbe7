// The script of a reduced case, which needs only MindSpore and NumPy.
#pragma once

#include <optional>
#include <string>

#include "libverify/reduce/trial.h"

namespace msverify::reducing {

inline constexpr std::string_view kScriptFile = "reproduce.py";
inline constexpr std::string_view kScriptModelFile = "model.mindir";
inline constexpr std::string_view kScriptKernelFile = "akg.json";

// Writes it, with any file that it loads, beside the graph's. Returns why it cannot run the graph, or nothing; it then
// only shows the recorded results.
std::string write_script(const Trial& trial, const std::string& directory, const std::string& graph_file);

// The body of a Python function that calls MindSpore's operators one by one and returns the results, and the helpers
// that it needs. Empty if a node is no such call.
struct EagerCode {
  std::string helpers;
  std::string body;
};
std::optional<EagerCode> eager_code(const msconv::Graph& whole, const std::vector<msconv::Result>& results);

std::string python_literal(const msconv::Json& value);  // Lists become tuples.

}  // namespace msverify::reducing
