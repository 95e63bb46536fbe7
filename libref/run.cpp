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

std::vector<Tensor> run(const msconv::Graph& graph, std::span<const Tensor> inputs, const Numerics& numerics,
                        Mode mode) {
  const Evaluation evaluation(graph, inputs, numerics, mode);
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

}  // namespace

std::vector<Tensor> run_reference(const msconv::Graph& graph, std::span<const Tensor> inputs,
                                  const Numerics& numerics) {
  return run(graph, inputs, numerics, Mode::Reference);
}

std::vector<Tensor> run_emulation(const msconv::Graph& graph, std::span<const Tensor> inputs,
                                  const Numerics& numerics) {
  return run(graph, inputs, numerics, Mode::Emulation);
}

}  // namespace msref
