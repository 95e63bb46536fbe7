// Inputs of whole models that random numbers would make illegal or meaningless.
#pragma once

#include <optional>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libverify/inputs/recipe.h"

namespace msverify {

// Gives each missing input that states a result's shape the values that the declared result implies. `given` is empty
// or has an entry for each input. Call it before make_runnable(). Returns the positions that it filled.
std::vector<size_t> supply_shape_inputs(const msconv::Graph& graph, std::vector<std::optional<msconv::Tensor>>& given);

// For an integer input with "mask" in its name: rows of ones that end in zeros, as padded sequences have.
std::optional<Recipe> mask_recipe(const msconv::Value& input);

}  // namespace msverify
