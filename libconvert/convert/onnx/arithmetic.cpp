// Elementwise operators, reductions and matrix products.
#include <numeric>

#include "libconvert/convert/onnx/rules.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/onnx/conventions.h"

namespace msconv::to_onnx {
namespace {

// The operators that differ in name alone.
const std::map<std::string_view, std::string_view>& counterparts() {
  static const std::map<std::string_view, std::string_view> kByOurName{
      {"ACos", "Acos"},    {"Abs", "Abs"},           {"Acosh", "Acosh"},
      {"Add", "Add"},      {"Asin", "Asin"},         {"Asinh", "Asinh"},
      {"Atan", "Atan"},    {"Atanh", "Atanh"},       {"Ceil", "Ceil"},
      {"Cos", "Cos"},      {"Cosh", "Cosh"},         {"Div", "Div"},
      {"Equal", "Equal"},  {"Erf", "Erf"},           {"Exp", "Exp"},
      {"Floor", "Floor"},  {"Identity", "Identity"}, {"IsNan", "IsNaN"},
      {"Log", "Log"},      {"LogicalAnd", "And"},    {"LogicalNot", "Not"},
      {"LogicalOr", "Or"}, {"LogicalXor", "Xor"},    {"Maximum", "Max"},
      {"Minimum", "Min"},  {"Mul", "Mul"},           {"Neg", "Neg"},
      {"Pow", "Pow"},      {"RealDiv", "Div"},       {"Reciprocal", "Reciprocal"},
      {"Round", "Round"},  {"Sigmoid", "Sigmoid"},   {"Sign", "Sign"},
      {"Sin", "Sin"},      {"Sinh", "Sinh"},         {"Softsign", "Softsign"},
      {"Sqrt", "Sqrt"},    {"Sub", "Sub"},           {"Tan", "Tan"},
      {"Tanh", "Tanh"},
  };
  return kByOurName;
}

std::string_view our_name(const Builder& b) { return find_op(b.call().node().op)->name; }

void rename(Builder& b) {
  std::vector<Expr> inputs;
  inputs.reserve(b.input_count());
  for (size_t i = 0; i < b.input_count(); ++i) {
    inputs.push_back(b.input(i));
    if (inputs[i].dtype() != inputs[0].dtype()) pass_to_expansion();
  }
  b.add_result(node(counterparts().at(our_name(b)), inputs));
}

// For an operator that ONNX defines for numbers alone.
Expr as_number(Expr x) { return x.dtype() == DType::Bool ? cast(x, DType::Int32) : x; }

void compare(Builder& b, std::string_view op) {
  b.add_result(node(op, {as_number(b.input(0)), as_number(b.input(1))}));
}

void choose(Builder& b) {
  b.add_result(node("Where", {cast(b.input(0), DType::Bool), as_number(b.input(1)), as_number(b.input(2))}));
}

void test_infinity(Builder& b) {
  const Expr x = b.input(0);
  b.add_result(node("IsInf", {size_of(x.dtype()) == 2 ? cast(x, DType::Float32) : x}));
}

void rectify(Builder& b) {
  if (!is_float(b.input(0).dtype())) pass_to_expansion();
  b.add_result(node("Relu", {b.input(0)}));
}

// `fmod` takes the sign of the dividend, and is the only form for floats.
void remainder(Builder& b) {
  const auto [x, y] = b.inputs<2>();
  b.add_result(is_float(x.dtype()) ? node("Mod", {x, y}, {{"fmod", 1}}) : x - x / y * y);
}

void floor_remainder(Builder& b) {
  const auto [x, y] = b.inputs<2>();
  if (is_float(x.dtype())) pass_to_expansion();
  b.add_result(node("Mod", {x, y}));
}

int64_t keeps_axes(const Builder& b) { return b.attrs().flag("keep_dims", false) ? 1 : 0; }

Expr reduced(std::string_view op, Expr x) {
  Builder& b = x.builder();
  const Sizes axes = as_sizes(reduced_axes(b.attrs(), x.rank()));
  if (axes.empty()) return x;
  // The runtimes reduce no narrow integers.
  if (!is_float(x.dtype()) && size_of(x.dtype()) < 4) x = cast(x, DType::Int32);
  if (op == "ReduceSum") return node(op, {x, integers_constant(b, axes)}, {{"keepdims", keeps_axes(b)}});
  return node(op, {x}, {{"axes", axes}, {"keepdims", keeps_axes(b)}});
}

void reduce_alike(Builder& b) { b.add_result(reduced(our_name(b), b.input(0))); }

void search(Builder& b, std::string_view op) {
  const auto axis = static_cast<int64_t>(search_axis(b.attrs(), b.input(0).rank()));
  b.add_result(node(op, {b.input(0)}, {{"axis", axis}, {"keepdims", keeps_axes(b)}}));
}

void running_sum(Builder& b) {
  const Expr x = b.input(0);
  const auto flag = [&](std::string_view name) { return b.attrs().flag(name, false) ? 1 : 0; };
  const Expr axis = scalar(b, static_cast<double>(single_axis(b.attrs(), x.rank())), DType::Int64);
  b.add_result(node("CumSum", {x, axis}, {{"exclusive", flag("exclusive")}, {"reverse", flag("reverse")}}));
}

void largest(Builder& b) {
  const Expr count = integers_constant(b, {b.attrs().integer("k")});
  for (const Expr found : b.emit_many("onnx.TopK", {b.input(0), count}, {}, 2)) b.add_result(found);
}

Expr with_last_axes_swapped(Expr x) {
  Sizes order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return node("Transpose", {x}, {{"perm", order}});
}

void multiply(Builder& b) {
  const DType dtype = result_type(b).dtype;
  const DType computed = is_float(dtype) || size_of(dtype) >= 4 ? dtype : DType::Int32;
  std::vector<Expr> operands;
  operands.reserve(b.input_count());
  for (size_t i = 0; i < b.input_count(); ++i) operands.push_back(cast(b.input(i), computed));
  const Transposes transposes = matmul_transposes(b.attrs());
  if (is_float(dtype) && operands[0].rank() == 2 && operands[1].rank() == 2) {
    return b.add_result(node("Gemm", operands, {{"transA", transposes.a ? 1 : 0}, {"transB", transposes.b ? 1 : 0}}));
  }
  const Expr product = node("MatMul", {transposes.a ? with_last_axes_swapped(operands[0]) : operands[0],
                                       transposes.b ? with_last_axes_swapped(operands[1]) : operands[1]});
  b.add_result(operands.size() == 3 ? product + operands[2] : product);
}

}  // namespace

Rules arithmetic_rules() {
  Rules rules{
      {"Argmax", [](Builder& b) { search(b, "ArgMax"); }},
      {"Argmin", [](Builder& b) { search(b, "ArgMin"); }},
      {"BatchMatMul", multiply},
      {"Cast",
       [](Builder& b) {
         b.add_result(node("Cast", {b.input(0)}, {{"to", onnx_ops::type_number(result_type(b).dtype)}}));
       }},
      {"CumSum", running_sum},
      {"FloorMod", floor_remainder},
      {"Greater", [](Builder& b) { compare(b, "Greater"); }},
      {"GreaterEqual", [](Builder& b) { compare(b, "GreaterOrEqual"); }},
      {"IsInf", test_infinity},
      {"Less", [](Builder& b) { compare(b, "Less"); }},
      {"LessEqual", [](Builder& b) { compare(b, "LessOrEqual"); }},
      {"MatMul", multiply},
      {"Mod", remainder},
      {"ReLU", rectify},
      {"ReduceAll", [](Builder& b) { b.add_result(reduced("ReduceMin", b.input(0))); }},
      {"ReduceAny", [](Builder& b) { b.add_result(reduced("ReduceMax", b.input(0))); }},
      {"ReduceMax", reduce_alike},
      {"ReduceMean", reduce_alike},
      {"ReduceMin", reduce_alike},
      {"ReduceProd", reduce_alike},
      {"ReduceSum", reduce_alike},
      {"Select", choose},
      {"TopK", largest},
  };
  for (const auto& [ours, theirs] : counterparts()) rules.emplace(ours, rename);
  return rules;
}

}  // namespace msconv::to_onnx
