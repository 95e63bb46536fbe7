// Matches the tensors under an --inputs or --outputs path to those of a graph: by name, else by position.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "libconvert/ir/graph.h"

namespace msconv {

// Each list has an entry for each input or result of the graph.
struct GivenTensors {
  std::vector<std::optional<Tensor>> tensors;  // Empty where the path holds none.
  std::vector<std::string> sources;            // The file that matched, or empty.
  std::vector<std::string> problems;           // Why a result is missing or cannot be used, or empty.
};

std::string positional_input_name(size_t index);   // "in0"
std::string positional_result_name(size_t index);  // "out0"

// Call it before check() or make_runnable(), since the inputs fix dynamic sizes, and only if the file was read without
// errors. Throws Error for a file that is unreadable or of another type or shape, and if nothing matches.
GivenTensors read_inputs(const std::string& path, const Graph& graph);

// Whether read_inputs() would find anything.
bool holds_inputs(const std::string& path, const Graph& graph);

// For a graph that make_runnable() has prepared. A bad file is that result's problem, so that the others can still be
// judged; fake outputs are not read. `inputs_path` may be empty, and keeps an input from being taken for the result
// that overwrites it. Throws Error if nothing matches.
GivenTensors read_results(const std::string& path, const Graph& graph, const std::string& inputs_path);

}  // namespace msconv
