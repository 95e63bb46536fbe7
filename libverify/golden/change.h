// What differs between two recordings of a case. The older one's midpoints and radii decide what rounding explains.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libverify/calibrate/excuse.h"
#include "libverify/golden/golden_case.h"

namespace msverify {

// From the mildest to the gravest.
enum class Change { Identical, Rounding, Undecided, Changed, Added, Removed, Error };

// Whose result lies within the radius.
enum class Admitted { Both, Old, New, Neither };

struct ChangedElement {
  msconv::Sizes position;
  std::string old_value;
  std::string new_value;
  std::string expected;
  double radius = 0;
};

struct ResultChange {
  size_t index = 0;
  std::string name;
  std::string type;
  NodeRef producer;
  Change change = Change::Identical;
  Admitted admitted = Admitted::Both;
  int64_t elements = 0;
  int64_t old_outside = 0;
  int64_t new_outside = 0;
  double old_ratio = 0;  // The largest error over radius.
  double new_ratio = 0;
  std::optional<ChangedElement> worst;
  std::shared_ptr<const ErrorSurvey> survey;  // Of a new result that is outside the radius.
};

struct CaseChange {
  std::string name;
  Change change = Change::Identical;
  std::string old_source;
  std::string new_source;
  std::vector<std::string> settings;  // Those that differ, as in "seed: 0 -> 1". They are no change in themselves.
  std::string cause;                  // Why the results were not compared: an error, or other inputs or types.
  std::string fresh_run;              // Empty unless a change did not repeat in a fresh process.
  std::vector<ResultChange> results;
  std::optional<AccuracyExcuse> excuse;  // For the new results.
  std::shared_ptr<const msconv::Picture> picture;
  std::string repeat;  // A shell command, which the caller fills in.

  bool is_wrong_in_both() const;
};

CaseChange compare_recordings(const GoldenCase& before, const GoldenCase& after);

// The figures and the verdict of `actual` against a stored reference.
ResultJudgement judge_stored(const GoldenResult& result, const msconv::Tensor& actual, const msref::Numerics& numerics);

}  // namespace msverify
