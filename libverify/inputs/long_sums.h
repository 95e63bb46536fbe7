#pragma once

#include <cstdint>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libref/numerics.h"

namespace msverify {

// A sum whose radius can hide a fault on the default inputs, or most of whose terms are zero there.
struct LongSum {
  size_t node = 0;
  int64_t terms = 0;
};

// `graph` is runnable.
std::vector<LongSum> long_sums_of(const msconv::Graph& graph, const msref::Accuracy& accuracy);

}  // namespace msverify
