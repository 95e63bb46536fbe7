#include "libverify/precision/forecast.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "libconvert/tensor/narrow_float.h"
#include "libref/ball/ball.h"
#include "libverify/nodes/judge_nodes.h"
#include "libverify/precision/hazards.h"
#include "libverify/precision/measures.h"

namespace msverify::precision {
namespace {

using msconv::DType;
using msconv::Graph;
using msconv::Tensor;
using msconv::ValueId;

constexpr double kDefaultUlps = 20;

std::vector<GraphPiece> single_nodes(const Graph& graph) {
  std::vector<bool> is_present(graph.values.size());
  for (const ValueId id : graph.inputs) is_present[id] = true;
  for (const msconv::Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) is_present[id] = !graph.values[id].is_absent;
  }
  return cut_into_pieces(graph, is_present);
}

// The values of one way to run the graph, each held until its last reader has run.
class Flow {
 public:
  Flow(const Graph& graph, const std::vector<GraphPiece>& pieces, const Tensors& inputs)
      : graph_(graph), held_(graph.values.size()), readers_left_(graph.values.size()) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      held_[graph.inputs[i]] = inputs[i].reshaped(sizes_of(graph.type(graph.inputs[i]).shape));
      ++readers_left_[graph.inputs[i]];
    }
    for (const GraphPiece& piece : pieces) {
      for (const ValueId id : piece.inputs) ++readers_left_[id];
    }
    for (const ValueId id : graph.outputs) ++readers_left_[id];
  }

  bool is_broken() const { return is_broken_; }  // Some node could not run.
  const Tensor& at(ValueId id) const { return held_[id]; }

  Tensors inputs_of(const GraphPiece& piece) const {
    Tensors inputs;
    inputs.reserve(piece.inputs.size());
    for (const ValueId id : piece.inputs) inputs.push_back(held_[id]);
    return inputs;
  }

  void advance(const GraphPiece& piece, const Graph& steps, const std::optional<Tensors>& results) {
    is_broken_ = !results;
    if (is_broken_) return;
    size_t next = 0;
    for (const ValueId id : piece.outputs) keep(id, (*results)[next++]);
    const std::vector<msconv::Result> listed = results_of(steps);
    for (size_t i = 0; i < piece.inputs.size() && next < listed.size(); ++i) {
      if (listed[next].value == steps.inputs[i]) keep(piece.inputs[i], (*results)[next++]);
    }
    for (const ValueId id : piece.inputs) {
      if (--readers_left_[id] == 0) held_[id] = Tensor();
    }
  }

 private:
  // An exact result is held in float32 even where the graph declares less, so that its readers see no overflow.
  void keep(ValueId id, const Tensor& tensor) {
    if (readers_left_[id] == 0) return;
    const bool is_too_wide = tensor.dtype() == DType::Float64 && graph_.type(id).dtype != DType::Float64;
    held_[id] = is_too_wide ? converted(tensor, DType::Float32) : tensor;
  }

  const Graph& graph_;
  Tensors held_;
  std::vector<size_t> readers_left_;
  bool is_broken_ = false;
};

class Forecaster {
 public:
  Forecaster(const PreparedCase& prepared, Forecast& forecast)
      : prepared_(prepared),
        forecast_(forecast),
        whole_(prepared.job().whole()),
        pieces_(single_nodes(whole_.graph)),
        narrowing_{forecast.narrow, forecast.tolerance, forecast.saturates,
                   prepared.numerics.accuracy.flushes_subnormals()},
        producers_(whole_.graph.values.size()),
        uses_(whole_.graph.values.size()) {}

  void run() {
    Flow exact = new_flow();
    Flow narrowed = new_flow();
    for (size_t i = 0; i < pieces_.size(); ++i) examine(i, exact, narrowed);
    keep_sources_of_large_values();
    keep_sources_of_small_values();
    keep_readers_of_guards();

    const std::optional<Flow> kept =
        forecast_.flagged().empty() ? std::nullopt : std::optional(run_with_flagged_kept());
    for (const msconv::Result& result : results_of(prepared_.loaded.graph)) {
      if (result.is_fake || whole_.graph.values[result.value].constant) continue;
      const auto error_in = [&](const Flow& flow) {
        return flow.is_broken() ? msref::kInfinity : scaled_error(exact.at(result.value), flow.at(result.value));
      };
      forecast_.outputs.push_back(
          {whole_.graph.values[result.value].name, error_in(narrowed), error_in(kept ? *kept : narrowed)});
    }
  }

 private:
  Flow new_flow() const { return {whole_.graph, pieces_, prepared_.inputs}; }

  void examine(size_t position, Flow& exact, Flow& narrowed) {
    const GraphPiece& piece = pieces_[position];
    const Tensors inputs = exact.inputs_of(piece);
    const NarrowedNode node(whole_, piece, inputs, narrowing_.type, prepared_.numerics);
    const Tensors results = node.exact(inputs);
    NodeForecast& found = forecast_.nodes.emplace_back(examine_node(node, inputs, results, narrowing_));
    found.node = file_node(whole_.graph, piece.nodes.back());
    for (size_t i = 0; i < piece.outputs.size(); ++i) {
      producers_[piece.outputs[i]] = position;
      uses_[piece.outputs[i]] = range_use(results[i], narrowing_.type);
    }
    note_first_nan(piece, found);
    exact.advance(piece, node.steps(), results);
    if (narrowed.is_broken()) return;

    const std::optional<Tensors> drifted = node.narrowed(narrowed.inputs_of(piece));
    // Only the first node at which the narrowed graph breaks down says anything.
    if (!has_broken_down_ && node.error(results, drifted) == msref::kInfinity) {
      has_broken_down_ = true;
      if (forecast_.flagged().empty()) {
        found.hazards.push_back({.place = Place::Operand,
                                 .message = "on exact operands it is right, but what the nodes before it lose makes "
                                            "it give NaN or infinity, or read an illegal index"});
      }
    }
    narrowed.advance(piece, node.steps(), drifted);
  }

  void note_first_nan(const GraphPiece& piece, NodeForecast& found) {
    const auto has_nan = [&](ValueId id) { return uses_[id].nans > 0; };
    if (has_noted_nan_ || std::none_of(piece.outputs.begin(), piece.outputs.end(), has_nan)) return;
    has_noted_nan_ = true;
    found.hazards.push_back({.kind = Kind::NotCompared,
                             .message = "its exact result holds NaN; such elements are not compared, here or later",
                             .is_flag = false});
  }

  // What passed for a mask was none if the graph returns it, or if a reader suffers from its overflow.
  void keep_sources_of_large_values() {
    std::vector<bool> is_needed(uses_.size());
    for (const msconv::Result& result : results_of(prepared_.loaded.graph)) is_needed[result.value] = !result.is_fake;
    for (size_t position = pieces_.size(); position-- > 0;) {
      const GraphPiece& piece = pieces_[position];
      NodeForecast& node = forecast_.nodes[position];
      const auto is_lost = [&](ValueId id) { return is_needed[id] && uses_[id].overflowing > 0; };
      if (node.is_narrowed && !node.is_flagged() && std::any_of(piece.outputs.begin(), piece.outputs.end(), is_lost)) {
        for (Hazard& hazard : node.hazards) hazard.is_flag = hazard.kind == Kind::Overflow;
        node.error = narrowing_.saturates ? 1 : msref::kInfinity;
      }
      if (!node.is_flagged()) continue;
      for (const ValueId id : piece.inputs) is_needed[id] = true;
    }
  }

  // A node in float32 cannot get back the small values that its operand has already lost. Nearly every large tensor
  // has some subnormal elements, so beyond the first node only those that become zero count.
  void keep_sources_of_small_values() {
    const auto is_starved = [](const Hazard& hazard) {
      return hazard.place == Place::Operand && hazard.kind != Kind::Overflow;
    };
    std::vector<bool> is_source(pieces_.size());
    for (size_t position = pieces_.size(); position-- > 0;) {
      const NodeForecast& reader = forecast_.nodes[position];
      const bool is_first = std::any_of(reader.hazards.begin(), reader.hazards.end(), is_starved);
      if (!is_first && !is_source[position]) continue;
      for (const ValueId id : pieces_[position].inputs) {
        if (!producers_[id] || (is_first ? uses_[id].subnormal : uses_[id].vanishing) == 0) continue;
        is_source[*producers_[id]] = true;
        NodeForecast& source = forecast_.nodes[*producers_[id]];
        if (source.is_flagged() || !source.is_narrowed) continue;
        source.hazards.push_back({Kind::Underflow, Place::Result, uses_[id].smallest,
                                  fmt::format("its result goes down to {:.3g}, below the normal range of {}, and '{}' "
                                              "needs such values",
                                              uses_[id].smallest, name_of(narrowing_.type), reader.node.name)});
      }
    }
  }

  // An epsilon that is added in float32 is lost again if the next node narrows the sum.
  void keep_readers_of_guards() {
    const auto is_guard = [](const Hazard& hazard) {
      return hazard.kind == Kind::Underflow && hazard.place == Place::Weight;
    };
    std::vector<bool> is_guarded(uses_.size());
    for (size_t position = 0; position < pieces_.size(); ++position) {
      const GraphPiece& piece = pieces_[position];
      NodeForecast& node = forecast_.nodes[position];
      const auto read =
          std::find_if(piece.inputs.begin(), piece.inputs.end(), [&](ValueId id) { return is_guarded[id]; });
      const bool reads_one = read != piece.inputs.end();
      if (!reads_one && std::none_of(node.hazards.begin(), node.hazards.end(), is_guard)) continue;
      for (const ValueId id : piece.outputs) is_guarded[id] = uses_[id].vanishing > 0;
      if (!reads_one || node.is_flagged() || !node.is_narrowed) continue;
      node.hazards.push_back(
          {Kind::Underflow, Place::Operand, uses_[*read].smallest,
           fmt::format("the operand '{}' is kept from 0 by as little as {:.3g}, which becomes 0 in {}",
                       whole_.graph.values[*read].name, uses_[*read].smallest, name_of(narrowing_.type))});
    }
  }

  Flow run_with_flagged_kept() const {
    Flow flow = new_flow();
    for (size_t i = 0; i < pieces_.size() && !flow.is_broken(); ++i) {
      const Tensors inputs = flow.inputs_of(pieces_[i]);
      try {
        const NarrowedNode node(whole_, pieces_[i], inputs, narrowing_.type, prepared_.numerics);
        flow.advance(pieces_[i], node.steps(),
                     forecast_.nodes[i].is_flagged() ? node.exact(inputs) : node.narrowed(inputs));
      } catch (const msconv::InvalidGraph&) {  // Rounding has changed a size or an index.
        flow.advance(pieces_[i], {}, std::nullopt);
      }
    }
    return flow;
  }

  const PreparedCase& prepared_;
  Forecast& forecast_;
  msconv::LoadedGraph whole_;
  std::vector<GraphPiece> pieces_;
  Narrowing narrowing_;
  std::vector<std::optional<size_t>> producers_;  // By value, the position of its piece.
  std::vector<RangeUse> uses_;
  bool has_broken_down_ = false;
  bool has_noted_nan_ = false;
};

}  // namespace

bool NodeForecast::is_flagged() const {
  return std::any_of(hazards.begin(), hazards.end(), [](const Hazard& hazard) { return hazard.is_flag; });
}

std::vector<const NodeForecast*> Forecast::flagged() const {
  std::vector<const NodeForecast*> found;
  for (const NodeForecast& node : nodes) {
    if (node.is_flagged()) found.push_back(&node);
  }
  return found;
}

Forecast forecast_precision(const std::string& path, const CaseOptions& case_options, const ForecastOptions& options) {
  Forecast forecast{.narrow = options.narrow};
  forecast.tolerance = options.tolerance.value_or(kDefaultUlps * msconv::float_format(options.narrow).epsilon);
  const PreparedCase prepared = prepare_case(path, nullptr, case_options, forecast.setting);
  const msconv::Profile& chip = *prepared.loaded.target.chip;
  if (options.narrow == DType::BFloat16 && !chip.traits.flag("has_bfloat16", true)) {
    throw msconv::Error(
        fmt::format("{}: {} has no bfloat16; give --dtype float16 or another --target", path, chip.name));
  }
  forecast.saturates = prepared.numerics.saturates_float16 && options.narrow == DType::Float16;
  Forecaster(prepared, forecast).run();
  return forecast;
}

}  // namespace msverify::precision
