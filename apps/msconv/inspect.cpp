#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "apps/common/graph_files.h"
#include "apps/common/terminal.h"
#include "apps/msconv/graph_flags.h"
#include "apps/msconv/report.h"
#include "libconvert/formats/picture.h"
#include "libconvert/formats/recognise.h"
#include "libconvert/ops/sparse/invariants.h"
#include "libconvert/support/files.h"
#include "libconvert/support/text.h"
#include "libconvert/tensor/memory.h"

namespace app {
namespace {

using namespace msconv;

using Table = std::vector<std::vector<std::string>>;

// Pads the columns, except for cells so long that they would push the others off the screen.
std::string table_text(const Table& rows) {
  constexpr size_t kWidest = 60;
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], std::min(row[i].size(), kWidest));
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) text += fmt::format("  {:<{}}", printable(row[i]), widths[i]);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return rows.empty() ? "  none\n" : text;
}

std::optional<int64_t> elements_of(const Value& value) {
  if (!value.has_type || !value.has_rank || !is_static(value.type.shape)) return std::nullopt;
  return value.is_declared_scalar ? 1 : element_count(value.type.shape).size();
}

std::string size_text(const Value& value) {
  const std::optional<int64_t> elements = elements_of(value);
  if (!elements) return "";
  double amount = static_cast<double>(*elements) * static_cast<double>(size_of(value.type.dtype));
  constexpr std::string_view kUnits[]{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < std::size(kUnits); ++unit) amount /= 1024;
  return fmt::format("{} element{}, {:.4g} {}", *elements, *elements == 1 ? "" : "s", amount, kUnits[unit]);
}

std::map<std::string, int64_t> operator_counts(const Graph& graph) {
  std::map<std::string, int64_t> counts;
  for (const Node& node : graph.nodes) ++counts[std::string(spelled_op(graph, node))];
  return counts;
}

std::string operators_text(const Graph& graph) {
  std::string counts;
  for (const auto& [op, count] : operator_counts(graph)) {
    counts += fmt::format("{} {} {}", counts.empty() ? ":" : ",", count, printable(op));
  }
  Table rows;
  for (const Node& node : graph.nodes) {
    std::string types;
    for (const ValueId id : node.outputs) types += (types.empty() ? "" : ", ") + type_text(graph.values[id]);
    rows.push_back({node_text(graph, node), types});
  }
  return fmt::format("\noperators ({}){}\n{}", graph.nodes.size(), counts, table_text(rows));
}

// A sparse operand, with the properties that MindSpore gives it. `size` counts the stored values.
struct SparseTensor {
  const Node* node;
  std::string_view kind;
  Sizes shape;
  const Value* values;
};

std::vector<SparseTensor> sparse_tensors(const Graph& graph) {
  std::vector<SparseTensor> tensors;
  for (const Node& node : graph.nodes) {
    try {
      for (const sparse::Components& x : sparse::sparse_operands(node)) {
        if (!x.has_values || x.values() >= node.inputs.size()) continue;
        const Value& values = graph.values[node.inputs[x.values()]];
        if (!values.has_type) continue;
        tensors.push_back({&node, x.format == sparse::Format::Coo ? "COOTensor" : "CSRTensor", x.shape, &values});
      }
    } catch (const RuleError&) {
      continue;  // It has no dense shape, which the check has reported.
    }
  }
  return tensors;
}

std::string sparse_text(const Graph& graph) {
  Table rows;
  for (const auto& [node, kind, shape, values] : sparse_tensors(graph)) {
    const std::optional<int64_t> size = elements_of(*values);
    rows.push_back({fmt::format("{}{}", kind, to_string(shape)), "values " + values->name,
                    "size " + (size ? std::to_string(*size) : "unknown"),
                    fmt::format("itemsize {}", size_of(values->type.dtype)), fmt::format("ndim {}", shape.size()),
                    fmt::format("dtype {}", name_of(values->type.dtype))});
  }
  return rows.empty() ? "" : "\nsparse operands\n" + table_text(rows);
}

Json sparse_report(const Graph& graph) {
  Json::Array reports;
  for (const auto& [node, kind, shape, values] : sparse_tensors(graph)) {
    Json& report = reports.emplace_back();
    report.set("node", node->name).set("kind", kind).set("shape", shape).set("values", values->name);
    if (const std::optional<int64_t> size = elements_of(*values)) report.set("size", *size);
    report.set("itemsize", size_of(values->type.dtype)).set("ndim", shape.size());
    report.set("dtype", name_of(values->type.dtype));
  }
  return reports;
}

// A model's constants, the small ones included.
struct Weights {
  size_t tensors = 0;
  int64_t elements = 0;
  size_t bytes = 0;
};

Weights weights_of(const Graph& graph) {
  Weights weights;
  for (const Value& value : graph.values) {
    if (!value.constant || value.is_absent) continue;
    ++weights.tensors;
    weights.elements += value.constant->data.size();
    weights.bytes += value.constant->data.byte_size();
  }
  return weights;
}

std::string heading(const Graph& graph) {
  if (!graph.is_model()) return fmt::format("{} {}", graph.is_single_op ? "operator" : "kernel", printable(graph.name));
  std::string text = fmt::format("{} model {}", name_of(graph.format), printable(graph.name));
  if (graph.opset > 0) text += fmt::format(", opset {}", graph.opset);
  if (!graph.ms_version.empty()) text += ", from MindSpore " + printable(graph.ms_version);
  return text;
}

std::string listing(const LoadedGraph& loaded) {
  const Graph& graph = loaded.graph;
  std::string text = heading(graph);
  if (!loaded.target.process.empty()) text += " for " + loaded.target.process;
  if (!loaded.target.chip->name.empty()) text += fmt::format(" ({})", loaded.target.chip->name);

  const auto add_row = [&](Table& rows, std::string_view stem, ValueId id, const char* remark) {
    const Value& value = graph.values[id];
    rows.push_back({fmt::format("{}{}", stem, rows.size()), value.name, type_text(value), size_text(value), remark});
  };
  Table inputs;
  for (const ValueId id : graph.inputs) add_row(inputs, "in", id, "");
  Table results;
  for (const Result& result : results_of(graph)) {
    const char* remark = result.is_overwritten_input ? "overwritten input" : "";
    add_row(results, "out", result.value, result.is_fake ? "fake" : remark);
  }
  if (graph.is_model()) {
    const auto [tensors, elements, bytes] = weights_of(graph);
    text += fmt::format("\nweights and constants: {}, {}, {}", counted(tensors, "tensor"),
                        counted(static_cast<size_t>(elements), "element"), describe_bytes(bytes));
  }
  text += "\n\ninputs\n" + table_text(inputs) + sparse_text(graph);
  text += "\noutputs\n" + table_text(results) + operators_text(graph);

  const auto largest = std::max_element(graph.values.begin(), graph.values.end(),
                                        [](const Value& a, const Value& b) { return elements_of(a) < elements_of(b); });
  if (largest != graph.values.end() && elements_of(*largest)) {
    text += fmt::format("\nlargest tensor: {}, {}\n", printable(largest->name), size_text(*largest));
  }
  return text;
}

Json sized_report(const Value& value) {
  if (value.is_absent) return Json::Object{{"name", ""}};
  Json report = tensor_report(value);
  if (value.has_type) report.set("itemsize", size_of(value.type.dtype));
  if (const Json* shape = report.find("shape")) report.set("ndim", shape->as_array().size());
  if (const std::optional<int64_t> elements = elements_of(value)) {
    report.set("size", *elements);
  }
  if (value.constant && !value.constant->written.is_null()) report.set("value", value.constant->written);
  return report;
}

Json sized_reports(const Graph& graph, const std::vector<ValueId>& ids) {
  Json::Array reports;
  for (const ValueId id : ids) reports.push_back(sized_report(graph.values[id]));
  return reports;
}

Json report_of(const LoadedGraph& loaded) {
  const Graph& graph = loaded.graph;
  Json::Array outputs;
  for (const Result& result : results_of(graph)) {
    outputs.push_back(sized_report(graph.values[result.value]));
    outputs.back().set("fake", result.is_fake).set("overwritten_input", result.is_overwritten_input);
  }
  Json::Array nodes;
  for (const Node& node : graph.nodes) {
    Json& entry = nodes.emplace_back();
    entry.set("name", node.name).set("op", spelled_op(graph, node)).set("attrs", node.attrs.members());
    entry.set("inputs", sized_reports(graph, node.inputs)).set("outputs", sized_reports(graph, node.outputs));
  }
  const std::map<std::string, int64_t> counts = operator_counts(graph);

  Json report = file_report(loaded);
  report.set("name", graph.name).set("process", loaded.target.process).set("single_op", graph.is_single_op);
  report.set("inputs", sized_reports(graph, graph.inputs)).set("outputs", std::move(outputs));
  report.set("operators", Json::Object(counts.begin(), counts.end())).set("nodes", std::move(nodes));
  report.set("sparse", sparse_report(graph)).set("file_format", name_of(graph.format));
  if (graph.opset > 0) report.set("opset", graph.opset);
  if (graph.is_model()) {
    const auto [tensors, elements, bytes] = weights_of(graph);
    report.set("weights", Json::Object{{"tensors", tensors}, {"elements", elements}, {"bytes", bytes}});
  }
  return report;
}

std::string format_of(const std::string& path) {
  if (path.ends_with(".svg")) return "svg";
  return path.ends_with(".dot") || path.ends_with(".gv") ? "dot" : "text";
}

class Inspect : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positional("FILE", "A model, a graph kernel or an operator file", file_);
    arguments.choice("--format", {"text", "dot", "svg"},
                     "A listing, Graphviz source or a drawing (default: by OUT's extension, else text)", format_);
    arguments.option("-o,--output", "OUT", "Where to write it (default: stdout)", output_);
    flags_.declare(arguments);
    json_.declare(arguments);
  }

  // An invalid graph is shown as far as it can be read, since that is when a look helps most.
  ExitStatus run() override {
    if (output_ != "-") refuse_to_replace_graph(output_);
    if (format_.empty()) format_ = format_of(output_);
    LoadedGraph loaded = read_graph(file_, flags_.load());
    flags_.check(loaded);
    log_diagnostics(loaded);
    const bool is_valid = !has_errors(loaded.diagnostics);
    if (is_valid || !loaded.graph.nodes.empty()) show(loaded);
    if (json_.is_wanted()) json_.write(report_of(loaded));
    return is_valid ? ExitStatus::Success : ExitStatus::Negative;
  }

 private:
  std::string document(const LoadedGraph& loaded) const {
    if (format_ == "text") return listing(loaded);
    const Picture picture = picture_of(loaded.graph);
    return format_ == "dot" ? to_dot(picture) : to_svg(picture);
  }

  void show(const LoadedGraph& loaded) const {
    if (output_ != "-") {
      write_file(output_, {document(loaded)});
    } else if (!json_.silences_text()) {
      print_verbatim(document(loaded));
    }
  }

  std::string file_;
  std::string format_;
  std::string output_ = "-";
  GraphFlags flags_;
  JsonOutput json_;
};

const Subcommand<Inspect> kInspect("inspect", "Show a graph's inputs, outputs, operators and sizes",
                                   {
                                       "msconv inspect kernel.json",
                                       "msconv inspect model.onnx -o model.svg",
                                       "msconv inspect kernel.json --format dot | dot -Tpng -o kernel.png",
                                   });

}  // namespace
}  // namespace app
