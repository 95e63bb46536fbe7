// What a primitive's kernel is written with: tensors as expressions, and the moves that cost nothing.
#pragma once

#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "libconvert/ops/geometry.h"
#include "libref/exec/expr.h"
#include "libref/numerics.h"

namespace msref {

class Terms;

// A real-valued tensor that has not been computed yet.
struct Term {
  Terms* terms = nullptr;
  const Expr* expr = nullptr;
  Sizes shape;

  DType dtype() const { return expr->dtype; }
  int64_t size() const { return expr->size; }
  size_t rank() const { return shape.size(); }
};

// Makes and owns the expressions of one graph.
class Terms {
 public:
  Terms(Numerics numerics, Mode mode) : numerics_(std::move(numerics)), mode_(mode) {}
  Terms(const Terms&) = delete;
  Terms& operator=(const Terms&) = delete;

  const Exprs& exprs() const { return exprs_; }
  const Numerics& numerics() const { return numerics_; }
  Mode mode() const { return mode_; }

  // The roundings made from now on report here.
  void report_to(Events* events) { events_ = events; }

  // As the accuracy profile has it for the function; correct rounding for one that it does not list.
  Rounding rounding(std::string_view function, DType type) const;
  Rounding rounding(Tolerance tolerance, DType type) const;

  Term stored(msconv::Tensor tensor);
  Term filled(DType type, double value, const Sizes& shape = {});
  Term counting(int64_t count);  // The int64 numbers from 0 on.

  // Element `index` of the view is element offset + index · strides of the operand.
  Term view(const Term& operand, const Sizes& shape, const Sizes& strides, int64_t offset = 0);
  // The operands are broadcast together.
  Term elementwise(std::unique_ptr<const Elementwise> operation, DType type, const std::vector<Term>& operands);
  Term kernel(std::unique_ptr<const Kernel> kernel, DType type, const Sizes& shape, const std::vector<Term>& operands);

  // Allows for a device that flushes subnormals, if the profile says that it does.
  Term flushed(const Term& term);

 private:
  Expr& add(Expr::Kind kind, DType type, const Sizes& shape, const std::vector<Term>& operands);

  Numerics numerics_;
  Mode mode_;
  Events* events_ = nullptr;
  Exprs exprs_;
  std::map<std::tuple<size_t, int64_t, Strided>, const Expr*> views_;  // Equal views are read once.
};

// The product of the sizes of axes [first, last).
int64_t count_between(const Sizes& shape, size_t first, size_t last);
Sizes broadcast_shape(const Sizes& a, const Sizes& b);

Term reshape(const Term& x, const Sizes& shape);
Term broadcast(const Term& x, const Sizes& shape);
Term transpose(const Term& x, const std::vector<size_t>& order);
Term slice(const Term& x, std::span<const msconv::AxisSlice> per_axis);
Term slice(const Term& x, size_t axis, msconv::AxisSlice part);
Term crop(const Term& x, const Sizes& shape);  // The leading part of each axis.

}  // namespace msref
