#include "libverify/golden/case_index.h"

#include <set>

namespace msverify {
namespace {

// The slash lets only whole components match.
std::string ending_of(const std::string& path) { return std::string(path.rbegin(), path.rend()) + "/"; }

}  // namespace

bool CaseIndex::add(const std::string& name) {
  const size_t number = by_name_.size();
  if (!by_name_.emplace(name, number).second) return false;
  by_ending_.emplace(ending_of(name), number);
  by_ending_.emplace(ending_of(name.substr(0, name.rfind('.'))), number);
  return true;
}

std::vector<size_t> CaseIndex::matches(const std::string& name) const {
  if (const auto exact = by_name_.find(name); exact != by_name_.end()) return {exact->second};
  std::set<size_t> found;
  const std::string ending = ending_of(name);
  for (auto longer = by_ending_.lower_bound(ending); longer != by_ending_.end() && longer->first.starts_with(ending);
       ++longer) {
    found.insert(longer->second);
  }
  for (size_t slash = name.find('/'); slash != std::string::npos; slash = name.find('/', slash + 1)) {
    if (const auto shorter = by_name_.find(name.substr(slash + 1)); shorter != by_name_.end())
      found.insert(shorter->second);
  }
  return {found.begin(), found.end()};
}

}  // namespace msverify
