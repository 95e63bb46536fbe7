// Primitives that compute each element from the elements at the same place, after broadcasting.
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/operands.h"

namespace msconv {
namespace {

using namespace operands;

const Rule kWholeTiles{"broadcast.fractal-nz.length", Basis::Format,
                       "A dynamic row or column that meets a FRACTAL_NZ operand fills whole tiles."};
const Rule kFloatCondition{"select.float-condition", Basis::Format,
                           "Select's condition is bool. A float one counts as true where it is not 0."};
const Rule kZeroDivisor{"divide.integer-zero", Basis::Mathematics, "No integer is divided by zero."};

// The shape and the layout that the operands give together.
TensorType broadcast_result(Call& call, DType dtype) {
  bool meets_tiled = false;
  for (size_t i = 0; i < call.input_count(); ++i) meets_tiled = meets_tiled || call.input(i).is_tiled();

  TensorType result{dtype, {}, std::string(meets_tiled ? kFractalNz : kDefaultLayout)};
  for (size_t i = 0; i < call.input_count(); ++i) {
    const TensorType& operand = call.input(i);
    if (result.layout == kDefaultLayout) result.layout = operand.layout;
    if (!meets_tiled) {
      if (operand.shape != result.shape) result.shape = broadcast_together(call, result.shape, operand.shape);
      continue;
    }
    const Shape view = broadcast_view(operand, true);
    if (view.size() != operand.shape.size()) {
      const Dim& length = operand.shape[operand.shape.size() - (view.back() == 1 ? 2 : 1)];
      expect(call, multiple_of(length, kFractalSide), kWholeTiles,
             "a plain operand {} meets a FRACTAL_NZ one, so its length {} must be a multiple of 16", operand.shape,
             length);
    }
    result.shape = broadcast_together(call, result.shape, view);
  }
  return result;
}

DType operand_type(Call& call, const TypeSet& allowed) { return shared_type(call, allowed, 0, call.input_count()); }

template <const TypeSet& allowed>
void infer_same_type(Call& call) {
  call.add_result(broadcast_result(call, operand_type(call, allowed)));
}

template <const TypeSet& allowed>
void infer_real_part(Call& call) {
  call.add_result(broadcast_result(call, part_type(operand_type(call, allowed))));
}

template <const TypeSet& allowed>
void infer_division(Call& call) {
  infer_same_type<allowed>(call);
  const Tensor* divisor = call.input_data(1);
  if (divisor == nullptr || !is_integer(divisor->dtype())) return;
  for (int64_t i = 0; i < divisor->size(); ++i) {
    if (divisor->integer(i) != 0) continue;
    const std::string text = message(call, "element {} of the divisor is 0; an integer divisor must not be", i);
    // A later Select may discard that quotient, so given data is no reason to refuse the graph.
    if (!call.is_graph_input(1)) throw RuleError(kZeroDivisor, text);
    call.warn(kZeroDivisor, text);
    return;
  }
}

template <const TypeSet& allowed>
void infer_test(Call& call) {
  operand_type(call, allowed);
  call.add_result(broadcast_result(call, DType::Bool));
}

// AKG's Round gives int32, and MindSpore's own keeps the type.
void infer_round(Call& call) {
  const DType type = operand_type(call, kFloats);
  const bool keeps_type = call.declared(0) != nullptr && call.declared(0)->dtype == type;
  call.add_result(broadcast_result(call, keeps_type ? type : DType::Int32));
}

void infer_select(Call& call) {
  if (const DType condition = call.input(0).dtype; is_float(condition)) {
    call.warn(kFloatCondition, message(call, "the condition is {}, not bool; any value but 0 is true", condition));
  } else {
    expect_type(call, 0, kBools);
  }
  call.add_result(broadcast_result(call, shared_type(call, kAnyType, 1, 3)));
}

void infer_compare_and_select(Call& call) {
  shared_type(call, kReals, 0, 2);
  call.add_result(broadcast_result(call, shared_type(call, kOrdered, 2, 4)));
}

constexpr TypeSet kComplexParts{"float32 or float64",
                                [](DType type) { return type == DType::Float32 || type == DType::Float64; }};

void infer_complex(Call& call) {
  const bool is_double = operand_type(call, kComplexParts) == DType::Float64;
  call.add_result(broadcast_result(call, is_double ? DType::Complex128 : DType::Complex64));
}

void infer_cast(Call& call) {
  const Attrs& attrs = call.attrs();
  const DType type = attrs.has("dst_type") ? attrs.dtype("dst_type") : stated_result(call, "dst_type is missing").dtype;
  call.add_result(broadcast_result(call, type));
}

OpDef float_function(std::string_view name, std::string_view summary) {
  return primitive(name, 1, infer_same_type<kFloats>, summary);
}

const OpFamily kElementwise{
    "elementwise",
    {
        also_called(primitive("Add", 2, infer_same_type<kNumbers>, "a + b."), {"TensorAdd"}),
        primitive("AddN", {1, Arity::kAny}, infer_same_type<kNumbers>, "The sum of the operands, from left to right."),
        primitive("Sub", 2, infer_same_type<kNumbers>, "a - b."),
        primitive("Mul", 2, infer_same_type<kNumbers>, "a * b."),
        primitive("RealDiv", 2, infer_division<kNumbers>, "a / b."),
        primitive("Div", 2, infer_division<kNumbers>, "a / b, the same as RealDiv."),
        primitive("FloorDiv", 2, infer_division<kReals>, "a / b, rounded down."),
        primitive("Mod", 2, infer_division<kReals>, "The remainder of a / b, with the sign of a."),
        primitive("FloorMod", 2, infer_division<kReals>, "The remainder of a / b, with the sign of b."),
        primitive("Pow", 2, infer_same_type<kReals>, "a to the power of b."),
        primitive("Maximum", 2, infer_same_type<kReals>, "The larger of a and b."),
        primitive("Minimum", 2, infer_same_type<kReals>, "The smaller of a and b."),
        primitive("Atan2", 2, infer_same_type<kFloats>, "The angle of the point (b, a)."),
        primitive("Neg", 1, infer_same_type<kNumbers>, "-x."),
        primitive("Abs", 1, infer_real_part<kNumbers>, "The magnitude, which is real for a complex number too."),
        primitive("Sign", 1, infer_same_type<kReals>, "-1, 0 or 1."),

        float_function("Reciprocal", "1 / x."),
        float_function("Sqrt", "The square root."),
        float_function("Rsqrt", "1 / sqrt(x)."),
        float_function("Exp", "e to the power of x."),
        float_function("Expm1", "exp(x) - 1."),
        float_function("Log", "The natural logarithm."),
        float_function("Log1p", "log(1 + x)."),
        float_function("Tanh", "The hyperbolic tangent."),
        float_function("Erf", "The error function."),
        float_function("Sin", "The sine."),
        float_function("Cos", "The cosine."),
        float_function("Tan", "The tangent."),
        float_function("Asin", "The inverse sine."),
        also_called(float_function("ACos", "The inverse cosine."), {"Acos"}),
        float_function("Atan", "The inverse tangent."),
        float_function("Asinh", "The inverse hyperbolic sine."),
        float_function("Acosh", "The inverse hyperbolic cosine."),
        float_function("Atanh", "The inverse hyperbolic tangent."),
        float_function("Floor", "Rounds down."),
        float_function("Ceil", "Rounds up."),
        float_function("Trunc", "Rounds towards zero."),
        primitive("Round", 1, infer_round, "The nearest integer, as int32 unless the input's type is declared."),

        primitive("BitwiseAnd", 2, infer_same_type<kIntegers>, "The bits that both a and b have."),
        primitive("BitwiseOr", 2, infer_same_type<kIntegers>, "The bits that a or b has."),
        primitive("BitwiseXor", 2, infer_same_type<kIntegers>, "The bits in which a and b differ."),
        primitive("Invert", 1, infer_same_type<kIntegers>, "Flips every bit."),
        primitive("LeftShift", 2, infer_same_type<kIntegers>, "a << b; undecided if b is the type's width or more."),
        primitive("RightShift", 2, infer_same_type<kIntegers>, "a >> b; undecided if b is the type's width or more."),

        primitive("Equal", 2, infer_test<kAnyType>, "a == b."),
        primitive("NotEqual", 2, infer_test<kAnyType>, "a != b."),
        primitive("Greater", 2, infer_test<kOrdered>, "a > b."),
        primitive("GreaterEqual", 2, infer_test<kOrdered>, "a >= b."),
        primitive("Less", 2, infer_test<kOrdered>, "a < b."),
        primitive("LessEqual", 2, infer_test<kOrdered>, "a <= b."),
        primitive("IsNan", 1, infer_test<kFloats>, "Whether x is NaN."),
        primitive("IsInf", 1, infer_test<kFloats>, "Whether x is infinite."),
        primitive("IsFinite", 1, infer_test<kFloats>, "Whether x is neither infinite nor NaN."),
        primitive("LogicalAnd", 2, infer_same_type<kBools>, "a and b."),
        primitive("LogicalOr", 2, infer_same_type<kBools>, "a or b."),
        primitive("LogicalNot", 1, infer_same_type<kBools>, "Not x."),
        primitive("Select", 3, infer_select, "b where a is true, and c elsewhere."),
        primitive("SelectGT", 4, infer_compare_and_select, "c where a > b, and d elsewhere."),
        primitive("SelectGE", 4, infer_compare_and_select, "c where a >= b, and d elsewhere."),
        primitive("SelectLT", 4, infer_compare_and_select, "c where a < b, and d elsewhere."),
        primitive("SelectLE", 4, infer_compare_and_select, "c where a <= b, and d elsewhere."),

        primitive("Cast", 1, infer_cast, "Converts to dst_type as C does.", {{1, "dst_type"}}),
        primitive("Complex", 2, infer_complex, "The complex number a + bi."),
        also_called(primitive("CReal", 1, infer_real_part<kComplexes>, "The real part."), {"Real"}),
        also_called(primitive("CImag", 1, infer_real_part<kComplexes>, "The imaginary part."), {"Imag"}),
    }};

}  // namespace
}  // namespace msconv
