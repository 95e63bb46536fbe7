#pragma once

#include <string>

#include "libverify/runners/runner.h"

namespace msverify {

// Runs the job node by node, and writes the graph's inputs and every node's results as DIRECTORY/tensors/N.npy, and
// last their index, DIRECTORY/tensors.json (schemas/tensors.schema.json). Returns the graph's results. Throws Error.
std::vector<msconv::Tensor> run_saving_all_tensors(const Job& job, const Runner& runner, const std::string& directory);

std::string tensor_index_path(const std::string& directory);

}  // namespace msverify
