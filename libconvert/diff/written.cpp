#include "libconvert/diff/written.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "libconvert/tensor/narrow_float.h"

namespace msconv {
namespace {

constexpr int kLeastRoundedDigits = 6;  // What printf and iostreams keep unless told otherwise.
constexpr int kMostDigits = 17;

void collect(const Json& written, std::vector<double>& numbers) {
  if (written.is_array()) {
    for (const Json& element : written.as_array()) collect(element, numbers);
  } else if (written.is_bool()) {
    numbers.push_back(written.as_bool() ? 1 : 0);
  } else {
    numbers.push_back(number_of(written));
  }
}

double to_digits(double number, int digits) {
  const std::string text = fmt::format("{:.{}e}", number, digits - 1);
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

bool is_rounded_from(double coarse, double fine, DType dtype) {
  int digits = 1;
  while (digits < kMostDigits && to_digits(coarse, digits) != coarse) ++digits;
  if (digits < kLeastRoundedDigits) return false;
  for (const DType type : {DType::Float64, DType::Float32, dtype}) {
    if (to_digits(round_to(float_format(type), fine), digits) == coarse) return true;
  }
  return false;
}

}  // namespace

std::vector<double> written_numbers(const Constant& constant) {
  std::vector<double> numbers;
  if (!is_float(constant.data.dtype()) || constant.written.is_null()) return numbers;
  try {
    collect(constant.written, numbers);
  } catch (const JsonError&) {
    return {};  // A word such as "Infinity", which the stored data holds exactly.
  }
  if (static_cast<int64_t>(numbers.size()) != constant.data.size()) numbers.clear();
  return numbers;
}

bool agree_as_written(double a, double b, DType dtype) {
  if (!std::isfinite(a) || !std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
  return a == b || is_rounded_from(a, b, dtype) || is_rounded_from(b, a, dtype);
}

}  // namespace msconv
