// The built-in pooling operators of the Graph Engine. Their signatures are in ge/builtin.cpp.
#include <functional>

#include "libconvert/ops/pooling/ge_windows.h"
#include "libconvert/ops/pooling/targets.h"

namespace msconv::pooling {
namespace {

using namespace operands;
using enum DType;

const Rule kCaffeMode{"ge.pooling.mode", Basis::Format,
                      "Pooling's mode is 0 (max) or 1 (average), and its ceil_mode 0 (ceil) or 1 (floor)."};
const Rule kCaffePads{"ge.pooling.pad.symmetric", Basis::Format, "Pooling pads both ends of an axis alike."};
const Rule kCaffeInput{"ge.pooling.input.limit", Basis::Chip, "Pooling's input is at most 4096 high and wide."};
const Rule kUnsettled{"ge.pool.unsettled", Basis::Chip,
                      "Nothing public settles what Ascend does with a reserved setting, an overhanging average or a "
                      "window outside the input."};
const Rule kOperand{"ge.pool.operand.shape", Basis::Mathematics,
                    "A gradient's operands have the layout and shapes of the forward input and result."};
const Rule kNotGlobal{"ge.pool.grad.global", Basis::Chip,
                      "MaxPoolGrad's window is smaller than the input on each axis."};
const Rule kArgmax{"ge.pool.argmax.encoding", Basis::Format,
                   "An argmax is int32 or int64 indices shaped like the result, or for NC1HWC0 a uint16 bit mask."};
const Rule kNoMeaning{"ge.op.no-public-meaning", Basis::Format,
                      "The two CCE operators have no public meaning, so only their signatures are checked."};

constexpr Limits kMaxLimits{.cells = 255, .stride = 63};
constexpr Limits kAverageLimits{.size = 32768, .cells = 255, .stride = 63, .spares_global = true};
constexpr int64_t kLargestCaffeInput = 4096;

// GE's numbers for the types that Targmax may name.
constexpr int64_t kInt32Number = 3;
constexpr int64_t kUInt16Number = 7;
constexpr int64_t kInt64Number = 9;

// What an operator gives, and how. One struct serves all, because each is a step or two.
struct Steps {
  std::vector<TensorType> results;
  std::function<void(Builder&)> add;
};

void add_results(Call& call, const Steps& steps) {
  for (const TensorType& result : steps.results) call.add_result(result);
}

void add_steps(Builder& b, const Steps& steps) { steps.add(b); }

TensorType like_input(const Call& call, size_t position, Shape shape) {
  return {call.input(position).dtype, std::move(shape), call.input(position).layout};
}

// Forward.

std::optional<Steps> forward(Call& call, const Windows& windows, Family family) {
  expect_runnable_type(call, 0, family);
  if (!windows.expect_fit(call, call.input(0).shape)) return std::nullopt;
  return Steps{{like_input(call, 0, windows.pooled(call.input(0).shape))}, [=](Builder& b) {
                 add_last_step(b, family == Family::Max ? "PoolMax" : "PoolMean", {b.input(0)}, windows.attrs());
               }};
}

std::optional<Steps> max_pool_with(Call& call, const std::optional<Attrs>& attrs) {
  const auto x = attrs ? tensorflow_windows(call, *attrs, 0, Family::Max, kMaxLimits) : std::nullopt;
  return x ? forward(call, x->windows, Family::Max) : std::nullopt;
}

std::optional<Steps> max_pool(Call& call) { return max_pool_with(call, signed_attrs(call, 1)); }

std::optional<Steps> max_pool_v2(Call& call) {
  std::optional<Attrs> attrs = signed_attrs(call, 3);
  if (!attrs || takes_declared_results(call, 1) || takes_declared_results(call, 2)) return std::nullopt;
  attrs->set("ksize", given_sizes(call, 1, "ksize"));
  attrs->set("strides", given_sizes(call, 2, "strides"));
  return max_pool_with(call, attrs);
}

std::optional<Steps> max_pool_3d(Call& call) {
  const std::optional<Attrs> attrs = signed_attrs(call, 1);
  const auto x = attrs ? tensorflow_windows(call, *attrs, 0, Family::Max, {}, 3) : std::nullopt;
  return x ? forward(call, x->windows, Family::Max) : std::nullopt;
}

std::optional<Steps> avg_pool(Call& call) {
  const std::optional<Attrs> attrs = signed_attrs(call, 1);
  const auto x = attrs ? tensorflow_windows(call, *attrs, 0, Family::Average, kAverageLimits) : std::nullopt;
  return x ? forward(call, x->windows, Family::Average) : std::nullopt;
}

bool read_caffe_windows(Call& call, const Attrs& attrs, Windows& windows) {
  const auto read = [&](std::string_view name, size_t length, int64_t least) {
    return expect_length(call, name, attrs.integers(name), length) &&
           expect_at_least(call, name, attrs.integers(name), least);
  };
  const bool is_global = attrs.flag("global_pooling");
  const bool has_window = is_global || read("window", 2, 1);
  const bool has_stride = read("stride", 2, 1);
  const Sizes pad = attrs.integers("pad");
  const bool has_pad = read("pad", 4, 0) && expect(call, pad[0] == pad[1] && pad[2] == pad[3], kCaffePads,
                                                   "pad is {}; top must equal bottom, and left must equal right", pad);
  if (read("dilation", 4, 1) && attrs.integers("dilation") != Sizes(4, 1)) {
    call.warn(kUnsettled, message(call, "dilation is {}; it is reserved, and is ignored", attrs.integers("dilation")));
  }
  if (has_window && !is_global) windows.set(&WindowAxis::size, attrs.integers("window"));
  if (has_stride) windows.set(&WindowAxis::stride, attrs.integers("stride"));
  expect_limits(call, windows, kAverageLimits);
  if (!has_window || !has_stride || !has_pad) return false;
  windows.set(&WindowAxis::before, {pad[0], pad[2]});
  windows.set(&WindowAxis::after, {pad[1], pad[3]});
  windows.drops_outside = pad != Sizes(4, 0);
  return true;
}

void make_global(const Call& call, Windows& windows, const Shape& plane) {
  if (!windows.drops_outside) {
    windows.placement = Placement::Adaptive;
    windows.set(&WindowAxis::count, {1, 1});
    return;
  }
  insist(call, is_static(plane), kUnsettled, "the image is {}; a padded global pooling needs fixed sizes", plane);
  if (!call.has_failed()) windows.set(&WindowAxis::size, sizes_of(plane));
}

void warn_of_last_windows(Call& call, const Windows& windows, const Shape& plane, Family family) {
  for (size_t i = 0; windows.placement == Placement::Sliding && i < plane.size(); ++i) {
    const WindowAxis& axis = windows.axes[i];
    const Dim start = (windows.count(i, plane[i]) - 1) * axis.stride - axis.before;
    if (plainly_holds(at_most(plane[i], start)) || axis.before >= axis.size) {
      call.warn(kUnsettled, message(call, "a window along axis {} lies outside the input; its value is unsettled",
                                    windows.first_axis + i));
    } else if (family == Family::Average && plainly_fails(at_most(start + axis.size, plane[i] + axis.after))) {
      call.warn(kUnsettled, message(call,
                                    "the last window along axis {} overhangs; the divisor leaves that out, as Caffe's "
                                    "does, but Ascend's may not",
                                    windows.first_axis + i));
    }
  }
}

// The header's comment has the two modes the wrong way round; the kernel and the clause's own remark agree on these.
std::optional<Steps> caffe_pooling(Call& call) {
  const std::optional<Attrs> attrs = signed_attrs(call, 1);
  if (!attrs) return std::nullopt;
  const int64_t mode = attrs->integer("mode");
  const int64_t ceil_mode = attrs->integer("ceil_mode");
  expect(call, mode == 0 || mode == 1, kCaffeMode, "mode is {}; it must be 0 (max) or 1 (average)", mode);
  expect(call, ceil_mode == 0 || ceil_mode == 1, kCaffeMode, "ceil_mode is {}; it must be 0 (ceil) or 1 (floor)",
         ceil_mode);
  const Family family = mode == 0 ? Family::Max : Family::Average;
  const std::optional<Layout> layout = layout_of(call, 0, attrs->text("data_format", "NCHW"));
  Windows windows{.axes = std::vector<WindowAxis>(2), .rounds_up = ceil_mode == 0, .counts_padding = true};
  if (!read_caffe_windows(call, *attrs, windows) || !layout) return std::nullopt;

  windows.first_axis = layout->first_axis;
  const Shape plane = windows.plane_of(call.input(0).shape);
  for (const Dim& length : plane) {
    expect(call, at_most(length, kLargestCaffeInput), kCaffeInput, "the image is {}; each size must be at most {}",
           plane, kLargestCaffeInput);
  }
  if (attrs->flag("global_pooling")) make_global(call, windows, plane);
  std::optional<Steps> steps = forward(call, windows, family);
  if (steps) warn_of_last_windows(call, windows, plane, family);
  return steps;
}

// A declared type decides. Otherwise Targmax does, whose default gives a mask only where the layout has one.
DType argmax_type(Call& call, const Attrs& attrs, const Layout& layout) {
  if (const TensorType* declared = call.declared(1)) return declared->dtype;
  const int64_t number = attrs.integer("Targmax");
  if (number != kInt32Number && number != kUInt16Number && number != kInt64Number) {
    call.warn(kArgmax, message(call, "Targmax is {}, not 3 (int32), 7 (uint16) or 9 (int64); it is ignored", number));
  }
  if (number == kInt32Number) return Int32;
  return layout.is_blocked() && number != kInt64Number ? UInt16 : Int64;
}

bool expect_maskable(Call& call, const Layout& layout) {
  const Shape& shape = call.input(0).shape;
  return expect(call, layout.is_blocked() && shape.back() == kMaskLanes, kArgmax,
                "the argmax is a uint16 mask, but the input is {} {}; a mask needs NC1HWC0 with C0 = 16", layout.name,
                shape);
}

bool has_spare_block(const TensorType* mask) {
  return mask == nullptr || mask->shape.size() != 5 || mask->shape[4] != 1;
}

Shape sample_of(const Shape& shape) { return axes_between(shape, 1, shape.size()); }

std::optional<Steps> max_pool_with_argmax(Call& call) {
  const std::optional<Attrs> attrs = signed_attrs(call, 1);
  const auto x = attrs ? tensorflow_windows(call, *attrs, 0, Family::Max, kMaxLimits) : std::nullopt;
  if (!x) return std::nullopt;
  std::optional<Steps> steps = forward(call, x->windows, Family::Max);
  const DType type = argmax_type(call, *attrs, x->layout);
  if (!steps || (type == UInt16 && !expect_maskable(call, x->layout))) return std::nullopt;

  TensorType argmax{type, steps->results[0].shape, call.input(0).layout};
  Attrs settings = x->windows.attrs();
  if (type == UInt16) {
    argmax.shape = mask_shape(x->windows, argmax.shape, has_spare_block(call.declared(1)));
    settings.set("has_spare_block", has_spare_block(call.declared(1)));
  } else {
    expect_countable(call, type, element_count(sample_of(call.input(0).shape)));
    settings.set("index_type", name_of(type));
    settings.set("counts_in_sample", true);
  }
  return Steps{{steps->results[0], argmax}, [=, add_maxima = steps->add](Builder& b) {
                 add_maxima(b);
                 add_last_step(b, type == UInt16 ? "PoolMask" : "PoolArgmax", {b.input(0)}, settings);
               }};
}

// Upsampling spreads each value over a window of its own.
std::optional<Steps> upsample(Call& call) {
  const std::optional<Attrs> attrs = signed_attrs(call, 1);
  if (!attrs) return std::nullopt;
  const Sizes strides{attrs->integer("stride_h"), attrs->integer("stride_w")};
  const std::optional<Layout> layout = layout_of(call, 0, "NCHW");
  expect_runnable_type(call, 0, Family::Average);
  if (!expect_at_least(call, "the pair of stride_h and stride_w", strides, 1) || !layout) return std::nullopt;
  Windows windows{.first_axis = layout->first_axis, .divisor = 1};
  windows.set(&WindowAxis::size, strides);
  windows.set(&WindowAxis::stride, strides);
  const Shape small = windows.plane_of(call.input(0).shape);
  const Shape plane{small[0] * strides[0], small[1] * strides[1]};
  const Shape result = windows.with_plane(call.input(0).shape, plane);
  if (!windows.expect_fit(call, result)) return std::nullopt;
  Attrs settings = windows.attrs();
  settings.set("scale", *attrs->find("scale"));
  return Steps{{like_input(call, 0, result)}, [=](Builder& b) {
                 add_last_step(b, "PoolSpread", {b.input(0)}, with_plane(b, settings, windows.first_axis, plane));
               }};
}

// Gradients.

// `position` holds a tensor of the forward input's type and layout.
void expect_operand(Call& call, size_t position, const Layout& layout, const Shape& shape, std::string_view name) {
  const std::string& stated = call.input(position).layout;
  expect_same_type(call, position, 0);
  if (expect(call, stated == layout.name || stated == kDefaultLayout || stated == "ND", kOperand,
             "{} has the layout {}; it must be {}", name, excerpt(stated), layout.name)) {
    expect_shape(call, call.input(position).shape, shape, kOperand, name);
  }
}

// The first order takes a gradient shaped like the forward result. The second takes one shaped like its input.
enum class Order { First, Second };

// The windows over the forward input, for a maximum's gradient whose operand `grad` is at `position`.
std::optional<LaidOut> max_gradient_windows(Call& call, Order order, size_t position,
                                            const Limits& first_order_limits) {
  const std::optional<Attrs> attrs = signed_attrs(call, 3);
  if (order == Order::Second && !chip_has(call, "is_atlas_training")) {
    refuse_on_chip(call, call.node().op, "only the Ascend 910 series does");
  }
  if (!attrs) return std::nullopt;
  std::optional<LaidOut> x =
      tensorflow_windows(call, *attrs, 0, Family::Max, order == Order::First ? first_order_limits : Limits{});
  const Shape& shape = call.input(0).shape;
  if (!x || !x->windows.expect_fit(call, shape)) return std::nullopt;
  expect_runnable_type(call, 0, Family::Max);
  expect_operand(call, position, x->layout, order == Order::First ? x->windows.pooled(shape) : shape, "grad");
  return x;
}

// The step that moves `grad` by positions, which count along the axes of `plane`.
void add_routing(Builder& b, Order order, Expr grad, Expr positions, size_t first_axis, const Shape& plane) {
  Attrs attrs = with_plane(b, {}, first_axis, plane);
  if (order == Order::First) attrs.set("adds", true);
  add_last_step(b, order == Order::First ? "PoolScatter" : "PoolGather", {grad, positions}, attrs);
}

template <Order order>
std::optional<Steps> max_pool_gradient(Call& call) {
  const std::optional<LaidOut> x = max_gradient_windows(call, order, 2, {.size = 255, .stride = 63});
  if (!x) return std::nullopt;
  const Windows& windows = x->windows;
  const Shape& shape = call.input(0).shape;
  const Shape plane = windows.plane_of(shape);
  expect_operand(call, 1, x->layout, windows.pooled(shape), "x2");
  if (order == Order::First) {
    for (size_t i = 0; i < plane.size(); ++i) {
      expect(call, at_most(windows.axes[i].size + 1, plane[i]), kNotGlobal,
             "the window is {} along axis {}, whose size is {}; it must be smaller", windows.axes[i].size,
             windows.first_axis + i, plane[i]);
    }
  }
  return Steps{{like_input(call, 0, order == Order::First ? shape : windows.pooled(shape))}, [=](Builder& b) {
                 Attrs attrs = windows.attrs();
                 attrs.set("compares", order == Order::Second);
                 const Expr positions = b.emit("PoolFind", {b.input(0), b.input(1)}, attrs);
                 add_routing(b, order, b.input(2), positions, windows.first_axis, plane);
               }};
}

template <Order order>
std::optional<Steps> argmax_gradient(Call& call) {
  const std::optional<LaidOut> x = max_gradient_windows(call, order, 1, {.cells = 255});
  if (!x) return std::nullopt;
  const Windows& windows = x->windows;
  const Shape& shape = call.input(0).shape;
  const Shape pooled = windows.pooled(shape);
  const TensorType& argmax = call.input(2);
  const std::vector results{like_input(call, 0, order == Order::First ? shape : pooled)};

  if (argmax.dtype != UInt16) {
    expect_shape(call, argmax.shape, pooled, kArgmax, "the tensor of indices");
    expect_indices_below(call, 2, element_count(sample_of(shape)));
    return Steps{results, [=](Builder& b) { add_routing(b, order, b.input(1), b.input(2), 1, sample_of(shape)); }};
  }
  if (!expect_maskable(call, x->layout)) return std::nullopt;
  expect_shape(call, argmax.shape, mask_shape(windows, pooled, has_spare_block(&argmax)), kArgmax, "the mask");
  return Steps{results, [=](Builder& b) {
                 const Shape plane = windows.plane_of(shape);
                 const Expr positions =
                     b.emit("PoolUnmask", {b.input(2)}, with_plane(b, windows.attrs(), windows.first_axis, plane));
                 add_routing(b, order, b.input(1), positions, windows.first_axis, plane);
               }};
}

// For a blocked gradient, the forward input's shape may be given as the four sizes of data_format.
Shape stored_shape(const Call& call, const Attrs& attrs, const Layout& layout, const Sizes& given, const Shape& grad) {
  if (!layout.is_blocked() || given.size() != 4) return shape_of(given);
  const bool is_nhwc = attrs.text("data_format") == "NHWC";
  insist(call, grad.back() != 0, kOperand, "input_grad is {}; C0 must be positive", grad);
  return {given[0], ceil_div(given[is_nhwc ? 3 : 1], grad.back()), given[is_nhwc ? 1 : 2], given[is_nhwc ? 2 : 3],
          grad.back()};
}

std::optional<Steps> average_gradient(Call& call, const Attrs& attrs, size_t position, const Sizes& original) {
  const std::optional<LaidOut> grad = tensorflow_windows(call, attrs, position, Family::Average, {});
  expect_runnable_type(call, position, Family::Average);
  if (!grad) return std::nullopt;
  const Windows& windows = grad->windows;
  const Shape shape = stored_shape(call, attrs, grad->layout, original, call.input(position).shape);
  if (!expect_length(call, "orig_input_shape", original, original.size() == 5 ? grad->layout.rank : 4) ||
      !expect_at_least(call, "orig_input_shape", original, 1) || !windows.expect_fit(call, shape)) {
    return std::nullopt;
  }
  expect_shape(call, call.input(position).shape, windows.pooled(shape), kOperand, "input_grad");
  return Steps{{like_input(call, position, shape)}, [=](Builder& b) {
                 add_last_step(b, "PoolSpread", {b.input(position)},
                               with_plane(b, windows.attrs(), windows.first_axis, windows.plane_of(shape)));
               }};
}

std::optional<Steps> avg_pool_grad(Call& call) {
  const std::optional<Attrs> attrs = signed_attrs(call, 2);
  if (!attrs || takes_declared_results(call, 0)) return std::nullopt;
  return average_gradient(call, *attrs, 1, given_sizes(call, 0, "orig_input_shape"));
}

std::optional<Steps> avg_pool_grad_d(Call& call) {
  const std::optional<Attrs> attrs = signed_attrs(call, 1);
  if (!attrs) return std::nullopt;
  if (call.input_count() > 1) {
    call.note(kUnsettled,
              message(call, "mean_matrix and kernel_matrix are taken to hold 1 / count and 1, and are not read"));
  }
  return average_gradient(call, *attrs, 0, attrs->integers("orig_input_shape"));
}

void check_signature_only(Call& call) {
  if (!signed_attrs(call, 0)) return;
  for (size_t i = 0; call.declared(i) != nullptr; ++i) call.add_result(*call.declared(i));
  call.warn(kNoMeaning, message(call, "it has no public meaning; only its signature is checked, and it cannot be run"));
}

// The signature counts the inputs, because the user's headers may replace it.
template <auto describe>
OpDef built_in(std::string_view name, std::string_view summary) {
  return described<describe>(name, {0, Arity::kAny}, summary);
}

OpDef without_meaning(std::string_view name) {
  OpDef op =
      primitive(name, {0, Arity::kAny}, check_signature_only, "Has no public meaning; its signature is checked.");
  op.not_runnable = "it has no public meaning";
  return op;
}

const OpFamily kGraphEngine{
    "GE pooling",
    {
        built_in<caffe_pooling>("ge.Pooling", "Caffe's max or average pooling."),
        built_in<avg_pool>("ge.AvgPool", "The mean of each window's cells, without its padding."),
        built_in<max_pool>("ge.MaxPool", "The maximum of each window."),
        built_in<max_pool>("ge.MaxPoolExt2", "The same as ge.MaxPool."),
        built_in<max_pool_v2>("ge.MaxPoolV2", "ge.MaxPool with its window and strides as inputs."),
        built_in<max_pool_3d>("ge.MaxPool3D", "The maximum of each window over three axes."),
        built_in<max_pool_with_argmax>("ge.MaxPoolWithArgmax", "ge.MaxPool, and its argmax as indices or a bit mask."),
        built_in<max_pool_gradient<Order::First>>("ge.MaxPoolGrad",
                                                  "Adds each gradient at its window's first maximum."),
        built_in<max_pool_gradient<Order::Second>>("ge.MaxPoolGradGrad",
                                                   "Reads grad at the first cell of each window where x1 equals x2."),
        built_in<argmax_gradient<Order::First>>("ge.MaxPoolGradWithArgmax", "Adds each gradient at its argmax."),
        built_in<argmax_gradient<Order::Second>>("ge.MaxPoolGradGradWithArgmax", "Reads grad at each argmax."),
        built_in<avg_pool_grad>("ge.AvgPoolGrad", "Shares each gradient among its window's cells."),
        built_in<avg_pool_grad_d>("ge.AvgPoolGradD", "ge.AvgPoolGrad with the input's shape as an attribute."),
        built_in<upsample>("ge.Upsample", "Repeats each element along H and W, and multiplies it by `scale`."),
        without_meaning("ge.MaxPoolWithArgmaxCCE"),
        without_meaning("ge.MaxPoolGradWithArgmaxCCE"),
    }};

}  // namespace
}  // namespace msconv::pooling
