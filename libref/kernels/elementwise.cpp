#include "libref/kernels/elementwise.h"

#include "libref/ball/fold.h"
#include "libref/exec/storage.h"
#include "libref/kernels/lowering.h"

namespace msref {
namespace {

using namespace functions;

class Select final : public Elementwise {
 public:
  Select(DType type, Mode mode) : type_(type), unrounded_(Rounding::none(type, mode)) {}

  bool apply(std::span<const Tile> operands, TileBuffer& out) const override {
    if (!vector::map(vector::Rule::Select, operands.data(), unrounded_, out.balls())) return false;
    for (size_t i = 0; i < operands[0].size; ++i) {
      const Ball condition = operands[0][i];
      const Tile& taken = operands[condition.mid > 0 ? 1 : 2];
      const Tile& other = operands[condition.mid > 0 ? 2 : 1];
      if (condition.radius > 0) out.radius[i] = covering(taken.operand(i), other.operand(i));
    }
    // Lanes past the end hold leftovers, which must not decide how later sums are ordered.
    return tile_of(out.balls(), operands[0].size, type_).has_special;
  }

  bool keeps_exact() const override { return true; }

 private:
  double covering(Ball taken, Ball other) const {
    double distance = 0;
    if (is_integer(type_)) {
      distance = std::abs(static_cast<double>(integer_of(taken.mid, type_) - integer_of(other.mid, type_)));
    } else if (taken.mid != other.mid && !(std::isnan(taken.mid) && std::isnan(other.mid))) {
      distance = std::isfinite(taken.mid - other.mid) ? std::abs(taken.mid - other.mid) : kInfinity;
    }
    const double radius = std::max(taken.radius, (distance + other.radius) * (1 + 0x1p-50));
    return type_ == DType::Bool ? std::min(radius, 1.0) : radius;
  }

  DType type_;
  Rounding unrounded_;
};

// In any order, in the operands' own type.
class AddMany final : public Elementwise {
 public:
  explicit AddMany(std::unique_ptr<Fold> sum, DType type) : sum_(std::move(sum)), type_(type) {}

  bool apply(std::span<const Tile> operands, TileBuffer& out) const override {
    const size_t size = operands[0].size;
    Partials partials;
    sum_->start(partials, size);
    for (const Tile& operand : operands) sum_->add_rows(operand, size, partials);
    sum_->finish_all(partials, size, out.balls());
    return tile_of(out.balls(), size, type_).has_special;
  }

 private:
  std::unique_ptr<Fold> sum_;
  DType type_;
};

template <const Function& function>
void unary(Lowering& op) {
  op.add_result(msref::apply(function, {op.input(0)}));
}

template <const Function& function>
void binary(Lowering& op) {
  op.add_result(msref::apply(function, {op.operand(0), op.operand(1)}));
}

template <const Function& function>
void swapped(Lowering& op) {
  op.add_result(msref::apply(function, {op.operand(1), op.operand(0)}));
}

void add_many(Lowering& op) {
  const DType type = op.result_dtype();
  std::vector<Term> operands;
  operands.reserve(op.input_count());
  for (size_t i = 0; i < op.input_count(); ++i) operands.push_back(op.operand(i));
  if (operands.size() == 1) return op.add_result(operands[0]);
  if (operands.size() == 2) return op.add_result(operands[0] + operands[1]);
  auto sum = std::make_unique<AddMany>(make_sum(type, type, op.terms().rounding("Add", type)), type);
  op.add_result(op.terms().flushed(op.terms().elementwise(std::move(sum), type, operands)));
}

void floor_divide(Lowering& op) {
  if (is_integer(op.result_dtype())) return binary<kFloorDiv>(op);
  op.add_result(msref::apply(kFloor, {op.operand(0) / op.operand(1)}));
}

void power(Lowering& op) {
  const msconv::Tensor* exponent = op.constant(1);
  const bool is_square =
      exponent != nullptr && is_float(exponent->dtype()) && exponent->size() == 1 && exponent->number(0) == 2;
  is_square ? unary<kSquare>(op) : binary<kPow>(op);
}

// Devices differ on a count of the type's width or more, so that becomes one for which the function has no value.
template <const Function& function>
void shift(Lowering& op) {
  const Term count = op.operand(1);
  const auto number = [&](size_t value) { return op.terms().filled(count.dtype(), static_cast<double>(value)); };
  const Term is_too_far = msref::apply(kGreaterEqual, {count, number(8 * size_of(count.dtype()))});
  op.add_result(msref::apply(function, {op.operand(0), select(is_too_far, number(64), count)}));
}

void select_by_condition(Lowering& op) {
  op.add_result(select(cast(op.operand(0), DType::Bool), op.operand(1), op.operand(2)));
}

template <const Function& comparison, size_t kLeft>
void select_by_comparison(Lowering& op) {
  const Term condition = msref::apply(comparison, {op.operand(kLeft), op.operand(1 - kLeft)});
  op.add_result(select(condition, op.operand(2), op.operand(3)));
}

// Adding the result converts it to the declared type.
void convert(Lowering& op) { op.add_result(op.input(0)); }

void convert_complex(Lowering& op) {
  const auto [real, imaginary] = op.complex_operand(0);
  const DType type = op.result_type().dtype;
  if (is_complex(type)) return op.add_result(real, *imaginary);
  op.add_result(type == DType::Bool ? msref::apply(kOr, {cast(real, type), cast(*imaginary, type)}) : real);
}

void make_complex(Lowering& op) {
  const Sizes shape = op.result_shape();
  op.add_result(broadcast(op.operand(0), shape), broadcast(op.operand(1), shape));
}

void real_part(Lowering& op) { op.add_result(op.complex_operand(0).real); }
void imaginary_part(Lowering& op) { op.add_result(*op.complex_operand(0).imaginary); }

void complex_magnitude(Lowering& op) {
  const auto [a, b] = op.complex_operand(0);
  const Term real_square = a * a;
  op.add_result(msref::apply(kSqrt, {real_square + *b * *b}));
}

void complex_product(Lowering& op) {
  const auto [a, b] = op.complex_operand(0);
  const auto [c, d] = op.complex_operand(1);
  op.add_result(a * c - *b * *d, a * *d + *b * c);
}

void complex_quotient(Lowering& op) {
  const auto [a, b] = op.complex_operand(0);
  const auto [c, d] = op.complex_operand(1);
  // Smith's method divides by the larger of c and d first, which puts a quotient's error on each product.
  const DType type = a.dtype();
  const double ulps = 2 * op.terms().numerics().accuracy.tolerance("Div", type).ulps + 1;
  const Rounding loosely = op.terms().rounding(Tolerance{ulps, 0}, type);
  const auto times = [&](const Term& x, const Term& y) { return msref::apply(kMul, {x, y}, loosely); };
  const Term norm = times(c, c) + times(*d, *d);
  op.add_result((times(a, c) + times(*b, *d)) / norm, (times(*b, c) - times(a, *d)) / norm);
}

template <const Function& comparison, const Function& joining>
void compare_complex(Lowering& op) {
  const auto [a, b] = op.complex_operand(0);
  const auto [c, d] = op.complex_operand(1);
  op.add_result(msref::apply(joining, {msref::apply(comparison, {a, c}), msref::apply(comparison, {*b, *d})}));
}

const KernelFamily kElementwise{
    {"Add", binary<kAdd>},
    {"AddN", add_many},
    {"Sub", binary<kSub>},
    {"Mul", binary<kMul>, complex_product},
    {"RealDiv", binary<kDiv>, complex_quotient},
    {"Div", binary<kDiv>, complex_quotient},
    {"FloorDiv", floor_divide},
    {"Mod", binary<kMod>},
    {"FloorMod", binary<kFloorMod>},
    {"Pow", power},
    {"Maximum", binary<kMaximum>},
    {"Minimum", binary<kMinimum>},
    {"Atan2", binary<kAtan2>},
    {"Neg", unary<kNeg>},
    {"Abs", unary<kAbs>, complex_magnitude},
    {"Sign", unary<kSign>},
    {"Reciprocal", unary<kReciprocal>},
    {"Sqrt", unary<kSqrt>},
    {"Rsqrt", unary<kRsqrt>},
    {"Exp", unary<kExp>},
    {"Expm1", unary<kExpm1>},
    {"Log", unary<kLog>},
    {"Tanh", unary<kTanh>},
    {"Erf", unary<kErf>},
    {"Sin", unary<kSin>},
    {"Cos", unary<kCos>},
    {"Asin", unary<kAsin>},
    {"ACos", unary<kAcos>},
    {"Atan", unary<kAtan>},
    {"Asinh", unary<kAsinh>},
    {"Acosh", unary<kAcosh>},
    {"Atanh", unary<kAtanh>},
    {"Log1p", unary<kLog1p>},
    {"Tan", unary<kTan>},
    {"BitwiseAnd", binary<kBitAnd>},
    {"BitwiseOr", binary<kBitOr>},
    {"BitwiseXor", binary<kBitXor>},
    {"Invert", unary<kInvert>},
    {"LeftShift", shift<kLeftShift>},
    {"RightShift", shift<kRightShift>},
    {"Floor", unary<kFloor>},
    {"Ceil", unary<kCeil>},
    {"Trunc", unary<kTrunc>},
    {"Round", unary<kRound>},
    {"Equal", binary<kEqual>, compare_complex<kEqual, kAnd>},
    {"NotEqual", binary<kNotEqual>, compare_complex<kNotEqual, kOr>},
    {"Greater", binary<kGreater>},
    {"GreaterEqual", binary<kGreaterEqual>},
    {"Less", swapped<kGreater>},
    {"LessEqual", swapped<kGreaterEqual>},
    {"IsNan", unary<kIsNan>},
    {"IsInf", unary<kIsInf>},
    {"IsFinite", unary<kIsFinite>},
    {"LogicalAnd", binary<kAnd>},
    {"LogicalOr", binary<kOr>},
    {"LogicalNot", unary<kNot>},
    {"Select", select_by_condition},
    {"SelectGT", select_by_comparison<kGreater, 0>},
    {"SelectGE", select_by_comparison<kGreaterEqual, 0>},
    {"SelectLT", select_by_comparison<kGreater, 1>},
    {"SelectLE", select_by_comparison<kGreaterEqual, 1>},
    {"Cast", convert, convert_complex},
    {"Complex", nullptr, make_complex},
    {"CReal", nullptr, real_part},
    {"CImag", nullptr, imaginary_part},
};

}  // namespace

Term apply(const Function& function, const std::vector<Term>& operands, const Rounding& rounding) {
  Terms& terms = *operands[0].terms;
  const DType type = operands[0].dtype();
  const DType result = function.kind == Function::Kind::Predicate ? DType::Bool : type;
  const Term term = terms.elementwise(make_elementwise(function, type, rounding), result, operands);
  // A remainder is exact, but may be smaller than both operands.
  return rounding.rounds || &function == &kMod ? terms.flushed(term) : term;
}

Term apply(const Function& function, const std::vector<Term>& operands) {
  const Terms& terms = *operands[0].terms;
  const DType type = function.kind == Function::Kind::Predicate ? DType::Bool : operands[0].dtype();
  const bool rounds = function.kind == Function::Kind::Rounds;
  return msref::apply(function, operands,
                      rounds ? terms.rounding(function.name, type) : Rounding::none(type, terms.mode()));
}

Term select(const Term& condition, const Term& if_true, const Term& if_false) {
  Terms& terms = *condition.terms;
  const DType type = if_true.dtype();
  return terms.elementwise(std::make_unique<Select>(type, terms.mode()), type, {condition, if_true, if_false});
}

}  // namespace msref
