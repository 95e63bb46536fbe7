// Replaces values by zeros, ones and numbers of few digits.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "libverify/reduce/search.h"

namespace msverify::reducing {
namespace {

using msconv::Tensor;
using msconv::ValueId;

constexpr int64_t kMostParts = 16;  // In which a tensor is set to zero.

template <typename Holder>
auto& data_in(Holder& specimen, ValueId id) {
  const std::vector<ValueId>& inputs = specimen.loaded.graph.inputs;
  const auto position = static_cast<size_t>(std::find(inputs.begin(), inputs.end(), id) - inputs.begin());
  return position < inputs.size() ? specimen.inputs[position] : specimen.loaded.graph.values[id].constant->data;
}

// An input or a weight.
class Simplifier {
 public:
  Simplifier(Search& search, ValueId id) : search_(search), id_(id) {}

  bool fill(double number) {
    return try_change([&](Tensor& data) {
      for (int64_t i = 0; i < data.size(); ++i) data.set_number(i, number);
    });
  }

  void zero_parts() {
    const int64_t size = data_in(search_.best(), id_).parts().size();
    for (int64_t parts = 2; parts < 2 * size && parts <= kMostParts; parts *= 2) {
      for (int64_t part = 0; part < parts; ++part) {
        try_change([&](Tensor& data) {
          for (int64_t i = size * part / parts; i < size * (part + 1) / parts; ++i) data.set_number(i, 0);
        });
      }
    }
  }

  void shorten() {
    if (map([](double x) { return std::nearbyint(x); })) return;
    for (const int digits : {1, 2, 3}) {
      if (map([&](double x) { return std::strtod(fmt::format("{:.{}g}", x, digits).c_str(), nullptr); })) return;
    }
  }

 private:
  bool map(const std::function<double(double)>& simpler) {
    return try_change([&](Tensor& data) {
      for (int64_t i = 0; i < data.size(); ++i) {
        if (std::isfinite(data.number(i))) data.set_number(i, simpler(data.number(i)));
      }
    });
  }

  // Returns whether the data is now as `change` leaves it.
  bool try_change(const std::function<void(Tensor&)>& change) {
    if (search_.is_spent()) return false;
    Specimen candidate = search_.best();
    Tensor& data = data_in(candidate, id_);
    Tensor changed = Tensor::uninitialised(data.dtype(), data.shape());
    std::memcpy(changed.mutable_data(), data.data(), data.byte_size());
    Tensor parts = changed.parts();
    change(parts);
    if (std::memcmp(changed.data(), data.data(), data.byte_size()) == 0) return true;
    data = std::move(changed);
    return search_.accepts(std::move(candidate), Stage::Values);
  }

  Search& search_;
  ValueId id_;
};

}  // namespace

void simplify_values(Search& search) {
  const msconv::Graph graph = search.best().loaded.graph;
  const bool has_indices = search.best().has_indices();
  std::vector<ValueId> leaves = graph.inputs;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const msconv::Value& value = graph.values[id];
    if (value.constant && value.constant->written.is_null() && is_float(value.type.dtype)) leaves.push_back(id);
  }
  std::vector<ValueId> varied;
  for (const ValueId id : leaves) {
    if (element_count(graph.type(id).shape) == 0) continue;
    Simplifier leaf(search, id);
    const bool may_be_index = has_indices && is_integer(graph.type(id).dtype);
    if (!leaf.fill(0) && (may_be_index || !leaf.fill(1))) varied.push_back(id);
  }
  for (const ValueId id : varied) {
    Simplifier leaf(search, id);
    leaf.zero_parts();
    if (is_float(part_type(graph.type(id).dtype))) leaf.shorten();
  }
}

}  // namespace msverify::reducing
