#include "libref/run.h"

#include <algorithm>
#include <deque>

#include "libref/evaluation.h"
#include "libref/exec/storage.h"

namespace msref {
namespace {

using msconv::Tensor;

class TensorWriter final : public Sink {
 public:
  TensorWriter(const Tensor& tensor, bool saturates) : parts_(tensor.parts()), saturates_(saturates) {}

  void take(size_t /*task*/, int64_t position, const Tile& tile) override {
    if (!saturates_ || !tile.has_special) return store(tile, parts_, position);
    const double largest = msconv::float_format(parts_.dtype()).largest;
    TileBuffer clamped;
    for (size_t i = 0; i < tile.size; ++i) {
      clamped.mid[i] = std::isfinite(tile.mid[i]) ? std::clamp(tile.mid[i], -largest, largest) : tile.mid[i];
    }
    store({clamped.mid, clamped.radius, tile.size}, parts_, position);
  }

 private:
  Tensor parts_;
  bool saturates_;
};

// Stores the results in the types that `graph` declares.
std::vector<Tensor> stored_results(const Evaluation& evaluation, const msconv::Graph& graph, const Numerics& numerics) {
  std::vector<Tensor> tensors;
  std::deque<TensorWriter> writers;
  std::vector<Output> outputs;
  for (const msconv::Result& result : msconv::results_of(graph)) {
    const msconv::TensorType& type = graph.type(result.value);
    tensors.push_back(Tensor::uninitialised(type.dtype, sizes_of(type.shape)));
    writers.emplace_back(tensors.back(), numerics.saturates_float16 && type.dtype == DType::Float16);
    outputs.push_back({evaluation.results()[outputs.size()].expr, &writers.back()});
  }
  evaluation.run(outputs);
  return tensors;
}

// With every float a float64, emulation rounds nothing that the reference's midpoints keep, and it has no radii.
msconv::Graph widened(msconv::Graph graph) {
  for (msconv::Value& value : graph.values) {
    if (is_float(value.type.dtype)) value.type.dtype = DType::Float64;
    if (is_complex(value.type.dtype)) value.type.dtype = DType::Complex128;
  }
  return graph;
}

const Numerics& plain_numerics() {
  static const Numerics numerics;
  return numerics;
}

bool may_saturate(const msconv::Graph& graph, const Numerics& numerics) {
  const auto is_float16 = [](const msconv::Value& value) { return value.type.dtype == DType::Float16; };
  return numerics.saturates_float16 && std::any_of(graph.values.begin(), graph.values.end(), is_float16);
}

}  // namespace

std::vector<Tensor> run_reference(const msconv::Graph& graph, std::span<const Tensor> inputs,
                                  const Numerics& numerics) {
  if (graph.is_model() && !may_saturate(graph, numerics)) {
    return stored_results(Evaluation(widened(graph), inputs, plain_numerics(), Mode::Emulation), graph, numerics);
  }
  return stored_results(Evaluation(graph, inputs, numerics, Mode::Reference), graph, numerics);
}

std::vector<Tensor> run_midpoints(const msconv::Graph& graph, std::span<const Tensor> inputs) {
  const msconv::Graph wide = widened(graph);
  return stored_results(Evaluation(wide, inputs, plain_numerics(), Mode::Emulation), wide, plain_numerics());
}

std::vector<Tensor> run_emulation(const msconv::Graph& graph, std::span<const Tensor> inputs,
                                  const Numerics& numerics) {
  return stored_results(Evaluation(graph, inputs, numerics, Mode::Emulation), graph, numerics);
}

}  // namespace msref
