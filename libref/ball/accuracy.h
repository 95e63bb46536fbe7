#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "libconvert/ir/dtype.h"

namespace msref {

// A function's result may be off by max(ulps * ulp(result), floor).
struct Tolerance {
  double ulps = 0.5;
  double floor = 0;
};

// How accurate each function of a device must be. See docs/verdicts.md for the file format.
class Accuracy {
 public:
  // A built-in profile's name, the path of a JSON file, or the JSON itself. Throws Error.
  static Accuracy load(const std::string& name_or_path);

  const std::string& name() const { return name_; }
  bool flushes_subnormals() const { return flushes_subnormals_; }

  // Correct rounding for a function that the profile does not list.
  Tolerance tolerance(std::string_view function, msconv::DType type) const;

  // The type in which sums and matrix products of this type are added up.
  msconv::DType accumulator(msconv::DType type) const;

 private:
  void apply(std::string_view text, const std::string& source);

  std::string name_;
  bool flushes_subnormals_ = false;
  // Shared, since each node of a model takes a copy of the profile.
  using Tolerances = std::map<std::pair<std::string, msconv::DType>, Tolerance>;
  std::shared_ptr<const Tolerances> tolerances_ = std::make_shared<Tolerances>();
  std::map<msconv::DType, msconv::DType> accumulators_;
};

}  // namespace msref
