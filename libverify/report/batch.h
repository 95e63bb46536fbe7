#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "libverify/cases/case.h"

namespace msverify {

constexpr std::string_view verdict_name(Verdict verdict) {
  if (verdict == Verdict::Pass) return "pass";
  if (verdict == Verdict::Fail) return "fail";
  return verdict == Verdict::Undecided ? "undecided" : "error";
}

// Everything that one `compare` did.
struct Batch {
  std::vector<CaseReport> cases;
  size_t not_run = 0;        // Cases after a fail, under --fail-fast.
  size_t skipped_files = 0;  // Under a directory, and holding no graph.
  std::string outputs_path;
  std::string against_path;
  std::string dump_path;
  ClassicTolerance classic;

  size_t count(Verdict verdict) const {
    return static_cast<size_t>(
        std::count_if(cases.begin(), cases.end(), [&](const CaseReport& report) { return report.verdict == verdict; }));
  }

  Verdict verdict() const {
    for (const Verdict verdict : {Verdict::Error, Verdict::Fail, Verdict::Undecided}) {
      if (count(verdict) > 0) return verdict;
    }
    return cases.empty() ? Verdict::Error : Verdict::Pass;
  }

  bool is_classic() const { return classic.rtol || classic.atol; }
  bool has_tolerances() const { return is_classic() || !against_path.empty(); }
};

}  // namespace msverify
