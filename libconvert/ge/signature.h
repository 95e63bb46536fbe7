// Holds a `ge.*` node to its operator's signature.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "libconvert/ge/definition.h"
#include "libconvert/ir/attrs.h"

namespace msconv {
class Call;
struct OpDef;
}  // namespace msconv

namespace msconv::ge {

inline constexpr std::string_view kOpPrefix = "ge.";

// Attributes by which a reader passes on what a node has no other place for. As in GE, a leading underscore marks
// an attribute as bookkeeping.
inline constexpr std::string_view kSkippedInputs = "_skipped_inputs";  // Positions of unconnected optional inputs.
inline constexpr std::string_view kDynamicInputs = "_dynamic_inputs";  // For each input, its dynamic port or "".
inline constexpr std::string_view kAttrTypes = "_attr_types";          // By attribute, the type that the file states.

// The signatures known without headers, by GE's name ("MaxPool").
const std::vector<Definition>& builtin_definitions();
const Definition* find_builtin(std::string_view name);

// For an `infer` function. Checks the number and types of inputs and declared results, and the attributes, against the
// target's headers or else the built-in signature. Returns the attributes with their defaults filled in, or nothing
// if inputs are miscounted or an attribute is missing or ill-typed, so that inference cannot go on.
std::optional<Attrs> check_signature(Call& call);

// Stands for every `ge.*` operator that is not registered. It checks the signature and takes the declared results.
const OpDef& signature_only_op();

}  // namespace msconv::ge
