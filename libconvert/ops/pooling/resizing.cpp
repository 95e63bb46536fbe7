// MindSpore's poolings that are given the size of their result: adaptive, fractional and unpooling.
#include <cmath>
#include <numeric>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/pooling/request.h"
#include "libconvert/ops/pooling/targets.h"

namespace msconv::pooling {
namespace {

using namespace operands;
using enum DType;
using enum Tuples;

const Rule kOutputSize{"pool.output-size.range", Basis::Release,
                       "A pooling's output size is positive. A 2-D adaptive one may be 0, and None keeps a size."};
const Rule kDivides{"pool.adaptive.divides", Basis::Release,
                    "The output size of a 1-D adaptive pooling divides the input's length."};
const Rule kSizeOrRatio{"pool.fractional.size-or-ratio", Basis::Format,
                        "A fractional pooling has output_size or output_ratio."};
const Rule kRatio{"pool.fractional.ratio", Basis::Release, "Each output_ratio lies strictly between 0 and 1."};
const Rule kFractionalRoom{
    "pool.fractional.room", Basis::Mathematics,
    "A fractional pooling's window plus its output size, less 1, is at most the input's size. In "
    "3-D it is below that."};
const Rule kNoSamples{"pool.fractional.no-samples", Basis::Format,
                      "A fractional pooling runs only with its samples as the second input."};
const Rule kIndexShape{"pool.unpool.indices-shape", Basis::Mathematics, "An unpooling has an index for each value."};
const Rule kUnpoolSize{"pool.unpool.output-size", Basis::Release,
                       "An unpooling's output size is positive, and less than a stride from the size that its "
                       "settings give."};

constexpr TypeSet kNarrowFloats{"float16 or float32", [](DType type) { return type == Float16 || type == Float32; }};
constexpr TypeSet kFractionalTypes{"a float type, int32 or int64",
                                   [](DType type) { return is_float(type) || kIndexTypes.contains(type); }};

// Adaptive.

// An integer, or a tuple with an integer or None for each axis.
Sizes counts_of(const Call& call, const Json& written, size_t axes) {
  const int64_t least = axes == 2 ? 0 : 1;
  const Json::Array entries = written.is_array() ? written.as_array() : Json::Array(axes, written);
  Sizes counts;
  for (const Json& entry : entries) {
    if (entry.is_null() && written.is_array()) {
      counts.push_back(kKeepsLength);
    } else if (entry.is_int() && entry.as_double() >= static_cast<double>(least) &&
               entry.as_double() <= kLargestSetting) {
      counts.push_back(entry.as_int());
    }
  }
  insist(call, entries.size() == axes && counts.size() == axes, kOutputSize,
         "output_size is {}; it must be an integer from {} to {}, or a tuple of {} such integers or None",
         excerpt(written), least, kLargestSetting, axes);
  return counts;
}

template <typename Read>
Windows adaptive_windows(Request& request, Read output_size) {
  Windows windows = request.windows(true);
  windows.placement = Placement::Adaptive;
  windows.set(&WindowAxis::count, request.reported(Sizes(request.axes(), 1), [&] {
    return counts_of(request.call(), output_size(), request.axes());
  }));
  return windows;
}

Windows adaptive_windows(Request& request) {
  return adaptive_windows(
      request, [&] { return request.has("output_size") ? *request.call().attrs().find("output_size") : Json(); });
}

template <bool IsMax>
std::optional<Pooling> adaptive_line(Call& call) {
  Request request(call, 1, {"output_size"});
  Windows windows = request.windows(false);
  windows.placement = Placement::Adaptive;
  const int64_t count = request.per_axis("output_size", 1, Never, {}, 1, kOutputSize)[0];
  windows.axes[0].count = count;
  expect_type(call, 0, kNarrowFloats);
  if (request.is_sound()) {
    expect(call, multiple_of(request.shape().back(), count), kDivides,
           "the input's length is {}; it must be a multiple of output_size {}", request.shape().back(), count);
  }
  if (IsMax) warn_of(call, {.skips_nan = true, .starts_at_lowest = true});
  return finish(request, IsMax ? "PoolMax" : "PoolMean", windows);
}

template <size_t Axes>
std::optional<Pooling> adaptive_average(Call& call) {
  Request request(call, Axes, {"output_size"});
  expect_type(call, 0, kFloats);
  return finish(request, "PoolMean", adaptive_windows(request));
}

template <size_t Axes>
std::optional<Pooling> adaptive_max_layer(Call& call) {
  Request request(call, Axes, {"output_size", "return_indices"});
  const Windows windows = adaptive_windows(request);
  const bool has_indices = request.flag("return_indices");
  expect_type(call, 0, Axes == 2 ? kFloats : kReals);
  if (Axes == 3) {
    warn_unless_documented_for(call, {"cpu", "cuda"});
    if (request.is_sound() && call.attrs().find("output_size")->is_int() &&
        release_has(call, "adaptive_max_pool_3d_needs_tuple")) {
      warn_of(call, Dispute::Refused, "fails on an output_size that is one integer");
    }
  }
  return finish(request, "PoolMax", windows, has_indices ? std::optional(Axes == 2 ? Int64 : Int32) : std::nullopt);
}

std::optional<Pooling> adaptive_max_2d(Call& call) {
  Request request(call, 2, {"output_size"});
  expect_type(call, 0, kFloats);
  return finish(request, "PoolMax", adaptive_windows(request), Int64);
}

std::optional<Pooling> adaptive_max_3d(Call& call) {
  Request request(call, 3, {});
  expect_type(call, 0, kReals);
  expect_type(call, 1, {"int32", [](DType type) { return type == Int32; }});
  warn_unless_documented_for(call, {"cpu", "cuda"});
  if (takes_declared_results(call, 1)) return std::nullopt;
  return finish(request, "PoolMax",
                adaptive_windows(request, [&] { return Json(given_sizes(call, 1, "output_size")); }), Int32);
}

// Fractional.

struct FractionalPooling {
  Pooling maxima;  // Its windows lack their counts, which may be symbolic.
};

// Python truncates a product of doubles. For a symbolic length, the ratio counts to six decimals.
Dim scaled(const Dim& length, double ratio) {
  if (length.is_static()) return static_cast<int64_t>(static_cast<double>(length.size()) * ratio);
  constexpr int64_t kMillion = 1'000'000;
  const int64_t parts = std::llround(ratio * kMillion);
  const int64_t common = std::gcd(parts, kMillion);
  return floor_div(length * (parts / common), kMillion / common);
}

std::vector<double> ratios_of(const Call& call, size_t axes) {
  insist(call, call.attrs().has("output_ratio"), kSizeOrRatio, "output_size and output_ratio are None; give one");
  const Json& written = *call.attrs().find("output_ratio");
  const Json::Array entries = written.is_array() ? written.as_array() : Json::Array(axes, written);
  std::vector<double> ratios;
  for (const Json& entry : entries) {
    if (entry.is_number() && entry.as_double() > 0 && entry.as_double() < 1) ratios.push_back(entry.as_double());
  }
  insist(call, entries.size() == axes && ratios.size() == axes, kRatio,
         "output_ratio is {}; it must be a number strictly between 0 and 1, or a tuple of {}", excerpt(written), axes);
  return ratios;
}

std::optional<FractionalPooling> fractional(Request& request, Windows windows, const Shape& counts, bool has_indices) {
  Call& call = request.call();
  windows.placement = Placement::Fractional;
  expect_type(call, 0, kFractionalTypes);
  if (request.axes() == 2) {
    warn_unless_documented_for(call, {"cpu"});
    warn_of(call, {.skips_nan = true});
  }
  if (!request.is_sound()) return std::nullopt;

  if (call.input_count() == 2) expect_samples(call, windows, request.shape());
  const Shape plane = windows.plane_of(request.shape());
  for (size_t i = 0; i < plane.size(); ++i) {
    const size_t axis = windows.first_axis + i;
    const Dim least = counts[i] + (windows.axes[i].size - (request.axes() == 2 ? 1 : 0));
    expect(call, at_most(1, counts[i]), kOutputSize, "axis {} of the result has the size {}; it must be at least 1",
           axis, counts[i]);
    expect(call, at_most(least, plane[i]), kFractionalRoom,
           "axis {} of {} has the size {}; {} windows of {} need at least {}", axis, request.shape(), plane[i],
           counts[i], windows.axes[i].size, least);
  }
  const Shape result = windows.with_plane(request.shape(), counts);
  return FractionalPooling{{"PoolMax", windows, result, has_indices ? std::optional(Int64) : std::nullopt}};
}

template <size_t Axes>
std::optional<FractionalPooling> fractional_layer(Call& call) {
  Request request(call, Axes, {"kernel_size", "output_size", "output_ratio", "return_indices"});
  Windows windows = request.windows(true);
  windows.set(&WindowAxis::size, request.window("kernel_size", OfAll));
  Shape counts;
  if (request.has("output_size")) {
    counts = shape_of(request.per_axis("output_size", Axes, OfAll, {}, 1, kOutputSize));
  } else {
    const std::vector<double> ratios = request.reported(std::vector<double>(), [&] { return ratios_of(call, Axes); });
    for (size_t i = 0; request.is_sound() && i < Axes; ++i) {
      counts.push_back(scaled(request.shape()[windows.first_axis + i], ratios[i]));
    }
  }
  if (Axes == 3) {
    warn_unless_documented_for(call, {"cpu", "cuda"});
    if (call.input_count() == 2) expect_same_type(call, 1, 0);
  }
  return fractional(request, windows, counts, request.flag("return_indices"));
}

template <size_t Axes>
std::optional<FractionalPooling> fractional_primitive(Call& call) {
  Request request(call, Axes, {"ksize", "output_shape", "data_format"});
  Windows windows = Axes == 2 ? request.windows(false, {"NCHW"}) : request.windows(true, {"NCDHW", "NDHWC"});
  windows.set(&WindowAxis::size, request.window("ksize", OfAll));
  return fractional(request, windows, shape_of(request.per_axis("output_shape", Axes, OfAll, {}, 1, kOutputSize)),
                    true);
}

void add_results(Call& call, const FractionalPooling& pooling) { add_results(call, pooling.maxima); }

void add_steps(Builder& b, const FractionalPooling& pooling) {
  b.require(b.input_count() == 2, kNoSamples,
            "MindSpore would draw the samples at random; give them as a second input");
  Windows windows = pooling.maxima.windows;
  const Shape counts = windows.plane_of(pooling.maxima.result);
  for (size_t i = 0; i < counts.size(); ++i) windows.axes[i].count = b.size(counts[i]);
  Attrs attrs = windows.attrs();
  Expr samples = b.input(1);
  // In 2-D the first sample is the width's. In 3-D the steps of float16 samples are worked out in float32.
  if (counts.size() == 2) attrs.set("sample_order", Sizes{1, 0});
  if (counts.size() == 3 && samples.dtype() == Float16) samples = cast(samples, Float32);
  add_last_step(b, "PoolMax", {b.input(0), samples}, attrs);
  if (pooling.maxima.index_type) add_last_step(b, "PoolArgmax", {b.input(0), samples}, attrs);
}

// Unpooling.

struct Unpooling {
  size_t first_axis;
  Shape plane;
  Shape result;
};

struct UnpoolSpelling {
  std::string_view window;
  std::string_view stride;
  std::string_view padding;
};

// `given` is the size that the call asks of each pooled axis, if it does.
std::optional<Unpooling> unpool(Request& request, const Windows& windows, UnpoolSpelling names, const Sizes& given) {
  Call& call = request.call();
  const Sizes sizes = request.window(names.window, OfAll);
  const Json* written = call.attrs().find(names.stride);
  const bool follows_window = written != nullptr && (*written == Json(0) || *written == Json(Sizes(request.axes(), 0)));
  const Sizes strides = follows_window ? sizes : request.stride(names.stride, OfAll, sizes);
  const Sizes padding = request.padding(names.padding, OfAll);
  expect_type(call, 0, kReals);
  expect_type(call, 1, kIndexTypes);
  expect_shape(call, call.input(1).shape, request.shape(), kIndexShape, "the tensor of indices");
  if (!request.is_sound()) return std::nullopt;

  Shape plane = windows.plane_of(request.shape());
  for (size_t i = 0; i < plane.size(); ++i) {
    const size_t axis = windows.first_axis + i;
    const Dim natural = (plane[i] - 1) * strides[i] + (sizes[i] - 2 * padding[i]);
    plane[i] = given.empty() ? natural : given[i];
    if (!request.check(expect(call, at_most(1, plane[i]), kUnpoolSize,
                              "axis {} of the result has the size {}; it must be at least 1", axis, plane[i])) ||
        given.empty()) {
      continue;
    }
    const Dim least = natural - (strides[i] - 1);
    const Dim most = natural + (strides[i] - 1);
    for (const Claim& claim : {at_most(least, plane[i]), at_most(plane[i], most)}) {
      request.check(expect(call, claim, kUnpoolSize, "axis {} of the result is given the size {}; it must be {} to {}",
                           axis, plane[i], least, most));
    }
  }
  if (!request.is_sound()) return std::nullopt;
  expect_indices_below(call, 1, element_count(plane));
  return Unpooling{windows.first_axis, plane, windows.with_plane(request.shape(), plane)};
}

// The layers read only the last entries of output_size.
template <size_t Axes>
std::optional<Unpooling> unpool_layer(Call& call) {
  Request request(call, Axes, {"kernel_size", "stride", "padding", "output_size"});
  const Windows windows = request.windows(true);
  warn_unless_documented_for(call, {"cpu", "cuda"});
  const Sizes given = request.reported(Sizes(), [&] {
    if (!request.has("output_size")) return Sizes();
    const Sizes all = call.attrs().integers("output_size");
    const Json& written = *call.attrs().find("output_size");
    insist(call, written.is_array() && all.size() >= Axes && all.size() <= Axes + 2, kUnpoolSize,
           "output_size is {}; it must be a tuple of {} to {} integers", excerpt(written), Axes, Axes + 2);
    return Sizes(all.end() - Axes, all.end());
  });
  return unpool(request, windows, {"kernel_size", "stride", "padding"}, given);
}

template <size_t Axes>
std::optional<Unpooling> unpool_primitive(Call& call) {
  Request request(call, Axes, {"ksize", "strides", "pads", "output_shape", "data_format"});
  const Windows windows =
      Axes == 2 ? request.windows(false, {"NCHW", "NHWC"}) : request.windows(false, {"NCDHW", "NDHWC"});
  const Sizes given = request.reported(Sizes(), [&] {
    const Shape all = shape_of(call.attrs().integers("output_shape", {}));
    if (all.empty() || !request.is_sound()) return Sizes();
    insist(call, all.size() == Axes + 2, kUnpoolSize, "output_shape is {}; it must be empty or have {} integers", all,
           Axes + 2);
    const Shape plane = windows.plane_of(all);
    expect_shape(call, all, windows.with_plane(request.shape(), plane), kUnpoolSize, "output_shape");
    return sizes_of(plane);
  });
  return unpool(request, windows, {"ksize", "strides", "pads"}, given);
}

void add_results(Call& call, const Unpooling& unpooling) {
  call.add_result({call.input(0).dtype, unpooling.result, call.input(0).layout});
}

void add_steps(Builder& b, const Unpooling& unpooling) {
  add_last_step(b, "PoolScatter", {b.input(0), b.input(1)},
                with_plane(b, {{"adds", false}}, unpooling.first_axis, unpooling.plane));
}

const OpFamily kResizing{
    "pooling",
    {
        described<adaptive_line<false>>("nn.AdaptiveAvgPool1d", 1, "The means of equal parts of one axis."),
        described<adaptive_average<2>>("nn.AdaptiveAvgPool2d", 1, "Average pooling of two axes to a given size."),
        described<adaptive_average<3>>("nn.AdaptiveAvgPool3d", 1, "Average pooling of three axes to a given size."),
        described<adaptive_average<2>>("AdaptiveAvgPool2D", 1, "The primitive behind nn.AdaptiveAvgPool2d."),
        described<adaptive_average<3>>("AdaptiveAvgPool3D", 1, "The primitive behind nn.AdaptiveAvgPool3d."),
        described<adaptive_line<true>>("nn.AdaptiveMaxPool1d", 1, "The maxima of equal parts of one axis."),
        described<adaptive_max_layer<2>>("nn.AdaptiveMaxPool2d", 1, "Max pooling of two axes to a given size."),
        described<adaptive_max_layer<3>>("nn.AdaptiveMaxPool3d", 1, "Max pooling of three axes to a given size."),
        described<adaptive_max_2d>("AdaptiveMaxPool2D", 1, "Max pooling of two axes to a given size, and its indices."),
        described<adaptive_max_3d>("AdaptiveMaxPool3D", 2,
                                   "Max pooling of three axes to the size in its second input, and its indices."),
        described<fractional_layer<2>>("nn.FractionalMaxPool2d", {1, 2},
                                       "Max pooling over two axes, at uneven steps that given samples decide."),
        described<fractional_layer<3>>("nn.FractionalMaxPool3d", {1, 2},
                                       "Max pooling over three axes, at uneven steps that given samples decide."),
        described<fractional_primitive<2>>("FractionalMaxPoolWithFixedKsize", 2,
                                           "The primitive behind nn.FractionalMaxPool2d."),
        described<fractional_primitive<3>>("FractionalMaxPool3DWithFixedKsize", 2,
                                           "The primitive behind nn.FractionalMaxPool3d."),
        described<unpool_layer<1>>("nn.MaxUnpool1d", 2, "Puts values at their indices along one axis of zeros."),
        described<unpool_layer<2>>("nn.MaxUnpool2d", 2, "Puts values at their indices in planes of zeros."),
        described<unpool_layer<3>>("nn.MaxUnpool3d", 2, "Puts values at their indices in volumes of zeros."),
        described<unpool_primitive<2>>("MaxUnpool2D", 2, "The primitive behind nn.MaxUnpool1d and nn.MaxUnpool2d."),
        described<unpool_primitive<3>>("MaxUnpool3D", 2, "The primitive behind nn.MaxUnpool3d."),
    }};

}  // namespace
}  // namespace msconv::pooling
