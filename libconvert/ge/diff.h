// What changed between two sets of GE headers.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ge/definition.h"

namespace msconv::ge {

struct Change {
  std::string op;
  std::string_view subject;  // "op", "input", "output", "subgraph" or "attr"
  std::string name;          // Of the port or attribute; empty for the operator itself.
  // "added", "removed", "renamed", "moved", "kind", "types-added", "types-removed", "tied", "untied", "type" or
  // "default"
  std::string_view kind;
  bool is_breaking = false;  // A use that was legal may now be refused, or mean something else.
  std::string message;
};

// Both lists are sorted by name, and so is the result. Spelling, comments and the header's name count for nothing.
std::vector<Change> compare(std::span<const Definition> older, std::span<const Definition> newer);

}  // namespace msconv::ge
