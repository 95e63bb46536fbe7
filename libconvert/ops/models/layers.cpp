// The products, convolutions, norms, poolings and resizings of MindSpore's models.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "libconvert/ops/contents.h"
#include "libconvert/ops/convolution.h"
#include "libconvert/ops/models/arguments.h"
#include "libconvert/ops/operands.h"
#include "libconvert/ops/permute.h"
#include "libconvert/ops/pooling/windows.h"
#include "libconvert/ops/preconditions.h"
#include "libconvert/ops/resize.h"
#include "libconvert/support/text.h"

namespace msconv::models {
namespace {

constexpr size_t kBatchAndChannels = 2;

// Products.

// NumPy's matmul, under which a vector is a row on the left and a column on the right.
Expr product(Expr left, Expr right, bool transposes_right = false) {
  Builder& b = left.builder();
  require_rank_at_least(left, 1);
  require_rank_at_least(right, 1);
  const Expr rows = left.rank() == 1 ? with_axis_at(left, 0) : left;
  const Expr columns = right.rank() == 1 ? with_axis_at(right, transposes_right ? 0 : 1) : right;
  const Expr result = b.emit(rows.rank() == 2 && columns.rank() == 2 ? "MatMul" : "BatchMatMul", {rows, columns},
                             {{"transpose_a", false}, {"transpose_b", transposes_right}});
  Axes added;
  if (left.rank() == 1) added.push_back(result.rank() - 2);
  if (right.rank() == 1) added.push_back(result.rank() - 1);
  return added.empty() ? result : reshape(result, without_axes(result.shape(), added));
}

void matmul(Builder& b) { b.add_result(product(b.input(0), b.input(1))); }

void dense(Builder& b) {
  const Expr y = product(b.input(0), b.input(1), true);
  b.add_result(b.has_input(2) ? y + b.input(2) : y);
}

void added_product(Builder& b) {
  const auto times = [](Expr x, const Number& factor) { return factor.is(1) ? x : x * factor.as(x.dtype()); };
  const Expr y = times(product(b.input(1), b.input(2)), Number(b, "alpha", 1));
  const Number beta(b, "beta", 1);
  b.add_result(beta.is(0) ? y : y + times(b.input(0), beta));  // With 0, a NaN in the addend does not spread.
}

void outer(Builder& b) { b.add_result(with_axis_at(b.input(0), 1) * b.input(1)); }

// Convolutions.

bool has_channels_last(const Builder& b) { return b.attrs().text("data_format", "NCHW").ends_with('C'); }

Expr channels_first(Expr x) {
  if (!has_channels_last(x.builder())) return x;
  return x.rank() == 5 ? permuted(x, {0, 4, 1, 2, 3}) : permuted(x, {0, 3, 1, 2});
}

Expr channels_as_given(Expr y) {
  if (!has_channels_last(y.builder())) return y;
  return y.rank() == 5 ? permuted(y, {0, 2, 3, 4, 1}) : permuted(y, {0, 2, 3, 1});
}

size_t spatial_rank(Expr x, Expr weights) {
  require_setting(x.builder(), weights.rank() > kBatchAndChannels && x.rank() == weights.rank(),
                  fmt::format("x is {} and the weight is {}; they must have one rank, of 3 or more",
                              to_string(x.shape()), to_string(weights.shape())));
  return x.rank() - kBatchAndChannels;
}

std::string pad_mode_of(Builder& b, std::string_view name = "pad_mode") {
  std::string mode = lower_case(b.attrs().text(name, "valid"));
  require_setting(b, mode == "valid" || mode == "same" || mode == "pad",
                  fmt::format("{} is {}; it must be valid, same or pad", name, excerpt(mode)));
  return mode;
}

// The settings of Conv2D and its kin, with the padding of the mode `pad`.
Convolution listed_geometry(Builder& b, size_t count) {
  const Attrs& attrs = b.attrs();
  const Sizes strides = per_axis(b, attrs.has("stride") ? "stride" : "strides", count, 1);
  const Sizes dilations = per_axis(b, attrs.has("dilation") ? "dilation" : "dilations", count, 1);
  const Sizes pads =
      pad_mode_of(b) == "pad" ? per_axis(b, attrs.has("pad") ? "pad" : "pad_list", 2 * count, 0) : Sizes(2 * count, 0);
  Convolution geometry{.groups = attrs.integer("group", attrs.integer("groups", 1))};
  for (size_t i = 0; i < count; ++i) geometry.axes.push_back({strides[i], dilations[i], pads[2 * i], pads[2 * i + 1]});
  return convolution_of(attributes_of(geometry), count);  // Refuses what no convolution takes.
}

// An odd element goes at the end.
void share_out(int64_t padding, ConvAxis& axis) {
  axis.pad_before = std::max<int64_t>(padding, 0) / 2;
  axis.pad_after = std::max<int64_t>(padding, 0) - axis.pad_before;
}

Expr convolved_same(std::vector<Expr> operands, Convolution geometry) {
  Builder& b = operands[0].builder();
  const Shape data = operands[0].shape();
  const Shape weights = operands[1].shape();
  Shape result{data[0], weights[0]};
  bool is_fixed = true;
  for (size_t i = 0; i < geometry.axes.size(); ++i) {
    ConvAxis& axis = geometry.axes[i];
    const Dim& length = data[kBatchAndChannels + i];
    result.push_back(ceil_div(length, axis.stride));
    const Dim padding = (result.back() - 1) * axis.stride + window_span(weights[kBatchAndChannels + i], axis) - length;
    is_fixed = is_fixed && padding.is_static();
    if (is_fixed) share_out(padding.size(), axis);
  }
  return is_fixed ? b.emit("Conv", operands, attributes_of(geometry))
                  : result_of_type(b, {operands[0].dtype(), result});
}

void convolution_by_mode(Builder& b) {
  const Convolution geometry = listed_geometry(b, spatial_rank(b.input(0), b.input(1)));
  const std::vector operands{channels_first(b.input(0)), channels_first(b.input(1))};
  b.add_result(channels_as_given(pad_mode_of(b) == "same" ? convolved_same(operands, geometry)
                                                          : b.emit("Conv", operands, attributes_of(geometry))));
}

// The gradient of the Conv2D whose input has the shape `input_size`.
void transposed_to_size(Builder& b) {
  refuse_unless(b, !has_channels_last(b), "the format NHWC is unsupported; use NCHW");
  const auto [x, weights] = b.inputs<2>();
  Convolution geometry = listed_geometry(b, spatial_rank(x, weights));
  const Shape wanted = sizes_setting(b, "input_size");
  require_setting(b, wanted.size() == x.rank(),
                  fmt::format("input_size is {}; it must have {} sizes", to_string(wanted), x.rank()));
  for (size_t i = 0; i < geometry.axes.size(); ++i) {
    ConvAxis& axis = geometry.axes[i];
    const size_t at = kBatchAndChannels + i;
    const Dim excess = (x.shape()[at] - 1) * axis.stride + window_span(weights.shape()[at], axis) - wanted[at];
    if (!excess.is_static()) return b.add_result(result_of_type(b, {x.dtype(), wanted}));
    if (pad_mode_of(b) == "same") share_out(excess.size(), axis);
    const int64_t after = (excess - axis.pad_before).size();
    geometry.output_padding.push_back(after < 0 ? std::min(-(after + 1), axis.stride - 2) + 1 : 0);
    axis.pad_after = after + geometry.output_padding.back();
  }
  b.add_result(b.emit("ConvTranspose", {x, weights}, attributes_of(geometry)));
}

// With PyTorch's arguments, under which x may lack its batch axis.
void convolve_as_torch(Builder& b, bool is_transposed) {
  const Expr weights = b.input(1);
  const bool lacks_batch = b.input(0).rank() + 1 == weights.rank();
  std::vector operands{lacks_batch ? with_axis_at(b.input(0), 0) : b.input(0), weights};
  if (b.has_input(2)) operands.push_back(b.input(2));
  const size_t count = spatial_rank(operands[0], weights);
  const Sizes strides = per_axis(b, "stride", count, 1);
  const Sizes dilations = per_axis(b, "dilation", count, 1);
  const Sizes pads = per_axis(b, "padding", count, 0);
  Convolution geometry{.groups = b.attrs().integer("groups", 1)};
  for (size_t i = 0; i < count; ++i) geometry.axes.push_back({strides[i], dilations[i], pads[i], pads[i]});
  convolution_of(attributes_of(geometry), count);  // Refuses what no convolution takes.
  if (is_transposed) geometry.output_padding = per_axis(b, "output_padding", count, 0);
  const Expr y = pad_mode_of(b) == "same"
                     ? convolved_same(operands, geometry)
                     : b.emit(is_transposed ? "ConvTranspose" : "Conv", operands, attributes_of(geometry));
  b.add_result(lacks_batch ? reshape(y, without_axes(y.shape(), {0})) : y);
}

void convolution(Builder& b) { convolve_as_torch(b, b.attrs().flag("transposed", false)); }
void transposed_convolution(Builder& b) { convolve_as_torch(b, true); }

// Norms.

Expr operand_or(Builder& b, size_t position, int value, const Shape& shape) {
  return has_operand(b, position) ? b.input(position) : broadcast_to(scalar(b, value, b.input(0).dtype()), shape);
}

// A model uses only the first result in inference, and the others are whatever a device leaves there.
void batch_norm(Builder& b) {
  refuse_unless(b, !b.attrs().flag("is_training", false) && b.has_input(3) && b.has_input(4),
                "the statistics of the batch are unsupported; export the network after set_train(False)");
  const Expr mean = b.input(3);
  const auto parameter = [&](size_t position, int value) {
    return cast(operand_or(b, position, value, mean.shape()), mean.dtype());
  };
  b.add_result(b.emit("BatchNorm", {b.input(0), parameter(1, 1), parameter(2, 0), mean, b.input(4)},
                      {{"is_training", false}, {"epsilon", b.attrs().number("epsilon", 1e-5)}, {"momentum", 0.1}}));
}

// Gives y, the mean and 1 / sqrt(variance + epsilon), all in float32 or wider.
std::vector<Expr> normalised(Expr x, Expr gamma, Expr beta, int64_t first_axis, int64_t first_parameter_axis) {
  Builder& b = x.builder();
  require_float(x);
  const DType wide = std::max(x.dtype(), DType::Float32);
  const double epsilon = b.attrs().number("epsilon", 1e-5);
  std::vector<Expr> results =
      b.emit_many("LayerNorm", {cast(x, wide), cast(gamma, wide), cast(beta, wide)},
                  {{"begin_norm_axis", first_axis}, {"begin_params_axis", first_parameter_axis}, {"epsilon", epsilon}});
  results[2] = rsqrt(results[2] + epsilon);
  return results;
}

// Chips differ in the type of the statistics, and the file says which.
void add_norm_results(Builder& b, const std::vector<Expr>& results) {
  b.add_result(cast(results[0], b.input(0).dtype()));
  for (size_t i = 1; i < results.size(); ++i) {
    const TensorType* declared = b.call().declared(i);
    b.add_result(declared == nullptr ? results[i] : cast(results[i], declared->dtype));
  }
}

void layer_norm_by_shape(Builder& b) {
  const Expr x = b.input(0);
  const Shape shape = sizes_setting(b, "normalized_shape");
  require_setting(
      b, !shape.empty() && shape.size() <= x.rank(),
      fmt::format("normalized_shape is {}; it must be the last sizes of {}", to_string(shape), to_string(x.shape())));
  const auto first = static_cast<int64_t>(x.rank() - shape.size());
  add_norm_results(b, normalised(x, operand_or(b, 1, 1, shape), operand_or(b, 2, 0, shape), first, first));
}

void layer_norm_by_axis(Builder& b) {
  const auto [x, gamma, beta] = b.inputs<3>();
  add_norm_results(b, normalised(x, gamma, beta, b.attrs().integer("begin_norm_axis", 1),
                                 b.attrs().integer("begin_params_axis", 1)));
}

void group_norm(Builder& b) {
  const Expr x = b.input(0);
  require_rank_at_least(x, 2);
  const Shape shape = x.shape();
  const int64_t groups = b.attrs().integer("num_groups");
  require_setting(b, groups >= 1, fmt::format("num_groups is {}; it must be 1 or more", groups));
  require_setting(b, multiple_of(shape[1], groups),
                  fmt::format("x has {} channels; it must have a multiple of {}", shape[1].to_string(), groups));
  const Dim length = floor_div(shape[1], groups) * count_along(shape, axes_between(2, shape.size()));
  if (!length.is_static()) return b.add_result(result_of_type(b, x.type()));
  const auto filled = [&](int value) { return broadcast_to(scalar(b, value, x.dtype()), {length}); };
  std::vector<Expr> results = normalised(reshape(x, {shape[0], groups, length}), filled(1), filled(0), 2, 2);
  Expr y = reshape(results[0], shape);
  if (b.has_input(1)) y = y * along_channels(cast(b.input(1), y.dtype()), y, 1);
  if (b.has_input(2)) y = y + along_channels(cast(b.input(2), y.dtype()), y, 1);
  add_norm_results(b, {y, reshape(results[1], {shape[0], groups}), reshape(results[2], {shape[0], groups})});
}

void add_and_rms_norm(Builder& b) {
  const Expr total = b.input(0) + b.input(1);
  for (const Expr result : b.emit_many("RmsNorm", {total, b.input(2)}, b.attrs())) b.add_result(result);
  b.add_result(total);
}

// Poolings.

template <size_t kAxes>
pooling::Windows windows_by_mode(Builder& b) {
  require_setting(
      b, b.input(0).rank() == kAxes + kBatchAndChannels,
      fmt::format("x is {}; its rank must be {}", to_string(b.input(0).shape()), kAxes + kBatchAndChannels));
  pooling::Windows windows{.first_axis = has_channels_last(b) ? 1 : kBatchAndChannels,
                           .axes = std::vector<pooling::WindowAxis>(kAxes)};
  windows.set(&pooling::WindowAxis::size, per_axis(b, "kernel_size", kAxes, 1));
  windows.set(&pooling::WindowAxis::stride, per_axis(b, "strides", kAxes, 1));
  const std::string mode = pad_mode_of(b);
  if (mode == "same") windows.placement = pooling::Placement::Same;
  if (mode != "pad") return windows;
  const Sizes pads = per_axis(b, "pad_list", 2 * kAxes, 0);
  for (size_t i = 0; i < kAxes; ++i) {
    windows.axes[i].before = pads[2 * i];
    windows.axes[i].after = pads[2 * i + 1];
  }
  const Json* ceil_mode = b.attrs().find("ceil_mode");  // An export writes it as a number.
  windows.rounds_up = windows.drops_outside =
      ceil_mode != nullptr && (*ceil_mode == Json(1) || *ceil_mode == Json(true));
  return windows;
}

void average_pool(Builder& b) { b.add_result(b.emit("PoolMean", {b.input(0)}, windows_by_mode<2>(b).attrs())); }
void max_pool_3d(Builder& b) { b.add_result(b.emit("PoolMax", {b.input(0)}, windows_by_mode<3>(b).attrs())); }

template <size_t kAxes>
void adaptive_average(Builder& b) {
  const Expr x = b.input(0);
  require_rank_at_least(x, kAxes + 1);
  pooling::Windows windows{.first_axis = x.rank() - kAxes,
                           .axes = std::vector<pooling::WindowAxis>(kAxes),
                           .placement = pooling::Placement::Adaptive};
  windows.set(&pooling::WindowAxis::count, per_axis(b, "output_size", kAxes, pooling::kKeepsLength));
  b.add_result(b.emit("PoolMean", {x}, windows.attrs()));
}

// Resizing.

// `resizing` has its modes, and may have scales in place of the setting `size`.
void resize(Builder& b, Resizing resizing) {
  const Expr x = b.input(0);
  require_rank_at_least(x, kBatchAndChannels + 1);
  const size_t first = has_channels_last(b) ? 1 : kBatchAndChannels;
  const size_t count = x.rank() - kBatchAndChannels;
  for (size_t i = 0; i < count; ++i) resizing.axes.push_back(static_cast<int64_t>(first + i));
  const Shape sizes = resizing.scales.empty() ? sizes_setting(b, "size") : Shape{};
  const size_t given = sizes.size() + resizing.scales.size();
  require_setting(b, given == count, fmt::format("{} sizes or scales are given; there must be {}", given, count));
  if (!is_static(sizes)) {
    Shape shape = x.shape();
    std::copy(sizes.begin(), sizes.end(), shape.begin() + static_cast<ptrdiff_t>(first));
    return b.add_result(result_of_type(b, {x.dtype(), shape}));
  }
  resizing.sizes = sizes_of(sizes);
  if (b.attrs().flag("align_corners", false)) {
    resizing.coordinate_transformation_mode = "align_corners";
    resizing.nearest_mode = "round_prefer_ceil";
  }
  // Corners are aligned by the sizes alone, whatever scales they came from.
  if (const Shape shape = resizing_of(resizing.attrs(), x.rank()).resized(x.shape());
      b.attrs().flag("align_corners", false) && is_static(operands::axes_between(shape, first, first + count))) {
    resizing.sizes = sizes_of(operands::axes_between(shape, first, first + count));
    resizing.scales.clear();
  }
  b.add_result(b.emit("Resize", {x}, resizing.attrs()));
}

void resize_nearest(Builder& b) {
  const bool is_centred = b.attrs().flag("half_pixel_centers", false);
  resize(b, {.coordinate_transformation_mode = is_centred ? "tf_half_pixel_for_nn" : "asymmetric",
             .nearest_mode = "floor"});
}

void resize_bilinear(Builder& b) {
  const bool is_centred = b.attrs().flag("half_pixel_centers", false);
  resize(b, {.mode = "linear", .coordinate_transformation_mode = is_centred ? "half_pixel" : "asymmetric"});
}

std::vector<double> scales_of(Builder& b) {
  std::vector<double> scales;
  if (b.attrs().has("size") || !b.attrs().has("scales")) return scales;
  const Json& listed = *b.attrs().find("scales");
  for (const Json& scale : listed.is_array() ? listed.as_array() : Json::Array{listed}) {
    scales.push_back(Attrs{{"scales", scale}}.number("scales"));
  }
  return scales;
}

void upsample_nearest(Builder& b) {
  resize(b, {.scales = scales_of(b), .coordinate_transformation_mode = "asymmetric", .nearest_mode = "floor"});
}

void upsample_linear(Builder& b) { resize(b, {.scales = scales_of(b), .mode = "linear"}); }
void upsample_cubic(Builder& b) { resize(b, {.scales = scales_of(b), .mode = "cubic"}); }

constexpr std::string_view kByMode =
    "_ _ @stride @strides @dilation @dilations @pad_mode @pad @pad_list @group @groups @data_format";

const OpFamily kLayers{
    "model layers",
    {
        primitive_of_models("MatMulExt", "_ _", matmul, "NumPy's matmul.", {"BatchMatMulExt", "Mm", "Mv", "Dot"}),
        primitive_of_models("Dense", "_ _ _?", dense, "x times the transposed weight, plus the bias."),
        primitive_of_models("Addmm", "_ _ _ beta alpha", added_product, "beta * a + alpha * matmul(b, c).",
                            {"Baddbmm", "Addmv"}),
        primitive_of_models("Outer", "_ _", outer, "The outer product of two vectors."),

        primitive_of_models("ms.Conv2D", kByMode, convolution_by_mode,
                            "A convolution with OIHW weights, padded as `valid`, `same` or `pad`.", {"Conv3D"}),
        primitive_of_models("Conv2DTranspose",
                            "_ _ input_size* @stride @dilation @pad_mode @pad @pad_list @group @groups @data_format",
                            transposed_to_size, "A transposed convolution to a given shape.", {"Conv2DBackpropInput"}),
        primitive_of_models("Conv2DExt", "_ _ _? stride padding dilation groups", convolution,
                            "A convolution with PyTorch's arguments.", {"Conv1DExt", "Conv3DExt"}),
        primitive_of_models("Conv2DPadding", "_ _ _? stride pad_mode dilation groups", convolution,
                            "Conv2DExt, padded as `valid` or `same`.", {"Conv1DPadding", "Conv3DPadding"}),
        primitive_of_models("ConvTranspose2D", "_ _ _? stride padding output_padding groups dilation",
                            transposed_convolution, "A transposed convolution with PyTorch's arguments."),
        primitive_of_models("Convolution", "_ _ _? stride padding dilation transposed output_padding groups",
                            convolution, "Conv2DExt or ConvTranspose2D, over 1 to 3 axes."),

        primitive_of_models("BatchNormExt", "_ _? _? _? _? is_training momentum epsilon", batch_norm,
                            "BatchNorm in inference, with an optional weight and bias."),
        primitive_of_models("LayerNormExt", "_ normalized_shape* _? _? epsilon", layer_norm_by_shape,
                            "y, the mean and rstd over the last axes, with an optional weight and bias."),
        primitive_of_models("LayerNormV3", "_ _ _ begin_norm_axis begin_params_axis epsilon", layer_norm_by_axis,
                            "LayerNorm with rstd as its third result."),
        primitive_of_models("GroupNorm", "_ num_groups _? _? epsilon", group_norm,
                            "y, the mean and rstd over each group of a sample's channels."),
        primitive_of_models("AddRmsNorm", "_ _ _ epsilon", add_and_rms_norm,
                            "RmsNorm of a sum, its rstd, and the sum."),

        primitive_of_models("ms.AvgPool", "_ kernel_size strides pad_mode data_format", average_pool,
                            "AvgPool as MindSpore computes it: the padding of `same` is not counted."),
        primitive_of_models("ms.MaxPool3D", "_ @kernel_size @strides @pad_mode @pad_list @ceil_mode @data_format",
                            max_pool_3d, "MaxPool3D with the attributes that an export has."),
        primitive_of_models("AdaptiveAvgPool1D", "_ output_size", adaptive_average<1>,
                            "Average pooling of the last axis to a given size."),
        primitive_of_models("AdaptiveAvgPool2DExt", "_ output_size", adaptive_average<2>,
                            "Average pooling of the last two axes to a given size."),
        primitive_of_models("AdaptiveAvgPool3DExt", "_ output_size", adaptive_average<3>,
                            "Average pooling of the last three axes to a given size."),

        primitive_of_models("ResizeNearestNeighbor", "_ size* align_corners half_pixel_centers @data_format",
                            resize_nearest, "Resizes an image by its nearest pixels.", {"ResizeNearestNeighborV2"}),
        primitive_of_models("ResizeBilinearV2", "_ size* align_corners half_pixel_centers", resize_bilinear,
                            "Resizes an image by linear interpolation.", {"ResizeBilinear"}),
        primitive_of_models("UpsampleNearest2D", "_ size* scales", upsample_nearest,
                            "PyTorch's nearest interpolation, to sizes or by scales.",
                            {"UpsampleNearest1D", "UpsampleNearest3D"}),
        primitive_of_models("UpsampleBilinear2D", "_ size* scales align_corners", upsample_linear,
                            "PyTorch's linear interpolation, to sizes or by scales.",
                            {"UpsampleLinear1D", "UpsampleTrilinear3D"}),
        primitive_of_models("UpsampleBicubic2D", "_ size* scales align_corners", upsample_cubic,
                            "PyTorch's cubic interpolation, to sizes or by scales."),
    }};

}  // namespace
}  // namespace msconv::models
