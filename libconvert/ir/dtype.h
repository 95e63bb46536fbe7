#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace msconv {

enum class DType {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
};

constexpr bool is_integer(DType type) { return type >= DType::Int8 && type <= DType::UInt64; }
constexpr bool is_unsigned(DType type) { return type >= DType::UInt8 && type <= DType::UInt64; }
constexpr bool is_float(DType type) { return type >= DType::Float16 && type <= DType::Float64; }
constexpr bool is_complex(DType type) { return type >= DType::Complex64; }

// The type of a complex number's parts; any other type is its own.
constexpr DType part_type(DType type) {
  if (!is_complex(type)) return type;
  return type == DType::Complex64 ? DType::Float32 : DType::Float64;
}

size_t size_of(DType type);

// NumPy's spelling, and "bfloat16".
std::string_view name_of(DType type);

// Takes name_of's spelling in any letter case, and short forms such as "f16", "fp32" and "i64".
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace msconv
