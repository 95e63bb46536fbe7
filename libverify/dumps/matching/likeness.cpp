#include "libverify/dumps/matching/likeness.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "libconvert/support/error.h"
#include "libconvert/support/text.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace msverify::matching {
namespace {

using msconv::DType;
using msconv::Tensor;

constexpr int64_t kSampleSize = 1 << 14;

bool is_same_number(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

}  // namespace

Content content_of(const Tensor& tensor) {
  return XXH3_64bits_withSeed(tensor.data(), tensor.byte_size(), static_cast<uint64_t>(tensor.dtype()));
}

Tensor converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (is_complex(tensor.dtype()) != is_complex(dtype)) {
    throw msconv::Error(fmt::format("a tensor is {}, and must be {}", name_of(tensor.dtype()), name_of(dtype)));
  }
  Tensor result = Tensor::uninitialised(dtype, tensor.shape());
  const Tensor from = tensor.parts();
  Tensor to = result.parts();
  const bool is_whole = !is_float(from.dtype()) && !is_float(to.dtype());
  for (int64_t i = 0; i < from.size(); ++i) {
    if (is_whole) {
      to.set_integer(i, from.integer(i));
    } else {
      to.set_number(i, from.number(i));
    }
  }
  return result;
}

double distance(const Tensor& a, const Tensor& b) {
  const Tensor left = a.parts();
  const Tensor right = b.parts();
  if (left.size() != right.size()) return 1;
  double apart = 0;
  double total = 0;
  double seen = 0;
  double misplaced = 0;
  const int64_t step = (left.size() / kSampleSize) | 1;  // Odd, so that it keeps to no one column.
  for (int64_t i = 0; i < left.size(); i += step) {
    const double x = left.number(i);
    const double y = right.number(i);
    ++seen;
    if (std::isfinite(std::abs(x) + std::abs(y))) {
      apart += std::abs(x - y);
      total += std::abs(x) + std::abs(y);
    } else if (!is_same_number(x, y)) {
      ++misplaced;
    }
  }
  return std::min(1.0, (apart > 0 ? apart / total : 0) + (misplaced > 0 ? misplaced / seen : 0));
}

std::string change_from(const Tensor& expected, const Tensor& found) {
  const bool is_narrowed = is_float(found.dtype()) && size_of(found.dtype()) <= size_of(expected.dtype());
  const bool is_widened = is_float(found.dtype()) && is_float(expected.dtype()) && !is_narrowed;
  const Tensor exact = expected.parts();
  const Tensor left = (is_narrowed ? converted(expected, found.dtype()) : expected).parts();
  const Tensor right = (is_widened ? converted(found, expected.dtype()) : found).parts();
  if (left.size() != right.size()) return fmt::format("it has {} elements for {}", right.size(), left.size());
  const bool is_whole = !is_float(left.dtype()) && !is_float(right.dtype());
  int64_t differing = 0;
  int64_t overflowing = 0;
  double largest = 0;
  for (int64_t i = 0; i < left.size(); ++i) {
    const double x = left.number(i);
    const double y = right.number(i);
    if (is_whole ? left.integer(i) == right.integer(i) : is_same_number(x, y)) {
      if (std::isinf(x) && std::isfinite(exact.number(i))) ++overflowing;
      continue;
    }
    ++differing;
    largest = std::max(largest, std::isnan(x - y) ? HUGE_VAL : std::abs(x - y));
  }
  if (differing == 0) {
    if (overflowing == 0) return "";
    return fmt::format("{} of {} elements overflow {}", overflowing, left.size(), name_of(found.dtype()));
  }
  std::string text = fmt::format("{} of {} elements differ, by up to {:.2g}", differing, left.size(), largest);
  if (expected.dtype() != DType::Float32) return text;
  for (const DType narrow : {DType::Float16, DType::BFloat16}) {
    if (content_of(converted(converted(expected, narrow), found.dtype())) == content_of(found)) {
      return fmt::format("{}; it was rounded to {}", text, name_of(narrow));
    }
  }
  return text;
}

std::string plain_name(std::string_view name) {
  std::string plain = msconv::lower_case(name);
  std::erase_if(plain, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
  return plain;
}

int type_likeness(std::string_view a, std::string_view b) {
  std::string shorter = plain_name(a);
  std::string longer = plain_name(b);
  if (shorter.size() > longer.size()) shorter.swap(longer);
  if (shorter.empty()) return 0;
  if (shorter == longer) return 2;
  return shorter.size() >= 3 && (longer.starts_with(shorter) || longer.ends_with(shorter)) ? 1 : 0;
}

}  // namespace msverify::matching
