#include "libconvert/load.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "libconvert/check/structure.h"
#include "libconvert/check/types.h"
#include "libconvert/expand/expand.h"
#include "libconvert/formats/atc_json.h"
#include "libconvert/formats/kernel_json.h"
#include "libconvert/formats/recognise.h"
#include "libconvert/ops/dynamic.h"
#include "libconvert/ops/ge/lookup.h"
#include "libconvert/ops/op.h"
#include "libconvert/support/files.h"

namespace msconv {
namespace {

const Rule kSyntax{
    "json.syntax", Basis::Format,
    "The file is complete, strict JSON, within the limits on nesting and values, with no key given twice."};
const Rule kUnknownChip{"kernel.chip.unknown", Basis::Chip, "`target_info` names a chip that has a profile."};
const Rule kInputType{"input.dtype", Basis::Format, "A given input has the declared element type."};

Target target_for(const Graph& graph, const LoadOptions& options, Diagnostics& diagnostics) {
  const std::string& version = options.ms_version.empty() ? graph.ms_version : options.ms_version;
  Target target{&find_release(version), &find_chip(options.chip), graph.process, options.ge_ops};
  if (std::optional<Diagnostic> note = note_on_release(version)) diagnostics.push_back(std::move(*note));
  if (options.chip.empty() && !graph.chip.empty()) {
    try {
      target.chip = &find_chip(graph.chip);
    } catch (const Error&) {
      diagnostics.push_back({&kUnknownChip, Severity::Warning,
                             fmt::format("the file's chip {} has no profile, so no chip's limits apply; choose one "
                                         "with --target",
                                         excerpt(graph.chip))});
    }
  }
  if (target.process.empty()) target.process = target.chip->traits.text("process", "");
  return target;
}

// By its name, with or without MindIR's "<graph>:" prefix, or by its position as in "in0".
ValueId find_input(const Graph& graph, const std::string& name) {
  for (const ValueId id : graph.inputs) {
    if (graph.values[id].name == name || graph.values[id].name == graph.name + ":" + name) return id;
  }
  std::string names;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (name == fmt::format("in{}", i)) return graph.inputs[i];
    names += (i == 0 ? "" : ", ") + graph.values[graph.inputs[i]].name;
  }
  throw Error(fmt::format("{}: --shape names '{}', which is no input; the inputs are: {}", graph.path, name, names));
}

// Gives an input of unknown rank the shape, and reads a scalar's shape the way that the file writes it.
Sizes fit_rank(Value& input, const Sizes& given) {
  Shape& shape = input.type.shape;
  if (!input.has_rank) shape = shape_of(given);
  input.has_rank = true;
  if (shape.empty() && given == Sizes{1}) return {};
  return given.empty() && shape == Shape{1} ? Sizes{1} : given;
}

void apply_sizes(Graph& graph, const LoadOptions& options, Diagnostics& diagnostics) {
  std::map<ValueId, Sizes> shapes;
  for (const auto& [name, sizes] : options.shapes) {
    const ValueId id = find_input(graph, name);
    shapes[id] = fit_rank(graph.values[id], sizes);
  }
  if (!shapes.empty() || !options.dims.empty()) bind_sizes(graph, shapes, options.dims, diagnostics);
}

// Fixes sizes from the given inputs. Returns, by value, those that have the declared type and shape.
std::map<ValueId, Tensor> admit_inputs(Graph& graph, std::span<const std::optional<Tensor>> inputs,
                                       Diagnostics& diagnostics) {
  std::map<ValueId, Tensor> admitted;
  std::map<ValueId, Sizes> shapes;
  for (size_t i = 0; i < std::min(inputs.size(), graph.inputs.size()); ++i) {
    const ValueId id = graph.inputs[i];
    Value& input = graph.values[id];
    if (!inputs[i] || !input.has_type) continue;
    shapes[id] = fit_rank(input, inputs[i]->shape());
    if (inputs[i]->dtype() == input.type.dtype) {
      admitted[id] = inputs[i]->reshaped(shapes[id]);
    } else {
      diagnostics.push_back({&kInputType, Severity::Error,
                             fmt::format("the data for input {} ('{}') is {}, but the input is declared {}", i,
                                         input.name, name_of(inputs[i]->dtype()), name_of(input.type.dtype)),
                             input.where});
    }
  }
  if (!shapes.empty()) bind_sizes(graph, shapes, {}, diagnostics);
  std::erase_if(admitted,
                [&](const auto& entry) { return graph.type(entry.first).shape != shape_of(entry.second.shape()); });
  return admitted;
}

// A graph may be checked more than once, and each finding is still reported once.
void add_new(Diagnostics& diagnostics, Diagnostics found) {
  const auto key = [](const Diagnostic& d) { return std::tuple(d.where.line, d.where.column, d.node, d.message); };
  std::set<std::tuple<int, int, std::string, std::string>> seen;
  for (const Diagnostic& diagnostic : diagnostics) seen.insert(key(diagnostic));
  for (Diagnostic& diagnostic : found) {
    if (seen.insert(key(diagnostic)).second) diagnostics.push_back(std::move(diagnostic));
  }
}

// Returns the claims that still depend on symbols.
std::vector<OpenClaim> check_graph(LoadedGraph& loaded, std::span<const std::optional<Tensor>> inputs) {
  Graph& graph = loaded.graph;
  const bool is_damaged = has_errors(loaded.diagnostics);
  if (is_damaged && graph.nodes.empty()) return {};

  Findings findings;
  const std::map<ValueId, Tensor> admitted = admit_inputs(graph, inputs, findings.diagnostics);
  std::vector<const Tensor*> data(admitted.empty() ? 0 : graph.values.size());
  for (const auto& [id, tensor] : admitted) data[id] = &tensor;

  check_structure(graph, findings.diagnostics);
  check_types(graph, loaded.target, data, findings);
  // What holds for all sizes cannot be told from a part of the graph.
  if (!is_damaged && !has_errors(findings.diagnostics)) settle_claims(graph, findings);
  add_new(loaded.diagnostics, std::move(findings.diagnostics));
  return std::move(findings.open_claims);
}

// Some inputs, such as the widths of a pad, decide the steps of an expansion.
std::vector<const Tensor*> data_by_value(const Graph& graph, std::span<const std::optional<Tensor>> inputs) {
  std::vector<const Tensor*> data(graph.values.size());
  for (size_t i = 0; i < std::min(inputs.size(), graph.inputs.size()); ++i) {
    if (inputs[i]) data[graph.inputs[i]] = &*inputs[i];
  }
  return data;
}

void require_valid(const LoadedGraph& loaded) {
  if (has_errors(loaded.diagnostics)) throw InvalidGraph(loaded.graph.path, loaded.diagnostics);
}

[[noreturn]] void refuse_to_run(const Graph& graph, const Node& node, const std::string& message) {
  const std::string place = node.where.line > 0 ? fmt::format(":{}:{}", node.where.line, node.where.column) : "";
  const std::string& name = graph.is_model() && !node.origin.empty() ? node.origin : node.name;
  throw Error(printable(fmt::format("{}{}: {}: {}", graph.path, place, name, message)));
}

void require_runnable(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const std::string_view reason = find_op(graph, node)->not_runnable;
    if (!reason.empty()) refuse_to_run(graph, node, fmt::format("{} can be checked but not run: {}", node.op, reason));
  }
}

// An intermediate is never stored whole, so no limit on memory stops one that would take days to compute.
void require_computable(const Graph& graph) {
  constexpr int kMostElementsLog2 = 36;
  const auto is_huge = [&](ValueId id) {
    const Dim count = element_count(graph.type(id).shape);
    return count.is_static() && count.size() > int64_t{1} << kMostElementsLog2;
  };
  // These are stored, and so are refused with the memory that they would need.
  if (std::any_of(graph.inputs.begin(), graph.inputs.end(), is_huge)) return;
  if (std::any_of(graph.outputs.begin(), graph.outputs.end(), is_huge)) return;
  for (const Node& node : graph.nodes) {
    const auto huge = std::find_if(node.outputs.begin(), node.outputs.end(), is_huge);
    if (huge == node.outputs.end()) continue;
    refuse_to_run(graph, node,
                  fmt::format("{} gives {}; a run computes tensors of up to 2^{} elements", node.op,
                              to_string(graph.type(*huge)), kMostElementsLog2));
  }
}

bool has_dynamic_inputs(const Graph& graph) {
  return std::any_of(graph.inputs.begin(), graph.inputs.end(),
                     [&](ValueId id) { return !is_static(graph.type(id).shape); });
}

// Shape arithmetic that goes through floats has no values until the inputs' sizes are fixed, so those come first. What
// waited for such a value is judged by the next check.
void choose_input_sizes(LoadedGraph& loaded, std::span<const OpenClaim> claims) {
  std::erase_if(loaded.diagnostics,
                [](const Diagnostic& found) { return found.rule->label == "onnx.computed-setting.unsupported"; });
  require_valid(loaded);
  Graph trial = loaded.graph;
  choose_sizes(trial, claims, loaded.diagnostics);
  require_valid(loaded);
  std::map<ValueId, Sizes> shapes;
  for (const ValueId id : trial.inputs) shapes[id] = sizes_of(trial.type(id).shape);
  bind_sizes(loaded.graph, shapes, {}, loaded.diagnostics);
}

LoadedGraph with_options(Graph graph, Diagnostics diagnostics, const std::string& path, const LoadOptions& options) {
  graph.path = path;
  Target target = target_for(graph, options, diagnostics);
  if (!has_errors(diagnostics)) apply_sizes(graph, options, diagnostics);
  return {std::move(graph), std::move(target), std::move(diagnostics)};
}

}  // namespace

LoadedGraph graph_from_json(Json root, const std::string& path, const LoadOptions& options) {
  Diagnostics diagnostics;
  Graph graph = is_atc_json(root) ? read_atc_json(root, diagnostics) : read_kernel_json(std::move(root), diagnostics);
  return with_options(std::move(graph), std::move(diagnostics), path, options);
}

LoadedGraph parse_graph(std::string_view text, const std::string& path, const LoadOptions& options) {
  Json root;
  try {
    root = parse_json(text);
  } catch (const JsonError& error) {
    return {.graph = {.path = path}, .diagnostics = {{&kSyntax, Severity::Error, error.what(), error.where}}};
  }
  return graph_from_json(std::move(root), path, options);
}

LoadedGraph read_graph(const std::string& path, const LoadOptions& options) try {
  const FileKind kind = recognise(path);
  if (kind.format == Format::KernelJson) return parse_graph(read_file(path), path, options);
  Diagnostics diagnostics;
  Graph graph = read_model(path, kind, diagnostics);
  return with_options(std::move(graph), std::move(diagnostics), path, options);
} catch (const std::bad_alloc&) {
  throw Error(path + ": out of memory while reading the file");
}

void check(LoadedGraph& loaded, std::span<const std::optional<Tensor>> inputs) { check_graph(loaded, inputs); }

void make_runnable(LoadedGraph& loaded, std::span<const std::optional<Tensor>> inputs) {
  std::vector<OpenClaim> claims = check_graph(loaded, inputs);
  if (loaded.graph.is_model() && has_dynamic_inputs(loaded.graph)) {
    choose_input_sizes(loaded, claims);
    claims = check_graph(loaded, inputs);
  }
  require_valid(loaded);
  require_runnable(loaded.graph);
  if (choose_sizes(loaded.graph, claims, loaded.diagnostics)) check_graph(loaded, inputs);
  require_valid(loaded);
  expand(loaded.graph, loaded.target, ExpandMode::ForRunning, loaded.diagnostics, data_by_value(loaded.graph, inputs));
  require_valid(loaded);
  require_runnable(loaded.graph);
  require_computable(loaded.graph);
}

}  // namespace msconv
