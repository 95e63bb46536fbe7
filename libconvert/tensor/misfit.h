#pragma once

#include <string>
#include <utility>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/tensor/graph_data.h"

namespace msconv {

// What read_inputs() throws if every file was readable, but some hold another type or shape than the declared one.
// A run cannot go on; a check reports the broken rules and goes on with the inputs that fit.
class MisfitInputs : public Error {
 public:
  MisfitInputs(const std::string& message, Diagnostics broken, GivenTensors others)
      : Error(message), diagnostics(std::move(broken)), fitting(std::move(others)) {}

  Diagnostics diagnostics;
  GivenTensors fitting;
};

}  // namespace msconv
