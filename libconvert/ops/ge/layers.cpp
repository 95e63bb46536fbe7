// GE's convolutions, norms, later pooling operators and resizing.
#include <fmt/core.h>

#include <algorithm>

#include "libconvert/ops/convolution.h"
#include "libconvert/ops/ge/operator.h"
#include "libconvert/ops/permute.h"
#include "libconvert/ops/pooling/ge_windows.h"
#include "libconvert/ops/pooling/targets.h"
#include "libconvert/ops/pooling/windows.h"
#include "libconvert/ops/resize.h"

namespace msconv::ge_ops {
namespace {

using pooling::Placement;
using pooling::WindowAxis;
using pooling::Windows;

constexpr int64_t kLargestSetting = int64_t{1} << 31;

// An order of axes, such as "NHWC".
struct Order {
  std::string letters;

  size_t spatial_rank() const { return letters.size() - 2; }
  size_t first_spatial() const { return letters.find_first_of("DH"); }
  std::string_view channels_first() const { return letters.size() == 5 ? "NCDHW" : "NCHW"; }

  static Expr moved(Expr x, std::string_view from, std::string_view to) {
    Sizes order;
    for (const char axis : to) order.push_back(static_cast<int64_t>(from.find(axis)));
    return permuted(x, order);
  }
  Expr to_channels_first(Expr x) const { return moved(x, letters, channels_first()); }
  Expr restored(Expr y) const { return moved(y, channels_first(), letters); }
};

Order checked_order(const Use& use, std::string_view port, std::string letters) {
  const Shape shape = use.operand(port).shape();
  use.require(shape.size() == letters.size(),
              fmt::format("{} is {}; as {} it must have {} axes", port, to_string(shape), letters, letters.size()));
  return {std::move(letters)};
}

// The tensor's descriptor wins over data_format, as it does in GE.
Order data_order(const Use& use, std::string_view port, size_t spatial_rank) {
  const std::string_view first = spatial_rank == 3 ? "NCDHW" : "NCHW";
  const std::string_view last = spatial_rank == 3 ? "NDHWC" : "NHWC";
  std::string letters = use.format(port, {first, last}, use.attrs.text("data_format", first));
  use.require(letters == first || letters == last,
              fmt::format("data_format is {}; it must be {} or {}", excerpt(letters), first, last));
  return checked_order(use, port, std::move(letters));
}

Expr filter_of(const Use& use, const Order& data) {
  const std::string_view taps_first = data.spatial_rank() == 3 ? "DHWCN" : "HWCN";
  const std::string_view channels_last = data.spatial_rank() == 3 ? "NDHWC" : "NHWC";
  const std::string usual(data.letters == channels_last ? taps_first : data.channels_first());
  const Order order =
      checked_order(use, "filter", use.format("filter", {data.channels_first(), channels_last, taps_first}, usual));
  return order.to_channels_first(use.widened(use.operand("filter")));
}

// Of a list with an entry for every axis, whose entries for N and C are 1.
Sizes spatial_entries(const Use& use, std::string_view name, const Order& order) {
  const Sizes all = use.integers(name);
  const bool is_sound = all.size() == order.letters.size() && all[0] == 1 && all[order.letters.find('C')] == 1 &&
                        std::all_of(all.begin(), all.end(), [](int64_t n) { return n >= 1 && n < kLargestSetting; });
  use.require(is_sound, fmt::format("{} is {}; it must have a positive entry for each of {}, with 1 for N and C", name,
                                    excerpt(all), order.letters));
  const auto first = all.begin() + static_cast<ptrdiff_t>(order.first_spatial());
  return {first, first + static_cast<ptrdiff_t>(order.spatial_rank())};
}

Sizes pad_pairs(const Use& use, const Order& order) {
  Sizes pads = use.integers("pads");
  const bool is_sound = pads.size() == 2 * order.spatial_rank() &&
                        std::all_of(pads.begin(), pads.end(), [](int64_t n) { return n >= 0 && n < kLargestSetting; });
  use.require(is_sound,
              fmt::format("pads is {}; it must have {} entries of 0 or more", excerpt(pads), 2 * order.spatial_rank()));
  return pads;
}

// `image` is what the windows slide over, with its channels first. Converters ask for SAME by a further attribute, or
// by pads of -1.
Convolution geometry_of(const Use& use, const Order& order, const Shape& image, const Shape& filter) {
  use.refuse_quantised();
  const Sizes strides = spatial_entries(use, "strides", order);
  const Sizes dilations = spatial_entries(use, "dilations", order);
  const std::string rule = use.attrs.text("auto_pad", use.attrs.text("padding", ""));
  const bool is_same = rule.starts_with("SAME") || use.integers("pads") == Sizes(2 * strides.size(), -1);
  const Sizes pads = is_same || rule == "VALID" ? Sizes(2 * strides.size()) : pad_pairs(use, order);
  Convolution geometry{.groups = use.attrs.integer("groups", 1)};
  for (size_t i = 0; i < strides.size(); ++i) {
    ConvAxis axis{strides[i], dilations[i], pads[2 * i], pads[2 * i + 1]};
    if (is_same) {
      use.support_only(image[i + 2].is_static() && filter[i + 2].is_static(), "SAME padding of a dynamic size",
                       "fix the sizes with --shape");
      const Dim reached = (ceil_div(image[i + 2], axis.stride) - 1) * axis.stride + window_span(filter[i + 2], axis);
      const int64_t total = std::max<int64_t>((reached - image[i + 2]).size(), 0);
      axis.pad_before = rule == "SAME_LOWER" ? total - total / 2 : total / 2;
      axis.pad_after = total - axis.pad_before;
    }
    geometry.axes.push_back(axis);
  }
  return geometry;
}

void give_convolution(const Use& use, std::string_view op, const Order& order, Expr x, Expr filter,
                      const Convolution& geometry) {
  std::vector<Expr> inputs{x, filter};
  if (use.has("bias")) inputs.push_back(cast(use.operand("bias"), x.dtype()));
  use.give(order.restored(use.b.emit(op, inputs, attributes_of(geometry))));
}

template <size_t kSpatialRank>
void convolve(const Use& use) {
  const Order order = data_order(use, "x", kSpatialRank);
  const Expr x = order.to_channels_first(use.widened(use.x()));
  const Expr filter = filter_of(use, order);
  give_convolution(use, "Conv", order, x, filter, geometry_of(use, order, x.shape(), filter.shape()));
}

// The filter's N is the multiplier, unless its C is 1 and its N counts all channels of the result.
void convolve_depthwise(const Use& use) {
  const Order order = data_order(use, "x", 2);
  const Expr x = order.to_channels_first(use.widened(use.x()));
  Expr filter = filter_of(use, order);
  const Shape taps = filter.shape();
  if (taps[1] != 1) filter = reshape(permuted(filter, {1, 0, 2, 3}), {taps[0] * taps[1], 1, taps[2], taps[3]});
  Convolution geometry = geometry_of(use, order, x.shape(), taps);
  geometry.groups = use.b.size(x.shape()[1]);
  give_convolution(use, "Conv", order, x, filter, geometry);
}

// input_size is the shape of the result. Converters from ONNX leave it 0 and give output_padding.
void convolve_transposed(const Use& use) {
  const std::string_view port = use.has("x") ? "x" : "out_backprop";
  const Order order = data_order(use, port, 2);
  const Expr x = order.to_channels_first(use.widened(use.operand(port)));
  const Expr filter = filter_of(use, order);
  const Shape stated = use.sizes("input_size");
  use.require(stated.size() == 4, fmt::format("input_size is {}; it must have 4 entries", to_string(stated)));
  const size_t first = order.first_spatial();
  const Shape image{stated[0], 0, stated[first], stated[first + 1]};
  Convolution geometry = geometry_of(use, order, image, filter.shape());
  const Sizes added = use.attrs.integers("output_padding", Sizes(4));
  use.require(added.size() == 4, fmt::format("output_padding is {}; it must have 4 entries", excerpt(added)));
  for (size_t i = 0; i < 2; ++i) {
    const ConvAxis& axis = geometry.axes[i];
    const Dim reached = (x.shape()[i + 2] - 1) * axis.stride + window_span(filter.shape()[i + 2], axis) -
                        axis.pad_before - axis.pad_after;
    const Dim rest = stated == Shape(4, 0) ? Dim(added[first + i]) : image[i + 2] - reached;
    use.support_only(rest.is_static(), "a dynamic image", "fix the sizes with --shape");
    geometry.output_padding.push_back(rest.size());
  }
  give_convolution(use, "ConvTranspose", order, x, filter, geometry);
}

// Norms.

void bias_add(const Use& use) {
  use.give(use.b.emit("BiasAdd", use.operands(), {{"data_format", use.attrs.text("data_format")}}));
}

// The results after the first pass the statistics on.
void batch_norm(const Use& use) {
  use.support_only(!use.attrs.flag("is_training", false) && use.has("mean") && use.has("variance"),
                   "training (is_training, which is true by default)", "export the model for inference");
  const std::string format = use.format("x", {"NHWC"}, use.attrs.text("data_format", "NCHW"));
  use.give(use.b.emit(
      "BatchNorm", use.operands(),
      {{"is_training", false}, {"momentum", 0.1}, {"epsilon", use.attrs.number("epsilon")}, {"data_format", format}}));
  for (size_t i = 1; i < use.b.call().node().outputs.size(); ++i) {
    const TensorType* declared = use.b.call().declared(i);
    if (i > 2 && declared != nullptr) {
      use.give(broadcast_to(reshape(use.b.constant(0, declared->dtype), {}), declared->shape));  // Scratch space.
    } else {
      use.give(use.operand(i % 2 == 1 ? "mean" : "variance"));
    }
  }
}

void with_attributes(const Use& use, std::initializer_list<std::string_view> names) {
  Attrs attrs;
  for (const std::string_view name : names) attrs.set(name, *use.attrs.find(name));
  use.give(use.b.emit_many(use.type(), use.operands(), std::move(attrs)));
}

void softmax(const Use& use) {
  const Expr x = use.attrs.flag("half_to_float", false) ? cast(use.x(), DType::Float32) : use.x();
  use.give(use.b.emit(use.type() == "SoftmaxV2" ? "Softmax" : "LogSoftmax", {x}, {{"axis", use.integers("axes")}}));
}

// Pooling.

Windows whole_plane(const Order& order, const Sizes& counts) {
  Windows windows{.first_axis = order.first_spatial(), .placement = Placement::Adaptive};
  windows.set(&WindowAxis::count, counts);
  return windows;
}

Windows sliding_windows(const Use& use, const Order& order) {
  if (use.attrs.flag("global_pooling", false)) return whole_plane(order, Sizes(order.spatial_rank(), 1));
  const std::string mode = use.attrs.text("padding_mode", "CALCULATED");
  use.require(mode == "CALCULATED" || mode == "SAME" || mode == "VALID",
              fmt::format("padding_mode is {}; it must be CALCULATED, SAME or VALID", excerpt(mode)));
  Windows windows{.first_axis = order.first_spatial(),
                  .placement = mode == "SAME" ? Placement::Same : Placement::Sliding};
  windows.set(&WindowAxis::size, spatial_entries(use, "ksize", order));
  windows.set(&WindowAxis::stride, spatial_entries(use, "strides", order));
  if (mode != "CALCULATED") return windows;
  const Sizes pads = pad_pairs(use, order);
  for (size_t i = 0; i < windows.axes.size(); ++i) {
    windows.axes[i].before = pads[2 * i];
    windows.axes[i].after = pads[2 * i + 1];
  }
  windows.rounds_up = windows.drops_outside = use.attrs.flag("ceil_mode");
  return windows;
}

// The limits are the hardware's, so they hold only where a chip is named. One window over the whole image is spared.
void give_pooled(const Use& use, std::string_view op, const Windows& windows) {
  const Expr y = use.b.emit(op, {use.x()}, windows.attrs());
  const bool is_global = windows.plane_of(y.shape()) == Shape(windows.axes.size(), 1);
  if (pooling::on_ascend(use.b.call()) && windows.axes.size() == 2 && !is_global) {
    pooling::expect_limits(use.b.call(), windows, {.cells = 255, .stride = 63});
  }
  use.give(y);
}

template <size_t kSpatialRank>
void average(const Use& use) {
  Windows windows = sliding_windows(use, data_order(use, "x", kSpatialRank));
  windows.counts_padding = kSpatialRank == 3 ? use.attrs.flag("count_include_pad") : !use.attrs.flag("exclusive");
  windows.divisor = use.attrs.integer("divisor_override");
  give_pooled(use, "PoolMean", windows);
}

void adaptive_average(const Use& use) {
  const Sizes counts = use.integers("output_size");
  use.require(counts.size() == 2, fmt::format("output_size is {}; it must have 2 entries", excerpt(counts)));
  use.give(use.b.emit("PoolMean", {use.x()}, whole_plane(data_order(use, "x", 2), counts).attrs()));
}

// TensorFlow's conventions.
void resize(const Use& use) {
  const auto first = static_cast<int64_t>(data_order(use, "x", 2).first_spatial());
  const bool aligns_corners = use.attrs.flag("align_corners");
  const bool has_half_pixels = use.attrs.flag("half_pixel_centers");
  const bool is_linear = use.type().starts_with("ResizeBilinear");
  use.require(!aligns_corners || !has_half_pixels,
              "align_corners and half_pixel_centers are both set; only one may be");
  Resizing resizing{.axes = {first, first + 1},
                    .sizes = use.integers("size"),
                    .mode = is_linear ? "linear" : "nearest",
                    .coordinate_transformation_mode = aligns_corners ? "align_corners" : "asymmetric",
                    .nearest_mode = aligns_corners ? "round_prefer_ceil" : "floor"};
  if (has_half_pixels) resizing.coordinate_transformation_mode = is_linear ? "half_pixel" : "tf_half_pixel_for_nn";
  use.require(resizing.sizes.size() == 2, fmt::format("size is {}; it must have 2 entries", excerpt(resizing.sizes)));
  Expr x = use.x();
  if (is_linear)
    x = cast(x, use.b.call().declared(0) != nullptr ? use.b.call().declared(0)->dtype : use.dtype("dtype"));
  use.give(use.b.emit("Resize", {x}, resizing.attrs()));
}

const Operators kLayers{
    {"Conv2D",
     "x:cube filter:cube bias? offset_w? > y | strides:ListInt pads:ListInt dilations=[1,1,1,1] groups=1 "
     "data_format=\"NHWC\" offset_x=0",
     convolve<2>, "A convolution of images, in the orders of axes that the descriptors state."},
    {"Conv3D",
     "x:cube filter:cube bias? offset_w? > y | strides:ListInt pads:ListInt dilations=[1,1,1,1,1] groups=1 "
     "data_format=\"NDHWC\" offset_x=0",
     convolve<3>, "A convolution of volumes."},
    {"DepthwiseConv2D",
     "x:cube filter:cube bias? offset_w? > y | strides:ListInt dilations=[1,1,1,1] pads:ListInt data_format=\"NHWC\" "
     "offset_x=0",
     convolve_depthwise, "A convolution of each channel by itself."},
    {"Conv2DBackpropInput",
     "input_size:index filter:float out_backprop:float > y | strides:ListInt pads:ListInt dilations=[1,1,1,1] groups=1 "
     "data_format=\"NHWC\"",
     convolve_transposed, "A transposed convolution whose result has the shape input_size."},
    {"Conv2DBackpropInputD",
     "filter:cube out_backprop:cube > y | input_size:ListInt strides:ListInt pads:ListInt dilations=[1,1,1,1] groups=1 "
     "data_format=\"NHWC\"",
     convolve_transposed, "ge.Conv2DBackpropInput with input_size as an attribute."},
    {"Conv2DTranspose",
     "input_size:index x:cube filter:cube bias? offset_w? > y | strides:ListInt pads:ListInt dilations=[1,1,1,1] "
     "groups=1 data_format=\"NHWC\" output_padding=[0,0,0,0] offset_x=0",
     convolve_transposed, "A transposed convolution, plus a bias."},
    {"Conv2DTransposeD",
     "x:cube filter:cube bias? offset_w? > y | input_size:ListInt strides:ListInt pads:ListInt dilations=[1,1,1,1] "
     "groups=1 data_format=\"NHWC\" output_padding=[0,0,0,0] offset_x=0",
     convolve_transposed, "ge.Conv2DTranspose with input_size as an attribute."},

    {"BiasAdd", R"(x bias > y | data_format="NHWC")", bias_add, "Adds a value to each channel."},
    {"BatchNorm",
     "x:half scale offset mean? variance? > y batch_mean? batch_variance? reserve_space_1? reserve_space_2? "
     "reserve_space_3? | epsilon=0.0001 data_format=\"NHWC\" is_training=true",
     batch_norm, "Batch normalisation; only its inference form is computed."},
    {"BNInfer", "x:half scale offset mean variance > y | epsilon:Float", batch_norm,
     "Batch normalisation by stored statistics."},
    {"LayerNorm", "x:half gamma beta > y mean? variance? | begin_norm_axis=0 begin_params_axis=0 epsilon=1e-7",
     [](const Use& use) { with_attributes(use, {"begin_norm_axis", "begin_params_axis", "epsilon"}); },
     "The shared LayerNorm."},
    {"RmsNorm", "x:half gamma > y rstd? | epsilon=1e-6", [](const Use& use) { with_attributes(use, {"epsilon"}); },
     "The shared RmsNorm."},
    {"SoftmaxV2", "x:float > y | axes=[-1]", softmax, "The shared Softmax."},
    {"LogSoftmaxV2", "logits:float > logsoftmax | axes=[-1]", softmax, "The shared LogSoftmax."},

    {"MaxPoolV3",
     "x > y | ksize:ListInt strides:ListInt padding_mode=\"CALCULATED\" pads=[0,0,0,0] data_format=\"NCHW\" "
     "global_pooling=false ceil_mode=false",
     [](const Use& use) { give_pooled(use, "PoolMax", sliding_windows(use, data_order(use, "x", 2))); },
     "The maximum of each window, with explicit padding."},
    {"AvgPoolV2",
     "x:float > y | ksize:ListInt strides:ListInt padding_mode=\"CALCULATED\" pads=[0,0,0,0] data_format=\"NCHW\" "
     "global_pooling=false ceil_mode=false exclusive=true divisor_override=0",
     average<2>, "The mean of each window, with explicit padding."},
    {"AvgPool3D",
     "x:float > y | ksize:ListInt strides:ListInt pads:ListInt ceil_mode=false count_include_pad=true "
     "divisor_override=0 data_format=\"NDHWC\"",
     average<3>, "The mean of each window over three axes."},
    {"MaxPool3D",
     "x:float > y | ksize:ListInt strides:ListInt padding:String pads=[0,0,0,0,0,0] dilation=[1,1,1,1,1] ceil_mode=0 "
     "data_format=\"NDHWC\"",
     nullptr, ""},
    {"AdaptiveAvgPool2d", "x:float > y | output_size:ListInt", adaptive_average,
     "The means of windows that share out the image."},
    {"ResizeNearestNeighborV2", "x size:index > y | align_corners=false half_pixel_centers=false", resize,
     "Resizes an image by its nearest cells."},
    {"ResizeNearestNeighborV2D", "x > y | size:ListInt align_corners=false half_pixel_centers=false", resize,
     "ge.ResizeNearestNeighborV2 with its size as an attribute."},
    {"ResizeBilinearV2", "x size:index > y | align_corners=false half_pixel_centers=false dtype:Type=0", resize,
     "Resizes an image by linear interpolation."},
    {"ResizeBilinearV2D", "x > y | size:ListInt align_corners=false half_pixel_centers=false dtype:Type=0", resize,
     "ge.ResizeBilinearV2 with its size as an attribute."},
};

}  // namespace
}  // namespace msconv::ge_ops
