// How a MindSpore primitive lists its operands and settings in a model.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "libconvert/ops/builder.h"

namespace msconv::models {

// A signature is written as words, in the order of the inputs:
//   _       a tensor, or a Python number      name    a setting: an input, or in older files an attribute
//   _?      the same, or None                 name*   a setting that the graph may compute from dynamic sizes
//   _*      a tuple of tensors                @name   a setting that is always an attribute
//                                             =name   the type that the node declares for its first result
struct Parameter {
  enum class Kind { Operand, OptionalOperand, Operands, Setting, ComputableSetting, Attribute, ResultType };
  Kind kind;
  std::string_view name;
};
using Signature = std::vector<Parameter>;

const Signature* find_signature(std::string_view primitive);  // By its name in a file; null if it has none.

// A computed setting is a further input of the node, and its attribute is {"input": position}.
inline constexpr std::string_view kComputedFrom = "input";

// An entry for an OpFamily, which also records the signature. `name` may start with "ms.".
OpDef primitive_of_models(std::string_view name, std::string_view signature, Expansion expand, std::string_view summary,
                          std::vector<std::string_view> aliases = {});

// Whether the shared operator of that name means the same, given operands of one type and constant settings.
bool is_shared(std::string_view primitive);

[[noreturn]] void refuse_primitive(std::string_view primitive);  // Throws RuleError, for one that is not registered.

}  // namespace msconv::models
