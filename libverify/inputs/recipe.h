// The families of inputs, and how one is bent to what a graph needs.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "libverify/inputs/draw.h"
#include "libverify/inputs/needs.h"

namespace msverify {

struct Family {
  enum class Form { Normal, Uniform, Whole, Special };
  std::string_view name;
  Form form;
  Interval floats;  // For a normal form, the mean and kBellWidth deviations to either side.
  Interval integers;
  bool is_sparse = false;
};

std::span<const Family> families();
const Family& family_named(std::string_view name);  // Throws Error.

// How to make one input.
struct Recipe {
  Distribution distribution;
  Sparsity sparsity;
  Generator generator;  // If set, it replaces the two above.
  Interval range;       // Holds every value.
  std::string text;

  msconv::Tensor make(const msconv::TensorType& type, const Stream& stream) const;
};

// Brings the recipe's range and text into line with its sparsity.
void note_sparsity(Recipe& recipe);

// The family as it is, but for what makes inputs legal.
Recipe plain_recipe(const Family& family, const msconv::TensorType& type, const Need& need, const Sparsity& sparsity);

// As much of the family as meets the need.
Recipe fitted_recipe(const Family& family, const msconv::TensorType& type, const Need& need, const Sparsity& sparsity);

// Uniform over the values of the type that lie in the range. Throws Error, naming the input, if there are none.
Recipe ranged_recipe(const Interval& range, const msconv::Value& input);

}  // namespace msverify
