// Estimates of how long a case takes, in steps of about one elementwise operation on one element. They rest on shapes
// alone, so every machine gets the same figures.
#pragma once

#include <cstdint>

#include "libconvert/ir/graph.h"
#include "libverify/golden/golden_case.h"

namespace msverify {

inline constexpr uint64_t kCostOfAnyCase = 200'000;  // All that a file which cannot run costs.

uint64_t cost_of(const msconv::Graph& runnable);
uint64_t cost_of(const GoldenCase& described);

}  // namespace msverify
