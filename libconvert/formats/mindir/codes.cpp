#include "libconvert/formats/mindir/codes.h"

#include <algorithm>

namespace msconv::mindir {
namespace {

using enum DType;

struct TypeCodes {
  DType type;
  int code;
  int64_t number;
};

constexpr std::array<TypeCodes, 16> kTypes{{
    {Float32, 1, 43},
    {UInt8, 2, 37},
    {Int8, 3, 32},
    {UInt16, 4, 38},
    {Int16, 5, 33},
    {Int32, 6, 34},
    {Int64, 7, 35},
    {Bool, 9, 30},
    {Float16, 10, 42},
    {Float64, 11, 44},
    {UInt32, 12, 39},
    {UInt64, 13, 40},
    {Complex64, 14, 48},
    {Complex128, 15, 49},
    {BFloat16, 16, 45},
    {Float64, 17, 46},  // Read, and never written.
}};

template <typename Field>
const TypeCodes* find_by(Field TypeCodes::* field, Field value) {
  const auto* found =
      std::find_if(kTypes.begin(), kTypes.end(), [&](const TypeCodes& entry) { return entry.*field == value; });
  return found == kTypes.end() ? nullptr : found;
}

std::optional<DType> type_of(const TypeCodes* entry) {
  return entry == nullptr ? std::nullopt : std::optional(entry->type);
}

}  // namespace

std::optional<DType> dtype_of_code(int code) { return type_of(find_by(&TypeCodes::code, code)); }
std::optional<DType> dtype_of_number(int64_t number) { return type_of(find_by(&TypeCodes::number, number)); }
int code_of(DType type) { return find_by(&TypeCodes::type, type)->code; }
int64_t number_of_type(DType type) { return find_by(&TypeCodes::type, type)->number; }

}  // namespace msconv::mindir
