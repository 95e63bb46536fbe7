// Turns an ONNX model into a Graph. ops/onnx/conventions.h says how it is held.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <queue>
#include <set>
#include <unordered_map>

#include "libconvert/formats/onnx/functions.h"
#include "libconvert/formats/onnx/tensors.h"
#include "libconvert/formats/recognise.h"
#include "libconvert/ops/onnx/conventions.h"
#include "libconvert/ops/op.h"

namespace msconv::onnx_format {
namespace {

using ::onnx::AttributeProto;
using ::onnx::NodeProto;
using ::onnx::TypeProto;

const Rule kOpset{"onnx.opset", Basis::Format, "An ONNX model imports one version of the default operator set."};
const Rule kLaterOpset{"onnx.opset.unsupported", Basis::Format,
                       "An ONNX model's opset is one whose operators are known to mean what they do in opset 21."};
const Rule kValueKind{"onnx.value-kind.unsupported", Basis::Format,
                      "The inputs, outputs and constants of an ONNX model are dense tensors."};
const Rule kUntyped{"onnx.input.untyped", Basis::Format, "An input of an ONNX model declares its type."};
const Rule kUndefined{"onnx.value.undefined", Basis::Format,
                      "What an ONNX node or output names is an input, an initializer or a node's result."};
const Rule kRedefined{"onnx.value.redefined", Basis::Format, "An ONNX model defines each name once."};
const Rule kConstantValue{"onnx.constant.value", Basis::Format, "A Constant node has one result and one value."};
const Rule kAttributeCount{"onnx.attribute.too-many", Basis::Format, "An ONNX node has at most 1,024 attributes."};
const Rule kNoOutputs{"onnx.graph.no-outputs", Basis::Format, "An ONNX graph, and each of its nodes, has an output."};

// Opsets 22 to 28 add operators and element types, and change the meaning of only these older operators.
constexpr int64_t kNewestKnownOpset = 28;
constexpr std::array<std::pair<std::string_view, int64_t>, 3> kChangedSince{
    {{"onnx.BitShift", 28}, {"onnx.Mod", 28}, {"onnx.SpaceToDepth", 28}}};

constexpr int kMostAttributes = 1024;  // Adding one costs a search.
constexpr int64_t kMostAttributeElements = 4096;

[[noreturn]] void refuse_kind(std::string_view kind) {
  throw RuleError(kValueKind,
                  fmt::format("it is {}, which is unsupported; export the model with dense tensors alone", kind));
}

template <typename Field>
Json::Array list_of(const Field& field) {
  return {field.begin(), field.end()};
}

// The file's order wherever that is one of execution. Nodes on a cycle come last, for the check to report.
void sort_nodes(Graph& graph) {
  std::vector<bool> is_made(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) is_made[id] = true;
  }
  std::vector<std::vector<size_t>> readers(graph.values.size());
  std::vector<size_t> waits_for(graph.nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId id : graph.nodes[i].inputs) {
      if (!is_made[id]) continue;
      readers[id].push_back(i);
      ++waits_for[i];
    }
    if (waits_for[i] == 0) ready.push(i);
  }
  std::vector<Node> sorted;
  sorted.reserve(graph.nodes.size());
  while (!ready.empty()) {
    sorted.push_back(std::move(graph.nodes[ready.top()]));
    ready.pop();
    for (const ValueId id : sorted.back().outputs) {
      for (const size_t reader : readers[id]) {
        if (--waits_for[reader] == 0) ready.push(reader);
      }
    }
  }
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (waits_for[i] > 0) sorted.push_back(std::move(graph.nodes[i]));
  }
  graph.nodes = std::move(sorted);
}

class Reader {
 public:
  Reader(const std::string& path, Diagnostics& diagnostics) : decoder_(path), diagnostics_(diagnostics) {
    parse_file(path, FileMessage::OnnxModel, model_);
  }

  Graph read() {
    graph_.name = model_.graph().name();
    if (!attempt("", "", [&] { read_opset(); }) || !attempt("", "", [&] { inline_functions(model_); })) return graph_;
    read_inputs();
    read_initializers();
    for (const NodeProto& node : model_.graph().node()) define_results(node);
    for (NodeProto& node : *model_.mutable_graph()->mutable_node()) read_node(node);
    read_declarations();
    sort_nodes(graph_);
    return std::move(graph_);
  }

 private:
  void report(const Rule& rule, const std::string& node, std::string message) {
    diagnostics_.push_back({&rule, Severity::Error, std::move(message), {}, node});
  }

  // Reports a broken rule as being about `subject`, and returns whether there was none.
  template <typename Action>
  bool attempt(const std::string& node, const std::string& subject, const Action& action) {
    try {
      action();
      return true;
    } catch (const RuleError& error) {
      // One missing file would otherwise be reported for each of its tensors.
      const bool is_repeat =
          error.rule->label.starts_with("onnx.external") && !external_faults_.insert(error.what()).second;
      if (!is_repeat) report(*error.rule, node, subject.empty() ? error.what() : subject + ": " + error.what());
      return false;
    }
  }

  void read_opset() {
    std::set<int64_t> versions;
    const auto collect = [&](const auto& imports) {
      for (const auto& entry : imports) {
        if (is_default_domain(entry.domain())) versions.insert(entry.version());
      }
    };
    collect(model_.opset_import());
    for (int i = 0; versions.empty() && i < model_.functions_size(); ++i) collect(model_.functions(i).opset_import());
    const auto& nodes = model_.graph().node();
    if (versions.empty() && model_.ir_version() < 3) versions.insert(1);  // Before opsets were listed.
    if (versions.empty() && std::none_of(nodes.begin(), nodes.end(),
                                         [](const NodeProto& node) { return is_default_domain(node.domain()); })) {
      return;
    }
    if (versions.size() != 1 || *versions.begin() < 1) {
      throw RuleError(kOpset, fmt::format("the model imports the opsets {} of the default domain; it must import one, "
                                          "of 1 or more. A file that names none may be truncated",
                                          to_string(Sizes(versions.begin(), versions.end()))));
    }
    graph_.opset = *versions.begin();
    if (graph_.opset <= kNewestKnownOpset) return;
    report(kLaterOpset, "",
           fmt::format("opset {} is unsupported, as its operators may have changed; export the model with opset {} or "
                       "an earlier one",
                       graph_.opset, onnx_ops::kNewestOpset));
  }

  // A value has no type until one is read or inferred, and nothing that reads it is checked meanwhile.
  ValueId define(const std::string& name, const std::string& node) {
    const ValueId id = graph_.add_value({.name = name, .has_type = false});
    if (!name.empty() && !ids_.emplace(name, id).second) {
      report(kRedefined, node, fmt::format("'{}' is defined a second time; each name must be defined once", name));
    }
    return id;
  }

  ValueId find(const std::string& name, const std::string& node, std::string_view role) {
    if (const auto known = ids_.find(name); known != ids_.end()) return known->second;
    report(kUndefined, node, fmt::format("the {} '{}' is no input, initializer or result of a node", role, name));
    return define(name, node);
  }

  Dim size_of(const ::onnx::TensorShapeProto::Dimension& dim) {
    if (dim.has_dim_value() && dim.dim_value() >= 0) return dim.dim_value();
    const std::string& label = dim.dim_param();
    if (label.empty() || label == "?") return graph_.symbols.unknown();
    if (const auto known = symbols_.find(label); known != symbols_.end()) return known->second;
    // Any text may name a size here, and a symbol must be an identifier.
    std::string name = std::isdigit(static_cast<unsigned char>(label[0])) != 0 ? '_' + label : label;
    std::replace_if(name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    if (graph_.symbols.by_name().contains(name)) name += fmt::format("_{}", symbols_.size());
    return symbols_[label] = graph_.symbols.named(name);
  }

  // Leaves the value alone if the type says nothing.
  void declare(ValueId id, const TypeProto& type) {
    if (type.has_sequence_type()) refuse_kind("a sequence");
    if (type.has_map_type()) refuse_kind("a map");
    if (type.has_optional_type()) refuse_kind("an optional value");
    if (type.has_sparse_tensor_type()) refuse_kind("a sparse tensor");
    const TypeProto::Tensor& tensor = type.tensor_type();
    if (tensor.elem_type() == 0) return;
    TensorType declared{supported_dtype(tensor.elem_type())};
    Sizes stated;
    stated.reserve(static_cast<size_t>(tensor.shape().dim_size()));
    for (const auto& dim : tensor.shape().dim()) stated.push_back(dim.dim_value());
    require_shape_limits(stated);
    for (const auto& dim : tensor.shape().dim()) declared.shape.push_back(size_of(dim));
    Value& value = graph_.values[id];
    value.type = std::move(declared);
    value.has_type = true;
    value.has_rank = tensor.has_shape();
  }

  // Old models list their weights among the inputs.
  void read_inputs() {
    std::set<std::string_view> weights;
    for (const auto& tensor : model_.graph().initializer()) weights.insert(tensor.name());
    for (const auto& input : model_.graph().input()) {
      if (weights.contains(input.name())) continue;
      const ValueId id = define(input.name(), "");
      graph_.inputs.push_back(id);
      attempt("", fmt::format("input '{}'", input.name()), [&] {
        declare(id, input.type());
        if (!graph_.values[id].has_type) throw RuleError(kUntyped, "it must declare its element type");
      });
    }
  }

  void set_constant(ValueId id, Tensor data) {
    Value& value = graph_.values[id];
    value.type = {data.dtype(), shape_of(data.shape())};
    value.has_type = true;
    value.constant = Constant{std::move(data), {}};
  }

  void read_initializers() {
    for (auto& tensor : *model_.mutable_graph()->mutable_initializer()) {
      const ValueId id = define(tensor.name(), "");
      attempt("", fmt::format("initializer '{}'", tensor.name()), [&] { set_constant(id, decoder_.take(tensor)); });
    }
    for (const auto& sparse : model_.graph().sparse_initializer()) {
      define(sparse.values().name(), "");
      attempt("", fmt::format("initializer '{}'", sparse.values().name()), [] { refuse_kind("a sparse tensor"); });
    }
  }

  static std::string name_of_node(const NodeProto& node) {
    if (!node.name().empty()) return node.name();
    const auto named =
        std::find_if(node.output().begin(), node.output().end(), [](const auto& name) { return !name.empty(); });
    return named == node.output().end() ? node.op_type() : *named;
  }

  // An empty name stands for an optional operand or result that is left out.
  static int count_listed(const google::protobuf::RepeatedPtrField<std::string>& names) {
    int count = names.size();
    while (count > 0 && names[count - 1].empty()) --count;
    return count;
  }

  void define_results(const NodeProto& node) {
    std::vector<ValueId>& results = results_.emplace();
    const int count = count_listed(node.output());
    for (int i = 0; i < count; ++i) results.push_back(define(node.output(i), name_of_node(node)));
  }

  Tensor constant_value(AttributeProto& value) {
    const auto of_floats = [](Sizes shape, const std::vector<double>& numbers) {
      return Tensor::from_doubles(DType::Float32, std::move(shape), numbers);
    };
    const std::string& kind = value.name();
    if (kind == "value") return decoder_.take(*value.mutable_t());
    if (kind == "value_float") return of_floats({}, {value.f()});
    if (kind == "value_floats") return of_floats({value.floats_size()}, {value.floats().begin(), value.floats().end()});
    if (kind == "value_int") return Tensor::from_integers(DType::Int64, {}, Sizes{value.i()});
    if (kind == "value_ints") {
      return Tensor::from_integers(DType::Int64, {value.ints_size()}, Sizes(value.ints().begin(), value.ints().end()));
    }
    if (kind == "sparse_value") refuse_kind("a sparse tensor");
    if (kind.starts_with("value_string")) refuse_kind("text");
    throw RuleError(kConstantValue, fmt::format("its attribute is '{}'; it must be 'value' or a form of that", kind));
  }

  // Null for a kind that no supported operator takes. The oldest files do not state the kind.
  Json attribute_value(AttributeProto& attribute) {
    const auto is = [&](AttributeProto::AttributeType kind, bool is_filled) {
      return attribute.type() == kind || (attribute.type() == AttributeProto::UNDEFINED && is_filled);
    };
    if (is(AttributeProto::FLOAT, attribute.has_f())) return double{attribute.f()};
    if (is(AttributeProto::INT, attribute.has_i())) return attribute.i();
    if (is(AttributeProto::STRING, attribute.has_s())) return attribute.s();
    if (is(AttributeProto::FLOATS, attribute.floats_size() > 0)) return list_of(attribute.floats());
    if (is(AttributeProto::INTS, attribute.ints_size() > 0)) return list_of(attribute.ints());
    if (is(AttributeProto::STRINGS, attribute.strings_size() > 0)) return list_of(attribute.strings());
    if (!is(AttributeProto::TENSOR, attribute.has_t())) return {};
    const Tensor tensor = decoder_.take(*attribute.mutable_t());
    if (is_complex(tensor.dtype()) || tensor.size() > kMostAttributeElements)
      refuse_kind("a complex or a large attribute");
    return onnx_ops::tensor_attribute(tensor);
  }

  void read_node(NodeProto& written) {
    const std::string domain = is_default_domain(written.domain()) ? "" : written.domain() + '.';
    Node node{.op = fmt::format("{}{}{}", onnx_ops::kPrefix, domain, written.op_type()),
              .name = name_of_node(written),
              .outputs = std::move(results_.front())};
    results_.pop();
    if (node.outputs.empty())
      return report(kNoOutputs, node.name, written.op_type() + " has no output; it must have one");
    if (domain.empty() && written.op_type() == "Constant") {
      attempt(node.name, "Constant", [&] {
        if (written.attribute_size() != 1 || node.outputs.size() != 1) {
          throw RuleError(kConstantValue, "it must have one attribute and one output");
        }
        set_constant(node.outputs[0], constant_value(*written.mutable_attribute(0)));
      });
      return;
    }
    const int count = count_listed(written.input());
    for (int i = 0; i < count; ++i) {
      const std::string& name = written.input(i);
      node.inputs.push_back(name.empty() ? graph_.add_value(absent_operand()) : find(name, node.name, "operand"));
    }
    for (const auto& [op, opset] : kChangedSince) {
      if (op != node.op || graph_.opset < opset || graph_.opset > kNewestKnownOpset) continue;
      report(kLaterOpset, node.name,
             fmt::format("{} changed in opset {}, and its new form is unsupported; export the model with opset {}",
                         written.op_type(), opset, onnx_ops::kNewestOpset));
    }
    if (written.attribute_size() > kMostAttributes) {
      return report(kAttributeCount, node.name,
                    fmt::format("it has {} attributes; it may have {}", written.attribute_size(), kMostAttributes));
    }
    // An operator that is refused by name needs no second reason.
    for (int i = 0; find_op(node.op) != nullptr && i < written.attribute_size(); ++i) {
      AttributeProto& attribute = *written.mutable_attribute(i);
      const auto read_value = [&] {
        if (Json value = attribute_value(attribute); !value.is_null())
          node.attrs.set(attribute.name(), std::move(value));
      };
      if (!attempt(node.name, fmt::format("attribute '{}'", attribute.name()), read_value)) return;
    }
    graph_.nodes.push_back(std::move(node));
  }

  void read_declarations() {
    std::vector<bool> is_result(graph_.values.size());
    for (const Node& node : graph_.nodes) {
      for (const ValueId id : node.outputs) is_result[id] = true;
    }
    for (const auto& hint : model_.graph().value_info()) {
      const auto known = ids_.find(hint.name());
      try {
        if (known != ids_.end() && is_result[known->second]) declare(known->second, hint.type());
      } catch (const RuleError&) {
        continue;  // It is only a hint, and the node that makes such a value is refused in its own right.
      }
    }
    for (const auto& output : model_.graph().output()) {
      const ValueId id = find(output.name(), "", "output");
      graph_.outputs.push_back(id);
      if (id >= is_result.size() || !is_result[id]) continue;
      attempt("", fmt::format("output '{}'", output.name()), [&] { declare(id, output.type()); });
    }
    if (graph_.outputs.empty()) report(kNoOutputs, "", "the graph has no output; it must have one");
  }

  ::onnx::ModelProto model_;
  TensorDecoder decoder_;
  Diagnostics& diagnostics_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> ids_;
  std::unordered_map<std::string, Dim> symbols_;  // By dim_param.
  std::queue<std::vector<ValueId>> results_;      // Of the nodes that are still to be read.
  std::set<std::string> external_faults_;
};

const ModelReader kReader{Format::Onnx, [](const std::string& path, Encoding /*encoding*/, Diagnostics& diagnostics) {
                            return Reader(path, diagnostics).read();
                          }};

}  // namespace
}  // namespace msconv::onnx_format
