#include "libconvert/ops/convolution.h"

#include <algorithm>
#include <limits>

#include "libconvert/ops/operands.h"

namespace msconv {
namespace {

using namespace operands;

const Rule kSettings{"convolution.settings", Basis::Mathematics,
                     "A convolution has a positive stride and dilation and two pads for each spatial axis, and one or "
                     "more groups."};
const Rule kChannels{
    "convolution.channels", Basis::Mathematics,
    "A convolution's groups share the input and the output channels evenly, as the weights state them."};
const Rule kWindow{"convolution.window", Basis::Mathematics,
                   "A convolution's dilated window is not empty and fits in the padded input."};
const Rule kBias{"convolution.bias", Basis::Mathematics,
                 "A convolution's bias has an element for each output channel."};
const Rule kCropped{"convolution.transposed.size", Basis::Mathematics,
                    "A transposed convolution's pads crop no more than its result holds."};

constexpr size_t kFirstSpatial = 2;
constexpr size_t kMostSpatial = 3;
constexpr int64_t kAnyPad = std::numeric_limits<int64_t>::min();

Sizes setting(const Attrs& attrs, std::string_view name, size_t count, int64_t fallback, int64_t least) {
  Sizes values = attrs.integers(name, Sizes(count, fallback));
  if (values.size() != count) {
    throw RuleError(kSettings, fmt::format("{} is {}; it must have {} numbers", name, to_string(values), count));
  }
  if (std::any_of(values.begin(), values.end(), [&](int64_t value) { return value < least; })) {
    throw RuleError(kSettings, fmt::format("{} is {}; each must be {} or more", name, to_string(values), least));
  }
  return values;
}

Convolution read_geometry(const Attrs& attrs, size_t spatial_rank, int64_t least_pad) {
  const Sizes strides = setting(attrs, "strides", spatial_rank, 1, 1);
  const Sizes dilations = setting(attrs, "dilations", spatial_rank, 1, 1);
  const Sizes pads = setting(attrs, "pads", 2 * spatial_rank, 0, least_pad);
  Convolution convolution{.groups = attrs.integer("groups", 1)};
  if (convolution.groups < 1) {
    throw RuleError(kSettings, fmt::format("groups is {}; it must be 1 or more", convolution.groups));
  }
  for (size_t i = 0; i < spatial_rank; ++i) {
    convolution.axes.push_back({strides[i], dilations[i], pads[i], pads[spatial_rank + i]});
  }
  return convolution;
}

// Returns the number of spatial axes.
size_t expect_operands(Call& call) {
  shared_type(call, kFloats, 0, 2);
  insist_on_rank(call, 0, kFirstSpatial + 1, kFirstSpatial + kMostSpatial);
  const size_t rank = call.input(0).shape.size();
  insist_on_rank(call, 1, rank, rank);
  for (size_t axis = kFirstSpatial; axis < rank; ++axis) {
    const Dim& taps = call.input(1).shape[axis];
    expect(call, at_most(1, taps), kWindow, "the weights have {} taps along axis {}; they must have 1 or more", taps,
           axis);
  }
  return rank - kFirstSpatial;
}

void add_result(Call& call, Shape shape) {
  if (call.has_input(2)) {
    expect_type(call, 2, kFloats);
    expect_shape(call, call.input(2).shape, {shape[1]}, kBias, "the bias");
  }
  call.add_result({call.input(0).dtype, std::move(shape), stated_layout(call, call.input(0).layout)});
}

void infer_conv(Call& call) {
  const Convolution convolution = convolution_of(call.attrs(), expect_operands(call));
  const Shape& data = call.input(0).shape;
  const Shape& weights = call.input(1).shape;
  const Dim channels = weights[1] * convolution.groups;
  expect(call, equal(data[1], channels), kChannels,
         "the data {} has {} channels; for the weights {} and groups = {} it must have {}", data, data[1], weights,
         convolution.groups, channels);
  expect(call, multiple_of(weights[0], convolution.groups), kChannels,
         "the weights have {} output channels; they must have a multiple of groups = {}", weights[0],
         convolution.groups);
  Shape result{data[0], weights[0]};
  for (const ConvAxis& along : convolution.axes) {
    const size_t axis = result.size();
    const Dim padded = data[axis] + along.pad_before + along.pad_after;
    const Dim span = window_span(weights[axis], along);
    expect(call, at_most(span, padded), kWindow, "axis {} is {} long with its pads; it must hold the window, {}", axis,
           padded, span);
    result.push_back(floor_div(padded - span, along.stride) + 1);
  }
  add_result(call, std::move(result));
}

void infer_conv_transpose(Call& call) {
  const Convolution convolution = transposed_convolution_of(call.attrs(), expect_operands(call));
  const Shape& data = call.input(0).shape;
  const Shape& weights = call.input(1).shape;
  expect(call, equal(data[1], weights[0]), kChannels, "the data {} has {} channels; for the weights {} it must have {}",
         data, data[1], weights, weights[0]);
  expect(call, multiple_of(weights[0], convolution.groups), kChannels,
         "the weights have {} input channels; they must have a multiple of groups = {}", weights[0],
         convolution.groups);
  Shape result{data[0], weights[1] * convolution.groups};
  for (const ConvAxis& along : convolution.axes) {
    const size_t axis = result.size();
    const Dim whole = (data[axis] - 1) * along.stride + window_span(weights[axis], along) +
                      convolution.output_padding[axis - kFirstSpatial];
    const Dim cropped = Dim(along.pad_before) + along.pad_after;
    expect(call, at_most(cropped, whole), kCropped, "the pads take {} from axis {}; they must take at most its {}",
           cropped, axis, whole);
    result.push_back(whole - cropped);
  }
  add_result(call, std::move(result));
}

const OpFamily kConvolution{
    "linear algebra",
    {
        primitive("Conv", {2, 3}, infer_conv,
                  "Cross-correlates channels-first data with weights along 1 to 3 axes, and adds a bias if given."),
        primitive("ConvTranspose", {2, 3}, infer_conv_transpose,
                  "The gradient of Conv for its data, plus a bias if given."),
    }};

}  // namespace

Convolution convolution_of(const Attrs& attrs, size_t spatial_rank) { return read_geometry(attrs, spatial_rank, 0); }

Convolution transposed_convolution_of(const Attrs& attrs, size_t spatial_rank) {
  Convolution convolution = read_geometry(attrs, spatial_rank, kAnyPad);
  convolution.output_padding = setting(attrs, "output_padding", spatial_rank, 0, 0);
  return convolution;
}

Attrs attributes_of(const Convolution& convolution) {
  Sizes strides;
  Sizes dilations;
  Sizes pads;
  for (const ConvAxis& axis : convolution.axes) {
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
    pads.push_back(axis.pad_before);
  }
  for (const ConvAxis& axis : convolution.axes) pads.push_back(axis.pad_after);
  Attrs attrs{{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"groups", convolution.groups}};
  if (!convolution.output_padding.empty()) attrs.set("output_padding", convolution.output_padding);
  return attrs;
}

}  // namespace msconv
