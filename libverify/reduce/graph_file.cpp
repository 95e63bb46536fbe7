#include "libverify/reduce/graph_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "libconvert/convert/translate.h"
#include "libconvert/support/files.h"

namespace msverify {
namespace {

using msconv::Format;
using msconv::Graph;
using msconv::Json;
using msconv::LoadedGraph;
using msconv::Value;
using msconv::ValueId;

constexpr int64_t kMostNumbersShown = 12;

Json numbers_of(const msconv::Constant& constant) {
  if (!constant.written.is_null()) return constant.written;
  const msconv::Tensor& data = constant.data;
  Json::Array numbers;
  numbers.reserve(static_cast<size_t>(data.size()));
  for (int64_t i = 0; i < data.size(); ++i) {
    numbers.push_back(is_float(data.dtype()) ? Json(data.number(i)) : Json(data.integer(i)));
  }
  return data.shape().empty() ? std::move(numbers[0]) : Json(std::move(numbers));
}

Json descriptions(const Graph& graph, const std::vector<ValueId>& ids) {
  Json::Array list;
  list.reserve(ids.size());
  for (const ValueId id : ids) {
    const Value& value = graph.values[id];
    Json::Array sizes;
    sizes.reserve(value.type.shape.size());
    for (const msconv::Dim& size : value.type.shape) sizes.emplace_back(size.is_static() ? size.size() : int64_t{-1});
    Json& tensor = list.emplace_back(
        Json::Object{{"tensor_name", value.name}, {"data_type", name_of(value.type.dtype)}, {"shape", sizes}});
    if (value.type.layout != msconv::kDefaultLayout) tensor.set("format", value.type.layout);
    if (value.constant) tensor.set("value", numbers_of(*value.constant));
  }
  return list;
}

bool implies_results(const Json& request, const LoadedGraph& checked) {
  LoadedGraph again = msconv::graph_from_json(request, checked.graph.path, {});
  again.target = checked.target;
  msconv::check(again);
  const auto is_same = [&](ValueId ours, ValueId implied) {
    const msconv::TensorType& a = checked.graph.type(ours);
    const msconv::TensorType& b = again.graph.type(implied);
    return a.dtype == b.dtype && a.layout == b.layout && (a.shape == b.shape || !is_static(b.shape));
  };
  const std::vector<ValueId>& ours = checked.graph.outputs;
  return !has_errors(again.diagnostics) &&
         std::equal(ours.begin(), ours.end(), again.graph.outputs.begin(), again.graph.outputs.end(), is_same);
}

Json request_of(const LoadedGraph& checked) {
  const Graph& graph = checked.graph;
  const msconv::Node& node = graph.nodes.front();
  Json request =
      Json::Object{{"name", node.op}, {"attr", node.attrs.members()}, {"input_desc", descriptions(graph, node.inputs)}};
  if (!graph.process.empty()) request.set("process", graph.process);
  if (const Json* chip = graph.extra.find("target_info")) request.set("target_info", *chip);
  if (!implies_results(request, checked)) request.set("output_desc", descriptions(graph, node.outputs));
  return request;
}

std::string_view ending_of(Format format) {
  if (format == Format::KernelJson) return ".json";
  if (format == Format::MindIr) return ".mindir";
  return format == Format::Onnx ? ".onnx" : ".air";
}

}  // namespace

std::string write_graph_file(const LoadedGraph& checked, const std::string& stem) {
  const Graph& graph = checked.graph;
  if (graph.is_single_op) {
    msconv::write_file(stem + ".json", {to_text(request_of(checked), 1), "\n"});
    return stem + ".json";
  }
  std::string path = stem + std::string(ending_of(graph.format));
  const msconv::Dialect& dialect = msconv::dialect_of(graph.format);
  dialect.write(graph.is_model() ? msconv::translate(checked, dialect, checked.target) : graph, checked.target,
                msconv::Encoding::Binary, path);
  return path;
}

std::string describe_call(const Graph& graph, const msconv::Node& node) {
  std::string arguments;
  const auto add = [&](const std::string& text) { arguments += (arguments.empty() ? "" : ", ") + text; };
  for (const ValueId id : node.inputs) {
    const Value& value = graph.values[id];
    const bool is_shown =
        value.constant && value.constant->data.size() <= kMostNumbersShown && !is_complex(value.type.dtype);
    add(value.is_absent ? "none" : is_shown ? to_text(numbers_of(*value.constant)) : to_string(value.type));
  }
  for (const auto& [name, value] : node.attrs.members()) {
    if (!name.starts_with('_')) add(fmt::format("{}={}", name, excerpt(value)));
  }
  return fmt::format("{}({})", node.op, arguments);
}

}  // namespace msverify
