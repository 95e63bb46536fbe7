#include "libconvert/check/types.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "libconvert/ir/dim_expr.h"
#include "libconvert/ops/ge/lookup.h"
#include "libconvert/ops/onnx/conventions.h"
#include "libconvert/ops/op.h"

namespace msconv {
namespace {

const Rule kResultCount{"result.count", Basis::Format, "An op declares as many results as its operator gives."};
const Rule kResultType{"result.dtype", Basis::Format, "A result's declared type is the one that its operator gives."};
const Rule kResultShape{"result.shape", Basis::Mathematics,
                        "A result's declared shape is the one that its operator gives; [] and [1] count as equal."};
const Rule kFloatTruth{"result.float-for-bool", Basis::Format,
                       "A comparison gives bool. Where it declares a float type, its result is 0 or 1."};
const Rule kStaleHint{"onnx.value-info.stale", Basis::Format,
                      "An ONNX model's value_info agrees with what the operators give. Where not, it is ignored."};
const Rule kUnknownRank{"input.rank.unknown", Basis::Format,
                        "An input of unknown rank, written [-2], gets its shape from --shape or --inputs."};

bool is_scalar(const Shape& shape) { return shape.empty() || (shape.size() == 1 && shape[0] == Dim(1)); }

class TypeChecker {
 public:
  TypeChecker(Graph& graph, const Target& target, std::span<const Tensor* const> data, Findings& findings)
      : graph_(graph), target_(target), data_(data), findings_(findings) {}

  void run() {
    // Until its node has passed, a result is as good as its declaration.
    is_known_.reserve(graph_.values.size());
    for (const Value& value : graph_.values) {
      is_known_.push_back(value.has_type && value.has_rank && is_static(value.type.shape));
    }
    for (const ValueId id : graph_.inputs) admit_input(id);
    outputs_.insert(graph_.outputs.begin(), graph_.outputs.end());
    for (Node& node : graph_.nodes) {
      for (const ValueId id : node.outputs) admit_result(id);
      // An operator that we lack is named whatever its operands, so that one pass lists them all.
      const bool is_lacking =
          graph_.is_model() && (find_op(node.op) == nullptr || ge_ops::is_refused(graph_, node, target_));
      if (is_lacking || std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return is_known_[id]; }))
        check(node);
    }
  }

 private:
  void admit_input(ValueId id) {
    const Value& input = graph_.values[id];
    is_known_[id] = input.has_type && input.has_rank;
    for (const Dim& dim : input.type.shape) collect_symbols(dim, free_symbols_);
    if (input.has_rank) return;
    const std::string_view spelling = graph_.format == Format::Onnx ? "it declares no shape" : "its shape is [-2]";
    findings_.diagnostics.push_back(
        {&kUnknownRank, Severity::Error,
         fmt::format("the rank of input '{0}' is unknown ({1}), so nothing that reads it can be checked; "
                     "give its shape with --shape {0}=SIZES or --inputs",
                     input.name, spelling),
         input.where});
  }

  void admit_result(ValueId id) {
    Value& result = graph_.values[id];
    result.contents = nullptr;
    if (!graph_.is_model() || !result.has_type || !result.has_rank) return;
    const Shape& shape = result.type.shape;
    is_known_[id] = std::none_of(shape.begin(), shape.end(), [&](const Dim& size) { return says_nothing(size); });
  }

  static bool is_onnx(const Node& node) { return node.op.starts_with(onnx_ops::kPrefix); }

  void check(Node& node) {
    const size_t diagnostics_before = findings_.diagnostics.size();
    const size_t claims_before = findings_.open_claims.size();
    std::vector<TensorType> results;
    if (passes(node, findings_, results)) {
      adopt(node, results);
      return;
    }
    findings_.open_claims.resize(claims_before);
    if (follows_from_earlier_error(node)) {
      findings_.diagnostics.resize(diagnostics_before);
    } else if (results.size() == node.outputs.size()) {
      for (size_t i = 0; i < results.size(); ++i) disputed_.emplace(node.outputs[i], std::move(results[i]));
    }
  }

  // True if the node passes once its operands have the types that were inferred for them, not the declared ones.
  bool follows_from_earlier_error(const Node& node) {
    std::set<ValueId> operands;
    for (const ValueId id : node.inputs) {
      if (disputed_.contains(id)) operands.insert(id);
    }
    if (operands.empty()) return false;
    const auto swap_types = [&] {
      for (const ValueId id : operands) std::swap(graph_.values[id].type, disputed_.at(id));
    };
    Findings ignored;
    std::vector<TensorType> results;
    swap_types();
    const bool would_pass = passes(node, ignored, results);
    swap_types();
    return would_pass;
  }

  // Leaves the inferred types in `results` if the operator's own rules hold.
  bool passes(const Node& node, Findings& findings, std::vector<TensorType>& results) {
    // An operator must not take the empty shape of an unknown rank for a scalar's.
    std::vector<ValueId> hidden;
    for (const ValueId id : node.outputs) {
      if (!graph_.values[id].has_rank) hidden.push_back(id);
    }
    Call call(graph_, node, target_, findings, data_);
    for (const ValueId id : hidden) graph_.values[id].has_type = false;
    const bool is_legal = infer(call);
    for (const ValueId id : hidden) graph_.values[id].has_type = true;
    if (!is_legal) return false;

    results = call.results();
    if (node.outputs.empty()) return true;
    // A model may leave off the last results of a node.
    if (graph_.is_model() && results.size() > node.outputs.size()) results.resize(node.outputs.size());
    if (results.size() != node.outputs.size()) {
      return call.require(false, kResultCount,
                          fmt::format("{} declares {} result{}, but gives {}", node.op, node.outputs.size(),
                                      node.outputs.size() == 1 ? "" : "s", results.size()));
    }
    for (size_t i = 0; i < results.size(); ++i) {
      Value& declared = graph_.values[node.outputs[i]];
      declared.contents = call.result_contents(i);
      if (!declared.has_type) continue;
      if (is_onnx(node)) {
        compare_with_hint(call, node.outputs[i], results[i]);
        continue;
      }
      compare_dtype(call, declared, results[i].dtype);
      if (declared.has_rank) compare_shape(call, declared, results[i].shape);
    }
    return !call.has_failed();
  }

  // Tools that edit ONNX models leave stale declarations behind, and name dynamic sizes loosely. So only an output of
  // the graph is held to its declaration, and only to the sizes that are fixed on both sides.
  void compare_with_hint(Call& call, ValueId id, const TensorType& inferred) const {
    const Value& declared = graph_.values[id];
    const Shape& shape = declared.type.shape;
    const auto may_agree = [](const Dim& a, const Dim& b) { return !a.is_static() || !b.is_static() || a == b; };
    const bool shape_fits =
        !declared.has_rank || (is_scalar(shape) && is_scalar(inferred.shape)) ||
        std::equal(shape.begin(), shape.end(), inferred.shape.begin(), inferred.shape.end(), may_agree);
    if (shape_fits && declared.type.dtype == inferred.dtype) return;
    const std::string message =
        fmt::format("'{}' is declared {}, but {} gives {}", declared.name,
                    declared.has_rank ? to_string(declared.type) : std::string(name_of(declared.type.dtype)),
                    spelled_op(graph_, call.node()), to_string(inferred));
    if (outputs_.contains(id)) {
      call.require(false, shape_fits ? kResultType : kResultShape, message);
    } else {
      call.warn(kStaleHint, message + "; the declaration is ignored");
    }
  }

  // The declaration fills in only the sizes that the data decides.
  void adopt_over_hint(Value& value, TensorType inferred) const {
    const Shape& hinted = value.type.shape;
    const bool is_usable = value.has_type && value.has_rank && hinted.size() == inferred.shape.size();
    for (size_t axis = 0; is_usable && axis < hinted.size(); ++axis) {
      if (says_nothing(inferred.shape[axis]) && !says_nothing(hinted[axis])) inferred.shape[axis] = hinted[axis];
    }
    value.type = std::move(inferred);
  }

  static void compare_dtype(Call& call, const Value& declared, DType inferred) {
    const DType dtype = declared.type.dtype;
    if (dtype == inferred) return;
    const std::string message = fmt::format("'{}' is declared {}, but {} gives {}", declared.name, name_of(dtype),
                                            call.node().op, name_of(inferred));
    // A comparison is what turns two numbers into a truth value.
    const bool is_comparison = inferred == DType::Bool && call.input_count() == 2 && call.input(0).dtype != DType::Bool;
    if (is_comparison && is_float(dtype)) {
      call.warn(kFloatTruth, message + "; it holds 0 or 1");
    } else {
      call.require(false, kResultType, message);
    }
  }

  // A size that no input decides only says "unknown".
  bool says_nothing(const Dim& declared) const {
    std::set<std::string> symbols;
    collect_symbols(declared, symbols);
    return !std::all_of(symbols.begin(), symbols.end(), [&](const auto& name) { return free_symbols_.contains(name); });
  }

  void compare_shape(Call& call, const Value& declared, const Shape& inferred) const {
    const Shape& shape = declared.type.shape;
    if (shape == inferred) return;
    if (is_scalar(shape) && (is_scalar(inferred) || has_fake_result(call.node()))) return;
    const std::string message = fmt::format("'{}' is declared with the shape {}, but {} gives {}", declared.name,
                                            to_string(shape), call.node().op, to_string(inferred));
    if (!call.require(shape.size() == inferred.size(), kResultShape, message)) return;
    for (size_t i = 0; i < shape.size(); ++i) {
      if (!says_nothing(shape[i]) && !call.require(equal(inferred[i], shape[i]), kResultShape, message)) return;
    }
  }

  void adopt(Node& node, std::vector<TensorType>& results) {
    if (node.outputs.empty()) {
      for (size_t i = 0; i < results.size(); ++i) {
        node.outputs.push_back(graph_.add_value({.name = fmt::format("output_{}", i), .has_type = false}));
      }
      is_known_.resize(graph_.values.size());
      if (graph_.is_single_op) graph_.outputs.insert(graph_.outputs.end(), node.outputs.begin(), node.outputs.end());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      Value& value = graph_.values[node.outputs[i]];
      if (is_onnx(node)) {
        adopt_over_hint(value, std::move(results[i]));
      } else if (value.has_type) {
        adopt_shape(value, std::move(results[i].shape), has_fake_result(node));
      } else {
        value.type = std::move(results[i]);
      }
      value.has_type = value.has_rank = true;
      is_known_[node.outputs[i]] = true;
    }
  }

  static void adopt_shape(Value& value, Shape inferred, bool is_fake) {
    Shape& shape = value.type.shape;
    if (value.has_rank && is_scalar(shape)) {
      if (!is_fake || is_scalar(inferred)) return;  // Its readers count axes as the file does.
      value.is_declared_scalar = true;
    } else if (value.has_rank) {
      for (size_t i = 0; i < shape.size(); ++i) {
        if (shape[i].is_static()) inferred[i] = shape[i];
      }
    }
    shape = std::move(inferred);
  }

  Graph& graph_;
  const Target& target_;
  std::span<const Tensor* const> data_;
  Findings& findings_;
  std::vector<bool> is_known_;              // By value: whether its type can be relied on.
  std::map<ValueId, TensorType> disputed_;  // The inferred types of the results whose declaration is wrong.
  std::set<std::string> free_symbols_;
  std::set<ValueId> outputs_;
};

}  // namespace

void check_types(Graph& graph, const Target& target, std::span<const Tensor* const> data, Findings& findings) {
  TypeChecker(graph, target, data, findings).run();
}

}  // namespace msconv
