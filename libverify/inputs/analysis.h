// What a graph needs of its inputs, found in a few passes over its nodes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libref/ball/accuracy.h"
#include "libverify/inputs/draw.h"
#include "libverify/inputs/needs.h"

namespace msverify {

// How hard long sums are thinned.
enum class Thinning {
  Usual,   // To about 256 terms in float32.
  Strong,  // To about 16, and operands that are broadcast and then added are thinned too.
  Few,     // The same, to about 4.
  Exact,   // Only as far as the accumulator needs to add ones exactly.
};

// Whether a sum of this many terms is made sparse.
bool is_thinned(int64_t terms, msconv::DType accumulator, Thinning thinning);

class Analysis {
 public:
  // `fixed` has, for each input that is not ours to choose, what is known of its values.
  Analysis(const msconv::Graph& graph, std::span<const std::optional<Interval>> fixed, const msref::Accuracy& accuracy,
           Thinning thinning, std::span<const std::optional<msconv::Tensor>> given = {});

  const Need& need(size_t input) const { return facts_[graph_.inputs[input]].need; }
  const Sparsity& sparsity(size_t input) const { return sparsity_[graph_.inputs[input]]; }

  // For each result that is not fake, whether all finite inputs make it zero.
  std::vector<bool> always_zero() const;

  // Whether inputs in these ranges plainly give finite results with narrow radii. False means not known.
  bool is_safe(std::span<const Interval> inputs) const;

 private:
  struct Step {
    const msconv::Node* node;
    const OpNeeds* line;
    std::vector<msconv::ValueId> operands;
    Terms terms;
    int64_t nonzero_terms = 1;
  };

  Site site(const Step& step, std::span<ValueFacts> facts) const;
  void list_steps();
  void find_ranges(std::span<ValueFacts> facts) const;
  void find_needs();
  std::vector<int64_t> find_covers(std::span<const std::optional<Interval>> fixed, Thinning thinning) const;
  void thin_sums(const std::vector<int64_t>& covers, Thinning thinning);
  void thin_operands(const Step& step, const std::vector<int64_t>& covers);
  void thin(msconv::ValueId value, const Sparsity& sparsity);
  double relative_error(const Step& step, std::span<const ValueFacts> facts, std::span<const double> errors) const;

  const msconv::Graph& graph_;
  const msref::Accuracy& accuracy_;
  std::vector<Step> steps_;
  std::vector<msconv::ValueId> results_;  // Those that are not fake.
  std::vector<ValueFacts> facts_;
  std::vector<Sparsity> sparsity_;
};

}  // namespace msverify
