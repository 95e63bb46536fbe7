// The functions that calibration measures, and the arguments that it gives them.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/tensor/tensor.h"

namespace msverify {

struct SweptFunction {
  struct Span {
    double low = 0;
    double high = 0;
  };

  std::string_view name;  // In an accuracy profile.
  std::string_view op;
  Span first;   // Where models use it. It is sampled most densely there.
  Span second;  // Empty for a function of one argument.
  // Where it is zero, if it may be built so that its error there is absolute and not relative.
  std::vector<double> zeros;
  double reach = std::numeric_limits<double>::infinity();  // A larger argument is an edge.

  size_t operands() const { return second.low < second.high ? 2 : 1; }
  bool is_cast() const { return name == "Cast"; }
  msconv::DType operand_type(msconv::DType result) const { return is_cast() ? msconv::DType::Float32 : result; }
  bool is_exhaustive(msconv::DType result) const { return operands() == 1 && size_of(operand_type(result)) == 2; }
};

std::span<const SweptFunction> swept_functions();

// Every value if the sweep is exhaustive, else `samples` of them; the same on every run.
std::vector<msconv::Tensor> sweep_arguments(const SweptFunction& function, msconv::DType result, int64_t samples);

// A graph kernel that applies the function to tensors of that many elements.
std::string sweep_kernel(const SweptFunction& function, msconv::DType result, int64_t size);

}  // namespace msverify
