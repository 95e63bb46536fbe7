// The values of small tensors, carried through shape arithmetic while a graph is checked. No executor takes part.
//
// Constants and given inputs are known from the start. The shared primitives pass on what is known of their operands,
// and a composite does so through its steps. The operator TensorShape gives an operand's sizes, symbolic ones too.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "libconvert/ops/builder.h"

namespace msconv {

// Row-major. A float tensor fills `numbers`, each rounded to its type; an integer or bool tensor fills `integers`.
struct Contents {
  Shape integers;
  std::vector<double> numbers;
};

// No larger result is carried.
inline constexpr int64_t kMostContents = 256;

// Of an operand. Null if it is absent, not known, or too large to carry.
std::shared_ptr<const Contents> contents_of(const Call& call, size_t position);

// The same as lists, and of constants and given inputs of any size. Empty if the operand is absent or not known.
std::optional<Shape> known_sizes(const Call& call, size_t position);     // Integers, which may be symbolic.
std::optional<Sizes> known_integers(const Call& call, size_t position);  // Empty too if one is symbolic.
std::optional<std::vector<double>> known_numbers(const Call& call, size_t position);  // Of any real type.

// A checked value as a tensor, if it is a constant or its contents are known and hold no symbol.
std::optional<Tensor> known_tensor(const Value& value);

// Gives the results of a call that has passed its rules their contents, where those follow from its operands'.
void carry_contents(Call& call);

// Whether the size is 0 or more for all values of its symbols, as far as its form shows.
bool is_never_negative(const Dim& size);

// A constant of any shape. With no shape given, a list.
Expr integers_constant(Builder& b, const Sizes& values, DType dtype = DType::Int64);
Expr integers_constant(Builder& b, const Sizes& values, DType dtype, const Sizes& shape);

// The size of an axis as a tensor of rank 0: a constant if it is static.
Expr size_of_axis(Expr x, size_t axis, DType dtype);

// Stands for a result whose steps need fixed sizes. Declines unless only types are wanted.
Expr result_of_type(Builder& b, const TensorType& type);

}  // namespace msconv
