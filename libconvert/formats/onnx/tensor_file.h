#pragma once

#include <string>

#include "libconvert/tensor/tensor.h"

namespace msconv {

// A file that holds one TensorProto, as ONNX's test data does. Throws Error.
Tensor read_onnx_tensor(const std::string& path);

}  // namespace msconv
