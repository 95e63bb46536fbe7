#include "apps/msconv/graph_changes.h"

#include <fmt/core.h>

#include <algorithm>

#include "apps/common/terminal.h"
#include "libconvert/support/text.h"

namespace app {

using namespace msconv;

Graph read_for_comparing(const std::string& path, const LoadOptions& options) {
  LoadedGraph loaded = read_graph(path, options);
  if (has_errors(loaded.diagnostics)) throw Error(InvalidGraph(path, loaded.diagnostics).what());
  check(loaded);  // For the types that the file leaves out.
  if (has_errors(loaded.diagnostics)) {
    log_line(printable(path) + ": note: the graph breaks a rule, which `msconv check` names; it is compared as it is");
  }
  return std::move(loaded.graph);
}

void print_graph_changes(const std::vector<GraphChange>& changes, bool verbose) {
  constexpr size_t kMostShown = 30;
  if (changes.empty()) return print("equal\n", Colour::Green);
  print(fmt::format("different: {}\n", counted(changes.size(), "change")), Colour::Red);
  const size_t shown = verbose ? changes.size() : std::min(changes.size(), kMostShown);
  for (size_t i = 0; i < shown; ++i) {
    print(fmt::format("  {:<9} {}\n", name_of(changes[i].subject), printable(changes[i].message)));
  }
  if (shown < changes.size()) print(fmt::format("  and {} more; -v lists them\n", changes.size() - shown));
}

}  // namespace app
