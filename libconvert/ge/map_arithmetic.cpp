// The primitives that compute, as Graph Engine operators: elementwise ones, reductions, products and pooling.
#include <algorithm>

#include "libconvert/ge/mapping.h"
#include "libconvert/ops/convolution.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/pooling/windows.h"

namespace msconv::ge {
namespace {

// Elementwise operators. A FRACTAL_NZ operand goes as it is stored, and a plain one is viewed to match it.

View operand(const Mapping& op, size_t position) {
  bool meets_tiled = false;
  for (const ValueId id : op.node().inputs) meets_tiled = meets_tiled || op.graph().type(id).is_tiled();
  if (!meets_tiled) return op.input(position);
  return reshaped(op.input(position), sizes_of(broadcast_view(op.input_type(position), true)));
}

std::vector<View> operands(const Mapping& op) {
  std::vector<View> all;
  all.reserve(op.input_count());
  for (size_t i = 0; i < op.input_count(); ++i) all.push_back(operand(op, i));
  return all;
}

View elementwise(Mapping& op, std::string_view type, const std::vector<View>& inputs, DType dtype,
                 std::vector<TypedAttr> attrs = {}) {
  Sizes shape;
  for (const View& input : inputs) shape = broadcast_shape(std::move(shape), input.shape);
  return op.call(type, {inputs.begin(), inputs.end()}, dtype, std::move(shape), std::move(attrs));
}

// A file may declare another type than the operator gives. That is a cast afterwards.
void direct(Mapping& op, std::string_view type) {
  op.add_result(elementwise(op, type, operands(op), op.input(0).dtype));
}

void test(Mapping& op, std::string_view type) { op.add_result(elementwise(op, type, operands(op), DType::Bool)); }

void cast(Mapping& op, std::string_view /*type*/) { op.add_result(op.input(0)); }

// Their headers differ on whether Tout is an Int or a Type.
template <bool kIsInt>
void with_result_type(Mapping& op, std::string_view type) {
  TypedAttr result_type = type_attr("Tout", op.result_dtype());
  if (kIsInt) result_type.type.element = AttrType::Element::Int;
  op.add_result(elementwise(op, type, operands(op), op.result_dtype(), {result_type}));
}

void magnitude(Mapping& op, std::string_view type) {
  is_complex(op.input(0).dtype) ? with_result_type<false>(op, "ComplexAbs") : direct(op, type);
}

// AddN does not broadcast.
void add_many(Mapping& op, std::string_view type) {
  std::vector<View> terms = operands(op);
  if (terms.size() == 1) return op.add_result(terms[0]);
  for (View& term : terms) term = op.broadcast(term, op.result_shape());
  op.add_result(op.call(type, variadic(terms, "x"), terms[0].dtype, op.result_shape(),
                        {int_attr("N", static_cast<int64_t>(terms.size()))}));
}

View test_against_zero(Mapping& op, std::string_view comparison, const View& x) {
  return x.dtype == DType::Bool ? x : elementwise(op, comparison, {x, op.scalar(x.dtype, 0)}, DType::Bool);
}

void select(Mapping& op, std::string_view type) {
  const View condition = test_against_zero(op, "NotEqual", operand(op, 0));
  op.add_result(elementwise(op, type, {condition, operand(op, 1), operand(op, 2)}, op.input(1).dtype));
}

void compare_and_select(Mapping& op, std::string_view comparison) {
  const View condition = elementwise(op, comparison, {operand(op, 0), operand(op, 1)}, DType::Bool);
  op.add_result(elementwise(op, "SelectV2", {condition, operand(op, 2), operand(op, 3)}, op.input(2).dtype));
}

// Reductions.

// The axes are always spelled out: GE reads an empty list as none for some operators, and as all for others.
View reduced(Mapping& op, std::string_view type, const View& x, const std::vector<size_t>& axes, double of_nothing) {
  if (axes.empty()) return x;
  const bool keeps_axes = op.attrs().flag("keep_dims", false);
  Sizes shape;
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    const bool is_reduced = std::binary_search(axes.begin(), axes.end(), axis);
    if (!is_reduced || keeps_axes) shape.push_back(is_reduced ? 1 : x.shape[axis]);
  }
  if (x.is_empty()) return op.filled(x.dtype, shape, of_nothing);
  return op.call(type, {x, op.setting({axes.begin(), axes.end()})}, x.dtype, shape,
                 {flag_attr("keep_dims", keeps_axes)});
}

template <int kOfNothing>
void reduce(Mapping& op, std::string_view type) {
  op.add_result(reduced(op, type, op.input(0), reduced_axes(op.attrs(), op.input(0).shape.size()), kOfNothing));
}

template <bool kIsAll>
void test_whole(Mapping& op, std::string_view type) {
  const View flat = reshaped(op.input(0), {element_count(op.input(0).shape)});
  op.add_result(reduced(op, type, test_against_zero(op, kIsAll ? "NotEqual" : "Greater", flat), {0}, kIsAll ? 1 : 0));
}

void search(Mapping& op, std::string_view type) {
  Sizes shape = op.input(0).shape;
  const auto axis = static_cast<int64_t>(search_axis(op.attrs(), shape.size()));
  shape.erase(shape.begin() + axis);
  op.add_result(op.call(type, {op.input(0), op.scalar_setting(axis)}, op.result_dtype(), shape,
                        {type_attr("dtype", op.result_dtype())}));
}

void scan(Mapping& op, std::string_view type) {
  const View& x = op.input(0);
  const auto axis = static_cast<int64_t>(single_axis(op.attrs(), x.shape.size()));
  op.add_result(op.call(type, {x, op.scalar_setting(axis)}, x.dtype, x.shape,
                        {flag_attr("exclusive", op.attrs().flag("exclusive", false)),
                         flag_attr("reverse", op.attrs().flag("reverse", false))}));
}

// Products.

// The matrix unit can give its wide sum as it is. A narrower result is a cast afterwards.
DType product_type(const Mapping& op) {
  const DType operand_type = op.input(0).dtype;
  return size_of(op.result_dtype()) > size_of(operand_type) ? op.result_dtype() : operand_type;
}

View matrices(Mapping& op, size_t position) {
  return op.input_type(position).is_tiled() ? from_fractals(op, op.input(position)) : op.input(position);
}

void matmul(Mapping& op, std::string_view /*type*/) {
  const View a = matrices(op, 0);
  const View b = matrices(op, 1);
  const Transposes transposes = matmul_transposes(op.attrs());
  const int64_t columns = b.shape[b.shape.size() - (transposes.b ? 2 : 1)];
  Sizes shape = broadcast_shape({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  shape.insert(shape.end(), {a.shape[a.shape.size() - (transposes.a ? 1 : 2)], columns});

  std::vector<Operand> inputs{a, b};
  const bool has_bias = op.input_count() > 2;
  if (has_bias) {
    // It need not cover the columns that only pad the last tiles.
    const int64_t length = element_count(op.input(2).shape);
    inputs.emplace_back(padded(op, reshaped(op.input(2), {length}), {0}, {columns - length}));
  }

  View product;
  const bool is_quantised = a.dtype == DType::Int8;
  if (a.is_empty()) {
    product = has_bias ? op.broadcast(inputs[2].view, shape) : op.filled(op.result_dtype(), shape, 0);
  } else if (shape.size() == 2) {
    product = op.call(is_quantised ? "MatMulV2" : "MatMul", inputs, product_type(op), shape,
                      {flag_attr("transpose_x1", transposes.a), flag_attr("transpose_x2", transposes.b)});
  } else {
    product = op.call(is_quantised || has_bias ? "BatchMatMulV2" : "BatchMatMul", inputs, product_type(op), shape,
                      {flag_attr("adj_x1", transposes.a), flag_attr("adj_x2", transposes.b)});
  }
  op.add_result(op.result_type().is_tiled() ? to_fractals(op, product) : product);
}

std::vector<TypedAttr> convolution_attrs(const ConvGeometry& geometry, std::string_view format) {
  const auto& [height, width, groups] = geometry;
  const auto listed = [&](int64_t h, int64_t w) { return format == "NHWC" ? Sizes{1, h, w, 1} : Sizes{1, 1, h, w}; };
  return {ints_attr("strides", listed(height.stride, width.stride)),
          ints_attr("pads", {height.pad_before, height.pad_after, width.pad_before, width.pad_after}),
          ints_attr("dilations", listed(height.dilation, width.dilation)), int_attr("groups", groups),
          text_attr("data_format", format)};
}

// To GE, OHWI weights are NHWC.
void convolve_channels_last(Mapping& op, std::string_view type) {
  if (op.input(0).is_empty()) return op.add_result(op.filled(op.result_dtype(), op.result_shape(), 0));
  op.add_result(op.call(type, {with_format(op.input(0), "NHWC"), with_format(op.input(1), "NHWC")}, product_type(op),
                        op.result_shape(), convolution_attrs(conv_geometry(op.attrs()), "NHWC")));
}

// A line is an image of height 1.
void convolve_channels_first(Mapping& op, std::string_view type) {
  const size_t axes = op.input(0).shape.size() - 2;
  if (axes > 2) op.refuse("only convolutions along one or two axes are mapped");
  const auto as_image = [axes](Sizes shape) {
    if (axes == 1) shape.insert(shape.begin() + 2, 1);
    return shape;
  };
  std::vector<Operand> inputs;
  for (const View& x : {op.input(0), op.input(1)})
    inputs.emplace_back(with_format(reshaped(x, as_image(x.shape)), "NCHW"));
  if (op.input_count() > 2 && !op.graph().values[op.node().inputs[2]].is_absent) inputs.emplace_back(op.input(2));
  const Convolution given = convolution_of(op.attrs(), axes);
  const ConvGeometry geometry{axes == 1 ? ConvAxis{1, 1, 0, 0} : given.axes[0], given.axes.back(), given.groups};
  op.add_result(
      op.call(type, inputs, op.result_dtype(), as_image(op.result_shape()), convolution_attrs(geometry, "NCHW")));
}

// Pooling.

using pooling::Placement;
using pooling::WindowAxis;
using pooling::Windows;

// Restates the windows as sliding ones over just the padding that they reach, so that no rounding mode matters.
// Returns false if they are uneven.
bool make_explicit(const Mapping& op, Windows& windows, const Sizes& input, const Sizes& result) {
  const bool is_padded = std::any_of(windows.axes.begin(), windows.axes.end(),
                                     [](const WindowAxis& axis) { return axis.before > 0 || axis.after > 0; });
  if (windows.placement == Placement::Sliding && !is_padded) windows.counts_padding = false;
  for (size_t i = 0; i < windows.axes.size(); ++i) {
    WindowAxis& axis = windows.axes[i];
    const int64_t length = input[windows.first_axis + i];
    const int64_t count = result[windows.first_axis + i];
    if (windows.placement == Placement::Adaptive) {
      if (length % count != 0) return false;
      axis = {.size = length / count, .stride = count == 1 ? 1 : length / count};
    } else if (windows.placement == Placement::Same) {
      axis.after = windows.same_padding(i, length).size();
      axis.before = axis.after / 2;
    }
    const int64_t reached = std::max<int64_t>((count - 1) * axis.stride + axis.reach() - axis.before - length, 0);
    if (reached > axis.after && windows.counts_padding && windows.divisor == 0 && op.node().op == "PoolMean") {
      op.refuse("GE's divisor is not documented for a window that overhangs counted padding");
    }
    axis.after = reached;
  }
  return true;
}

// The tensor as GE pools it: the axes before and after the plane are folded into N and C.
struct PooledLayout {
  PooledLayout(const Sizes& shape, const Windows& windows, size_t axes)
      : first(static_cast<ptrdiff_t>(windows.first_axis)),
        last(first + static_cast<ptrdiff_t>(windows.axes.size())),
        added_axes(axes - windows.axes.size()),
        is_channels_last(shape.begin() + last != shape.end()),
        format(is_channels_last ? (axes == 3 ? "NDHWC" : "NHWC") : (axes == 3 ? "NCDHW" : "NCHW")) {}

  Sizes around(int64_t batch, int64_t channels, const Sizes& plane) const {
    Sizes list(1 + added_axes, 1);
    list[0] = batch;
    list.insert(list.end(), plane.begin(), plane.end());
    list.insert(is_channels_last ? list.end() : list.begin() + 1, channels);
    return list;
  }

  Sizes folded(const Sizes& shape) const {
    const auto count = [&](ptrdiff_t begin, ptrdiff_t end) {
      return element_count(Sizes(shape.begin() + begin, shape.begin() + end));
    };
    const ptrdiff_t batch_end = is_channels_last ? first : std::min<ptrdiff_t>(first, 1);
    return around(count(0, batch_end), count(batch_end, first) * count(last, std::ssize(shape)),
                  {shape.begin() + first, shape.begin() + last});
  }

  ptrdiff_t first;
  ptrdiff_t last;
  size_t added_axes;
  bool is_channels_last;
  std::string_view format;
};

template <bool kIsMean>
void pool(Mapping& op, std::string_view planar_type) {
  const View& x = op.input(0);
  const Sizes shape = op.result_shape();
  if (element_count(shape) == 0) return op.add_result(op.filled(x.dtype, shape, 0));
  Windows windows = pooling::windows_of(op.attrs(), x.shape.size());
  if (windows.placement == Placement::Fractional) op.refuse("no GE operator is known to place fractional windows so");
  const bool is_even = make_explicit(op, windows, x.shape, shape);
  const bool is_dilated = windows.get(&WindowAxis::dilation) != Sizes(windows.axes.size(), 1);
  if (kIsMean && is_dilated) op.refuse("GE has no dilated average pooling");

  // Only the three-dimensional maximum has a dilation.
  const bool is_planar = windows.axes.size() < 3 && !is_dilated;
  const PooledLayout layout(x.shape, windows, is_planar ? 2 : 3);
  const View input = with_format(reshaped(x, layout.folded(x.shape)), layout.format);
  const Sizes result = layout.folded(shape);
  if (!is_even) {
    if (!kIsMean || layout.format != "NCHW") op.refuse("GE has uneven windows only for the mean of an NCHW image");
    return op.add_result(
        op.call("AdaptiveAvgPool2d", {input}, x.dtype, result, {ints_attr("output_size", {result[2], result[3]})}));
  }

  Sizes pads(2 * layout.added_axes, 0);
  for (const WindowAxis& axis : windows.axes) pads.insert(pads.end(), {axis.before, axis.after});
  std::vector<TypedAttr> attrs{ints_attr("ksize", layout.around(1, 1, windows.get(&WindowAxis::size))),
                               ints_attr("strides", layout.around(1, 1, windows.get(&WindowAxis::stride))),
                               ints_attr("pads", pads), text_attr("data_format", layout.format)};
  if (is_planar) attrs.push_back(text_attr("padding_mode", "CALCULATED"));
  if (kIsMean) {
    attrs.push_back(is_planar ? flag_attr("exclusive", !windows.counts_padding)
                              : flag_attr("count_include_pad", windows.counts_padding));
    if (windows.divisor != 0) attrs.push_back(int_attr("divisor_override", windows.divisor));
  } else if (!is_planar) {
    attrs.push_back(text_attr("padding", "CALCULATED"));
    attrs.push_back(ints_attr("dilation", layout.around(1, 1, windows.get(&WindowAxis::dilation))));
  }
  const std::string_view spatial_type = kIsMean ? "AvgPool3D" : "MaxPool3D";
  op.add_result(op.call(is_planar ? planar_type : spatial_type, {input}, x.dtype, result, std::move(attrs)));
}

const MappingTable kArithmetic{
    {"Add", direct},
    {"AddN", add_many},
    {"Sub", direct},
    {"Mul", direct},
    {"RealDiv", direct},
    {"Div", direct},
    {"FloorDiv", direct},
    {"Mod", direct},
    {"FloorMod", direct},
    {"Pow", direct},
    {"Maximum", direct},
    {"Minimum", direct},
    {"Atan2", direct},
    {"Neg", direct},
    {"Abs", magnitude},
    {"Sign", direct},
    {"Reciprocal", direct},
    {"Sqrt", direct},
    {"Rsqrt", direct},
    {"Exp", direct},
    {"Expm1", direct},
    {"Log", direct},
    {"Tanh", direct},
    {"Erf", direct},
    {"Sin", direct},
    {"Cos", direct},
    {"Asin", direct},
    {"ACos", direct, "Acos"},
    {"Atan", direct},
    {"Asinh", direct},
    {"Acosh", direct},
    {"Atanh", direct},
    {"Tan", direct},
    {"Log1p", direct},
    {"Floor", direct},
    {"Ceil", direct},
    {"Trunc", direct},
    {"Round", direct},
    {"Equal", test},
    {"NotEqual", test},
    {"Greater", test},
    {"GreaterEqual", test},
    {"Less", test},
    {"LessEqual", test},
    {"IsNan", test},
    {"IsInf", test},
    {"IsFinite", test},
    {"LogicalAnd", direct},
    {"LogicalOr", direct},
    {"LogicalNot", direct},
    {"BitwiseAnd", direct},
    {"BitwiseOr", direct},
    {"BitwiseXor", direct},
    {"Invert", direct},
    {"LeftShift", direct},
    {"RightShift", direct},
    {"Select", select, "SelectV2"},
    {"SelectGT", compare_and_select, "Greater"},
    {"SelectGE", compare_and_select, "GreaterEqual"},
    {"SelectLT", compare_and_select, "Less"},
    {"SelectLE", compare_and_select, "LessEqual"},
    {"Cast", cast},
    {"Complex", with_result_type<true>},
    {"CReal", with_result_type<true>, "Real"},
    {"CImag", with_result_type<false>, "Imag"},

    {"ReduceSum", reduce<0>},
    {"ReduceProd", reduce<1>},
    {"ReduceMax", reduce<0>},
    {"ReduceMin", reduce<0>},
    {"ReduceAll", reduce<1>},
    {"ReduceAny", reduce<0>},
    {"ElemAll", test_whole<true>, "ReduceAll"},
    {"ElemAny", test_whole<false>, "ReduceAny"},
    {"Argmax", search, "ArgMaxV2"},
    {"Argmin", search, "ArgMin"},
    {"CumSum", scan, "Cumsum"},
    {"CumProd", scan, "Cumprod"},

    {"MatMul", matmul},
    {"BatchMatMul", matmul},
    {"Conv2D", convolve_channels_last},
    {"Conv", convolve_channels_first, "Conv2D"},
    {"PoolMax", pool<false>, "MaxPoolV3"},
    {"PoolMean", pool<true>, "AvgPoolV2"},
};

}  // namespace
}  // namespace msconv::ge
