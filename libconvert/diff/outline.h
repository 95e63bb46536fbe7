// A graph without its names and its order. Equal things get equal numbers, in one graph and across two.
#pragma once

#include <cstddef>
#include <limits>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "libconvert/ir/graph.h"

namespace msconv {

inline constexpr size_t kNoNode = std::numeric_limits<size_t>::max();

// The operator's own name for an alias.
std::string_view canonical_op(const Node& node);

// The attributes that carry meaning, each spelled in one way.
std::map<std::string, std::string> canonical_attrs(const Node& node);

// As to_string(), but with "?" for a size that is not static, and one spelling for a scalar.
std::string canonical_type(const TensorType& type);

class Numbering {
 public:
  size_t of_text(std::string text);
  size_t of(const std::vector<size_t>& numbers);
  size_t of_constant(const Value& constant);  // By type and bytes.

 private:
  size_t next_ = 0;
  std::unordered_map<std::string, size_t> texts_;
  std::unordered_map<std::string, size_t> lists_;
  std::unordered_multimap<size_t, std::pair<const Value*, size_t>> constants_;  // By hash.
};

struct Outline {
  // Where an operand's contents come from.
  struct Source {
    ValueId value = 0;
    size_t node = kNoNode;  // For an overwritten input, the assignment.
    size_t port = 0;
    size_t number = 0;  // Of the node, the input's position or the constant.
    bool is_constant = false;
  };

  struct Step {
    size_t op = 0;
    size_t local = 0;     // The operator, its attributes and its constants.
    size_t skeleton = 0;  // The operators and wiring from the inputs up to here.
    size_t number = 0;    // Everything from the inputs up to here.
    bool commutes = false;
    std::vector<Source> operands;
  };

  // The graph's nodes may be in any order. Throws Error if they form a cycle.
  Outline(const Graph& graph, Numbering& numbering);

  std::vector<size_t> order;  // Each node comes after those that it reads.
  std::vector<Step> steps;    // By node.
  std::vector<Source> outputs;
};

}  // namespace msconv
