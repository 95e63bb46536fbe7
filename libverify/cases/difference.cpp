#include "libverify/cases/difference.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <limits>

namespace msverify {
namespace {

using msconv::DType;
using msconv::Tensor;

std::string element_text(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::Float64) return fmt::format("{}", tensor.number(index));
  if (is_float(tensor.dtype())) return fmt::format("{}", static_cast<float>(tensor.number(index)));
  const int64_t value = tensor.integer(index);
  return is_unsigned(tensor.dtype()) ? std::to_string(static_cast<uint64_t>(value)) : std::to_string(value);
}

// Zero only for equal elements.
double distance(const Tensor& first, const Tensor& second, int64_t index) {
  const double a = first.number(index);
  const double b = second.number(index);
  if (!is_float(first.dtype()))
    return first.integer(index) == second.integer(index) ? 0 : std::fmax(std::abs(a - b), 1);
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? std::numeric_limits<double>::infinity() : std::abs(a - b);
}

msconv::Sizes position_of(int64_t index, const msconv::Sizes& shape) {
  msconv::Sizes position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) position[axis] = index % shape[axis];
  return position;
}

void compare_elements(const Tensor& first, const Tensor& second, ResultDifference& difference) {
  if (first.size() == 0 || std::memcmp(first.data(), second.data(), first.byte_size()) == 0) return;
  double largest = 0;
  int64_t worst = 0;
  for (int64_t i = 0; i < first.size(); ++i) {
    const double gap = distance(first, second, i);
    if (gap > 0) ++difference.differing;
    if (gap <= largest) continue;
    largest = gap;
    worst = i;
  }
  difference.position = position_of(worst, first.shape());
  difference.first_text = element_text(first, worst);
  difference.second_text = element_text(second, worst);
}

std::string type_text(const Tensor& tensor) {
  return std::string(name_of(tensor.dtype())) + msconv::to_string(tensor.shape());
}

}  // namespace

std::vector<ResultDifference> differences_between(std::span<const Tensor> first, std::span<const Tensor> second,
                                                  const Judgement& judgement) {
  std::vector<ResultDifference> differences;
  for (const ResultJudgement& result : judgement.results) {
    if (result.index >= first.size() || result.index >= second.size()) continue;
    const Tensor& a = first[result.index];
    const Tensor& b = second[result.index];
    ResultDifference difference{.index = result.index, .name = result.name, .elements = b.parts().size()};
    if (a.dtype() == b.dtype() && (a.shape() == b.shape() || (a.size() == 1 && b.size() == 1))) {
      compare_elements(a.parts(), b.parts(), difference);
    } else {
      difference.differing = difference.elements;
      difference.first_text = type_text(a);
      difference.second_text = type_text(b);
    }
    if (difference.differing > 0) differences.push_back(std::move(difference));
  }
  return differences;
}

}  // namespace msverify
