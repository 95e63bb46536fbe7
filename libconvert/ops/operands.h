// What the families of primitives share. A message is put together only if it is needed.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "libconvert/ops/call.h"
#include "libconvert/ops/op.h"

namespace msconv::operands {

OpDef primitive(std::string_view name, Arity inputs, void (*infer)(Call&), std::string_view summary,
                std::vector<Setting> settings = {});
OpDef also_called(OpDef def, std::vector<std::string_view> aliases);

template <typename T>
std::string spelled(const T& value) {
  if constexpr (std::is_same_v<T, Dim>) {
    return value.to_string();
  } else if constexpr (std::is_same_v<T, DType>) {
    return std::string(name_of(value));
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    return std::string(value);
  } else {
    using msconv::to_string;
    using std::to_string;
    return to_string(value);
  }
}

template <typename... Args>
using Wording = fmt::format_string<std::conditional_t<true, std::string, Args>...>;

template <typename... Args>
std::string message(const Call& call, Wording<Args...> wording, const Args&... args) {
  // A diagnostic already starts with the node's name.
  const Node& node = call.node();
  return (node.name == node.op ? "" : node.op + ": ") + fmt::format(wording, spelled(args)...);
}

// Records a broken rule and goes on. Returns false if it is known to be broken.
template <typename... Args>
bool expect(Call& call, const Claim& claim, const Rule& rule, Wording<Args...> wording, const Args&... args) {
  return plainly_holds(claim) || call.require(claim, rule, message(call, wording, args...));
}

template <typename... Args>
bool expect(Call& call, bool holds, const Rule& rule, Wording<Args...> wording, const Args&... args) {
  return holds || call.require(false, rule, message(call, wording, args...));
}

// For a rule without which nothing more can be said of the node.
template <typename... Args>
void insist(const Call& call, bool holds, const Rule& rule, Wording<Args...> wording, const Args&... args) {
  if (!holds) throw RuleError(rule, message(call, wording, args...));
}

struct TypeSet {
  std::string_view description;
  bool (*contains)(DType);
};

inline constexpr TypeSet kAnyType{"of any type", [](DType) { return true; }};
inline constexpr TypeSet kBools{"bool", [](DType type) { return type == DType::Bool; }};
inline constexpr TypeSet kIntegers{"an integer type", is_integer};
inline constexpr TypeSet kFloats{"a float type", is_float};
inline constexpr TypeSet kComplexes{"a complex type", is_complex};
inline constexpr TypeSet kReals{"an integer or a float type",
                                [](DType type) { return is_integer(type) || is_float(type); }};
inline constexpr TypeSet kNumbers{"an integer, a float or a complex type",
                                  [](DType type) { return type != DType::Bool; }};
inline constexpr TypeSet kOrdered{"bool, an integer or a float type", [](DType type) { return !is_complex(type); }};

void expect_type(Call& call, size_t position, const TypeSet& allowed);
bool expect_same_type(Call& call, size_t position, size_t other);

// The inputs from `first` up to `end` have one type, which is in the set. Returns it.
DType shared_type(Call& call, const TypeSet& allowed, size_t first, size_t end);

void insist_on_rank(const Call& call, size_t position, size_t least, size_t most);

// Of two sizes that must be equal, the static one if there is one.
Dim better_known(const Dim& a, const Dim& b);

// True if nothing is known to differ. Reports the rule once otherwise; `what` names the tensor found.
bool expect_shape(Call& call, const Shape& found, const Shape& wanted, const Rule& rule, std::string_view what);

// NumPy's rule.
Shape broadcast_together(Call& call, const Shape& a, const Shape& b);
void expect_broadcasts_to(Call& call, const Shape& from, const Shape& to);

// A kernel writes a scalar as [1].
Shape at_least_1d(Shape shape);

// A scalar result is [1] in a kernel, and [] in an operator file.
Shape result_shape(const Call& call, Shape shape);

// For an operator under which a layout is only a label: the file's, if it states one.
std::string stated_layout(const Call& call, std::string_view otherwise);

// For an operator whose settings leave the result open. Throws RuleError if the file states none.
const TensorType& stated_result(const Call& call, std::string_view missing);

// [..., M, N] as FRACTAL_NZ stores it, and back, with the padding.
Shape tiled_shape(const Shape& matrices);
Shape untiled_shape(Call& call, const Shape& stored);

// The axes from `begin` up to `end`.
Shape axes_between(const Shape& shape, size_t begin, size_t end);
Shape joined(Shape front, const Shape& back);

}  // namespace msconv::operands
