// The file of --map, which pairs the operators that names and places leave over.
#pragma once

#include <string>
#include <vector>

namespace msverify {

struct NamePair {
  std::string first;
  std::string second;
  std::string place;  // "map.txt:3", for messages.
};

// A JSON object of strings; or a text of two names a line, parted by a tab, else by a comma or blanks, where a line
// that starts with # is a comment. Throws Error for anything else, and for a name that one side has twice.
std::vector<NamePair> read_name_map(const std::string& path);

}  // namespace msverify
