// Inputs on which a long sum has a narrow radius, or none.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libref/numerics.h"

namespace msverify {

inline constexpr std::string_view kExactFamily = "exact";  // Small whole numbers of both signs, and no zero.
inline constexpr std::string_view kBalancedFamily =
    "balanced";  // The same, but each sum's second half undoes its first.
inline constexpr std::string_view kFewTermsFamily = "few-terms";

// InputOptions::family takes these too. They are fitted to the graph, as the default is.
inline constexpr std::array kLongSumFamilies = {kExactFamily, kBalancedFamily, kFewTermsFamily};

// A sum whose radius can hide a fault on the default inputs, or most of whose terms are zero there.
struct LongSum {
  size_t node = 0;
  int64_t terms = 0;
};

// `graph` is runnable.
std::vector<LongSum> long_sums_of(const msconv::Graph& graph, const msref::Accuracy& accuracy);

}  // namespace msverify
