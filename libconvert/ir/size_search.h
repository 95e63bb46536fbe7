// Looks for values of symbols under which claims hold or fail. Finding that there are none is a proof.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "libconvert/ir/dim_expr.h"
#include "libconvert/ir/symbol.h"

namespace msconv {

// first, first + step, ... up to last.
struct Progression {
  int64_t first = 1;
  int64_t step = 1;
  int64_t last = Symbol::kUnbounded;
};

Progression sizes_allowed(const Symbol& symbol);

// The values that each symbol may take.
using Region = std::map<std::string, Progression>;

struct Condition {
  Claim claim;
  bool must_hold = true;  // Otherwise it must fail.
};

struct SearchResult {
  enum class Outcome { Found, None, Undecided };
  Outcome outcome = Outcome::Undecided;
  Bindings sizes;  // If found: for each symbol of the conditions.
};

// The effort of one search is limited, and so is that of all the searches of one object.
class SizeSearch {
 public:
  // Prefers small values. The region has every symbol of the conditions.
  SearchResult find(const std::vector<Condition>& conditions, const Region& region);

 private:
  int64_t spare_steps_ = 20000;
};

}  // namespace msconv
