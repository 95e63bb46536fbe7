// What `diff` and `expand --check` share.
#pragma once

#include <string>
#include <vector>

#include "libconvert/diff/graph_diff.h"
#include "libconvert/load.h"

namespace app {

// A graph that breaks a rule can still be compared, and a note says so. Throws Error for one that cannot be read whole.
msconv::Graph read_for_comparing(const std::string& path, const msconv::LoadOptions& options);

// The verdict, then one screen of changes, or all of them if `verbose`.
void print_graph_changes(const std::vector<msconv::GraphChange>& changes, bool verbose);

}  // namespace app
