#include "libconvert/tensor/file_limits.h"

#include <fmt/core.h>

#include <algorithm>

#include "libconvert/support/error.h"

namespace msconv {

std::optional<std::string> excess_of(const Sizes& shape) {
  constexpr int kMostElementsLog2 = 58;
  int64_t room = int64_t{1} << kMostElementsLog2;
  for (const int64_t size : shape) room /= std::max<int64_t>(size, 1);
  if (room > 0) return std::nullopt;
  return fmt::format("the shape {} is too large; its sizes may multiply to 2^{}", to_string(shape), kMostElementsLog2);
}

void require_stored_shape(const Sizes& shape) {
  if (shape.size() > kMostStoredAxes) {
    throw Error(fmt::format("a shape has {} axes; it may have up to {}", shape.size(), kMostStoredAxes));
  }
  if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; })) {
    throw Error(fmt::format("the shape {} has a negative size", to_string(shape)));
  }
  if (const std::optional<std::string> excess = excess_of(shape)) throw Error(*excess);
}

Tensor tensor_for_file(const std::string& source, DType dtype, const Sizes& shape) {
  try {
    return Tensor::uninitialised(dtype, shape);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", source, error.what()));
  }
}

}  // namespace msconv
