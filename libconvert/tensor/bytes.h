#pragma once

#include <string_view>

#include "libconvert/tensor/tensor.h"

namespace msconv {

inline std::string_view bytes_of(const Tensor& tensor) { return {tensor.data<char>(), tensor.byte_size()}; }

}  // namespace msconv
