#include "libref/kernels/term.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace msref {
namespace {

class FlushSubnormals final : public Elementwise {
 public:
  FlushSubnormals(DType type, Mode mode) : smallest_normal_(msconv::float_format(type).smallest_normal), mode_(mode) {}

  bool apply(std::span<const Tile> operands, TileBuffer& out) const override {
    for (size_t i = 0; i < operands[0].size; ++i) {
      Ball x = operands[0][i];
      if (std::abs(x.mid) - x.radius < smallest_normal_) {
        x = mode_ == Mode::Emulation ? Ball{std::copysign(0.0, x.mid), 0}
                                     : Ball{x.mid, std::max(x.radius, std::abs(x.mid))};
      }
      out.balls().set(i, x);
    }
    return operands[0].has_special;
  }

 private:
  double smallest_normal_;
  Mode mode_;
};

// Shape inference has passed, so a mismatch here is our own bug. It must not become a read out of bounds.
void expect_consistent(bool holds) {
  if (!holds) throw std::logic_error("a kernel's shapes disagree with the inferred ones");
}

}  // namespace

Rounding Terms::rounding(std::string_view function, DType type) const {
  return rounding(numerics_.accuracy.tolerance(function, type), type);
}

Rounding Terms::rounding(Tolerance tolerance, DType type) const {
  if (!is_float(type)) return Rounding::none(type, mode_);
  return Rounding::to(type, tolerance, mode_, numerics_.saturates_float16, events_);
}

Expr& Terms::add(Expr::Kind kind, DType type, const Sizes& shape, const std::vector<Term>& operands) {
  Expr& expr = *exprs_.emplace_back(std::make_unique<Expr>());
  expr.kind = kind;
  expr.id = exprs_.size() - 1;
  expr.dtype = type;
  expr.size = msconv::element_count(shape);
  for (const Term& operand : operands) expr.operands.push_back(operand.expr);
  return expr;
}

Term Terms::stored(msconv::Tensor tensor) {
  Expr& expr = add(Expr::Kind::Stored, tensor.dtype(), tensor.shape(), {});
  expr.stored = std::move(tensor);
  return {this, &expr, expr.stored.shape()};
}

Term Terms::filled(DType type, double value, const Sizes& shape) {
  return broadcast(stored(msconv::Tensor::from_doubles(type, {}, {&value, 1})), shape);
}

Term Terms::counting(int64_t count) {
  auto numbers = msconv::Tensor::uninitialised(DType::Int64, {count});
  std::iota(numbers.mutable_data<int64_t>(), numbers.mutable_data<int64_t>() + count, int64_t{0});
  return stored(std::move(numbers));
}

Term Terms::view(const Term& operand, const Sizes& shape, const Sizes& strides, int64_t offset) {
  const int64_t size = msconv::element_count(shape);
  if (size == 0) return stored(msconv::Tensor::zeros(operand.dtype(), shape));
  int64_t first = offset;
  int64_t last = offset;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    (strides[axis] < 0 ? first : last) += strides[axis] * (shape[axis] - 1);
  expect_consistent(first >= 0 && last < operand.size());

  const Strided strided(shape, strides, offset);
  if (strided.is_identity() && size == operand.size()) return reshape(operand, shape);
  const Expr*& known = views_[{operand.expr->id, size, strided}];
  if (known == nullptr) {
    Expr& expr = add(Expr::Kind::View, operand.dtype(), shape, {operand});
    expr.view = strided;
    known = &expr;
  }
  return {this, known, shape};
}

Term Terms::elementwise(std::unique_ptr<const Elementwise> operation, DType type, const std::vector<Term>& operands) {
  Sizes shape;
  for (const Term& operand : operands) shape = broadcast_shape(shape, operand.shape);
  std::vector<Term> stretched;
  stretched.reserve(operands.size());
  for (const Term& operand : operands) stretched.push_back(broadcast(operand, shape));
  Expr& expr = add(Expr::Kind::Elementwise, type, shape, stretched);
  expr.elementwise = std::move(operation);
  return {this, &expr, shape};
}

Term Terms::kernel(std::unique_ptr<const Kernel> kernel, DType type, const Sizes& shape,
                   const std::vector<Term>& operands) {
  if (msconv::element_count(shape) == 0) return stored(msconv::Tensor::zeros(type, shape));
  Expr& expr = add(Expr::Kind::Kernel, type, shape, operands);
  expr.kernel = std::move(kernel);
  return {this, &expr, shape};
}

Term Terms::flushed(const Term& term) {
  if (!numerics_.accuracy.flushes_subnormals() || !is_float(term.dtype())) return term;
  return elementwise(std::make_unique<FlushSubnormals>(term.dtype(), mode_), term.dtype(), {term});
}

int64_t count_between(const Sizes& shape, size_t first, size_t last) {
  return msconv::element_count(
      Sizes(shape.begin() + static_cast<ptrdiff_t>(first), shape.begin() + static_cast<ptrdiff_t>(last)));
}

Sizes broadcast_shape(const Sizes& a, const Sizes& b) {
  Sizes shape = a.size() >= b.size() ? a : b;
  const Sizes& shorter = a.size() >= b.size() ? b : a;
  const size_t added = shape.size() - shorter.size();
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    if (shape[added + axis] == 1) shape[added + axis] = shorter[axis];
  }
  return shape;
}

Term reshape(const Term& x, const Sizes& shape) {
  expect_consistent(msconv::element_count(shape) == x.size());
  return {x.terms, x.expr, shape};
}

Term broadcast(const Term& x, const Sizes& shape) {
  if (x.size() == msconv::element_count(shape)) return reshape(x, shape);
  const Sizes pitches = pitches_of(x.shape);
  Sizes strides(shape.size(), 0);
  for (size_t back = 1; back <= x.rank(); ++back) {
    const int64_t size = x.shape[x.rank() - back];
    if (size == 1) continue;
    expect_consistent(back <= shape.size() && size == shape[shape.size() - back]);
    strides[shape.size() - back] = pitches[x.rank() - back];
  }
  return x.terms->view(x, shape, strides);
}

Term transpose(const Term& x, const std::vector<size_t>& order) {
  const Sizes pitches = pitches_of(x.shape);
  Sizes shape;
  Sizes strides;
  for (const size_t axis : order) {
    shape.push_back(x.shape[axis]);
    strides.push_back(pitches[axis]);
  }
  return x.terms->view(x, shape, strides);
}

Term slice(const Term& x, std::span<const msconv::AxisSlice> per_axis) {
  const Sizes pitches = pitches_of(x.shape);
  Sizes shape;
  Sizes strides;
  int64_t offset = 0;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const msconv::AxisSlice& part = per_axis[axis];
    shape.push_back(part.count);
    strides.push_back(part.count > 1 ? part.step * pitches[axis] : 0);
    if (part.count > 0) offset += part.begin * pitches[axis];
  }
  return x.terms->view(x, shape, strides, offset);
}

Term slice(const Term& x, size_t axis, msconv::AxisSlice part) {
  std::vector<msconv::AxisSlice> per_axis;
  for (const int64_t size : x.shape) per_axis.push_back({0, 1, size});
  per_axis[axis] = part;
  return slice(x, per_axis);
}

Term crop(const Term& x, const Sizes& shape) {
  expect_consistent(shape.size() == x.rank() || x.size() == 1);
  return x.size() == 1 ? broadcast(x, shape) : x.terms->view(x, shape, pitches_of(x.shape));
}

}  // namespace msref
