#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace msverify {

// Finds the cases of a golden file by name, without a search through them all.
class CaseIndex {
 public:
  bool add(const std::string& name);  // Numbers it from 0. False if the name is taken.

  // The case of that name; else, in order, those whose path ends like it, with or without its extension, and those
  // that it ends in.
  std::vector<size_t> matches(const std::string& name) const;

 private:
  std::map<std::string, size_t> by_name_;
  std::multimap<std::string, size_t> by_ending_;  // Written backwards, so that equal endings lie together.
};

}  // namespace msverify
