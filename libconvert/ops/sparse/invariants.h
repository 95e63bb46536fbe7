// What makes some inputs of a node a legal COOTensor or CSRTensor.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ops/call.h"
#include "libconvert/ops/sparse/places.h"

namespace msconv::sparse {

enum class Format { Coo, Csr };

// A run of a node's inputs: indices and values, or indptr, indices and values.
struct Components {
  Format format;
  size_t first;
  Sizes shape;             // The dense one.
  bool has_values = true;  // CSRGather has none.

  size_t indices() const { return format == Format::Csr ? first + 1 : first; }
  size_t values() const { return indices() + 1; }
};

// The node's sparse operands; none for another operator. Throws RuleError if a shape is no list of integers.
std::vector<Components> sparse_operands(const Node& node);

struct CheckedTensor : Components {
  Dim count;                     // Of the stored places.
  std::optional<Places> places;  // If the indices are given and legal.
};

// Holds an operand to the rules on structure, and on whatever data is given. Throws RuleError if the dense shape is
// illegal, since nothing more can then be said.
CheckedTensor check_tensor(Call& call, size_t operand = 0);

// For a vector of row pointers or of indices. Each returns false if it breaks a rule.
bool check_index_vector(Call& call, size_t position, std::string_view name);
bool check_pointer_data(Call& call, const Integers& pointers, const Dim& count, std::string_view name);
bool check_index_fits(Call& call, DType dtype, const Dim& largest, std::string_view name);

// A broken rule on data, with the first positions that break it. libref asks too, for indices that a graph computes.
struct Fault {
  const Rule* rule;
  std::string message;
};
using Faults = std::vector<Fault>;

Faults pointer_faults(const Integers& pointers, const Dim& count, std::string_view name);
Faults column_faults(const Integers& columns, int64_t width, std::string_view name);
Faults place_faults(const Places& places, const Sizes& shape, std::string_view name);
Faults row_index_faults(const Integers& rows, int64_t height);

// Describe the first offenders, or are empty if there are none.
std::string repeated_places(const Places& places);
std::string falling_columns(const Places& places);  // The places are in the order of their rows.

}  // namespace msconv::sparse
