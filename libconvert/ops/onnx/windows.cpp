// ONNX's operators that slide a window: convolutions and poolings.
#include "libconvert/ops/pooling/windows.h"

#include <algorithm>

#include "libconvert/ops/convolution.h"
#include "libconvert/ops/onnx/steps.h"
#include "libconvert/ops/preconditions.h"

namespace msconv::onnx_ops {
namespace {

using pooling::kLargestSetting;

constexpr size_t kFirstSpatial = 2;

size_t spatial_rank(Builder& b) {
  const Expr x = b.input(0);
  require_rank_at_least(x, kFirstSpatial + 1);
  insist(b.call(), x.rank() <= kFirstSpatial + pooling::kMostAxes, kUnsupported,
         "the input {} has more than 3 spatial axes, which is unsupported; merge some by a Reshape", x.shape());
  return x.rank() - kFirstSpatial;
}

Sizes listed(const Builder& b, std::string_view name, size_t count, int64_t least) {
  Sizes values = b.attrs().integers(name, {});
  if (values.empty()) values.assign(count, least);
  const auto is_in_range = [&](int64_t value) { return value >= least && value <= kLargestSetting; };
  insist(b.call(), values.size() == count && std::all_of(values.begin(), values.end(), is_in_range), kAttribute,
         "{} is {}; it must be {} integers from {} to {}", name, values, count, least, kLargestSetting);
  return values;
}

std::string padding_mode(const Builder& b) {
  if (b.attrs().text("auto_pad", "").empty()) return "NOTSET";
  return choice(b, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

bool is_same(std::string_view mode) { return mode.starts_with("SAME"); }

// With the pads that the node lists.
std::vector<ConvAxis> listed_axes(Builder& b) {
  const size_t rank = spatial_rank(b);
  const Sizes strides = listed(b, "strides", rank, 1);
  const Sizes dilations = listed(b, "dilations", rank, 1);
  const Sizes pads = padding_mode(b) == "NOTSET" ? listed(b, "pads", 2 * rank, 0) : Sizes(2 * rank, 0);
  std::vector<ConvAxis> axes;
  axes.reserve(rank);
  for (size_t i = 0; i < rank; ++i) axes.push_back({strides[i], dilations[i], pads[i], pads[rank + i]});
  return axes;
}

void share_out(ConvAxis& axis, int64_t total, bool has_more_after) {
  axis.pad_before = has_more_after ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.pad_before;
}

// With the pads that auto_pad asks for.
std::vector<ConvAxis> padded_axes(Builder& b, const Shape& taps) {
  std::vector<ConvAxis> axes = listed_axes(b);
  const std::string mode = padding_mode(b);
  for (size_t i = 0; i < axes.size() && is_same(mode); ++i) {
    const Dim length = b.input(0).shape()[kFirstSpatial + i];
    // The widest padding gives the right count of windows for every length, so it serves for a symbolic one's type.
    const int64_t unreached = axes[i].stride == 1 ? 0 : (table_size(b, length) - 1) % axes[i].stride;
    const int64_t total = b.size(window_span(taps[i], axes[i])) - 1 - unreached;
    share_out(axes[i], std::max<int64_t>(total, 0), mode == "SAME_UPPER");
  }
  return axes;
}

Shape taps_of_weights(Builder& b) {
  const size_t rank = kFirstSpatial + spatial_rank(b);
  operands::insist_on_rank(b.call(), 1, rank, rank);
  require_same_types(b, 3);
  Shape taps = operands::axes_between(b.input(1).shape(), kFirstSpatial, rank);
  if (const Sizes stated = b.attrs().integers("kernel_shape", {}); !stated.empty()) {
    operands::expect_shape(b.call(), shape_of(stated), taps, kAttribute, "kernel_shape");
  }
  return taps;
}

void add_convolution(Builder& b, std::string_view op, Convolution convolution) {
  convolution.groups = b.attrs().integer("group", 1);
  std::vector<Expr> inputs{b.input(0), b.input(1)};
  if (b.has_input(2)) inputs.push_back(b.input(2));
  b.add_result(b.emit(op, inputs, attributes_of(convolution)));
}

void convolve(Builder& b) { add_convolution(b, "Conv", {.axes = padded_axes(b, taps_of_weights(b))}); }

void convolve_transposed(Builder& b) {
  const Shape taps = taps_of_weights(b);
  Convolution convolution{listed_axes(b), listed(b, "output_padding", taps.size(), 0)};
  const std::string mode = padding_mode(b);
  Sizes wanted = b.attrs().integers("output_shape", {});
  if (wanted.size() == kFirstSpatial + taps.size()) wanted.erase(wanted.begin(), wanted.begin() + kFirstSpatial);
  insist(b.call(),
         wanted.empty() || (wanted.size() == taps.size() && *std::min_element(wanted.begin(), wanted.end()) >= 1),
         kAttribute, "output_shape is {}; it must be {} positive sizes", wanted, taps.size());

  for (size_t i = 0; i < taps.size() && (is_same(mode) || !wanted.empty()); ++i) {
    ConvAxis& axis = convolution.axes[i];
    const Dim length = b.input(0).shape()[kFirstSpatial + i];
    const Dim beyond = window_span(taps[i], axis) + convolution.output_padding[i] - axis.stride;
    const Dim excess = wanted.empty() ? beyond : length * axis.stride + beyond - wanted[i];
    if (!excess.is_static()) {
      throw Declined(kUnsupported, "output_shape is unsupported with symbolic sizes; fix them with --shape or --dim");
    }
    share_out(axis, std::max<int64_t>(excess.size(), 0), mode == "SAME_UPPER");
    if (!wanted.empty()) convolution.output_padding[i] += std::max<int64_t>(-excess.size(), 0);
  }
  add_convolution(b, "ConvTranspose", std::move(convolution));
}

Sizes window_sizes(Builder& b) {
  const size_t rank = spatial_rank(b);
  insist(b.call(), !b.attrs().integers("kernel_shape", {}).empty(), kAttribute,
         "kernel_shape is missing; it must have {} sizes", rank);
  return listed(b, "kernel_shape", rank, 1);
}

pooling::Windows windows_of(Builder& b) {
  const Sizes sizes = window_sizes(b);
  const bool rounds_up = flag(b, "ceil_mode") && !is_same(padding_mode(b));
  pooling::Windows windows{.first_axis = kFirstSpatial, .rounds_up = rounds_up, .drops_outside = rounds_up};
  for (const ConvAxis& axis : padded_axes(b, shape_of(sizes))) {
    windows.axes.push_back({sizes[windows.axes.size()], axis.stride, axis.dilation, axis.pad_before, axis.pad_after});
  }
  return windows;
}

// From positions in a plane to positions in the whole tensor.
Expr flat_indices(Builder& b, Expr positions) {
  const Shape shape = b.input(0).shape();
  const auto number = [&](int64_t value) { return b.constant(value, DType::Int64); };
  const int64_t plane = b.size(count_along(shape, axes_between(kFirstSpatial, shape.size())));
  if (flag(b, "storage_order")) {
    Expr rest = positions;
    positions = number(0);
    for (size_t axis = shape.size(); axis-- > kFirstSpatial;) {
      const Expr length = number(b.size(shape[axis]));
      positions = positions * length + b.emit("Mod", {rest, length});
      rest = b.emit("Div", {rest, length});
    }
  }
  const Expr channels = along_channels(counting(b, shape[1], plane), positions, 1);
  const Expr samples = along_channels(counting(b, shape[0], b.size(shape[1] * plane)), positions, 0);
  return positions + channels + samples;
}

void max_pool(Builder& b) {
  Attrs attrs = windows_of(b).attrs();
  b.add_result(b.emit("PoolMax", {b.input(0)}, attrs));
  if (b.call().node().outputs.size() < 2) return;
  attrs.set("index_type", "int64");
  b.add_result(flat_indices(b, b.emit("PoolArgmax", {b.input(0)}, attrs)));
}

void average_pool(Builder& b) {
  pooling::Windows windows = windows_of(b);
  windows.counts_padding = flag(b, "count_include_pad");
  b.add_result(b.emit("PoolMean", {b.input(0)}, windows.attrs()));
}

template <typename Total>
void add_norm(Builder& b, Total total) {
  const Expr x = wide_input(b, 0);
  const double p = b.attrs().number("p", 2);
  insist(b.call(), p > 0, kAttribute, "p is {}; it must be above 0", fmt::format("{}", p));
  const Expr sum = total(p == 1 ? abs(x) : elementwise("Pow", {abs(x), p}));
  b.add_result(narrowed(p == 1 ? sum : elementwise("Pow", {sum, 1 / p}), b.input(0).dtype()));
}

void lp_pool(Builder& b) {
  pooling::Windows windows = windows_of(b);
  windows.divisor = 1;
  add_norm(b, [&](Expr powers) { return b.emit("PoolMean", {powers}, windows.attrs()); });
}

Expr over_planes(std::string_view op, Expr x) {
  require_rank_at_least(x, kFirstSpatial);
  return reduce(op, x, axes_between(kFirstSpatial, x.rank()), Reduced::Kept);
}

void global_max_pool(Builder& b) { b.add_result(over_planes("ReduceMax", b.input(0))); }

void global_average_pool(Builder& b) {
  b.add_result(cast(over_planes("ReduceMean", wide_input(b, 0)), b.input(0).dtype()));
}

void global_lp_pool(Builder& b) {
  add_norm(b, [](Expr powers) { return over_planes("ReduceSum", powers); });
}

// The indices count through the whole result.
void max_unpool(Builder& b) {
  const auto [x, indices] = b.inputs<2>();
  require_shape(indices, x.shape(), "the tensor of indices");
  const Sizes sizes = window_sizes(b);
  Shape shape = x.shape();
  const std::vector<ConvAxis> axes = listed_axes(b);
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& length = shape[kFirstSpatial + i];
    length = (length - 1) * axes[i].stride + (sizes[i] - axes[i].pad_before - axes[i].pad_after);
  }
  if (b.has_input(2)) shape = shape_of(integers_operand(b, 2, "output_shape"));
  const auto is_negative = [](const Dim& size) { return size.is_static() && size.size() < 0; };
  insist(b.call(), shape.size() == x.rank() && std::none_of(shape.begin(), shape.end(), is_negative), kAttribute,
         "the result would be {}; it must have {} sizes of 0 or more", shape, x.rank());
  const Shape flat{element_count(x.shape())};
  const Expr y = b.emit("PoolScatter", {reshape(x, flat), reshape(indices, flat)},
                        {{"adds", false}, {"first_axis", 0}, {"plane", Sizes{b.size(element_count(shape))}}});
  b.add_result(reshape(y, shape));
}

const OpFamily kWindows{
    "ONNX convolution and pooling",
    {
        composite("onnx.Conv", {2, 3}, convolve, "A convolution along 1 to 3 axes, plus a bias."),
        composite("onnx.ConvTranspose", {2, 3}, convolve_transposed, "A transposed convolution, plus a bias."),
        composite("onnx.MaxPool", 1, max_pool, "The maximum of each window, and its index in the whole tensor."),
        composite("onnx.AveragePool", 1, average_pool, "The mean of each window."),
        composite("onnx.LpPool", 1, lp_pool, "The p-norm of each window."),
        composite("onnx.GlobalMaxPool", 1, global_max_pool, "The maximum of each channel of each sample."),
        composite("onnx.GlobalAveragePool", 1, global_average_pool, "The mean of each channel of each sample."),
        composite("onnx.GlobalLpPool", 1, global_lp_pool, "The p-norm of each channel of each sample."),
        composite("onnx.MaxUnpool", {2, 3}, max_unpool, "Puts values at their indices in a tensor of zeros."),
    }};

}  // namespace
}  // namespace msconv::onnx_ops
