// The steps from a file to a graph that can run: read, fix sizes, check, expand.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/graph.h"
#include "libconvert/profiles/profile.h"

namespace msconv {

struct LoadOptions {
  std::string ms_version;               // Empty: the release that the file names, else the newest.
  std::string chip;                     // Empty: the chip that the file names, else no limits.
  std::map<std::string, Sizes> shapes;  // By input name.
  std::map<std::string, int64_t> dims;  // By symbol.

  std::shared_ptr<const ge::Catalog> ge_ops;  // Null: the built-in GE signatures alone.
};

struct LoadedGraph {
  Graph graph;
  Target target;
  Diagnostics diagnostics;
};

// Recognises the format by content and applies the options. A malformed file gives diagnostics; an unreadable one,
// or options that name nothing known, throw Error.
LoadedGraph read_graph(const std::string& path, const LoadOptions& options);

// The same for a file's text, and for its JSON. `path` is only for messages.
LoadedGraph parse_graph(std::string_view text, const std::string& path, const LoadOptions& options);
LoadedGraph graph_from_json(Json root, const std::string& path, const LoadOptions& options);

// Adds every broken rule to the diagnostics and fills in undeclared types. `inputs` is empty, or has an entry for each
// graph input; those given fix dynamic sizes and are held to the rules on data.
void check(LoadedGraph& loaded, std::span<const std::optional<Tensor>> inputs = {});

// Checks, gives dynamic sizes that are still open small legal values (and notes which), and expands composites, so
// that only static primitives remain. Throws InvalidGraph, or Error for an operator that cannot run. If
// has_sizes_from_data() then holds, the graph serves only to generate inputs: prepare it again with those.
void make_runnable(LoadedGraph& loaded, std::span<const std::optional<Tensor>> inputs = {});

}  // namespace msconv
