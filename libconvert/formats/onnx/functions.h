#pragma once

#include <string>

#include "proto/onnx.pb.h"

namespace msconv::onnx_format {

inline bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

// Replaces each call of one of the model's own functions with its body. Values and nodes inside get the call's name as
// a prefix. Throws RuleError.
void inline_functions(::onnx::ModelProto& model);

}  // namespace msconv::onnx_format
