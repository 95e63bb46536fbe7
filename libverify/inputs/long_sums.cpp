#include "libverify/inputs/long_sums.h"

#include <algorithm>
#include <map>
#include <string>

#include "libverify/inputs/analysis.h"

namespace msverify {
namespace {

// From here on, the radius of a sum is over 16 ULP even if its terms do not cancel.
constexpr int64_t kMostTermsOfShortSum = 32;

}  // namespace

std::vector<LongSum> long_sums_of(const msconv::Graph& graph, const msref::Accuracy& accuracy) {
  std::vector<ValueFacts> facts;
  std::vector<LongSum> sums;
  std::map<std::string_view, int> sums_by_origin;
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    const msconv::Node& node = graph.nodes[position];
    const OpNeeds& line = needs_of(node);
    if (line.terms == nullptr) continue;
    facts.resize(graph.values.size());
    const Terms terms = line.terms(Site(graph, node, node.inputs, facts, 1));
    if (terms.factors.empty()) continue;
    const msconv::DType dtype = graph.type(node.inputs[terms.factors.front().operand]).dtype;
    if (!is_float(dtype)) continue;
    ++sums_by_origin[node.origin];
    // A 16-bit result is rounded more coarsely than any short sum.
    const bool hides = size_of(graph.type(node.outputs.front()).dtype) > 2 && terms.count > kMostTermsOfShortSum;
    if (hides || is_thinned(terms.count, accuracy.accumulator(dtype), Thinning::Usual)) {
      sums.push_back({position, terms.count});
    }
  }
  // A runner that computes a norm whole may update its statistics as it goes, which is not exact on whole numbers.
  if (graph.is_single_op || graph.is_model()) {
    std::erase_if(sums, [&](const LongSum& sum) {
      const std::string& origin = graph.nodes[sum.node].origin;
      return !origin.empty() && sums_by_origin[origin] > 1;
    });
  }
  return sums;
}

}  // namespace msverify
