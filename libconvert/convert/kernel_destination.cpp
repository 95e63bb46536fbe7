// Graph-kernel JSON as a destination: primitives alone, with the weights written out as numbers.
#include <fmt/core.h>

#include "libconvert/convert/translate.h"
#include "libconvert/formats/kernel_json.h"
#include "libconvert/support/files.h"

namespace msconv {
namespace {

const Rule kManyWeights{"convert.kernel.weights.unsupported", Basis::Format,
                        "A graph kernel holds its constants as text, and so up to 2^22 numbers."};

constexpr int64_t kMostNumbers = int64_t{1} << 22;
constexpr int64_t kMostNumbersIndented = 4096;

bool holds(const Call& call) {
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (!call.has_input(i)) return false;
  }
  return find_op(call.node().op)->is_primitive;
}

// A constant is spelled out wherever it is used.
int64_t count_numbers(const Graph& graph) {
  int64_t count = 0;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs)
      count += graph.values[id].constant ? graph.values[id].constant->data.size() : 0;
  }
  return count;
}

void prepare(Graph& graph, const Target& target, Diagnostics& diagnostics) {
  if (graph.is_model()) graph.extra = {};
  graph.process = target.process;
  const int64_t count = count_numbers(graph);
  if (count <= kMostNumbers) return;
  diagnostics.push_back({&kManyWeights, Severity::Error,
                         fmt::format("the weights are {} numbers, and over {} are unsupported in graph-kernel JSON; "
                                     "convert a part with --extract",
                                     count, kMostNumbers)});
}

Json numbers_of(const Tensor& data) {
  Json::Array numbers;
  numbers.reserve(static_cast<size_t>(data.size()));
  for (int64_t i = 0; i < data.size(); ++i) {
    if (is_float(data.dtype())) {
      numbers.emplace_back(data.number(i));
    } else if (data.dtype() == DType::UInt64) {
      numbers.emplace_back(static_cast<uint64_t>(data.integer(i)));
    } else {
      numbers.emplace_back(data.integer(i));
    }
  }
  return numbers.size() == 1 ? std::move(numbers[0]) : Json(std::move(numbers));
}

void write(const Graph& graph, const Target& /*target*/, Encoding /*encoding*/, const std::string& path) {
  Graph kernel = graph;
  for (Value& value : kernel.values) {
    if (!value.constant || !value.constant->written.is_null()) continue;
    if (is_complex(value.type.dtype))
      throw Error(
          fmt::format("{}: the complex weight '{}' is unsupported in graph-kernel JSON", graph.path, value.name));
    value.constant->written = numbers_of(value.constant->data);
  }
  write_file(path, {to_text(write_kernel_json(kernel), count_numbers(graph) > kMostNumbersIndented ? -1 : 2), "\n"});
}

Dialect dialect() { return {Format::KernelJson, holds, {}, write, prepare}; }

const Destination kKernelJson(Format::KernelJson, dialect);

}  // namespace
}  // namespace msconv
