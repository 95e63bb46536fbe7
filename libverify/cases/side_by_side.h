#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libverify/cases/case.h"

namespace msverify {

// One graph on one draw of inputs, with several runners in turn. The first that gives results fixes the inputs, and
// each later one is compared with it.
class SideBySide {
 public:
  SideBySide(std::string path, const CaseOptions& options, bool wants_each_node)
      : path_(std::move(path)), options_(options), wants_each_node_(wants_each_node) {}

  CaseReport compare(const Runner& runner);  // As compare_case().

 private:
  struct Run {
    PreparedCase prepared;
    std::vector<msconv::Tensor> results;
    CaseReport report;
  };

  PreparedCase prepare(const Runner& runner, CaseReport& report) const;
  void compare_with_first(const Run& second, CaseReport& report) const;

  std::string path_;
  const CaseOptions& options_;
  bool wants_each_node_;  // See follow_up().
  std::optional<Run> first_;
};

}  // namespace msverify
