// What the command line cannot show of the pass. scripts/tests/test_expand.py tests the expansions themselves.
#include "libconvert/expand/expand.h"

#include <gtest/gtest.h>

#include <set>

#include "libconvert/load.h"
#include "libconvert/ops/op.h"

namespace msconv {
namespace {

// Each operator reads the result of the one before.
LoadedGraph chain(const std::vector<std::string>& ops, std::string_view layout = kDefaultLayout) {
  LoadedGraph loaded;
  Graph& graph = loaded.graph;
  const TensorType type{DType::Float32, {2, 3}, std::string(layout)};
  ValueId last = graph.add_value({.name = "x", .type = type});
  graph.inputs = {last};
  for (const std::string& op : ops) {
    const std::string name = "t" + std::to_string(graph.nodes.size());
    const ValueId result = graph.add_value({.name = name, .type = type});
    graph.nodes.push_back({.op = op, .name = name, .inputs = {last}, .outputs = {result}});
    last = result;
  }
  graph.outputs = {last};
  check(loaded);
  EXPECT_FALSE(has_errors(loaded.diagnostics));
  return loaded;
}

bool expand(LoadedGraph& loaded, ExpandMode mode) {
  return expand(loaded.graph, loaded.target, mode, loaded.diagnostics);
}

TEST(Expand, StepsRememberTheFilesNodeEvenFromANestedComposite) {
  LoadedGraph loaded = chain({"Neg", "SiLU"});
  ASSERT_TRUE(expand(loaded, ExpandMode::ForRunning));
  const std::vector<Node>& nodes = loaded.graph.nodes;
  ASSERT_EQ(nodes.size(), 6U);
  EXPECT_EQ(nodes[0].origin, "");
  for (size_t i = 1; i < nodes.size(); ++i) {
    EXPECT_EQ(nodes[i].origin, "t1");
    EXPECT_TRUE(find_op(nodes[i].op)->is_primitive) << nodes[i].op;
  }
  EXPECT_EQ(nodes.back().name, "t1");
  EXPECT_EQ(nodes.back().outputs, loaded.graph.outputs);
}

TEST(Expand, ADeclineLeavesTheGraphAsItWasAndRunningIgnoresIt) {
  LoadedGraph loaded = chain({"GeLU", "Identity"}, "NCHW");
  EXPECT_FALSE(expand(loaded, ExpandMode::AsRelease));
  EXPECT_EQ(loaded.graph.nodes.size(), 2U);
  EXPECT_EQ(loaded.graph.values.size(), 3U);
  ASSERT_EQ(loaded.diagnostics.size(), 1U);
  EXPECT_EQ(loaded.diagnostics[0].node, "t1");
  EXPECT_TRUE(expand(loaded, ExpandMode::ForRunning));
}

TEST(Expand, ALongChainGetsDistinctNames) {
  LoadedGraph loaded = chain(std::vector<std::string>(500, "Softsign"));
  ASSERT_TRUE(expand(loaded, ExpandMode::AsRelease));
  EXPECT_EQ(loaded.graph.nodes.size(), 1500U);
  std::set<std::string> names;
  for (const Value& value : loaded.graph.values) names.insert(value.name);
  EXPECT_EQ(names.size(), loaded.graph.values.size());
}

}  // namespace
}  // namespace msconv
