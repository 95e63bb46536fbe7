#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace app {

struct GraphFiles {
  std::vector<std::string> paths;
  size_t skipped = 0;  // Files under a directory that hold no graph.
};

// Expands FILE arguments: a directory means the graph files under it, at any depth, sorted. Any other argument is
// kept, so that reading it reports what is wrong. Throws Error for a directory with no graph file.
GraphFiles find_graph_files(const std::vector<std::string>& arguments);

// Whether the path is a regular file that looks like a graph. Throws Error if it cannot be read.
bool names_graph_file(const std::string& path);

// For the path of a report. Throws Error if it holds a graph, as it does in `check --json a.json b.json`.
void refuse_to_replace_graph(const std::string& path);

}  // namespace app
