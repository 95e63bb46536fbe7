// The Graph Engine's element types, and the sets of them that headers name.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "libconvert/ir/dtype.h"

namespace msconv::ge {

using Type = size_t;  // The number in GE's C++ enum, which differs from the one in its protobuf enum.
using TypeSet = std::bitset<64>;

std::string_view type_name(Type type);                      // "DT_FLOAT"
std::optional<Type> find_type(std::string_view name);       // Also by a common alias, such as "DT_FLOAT32".
std::optional<Type> find_type_by_number(int64_t number);    // Nothing for a number that GE does not use.
std::vector<std::string_view> type_names(TypeSet members);  // In the enum's order.
TypeSet all_types();

Type type_of(DType dtype);
std::optional<DType> dtype_of(Type type);  // Nothing for strings, handles, quantised and sub-byte types.

struct NamedSet {
  std::string_view name;
  TypeSet members;
};

// A Graph Engine release. Its library, not its headers, says what a set such as RealNumberType holds.
struct Release {
  std::string_view name;
  std::vector<NamedSet> sets;

  std::optional<TypeSet> find_set(std::string_view set_name) const;
};

// The newest for an empty version, else the nearest earlier one whose sets changed. Takes a tag such as "v0.5.0-beta".
// Throws Error for what is no version.
const Release& find_release(std::string_view version);

}  // namespace msconv::ge
