// How an ONNX model is held in a Graph. The reader, the operators and the writer share these conventions.
//
// An operator is "onnx.Conv", or "onnx.com.microsoft.Attention" outside the default domain. Attributes keep their
// names. INT is a JSON integer (so a flag is 0 or 1, and a type is its number), FLOAT a JSON float, STRING a string,
// and the plural kinds are lists of those. TENSOR is as tensor_attribute() gives it. Other kinds are dropped.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "libconvert/ir/graph.h"

namespace msconv::onnx_ops {

inline constexpr std::string_view kPrefix = "onnx.";
inline constexpr int64_t kNewestOpset = 21;

// TensorProto.DataType.
int type_number(DType dtype);
std::optional<DType> dtype_numbered(int64_t number);  // Empty for strings, float8 and the like.
std::string type_name(int64_t number);                // For messages, of those too.

// {"dtype": "float32", "shape": [1], "values": [0.5]}, and back. Not for complex tensors.
Json tensor_attribute(const Tensor& tensor);
Tensor tensor_of_attribute(const Json& attribute);  // Throws RuleError.

// Throws RuleError that names an operator which is not registered, with the kind that it belongs to and the remedy.
[[noreturn]] void refuse_operator(std::string_view op);

}  // namespace msconv::onnx_ops
