#include "libconvert/ir/dtype.h"

#include <algorithm>
#include <array>

#include "libconvert/support/text.h"

namespace msconv {
namespace {

struct Spelling {
  size_t bytes;
  std::array<std::string_view, 4> names;
};

// In the order of DType.
constexpr std::array<Spelling, 15> kTypes{{
    {1, {"bool", "bool_"}},
    {1, {"int8", "i8"}},
    {2, {"int16", "i16"}},
    {4, {"int32", "i32"}},
    {8, {"int64", "i64"}},
    {1, {"uint8", "u8"}},
    {2, {"uint16", "u16"}},
    {4, {"uint32", "u32"}},
    {8, {"uint64", "u64"}},
    {2, {"float16", "f16", "fp16", "half"}},
    {2, {"bfloat16", "bf16"}},
    {4, {"float32", "f32", "fp32", "float"}},
    {8, {"float64", "f64", "fp64", "double"}},
    {8, {"complex64", "c64"}},
    {16, {"complex128", "c128"}},
}};

}  // namespace

size_t size_of(DType type) { return kTypes[static_cast<size_t>(type)].bytes; }

std::string_view name_of(DType type) { return kTypes[static_cast<size_t>(type)].names[0]; }

std::optional<DType> parse_dtype(std::string_view name) {
  if (name.empty()) return std::nullopt;
  for (size_t i = 0; i < kTypes.size(); ++i) {
    for (const std::string_view known : kTypes[i].names) {
      if (equal_in_any_case(name, known)) return static_cast<DType>(i);
    }
  }
  return std::nullopt;
}

}  // namespace msconv
