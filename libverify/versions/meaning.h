// Whether a graph's composites compute the same function in two releases, and if not, why.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "libverify/versions/isolate.h"

namespace msverify::versions {

struct MeaningOptions {
  uint64_t seed = 0;
  GivenInputs given;
  // If set, a call whose expansions differ just as those of an earlier call did is left out.
  std::set<std::string>* seen = nullptr;
};

// Adds the changes of meaning and the witness. `as_read` is valid under both releases. Throws InvalidGraph if it cannot
// be expanded.
void compare_meaning(const msconv::LoadedGraph& as_read, const Releases& releases, const MeaningOptions& options,
                     Comparison& comparison);

}  // namespace msverify::versions
