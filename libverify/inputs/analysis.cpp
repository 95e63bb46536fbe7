#include "libverify/inputs/analysis.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "libconvert/tensor/narrow_float.h"
#include "libverify/inputs/value_needs.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Sizes;
using msconv::ValueId;

// A value's cover is the size of the smallest input that must be sparse for the value to be; 0 if nothing makes it so.
constexpr int64_t kZeroAlready = std::numeric_limits<int64_t>::max();
constexpr int64_t kLeastCover = 16;

// A result whose error may pass this share of its largest value is tried on the reference.
constexpr double kSafeError = 0.01;

bool is_rounded(DType dtype) { return msconv::is_float(msconv::part_type(dtype)); }

Sizes sizes_of(const msconv::Graph& graph, ValueId value) { return msconv::sizes_of(graph.type(value).shape); }

int64_t count_of(const msconv::Graph& graph, ValueId value) { return msconv::element_count(sizes_of(graph, value)); }

Interval range_of(const msconv::Tensor& constant) {
  constexpr int64_t kLargestRead = 1 << 16;  // A model's weights tell nothing that is worth reading them for.
  if (is_rounded(constant.dtype()) && constant.size() > kLargestRead) return {};
  const msconv::Tensor parts = constant.parts();
  Interval range;
  for (int64_t i = 0; i < parts.size(); ++i) {
    const Interval element = Interval::point(parts.number(i));
    if (element.is_empty()) return {};
    range = i == 0 ? element : hull(range, element);
  }
  return range;
}

// How many terms a long sum keeps. Its radius grows as n * n * epsilon, and the sum itself as the root of n.
int64_t terms_to_keep(DType accumulator, Thinning thinning) {
  if (thinning == Thinning::Few) return 4;
  if (thinning == Thinning::Exact) {
    return (int64_t{1} << (msconv::float_format(msconv::part_type(accumulator)).fraction_bits - 1)) - 1;
  }
  if (msconv::part_type(accumulator) == DType::Float64) return int64_t{1} << 26;
  if (msconv::part_type(accumulator) != DType::Float32) return 4;
  return thinning == Thinning::Usual ? 256 : 16;
}

std::vector<Sparsity::Axis> strided_axes(const Sizes& sizes, const std::vector<bool>& is_summed) {
  std::vector<Sparsity::Axis> axes;
  int64_t stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0; stride *= sizes[axis]) {
    if (is_summed[axis] && sizes[axis] > 1) axes.push_back({stride, sizes[axis]});
  }
  return axes;
}

// Which axes of this shape overlap the summed ones, which may come from another shape of the same elements.
std::vector<bool> summed_axes(const Sizes& sizes, const Sparsity& sparsity) {
  std::vector<bool> is_summed(sizes.size(), sparsity.summed.empty());
  int64_t stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0; stride *= sizes[axis]) {
    for (const Sparsity::Axis& summed : sparsity.summed) {
      if (summed.stride < stride * sizes[axis] && stride < summed.stride * summed.size) is_summed[axis] = true;
    }
  }
  return is_summed;
}

}  // namespace

bool is_thinned(int64_t terms, DType accumulator, Thinning thinning) {
  return terms > 4 * terms_to_keep(accumulator, thinning);
}

Analysis::Analysis(const msconv::Graph& graph, std::span<const std::optional<Interval>> fixed,
                   const msref::Accuracy& accuracy, Thinning thinning,
                   std::span<const std::optional<msconv::Tensor>> given)
    : graph_(graph), accuracy_(accuracy), facts_(graph.values.size()), sparsity_(graph.values.size()) {
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (!graph.values[id].constant) continue;
    facts_[id].contents = graph.values[id].constant->data;
    facts_[id].range = range_of(graph.values[id].constant->data);
  }
  for (size_t i = 0; i < given.size(); ++i) facts_[graph.inputs[i]].contents = given[i];
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const DType dtype = graph.type(graph.inputs[i]).dtype;
    facts_[graph.inputs[i]].range = fixed[i].value_or(is_rounded(dtype) ? Interval{} : limits_of(dtype));
  }
  list_steps();
  find_ranges(facts_);
  find_needs();
  thin_sums(find_covers(fixed, thinning), thinning);
}

Site Analysis::site(const Step& step, std::span<ValueFacts> facts) const {
  return {graph_, *step.node, step.operands, facts, step.nonzero_terms};
}

void Analysis::list_steps() {
  std::vector<ValueId> contents(graph_.values.size());
  std::iota(contents.begin(), contents.end(), ValueId{0});
  for (const msconv::Node& node : graph_.nodes) {
    Step& step = steps_.emplace_back(Step{&node, &needs_of(node)});
    for (const ValueId input : node.inputs) step.operands.push_back(contents[input]);
    if (step.line->assigns) contents[node.inputs[0]] = step.operands[1];
    if (step.line->terms != nullptr) step.terms = step.line->terms(site(step, facts_));
    step.nonzero_terms = step.terms.count;
    for (const ValueId output : node.outputs) {
      facts_[output].producer = &node;
      facts_[output].is_atomic = is_atomic(node, !step.operands.empty() && facts_[step.operands[0]].is_atomic);
    }
  }
  for (const msconv::Result& result : msconv::results_of(graph_)) {
    if (!result.is_fake) results_.push_back(contents[result.value]);
  }
}

void Analysis::find_ranges(std::span<ValueFacts> facts) const {
  for (const Step& step : steps_) {
    const auto is_complex = [&](ValueId value) { return msconv::is_complex(graph_.type(value).dtype); };
    const bool is_known =
        step.line->range != nullptr && std::none_of(step.operands.begin(), step.operands.end(), is_complex);
    const Interval range = is_known ? step.line->range(site(step, facts)) : Interval{};
    for (const ValueId output : step.node->outputs) facts[output].range = range.is_empty() ? Interval{} : range;
  }
}

void Analysis::find_needs() {
  for (size_t i = steps_.size(); i-- > 0;) {
    Site at = site(steps_[i], facts_);
    if (steps_[i].line->ask != nullptr) steps_[i].line->ask(at);
  }
}

std::vector<int64_t> Analysis::find_covers(std::span<const std::optional<Interval>> fixed, Thinning thinning) const {
  std::vector<int64_t> covers(facts_.size());
  for (ValueId id = 0; id < facts_.size(); ++id) {
    if (facts_[id].range.magnitude() == 0) covers[id] = kZeroAlready;
  }
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const Need& wanted = need(i);
    const bool may_be_zero = wanted.bounds.contains(0) && !wanted.nonzero && !wanted.is_index && !wanted.generator;
    if (!fixed[i] && may_be_zero) covers[graph_.inputs[i]] = count_of(graph_, graph_.inputs[i]);
  }
  for (const Step& step : steps_) {
    const OpNeeds& line = *step.line;
    if (line.zeros == OpNeeds::Zeros::Never) continue;
    int64_t cover = line.zeros == OpNeeds::Zeros::IfAll ? kZeroAlready : 0;
    for (size_t i = line.data.first; i <= line.data.last && i < step.operands.size(); ++i) {
      const int64_t operand = covers[step.operands[i]];
      cover = line.zeros == OpNeeds::Zeros::IfAll ? std::min(cover, operand) : std::max(cover, operand);
    }
    // A bias or a mean would be nearly all zeros, and hardly tested.
    const bool adds_broadcast =
        line.errors == OpNeeds::Errors::Cancels && cover < count_of(graph_, step.node->outputs.front());
    if (adds_broadcast && thinning == Thinning::Usual) continue;
    for (const ValueId output : step.node->outputs) covers[output] = std::max(covers[output], cover);
  }
  return covers;
}

void Analysis::thin_sums(const std::vector<int64_t>& covers, Thinning thinning) {
  for (size_t i = steps_.size(); i-- > 0;) {
    Step& step = steps_[i];
    thin_operands(step, covers);
    const std::vector<Terms::Factor>& factors = step.terms.factors;
    const auto factor = std::find_if(factors.begin(), factors.end(), [&](const Terms::Factor& candidate) {
      return covers[step.operands[candidate.operand]] >= kLeastCover;
    });
    if (factor == factors.end()) continue;
    const msconv::TensorType& type = graph_.type(step.node->inputs[factor->operand]);
    if (!is_rounded(type.dtype)) continue;
    const DType accumulator = accuracy_.accumulator(type.dtype);
    if (!is_thinned(step.terms.count, accumulator, thinning)) continue;
    const int64_t kept = terms_to_keep(accumulator, thinning);

    std::vector<bool> is_summed(type.shape.size());
    for (const size_t axis : factor->axes) is_summed[axis] = true;
    thin(step.operands[factor->operand],
         {step.terms.count / kept, strided_axes(msconv::sizes_of(type.shape), is_summed)});
    step.nonzero_terms = 2 * kept;  // The count varies from sum to sum.
  }
}

// Passes a result's sparsity on to the operands whose zeros bring it about.
void Analysis::thin_operands(const Step& step, const std::vector<int64_t>& covers) {
  const OpNeeds& line = *step.line;
  if (line.zeros == OpNeeds::Zeros::Never) return;
  auto first = step.operands.begin() + static_cast<ptrdiff_t>(line.data.first);
  auto last = step.operands.begin() + static_cast<ptrdiff_t>(std::min(line.data.last, step.operands.size() - 1));
  if (line.zeros == OpNeeds::Zeros::IfAny) {
    first = last = std::max_element(first, last + 1, [&](ValueId a, ValueId b) { return covers[a] < covers[b]; });
  }
  for (const ValueId result : step.node->outputs) {
    const Sparsity& sparsity = sparsity_[result];
    if (sparsity.is_dense() || covers[result] == kZeroAlready) continue;
    const std::vector<bool> in_result = summed_axes(sizes_of(graph_, result), sparsity);
    for (auto operand = first; operand <= last; ++operand) {
      if (line.operand_axes == nullptr && count_of(graph_, *operand) == count_of(graph_, result)) {
        thin(*operand, sparsity);
        continue;
      }
      const Sizes sizes = sizes_of(graph_, *operand);
      std::vector<bool> is_summed(sizes.size());
      if (line.operand_axes != nullptr) {
        const std::vector<size_t> axes = line.operand_axes(site(step, facts_));
        for (size_t i = 0; i < std::min(axes.size(), in_result.size()); ++i) is_summed[axes[i]] = in_result[i];
      } else {
        std::copy_n(in_result.rbegin(), std::min(in_result.size(), sizes.size()), is_summed.rbegin());
      }
      thin(*operand, {sparsity.period, strided_axes(sizes, is_summed)});
    }
  }
}

// Random places serve sums along any axes, so of several patterns the sparsest serves all.
void Analysis::thin(ValueId value, const Sparsity& sparsity) {
  if (sparsity.period > sparsity_[value].period) sparsity_[value] = sparsity;
}

std::vector<bool> Analysis::always_zero() const {
  std::vector<bool> zero;
  zero.reserve(results_.size());
  for (const ValueId result : results_) zero.push_back(facts_[result].range.magnitude() == 0);
  return zero;
}

// A guess at a result's error as a share of its largest value, from the same for its operands.
double Analysis::relative_error(const Step& step, std::span<const ValueFacts> facts,
                                std::span<const double> errors) const {
  const ValueId result = step.node->outputs.front();
  const DType dtype = graph_.type(result).dtype;
  const double magnitude = facts[result].range.magnitude();
  if (magnitude == 0) return 0;

  const bool cancels = step.line->errors == OpNeeds::Errors::Cancels;
  const auto terms = static_cast<double>(cancels ? std::ssize(step.operands) : step.nonzero_terms);
  double error = 0;
  bool changes_type = false;
  for (const ValueId operand : step.operands) {
    error += errors[operand] * (cancels ? facts[operand].range.magnitude() / magnitude : 1);
    changes_type = changes_type || (graph_.type(operand).dtype != dtype && graph_.type(operand).dtype != DType::Bool);
  }
  if (step.line->errors == OpNeeds::Errors::Magnifies || (changes_type && !is_rounded(dtype))) error *= 8;
  if (!is_rounded(dtype) || (step.line->errors == OpNeeds::Errors::Moves && !changes_type)) return error;

  const msconv::FloatFormat format = msconv::float_format(dtype);
  const double least = format.smallest_normal * (accuracy_.flushes_subnormals() ? 1 : format.epsilon);
  if (terms > 2) {
    error += terms * (cancels ? format : msconv::float_format(accuracy_.accumulator(dtype))).epsilon / 2;
    // The errors of the terms add up, while terms of both signs only grow as the root of their number.
    if (facts[result].range.low < 0) error *= std::sqrt(terms);
  }
  return error + format.epsilon + 8 * least / magnitude;
}

bool Analysis::is_safe(std::span<const Interval> inputs) const {
  std::vector<ValueFacts> facts = facts_;
  for (size_t i = 0; i < inputs.size(); ++i) facts[graph_.inputs[i]].range = inputs[i];
  find_ranges(facts);

  std::vector<double> errors(facts.size());
  for (const Step& step : steps_) {
    for (const ValueId operand : step.operands) {
      const ValueFacts& value = facts[operand];
      if (!value.need.generator && !value.need.bounds.contains(value.range)) return false;
    }
    for (const ValueId output : step.node->outputs) {
      if (!limits_of(graph_.type(output).dtype).contains(facts[output].range)) return false;
      errors[output] = relative_error(step, facts, errors);
    }
  }
  return std::all_of(results_.begin(), results_.end(), [&](ValueId result) {
    const bool is_hollow = facts[result].range.magnitude() == 0 && facts_[result].range.magnitude() != 0;
    return errors[result] <= kSafeError && !is_hollow;
  });
}

}  // namespace msverify
