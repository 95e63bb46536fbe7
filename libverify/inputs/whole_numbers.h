// Small whole numbers, whose sums are exact in any order.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "libverify/inputs/long_sums.h"
#include "libverify/inputs/recipe.h"

namespace msverify {

// For each input, whether one of the sums is computed from it.
std::vector<bool> inputs_under(const msconv::Graph& graph, std::span<const LongSum> sums);

// How large the numbers may be, for products of two to add up exactly and for the graph's types to hold the sums.
int largest_whole_number(const msconv::Graph& graph, std::span<const LongSum> sums, const msref::Accuracy& accuracy);

// Whole numbers from `lowest` to `highest` other than zero. Empty if the input is no float, or its need allows none.
std::optional<Recipe> whole_recipe(int lowest, int highest, const msconv::TensorType& type, const Need& need,
                                   const Sparsity& sparsity);

// Positive in the first half of each sum along `summed`, and such that the sum is zero. The terms that a fault leaves
// out then cannot cancel by chance, and the smallest type holds the result.
Recipe balanced(Recipe positive, const std::vector<Sparsity::Axis>& summed);

}  // namespace msverify
