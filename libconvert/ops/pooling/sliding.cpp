// MindSpore's max, average and LP poolings, whose windows lie a stride apart.
#include <algorithm>
#include <cmath>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/pooling/request.h"
#include "libconvert/ops/pooling/targets.h"

namespace msconv::pooling {
namespace {

using namespace operands;
using enum DType;
using enum Tuples;

const Rule kHalfWindow{"pool.padding.half-window", Basis::Release,
                       "A pooling's padding is at most half of its window."};
const Rule kNeedsPadMode{"pool.pad-mode.needed", Basis::Release,
                         "Padding, and a max pooling's dilation, indices and ceil mode, need pad_mode `pad`."};
const Rule kNeedsNchw{"pool.format.needs-nchw", Basis::Release,
                      "NHWC goes only with `valid` or `same`, and with none of the options of `pad`."};
const Rule kDivisor{"pool.divisor.positive", Basis::Release, "divisor_override is positive."};
const Rule kNormType{"pool.lp.norm-type", Basis::Mathematics, "An LP pooling's norm_type is not 0, NaN or -inf."};
const Rule kPrivateMask{"pool.mask.unspecified", Basis::Chip,
                        "The contents of MaxPoolWithMask's mask are private to the chip, and are never judged."};

constexpr MaxFaults kPlainMaxFaults{.skips_nan = true, .starts_at_lowest = true};
constexpr MaxFaults kIndexedMaxFaults{.starts_integers_at_zero = true};

bool all_are(const Sizes& values, int64_t value) { return values == Sizes(values.size(), value); }

// As Python compares, so a tuple is never the default.
bool departs(const Request& request, std::string_view name, const Json& default_value) {
  return request.has(name) && *request.call().attrs().find(name) != default_value;
}

void expect_pad_mode(Request& request, const std::string& mode, std::string_view name, bool is_used) {
  if (!is_used || mode == "pad" || mode.empty()) return;
  request.check(expect(request.call(), false, kNeedsPadMode, "{} is {} with pad_mode {}; that needs pad_mode pad", name,
                       excerpt(*request.call().attrs().find(name)), mode));
}

void expect_nchw(Request& request) {
  expect(request.call(), !asks_for_nhwc(request.call()), kNeedsNchw,
         "data_format is NHWC; pad_mode pad and its options need NCHW");
}

void slide(Windows& windows, const Sizes& sizes, const Sizes& strides) {
  windows.set(&WindowAxis::size, sizes);
  windows.set(&WindowAxis::stride, strides);
}

// `padding` has a width for each axis, or one for each end. Returns false if it is too wide.
bool pad(Request& request, Windows& windows, const std::string& mode, const Sizes& padding, bool ceil_mode) {
  if (mode == "same") windows.placement = Placement::Same;
  windows.rounds_up = windows.drops_outside = ceil_mode;
  const size_t ends = padding.size() / windows.axes.size();
  bool is_narrow = true;
  for (size_t i = 0; i < windows.axes.size(); ++i) {
    WindowAxis& axis = windows.axes[i];
    axis.before = padding[i * ends];
    axis.after = padding[(i + 1) * ends - 1];
    is_narrow &= std::max(axis.before, axis.after) <= axis.size / 2;
  }
  return expect(request.call(), is_narrow || !request.is_sound(), kHalfWindow,
                "the padding is {}; it must be at most half of the window {}", padding, windows.get(&WindowAxis::size));
}

// Maxima.

template <size_t Axes>
std::optional<Pooling> max_layer(Call& call) {
  const Words plain{"kernel_size", "stride", "pad_mode", "padding", "dilation", "return_indices", "ceil_mode"};
  const Words with_format{"kernel_size", "stride",         "pad_mode",  "padding",
                          "dilation",    "return_indices", "ceil_mode", "data_format"};
  Request request(call, Axes, Axes == 2 ? with_format : plain);
  Windows windows = Axes == 2 ? request.windows(true, {"NCHW", "NHWC"}) : request.windows(true);
  const Tuples tuples = Axes == 1 ? Never : OfOneOrAll;
  const Sizes sizes = request.window("kernel_size", tuples, {1});
  slide(windows, sizes, request.stride("stride", tuples, {1}));
  windows.set(&WindowAxis::dilation, request.dilation(OfOneOrAll));
  const std::string mode = request.pad_mode({"valid", "same", "pad"});
  const Sizes padding = request.padding("padding", OfOneOrAll);
  const bool has_indices = request.flag("return_indices");
  const bool ceil_mode = request.flag("ceil_mode");
  const bool is_dilated = departs(request, "dilation", 1);
  expect_pad_mode(request, mode, "padding", Axes == 3 ? !all_are(padding, 0) : departs(request, "padding", 0));
  expect_pad_mode(request, mode, "dilation", is_dilated);
  expect_pad_mode(request, mode, "return_indices", has_indices);
  expect_pad_mode(request, mode, "ceil_mode", ceil_mode);
  pad(request, windows, mode, padding, ceil_mode);
  if (mode == "pad") expect_nchw(request);
  expect_channels_first_or_gpu(call);

  // The layer then calls MaxPool3DWithArgmax, and otherwise MaxPool or MaxPool3D.
  const bool is_indexed = Axes == 3 ? has_indices || is_dilated : mode == "pad";
  expect_type(call, 0, is_indexed || mode.empty() ? kReals : kFloats);
  if (!is_indexed && Axes < 3) expect_ascend_types(call, {Float16, Float32});
  warn_of(call, is_indexed ? kIndexedMaxFaults : kPlainMaxFaults);
  return finish(request, "PoolMax", windows, has_indices ? std::optional(Int64) : std::nullopt);
}

// MaxPool and AvgPool.
Windows valid_or_same(Request& request, const std::string& mode) {
  Windows windows = request.windows(false, {"NCHW", "NHWC"});
  const Sizes sizes = request.window("kernel_size", OfOneOrAll, {1});
  slide(windows, sizes, request.stride("strides", OfOneOrAll, {1}));
  if (mode == "same") windows.placement = Placement::Same;
  expect_type(request.call(), 0, kFloats);
  expect_channels_first_or_gpu(request.call());
  return windows;
}

std::optional<Pooling> max_pool(Call& call) {
  Request request(call, 2, {"kernel_size", "strides", "pad_mode", "data_format"});
  const Windows windows = valid_or_same(request, request.pad_mode({"valid", "same"}));
  expect_ascend_types(call, {Float16, Float32});
  warn_of(call, kPlainMaxFaults);
  return finish(request, "PoolMax", windows);
}

// MaxPool3D and AvgPool3D.
Windows volume_windows(Request& request) {
  Windows windows = request.windows(false, {"NCDHW"});
  const Sizes sizes = request.window("kernel_size", OfAll, {1});
  slide(windows, sizes, request.stride("strides", OfAll, {1}));
  expect_type(request.call(), 0, kFloats);
  return windows;
}

std::optional<Pooling> max_pool_3d(Call& call) {
  Request request(call, 3, {"kernel_size", "strides", "pad_mode", "pad_list", "ceil_mode", "data_format"});
  const Json* written = call.attrs().find("pad_list");
  const bool is_by_axis = written != nullptr && written->is_array() && written->as_array().size() == 3;
  Windows windows = volume_windows(request);
  const std::string mode = request.pad_mode({"valid", "same", "pad"});
  const Sizes padding = request.padding("pad_list", OfAll, Sizes(is_by_axis ? 3 : 6, 0));
  expect_pad_mode(request, mode, "pad_list", !all_are(padding, 0));
  expect_pad_mode(request, mode, "ceil_mode", request.has("ceil_mode"));
  pad(request, windows, mode, padding, request.flag("ceil_mode"));
  warn_of(call, kPlainMaxFaults);
  return finish(request, "PoolMax", windows);
}

std::optional<Pooling> max_pool_3d_with_argmax(Call& call) {
  Request request(call, 3, {"ksize", "strides", "pads", "dilation", "ceil_mode", "data_format", "argmax_type"});
  Windows windows = request.windows(false, {"NCDHW"});
  const Sizes sizes = request.window("ksize", OfAll);
  slide(windows, sizes, request.stride("strides", OfAll));
  windows.set(&WindowAxis::dilation, request.dilation(OfAll));
  const Sizes padding = request.padding("pads", OfAll, {});
  pad(request, windows, "pad", padding, request.flag("ceil_mode"));
  expect_type(call, 0, kReals);
  warn_of(call, kIndexedMaxFaults);
  return finish(request, "PoolMax", windows, request.reported(Int64, [&] { return index_type(call, "argmax_type"); }));
}

// The operators that follow PyTorch's max_pool2d.
struct Spelling {
  std::string_view stride;
  std::string_view padding;
};

Windows dilated_windows(Request& request, Spelling names, bool may_lack_batch, const Sizes& default_size) {
  Windows windows = request.windows(may_lack_batch);
  const Sizes sizes = request.window("kernel_size", OfOneOrAll, default_size);
  slide(windows, sizes, request.stride(names.stride, OfOneOrAll, sizes));
  const Sizes dilations = request.dilation(OfOneOrAll);
  windows.set(&WindowAxis::dilation, dilations);
  const Sizes padding = request.padding(names.padding, OfOneOrAll);
  pad(request, windows, "pad", padding, request.flag("ceil_mode"));
  if (on_ascend(request.call()) && !all_are(dilations, 1)) {
    refuse_on_chip(request.call(), "the dilation " + to_string(dilations), "it must be 1");
  }
  return windows;
}

std::optional<Pooling> indexed_primitive(Call& call, const TypeSet& types, std::initializer_list<DType> ascend_types) {
  Request request(call, 2, {"kernel_size", "strides", "pads", "dilation", "ceil_mode", "argmax_type"});
  const Windows windows = dilated_windows(request, {"strides", "pads"}, false, {});
  expect_type(call, 0, types);
  expect_ascend_types(call, ascend_types);
  return finish(request, "PoolMax", windows, request.reported(Int64, [&] { return index_type(call, "argmax_type"); }));
}

std::optional<Pooling> max_pool_with_argmax_v2(Call& call) {
  std::optional<Pooling> pooling = indexed_primitive(call, kReals, {Float16});
  warn_of(call, kPlainMaxFaults);
  if (on_ascend(call)) {
    call.warn(kPrivateMask, message(call, "on {} the second result is a uint16 mask, not the indices given here",
                                    call.target().chip->name));
  } else if (pooling && call.input(0).shape[1] != 1 && release_has(call, "pool_argmax_counts_across_channels")) {
    warn_of(call, Dispute::ArgmaxOrigin, "counts indices from the start of the sample, not of the plane");
  }
  return pooling;
}

std::optional<Pooling> max_pool_with_indices(Call& call) {
  expect_ascend(call);
  std::optional<Pooling> pooling = indexed_primitive(call, kFloats, {Float32});
  if (pooling && on_ascend(call)) pooling->index_type = Int32;  // Whatever argmax_type says.
  return pooling;
}

struct MaskedPooling {
  Pooling maxima;
};

std::optional<MaskedPooling> max_pool_with_mask(Call& call) {
  expect_ascend(call);
  std::optional<Pooling> pooling = indexed_primitive(call, kFloats, {Float16, Float32});
  if (!pooling) return std::nullopt;
  pooling->index_type.reset();
  return MaskedPooling{*pooling};
}

void add_results(Call& call, const MaskedPooling& pooling) {
  add_results(call, pooling.maxima);
  const Shape words = mask_shape(pooling.maxima.windows, pooling.maxima.result, true);
  call.add_result({Int8, {words[0], words[1], words[2], words[3] * words[4] * 2}});
  call.note(kPrivateMask,
            message(call, "the mask's contents are private to the chip; it is zeros here, and not judged"));
}

void add_steps(Builder& b, const MaskedPooling& pooling) {
  add_steps(b, pooling.maxima);
  if (b.call().declared(1) == nullptr) return;
  for (const Dim& size : b.call().declared(1)->shape) b.size(size);
  add_last_step(b, "Unspecified", {b.input(0)}, {});
}

std::optional<Pooling> max_layer_ext(Call& call) {
  Request request(call, 2, {"kernel_size", "stride", "padding", "dilation", "return_indices", "ceil_mode"});
  const Windows windows =
      dilated_windows(request, {"stride", "padding"}, release_has(call, "max_pool_ext_takes_rank_3"), {1});
  const bool has_indices = request.flag("return_indices");
  expect_type(call, 0, kFloats);
  expect_ascend(call);
  has_indices ? expect_ascend_types(call, {Float32}) : expect_ascend_types(call, {Float16, Float32});
  if (on_ascend(call) && release_has(call, "pools_state_atlas_limits") && !chip_has(call, "is_atlas_training")) {
    refuse_on_chip(call, call.node().op, "only the Atlas training series does");
  }
  if (!on_ascend(call) && !all_are(windows.get(&WindowAxis::dilation), 1)) {
    warn_of(call, Dispute::OnlyDocumented, "documents that dilation must be 1, but checks that only on Ascend");
  }
  return finish(request, "PoolMax", windows, has_indices ? std::optional(Int32) : std::nullopt);
}

// Averages.

// Reads count_include_pad and divisor_override. `least_divisor` is 0 where that stands for none.
void read_divisor(Request& request, Windows& windows, int64_t least_divisor) {
  windows.counts_padding = request.flag("count_include_pad", true);
  windows.divisor = request.per_axis("divisor_override", 1, Never, {0}, least_divisor, kDivisor)[0];
}

// What the layers take over from AvgPool3D.
void pad_average(Request& request, Windows& windows, const std::string& mode, std::string_view name,
                 const Sizes& padding) {
  Call& call = request.call();
  expect_pad_mode(request, mode, name, !all_are(padding, 0));
  if (!pad(request, windows, mode, padding, request.flag("ceil_mode")) &&
      release_has(call, "avg_pool_takes_any_padding")) {
    warn_of(call, Dispute::NotRefused, "accepts padding over half of the window");
  }
  if (windows.divisor != 0 && !windows.counts_padding &&
      release_has(call, "avg_pool_divisor_needs_count_include_pad")) {
    warn_of(call, Dispute::Refused, "fails on divisor_override with count_include_pad false");
  }
}

void expect_ascend_window(Call& call, const Windows& windows) {
  const auto is_too_large = [](const WindowAxis& axis) { return axis.size > 255 || axis.stride > 63; };
  if (!on_ascend(call) || std::none_of(windows.axes.begin(), windows.axes.end(), is_too_large)) return;
  refuse_on_chip(call,
                 fmt::format("the window {} with the strides {}", to_string(windows.get(&WindowAxis::size)),
                             to_string(windows.get(&WindowAxis::stride))),
                 "sizes go up to 255 and strides up to 63");
}

bool may_pad_for_same(const Request& request, const Windows& windows) {
  if (!request.is_sound() || windows.placement != Placement::Same) return false;
  const Shape plane = windows.plane_of(request.shape());
  for (size_t i = 0; i < plane.size(); ++i) {
    if (windows.axes[i].size > 1 && windows.same_padding(i, plane[i]) != 0) return true;
  }
  return false;
}

void warn_of_same_average(Request& request, const Windows& windows) {
  if (!may_pad_for_same(request, windows)) return;
  warn_of(request.call(), Dispute::SameAverage,
          "leaves the padding of `same` out of the divisor; the documented formula, used here, counts it");
  const WindowAxis& axis = windows.axes[0];
  if (request.axes() == 1 && !plainly_holds(at_most(axis.size + axis.stride, request.shape().back()))) {
    warn_of(request.call(), Dispute::SameLength, "ignores `same` where at most one whole window fits");
  }
}

template <size_t Axes>
std::optional<Pooling> average_layer(Call& call) {
  const Words line{"kernel_size", "stride", "pad_mode", "padding", "ceil_mode", "count_include_pad"};
  const Words image{"kernel_size",       "stride",           "pad_mode",   "padding", "ceil_mode",
                    "count_include_pad", "divisor_override", "data_format"};
  const Words volume{"kernel_size",       "stride",          "pad_mode", "padding", "ceil_mode",
                     "count_include_pad", "divisor_override"};
  Request request(call, Axes, std::array{line, image, volume}[Axes - 1]);
  Windows windows = Axes == 2 ? request.windows(true, {"NCHW", "NHWC"}) : request.windows(true);
  const Tuples tuples = Axes == 1 ? Never : OfOneOrAll;
  const Sizes sizes = request.window("kernel_size", tuples, {1});
  slide(windows, sizes, request.stride("stride", tuples, {1}));
  const std::string mode = request.pad_mode({"valid", "same", "pad"});
  read_divisor(request, windows, 1);
  pad_average(request, windows, mode, "padding", request.padding("padding", OfOneOrAll));
  expect_type(call, 0, kFloats);
  expect_channels_first_or_gpu(call);

  // The layer then calls AvgPool3D, and otherwise AvgPool.
  const bool is_volume = Axes == 3 || mode == "pad" || departs(request, "padding", 0) || windows.rounds_up ||
                         !windows.counts_padding || request.has("divisor_override");
  if (is_volume) {
    expect_nchw(request);
    expect_ascend_window(call, windows);
  } else {
    warn_of_same_average(request, windows);
  }
  if (Axes == 2 && is_volume && !chip_has(call, "avg_pool_2d_has_pad_mode")) {
    refuse_on_chip(call, "pad_mode pad, padding, ceil_mode, count_include_pad false or divisor_override",
                   "use valid or same without them, or nn.AvgPool2dExt");
  } else {
    expect_average_layer_on_chip(call, is_volume);
  }
  return finish(request, "PoolMean", windows);
}

std::optional<Pooling> avg_pool(Call& call) {
  Request request(call, 2, {"kernel_size", "strides", "pad_mode", "data_format"});
  const std::string mode = request.pad_mode({"valid", "same"});
  if (mode.empty() && !release_has(call, "avg_pool_checks_pad_mode")) {
    warn_of(call, Dispute::NotRefused, "accepts the pad modes of other operators");
  }
  Windows windows = valid_or_same(request, mode);
  windows.counts_padding = true;
  warn_of_same_average(request, windows);
  return finish(request, "PoolMean", windows);
}

std::optional<Pooling> avg_pool_3d(Call& call) {
  Request request(call, 3,
                  {"kernel_size", "strides", "pad_mode", "pad", "ceil_mode", "count_include_pad", "divisor_override",
                   "data_format"});
  Windows windows = volume_windows(request);
  const std::string mode = request.pad_mode({"valid", "same", "pad"});
  read_divisor(request, windows, 0);
  pad_average(request, windows, mode, "pad", request.padding("pad", OfAll, Sizes(6, 0)));
  expect_ascend_window(call, windows);
  return finish(request, "PoolMean", windows);
}

std::optional<Pooling> average_ext(Call& call) {
  Request request(call, 2, {"kernel_size", "stride", "padding", "ceil_mode", "count_include_pad", "divisor_override"});
  Windows windows = request.windows(true);
  const Sizes sizes = request.window("kernel_size", OfOneOrAll);
  slide(windows, sizes, request.stride("stride", OfOneOrAll, sizes));
  const Sizes padding = request.padding("padding", OfOneOrAll);
  pad(request, windows, "pad", padding, request.flag("ceil_mode"));
  read_divisor(request, windows, 1);
  expect_type(call, 0, kFloats);
  expect_ascend(call);
  return finish(request, "PoolMean", windows);
}

// Norms.

struct NormPooling {
  Pooling mean;
  double power;
};

template <size_t Axes>
std::optional<NormPooling> lp_layer(Call& call) {
  Request request(call, Axes, {"norm_type", "kernel_size", "stride", "ceil_mode"});
  Windows windows = request.windows(Axes == 1);
  const Sizes sizes = request.window("kernel_size", Axes == 1 ? Never : OfAll);
  slide(windows, sizes, request.stride("stride", Axes == 1 ? Never : OfAll, sizes));
  windows.rounds_up = windows.drops_outside = request.flag("ceil_mode");
  const double power = request.reported(1.0, [&] { return call.attrs().number("norm_type"); });
  expect(call, power > 0 || (power < 0 && std::isfinite(power)), kNormType,
         "norm_type is {}; it must be a number other than 0, or inf", fmt::format("{}", power));
  expect_type(call, 0, kFloats);
  expect_average_layer_on_chip(call, true);
  if (power > 0 && std::isinf(power)) {
    warn_of(call, Dispute::Refused, "raises to the powers inf and 0; the manual's max pooling is used here");
  }
  const std::optional<Pooling> pooling = finish(request, std::isinf(power) ? "PoolMax" : "PoolMean", windows);
  return pooling ? std::optional(NormPooling{*pooling, power}) : std::nullopt;
}

void add_results(Call& call, const NormPooling& pooling) { add_results(call, pooling.mean); }

// The mean is scaled by the whole window, even where ceil mode cuts the window short.
void add_steps(Builder& b, const NormPooling& pooling) {
  if (std::isinf(pooling.power)) return add_steps(b, pooling.mean);
  const auto raised = [](Expr x, double power) { return power == 1 ? x : elementwise("Pow", {x, power}); };
  const Windows& windows = pooling.mean.windows;
  const auto cells = static_cast<double>(element_count(windows.get(&WindowAxis::size)));
  const Expr mean = b.emit("PoolMean", {raised(b.input(0), pooling.power)}, windows.attrs());
  b.add_result(raised(mean * cells, 1 / pooling.power));
}

const OpFamily kSliding{
    "pooling",
    {
        described<max_layer<1>>("nn.MaxPool1d", 1, "Max pooling over one axis, with indices on request."),
        described<max_layer<2>>("nn.MaxPool2d", 1, "Max pooling over two axes, with indices on request."),
        described<max_layer<3>>("nn.MaxPool3d", 1, "Max pooling over three axes, with indices on request."),
        described<max_layer_ext>("nn.MaxPool2dExt", 1, "Max pooling over two axes, with PyTorch's arguments."),
        described<max_pool>("MaxPool", 1, "Max pooling over two axes, `valid` or `same`."),
        described<max_pool_3d>("MaxPool3D", 1, "Max pooling over three axes."),
        described<max_pool_3d_with_argmax>("MaxPool3DWithArgmax", 1, "Max pooling over three axes, and its indices."),
        described<max_pool_with_argmax_v2>("MaxPoolWithArgmaxV2", 1, "Max pooling over two axes, and its indices."),
        described<max_pool_with_indices>("MaxPoolWithIndices", 1,
                                         "Ascend's max pooling over two axes, and its indices."),
        described<max_pool_with_mask>("MaxPoolWithMask", 1, "Ascend's max pooling over two axes, and a private mask."),
        described<average_layer<1>>("nn.AvgPool1d", 1, "Average pooling over one axis."),
        described<average_layer<2>>("nn.AvgPool2d", 1, "Average pooling over two axes."),
        described<average_layer<3>>("nn.AvgPool3d", 1, "Average pooling over three axes."),
        described<average_ext>("nn.AvgPool2dExt", 1, "Average pooling over two axes, with PyTorch's arguments."),
        described<average_ext>("AvgPool2D", 1, "The primitive behind nn.AvgPool2dExt, with the same arguments."),
        described<avg_pool>("AvgPool", 1, "Average pooling over two axes, `valid` or `same`."),
        described<avg_pool_3d>("AvgPool3D", 1, "Average pooling over three axes."),
        described<lp_layer<1>>("nn.LPPool1d", 1, "The p-th root of the sum of p-th powers, in windows over one axis."),
        described<lp_layer<2>>("nn.LPPool2d", 1, "The p-th root of the sum of p-th powers, in windows over two axes."),
    }};

}  // namespace
}  // namespace msconv::pooling
