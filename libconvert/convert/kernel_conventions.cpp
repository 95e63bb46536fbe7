#include "libconvert/convert/kernel_conventions.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "libconvert/convert/rewrite.h"
#include "libconvert/expand/expand.h"
#include "libconvert/ops/algorithms.h"
#include "libconvert/ops/formula.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/operands.h"

namespace msconv {
namespace {

// Its operands lose their layouts before the node is made again.
Expr again(Builder& b, const std::vector<Expr>& inputs) {
  TensorType result = *b.call().declared(0);
  result.layout = kDefaultLayout;
  return b.emit_declared(b.call().node().op, inputs, b.attrs(), result);
}

void broadcast_in_tiles(Builder& b) {
  std::vector<Expr> views;
  views.reserve(b.input_count());
  for (size_t i = 0; i < b.input_count(); ++i)
    views.push_back(reshape(b.input(i), broadcast_view(b.input(i).type(), true)));
  b.add_result(again(b, views));
}

void product_of_tiles(Builder& b) {
  const auto untiled = [&](Expr x) {
    return x.type().is_tiled() ? b.emit("TransData", {x}, {{"src_format", kFractalNz}, {"dst_format", kDefaultLayout}})
                               : x;
  };
  const TensorType result = *b.call().declared(0);
  Attrs attrs = b.attrs();
  attrs.set("dst_type", name_of(result.dtype));
  Expr y = b.emit(b.call().node().op, {untiled(b.input(0)), untiled(b.input(1))}, std::move(attrs));
  if (b.input_count() == 3) {
    // The bias need not cover the columns that only pad the last tiles.
    const int64_t missing = b.size(y.shape().back() - element_count(b.input(2).shape()));
    const Expr bias = cast(reshape(b.input(2), {element_count(b.input(2).shape())}), result.dtype);
    y = y + (missing == 0 ? bias : b.emit("PadAkg", {bias}, {{"head", Sizes{0}}, {"tail", Sizes{missing}}}));
  }
  b.add_result(
      result.is_tiled() ? b.emit("TransData", {y}, {{"src_format", kDefaultLayout}, {"dst_format", kFractalNz}}) : y);
}

// Indices that are 0 where they were out of range, and where they were not.
struct SafeIndices {
  SafeIndices(Expr given, const Shape& limits) : indices(cast(given, DType::Int64)), is_inside(indices) {
    Builder& b = given.builder();
    Sizes sizes;
    for (const Dim& limit : limits) sizes.push_back(b.size(limit));
    is_inside = (indices >= 0) & (indices < b.constant(sizes, DType::Int64));
    indices = select(is_inside, indices, 0);
  }

  Expr indices;
  Expr is_inside;
};

// Zero wherever the mask, which covers the axes from `first` on, is false.
Expr masked(Expr x, Expr mask, size_t first, const Shape& covered) {
  Shape shape(std::max(x.rank(), first + covered.size()), 1);
  std::copy(covered.begin(), covered.end(), shape.begin() + static_cast<ptrdiff_t>(first));
  return select(reshape(mask, shape), x, 0);
}

void guarded_gather(Builder& b) {
  const auto [data, indices] = b.inputs<2>();
  const size_t axis = single_axis(b.attrs(), data.rank());
  const SafeIndices safe(indices, {data.shape()[axis]});
  const Expr gathered = b.emit("Gather", {data, safe.indices}, b.attrs());
  b.add_result(masked(gathered, safe.is_inside, axis, safe.indices.shape()));
}

SafeIndices safe_coordinates(Expr indices, const Shape& data) {
  const auto depth = static_cast<size_t>(indices.shape().back().size());
  SafeIndices safe(indices, operands::axes_between(data, 0, depth));
  safe.is_inside = reduce("ReduceAll", safe.is_inside, {indices.rank() - 1}, Reduced::Kept);
  return safe;
}

Shape without_last(const Shape& shape) { return operands::axes_between(shape, 0, shape.size() - 1); }

void guarded_gather_nd(Builder& b) {
  const auto [data, indices] = b.inputs<2>();
  const SafeIndices safe = safe_coordinates(indices, data.shape());
  b.add_result(masked(again(b, {data, safe.indices}), safe.is_inside, 0, without_last(indices.shape())));
}

Expr guarded_scatter(Expr data, Expr indices, Expr updates) {
  const SafeIndices safe = safe_coordinates(indices, data.shape());
  return data.builder().emit("TensorScatterAdd",
                             {data, safe.indices, masked(updates, safe.is_inside, 0, without_last(indices.shape()))});
}

Expr as_coordinates(Expr indices) { return reshape(indices, operands::joined(indices.shape(), {1})); }

void guarded_scatter_add(Builder& b) {
  const auto [data, indices, updates] = b.inputs<3>();
  b.add_result(guarded_scatter(data, indices.rank() == 1 ? as_coordinates(indices) : indices, updates));
}

struct Convention {
  Expansion spell_out;
  bool only_in_tiles;
};

const std::map<std::string_view, Convention>& conventions() {
  static const auto kByOperator = [] {
    std::map<std::string_view, Convention> table{
        {"MatMul", {product_of_tiles, true}},
        {"BatchMatMul", {product_of_tiles, true}},
        {"Gather", {guarded_gather, false}},
        {"GatherNd", {guarded_gather_nd, false}},
        {"TensorScatterAdd", {guarded_scatter_add, false}},
        {"UnsortedSegmentSum", {guarded_segment_sum, false}},
    };
    for (const ListedOp& op : all_ops()) {
      if (op.family == "elementwise") table[op.def->name] = {broadcast_in_tiles, true};
    }
    return table;
  }();
  return kByOperator;
}

void spell_out(Graph& graph, const Target& target, Diagnostics& diagnostics) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto found = conventions().find(find_op(node.op)->name);
    const bool has_tiles =
        std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return graph.type(id).is_tiled(); });
    if (found == conventions().end() || (found->second.only_in_tiles && !has_tiles)) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    try {
      for (Node& step : steps_for(graph, node, target, found->second.spell_out)) graph.nodes.push_back(std::move(step));
    } catch (const RuleError& error) {
      diagnostics.push_back(
          {error.rule, Severity::Error, node.op + " cannot be converted: " + error.what(), node.where, node.name});
    }
  }
}

void remove_assignments(Graph& graph) {
  const std::vector<Result> results = results_of(graph);
  std::vector<ValueId> current(graph.values.size());
  std::iota(current.begin(), current.end(), 0);
  const auto append_copy = [&](ValueId from, ValueId to) {
    Node copy = reshaping(graph, from, to);
    if (element_count(graph.type(from).shape) != element_count(graph.type(to).shape)) copy.op = "BroadcastTo";
    graph.nodes.push_back(std::move(copy));
  };
  for (Node& node : std::exchange(graph.nodes, {})) {
    const ValueId target = node.inputs.empty() ? 0 : node.inputs[0];
    for (ValueId& id : node.inputs) id = current[id];
    if (!is_assignment(node)) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    current[target] = graph.add_value({.name = graph.values[target].name + "_updated", .type = graph.type(target)});
    append_copy(node.inputs[1], current[target]);
    // A fake result may have any declared shape.
    const ValueId given = node.inputs.size() == 3 ? node.inputs[2] : current[target];
    Value& result = graph.values[node.outputs[0]];
    if (element_count(result.type.shape) != element_count(graph.type(given).shape)) result.type = graph.type(given);
    append_copy(given, node.outputs[0]);
  }
  graph.outputs.clear();
  for (const Result& result : results) graph.outputs.push_back(current[result.value]);
}

}  // namespace

void guarded_segment_sum(Builder& b) {
  const auto [data, ids] = b.inputs<2>();
  const Expr zeros = broadcast_to(b.constant(0, data.dtype()), b.call().declared(0)->shape);
  b.add_result(guarded_scatter(zeros, as_coordinates(ids), data));
}

void remove_kernel_conventions(Graph& graph, const Target& target, Diagnostics& diagnostics) {
  // Composites stay whole where they can, since the destination may have them.
  Graph expanded = graph;
  Diagnostics notes;
  const bool is_expanded = expand(expanded, target, ExpandMode::ForRunning, notes);
  const auto is_laid_out = [](const Value& value) { return value.type.layout != kDefaultLayout; };
  const bool assigns = std::any_of(expanded.nodes.begin(), expanded.nodes.end(), is_assignment);
  if (is_expanded && (assigns || std::any_of(graph.values.begin(), graph.values.end(), is_laid_out))) {
    graph = with_first_algorithms(std::move(expanded));
  }
  spell_out(graph, target, diagnostics);
  if (assigns) remove_assignments(graph);
  for (Value& value : graph.values) value.type.layout = kDefaultLayout;
}

}  // namespace msconv
