#include "libconvert/ge/types.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <initializer_list>
#include <unordered_map>

#include "libconvert/support/error.h"

namespace msconv::ge {
namespace {

struct TypeRow {
  std::string_view name;
  std::optional<DType> dtype;
  std::array<std::string_view, 2> aliases;  // In no enum, but common in headers.
};

// Indexed by Type.
constexpr std::array<TypeRow, 42> kTypes{{
    {"DT_FLOAT", DType::Float32, {"DT_FLOAT32", "DT_FP32"}},
    {"DT_FLOAT16", DType::Float16, {"DT_HALF", "DT_FP16"}},
    {"DT_INT8", DType::Int8},
    {"DT_INT32", DType::Int32},
    {"DT_UINT8", DType::UInt8},
    {""},
    {"DT_INT16", DType::Int16},
    {"DT_UINT16", DType::UInt16},
    {"DT_UINT32", DType::UInt32},
    {"DT_INT64", DType::Int64},
    {"DT_UINT64", DType::UInt64},
    {"DT_DOUBLE", DType::Float64, {"DT_FLOAT64"}},
    {"DT_BOOL", DType::Bool},
    {"DT_STRING"},
    {"DT_DUAL_SUB_INT8"},
    {"DT_DUAL_SUB_UINT8"},
    {"DT_COMPLEX64", DType::Complex64},
    {"DT_COMPLEX128", DType::Complex128},
    {"DT_QINT8"},
    {"DT_QINT16"},
    {"DT_QINT32"},
    {"DT_QUINT8"},
    {"DT_QUINT16"},
    {"DT_RESOURCE"},
    {"DT_STRING_REF"},
    {"DT_DUAL"},
    {"DT_VARIANT"},
    {"DT_BF16", DType::BFloat16, {"DT_BFLOAT16"}},
    {"DT_UNDEFINED"},
    {"DT_INT4"},
    {"DT_UINT1"},
    {"DT_INT2"},
    {"DT_UINT2"},
    {"DT_COMPLEX32"},
    {"DT_HIFLOAT8"},
    {"DT_FLOAT8_E5M2"},
    {"DT_FLOAT8_E4M3FN"},
    {"DT_FLOAT8_E8M0"},
    {"DT_FLOAT6_E3M2"},
    {"DT_FLOAT6_E2M3"},
    {"DT_FLOAT4_E2M1"},
    {"DT_FLOAT4_E1M2"},
}};

TypeSet set_of(std::initializer_list<std::string_view> names) {
  TypeSet members;
  for (const std::string_view name : names) members.set(find_type(name).value());
  return members;
}

Release first_release() {
  const TypeSet ints = set_of({"DT_INT8", "DT_INT16", "DT_INT32", "DT_INT64"});
  const TypeSet uints = set_of({"DT_UINT8", "DT_UINT16", "DT_UINT32", "DT_UINT64"});
  const TypeSet floats = set_of({"DT_FLOAT16", "DT_FLOAT", "DT_DOUBLE"});
  const TypeSet complexes = set_of({"DT_COMPLEX64", "DT_COMPLEX128"});
  const TypeSet quantised = set_of({"DT_QINT8", "DT_QINT16", "DT_QINT32", "DT_QUINT8", "DT_QUINT16"});
  const TypeSet reals = ints | uints | floats;
  return {"0.1.0",
          {{"ALL", reals | complexes | quantised | set_of({"DT_BOOL", "DT_STRING", "DT_RESOURCE"})},
           {"OrdinaryType", reals | complexes | set_of({"DT_BOOL"})},
           {"BasicType", reals | complexes | quantised},
           {"NumberType", reals | complexes | set_of({"DT_QINT8", "DT_QUINT8", "DT_QINT32"})},
           {"RealNumberType", reals},
           {"UnaryDataType", floats | complexes},
           {"FLOAT", set_of({"DT_FLOAT16", "DT_FLOAT"})},
           {"FloatingDataType", floats},
           {"ComplexDataType", complexes},
           {"IntegerDataType", ints | uints},
           {"SignedDataType", ints},
           {"UnsignedDataType", uints},
           {"IndexNumberType", set_of({"DT_INT32", "DT_INT64"})},
           {"QuantifiedType", quantised}}};
}

// A release as its difference from the one before: some sets gain a type.
struct Growth {
  std::string_view release;
  std::string_view type;
  std::array<std::string_view, 7> sets;
};

constexpr std::array<Growth, 2> kGrowths{{
    {"1.2.0",
     "DT_BF16",
     {"ALL", "OrdinaryType", "BasicType", "NumberType", "RealNumberType", "UnaryDataType", "FLOAT"}},
    {"2.2.10", "DT_COMPLEX32", {"ALL", "OrdinaryType", "BasicType", "NumberType", "UnaryDataType", "ComplexDataType"}},
}};

std::vector<Release> make_releases() {
  std::vector<Release> releases{first_release()};
  for (const Growth& growth : kGrowths) {
    Release next{growth.release, releases.back().sets};
    for (NamedSet& set : next.sets) {
      if (std::count(growth.sets.begin(), growth.sets.end(), set.name) != 0) set.members |= set_of({growth.type});
    }
    releases.push_back(std::move(next));
  }
  return releases;
}

std::array<unsigned, 3> version_numbers(std::string_view version) {
  const char* at = version.data() + (version.starts_with('v') || version.starts_with('V') ? 1 : 0);
  const char* const end = version.data() + version.size();
  std::array<unsigned, 3> numbers{};
  for (unsigned& number : numbers) {
    const auto [next, error] = std::from_chars(at, end, number);
    if (error != std::errc{}) break;
    if (next == end || *next == '-') return numbers;
    if (*next != '.') break;
    at = next + 1;
  }
  throw Error(fmt::format("'{}' is no Graph Engine version; write one such as 1.5.1 or v0.3.0-alpha", version));
}

}  // namespace

std::string_view type_name(Type type) { return kTypes.at(type).name; }

std::optional<Type> find_type(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, Type> types;
    for (Type type = 0; type < kTypes.size(); ++type) {
      types.emplace(kTypes[type].name, type);
      for (const std::string_view alias : kTypes[type].aliases) types.emplace(alias, type);
    }
    types.erase("");
    return types;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Type> find_type_by_number(int64_t number) {
  const auto type = static_cast<Type>(number);
  return type < kTypes.size() && !kTypes[type].name.empty() ? std::optional(type) : std::nullopt;
}

std::vector<std::string_view> type_names(TypeSet members) {
  std::vector<std::string_view> names;
  for (Type type = 0; type < kTypes.size(); ++type) {
    if (members[type]) names.push_back(kTypes[type].name);
  }
  return names;
}

TypeSet all_types() {
  TypeSet members;
  for (Type type = 0; type < kTypes.size(); ++type) members[type] = !kTypes[type].name.empty();
  return members;
}

Type type_of(DType dtype) {
  const auto is_it = [&](const TypeRow& row) { return row.dtype == dtype; };
  return static_cast<Type>(std::find_if(kTypes.begin(), kTypes.end(), is_it) - kTypes.begin());
}

std::optional<DType> dtype_of(Type type) { return kTypes.at(type).dtype; }

std::optional<TypeSet> Release::find_set(std::string_view set_name) const {
  for (const NamedSet& set : sets) {
    if (set.name == set_name) return set.members;
  }
  return std::nullopt;
}

const Release& find_release(std::string_view version) {
  static const std::vector<Release> releases = make_releases();
  if (version.empty()) return releases.back();
  const auto wanted = version_numbers(version);
  const auto is_not_later = [&](const Release& release) { return version_numbers(release.name) <= wanted; };
  const auto found = std::find_if(releases.rbegin(), releases.rend(), is_not_later);
  if (found != releases.rend()) return *found;
  throw Error(fmt::format("Graph Engine {} is older than the first release, {}", version, releases.front().name));
}

}  // namespace msconv::ge
