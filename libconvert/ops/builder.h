// What a composite's expansion is written with. See activation.cpp for examples.
#pragma once

#include <string>
#include <string_view>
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

// A valid call that is not expanded.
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
  };

  Builder(Call& call, Purpose purpose);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Call& call() const { return call_; }  // For warnings, and for rules after which checking can go on.
  const Attrs& attrs() const { return call_.attrs(); }
  const Attrs& release() const { return call_.target().release->traits; }
  const Attrs& chip() const { return call_.target().chip->traits; }
  bool on_aicore() const { return call_.target().process == "aicore"; }

  size_t input_count() const { return call_.input_count(); }
  Expr input(size_t position);
  void add_result(Expr result);

  // The call is invalid unless this holds.
  void require(bool holds, const Rule& rule, const std::string& message);
  void require(const Claim& claim, const Rule& rule, const std::string& message);

  // The release's expander declines unless this holds, although the steps that follow are still right.
  void decline_unless(bool holds, const Rule& rule, const std::string& message) const;

  // A size that the steps need as a number. Declines a symbolic one, unless only types are wanted.
  int64_t size(const Dim& dim) const;

  // Any operator, composites included. Settings are given as attributes.
  Expr emit(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs = {});
  std::vector<Expr> emit_many(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs = {});

  // For an operator that reads its result type from the declaration, as a Reshape to a symbolic shape does.
  Expr emit_declared(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs, TensorType declared);

  // A number gives shape [1], and a list of n numbers [n].
  Expr constant(Json value, DType dtype);

  // The steps in the order of their making. The first values are the call's inputs, and the outputs are its results.
  const Graph& steps() const { return steps_; }

  // The steps that are needed, in an order that does not depend on the compiler's order of evaluating arguments.
  // Assignments, and what depends on them, come last, so that every other step reads the old contents.
  std::vector<size_t> schedule() const;

 private:
  std::vector<Expr> add_step(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs,
                             const TensorType* declared);

  Call& call_;
  Purpose purpose_;
  Graph steps_;
  std::vector<const Tensor*> data_;  // For each value, as Call takes it.
};

// Gives a composite with no `infer` its result types and checks its rules, by expanding it. Throws RuleError.
void infer_by_expansion(Call& call);

// Define one at namespace scope to give a primitive an expansion, which applies to a single-op request only.
struct PrimitiveExpansion {
  PrimitiveExpansion(std::string_view op, void (*expand)(Builder&)) noexcept;
};

// The operator's own or attached expansion, or null.
auto expansion_of(const OpDef& op) -> void (*)(Builder&);

}  // namespace msconv
