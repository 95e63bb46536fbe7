#pragma once

#include <string>
#include <vector>

#include "libverify/cases/case.h"

namespace msverify {

struct SavedTensor {
  std::string path;
  std::string name;
  msconv::TensorType type;
  bool is_fake = false;
  bool is_overwritten_input = false;
};

struct SavedCase {
  std::vector<SavedTensor> inputs;
  std::vector<SavedTensor> results;
  std::vector<std::string> warnings;
};

// Writes in0.npy, ... and out0.npy, ..., or .bin files if `raw`, and creates the directory if need be. What an earlier
// run wrote there in the other format is removed, unless this case read it. Throws Error.
SavedCase save_case(const CaseData& data, const std::string& directory_path, bool raw);

}  // namespace msverify
