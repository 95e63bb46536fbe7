#include "libverify/nodes/judge_nodes.h"

#include <gtest/gtest.h>

#include <map>

namespace msverify {
namespace {

using msconv::DType;
using msconv::Tensor;
using msconv::ValueId;
using Nodes = std::vector<size_t>;

// A graph of scalars whose only input is 3, with the values that a runner showed.
class Shown : public ValueSource {
 public:
  Shown() {
    whole.graph.inputs = {whole.graph.add_value({"x", {DType::Float32, {1}}})};
    values[0] = 3;
  }

  ValueId add(const std::string& op, const std::vector<ValueId>& inputs, std::optional<double> shown) {
    const std::string name = op + std::to_string(whole.graph.nodes.size());
    const ValueId result = whole.graph.add_value({name, {DType::Float32, {1}}});
    whole.graph.nodes.push_back({.op = op, .name = name, .inputs = inputs, .outputs = {result}});
    whole.graph.outputs = {result};
    if (shown) values[result] = *shown;
    return result;
  }

  bool has(ValueId value) const override { return values.contains(value); }

  Tensor load(ValueId value) override {
    if (value == damaged) throw msconv::Error("the file is damaged");
    return Tensor::from_doubles(DType::Float32, {1}, {&values.at(value), 1});
  }

  NodeJudgement judged() { return judge_nodes(whole, *this, {}); }

  msconv::LoadedGraph whole{.target = {&msconv::find_release(""), &msconv::find_chip("")}};
  std::map<ValueId, double> values;
  std::optional<ValueId> damaged;
};

std::vector<Verdict> verdicts_of(const NodeJudgement& nodes) {
  std::vector<Verdict> verdicts;
  verdicts.reserve(nodes.pieces.size());
  for (const PieceJudgement& piece : nodes.pieces) verdicts.push_back(piece.verdict());
  return verdicts;
}

TEST(JudgeNodes, BlamesTheWrongNodeAndNoLaterOne) {
  Shown run;
  const ValueId wrong = run.add("Add", {run.add("Mul", {0, 0}, 9), 0}, 13);
  run.add("ReLU", {run.add("Mul", {wrong, 0}, 39)}, 39);
  const NodeJudgement nodes = run.judged();
  EXPECT_EQ(verdicts_of(nodes), (std::vector{Verdict::Pass, Verdict::Fail, Verdict::Pass, Verdict::Pass}));
  EXPECT_EQ(nodes.pieces[1].judgement.results.at(0).worst.value_or(WorstElement{}).expected, 12);
  const Judgement all = joined(run.whole.graph, nodes);
  EXPECT_EQ(all.verdict, Verdict::Fail);
  EXPECT_EQ(all.results.back().index, 0);
}

TEST(JudgeNodes, JoinsNodesWhoseResultsAreMissing) {
  Shown run;
  const ValueId fused = run.add("Mul", {0, 0}, std::nullopt);
  const ValueId sum = run.add("Add", {fused, 0}, 12);
  run.add("Neg", {run.add("Sub", {sum, fused}, 3)}, std::nullopt);
  const NodeJudgement nodes = run.judged();
  ASSERT_EQ(verdicts_of(nodes), (std::vector{Verdict::Pass, Verdict::Pass}));
  EXPECT_EQ(nodes.pieces[0].piece.nodes, (Nodes{0, 1}));
  EXPECT_EQ(nodes.pieces[1].piece.nodes, (Nodes{0, 2}));
  EXPECT_EQ(nodes.unseen_nodes, Nodes{3});
}

TEST(JudgeNodes, NeverPassesWhatItCouldNotLoad) {
  Shown run;
  run.damaged = run.add("Neg", {run.add("Neg", {0}, -3)}, 3);
  run.add("Neg", {run.add("Neg", {*run.damaged}, -3)}, 3);
  run.values.erase(0);
  const NodeJudgement nodes = run.judged();
  ASSERT_EQ(verdicts_of(nodes), (std::vector{Verdict::Error, Verdict::Error, Verdict::Error, Verdict::Pass}));
  EXPECT_EQ(nodes.pieces[0].not_judged, "its input x is missing");
  EXPECT_EQ(nodes.pieces[2].not_judged, "the file is damaged");
  EXPECT_EQ(joined(run.whole.graph, nodes).verdict, Verdict::Error);
}

TEST(JudgeNodes, RepeatsALongMissingChainOnlySoOften) {
  constexpr size_t kLinks = 300;
  Shown run;
  ValueId link = 0;
  for (size_t i = 0; i < kLinks; ++i) {
    link = run.add("Neg", {link}, std::nullopt);
    run.add("Abs", {link}, 3);
  }
  const NodeJudgement nodes = run.judged();
  size_t held = 0;
  for (const PieceJudgement& piece : nodes.pieces) held += piece.piece.nodes.size();
  EXPECT_LT(held, kLinks * kLinks / 4);
  const Judgement all = joined(run.whole.graph, nodes);
  EXPECT_EQ(all.verdict, Verdict::Pass);
  EXPECT_EQ(all.results.size(), kLinks);
}

}  // namespace
}  // namespace msverify
