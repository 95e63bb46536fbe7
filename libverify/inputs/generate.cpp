#include "libverify/inputs/generate.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <compare>
#include <iterator>
#include <limits>

#include "libconvert/ops/algorithms.h"
#include "libconvert/support/error.h"
#include "libverify/inputs/analysis.h"
#include "libverify/inputs/fitted_families.h"
#include "libverify/inputs/model_inputs.h"
#include "libverify/inputs/recipe.h"
#include "libverify/inputs/whole_numbers.h"
#include "libverify/judge/judge.h"

namespace msverify {
namespace {

using msconv::Graph;
using msconv::Tensor;
using enum Family::Form;

struct Candidate {
  Family family;
  Thinning thinning = Thinning::Usual;
  bool has_thresholds = false;  // Ties for an equality are kept in any case.
  bool is_redraw = false;       // It only cures bad luck, which large tensors do not have.
};

constexpr Family kNormal{"normal", Normal, {-4, 4}, {-9, 9}};

// In the order of trial.
constexpr std::array kCandidates = {
    Candidate{kNormal, Thinning::Usual, true},
    Candidate{kNormal, Thinning::Usual, true, true},
    Candidate{{"uniform from 0.1 to 0.9", Uniform, {0.1, 0.9}, {1, 3}}},
    Candidate{{"normal with deviation 0.25", Normal, {-1, 1}, {-2, 2}}, Thinning::Strong},
    Candidate{{"uniform from 1 to 4", Uniform, {1, 4}, {1, 9}}, Thinning::Strong},
    Candidate{{"normal with deviation 16", Normal, {-64, 64}, {-99, 99}}},
    Candidate{{"uniform from 0.01 to 0.1", Uniform, {0.01, 0.1}, {0, 1}}, Thinning::Strong},
    Candidate{{"normal with deviation 1000", Normal, {-4000, 4000}, {-99, 99}}},
};

// Up to this many elements in all values, trying inputs on the reference takes milliseconds.
constexpr double kSmallGraph = 1 << 20;
// A large graph may well be zero on all inputs, so only this many tries go to results that are merely zero.
constexpr int kTriesForHollowResults = 2;
constexpr int64_t kSparseFamilyPeriod = 4;
constexpr int64_t kNanPeriod = 37;  // A prime, so that the NaNs of one row do not lie under those of the last.

// What is wrong with a set of inputs, the worst kind first. Less is better.
struct Flaws {
  int undecided = 0;  // Results.
  double unusable_share = 0;
  int hollow = 0;

  auto operator<=>(const Flaws&) const = default;
};

Flaws flaws_of(const std::vector<Sharpness>& results, const std::vector<bool>& always_zero) {
  Flaws flaws;
  for (size_t i = 0; i < results.size(); ++i) {
    const Sharpness& result = results[i];
    if (result.elements == 0) continue;
    const double not_finite = static_cast<double>(result.not_finite) / static_cast<double>(result.elements);
    if (result.blind_share() > kMaxBlindShare) ++flaws.undecided;
    if (result.blind_share() > kMaxBlindShare / 2) flaws.unusable_share += result.blind_share();
    flaws.unusable_share += not_finite;
    if (result.zeros == result.elements && !always_zero[i]) ++flaws.hollow;
  }
  return flaws;
}

bool is_small(const Graph& graph) {
  double elements = 0;
  for (const msconv::Value& value : graph.values) {
    if (value.has_type && msconv::is_static(value.type.shape)) {
      elements += static_cast<double>(msconv::element_count(value.type.shape).size());
    }
  }
  return elements <= kSmallGraph;
}

size_t input_named(const Graph& graph, const std::string& name) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (graph.values[graph.inputs[i]].name == name) return i;
  }
  std::string names;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (name == fmt::format("in{}", i)) return i;
    names += fmt::format("{}{}", i == 0 ? "" : ", ", graph.values[graph.inputs[i]].name);
  }
  throw msconv::Error(fmt::format("{}: a range is given for '{}', but {}", graph.path, name,
                                  names.empty() ? "there are no inputs" : "the inputs are " + names));
}

// Holds the inputs that the user has fixed, and makes the others.
class Maker {
 public:
  Maker(const Graph& graph, std::span<const std::optional<Tensor>> given, const InputOptions& options,
        const msref::Numerics& numerics)
      : graph_(graph),
        analysed_(msconv::with_first_algorithms(graph)),
        numerics_(numerics),
        seed_(options.seed),
        given_(given),
        fixed_(graph.inputs.size()) {
    inputs_.tensors.resize(graph.inputs.size());
    inputs_.recipes.resize(graph.inputs.size());
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i]) continue;
      inputs_.tensors[i] = *given[i];
      fixed_[i] = Interval{};
    }
    for (const auto& [name, range] : options.ranges) {
      const size_t i = input_named(graph, name);
      if (fixed_[i]) {
        throw msconv::Error(
            fmt::format("{}: input '{}' has a range, but its values are given already", graph.path, name));
      }
      const Recipe recipe = ranged_recipe({range.low, range.high}, graph.values[graph.inputs[i]]);
      make(i, recipe, 0);
      fixed_[i] = recipe.range;
    }
    for (size_t i = 0; i < fixed_.size(); ++i) {
      if (fixed_[i]) continue;
      if (const auto mask = graph.is_model() ? mask_recipe(graph.values[graph.inputs[i]]) : std::nullopt) {
        make(i, *mask, 0);
        fixed_[i] = mask->range;
      } else {
        free_.push_back(i);
      }
    }
  }

  bool is_complete() const { return free_.empty(); }
  Inputs take() { return std::move(inputs_); }

  void make_family(const Family& family) {
    const Analysis analysis(analysed_, fixed_, numerics_.accuracy, Thinning::Usual, given_);
    // Inputs of one size share a pattern, so that their products are not all zeros.
    std::map<int64_t, Sparsity> by_size;
    for (const size_t i : free_) {
      Sparsity& shared = by_size.try_emplace(size(i), Sparsity{kSparseFamilyPeriod}).first->second;
      if (analysis.sparsity(i).period >= shared.period) shared = analysis.sparsity(i);
    }
    for (const size_t i : free_) {
      make(i, plain_recipe(family, type(i), analysis.need(i), family.is_sparse ? by_size[size(i)] : Sparsity{}), 0);
    }
  }

  // Inputs that no long sum reads are those of the first candidate.
  void make_for_long_sums(std::string_view family) {
    const std::vector<LongSum> sums = long_sums_of(analysed_, numerics_.accuracy);
    const std::vector<bool> is_summed = inputs_under(analysed_, sums);
    const int largest = largest_whole_number(analysed_, sums, numerics_.accuracy);
    const Analysis few(analysed_, fixed_, numerics_.accuracy, Thinning::Few, given_);
    const Analysis exact(analysed_, fixed_, numerics_.accuracy, Thinning::Exact, given_);
    for (const size_t i : free_) {
      const Need& need = few.need(i);
      std::optional<Recipe> recipe;
      if (is_summed[i] && family != kFewTermsFamily) {
        const bool is_balanced = family == kBalancedFamily;
        recipe = whole_recipe(is_balanced ? 1 : -largest, largest, type(i), need, exact.sparsity(i));
        const bool may_mirror = recipe && need.bounds.contains(Interval::within(2 * largest));
        if (is_balanced && may_mirror && !few.sparsity(i).is_dense())
          recipe = balanced(*recipe, few.sparsity(i).summed);
      }
      if (!recipe)
        recipe = fitted_recipe(kNormal, type(i), need, family == kFewTermsFamily ? few.sparsity(i) : Sparsity{});
      make(i, *recipe, 0);
    }
  }

  // A lone number would make every result NaN, so it gets one only where there is nothing larger.
  void add_nans() {
    std::vector<size_t> chosen;
    const Analysis analysis = analyse(0);
    std::copy_if(free_.begin(), free_.end(), std::back_inserter(chosen), [&](size_t i) {
      return is_float(type(i).dtype) && size(i) > 0 && !analysis.need(i).generator && !analysis.need(i).is_index;
    });
    if (std::any_of(chosen.begin(), chosen.end(), [&](size_t i) { return size(i) > 1; })) {
      std::erase_if(chosen, [&](size_t i) { return size(i) == 1; });
    } else if (!chosen.empty()) {
      chosen = {chosen[seed_ % chosen.size()]};
    }
    for (const size_t i : chosen) {
      const auto first = static_cast<int64_t>((seed_ + 11 * i) % static_cast<uint64_t>(std::min(size(i), kNanPeriod)));
      for (int64_t at = first; at < size(i); at += kNanPeriod) {
        inputs_.tensors[i].set_number(at, std::numeric_limits<double>::quiet_NaN());
      }
      inputs_.recipes[i] += ", some NaN";
    }
  }

  bool make_again(const std::function<bool(std::span<const Tensor>)>& was_chosen) {
    for (size_t attempt = 0; attempt < kCandidates.size(); ++attempt) {
      make_candidate(analyse(attempt), attempt);
      if (was_chosen(inputs_.tensors)) return true;
    }
    return false;
  }

  void make_best() {
    const bool small = is_small(graph_);
    size_t best = 0;
    size_t made = 0;
    std::optional<Flaws> best_flaws;
    int tries = 0;
    for (size_t attempt = 0; attempt < kCandidates.size(); ++attempt) {
      if (kCandidates[attempt].is_redraw && !small) continue;
      const Analysis analysis = analyse(attempt);
      const std::vector<Interval> ranges = make_candidate(analysis, attempt);
      made = attempt;
      if (attempt == 0 && !small && (graph_.is_model() || analysis.is_safe(ranges))) return;

      std::vector<Sharpness> results = assess(graph_, inputs_.tensors, numerics_);
      // No inputs keep the radii narrow through a deep model, which is judged node by node for that reason.
      for (size_t i = 0; graph_.is_model() && i < results.size(); ++i) results[i].blind = 0;
      const Flaws flaws = flaws_of(results, analysis.always_zero());
      if (!best_flaws || flaws < *best_flaws) {
        best = attempt;
        best_flaws = flaws;
      }
      const bool may_stay_hollow = ++tries >= kTriesForHollowResults && !small;
      if (best_flaws->unusable_share == 0 && (best_flaws->hollow == 0 || may_stay_hollow)) break;
    }
    if (made != best) make_candidate(analyse(best), best);
  }

 private:
  const msconv::TensorType& type(size_t input) const { return graph_.type(graph_.inputs[input]); }
  int64_t size(size_t input) const { return msconv::element_count(type(input).shape).size(); }

  Analysis analyse(size_t attempt) const {
    return {analysed_, fixed_, numerics_.accuracy, kCandidates[attempt].thinning, given_};
  }

  void make(size_t input, const Recipe& recipe, uint64_t attempt) {
    inputs_.tensors[input] = {};  // Two candidates at once may not fit in memory.
    inputs_.tensors[input] = recipe.make(type(input), {seed_, input, attempt});
    inputs_.recipes[input] = recipe.text;
  }

  // Returns the range of every input.
  std::vector<Interval> make_candidate(const Analysis& analysis, size_t attempt) {
    const Candidate& candidate = kCandidates[attempt];
    std::vector<Interval> ranges(fixed_.size());
    for (size_t i = 0; i < fixed_.size(); ++i) {
      if (fixed_[i]) {
        ranges[i] = *fixed_[i];
        continue;
      }
      Need need = analysis.need(i);
      if (!candidate.has_thresholds) {
        std::erase_if(need.landmarks, [](const Landmark& landmark) { return landmark.share < kEqualShare; });
      }
      const Recipe recipe = fitted_recipe(candidate.family, type(i), need, analysis.sparsity(i));
      make(i, recipe, attempt);
      ranges[i] = recipe.range;
    }
    return ranges;
  }

  const Graph& graph_;
  Graph analysed_;
  const msref::Numerics& numerics_;
  uint64_t seed_;
  std::span<const std::optional<Tensor>> given_;
  std::vector<std::optional<Interval>> fixed_;
  std::vector<size_t> free_;
  Inputs inputs_;
};

}  // namespace

std::vector<std::string_view> input_families() {
  std::vector<std::string_view> names;
  for (const Family& family : families()) names.push_back(family.name);
  return names;
}

Inputs complete_inputs(const Graph& graph, std::span<const std::optional<Tensor>> given, const InputOptions& options,
                       const msref::Numerics& numerics) {
  const bool is_for_long_sums =
      std::find(kLongSumFamilies.begin(), kLongSumFamilies.end(), options.family) != kLongSumFamilies.end();
  const Family* family = options.family.empty() || is_for_long_sums || options.family == kNanFamily
                             ? nullptr
                             : &family_named(options.family);
  Maker maker(graph, given, options, numerics);
  if (maker.is_complete()) return maker.take();
  if (is_for_long_sums) {
    maker.make_for_long_sums(options.family);
  } else if (family != nullptr) {
    maker.make_family(*family);
  } else if (!options.was_chosen || !maker.make_again(options.was_chosen)) {
    maker.make_best();
  }
  if (options.family == kNanFamily) maker.add_nans();
  return maker.take();
}

}  // namespace msverify
