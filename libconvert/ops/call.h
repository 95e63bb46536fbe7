#pragma once

#include <string>
#include <vector>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/graph.h"
#include "libconvert/profiles/profile.h"

namespace msconv {

// A claim that depends on symbols. The checker settles these once it has seen the whole graph.
struct OpenClaim {
  Claim claim;
  Diagnostic if_broken;
};

// What checking one node, or a whole graph, has found so far.
struct Findings {
  Diagnostics diagnostics;
  std::vector<OpenClaim> open_claims;
};

// One use of an operator, as its `infer` function sees it.
class Call {
 public:
  // `data` has, for each value of the graph, its contents if the user gave them, or null. It may be empty.
  Call(const Graph& graph, const Node& node, const Target& target, Findings& findings,
       std::span<const Tensor* const> data = {});

  const Graph& graph() const { return graph_; }
  const Node& node() const { return node_; }
  const Attrs& attrs() const { return node_.attrs; }
  const Target& target() const { return target_; }

  size_t input_count() const { return node_.inputs.size(); }
  bool has_input(size_t position) const;  // False past the last, and for an optional one that is left out.
  const TensorType& input(size_t position) const;
  const Tensor* input_data(size_t position) const;    // A constant's or a given input's contents, or null.
  const TensorType* declared(size_t position) const;  // The result type that the file states, or null.
  bool is_graph_input(size_t position) const;

  // A broken requirement is recorded and checking goes on. Returns false if it is known to be broken.
  bool require(bool holds, const Rule& rule, const std::string& message);
  bool require(const Claim& claim, const Rule& rule, const std::string& message);
  void warn(const Rule& rule, const std::string& message);
  void note(const Rule& rule, const std::string& message);
  bool has_failed() const { return has_failed_; }

  void add_result(TensorType type) { results_.push_back(std::move(type)); }
  const std::vector<TensorType>& results() const { return results_; }

  // See ops/contents.h. Null where they are not known.
  void set_contents(size_t result, std::shared_ptr<const Contents> contents);
  std::shared_ptr<const Contents> result_contents(size_t result) const;

 private:
  const Graph& graph_;
  const Node& node_;
  const Target& target_;
  Findings& findings_;
  std::span<const Tensor* const> data_;
  std::vector<TensorType> results_;
  std::vector<std::shared_ptr<const Contents>> contents_;
  bool has_failed_ = false;
};

// Checks the node's arity and its operator's rules, and leaves its result types in the call. Records a RuleError as a
// diagnostic. Returns false if the node broke a rule.
bool infer(Call& call);

}  // namespace msconv
