// Turns a GE model's main graph into a Graph.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <queue>
#include <unordered_map>

#include "libconvert/formats/ge/fields.h"
#include "libconvert/ge/signature.h"
#include "libconvert/ops/ge/lookup.h"
#include "libconvert/support/text.h"

namespace msconv::ge_format {
namespace {

const Rule kEdge{"ge.graph.edge", Basis::Format,
                 "An edge of a GE graph is `node:index`, and names an output there is."};
const Rule kRepeatedName{"ge.graph.name.repeated", Basis::Format, "Each node of a GE graph has a name of its own."};
const Rule kNoOutputs{"ge.graph.no-output", Basis::Format, "A GE graph has at least one output."};
const Rule kSkipped{"ge.graph.outputs.too-many", Basis::Format,
                    "The edges of a GE graph imply at most 65,536 outputs that are neither described nor read."};
const Rule kUndescribed{"ge.graph.input.undescribed", Basis::Format, "A Data node has a descriptor."};
const Rule kValueless{"ge.constant.no-value", Basis::Format,
                      "A graph whose constants have lost their values can be checked, but not run or converted."};

constexpr int64_t kControl = -1;
constexpr int64_t kMostUndescribedOutputs = 256;
constexpr int64_t kMostSkippedOutputs = 65536;

struct Edge {
  size_t op = 0;
  int64_t index = 0;
};

bool is_input(const ge_ir::OpDef& op) { return op.type() == "Data" || op.type() == "RefData"; }

bool is_constant(const ge_ir::OpDef& op) {
  return op.type() == "Const" || op.type() == "Constant" || op.type() == "FileConstant";
}

// Whether the order of an operand's axes may matter to the operator.
bool reads_formats(const std::string& type) {
  const ge::Definition* known = ge_ops::find_graph_definition(type);
  if (known == nullptr || type.starts_with("Resize") || type.starts_with("Adaptive")) return true;
  return type == "BNInfer" || type == "PRelu" ||
         std::any_of(known->attrs.begin(), known->attrs.end(),
                     [](const ge::Attribute& attr) { return attr.name == "data_format"; });
}

class Reader {
 public:
  Reader(ge_ir::GraphDef& source, const std::string& path, Diagnostics& diagnostics)
      : source_(source), path_(path), diagnostics_(diagnostics), ops_(static_cast<size_t>(source.op_size())) {}

  Graph run() {
    graph_.name = source_.name();
    graph_.format = Format::Ge;
    for_each_op(&Reader::name);
    for_each_op(&Reader::connect);
    const std::vector<Edge> outputs = find_outputs();
    if (skipped_outputs_ > kMostSkippedOutputs) {
      report({kSkipped, fmt::format("the edges pass over {} outputs that no node describes; they may pass over {}",
                                    skipped_outputs_, kMostSkippedOutputs)},
             "");
    }
    if (has_errors(diagnostics_)) return std::move(graph_);

    for_each_op(&Reader::add_results);
    for (const size_t position : execution_order()) guarded(position, &Reader::add_node);
    std::stable_sort(inputs_.begin(), inputs_.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
    for (const auto& [index, id] : inputs_) graph_.inputs.push_back(id);
    for (const Edge& edge : outputs) graph_.outputs.push_back(value_at(edge));
    restore_output_names();
    if (valueless_ > 0) {
      diagnostics_.push_back({&kValueless, Severity::Warning,
                              fmt::format("the file lacks the values of {}, so it can be checked but not run; dump it "
                                          "with DUMP_GE_GRAPH=1",
                                          counted(valueless_, "constant"))});
    }
    return std::move(graph_);
  }

 private:
  struct Op {
    std::vector<std::optional<Edge>> inputs;  // Nothing for a port that is not connected.
    std::vector<size_t> waits_for;            // Control edges too.
    int64_t results_read = 0;
    std::vector<ValueId> results;
    std::vector<std::string> formats;
    bool is_valueless = false;
  };

  ge_ir::OpDef& def(size_t position) { return *source_.mutable_op(static_cast<int>(position)); }
  ValueId value_at(const Edge& edge) const { return ops_[edge.op].results[static_cast<size_t>(edge.index)]; }

  void report(const RuleError& error, const std::string& node) {
    diagnostics_.push_back({error.rule, Severity::Error, error.what(), {}, node});
  }

  void guarded(size_t position, void (Reader::*step)(size_t)) {
    try {
      (this->*step)(position);
    } catch (const RuleError& error) {
      report(error, def(position).name());
    }
  }

  void for_each_op(void (Reader::*step)(size_t)) {
    for (size_t position = 0; position < ops_.size(); ++position) guarded(position, step);
  }

  void name(size_t position) {
    if (!by_name_.emplace(def(position).name(), position).second) {
      throw RuleError(kRepeatedName, "an earlier node has the same name");
    }
  }

  // A name may hold colons itself.
  Edge edge_of(const std::string& text) {
    const size_t colon = text.rfind(':');
    const char* end = text.data() + text.size();
    Edge edge;
    const auto [stop, error] = std::from_chars(text.data() + (colon + 1), end, edge.index);
    if (colon == std::string::npos || error != std::errc() || stop != end || edge.index < kControl) {
      throw RuleError(kEdge, fmt::format("the edge {} is not of the form node:index", excerpt(text)));
    }
    const auto producer = by_name_.find(text.substr(0, colon));
    if (producer == by_name_.end()) throw RuleError(kEdge, fmt::format("the edge {} names no node", excerpt(text)));
    edge.op = producer->second;
    const ge_ir::OpDef& op = def(edge.op);
    const int64_t count = is_input(op) || is_constant(op) ? 1
                          : op.output_desc().empty()      ? kMostUndescribedOutputs
                                                          : op.output_desc_size();
    if (edge.index >= count || op.type() == "NetOutput") {
      throw RuleError(kEdge, fmt::format("the edge {} names an output that its node lacks", excerpt(text)));
    }
    if (op.output_desc().empty()) skipped_outputs_ += std::max<int64_t>(edge.index - ops_[edge.op].results_read, 0);
    ops_[edge.op].results_read = std::max(ops_[edge.op].results_read, edge.index + 1);
    return edge;
  }

  void connect(size_t position) {
    Op& op = ops_[position];
    for (const std::string& text : def(position).input()) {
      if (text.empty()) {
        op.inputs.emplace_back();
      } else if (!text.ends_with(":-1")) {
        op.waits_for.push_back(op.inputs.emplace_back(edge_of(text))->op);
      } else if (const auto earlier = by_name_.find(text.substr(0, text.size() - 3)); earlier != by_name_.end()) {
        op.waits_for.push_back(earlier->second);
      }
    }
    while (!op.inputs.empty() && !op.inputs.back()) op.inputs.pop_back();
  }

  // NetOutput's inputs, else those that the graph lists, else what nothing reads.
  std::vector<Edge> find_outputs() {
    std::vector<Edge> outputs;
    for (size_t position = 0; position < ops_.size(); ++position) {
      if (def(position).type() != "NetOutput") continue;
      output_names_ = bookkeeping(def(position).attr(), kOutputNames);
      for (const std::optional<Edge>& edge : ops_[position].inputs) {
        if (edge) outputs.push_back(*edge);
      }
    }
    if (!outputs.empty() || has_errors(diagnostics_)) return outputs;
    try {
      for (const std::string& text : source_.output()) outputs.push_back(edge_of(text));
      std::erase_if(outputs, [](const Edge& edge) { return edge.index == kControl; });
      for (size_t position = 0; source_.output().empty() && position < ops_.size(); ++position) {
        if (ops_[position].results_read == 0 && !ops_[position].inputs.empty() &&
            !def(position).output_desc().empty()) {
          outputs.push_back(edge_of(def(position).name() + ":0"));
        }
      }
      if (outputs.empty()) throw RuleError(kNoOutputs, "the graph has no NetOutput node and lists no outputs");
    } catch (const RuleError& error) {
      report(error, "");
    }
    return outputs;
  }

  // The file's order where that will do. Nodes on a cycle come last, for the checker to name.
  std::vector<size_t> execution_order() const {
    std::vector<std::vector<size_t>> followers(ops_.size());
    std::vector<size_t> waiting(ops_.size());
    std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
    for (size_t position = 0; position < ops_.size(); ++position) {
      for (const size_t earlier : ops_[position].waits_for) followers[earlier].push_back(position);
      waiting[position] = ops_[position].waits_for.size();
      if (waiting[position] == 0) ready.push(position);
    }
    std::vector<size_t> order;
    while (!ready.empty()) {
      order.push_back(ready.top());
      ready.pop();
      for (const size_t follower : followers[order.back()]) {
        if (--waiting[follower] == 0) ready.push(follower);
      }
    }
    for (size_t position = 0; position < ops_.size(); ++position) {
      if (waiting[position] > 0) order.push_back(position);
    }
    return order;
  }

  void declare(size_t position, size_t index, const Description& described) {
    ops_[position].formats[index] = described.format;
    Value& value = graph_.values[ops_[position].results[index]];
    value.has_type = true;
    value.has_rank = described.sizes != Sizes{-2};
    value.type.dtype = described.dtype;
    if (described.is_tiled()) value.type.layout = described.format;
    for (size_t axis = 0; value.has_rank && axis < described.sizes.size(); ++axis) {
      value.type.shape.push_back(described.sizes[axis] < 0 ? graph_.symbols.unknown() : Dim(described.sizes[axis]));
    }
  }

  void add_results(size_t position) {
    ge_ir::OpDef& source = def(position);
    Op& op = ops_[position];
    if (source.type() == "NetOutput") return;
    const int64_t count =
        is_input(source) || is_constant(source) ? 1 : std::max<int64_t>(source.output_desc_size(), op.results_read);
    for (int64_t i = 0; i < count; ++i) {
      const std::string name = i == 0 ? source.name() : fmt::format("{}:{}", source.name(), i);
      op.results.push_back(graph_.add_value({.name = name, .has_type = false}));
    }
    op.formats.resize(op.results.size());
    if (is_input(source)) return add_input(position);
    if (is_constant(source)) return add_constant(position);
    // Before GE's own inference has run, a descriptor holds a float scalar whatever the tensor is.
    const bool has_meaning = ge_ops::find_graph_definition(source.type()) || ge::find_builtin(source.type());
    for (int i = 0; i < source.output_desc_size(); ++i) {
      const ge_ir::TensorDescriptor& descriptor = source.output_desc(i);
      const bool is_unset =
          descriptor.dtype() == ge_ir::DT_UNDEFINED || (has_meaning && descriptor.shape().dim().empty());
      if (!is_unset) declare(position, static_cast<size_t>(i), description_of(descriptor));
    }
  }

  void add_input(size_t position) {
    const ge_ir::OpDef& source = def(position);
    inputs_.emplace_back(attributes_of(source.attr()).integer("index", std::ssize(inputs_)), ops_[position].results[0]);
    const bool has_output = !source.output_desc().empty();
    if (!has_output && source.input_desc().empty()) throw RuleError(kUndescribed, "the input has no type or shape");
    const bool prefers_input =
        !has_output || (source.output_desc(0).shape().dim().empty() && !source.input_desc().empty());
    declare(position, 0, description_of(prefers_input ? source.input_desc(0) : source.output_desc(0)));
  }

  void add_constant(size_t position) {
    Weight weight = take_weight(def(position), path_);
    declare(position, 0, weight.description);
    if (weight.data) graph_.values[ops_[position].results[0]].constant = Constant{std::move(*weight.data), {}};
    ops_[position].is_valueless = !weight.data;
    valueless_ += weight.data ? 0 : 1;
  }

  // What the reader's own descriptor states, or else the producer's.
  std::string input_format(size_t position, size_t port) {
    const ge_ir::OpDef& source = def(position);
    const auto index = static_cast<int>(port);
    std::string own = index < source.input_desc_size() ? format_of(source.input_desc(index)) : "";
    const std::optional<Edge>& edge = ops_[position].inputs[port];
    if (!edge || !(own.empty() || own == "ND")) return own;
    return ops_[edge->op].formats[static_cast<size_t>(edge->index)];
  }

  void add_node(size_t position) {
    const ge_ir::OpDef& source = def(position);
    const Op& op = ops_[position];
    if (op.is_valueless) {
      graph_.nodes.push_back(
          {.op = std::string(ge_ops::kValuelessConstant), .name = source.name(), .outputs = op.results});
    }
    // A node with neither operands nor results only orders others.
    const bool is_idle = op.results.empty() && op.inputs.empty() && source.subgraph_name().empty();
    if (is_idle || is_input(source) || is_constant(source) || source.type() == "NetOutput") return;

    Node node{.op = std::string(ge::kOpPrefix) + source.type(),
              .name = source.name(),
              .outputs = op.results,
              .attrs = attributes_of(source.attr())};
    const bool is_pooling = ge::find_builtin(source.type()) != nullptr;
    Json::Array formats;
    for (size_t port = 0; port < op.inputs.size(); ++port) {
      node.inputs.push_back(op.inputs[port] ? value_at(*op.inputs[port]) : graph_.add_value(absent_operand()));
      const std::string& format = formats.emplace_back(input_format(position, port)).as_string();
      TensorType& type = graph_.values[node.inputs.back()].type;
      if (is_pooling && type.shape.size() == 4 && (format == "NCHW" || format == "NHWC")) type.layout = format;
    }
    if (reads_formats(source.type())) node.attrs.set(ge_ops::kInputFormats, std::move(formats));
    if (!source.subgraph_name().empty()) node.attrs.set(ge_ops::kHasSubgraphs, true);
    if (!is_pooling && (has_tiled(node.inputs) || has_tiled(node.outputs))) {
      node.attrs.set(ge_ops::kCompiled, "given only in tiles");
    }
    if (node.attrs.integer("fusion_scope", -1) >= 0) node.attrs.set(ge_ops::kCompiled, "fused with other operators");
    graph_.nodes.push_back(std::move(node));
  }

  bool has_tiled(const std::vector<ValueId>& ids) const {
    return std::any_of(ids.begin(), ids.end(), [&](ValueId id) {
      return graph_.type(id).layout != kDefaultLayout && Description{.format = graph_.type(id).layout}.is_tiled();
    });
  }

  void restore_output_names() {
    if (!output_names_.is_array() || output_names_.as_array().size() != graph_.outputs.size()) return;
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const Json& name = output_names_.as_array()[i];
      if (name.is_string()) graph_.values[graph_.outputs[i]].name = name.as_string();
    }
  }

  ge_ir::GraphDef& source_;
  const std::string& path_;
  Diagnostics& diagnostics_;
  Graph graph_;
  std::vector<Op> ops_;  // In the file's order.
  std::unordered_map<std::string, size_t> by_name_;
  std::vector<std::pair<int64_t, ValueId>> inputs_;  // Each with its attribute `index`.
  Json output_names_;
  size_t valueless_ = 0;
  int64_t skipped_outputs_ = 0;
};

Graph read_ge(const std::string& path, Encoding encoding, Diagnostics& diagnostics) {
  ge_ir::GraphDef source = decode_graph(path, encoding);
  return Reader(source, path, diagnostics).run();
}

const ModelReader kReader(Format::Ge, read_ge);

}  // namespace
}  // namespace msconv::ge_format
