#include "libverify/against/differing_nodes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "libconvert/convert/translate.h"
#include "libconvert/diff/matching.h"
#include "libconvert/diff/outline.h"
#include "libconvert/support/text.h"
#include "libref/run.h"
#include "libverify/inputs/generate.h"
#include "libverify/judge/diagnosis.h"
#include "libverify/nodes/pieces.h"

namespace msverify {
namespace {

using namespace msconv;

Graph lowered(const LoadedGraph& loaded) {
  const Dialect primitives{.holds = [](const Call& call) { return find_op(call.node().op)->is_primitive; }};
  return translate(loaded, primitives, loaded.target);
}

// The largest difference, over the largest value of `a`.
double relative_difference(const Tensor& a, const Tensor& b) {
  const Tensor ours = a.parts();
  const Tensor theirs = b.parts();
  if (ours.size() != theirs.size()) return std::numeric_limits<double>::infinity();
  double largest = 0;
  double difference = 0;
  for (int64_t i = 0; i < ours.size(); ++i) {
    const double x = ours.number(i);
    const double y = theirs.number(i);
    if (std::isfinite(x)) largest = std::max(largest, std::abs(x));
    if (x == y || (std::isnan(x) && std::isnan(y))) continue;
    difference = std::isnan(x - y) ? std::numeric_limits<double>::infinity() : std::max(difference, std::abs(x - y));
  }
  return difference == 0 ? 0 : difference / largest;
}

class PairCheck {
 public:
  PairCheck(const Graph& source, const Graph& converted, const NodePair& pair)
      : source_(source),
        converted_(converted),
        pair_(pair),
        theirs_(source.nodes[pair.older]),
        ours_(converted.nodes[pair.newer]) {
    if (canonical_op(theirs_) != canonical_op(ours_))
      changes_.push_back(fmt::format("it computes {} in place of {}", ours_.op, theirs_.op));
    note_attributes();
    for (const ValuePair& operand : pair.operands) note_operand(operand);
  }

  const std::vector<std::string>& changes() const { return changes_; }
  bool changes_weight_alone() const { return weights_ > 0 && weights_ == changes_.size(); }

  bool computes_otherwise(double share) const {
    if (changes_.empty() || !takes_same_operands_ || is_assignment(ours_)) return false;
    const Graph theirs = graph_of(source_, {{pair_.older}, their_inputs_, theirs_.outputs});
    const Graph ours = graph_of(converted_, {{pair_.newer}, our_inputs_, ours_.outputs});
    const std::vector<Tensor> inputs = complete_inputs(theirs, {}, {.family = "normal"}, {}).tensors;
    return relative_difference(msref::run_midpoints(theirs, inputs)[0], msref::run_midpoints(ours, inputs)[0]) > share;
  }

 private:
  void note_attributes() {
    const std::map<std::string, std::string> theirs = canonical_attrs(theirs_);
    std::map<std::string, std::string> ours = canonical_attrs(ours_);
    for (const auto& [name, value] : theirs) ours.try_emplace(name, "not set");
    for (const auto& [name, value] : ours) {
      const std::string was = theirs.contains(name) ? theirs.at(name) : "not set";
      if (value != was) changes_.push_back(fmt::format("{} is {} in place of {}", name, value, was));
    }
  }

  void note_operand(const ValuePair& operand) {
    if (!operand.older || !operand.newer) {
      const Value& lone = operand.older ? source_.values[*operand.older] : converted_.values[*operand.newer];
      changes_.push_back(fmt::format("it {} the operand '{}'", operand.older ? "lacks" : "adds", lone.name));
      takes_same_operands_ = takes_same_operands_ && lone.constant;
      return;
    }
    const Value& theirs = source_.values[*operand.older];
    const Value& ours = converted_.values[*operand.newer];
    if (theirs.constant && ours.constant) {
      if (!operand.is_same) note_constant(theirs.constant->data, ours.constant->data, ours.name);
      return;
    }
    takes_same_operands_ = takes_same_operands_ && !theirs.constant && !ours.constant &&
                           theirs.type.dtype == ours.type.dtype && theirs.type.shape == ours.type.shape;
    if (!their_known_.insert(*operand.older).second) {
      takes_same_operands_ = takes_same_operands_ && our_known_.contains(*operand.newer);
      return;
    }
    our_known_.insert(*operand.newer);
    their_inputs_.push_back(*operand.older);
    our_inputs_.push_back(*operand.newer);
  }

  void note_constant(const Tensor& theirs, const Tensor& ours, const std::string& name) {
    const double difference = relative_difference(theirs, ours);
    if (difference == 0) return;
    if (theirs.size() != ours.size()) {
      changes_.push_back(fmt::format("the weight '{}' is {} in place of {}", name, to_string(ours.shape()),
                                     to_string(theirs.shape())));
    } else if (ours.parts().size() == 1) {
      changes_.push_back(fmt::format("a constant is {:.7g} in place of {:.7g}", ours.number(0), theirs.number(0)));
    } else {
      changes_.push_back(fmt::format("the weight '{}' differs by up to {:.2g} of its largest value", name, difference));
      weights_ += theirs.shape() == ours.shape() ? 1 : 0;
    }
  }

  const Graph& source_;
  const Graph& converted_;
  const NodePair& pair_;
  const Node& theirs_;
  const Node& ours_;
  std::vector<ValueId> their_inputs_;
  std::vector<ValueId> our_inputs_;
  std::set<ValueId> their_known_;  // The same two, for looking up.
  std::set<ValueId> our_known_;
  std::vector<std::string> changes_;
  size_t weights_ = 0;
  bool takes_same_operands_ = true;
};

bool computes_any(const Graph& graph, const std::vector<size_t>& nodes) {
  return std::any_of(nodes.begin(), nodes.end(), [&](size_t node) { return graph.nodes[node].op != "Reshape"; });
}

}  // namespace

DifferingNodes find_differing_nodes(const LoadedGraph& source, const LoadedGraph& converted, double share) {
  Graph theirs;
  Graph ours;
  try {
    theirs = lowered(source);
    ours = lowered(converted);
  } catch (const InvalidGraph&) {
    return {};  // Some steps depend on the data, so the results alone are compared.
  }
  Matching matching = match_graphs(theirs, ours);
  std::sort(matching.pairs.begin(), matching.pairs.end(),
            [](const NodePair& a, const NodePair& b) { return a.newer < b.newer; });
  const bool has_same_steps = !computes_any(theirs, matching.only_older) && !computes_any(ours, matching.only_newer);

  DifferingNodes found;
  std::set<std::string> named;
  for (const NodePair& pair : matching.pairs) {
    const PairCheck check(theirs, ours, pair);
    NodeRef node = node_ref(ours, pair.newer);
    if (named.contains(node.name) || !check.computes_otherwise(share)) continue;
    named.insert(node.name);
    found.has_plain_weight_change |= has_same_steps && check.changes_weight_alone();
    found.nodes.push_back({std::move(node), fmt::format("{}, against {} of the source", listed(check.changes(), 3),
                                                        node_ref(theirs, pair.older).name)});
  }
  return found;
}

}  // namespace msverify
