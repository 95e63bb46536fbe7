#include "libverify/inputs/whole_numbers.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "libconvert/tensor/narrow_float.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Tensor;

double whole_numbers_held_by(DType dtype) { return 2 / msconv::float_format(dtype).epsilon; }

void copy_negated(Tensor& tensor, int64_t from, int64_t to, int64_t count) {
  static_assert(std::endian::native == std::endian::little);
  const auto size = static_cast<int64_t>(size_of(tensor.dtype()));
  std::byte* copy = tensor.mutable_data() + to * size;
  std::memcpy(copy, tensor.data() + from * size, static_cast<size_t>(count * size));
  for (int64_t i = 1; i <= count; ++i) copy[i * size - 1] ^= std::byte{0x80};
}

void mirror(Tensor& tensor, Sparsity::Axis axis) {
  const auto [stride, size] = axis;
  if (size < 2) return;
  for (int64_t first = 0; first + stride * size <= tensor.size(); first += stride * size) {
    const int64_t last = first + (size - 1) * stride;
    for (int64_t i = 0; i < size / 2; ++i) copy_negated(tensor, first + i * stride, last - i * stride, stride);
    // The middle term has no partner, so the last makes up for it too.
    for (int64_t i = 0; size % 2 == 1 && i < stride; ++i) {
      tensor.set_number(last + i, tensor.number(last + i) - tensor.number(first + size / 2 * stride + i));
    }
  }
}

}  // namespace

std::vector<bool> inputs_under(const msconv::Graph& graph, std::span<const LongSum> sums) {
  std::vector<bool> is_under(graph.values.size());
  for (const LongSum& sum : sums) is_under[graph.nodes[sum.node].outputs.front()] = true;
  for (size_t position = graph.nodes.size(); position-- > 0;) {
    const msconv::Node& node = graph.nodes[position];
    const bool is_needed =
        std::any_of(node.outputs.begin(), node.outputs.end(), [&](msconv::ValueId id) { return is_under[id]; }) ||
        (is_assignment(node) && is_under[node.inputs.front()]);
    for (const msconv::ValueId id : node.inputs) is_under[id] = is_under[id] || is_needed;
  }
  std::vector<bool> inputs;
  inputs.reserve(graph.inputs.size());
  for (const msconv::ValueId id : graph.inputs) inputs.push_back(is_under[id]);
  return inputs;
}

int largest_whole_number(const msconv::Graph& graph, std::span<const LongSum> sums, const msref::Accuracy& accuracy) {
  constexpr double kHeadroom = 64;
  double most_terms = kInfinity;
  for (const msconv::Value& value : graph.values) {
    if (!is_float(value.type.dtype)) continue;
    // A sum of both signs grows as the root of its length, but some order adds all its positive terms first.
    const double held = whole_numbers_held_by(value.type.dtype);
    most_terms = std::min({most_terms, held * held / 4, whole_numbers_held_by(accuracy.accumulator(value.type.dtype))});
  }
  const auto is_too_long = [&](const LongSum& sum) { return static_cast<double>(sum.terms) * kHeadroom > most_terms; };
  return std::any_of(sums.begin(), sums.end(), is_too_long) ? 1 : 3;
}

std::optional<Recipe> whole_recipe(int lowest, int highest, const msconv::TensorType& type, const Need& need,
                                   const Sparsity& sparsity) {
  if (!is_float(type.dtype) || need.generator || need.is_index) return std::nullopt;
  Recipe recipe{.sparsity = sparsity};
  for (int number = lowest; number <= highest; ++number) {
    const auto value = static_cast<double>(number);
    if (number != 0 && need.bounds.contains(value)) recipe.distribution.push_back({Piece::Form::Flat, value, value});
  }
  if (recipe.distribution.empty()) return std::nullopt;
  recipe.range = {recipe.distribution.front().from, recipe.distribution.back().from};
  recipe.text = fmt::format("whole numbers from {} to {}", recipe.range.low, recipe.range.high);
  if (recipe.range.contains(0)) recipe.text += ", not zero";
  note_sparsity(recipe);
  return recipe;
}

Recipe balanced(Recipe positive, const std::vector<Sparsity::Axis>& summed) {
  Recipe recipe{.range = Interval::within(2 * positive.range.high), .text = positive.text + ", then their negatives"};
  recipe.generator = [positive = std::move(positive), summed](DType dtype, const msconv::Sizes& shape,
                                                              const Stream& stream) {
    Tensor tensor = draw(dtype, shape, positive.distribution, stream, positive.sparsity);
    mirror(tensor, summed.empty() ? Sparsity::Axis{1, tensor.size()} : summed.back());
    return tensor;
  };
  return recipe;
}

}  // namespace msverify
