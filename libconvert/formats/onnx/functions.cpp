#include "libconvert/formats/onnx/functions.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "libconvert/formats/onnx/tensors.h"
#include "libconvert/ir/diagnostic.h"

namespace msconv::onnx_format {
namespace {

using ::onnx::AttributeProto;
using ::onnx::FunctionProto;
using ::onnx::NodeProto;

const Rule kCall{"onnx.function.call", Basis::Format, "A call has no more inputs and outputs than its function."};
const Rule kGrowth{"onnx.function.size", Basis::Format,
                   "Functions nest at most 64 deep, and inline to at most 500,000 nodes and 256 MiB."};

constexpr size_t kMostDepth = 64;
constexpr size_t kMostNodes = 500'000;
constexpr size_t kMostBytes = size_t{256} << 20;

// Fields that came with IR versions 9 and 10.
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;
constexpr int kNodeOverload = 8;

class Inliner {
 public:
  explicit Inliner(::onnx::ModelProto& model) : graph_(*model.mutable_graph()) {
    for (const FunctionProto& function : model.functions()) {
      functions_[{function.domain(), function.name(), newer_fields(function.unknown_fields(), kFunctionOverload)}] =
          &function;
    }
    for (const auto& input : graph_.input()) taken_.insert(input.name());
    for (const auto& weights : graph_.initializer()) taken_.insert(weights.name());
    for (const NodeProto& node : graph_.node()) taken_.insert(node.output().begin(), node.output().end());
  }

  void run() {
    google::protobuf::RepeatedPtrField<NodeProto> written;
    written.Swap(graph_.mutable_node());
    size_t nodes = 0;
    for (const NodeProto& node : written) {
      const FunctionProto* function = callee_of(node);
      if (function == nullptr) continue;
      nodes += inlined_size(*function, 1);
      if (nodes > kMostNodes) refuse_growth(*function);
    }
    for (NodeProto& node : written) add(std::move(node), 0);
  }

 private:
  [[noreturn]] static void refuse_growth(const FunctionProto& function) {
    throw RuleError(kGrowth, fmt::format("the function {} calls itself, nests over {} deep, or inlines to over {} "
                                         "nodes or {} MiB",
                                         function.name(), kMostDepth, kMostNodes, kMostBytes >> 20));
  }

  const FunctionProto* callee_of(const NodeProto& node) const {
    const auto called =
        functions_.find({node.domain(), node.op_type(), newer_fields(node.unknown_fields(), kNodeOverload)});
    return called == functions_.end() ? nullptr : called->second;
  }

  // Counted without inlining, since a few lines of calls can stand for any number of nodes.
  size_t inlined_size(const FunctionProto& function, size_t depth) {
    if (const auto known = sizes_.find(&function); known != sizes_.end()) return known->second;
    if (depth > kMostDepth + 1) refuse_growth(function);
    auto size = static_cast<size_t>(function.node_size());
    for (const NodeProto& node : function.node()) {
      if (const FunctionProto* callee = callee_of(node)) size += inlined_size(*callee, depth + 1);
    }
    if (size > kMostNodes) refuse_growth(function);
    return sizes_[&function] = size;
  }

  void add(NodeProto node, size_t depth) {
    if (const FunctionProto* function = callee_of(node)) return add_body(*function, node, depth + 1);
    *graph_.add_node() = std::move(node);
  }

  void add_body(const FunctionProto& function, const NodeProto& call, size_t depth) {
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
      throw RuleError(
          kCall, fmt::format("a call of {} has {} inputs and {} outputs; it may have up to {} and {}", function.name(),
                             call.input_size(), call.output_size(), function.input_size(), function.output_size()));
    }
    const std::string prefix = (call.name().empty() ? call.op_type() : call.name()) + '/';
    std::map<std::string, std::string> names{{"", ""}};
    for (int i = 0; i < function.input_size(); ++i)
      names[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    for (int i = 0; i < call.output_size(); ++i) {
      if (call.output(i).empty() || names.emplace(function.output(i), call.output(i)).second) continue;
      // The function hands back an input, or one value twice.
      NodeProto& copy = *graph_.add_node();
      copy.set_op_type("Identity");
      copy.add_input(names[function.output(i)]);
      copy.add_output(call.output(i));
    }
    const auto rename = [&](std::string& name) {
      const auto [entry, is_new] = names.try_emplace(name);
      if (is_new) entry->second = fresh(prefix + name);
      name = entry->second;
    };
    const std::map<std::string, AttributeProto> arguments = arguments_of(function, call);
    for (NodeProto node : function.node()) {
      std::for_each(node.mutable_input()->begin(), node.mutable_input()->end(), rename);
      std::for_each(node.mutable_output()->begin(), node.mutable_output()->end(), rename);
      if (!node.name().empty()) node.set_name(prefix + node.name());
      bind_attributes(node, arguments);
      bytes_ += node.ByteSizeLong();
      if (depth > kMostDepth || bytes_ > kMostBytes) refuse_growth(function);
      add(std::move(node), depth);
    }
  }

  static std::map<std::string, AttributeProto> arguments_of(const FunctionProto& function, const NodeProto& call) {
    std::map<std::string, AttributeProto> arguments;
    for (const std::string& bytes : newer_fields(function.unknown_fields(), kFunctionDefaults)) {
      AttributeProto fallback;
      if (!fallback.ParseFromString(bytes)) throw RuleError(kCall, "a default of " + function.name() + " is damaged");
      arguments[fallback.name()] = fallback;
    }
    for (const AttributeProto& given : call.attribute()) arguments[given.name()] = given;
    return arguments;
  }

  // An attribute that refers to one that the call leaves out is itself left out.
  static void bind_attributes(NodeProto& node, const std::map<std::string, AttributeProto>& arguments) {
    google::protobuf::RepeatedPtrField<AttributeProto> written;
    written.Swap(node.mutable_attribute());
    for (AttributeProto& attribute : written) {
      if (attribute.ref_attr_name().empty()) {
        *node.add_attribute() = std::move(attribute);
      } else if (const auto argument = arguments.find(attribute.ref_attr_name()); argument != arguments.end()) {
        (*node.add_attribute() = argument->second).set_name(attribute.name());
      }
    }
  }

  std::string fresh(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) name = fmt::format("{}_{}", wanted, ++repeats_);
    return name;
  }

  ::onnx::GraphProto& graph_;
  std::map<std::tuple<std::string, std::string, std::vector<std::string>>, const FunctionProto*> functions_;
  std::set<std::string> taken_;
  std::map<const FunctionProto*, size_t> sizes_;
  size_t bytes_ = 0;
  size_t repeats_ = 0;
};

}  // namespace

void inline_functions(::onnx::ModelProto& model) {
  if (model.functions_size() > 0) Inliner(model).run();
}

}  // namespace msconv::onnx_format
