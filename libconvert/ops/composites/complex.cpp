// Arithmetic on complex numbers, by their real and imaginary parts.
#include <fmt/core.h>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/preconditions.h"

namespace msconv {
namespace {

// A real operand has no imaginary part, and costs no steps for one.
struct Parts {
  Expr re;
  std::optional<Expr> im;
};

Parts parts_of(Expr z) {
  if (!is_complex(z.dtype())) return {z, std::nullopt};
  return {z.builder().emit("CReal", {z}), z.builder().emit("CImag", {z})};
}

const Rule kNoComplexOperand{"complex.operand.real", Basis::Format,
                             "An operator with the prefix C has at least one complex operand."};

bool has_complex_operand(Builder& b) {
  return is_complex(b.input(0).dtype()) || is_complex(b.input(b.input_count() - 1).dtype());
}

void require_complex_operand(Builder& b) {
  b.require(has_complex_operand(b), kNoComplexOperand,
            fmt::format("{} has only real operands, such as {}; one must be complex64 or complex128",
                        b.call().node().op, name_of(b.input(0).dtype())));
}

std::array<Parts, 2> complex_operands(Builder& b) {
  require_complex_operand(b);
  expect_default_layouts(b);
  return {parts_of(b.input(0)), parts_of(b.input(1))};
}

void add_complex(Expr re, Expr im) { re.builder().add_result(elementwise("Complex", {re, im})); }

void complex_abs(Builder& b) {
  require_complex_operand(b);
  const Parts z = parts_of(b.input(0));
  b.add_result(sqrt(square(z.re) + square(*z.im)));
}

void complex_add(Builder& b) {
  const auto [x, y] = complex_operands(b);
  if (!y.im) return add_complex(x.re + y.re, *x.im);
  add_complex(x.re + y.re, x.im ? *x.im + *y.im : *y.im);
}

void complex_sub(Builder& b) {
  const auto [x, y] = complex_operands(b);
  if (!y.im) return add_complex(x.re - y.re, *x.im);
  add_complex(x.re - y.re, x.im ? *x.im - *y.im : -*y.im);
}

void complex_mul(Builder& b) {
  const auto [x, y] = complex_operands(b);
  if (!y.im) return add_complex(x.re * y.re, *x.im * y.re);
  if (!x.im) return add_complex(x.re * y.re, x.re * *y.im);
  add_complex(x.re * y.re - *x.im * *y.im, x.re * *y.im + *x.im * y.re);
}

void complex_div(Builder& b) {
  const auto [x, y] = complex_operands(b);
  if (!y.im) return add_complex(x.re / y.re, *x.im / y.re);
  const Expr norm = square(y.re) + square(*y.im);
  if (!x.im) return add_complex(x.re * y.re / norm, x.re * -*y.im / norm);
  add_complex((x.re * y.re + *x.im * *y.im) / norm, (*x.im * y.re - x.re * *y.im) / norm);
}

const OpFamily kComplex{"complex",
                        {
                            composite("CAbs", 1, complex_abs, "The magnitude of a complex number, from its parts."),
                            composite("CAdd", 2, complex_add, "x + y by parts; one operand may be real."),
                            composite("CSub", 2, complex_sub, "x - y by parts; one operand may be real."),
                            composite("CMul", 2, complex_mul, "x * y by parts; one operand may be real."),
                            composite("CDiv", 2, complex_div, "x / y by parts; one operand may be real."),
                            composite("CRealDiv", 2, complex_div, "The same as CDiv."),
                        }};

// MindSpore gives an operator on complex inputs the prefix C before it asks for the expansion.
template <Expansion ByParts>
void by_parts_if_complex(Builder& b) {
  if (has_complex_operand(b)) return ByParts(b);
  std::vector<Expr> operands{b.input(0)};
  if (b.input_count() == 2) operands.push_back(b.input(1));
  b.add_result(b.emit_declared(b.call().node().op, operands, b.attrs(), *b.call().declared(0)));
}

const std::array<PrimitiveExpansion, 6> kByParts{{
    {"Abs", by_parts_if_complex<complex_abs>},
    {"Add", by_parts_if_complex<complex_add>},
    {"Sub", by_parts_if_complex<complex_sub>},
    {"Mul", by_parts_if_complex<complex_mul>},
    {"Div", by_parts_if_complex<complex_div>},
    {"RealDiv", by_parts_if_complex<complex_div>},
}};

}  // namespace
}  // namespace msconv
