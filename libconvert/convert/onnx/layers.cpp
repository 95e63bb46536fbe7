// Convolutions, pools, norms, softmax and resizing.
#include <algorithm>
#include <numeric>

#include "libconvert/convert/onnx/rules.h"
#include "libconvert/ops/convolution.h"
#include "libconvert/ops/operands.h"
#include "libconvert/ops/pooling/windows.h"
#include "libconvert/ops/resize.h"

namespace msconv::to_onnx {
namespace {

using pooling::Placement;
using pooling::WindowAxis;
using pooling::Windows;

Sizes concatenated(Sizes front, const Sizes& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

void convolve(Builder& b, std::string_view op, const Convolution& geometry) {
  Attrs attrs = attributes_of(geometry);
  attrs.erase("groups");
  attrs.set("group", geometry.groups);
  attrs.set("kernel_shape", sizes_of(operands::axes_between(b.input(1).shape(), 2, b.input(1).rank())));
  const Sizes pads = attrs.integers("pads");
  if (*std::min_element(pads.begin(), pads.end()) < 0) {
    decline("its pads are " + to_string(pads) +
            ", and ONNX has no negative ones; use output_padding or a Pad node in the source");
  }
  std::vector<Expr> inputs{b.input(0), b.input(1)};
  if (b.has_input(2)) inputs.push_back(b.input(2));
  b.add_result(node(op, inputs, std::move(attrs)));
}

// ONNX pools all axes after the first two.
class PooledLast {
 public:
  PooledLast(Expr x, const Windows& windows) : order_(x.rank()), x_(x) {
    std::iota(order_.begin(), order_.end(), 0);
    const auto plane = order_.begin() + static_cast<ptrdiff_t>(windows.first_axis);
    std::rotate(plane, plane + std::ssize(windows.axes), order_.end());
    x_ = moved(x, order_);
    const size_t others = x.rank() - windows.axes.size();
    leading_ = operands::axes_between(x_.shape(), 0, others);
    if (others != 2) x_ = reshape(x_, operands::joined({element_count(leading_), 1}, windows.plane_of(x.shape())));
  }

  Expr data() const { return x_; }

  Expr restored(Expr y) const {
    if (leading_.size() != 2)
      y = reshape(y, operands::joined(leading_, operands::axes_between(y.shape(), 2, y.rank())));
    Sizes back(order_.size());
    for (size_t i = 0; i < order_.size(); ++i) back[static_cast<size_t>(order_[i])] = static_cast<int64_t>(i);
    return moved(y, back);
  }

 private:
  static Expr moved(Expr x, const Sizes& order) {
    return std::is_sorted(order.begin(), order.end()) ? x : node("Transpose", {x}, {{"perm", order}});
  }

  Sizes order_;
  Shape leading_;
  Expr x_;
};

// Runtimes differ on ceil_mode and SAME, so each end gets the padding that gives exactly the windows there are.
// Returns the part of each end's padding that only overhangs, which no mean counts.
Sizes make_explicit(Builder& b, Windows& windows, const Shape& plane) {
  Sizes overhang(plane.size());
  const Windows given = windows;
  for (size_t i = 0; i < plane.size(); ++i) {
    WindowAxis& axis = windows.axes[i];
    if (given.placement == Placement::Same) {
      const int64_t total = b.size(given.same_padding(i, plane[i]));
      axis.before = total / 2;
      axis.after = total - axis.before;
    } else if (given.placement == Placement::Adaptive) {
      const int64_t length = b.size(plane[i]);
      const int64_t count = b.size(given.count(i, length));
      if (length % count != 0) pass_to_expansion();
      axis = {.size = length / count, .stride = length / count};
    } else if (given.placement == Placement::Fractional) {
      decline("its windows are drawn from samples; use an adaptive pooling in the source");
    } else if (given.rounds_up || given.drops_outside) {
      const Dim end = (given.count(i, plane[i]) - 1) * axis.stride + axis.reach() - axis.before - plane[i];
      const int64_t after = std::max<int64_t>(b.size(end), 0);
      overhang[i] = std::max<int64_t>(after - axis.after, 0);
      axis.after = after;
    }
  }
  return overhang;
}

Attrs window_attributes(const Windows& windows) {
  return {{"kernel_shape", windows.get(&WindowAxis::size)},
          {"strides", windows.get(&WindowAxis::stride)},
          {"pads", concatenated(windows.get(&WindowAxis::before), windows.get(&WindowAxis::after))}};
}

// Pads the data itself, and takes that padding from the windows.
Expr padded(Expr x, Windows& windows, const Sizes& overhang, double fill) {
  Sizes head{0, 0};
  Sizes tail{0, 0};
  for (size_t i = 0; i < windows.axes.size(); ++i) {
    head.push_back(std::exchange(windows.axes[i].before, 0));
    tail.push_back(std::exchange(windows.axes[i].after, overhang[i]) - overhang[i]);
  }
  if (head == Sizes(head.size()) && tail == head) return x;
  return x.builder().emit("PadAkg", {x}, {{"head", head}, {"tail", tail}, {"pad_val", fill}});
}

bool pads_past_window(const Windows& windows) {
  return std::any_of(windows.axes.begin(), windows.axes.end(),
                     [](const WindowAxis& axis) { return std::max(axis.before, axis.after) >= axis.size; });
}

void pool_maximum(Builder& b) {
  const Expr x = b.input(0);
  Windows windows = pooling::windows_of(b.attrs(), x.rank());
  make_explicit(b, windows, windows.plane_of(x.shape()));
  if (!is_float(x.dtype()) && size_of(x.dtype()) > 4)
    decline("MaxPool takes no 64-bit integers; cast them in the source");
  const PooledLast layout(is_float(x.dtype()) ? x : cast(x, DType::Float64), windows);
  Expr data = layout.data();
  if (pads_past_window(windows))
    data = padded(data, windows, Sizes(windows.axes.size()), -std::numeric_limits<double>::infinity());
  Attrs attrs = window_attributes(windows);
  attrs.set("dilations", windows.get(&WindowAxis::dilation));
  b.add_result(layout.restored(node("MaxPool", {data}, std::move(attrs))));
}

void pool_mean(Builder& b) {
  const Expr x = b.input(0);
  Windows windows = pooling::windows_of(b.attrs(), x.rank());
  const Sizes ones(windows.axes.size(), 1);
  const PooledLast layout(x, windows);
  Expr data = layout.data();
  if (windows.placement == Placement::Adaptive && windows.get(&WindowAxis::count) == ones) {
    return b.add_result(layout.restored(node("GlobalAveragePool", {data})));
  }
  const Sizes overhang = make_explicit(b, windows, windows.plane_of(x.shape()));
  if (windows.get(&WindowAxis::dilation) != ones) pass_to_expansion();
  const Sizes none(windows.axes.size());
  const bool counts_all = windows.divisor != 0 || (windows.counts_padding && overhang == none);
  if (counts_all ? pads_past_window(windows) : windows.counts_padding)
    data = padded(data, windows, counts_all ? none : overhang, 0);
  if (pads_past_window(windows)) pass_to_expansion();
  Attrs attrs = window_attributes(windows);
  attrs.set("count_include_pad", counts_all ? 1 : 0);
  Expr mean = node("AveragePool", {data}, std::move(attrs));
  if (windows.divisor != 0) {
    mean = mean *
           (static_cast<double>(element_count(windows.get(&WindowAxis::size))) / static_cast<double>(windows.divisor));
  }
  b.add_result(layout.restored(mean));
}

bool share_type(Builder& b) {
  for (size_t i = 1; i < b.input_count(); ++i) {
    if (b.input(i).dtype() != b.input(0).dtype()) return false;
  }
  return true;
}

void batch_norm(Builder& b) {
  const auto [x, scale, offset, mean, variance] = b.inputs<5>();
  pass_if_reads_results_from(b, 1);
  if (b.attrs().flag("is_training", false) || channel_axis(x) != 1 || !share_type(b)) pass_to_expansion();
  b.add_result(
      node("BatchNormalization", {x, scale, offset, mean, variance}, {{"epsilon", b.attrs().number("epsilon", 1e-5)}}));
}

void layer_norm(Builder& b) {
  const auto [x, gamma, beta] = b.inputs<3>();
  pass_if_reads_results_from(b, 1);
  const size_t axis = normalise_axis(b.attrs().integer("begin_norm_axis", 1), x.rank());
  const Shape row = operands::axes_between(x.shape(), axis, x.rank());
  if (gamma.shape() != row || beta.shape() != row || !share_type(b)) pass_to_expansion();
  b.add_result(
      node("LayerNormalization", {x, gamma, beta}, {{"axis", axis}, {"epsilon", b.attrs().number("epsilon", 1e-7)}}));
}

void softmax(Builder& b, std::string_view op) {
  const Sizes axes = b.attrs().integers("axis", {-1});
  if (axes.size() != 1) pass_to_expansion();
  b.add_result(node(op, {b.input(0)}, {{"axis", axes[0]}}));
}

void resize(Builder& b) {
  const Expr x = b.input(0);
  const Resizing resizing = resizing_of(b.attrs(), x.rank());
  const std::string& coordinates = resizing.coordinate_transformation_mode;
  const bool is_in_opset = coordinates == "half_pixel" || coordinates == "pytorch_half_pixel" ||
                           coordinates == "align_corners" || coordinates == "asymmetric";
  if (!is_in_opset || resizing.antialias) pass_to_expansion();
  Attrs attrs{{"mode", resizing.mode}, {"coordinate_transformation_mode", coordinates}};
  if (resizing.mode == "nearest") attrs.set("nearest_mode", resizing.nearest_mode);
  if (resizing.mode == "cubic") attrs.set("cubic_coeff_a", resizing.cubic_coeff_a);
  if (resizing.exclude_outside) attrs.set("exclude_outside", 1);

  if (resizing.scales.empty()) {
    return b.add_result(
        node("Resize", {x, b.absent(), b.absent(), shape_operand(x, result_type(b).shape, false)}, std::move(attrs)));
  }
  // ONNX takes sizes or scales, and the scales as float32.
  std::vector<double> scales(x.rank(), 1);
  for (size_t i = 0; i < resizing.axes.size(); ++i) {
    if (static_cast<float>(resizing.scales[i]) != resizing.scales[i]) pass_to_expansion();
    scales[static_cast<size_t>(resizing.axes[i])] = resizing.scales[i];
  }
  const Expr factors = b.constant(Tensor::from_doubles(DType::Float32, {std::ssize(scales)}, scales));
  const Expr y = node("Resize", {x, b.absent(), factors}, std::move(attrs));
  if (is_static(y.shape()) && y.shape() != result_type(b).shape) pass_to_expansion();
  b.add_result(y);
}

}  // namespace

Rules layer_rules() {
  return {
      {"BatchNorm", batch_norm},
      {"Conv", [](Builder& b) { convolve(b, "Conv", convolution_of(b.attrs(), b.input(0).rank() - 2)); }},
      {"ConvTranspose",
       [](Builder& b) { convolve(b, "ConvTranspose", transposed_convolution_of(b.attrs(), b.input(0).rank() - 2)); }},
      {"LayerNorm", layer_norm},
      {"LogSoftmax", [](Builder& b) { softmax(b, "LogSoftmax"); }},
      {"PoolMax", pool_maximum},
      {"PoolMean", pool_mean},
      {"Resize", resize},
      {"Softmax", [](Builder& b) { softmax(b, "Softmax"); }},
  };
}

}  // namespace msconv::to_onnx
