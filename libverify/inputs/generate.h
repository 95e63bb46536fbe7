#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libref/numerics.h"

namespace msverify {

// Golden files hold generated inputs as a seed and a checksum. Raise this with any change to the bytes that a seed
// gives.
inline constexpr int kGeneratorVersion = 1;

struct Range {
  double low = 0;
  double high = 0;
};

struct InputOptions {
  uint64_t seed = 0;
  std::string family;                   // Empty: whatever the graph needs for a decided verdict.
  std::map<std::string, Range> ranges;  // By input name.

  // Recognises an earlier choice, which then stands whatever today's reference would prefer. May be empty.
  std::function<bool(std::span<const msconv::Tensor>)> was_chosen;
};

struct Inputs {
  std::vector<msconv::Tensor> tensors;  // One for each graph input.
  std::vector<std::string> recipes;     // How each was generated, as in "normal, positive"; empty for a given one.
};

// The names that InputOptions::family takes, but for those in fitted_families.h.
std::vector<std::string_view> input_families();

// Generates the inputs that `given` lacks, the same bytes on every CPU. `given` is empty or has an entry for each
// input. Throws Error for an unknown family or input name.
Inputs complete_inputs(const msconv::Graph& graph, std::span<const std::optional<msconv::Tensor>> given,
                       const InputOptions& options, const msref::Numerics& numerics);

}  // namespace msverify
