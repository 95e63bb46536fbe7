#include "libverify/versions/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "libverify/inputs/generate.h"
#include "libverify/versions/contrast.h"

namespace msverify::versions {
namespace {

using msconv::Graph;
using msconv::Tensor;

constexpr double kBudget = 1 << 24;      // The cost of all draws together: a few seconds.
constexpr double kStepsPerElement = 16;  // An intermediate stays in the cache, so it costs less than a stored element.

// Small tensors are drawn several times, until a family has given about this many elements.
constexpr int64_t kElementsPerFamily = 256;
constexpr int64_t kMostRounds = 16;
constexpr int64_t kSpecialRounds = 8;  // For each ordinary one, since a change may need a certain pair of rare values.
constexpr std::string_view kSpecial = "special";

constexpr double kTiny = 1e-12;  // As small as the guards and epsilons that formulas add.
constexpr size_t kMostScaledAlone = 16;
constexpr double kPlainToSee = 0.01;

struct Draw {
  std::string_view family;  // Empty: fitted to the graph.
  double scale = 1;
  std::optional<size_t> scaled_input;  // Else all.
  uint64_t round = 0;
};

// The draws that do not depend on the graph come first, so that their places mean the same for every graph.
std::vector<Draw> plan_draws(const Graph& graph) {
  std::vector<Draw> draws{{}};
  for (const std::string_view family : input_families()) draws.push_back({family});
  const std::vector<Draw> unscaled = draws;
  for (const double scale : {1e-4, 1e-8, kTiny, 1e4}) {
    for (const std::string_view family : {"positive", "normal"}) draws.push_back({family, scale});
  }
  int64_t largest = 1;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const msconv::TensorType& type = graph.type(graph.inputs[i]);
    largest = std::max(largest, element_count(type.shape).size());
    if (graph.inputs.size() > 1 && i < kMostScaledAlone && is_float(type.dtype))
      draws.push_back({"positive", kTiny, i});
  }
  const int64_t rounds = std::clamp<int64_t>(kElementsPerFamily / largest, 1, kMostRounds);
  for (Draw draw : unscaled) {
    const int64_t count =
        draw.family == kSpecial && largest < kElementsPerFamily * kSpecialRounds ? rounds * kSpecialRounds : rounds;
    for (draw.round = 1; draw.round < static_cast<uint64_t>(count); ++draw.round) draws.push_back(draw);
  }
  return draws;
}

// fp64 has no room above its own extremes, so those of float32 stand in for them.
double within_float32(double x) {
  if (!std::isfinite(x) || x == 0) return x;
  using Limits = std::numeric_limits<float>;
  return std::copysign(std::clamp<double>(std::abs(x), Limits::denorm_min(), Limits::max()), x);
}

void rescale(Tensor& tensor, double scale) {
  if (!is_float(part_type(tensor.dtype())) || (scale == 1 && part_type(tensor.dtype()) != msconv::DType::Float64))
    return;
  Tensor parts = tensor.parts();
  for (int64_t i = 0; i < parts.size(); ++i) parts.set_number(i, within_float32(parts.number(i) * scale));
}

std::string recipe_of(const Draw& draw, const Graph& graph) {
  std::string text = draw.family.empty() ? "fitted to the graph" : fmt::format("of the family {}", draw.family);
  if (draw.scale == 1) return text;
  const std::string which = draw.scaled_input ? "'" + graph.values[graph.inputs[*draw.scaled_input]].name + "'" : "all";
  return fmt::format("{}, {} times {}", text, which, draw.scale);
}

// Ordinary inputs make the better witness, then those that a replay shows, then the larger difference.
auto merit(const Witness& witness) {
  return std::tuple(witness.has_finite_inputs, witness.shows_in_declared_types, std::min(witness.size, kPlainToSee));
}

class Searcher {
 public:
  Searcher(const Graph& before, const Graph& after, const SearchOptions& options)
      : graph_(before), options_(options), contrast_(before, after), kept_(options.given.begin(), options.given.end()) {
    for (std::optional<Tensor>& input : kept_) {
      if (input && is_float(part_type(input->dtype()))) input.reset();
    }
  }

  Search run(double cost) && {
    if (!options_.given.empty()) {
      try_inputs(complete_inputs(graph_, options_.given, {.seed = options_.seed}, numerics_).tensors, true);
      if (search_.witness) {
        search_.witness->recipe = "as given";
        search_.witness->is_given = std::all_of(options_.given.begin(), options_.given.end(),
                                                [](const auto& input) { return input.has_value(); });
        return std::move(search_);
      }
    }
    const std::vector<Draw> draws = plan_draws(graph_);
    std::vector<size_t> order;
    if (options_.first_draw && *options_.first_draw < draws.size()) order.push_back(*options_.first_draw);
    for (size_t i = 0; i < draws.size(); ++i) {
      if (i != options_.first_draw) order.push_back(i);
    }
    for (const size_t i : order) {
      if (static_cast<double>(search_.draws + 1) * cost > kBudget) {
        search_.doubt =
            fmt::format("its tensors are so large that only {} of {} draws were tried", search_.draws, draws.size());
        return std::move(search_);
      }
      try_draw(draws[i], i);
      const bool is_plain = search_.witness && merit(*search_.witness) == std::tuple(true, true, kPlainToSee);
      if (is_plain || (search_.witness && cost > kSmallCost)) return std::move(search_);
    }
    search_.is_complete = true;
    if (is_sharp_.empty() || std::find(is_sharp_.begin(), is_sharp_.end(), false) != is_sharp_.end()) {
      search_.doubt = "on no inputs were most elements of each result finite and known well enough to compare";
    }
    return std::move(search_);
  }

 private:
  void try_draw(const Draw& draw, size_t place) {
    const InputOptions how{.seed = options_.seed + draw.round, .family = std::string(draw.family)};
    std::vector<Tensor> inputs = complete_inputs(graph_, kept_, how, numerics_).tensors;
    for (size_t i = 0; i < inputs.size(); ++i) rescale(inputs[i], draw.scaled_input.value_or(i) == i ? draw.scale : 1);
    try {
      if (!try_inputs(std::move(inputs), draw.scale == 1)) return;
    } catch (const msconv::InvalidGraph&) {
      return;  // These values break a rule on data.
    }
    search_.witness->draw = place;
    search_.witness->recipe = recipe_of(draw, graph_);
  }

  // Returns whether they are the best witness so far.
  bool try_inputs(std::vector<Tensor> inputs, bool is_of_usual_size) {
    Trial trial = contrast_.run(inputs);
    ++search_.draws;
    search_.strays_on_non_finite |= trial.strays_on_non_finite;
    is_sharp_.resize(trial.is_sharp.size());
    for (size_t i = 0; i < is_sharp_.size() && is_of_usual_size; ++i) is_sharp_[i] = is_sharp_[i] || trial.is_sharp[i];
    if (!trial.witness) return false;
    trial.witness->shows_in_declared_types = contrast_.shows_in_declared_types(inputs, *trial.witness);
    if (search_.witness && merit(*trial.witness) <= merit(*search_.witness)) return false;
    search_.witness = std::move(trial.witness);
    search_.witness->inputs = std::move(inputs);
    return true;
  }

  const Graph& graph_;
  const SearchOptions& options_;
  Contrast contrast_;
  msref::Numerics numerics_;
  std::vector<std::optional<Tensor>> kept_;
  std::vector<bool> is_sharp_;  // By result, on any draw.
  Search search_;
};

}  // namespace

double cost_of(const Graph& graph) {
  const auto elements = [&](msconv::ValueId id) {
    return static_cast<double>(element_count(graph.type(id).shape).size());
  };
  double cost = 0;
  for (const msconv::ValueId id : graph.inputs) cost += elements(id);
  for (const msconv::Result& result : results_of(graph)) cost += elements(result.value);
  for (msconv::ValueId id = 0; id < graph.values.size(); ++id) {
    cost += graph.values[id].constant ? elements(id) : elements(id) / kStepsPerElement;
  }
  return cost;
}

Search search_for_witness(const Graph& before, const Graph& after, const SearchOptions& options) {
  try {
    const double cost = cost_of(before);
    if (cost > kBudget && options.given.empty()) return {.doubt = "its tensors are too large to search"};
    return Searcher(before, after, options).run(cost);
  } catch (const msconv::Error& error) {
    return {.doubt = error.what()};
  }
}

}  // namespace msverify::versions
