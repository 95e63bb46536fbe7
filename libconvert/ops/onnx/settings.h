// What the expansions of ONNX's operators share: the opset, and settings that come as attributes or as operands.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ops/builder.h"
#include "libconvert/ops/onnx/conventions.h"

namespace msconv::onnx_ops {

// The version of the operator set that the call means.
int64_t opset_of(const Builder& b);

// An INT attribute that stands for true or false.
bool flag(const Builder& b, std::string_view name, bool fallback = false);

// A FLOATS or a STRINGS attribute; empty if it is not given.
std::vector<double> numbers_attribute(const Builder& b, std::string_view name);
std::vector<std::string> texts_attribute(const Builder& b, std::string_view name);

// An attribute that holds a type's number. Refuses strings, float8 and the like.
DType dtype_attribute(const Builder& b, std::string_view name);

// The values of an operand that is a constant, a given input or the result of shape arithmetic. `role` is its name in
// ONNX's signature. They throw Declined if it is not known, so that a check falls back on the declared result.
Shape sizes_operand(const Builder& b, size_t position, std::string_view role);  // They may be symbolic.
Sizes integers_operand(const Builder& b, size_t position, std::string_view role);
std::vector<double> numbers_operand(const Builder& b, size_t position, std::string_view role);

// A list that older opsets give as the attribute `role` and newer ones as an operand. Empty if neither is there.
std::optional<Sizes> integers_setting(const Builder& b, size_t position, std::string_view role);

// Throws RuleError unless the condition holds: "OP: `what` is unsupported; `remedy`".
void support_only(const Builder& b, bool holds, std::string_view what, std::string_view remedy);

}  // namespace msconv::onnx_ops
