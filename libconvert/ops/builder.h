// What a composite's expansion is written with. formula.h has the operators; composites/ has examples.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libconvert/ops/call.h"
#include "libconvert/ops/op.h"

namespace msconv {

// A tensor inside an expansion.
class Expr {
 public:
  Expr(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }

  // By value, because the next step may move the builder's values.
  TensorType type() const;
  Shape shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  size_t rank() const { return type().shape.size(); }

 private:
  Builder* builder_;
  ValueId id_;
};

using Expansion = void (*)(Builder&);

// A valid call that is not expanded. An expansion throws it where it knows no steps that are right.
class Declined : public RuleError {
 public:
  using RuleError::RuleError;
};

// Collects the steps of one composite's expansion, and checks each as it is made. A step that breaks a rule throws
// RuleError. Steps that no result or assignment needs are dropped.
class Builder {
 public:
  enum class Purpose {
    Types,      // Only the result types are wanted.
    Running,    // The meaning is wanted.
    AsRelease,  // What the release's expander would reply is wanted.
    OneLevel,   // The meaning is wanted, and steps that are composites stay whole.
  };

  // `is_read` says, for each result, whether the rest of a kernel needs it. It is empty for a call that stands alone.
  Builder(Call& call, Purpose purpose, std::vector<bool> is_read = {});
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Call& call() const { return call_; }  // For warnings, and for rules after which checking can go on.
  Purpose purpose() const { return purpose_; }
  const Attrs& attrs() const { return call_.attrs(); }
  const Attrs& release() const { return call_.target().release->traits; }
  const Attrs& chip() const { return call_.target().chip->traits; }
  bool on_aicore() const { return call_.target().process == "aicore"; }
  bool is_step() const;  // Whether the call is a step of another expansion, and no node of a file.

  size_t input_count() const { return call_.input_count(); }
  bool has_input(size_t position) const { return call_.has_input(position); }
  Expr input(size_t position);
  template <size_t Count>
  std::array<Expr, Count> inputs() {
    return first_inputs(std::make_index_sequence<Count>());
  }
  bool is_kernel_input(Expr x) const;  // Only these can be overwritten.

  void add_result(Expr result);
  bool is_read(size_t result) const { return result < is_read_.size() && is_read_[result]; }

  // The call is invalid unless this holds.
  void require(bool holds, const Rule& rule, const std::string& message);
  void require(const Claim& claim, const Rule& rule, const std::string& message);

  // The release's expander declines unless this holds, although the steps that follow are still right.
  void decline_unless(bool holds, const Rule& rule, const std::string& message) const;

  // A size that the steps need as a number. Declines a symbolic one; if only types are wanted, any number does.
  int64_t size(const Dim& dim) const;

  // Any operator, composites included. Settings are given as attributes.
  Expr emit(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs = {});
  std::vector<Expr> emit_many(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs = {});

  // For an operator that gives as many results as its node lists, as ONNX's do.
  std::vector<Expr> emit_many(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs, size_t result_count);

  // For a primitive whose attributes do not settle its result type. The step is checked only if its sizes are static.
  Expr emit_declared(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs, const TensorType& declared);

  // A number gives shape [1], and a list of n numbers [n].
  Expr constant(Json value, DType dtype);
  Expr constant(Tensor data);
  Expr absent();  // For an optional operand that a step leaves out.

  // The steps in the order of their making. The first values are the call's inputs, and the outputs are its results.
  const Graph& steps() const { return steps_; }

  // Appends to `nodes` the needed steps, so that they stand for `replaced`. Their other
  // values are added to `graph`, with no names.
  void write_steps(const Node& replaced, Graph& graph, std::vector<Node>& nodes) const;

 private:
  template <size_t... Positions>
  std::array<Expr, sizeof...(Positions)> first_inputs(std::index_sequence<Positions...> /*positions*/) {
    return {input(Positions)...};
  }

  Expr add_value(Value value);
  std::vector<Value> check_step(const Node& step);
  void add_composite(const Node& step, Expansion expand);
  std::vector<size_t> schedule() const;

  Call& call_;
  Purpose purpose_;
  std::vector<bool> is_read_;
  Graph steps_;
  std::vector<const Tensor*> data_;  // The contents of the call's inputs, as Call takes them.
};

// A Reshape's `shape`, with -1 for a symbolic size. Where there are several, the declared result alone gives the shape.
Attrs shape_attribute(const Shape& shape);

// Gives a composite with no `infer` its result types and checks its rules, by expanding it. Throws RuleError.
void infer_by_expansion(Call& call);

// An entry for an OpFamily.
OpDef composite(std::string_view name, Arity inputs, Expansion expand, std::string_view summary,
                std::vector<Setting> settings = {}, std::vector<std::string_view> aliases = {});

// Define one at namespace scope to give a primitive an expansion, which applies to a single-op request only.
struct PrimitiveExpansion {
  PrimitiveExpansion(std::string_view op, Expansion expand) noexcept;
};

// The operator's own or attached expansion, or null.
Expansion expansion_of(const OpDef& op);

}  // namespace msconv
