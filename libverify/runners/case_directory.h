// The directory through which another program gets a case and gives its results; docs/runners.md describes it.
#pragma once

#include <string>
#include <vector>

#include "libverify/runners/runner.h"

namespace msverify {

// Writes the inputs, the description of the case, and a kernel or single operator. A model is only named, by the
// absolute path `model`. `directory` exists and is empty.
void write_case(const Job& job, const std::string& directory, const std::string& model);

// Throws an Error, which begins with `writer`, if a result is missing, damaged, or of another type or shape.
std::vector<msconv::Tensor> read_case_results(const Job& job, const std::string& directory, const std::string& writer);

}  // namespace msverify
