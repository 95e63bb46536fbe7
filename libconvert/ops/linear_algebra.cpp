// Primitives that are sums of products.
#include <utility>

#include "libconvert/ops/geometry.h"
#include "libconvert/ops/operands.h"

namespace msconv {
namespace {

using namespace operands;

const Rule kProductType{"product.result.dtype", Basis::Format,
                        "A product of floats is a float, of integers an integer, and of complex numbers complex."};
const Rule kInnerSize{"matmul.inner-size", Basis::Mathematics,
                      "After the transposes, the left matrix has as many columns as the right one has rows."};
const Rule kBias{"matmul.bias", Basis::Format,
                 "A bias has an element for each column, in the operands' or the result's type."};
const Rule kConvLayout{"conv.layout", Basis::Format, "Conv2D in a graph kernel takes NHWC data."};
const Rule kConvChannels{"conv.channels", Basis::Mathematics,
                         "Conv2D's groups share the input and the output channels evenly, as the weights state them."};
const Rule kConvWindow{"conv.window", Basis::Mathematics,
                       "Conv2D's dilated window is not empty and fits in the padded input."};

DType product_type(Call& call, const TypeSet& allowed) {
  const DType operand = shared_type(call, allowed, 0, 2);
  if (!call.attrs().has("dst_type")) {
    // Narrow floats are summed in float32, and a file may ask for that sum by declaring it.
    const bool is_widened = is_float(operand) && size_of(operand) == 2 && call.declared(0) != nullptr &&
                            call.declared(0)->dtype == DType::Float32;
    return is_widened ? DType::Float32 : operand;
  }
  const DType result = call.attrs().dtype("dst_type");
  const TypeSet& kind = is_float(operand) ? kFloats : is_complex(operand) ? kComplexes : kIntegers;
  if (!call.has_failed()) {
    expect(call, kind.contains(result), kProductType, "dst_type is {}; for {} operands it must be {}", result, operand,
           kind.description);
  }
  return result;
}

struct Matrices {
  Shape batch;
  Dim rows;
  Dim columns;
};

Matrices matrices_of(Call& call, size_t position, bool is_transposed) {
  const TensorType& operand = call.input(position);
  insist_on_rank(call, position, 2, Arity::kAny);
  const Shape shape = operand.is_tiled() ? untiled_shape(call, operand.shape) : operand.shape;
  Matrices matrices{axes_between(shape, 0, shape.size() - 2), shape[shape.size() - 2], shape.back()};
  if (is_transposed) std::swap(matrices.rows, matrices.columns);
  return matrices;
}

void expect_bias(Call& call, const Dim& columns, DType result) {
  const TensorType& bias = call.input(2);
  expect(call, bias.dtype == result || bias.dtype == call.input(0).dtype, kBias, "the bias is {}; it must be {}",
         bias.dtype, result);
  // Tiles hide how many of their columns are padding.
  const bool may_be_padded = call.input(1).is_tiled() && bias.shape.size() == 1;
  if (may_be_padded && ceil_div(bias.shape[0], kFractalSide) * kFractalSide == columns) return;
  expect_shape(call, bias.shape, {columns}, kBias, "the bias");
}

void infer_matmul(Call& call) {
  const DType dtype = product_type(call, kNumbers);
  const Transposes transposes = matmul_transposes(call.attrs());
  const Matrices a = matrices_of(call, 0, transposes.a);
  const Matrices b = matrices_of(call, 1, transposes.b);
  expect(call, equal(a.columns, b.rows), kInnerSize,
         "a {} by {} matrix meets a {} by {} one; the inner sizes must be equal", a.rows, a.columns, b.rows, b.columns);
  if (call.input_count() == 3) expect_bias(call, b.columns, dtype);

  TensorType result{dtype, joined(broadcast_together(call, a.batch, b.batch), {a.rows, b.columns}),
                    stated_layout(call, call.input(0).layout)};
  if (result.is_tiled()) result.shape = tiled_shape(result.shape);
  call.add_result(std::move(result));
}

Dim window_count(Call& call, std::string_view name, const Dim& length, const Dim& taps, const ConvAxis& axis) {
  const Dim padded = length + axis.pad_before + axis.pad_after;
  const Dim window = (taps - 1) * axis.dilation + 1;
  expect(call, at_most(1, taps), kConvWindow, "the weights' {} is {}; it must be 1 or more", name, taps);
  expect(call, at_most(window, padded), kConvWindow, "the padded {} is {}; it must be at least the window's, {}", name,
         padded, window);
  return floor_div(padded - window, axis.stride) + 1;
}

void infer_conv(Call& call) {
  const DType dtype = product_type(call, kReals);
  const std::string& layout = call.input(0).layout;
  insist(call, layout == "NHWC" || layout == kDefaultLayout, kConvLayout, "the data's layout is {}; it must be NHWC",
         layout);
  insist_on_rank(call, 0, 4, 4);
  insist_on_rank(call, 1, 4, 4);
  const Shape& data = call.input(0).shape;
  const Shape& weights = call.input(1).shape;
  const ConvGeometry geometry = conv_geometry(call.attrs());
  const Dim channels = weights[3] * geometry.groups;
  expect(call, equal(data[3], channels), kConvChannels,
         "the NHWC data {} has {} channels; for OHWI weights {} and groups = {} it must have {}", data, data[3],
         weights, geometry.groups, channels);
  expect(call, multiple_of(weights[0], geometry.groups), kConvChannels,
         "the weights have {} output channels; they must have a multiple of groups = {}", weights[0], geometry.groups);
  call.add_result({dtype,
                   {data[0], window_count(call, "height", data[1], weights[1], geometry.height),
                    window_count(call, "width", data[2], weights[2], geometry.width), weights[0]},
                   layout});
}

const OpFamily kLinearAlgebra{
    "linear algebra",
    {
        primitive("MatMul", {2, 3}, infer_matmul, "The matrix product, plus a bias if there is a third input."),
        primitive("BatchMatMul", {2, 3}, infer_matmul, "MatMul over leading axes that broadcast."),
        primitive("Conv2D", 2, infer_conv, "Cross-correlates NHWC data with OHWI weights."),
    }};

}  // namespace
}  // namespace msconv
