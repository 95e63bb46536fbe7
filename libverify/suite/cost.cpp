#include "libverify/suite/cost.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "libconvert/ops/op.h"

namespace msverify {
namespace {

using msconv::Graph;
using msconv::Node;
using msconv::Sizes;

constexpr double kNodeCost = 30'000;
constexpr double kInputElementCost = 4;    // It is drawn or read.
constexpr double kResultElementCost = 4;   // It is judged.
constexpr double kStoredElementCost = 40;  // Its midpoint and radius are inflated.
constexpr double kProductsPerStep = 16;
constexpr double kHighestCost = 0x1p40;  // So that a suite's sum cannot overflow.

double elements_of(const Sizes& sizes, size_t last_axes_left_out = 0) {
  double elements = 1;
  for (size_t i = 0; i + last_axes_left_out < sizes.size(); ++i) elements *= static_cast<double>(sizes[i]);
  return elements;
}

Sizes sizes_of(const Graph& graph, msconv::ValueId id) { return msconv::sizes_of(graph.type(id).shape); }
double elements_of(const Graph& graph, msconv::ValueId id) { return elements_of(sizes_of(graph, id)); }

// The sizes of the three matrices multiply to the square of the count, however they are transposed or tiled.
double matrix_products(const Graph& graph, const Node& node) {
  const Sizes result = sizes_of(graph, node.outputs[0]);
  const double batch = elements_of(result, graph.type(node.outputs[0]).is_tiled() ? 4 : 2);
  return std::sqrt(elements_of(graph, node.inputs[0]) * elements_of(graph, node.inputs[1]) * elements_of(result) /
                   std::max(batch, 1.0));
}

double filter_size(const Graph& graph, const Node& node) {
  const Sizes weights = sizes_of(graph, node.inputs[1]);
  return elements_of(weights) / static_cast<double>(std::max<int64_t>(weights.at(0), 1));
}

double gathered_products(const Graph& graph, const Node& node) {
  return elements_of(graph, node.outputs[0]) * filter_size(graph, node);
}

double scattered_products(const Graph& graph, const Node& node) {
  return elements_of(graph, node.inputs[0]) * filter_size(graph, node);
}

// The primitives whose work outgrows their tensors, and how many products each adds up.
constexpr std::array<std::pair<std::string_view, double (*)(const Graph&, const Node&)>, 5> kProducts{{
    {"MatMul", matrix_products},
    {"BatchMatMul", matrix_products},
    {"Conv", gathered_products},
    {"Conv2D", gathered_products},
    {"ConvTranspose", scattered_products},
}};

double cost_of(const Graph& graph, const Node& node) {
  double largest = 0;
  for (const auto* ids : {&node.inputs, &node.outputs}) {
    for (const msconv::ValueId id : *ids) largest = std::max(largest, elements_of(graph, id));
  }
  const msconv::OpDef* op = msconv::find_op(node.op);
  for (const auto& [name, products] : kProducts) {
    if (op != nullptr && op->name == name) largest += products(graph, node) / kProductsPerStep;
  }
  return kNodeCost + largest;
}

// The comparison is false for NaN, which absurd sizes in a file can lead to.
uint64_t whole_cost(double cost) {
  return kCostOfAnyCase + static_cast<uint64_t>(cost < kHighestCost ? cost : kHighestCost);
}

}  // namespace

uint64_t cost_of(const Graph& runnable) {
  double cost = 0;
  for (const msconv::ValueId id : runnable.inputs) cost += kInputElementCost * elements_of(runnable, id);
  for (const msconv::ValueId id : runnable.outputs) cost += kResultElementCost * elements_of(runnable, id);
  for (const Node& node : runnable.nodes) cost += cost_of(runnable, node);
  return whole_cost(cost);
}

// The graph is not unpacked for this; its length stands for its nodes.
uint64_t cost_of(const GoldenCase& described) {
  constexpr double kByteCost = 40;
  double cost = kByteCost * static_cast<double>(described.parts.front().size);
  for (const GoldenInput& input : described.inputs) cost += 2 * kInputElementCost * elements_of(input.shape);
  for (const GoldenResult& result : described.results) cost += kStoredElementCost * elements_of(result.shape);
  return whole_cost(cost);
}

}  // namespace msverify
