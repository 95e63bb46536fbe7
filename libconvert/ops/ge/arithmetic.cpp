// GE's elementwise operators, reductions and matrix products.
#include <fmt/core.h>

#include <cmath>

#include "libconvert/ops/ge/operator.h"

namespace msconv::ge_ops {
namespace {

constexpr std::string_view kNamesake = "The shared operator of that name.";

void namesake(const Use& use) { use.give(use.b.emit(use.type(), use.operands())); }

void as(const Use& use, std::string_view op, Attrs attrs = {}) {
  use.give(use.b.emit(op, use.operands(), std::move(attrs)));
}

Expr scaled(Expr x, double factor) { return factor == 1 ? x : x * factor; }

Expr scaled_and_shifted(const Use& use) {
  const Expr x = scaled(use.x(), use.attrs.number("scale"));
  return use.attrs.number("shift") == 0 ? x : x + use.attrs.number("shift");
}

double log_of_base(const Use& use) {
  const double base = use.attrs.number("base");
  use.require(base == -1 || base > 0, fmt::format("base is {}; it must be above 0, or -1 for e", base));
  return base == -1 ? 1 : std::log(base);
}

void exponential(const Use& use) { use.give(exp(scaled(scaled_and_shifted(use), log_of_base(use)))); }
void logarithm(const Use& use) { use.give(scaled(log(scaled_and_shifted(use)), 1 / log_of_base(use))); }

void round_to_even(const Use& use) {
  use.support_only(use.attrs.integer("decimals") == 0, "rounding to decimals", "scale the input and the result");
  as(use, "onnx.Round");
}

// A vector of conditions chooses whole rows, as in TensorFlow 1.
void select_rows(const Use& use) {
  Expr condition = use.x();
  const Expr x1 = use.operand("x1");
  if (condition.rank() == 1 && x1.rank() > 1) {
    Shape column(x1.rank(), 1);
    column[0] = condition.shape()[0];
    condition = reshape(condition, column);
  }
  use.give(select(condition, x1, use.operand("x2")));
}

void elu(const Use& use) {
  use.support_only(use.attrs.number("input_scale") == 1, "an input_scale other than 1", "scale the input");
  use.give(
      scaled(use.b.emit("onnx.Elu", {use.x()}, {{"alpha", use.attrs.number("alpha")}}), use.attrs.number("scale")));
}

void swish(const Use& use) { use.give(use.x() * use.b.emit("Sigmoid", {scaled(use.x(), use.attrs.number("scale"))})); }

void parametric_relu(const Use& use) {
  const Expr x = use.x();
  Expr slope = use.operand("weight");
  if (slope.rank() == 1 && x.rank() > 2 && use.format("x", {"NHWC"}, "").empty()) {
    Shape along(x.rank() - 1, 1);
    along[0] = slope.shape()[0];
    slope = reshape(slope, along);
  }
  use.give(use.b.emit("onnx.PRelu", {x, slope}));
}

// With no axes, an input reduces nothing and an attribute everything.
void reduction(const Use& use) {
  const bool is_twin = use.type().ends_with('D');
  const std::string op = use.type().substr(0, use.type().size() - (is_twin ? 1 : 0));
  const Sizes axes = use.integers("axes");
  if (axes.empty() && use.attrs.flag("noop_with_empty_axes", !is_twin)) return use.give(use.x());
  use.give(use.b.emit(op, {use.x()}, {{"axis", axes}, {"keep_dims", use.attrs.flag("keep_dims")}}));
}

void search(const Use& use) {
  const Attrs attrs{{"axis", use.integer("dimension")}, {"output_type", name_of(use.dtype("dtype"))}};
  use.give(
      cast(use.b.emit(use.type().starts_with("ArgMax") ? "Argmax" : "Argmin", {use.x()}, attrs), use.dtype("dtype")));
}

void search_with_value(const Use& use) {
  const Attrs attrs{{"axis", use.integer("dimension")}, {"keep_dims", use.attrs.flag("keep_dims")}};
  use.give(use.b.emit_many(use.type(), {use.x()}, attrs));
}

void scan(const Use& use) {
  use.give(use.b.emit(use.type() == "Cumsum" ? "CumSum" : "CumProd", {use.x()},
                      {{"axis", use.integer("axis")},
                       {"exclusive", use.attrs.flag("exclusive")},
                       {"reverse", use.attrs.flag("reverse")}}));
}

void top_k(const Use& use) {
  const Expr k = reshape(cast(use.operand("k"), DType::Int64), {1});
  const int64_t axis = use.attrs.integer("dim");
  if (use.attrs.flag("largest") && (axis == -1 || axis + 1 == static_cast<int64_t>(use.x().rank()))) {
    return use.give(use.b.emit_many("TopK", {use.x()}, {{"k", use.integer("k")}, {"sorted", true}}));
  }
  const Attrs attrs{{"axis", axis}, {"largest", int{use.attrs.flag("largest")}}};
  const std::vector<Expr> found = use.b.emit_many("onnx.TopK", {use.x(), k}, attrs, 2);
  use.give({found[0], cast(found[1], DType::Int32)});
}

void product(const Use& use) {
  use.refuse_quantised();
  const bool is_batched = use.type().starts_with("Batch");
  std::vector<Expr> inputs{use.widened(use.operand("x1")), use.widened(use.operand("x2"))};
  const bool has_matrices = inputs[0].rank() == 2 && inputs[1].rank() == 2;
  const Expr y = use.b.emit(has_matrices ? "MatMul" : "BatchMatMul", inputs,
                            {{"transpose_a", use.attrs.flag(is_batched ? "adj_x1" : "transpose_x1")},
                             {"transpose_b", use.attrs.flag(is_batched ? "adj_x2" : "transpose_x2")}});
  use.give(use.has("bias") ? y + cast(use.operand("bias"), y.dtype()) : y);
}

const Operators kArithmetic{
    {"Add Sub Mul RealDiv Div FloorDiv Mod FloorMod Pow Maximum Minimum Atan2 SquaredDifference Equal NotEqual Greater "
     "GreaterEqual Less LessEqual BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift",
     "x1 x2 > y", namesake, kNamesake},
    {"Neg Abs Sign Reciprocal Square Sqrt Rsqrt Expm1 Log1p Tanh Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh "
     "Atanh "
     "Trunc Invert IsInf IsFinite Sigmoid Softplus Softsign ZerosLike OnesLike",
     "x > y", namesake, kNamesake},
    {"Erf Erfc Floor Ceil IsNan", "x:float > y", namesake, kNamesake},
    {"Gelu FastGelu Mish", "x:half > y", namesake, kNamesake},
    {"LogicalAnd LogicalOr", "x1:bool x2:bool > y", namesake, kNamesake},
    {"LogicalNot", "x:bool > y", namesake, kNamesake},
    {"AddN", "x* > y | N:Int", namesake, kNamesake},
    {"Complex", "real imag > out | Tout=16", namesake, kNamesake},
    {"Real", "input > output | Tout=0", namesake, kNamesake},
    {"Imag", "input > output | Tout:Type=0", namesake, kNamesake},
    {"ComplexAbs", "x > y | Tout:Type=0", [](const Use& use) { as(use, "Abs"); }, "The magnitude of a complex number."},
    {"AddV2", "x1 x2 > y", [](const Use& use) { as(use, "Add"); }, "The same as ge.Add."},
    {"Adds", "x > y | value:Float", [](const Use& use) { use.give(use.x() + use.attrs.number("value")); },
     "x + value."},
    {"Muls", "x > y | value:Float", [](const Use& use) { use.give(use.x() * use.attrs.number("value")); },
     "x * value."},
    {"Exp", "x > y | base=-1.0 scale=1.0 shift=0.0", exponential, "base to the power scale * x + shift."},
    {"Log", "x > y | base=-1.0 scale=1.0 shift=0.0", logarithm, "The logarithm of scale * x + shift."},
    {"Round", "x > y | decimals=0", round_to_even, "The nearest integer, and the even one at a tie."},
    {"Cast", "x > y | dst_type:Int", [](const Use& use) { use.give(cast(use.x(), use.dtype("dst_type"))); },
     "x in the type that has the number dst_type in GE's C++ enum."},
    {"Select", "condition:bool x1 x2 > y", select_rows, "x1 where the condition holds, and x2 elsewhere."},
    {"SelectV2", "condition:bool then else > result", [](const Use& use) { as(use, "Select"); },
     "ge.Select with broadcasting."},
    {"ClipByValue", "x clip_value_min clip_value_max > y",
     [](const Use& use) { use.give(maximum(minimum(use.x(), use.b.input(2)), use.b.input(1))); },
     "x, held between two bounds."},

    {"Relu", "x > y", [](const Use& use) { as(use, "ReLU"); }, "The shared ReLU."},
    {"Relu6", "x > y", [](const Use& use) { as(use, "ReLU6"); }, "x, held between 0 and 6."},
    {"HardSwish", "x:half > y", [](const Use& use) { as(use, "HSwish"); }, "x * Relu6(x + 3) / 6."},
    {"HardSigmoid", "input_x > output_y | alpha=0.16666666 beta=0.5",
     [](const Use& use) {
       as(use, "onnx.HardSigmoid", {{"alpha", use.attrs.number("alpha")}, {"beta", use.attrs.number("beta")}});
     },
     "alpha * x + beta, held between 0 and 1."},
    {"LeakyRelu", "x:float > y | negative_slope=0.0",
     [](const Use& use) { as(use, "onnx.LeakyRelu", {{"alpha", use.attrs.number("negative_slope")}}); },
     "x, times negative_slope where it is negative."},
    {"PRelu", "x:half weight:half > y", parametric_relu, "x, times its channel's weight where it is negative."},
    {"Elu", "x:float > y | alpha=1.0 scale=1.0 input_scale=1.0", elu,
     "x, or alpha * (exp(x) - 1) below 0; times scale."},
    {"Swish", "x:half > y | scale=1.0", swish, "x * sigmoid(scale * x)."},

    {"ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceAll ReduceAny", "x axes:index > y | keep_dims=false",
     reduction, "The shared reduction, with its axes as an input."},
    {"ReduceSumD ReduceMeanD ReduceMaxD ReduceMinD ReduceProdD ReduceAllD ReduceAnyD",
     "x > y | axes:ListInt keep_dims=false", reduction, "The shared reduction, with its axes as an attribute."},
    {"ArgMaxV2 ArgMin", "x dimension:index > y | dtype:Type=9", search,
     "The index of the first extreme along an axis."},
    {"ArgMaxD", "x > y | dimension:Int dtype:Type=9", search, "ge.ArgMaxV2 with its axis as an attribute."},
    {"ArgMaxWithValue ArgMinWithValue", "x > indice values? | dimension:Int keep_dims=false", search_with_value,
     kNamesake},
    {"Cumsum Cumprod", "x axis:index > y | exclusive=false reverse=false", scan, "Running sums or products."},
    {"TopK TopKV2", "x k:index > values indices? | sorted=true largest=true dim=-1", top_k,
     "The k extreme elements along an axis, in order, and their indices."},

    {"MatMul", "x1:cube x2:cube bias? > y | transpose_x1=false transpose_x2=false", product,
     "A product of matrices, plus a bias."},
    {"MatMulV2", "x1:cube x2:cube bias? offset_w? > y | transpose_x1=false transpose_x2=false offset_x=0", product,
     "ge.MatMul; its offsets for quantisation are refused."},
    {"BatchMatMul", "x1:cube x2:cube > y | adj_x1=false adj_x2=false", product, "Products of batches of matrices."},
    {"BatchMatMulV2", "x1:cube x2:cube bias? offset_w? > y | adj_x1=false adj_x2=false offset_x=0", product,
     "ge.BatchMatMul, plus a bias."},
};

}  // namespace
}  // namespace msconv::ge_ops
