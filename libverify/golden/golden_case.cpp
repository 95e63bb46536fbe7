#include "libverify/golden/golden_case.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include "libconvert/support/open_file.h"
#include "libref/evaluation.h"
#include "libref/exec/storage.h"
#include "libverify/judge/diagnosis.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Tensor;

class BallWriter final : public msref::Sink {
 public:
  explicit BallWriter(StoredBalls& balls)
      : midpoint_(balls.midpoint.mutable_data<double>()), radius_(balls.radius.mutable_data<double>()) {}

  void take(size_t /*task*/, int64_t position, const msref::Tile& tile) override {
    std::memcpy(midpoint_ + position, tile.mid, tile.size * sizeof(double));
    std::memcpy(radius_ + position, tile.radius, tile.size * sizeof(double));
  }

 private:
  double* midpoint_;
  double* radius_;
};

}  // namespace

std::string GoldenTensor::type_text() const { return std::string(name_of(dtype)) + msconv::to_string(shape); }

msref::Numerics GoldenCase::numerics() const {
  return msref::Numerics::of(msconv::find_chip(judged_chip), msref::Accuracy::load(accuracy_text));
}

std::string GoldenCase::source() const {
  if (runner.empty()) return "the reference";
  if (is_emulated) return runner + " (emulation, not a device)";
  return runner_software.empty() ? runner : fmt::format("{} ({})", runner, runner_software);
}

Tensor GoldenCase::values_of(const GoldenResult& result) const {
  if (result.from_runner) return *result.from_runner;
  Tensor values = Tensor::uninitialised(result.dtype, result.shape);
  Tensor real_values = values.parts();
  const bool saturates = result.dtype == DType::Float16 && numerics().saturates_float16;
  const double largest = msconv::float_format(result.dtype).largest;
  msref::TileBuffer clamped;
  for_each_tile(result, [&](int64_t position, const msref::Tile& tile) {
    if (!saturates) return msref::store(tile, real_values, position);
    std::transform(tile.mid, tile.mid + tile.size, clamped.mid,
                   [&](double mid) { return std::isfinite(mid) ? std::clamp(mid, -largest, largest) : mid; });
    msref::store({clamped.mid, clamped.radius, tile.size}, real_values, position);
  });
  return values;
}

Tensor map_bytes(const std::string& path) {
  const msconv::OpenFile file(path);
  if (file.size() == 0) return Tensor::zeros(DType::UInt8, {0});
  std::shared_ptr<void> mapped = file.map();
  void* data = mapped.get();
  return {DType::UInt8, {static_cast<int64_t>(file.size())}, data, std::move(mapped)};
}

std::vector<GoldenResult> compute_reference(const PreparedCase& prepared) {
  const msconv::Graph& graph = prepared.loaded.graph;
  const msref::Evaluation evaluation(graph, prepared.inputs, prepared.numerics, msref::Mode::Reference);
  const std::vector<msconv::Result> declared = msconv::results_of(graph);
  std::vector<GoldenResult> results;
  std::deque<BallWriter> writers;
  std::vector<msref::Output> outputs;
  for (size_t index = 0; index < declared.size(); ++index) {
    if (declared[index].is_fake) continue;
    const msconv::Value& value = graph.values[declared[index].value];
    const msref::Evaluation::Contents& contents = evaluation.results()[index];
    GoldenResult& result = results.emplace_back(
        GoldenResult{{value.name, value.type.dtype, msconv::sizes_of(value.type.shape)},
                     index,
                     contents.producer ? node_ref(graph, *contents.producer) : NodeRef{value.name, "Input"}});
    result.reference = {Tensor::uninitialised(result.midpoint_type(), result.parts_shape()),
                        Tensor::uninitialised(DType::Float64, result.parts_shape())};
    outputs.push_back({contents.expr, &writers.emplace_back(result.reference)});
  }
  if (results.empty()) throw msconv::Error(graph.path + ": the graph has no result to judge");
  evaluation.run(outputs);
  return results;
}

void for_each_tile(const GoldenResult& result, const std::function<void(int64_t, const msref::Tile&)>& take) {
  const auto& [midpoint, radius] = result.reference;
  msref::TileBuffer buffer;  // Vector loops read past a tile's end.
  for (int64_t position = 0; position < radius.size(); position += msref::kTileSize) {
    const auto size = static_cast<size_t>(std::min<int64_t>(msref::kTileSize, radius.size() - position));
    std::memcpy(buffer.mid, midpoint.data<double>() + position, size * sizeof(double));
    std::memcpy(buffer.radius, radius.data<double>() + position, size * sizeof(double));
    take(position, msref::tile_of(buffer.balls(), size, part_type(result.dtype)));
  }
}

}  // namespace msverify
