// What operators need of their operands. The table in needs.cpp has a line for each; analysis.h applies it to a graph.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libverify/inputs/draw.h"
#include "libverify/inputs/interval.h"

namespace msverify {

// A value at which an operator changes its answer.
struct Landmark {
  double at = 0;
  double share = 0;       // Of the elements.
  bool is_exact = false;  // The value itself, as against values on both sides of it.

  bool operator==(const Landmark&) const = default;
};

// The share of pairs that are equal where an operator tests for that. Lesser landmarks are a luxury.
inline constexpr double kEqualShare = 0.25;

// Makes a whole input, of this type and shape.
using Generator = std::function<msconv::Tensor(msconv::DType, const msconv::Sizes&, const Stream&)>;

// What a tensor should hold.
struct Need {
  Interval bounds;
  bool nonzero = false;
  std::vector<Landmark> landmarks;

  // These two make inputs legal, so they hold in every family.
  bool is_index = false;   // Spread over the whole of `bounds`, and never outside.
  Generator generator;     // Reaches an input through operators that keep the elements' order.
  std::string_view label;  // What the generator makes, for the report.
  bool yields = false;     // The generator gives way to another reader's, which knows more.

  // Adds another reader's need. Where the two cannot both be met, this one stays.
  void merge(const Need& other);
};

// What is known of a value, and what its readers want of it.
struct ValueFacts {
  Interval range;
  Need need;
  std::optional<msconv::Tensor> contents;  // Of a constant, or an input that the user gave.
  const msconv::Node* producer = nullptr;
  bool is_atomic = false;  // A device adds it to its target.
};

// One node, as its line of the table sees it.
class Site {
 public:
  // `operands` are the node's inputs, with an overwritten input replaced by what was assigned to it.
  Site(const msconv::Graph& graph, const msconv::Node& node, std::span<const msconv::ValueId> operands,
       std::span<ValueFacts> facts, int64_t nonzero_terms)
      : graph_(graph), node_(node), operands_(operands), facts_(facts), nonzero_terms_(nonzero_terms) {}

  const msconv::Node& node() const { return node_; }
  const msconv::Attrs& attrs() const { return node_.attrs; }
  size_t count() const { return operands_.size(); }
  const msconv::TensorType& type(size_t operand) const { return graph_.type(node_.inputs[operand]); }
  msconv::Sizes sizes(size_t operand) const { return msconv::sizes_of(type(operand).shape); }
  const msconv::TensorType& result_type() const { return graph_.type(node_.outputs.front()); }
  bool are_same(size_t a, size_t b) const { return operands_[a] == operands_[b]; }
  const ValueFacts& facts(size_t operand) const { return facts_[operands_[operand]]; }
  const Interval& range(size_t operand) const { return facts(operand).range; }
  const Interval& range_of(msconv::ValueId value) const { return facts_[value].range; }

  // For an operator with `terms`: how many of them may be non-zero.
  double nonzero_terms() const { return static_cast<double>(nonzero_terms_); }

  Need wanted() const;                  // Of the results.
  void ask(size_t operand, Need need);  // Leaves out what the operand meets anyway.

 private:
  const msconv::Graph& graph_;
  const msconv::Node& node_;
  std::span<const msconv::ValueId> operands_;
  std::span<ValueFacts> facts_;
  int64_t nonzero_terms_;
};

// The sums that an operator forms.
struct Terms {
  struct Factor {
    size_t operand;
    std::vector<size_t> axes;  // Along which the terms of one sum lie.
  };
  int64_t count = 1;
  std::vector<Factor> factors;  // A zero in any of them makes a term zero.
};

struct OpNeeds {
  // How errors pass through the operator. This only decides whether inputs are tried on the reference.
  enum class Errors { Moves, Rounds, Cancels, Magnifies };
  // Which data operands must be zero for the result to be zero.
  enum class Zeros { Never, IfAny, IfAll };
  enum class Atomic { Never, IfAsked, IfOperandIs, Always };
  struct Operands {
    size_t first = 0;
    size_t last = std::numeric_limits<size_t>::max();
  };

  std::string_view ops;                      // Names, with spaces between them.
  void (*ask)(Site&) = nullptr;              // States what the operands must hold.
  Interval (*range)(const Site&) = nullptr;  // Of the results. Without it, inputs are always tried on the reference.
  Errors errors = Errors::Rounds;
  Zeros zeros = Zeros::Never;
  Operands data;  // The operands whose values make up the result, as against conditions and indices.
  Terms (*terms)(const Site&) = nullptr;
  std::vector<size_t> (*operand_axes)(const Site&) = nullptr;  // For each axis of the result, if they are reordered.
  Atomic atomic = Atomic::Never;
  bool assigns = false;  // Stores operand 1 in operand 0.
};

// An operator without a line needs nothing and promises nothing.
const OpNeeds& needs_of(const msconv::Node& node);

// Whether a device adds the result to what its target holds.
bool is_atomic(const msconv::Node& node, bool first_operand_is_atomic);

std::vector<std::string_view> ops_with_needs();

}  // namespace msverify
