// The elementwise operators of MindSpore's models, which promote types and take Python numbers.
#include <fmt/core.h>

#include <algorithm>
#include <numbers>

#include "libconvert/ops/models/arguments.h"
#include "libconvert/ops/preconditions.h"

namespace msconv::models {
namespace {

struct Pair {
  Expr left;
  Expr right;
};

// Input 0, and either input 1 or the setting `other`, in the type in which they meet.
Pair operands(Builder& b) {
  const Expr x = b.input(0);
  if (b.attrs().has("other")) {
    const Number other(b, "other");
    const DType dtype = promoted(x.dtype(), other);
    return {converted(x, dtype), other.as(dtype)};
  }
  require_setting(b, b.has_input(1), "the second operand is missing");
  const DType dtype = promoted(x, b.input(1));
  return {converted(x, dtype), converted(b.input(1), dtype)};
}

// Bools are added and multiplied as numbers, and the result is a bool again.
Expr applied(std::string_view op, const Pair& pair) {
  Builder& b = pair.left.builder();
  const bool is_logic = pair.left.dtype() == DType::Bool && (op == "Add" || op == "Mul");
  return b.emit(!is_logic ? op : op == "Add" ? "LogicalOr" : "LogicalAnd", {pair.left, pair.right});
}

template <size_t Length>
struct Name {
  constexpr Name(const char (&text)[Length]) { std::copy_n(text, Length, letters); }
  constexpr operator std::string_view() const { return {letters, Length - 1}; }
  char letters[Length]{};
};

template <Name kOp>
void binary(Builder& b) {
  b.add_result(applied(kOp, operands(b)));
}

template <Name kOp>
void reversed(Builder& b) {
  const auto [tensor, number] = operands(b);
  b.add_result(applied(kOp, {number, tensor}));
}

template <Name kOp>
void scaled(Builder& b) {
  Pair pair = operands(b);
  if (const Number alpha(b, "alpha", 1); !alpha.is(1)) pair.right = pair.right * alpha.as(pair.right.dtype());
  b.add_result(applied(kOp, pair));
}

template <Name kOp>
void of_floats(Builder& b) {
  b.add_result(b.emit(kOp, {as_float(b.input(0))}));
}

void promoting(Builder& b) {
  b.add_result(applied(find_op(b.call().node().op)->name.substr(std::string_view("ms.").size()), operands(b)));
}

OpDef promoting(std::string_view name) {
  return composite(name, 2, promoting, "The shared operator, on operands that are first brought to one type.");
}

void true_division(Builder& b) {
  const auto [left, right] = operands(b);
  b.add_result(as_float(left) / as_float(right));
}

// Releases differ in whether integers give a float, and the file says which.
void division(Builder& b) {
  if (b.attrs().has("dtype") && is_integer(b.attrs().dtype("dtype"))) return binary<"RealDiv">(b);
  true_division(b);
}

void rounded_division(Builder& b) {
  constexpr int64_t kTruncates = 1;
  constexpr int64_t kFloors = 2;
  if (!b.attrs().has("rounding_mode")) return true_division(b);
  const int64_t mode = b.attrs().integer("rounding_mode");
  require_setting(b, mode == kTruncates || mode == kFloors,
                  fmt::format("rounding_mode is {}; it must be None, 1 for trunc or 2 for floor", mode));
  const Expr quotient = applied(mode == kFloors ? "FloorDiv" : "RealDiv", operands(b));
  b.add_result(mode == kTruncates && is_float(quotient.dtype()) ? b.emit("Trunc", {quotient}) : quotient);
}

void round_to_even(Builder& b) {
  const int64_t decimals = b.attrs().integer("decimals", 0);
  refuse_unless(b, decimals == 0, fmt::format("decimals = {} is unsupported; scale the operand, and use 0", decimals));
  const Expr x = b.input(0);
  b.add_result(is_float(x.dtype()) ? b.emit_declared("Round", {x}, {}, x.type()) : x);
}

void choose(Builder& b) {
  const auto [condition, if_true, if_false] = b.inputs<3>();
  const DType dtype = promoted(if_true, if_false);
  b.add_result(select(condition, converted(if_true, dtype), converted(if_false, dtype)));
}

void masked_fill(Builder& b) {
  const auto [x, mask, value] = b.inputs<3>();
  b.add_result(select(mask, converted(value, x.dtype()), x));
}

void clamp(Builder& b) {
  Expr x = b.input(0);
  for (const auto& [position, op] : {std::pair(size_t{1}, "Maximum"), std::pair(size_t{2}, "Minimum")}) {
    if (!b.has_input(position)) continue;
    const DType dtype = promoted(x, b.input(position));
    x = b.emit(op, {converted(x, dtype), converted(b.input(position), dtype)});
  }
  b.add_result(x);
}

void log_base_two(Builder& b) { b.add_result(log(as_float(b.input(0))) * std::numbers::log2e); }
void log_base_ten(Builder& b) { b.add_result(log(as_float(b.input(0))) * std::numbers::log10e); }

// Activations.

Expr float_input(Builder& b) {
  require_float(b.input(0));
  return b.input(0);
}

Expr up_to_six(Expr x) { return minimum(maximum(x, 0), 6); }

void relu6(Builder& b) { b.add_result(up_to_six(b.input(0))); }
void hard_sigmoid(Builder& b) { b.add_result(up_to_six(float_input(b) + 3) / 6); }
void hard_swish(Builder& b) { b.add_result(b.input(0) * up_to_six(float_input(b) + 3) / 6); }
void mish(Builder& b) { b.add_result(b.input(0) * tanh(b.emit("Softplus", {float_input(b)}))); }

void leaky_relu(Builder& b) {
  const Expr x = float_input(b);
  b.add_result(select(x > 0, x, x * b.attrs().number("negative_slope", 0.01)));
}

void parametric_relu(Builder& b) {
  const Expr x = float_input(b);
  const Expr slope = x.rank() < 2 ? reshape(b.input(1), Shape(x.rank(), 1)) : along_channels(b.input(1), x, 1);
  b.add_result(select(x > 0, x, x * slope));
}

Expr exponential_below_zero(Expr x, Expr exponent, double alpha) {
  return select(x > 0, x, x.builder().emit("Expm1", {minimum(exponent, 0)}) * alpha);
}

void elu(Builder& b) { b.add_result(exponential_below_zero(b.input(0), float_input(b), b.attrs().number("alpha", 1))); }

void celu(Builder& b) {
  const double alpha = b.attrs().number("alpha", 1);
  refuse_unless(b, alpha > 0, fmt::format("alpha = {} is unsupported; it must be above 0", alpha));
  b.add_result(exponential_below_zero(b.input(0), float_input(b) / alpha, alpha));
}

void selu(Builder& b) {
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kScale = 1.0507009873554805;
  b.add_result(exponential_below_zero(b.input(0), float_input(b), kAlpha) * kScale);
}

void softplus(Builder& b) {
  const Expr x = float_input(b);
  const double beta = b.attrs().number("beta", 1);
  b.add_result(select(x * beta > b.attrs().number("threshold", 20), x, b.emit("Softplus", {x * beta}) / beta));
}

void gelu(Builder& b) {
  const Expr x = float_input(b);
  const int64_t form = b.attrs().integer("approximate", 0);
  require_setting(b, form == 0 || form == 1, fmt::format("approximate is {}; it must be 0 (exact) or 1 (tanh)", form));
  b.add_result(form == 1 ? b.emit("GeLU", {x}) : x * (erf(x / std::numbers::sqrt2) + 1) * 0.5);
}

std::vector<Expr> halves(Expr x, int64_t axis) {
  return x.builder().emit_many("Split", {x}, {{"axis", axis}, {"output_num", 2}});
}

void gated(Builder& b) {
  const std::vector<Expr> parts = halves(float_input(b), b.attrs().integer("axis", -1));
  b.add_result(parts[0] * b.emit("Sigmoid", {parts[1]}));
}

void swish_gated(Builder& b) {
  const std::vector<Expr> parts = halves(float_input(b), b.attrs().integer("dim", -1));
  b.add_result(b.emit("SiLU", {parts[0]}) * parts[1]);
}

void rotary_embedding(Builder& b) {
  const auto [x, cosine, sine] = b.inputs<3>();
  const int64_t mode = b.attrs().integer("mode", 0);
  refuse_unless(b, mode == 0, fmt::format("mode = {} is unsupported; use 0, which rotates halves", mode));
  const std::vector<Expr> parts = halves(x, -1);
  b.add_result(x * cosine + b.emit("Concat", {-parts[1], parts[0]}, {{"axis", -1}}) * sine);
}

const OpFamily kArithmetic{
    "model arithmetic",
    {
        promoting("ms.Add"),
        promoting("ms.Sub"),
        promoting("ms.Mul"),
        promoting("ms.RealDiv"),
        promoting("ms.FloorDiv"),
        promoting("ms.FloorMod"),
        promoting("ms.Mod"),
        promoting("ms.Pow"),
        promoting("ms.Maximum"),
        promoting("ms.Minimum"),
        promoting("ms.Equal"),
        promoting("ms.NotEqual"),
        promoting("ms.Greater"),
        promoting("ms.GreaterEqual"),
        promoting("ms.Less"),
        promoting("ms.LessEqual"),
        primitive_of_models("ms.Select", "_ _ _", choose, "Select, on operands that are first brought to one type.",
                            {"SelectV2"}),
        primitive_of_models("ms.Div", "_ _ =dtype", division,
                            "a / b. Integers give float32, unless an integer is declared."),
        primitive_of_models("ms.Round", "_ decimals", round_to_even, "The nearest integer, in the input's type."),
        primitive_of_models("AddExt", "_ _ alpha", scaled<"Add">, "a + alpha * b."),
        primitive_of_models("SubExt", "_ _ alpha", scaled<"Sub">, "a - alpha * b."),
        primitive_of_models("AddScalar", "_ other* alpha", scaled<"Add">, "x + alpha * number.", {"Adds"}),
        primitive_of_models("SubScalar", "_ other* alpha", scaled<"Sub">, "x - alpha * number."),
        primitive_of_models("Muls", "_ other*", binary<"Mul">, "x * number."),
        primitive_of_models("Divs", "_ other*", true_division, "x / number, as a float."),
        primitive_of_models("DivMod", "_ _ rounding_mode", rounded_division, "a / b, truncated or floored on request."),
        primitive_of_models("DivMods", "_ other* rounding_mode", rounded_division, "DivMod by a number."),
        primitive_of_models("FloorDivScalar", "_ other*", binary<"FloorDiv">, "x / number, rounded down."),
        primitive_of_models("RemainderTensorScalar", "_ other*", binary<"FloorMod">, "FloorMod by a number."),
        primitive_of_models("RemainderTensorTensor", "_ _", binary<"FloorMod">, "FloorMod."),
        primitive_of_models("FmodScalar", "_ other*", binary<"Mod">, "Mod by a number."),
        primitive_of_models("FmodTensor", "_ _", binary<"Mod">, "Mod."),
        primitive_of_models("PowTensorScalar", "_ other*", binary<"Pow">, "x to the power of a number."),
        primitive_of_models("PowScalarTensor", "other* _", reversed<"Pow">, "A number to the power of x."),
        primitive_of_models("EqScalar", "_ other*", binary<"Equal">, "x == number."),
        primitive_of_models("LessScalar", "_ other*", binary<"Less">, "x < number."),
        primitive_of_models("GreaterEqualScalar", "_ other*", binary<"GreaterEqual">, "x >= number."),
        primitive_of_models("MaskedFill", "_ _ _", masked_fill, "The value where the mask is true, and x elsewhere.",
                            {"MaskedFillScalar"}),
        primitive_of_models("ClampScalar", "_ _? _?", clamp, "x, held between a lower and an upper bound.",
                            {"ClampTensor", "ClipByValue", "Hardtanh"}),
        primitive_of_models("Log2", "_", log_base_two, "The logarithm to base 2."),
        primitive_of_models("Log10", "_", log_base_ten, "The logarithm to base 10."),
        primitive_of_models("AtanExt", "_", of_floats<"Atan">, "Atan, of integers too."),
        primitive_of_models("AsinExt", "_", of_floats<"Asin">, "Asin, of integers too."),
        primitive_of_models("AcosExt", "_", of_floats<"ACos">, "ACos, of integers too."),

        // Python's arithmetic on sizes.
        primitive_of_models("ScalarAdd", "_ _", binary<"Add">, "Python's a + b.", {"scalar_add"}),
        primitive_of_models("ScalarSub", "_ _", binary<"Sub">, "Python's a - b.", {"scalar_sub"}),
        primitive_of_models("ScalarMul", "_ _", binary<"Mul">, "Python's a * b.", {"scalar_mul"}),
        primitive_of_models("ScalarDiv", "_ _", true_division, "Python's a / b.", {"scalar_div"}),
        primitive_of_models("ScalarFloorDiv", "_ _", binary<"FloorDiv">, "Python's a // b.",
                            {"ScalarFloordiv", "scalar_floordiv"}),
        primitive_of_models("ScalarMod", "_ _", binary<"FloorMod">, "Python's a % b.", {"scalar_mod"}),
        primitive_of_models("ScalarPow", "_ _", binary<"Pow">, "Python's a ** b.", {"scalar_pow"}),
    }};

const OpFamily kActivations{
    "model activations",
    {
        primitive_of_models("ReLU6", "_", relu6, "x, held between 0 and 6."),
        primitive_of_models("HSigmoid", "_", hard_sigmoid, "ReLU6(x + 3) / 6."),
        primitive_of_models("HSwish", "_", hard_swish, "x * ReLU6(x + 3) / 6."),
        primitive_of_models("Mish", "_", mish, "x * tanh(softplus(x)).", {"MishExt"}),
        primitive_of_models("LeakyReLUExt", "_ negative_slope", leaky_relu, "x above 0, and a multiple of x below."),
        primitive_of_models("PReLU", "_ _", parametric_relu, "x above 0, and x times its channel's slope below."),
        primitive_of_models("Elu", "_ alpha", elu, "x above 0, and alpha * (exp(x) - 1) below.", {"EluExt"}),
        primitive_of_models("CeLU", "_ alpha", celu, "x above 0, and alpha * (exp(x / alpha) - 1) below."),
        primitive_of_models("SeLU", "_", selu, "Elu with the constants that keep a unit variance.", {"SeLUExt"}),
        primitive_of_models("SoftplusExt", "_ beta threshold", softplus,
                            "softplus(beta * x) / beta, or x where beta * x is above the threshold."),
        primitive_of_models("GeluExt", "_ approximate", gelu, "GeLU in its exact form, or its tanh form."),
        primitive_of_models("GLU", "_ axis", gated, "The first half of an axis, times the sigmoid of the second."),
        primitive_of_models("Swiglu", "_ dim", swish_gated, "SiLU of the first half of an axis, times the second."),
        primitive_of_models("RotaryPositionEmbedding", "_ _ _ mode", rotary_embedding,
                            "x * cos, plus sin times x with its halves swapped and the new first one negated."),
    }};

}  // namespace
}  // namespace msconv::models
