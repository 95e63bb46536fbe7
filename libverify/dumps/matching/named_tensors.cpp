#include "libverify/dumps/matching/named_tensors.h"

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "libconvert/tensor/npy.h"
#include "libverify/dumps/matching/likeness.h"

namespace msverify::matching {
namespace {

using msconv::Graph;
using msconv::Tensor;
using msconv::Value;
using msconv::ValueId;

// MindIR may put the graph's name before an input's.
bool is_name_of(const Value& input, std::string_view name) {
  const std::string plain = plain_name(name);
  return plain == plain_name(input.name) || plain == plain_name(input.name.substr(input.name.rfind(':') + 1));
}

bool fits(const DumpTensor& tensor, const Value& input) {
  if (!tensor.has_elements() || !tensor.problem.empty() || !tensor.shape) return false;
  if (tensor.dtype && is_float(*tensor.dtype) != is_float(input.type.dtype)) return false;
  const msconv::Shape& shape = input.type.shape;
  if (!input.has_rank) return true;
  if (is_static(shape)) return msconv::element_count(sizes_of(shape)) == msconv::element_count(*tensor.shape);
  return std::equal(shape.begin(), shape.end(), tensor.shape->begin(), tensor.shape->end(),
                    [](const msconv::Dim& dim, int64_t size) { return !dim.is_static() || dim.size() == size; });
}

Tensor as_input(const DumpTensor& tensor, const Value& input) {
  const Tensor elements = converted(tensor.load(), input.type.dtype);
  return input.has_rank && is_static(input.type.shape) ? elements.reshaped(sizes_of(input.type.shape)) : elements;
}

const DumpTensor* first_read_that_fits(const Dump& dump, const Value& input) {
  for (const DumpOperator& op : dump.operators) {
    for (const DumpTensor& tensor : op.inputs) {
      if (fits(tensor, input)) return &tensor;
    }
  }
  return nullptr;
}

// "out1", and msame's "model_output_1" and ais_bench's "picture_1", are the graph's output 1.
ValueId output_numbered_in(std::string_view stem, const Graph& graph) {
  const size_t digits = stem.find_last_not_of("0123456789") + 1;
  size_t number = 0;
  if (std::from_chars(stem.data() + digits, stem.data() + stem.size(), number).ec != std::errc()) return kNone;
  const std::string_view start = stem.substr(0, digits);
  return (start == "out" || start.ends_with('_')) && number < graph.outputs.size() ? graph.outputs[number] : kNone;
}

ValueId value_named(const std::string& name, const Model& model) {
  const Graph& graph = model.graph();
  const std::vector<size_t>& nodes = model.nodes_named(name);
  if (nodes.empty()) return output_numbered_in(name, graph);
  ValueId alike = kNone;
  for (const size_t node : nodes) {
    for (const ValueId id : graph.nodes[node].outputs) {
      if (graph.values[id].name == name) return id;
      if (plain_name(graph.values[id].name) == plain_name(name)) alike = id;
    }
  }
  if (nodes.size() > 1) return kNone;
  return alike != kNone ? alike : graph.nodes[nodes[0]].outputs[0];
}

}  // namespace

std::vector<bool> add_dumped_inputs(const Dump& dump, const Graph& graph, msconv::GivenTensors& given) {
  std::vector<bool> is_guess(graph.inputs.size());
  given.tensors.resize(graph.inputs.size());
  given.sources.resize(graph.inputs.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (given.tensors[i]) continue;
    const Value& input = graph.values[graph.inputs[i]];
    const auto named = std::find_if(dump.parameters.begin(), dump.parameters.end(), [&](const DumpTensor& parameter) {
      return is_name_of(input, parameter.name) && fits(parameter, input);
    });
    const DumpTensor* tensor = named != dump.parameters.end() ? &*named : nullptr;
    if (tensor == nullptr && (!input.has_rank || !is_static(input.type.shape))) {
      tensor = first_read_that_fits(dump, input);
      is_guess[i] = true;
    }
    if (tensor == nullptr) continue;
    given.tensors[i] = as_input(*tensor, input);
    given.sources[i] = tensor->file.empty() ? dump.folder : tensor->file;
  }
  return is_guess;
}

void name_loose_files(Dump& dump, const Model& model, const std::vector<NamePair>& pairs) {
  const Graph& graph = model.graph();
  std::unordered_map<std::string_view, const std::string*> other_names;
  for (const NamePair& pair : pairs) {
    other_names.emplace(pair.first, &pair.second);
    other_names.emplace(pair.second, &pair.first);
  }
  std::unordered_set<std::string> input_names;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::string& name = graph.values[graph.inputs[i]].name;
    input_names.insert({name, name.substr(name.rfind(':') + 1), msconv::positional_input_name(i)});
  }
  std::vector<std::pair<size_t, DumpOperator>> by_node;
  for (DumpOperator& file : dump.operators) {
    if (input_names.contains(file.name)) continue;
    const auto other = other_names.find(file.name);
    const ValueId id = value_named(other != other_names.end() ? *other->second : file.name, model);
    DumpTensor& tensor = file.outputs.at(0);
    tensor.name = id == kNone ? "" : graph.values[id].name;
    if (tensor.is_raw && id != kNone) {
      tensor.load = [path = tensor.file, type = graph.type(id)] { return read_raw(path, type.dtype, type.shape); };
    }
    by_node.emplace_back(id == kNone ? kNone : model.producers[id], std::move(file));
  }
  std::stable_sort(by_node.begin(), by_node.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  dump.operators.clear();
  for (auto& [node, file] : by_node) dump.operators.push_back(std::move(file));
}

}  // namespace msverify::matching
