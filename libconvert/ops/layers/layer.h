// What the padding, normalisation and embedding layers share. Each has rules of its own, and steps that trust them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "libconvert/ops/builder.h"
#include "libconvert/ops/operands.h"

namespace msconv::layers {

OpDef layer(std::string_view name, Arity inputs, void (*infer)(Call&), Expansion expand, std::string_view summary);

inline constexpr operands::TypeSet kIndexTypes{"int32 or int64",
                                               [](DType type) { return type == DType::Int32 || type == DType::Int64; }};

inline const Shape& data_shape(const Call& call) { return call.input(0).shape; }
inline const std::string& release_name(const Call& call) { return call.target().release->name; }
inline bool release_has(const Call& call, std::string_view trait) { return call.target().release->traits.flag(trait); }

// Records the rule that `check` throws, so that checks which do not depend on it still run.
template <typename Check>
bool passes(Call& call, Check check) {
  try {
    check();
    return true;
  } catch (const RuleError& error) {
    return call.require(false, *error.rule, error.what());
  }
}

// What a call needs before its own rules: known attributes, plain layouts and a kernel on the chip.
void expect_usable(Call& call, std::initializer_list<std::string_view> attributes);

// Each records an attribute of the wrong kind. An absent one passes.
void expect_flags(Call& call, std::initializer_list<std::string_view> names);
void expect_type_name(Call& call, std::string_view name);

// For a parameter that the call overwrites.
void expect_writable(Call& call, size_t position);

// A size that the constructor needs. Empty, with the cause recorded, unless it is 1 or more.
std::optional<int64_t> positive_size(Call& call, std::string_view name);

// Whether what was recorded of MindSpore's CPU kernels may apply.
bool may_run_on_cpu(const Call& call);

// Half-precision operands are widened, as MindSpore's kernels do.
DType working_type(DType operand);

// Narrows the result to the type that the rules gave it, under the file's name for its layout.
void add_declared_result(Expr result);

}  // namespace msconv::layers
