#include "libconvert/ops/pooling/ge_windows.h"

#include <algorithm>
#include <array>

#include "libconvert/ge/signature.h"

namespace msconv::pooling {
namespace {

using namespace operands;

const Rule kPorts{"ge.pool.ports", Basis::Format, "Headers give a built-in operator at least its built-in inputs."};
const Rule kLayout{"ge.pool.layout", Basis::Format,
                   "A GE pooling's tensor is NCHW, NHWC or NC1HWC0, or in 3-D NDHWC or NCDHW, and has that rank."};
const Rule kFormat{"ge.pool.data-format", Basis::Format, "data_format names a layout of the operator's dimension."};
const Rule kLength{"ge.pool.attr.length", Basis::Format, "A GE pooling's lists have the lengths that it documents."};
const Rule kRange{"ge.pool.attr.range", Basis::Mathematics,
                  "Windows, strides and dilations are positive, padding is not negative, and all are below 2^31."};
const Rule kBatchOrChannel{"ge.pool.batch-or-channel", Basis::Format, "ksize and strides are 1 for N and C."};
const Rule kPadding{"ge.pool.padding", Basis::Format,
                    "padding is SAME or VALID. MaxPool3D also takes CALCULATED where its header has `pads`."};
const Rule kWindowLimit{"ge.pool.window.limit", Basis::Chip,
                        "A window keeps to its operator's stated limits, most often 255 cells."};
const Rule kStrideLimit{"ge.pool.stride.limit", Basis::Chip, "A stride is at most 63 where the operator says so."};

constexpr std::array<Layout, 5> kLayouts{
    {{"NCHW", 4, 2, 2}, {"NHWC", 4, 1, 2}, {"NC1HWC0", 5, 2, 2}, {"NDHWC", 5, 1, 3}, {"NCDHW", 5, 2, 3}}};

const Layout* find_layout(std::string_view name, size_t axes) {
  const auto* found = std::find_if(kLayouts.begin(), kLayouts.end(),
                                   [&](const Layout& layout) { return layout.name == name && layout.axes == axes; });
  return found == kLayouts.end() ? nullptr : found;
}

std::string_view layout_names(size_t axes) { return axes == 2 ? "NCHW, NHWC or NC1HWC0" : "NDHWC or NCDHW"; }

bool looks_blocked(const TensorType& type) {
  return type.shape.size() == 5 && type.shape[4] == (size_of(type.dtype) == 1 ? 32 : 16);
}

// The entries for the pooled axes, of a list that has one for every axis. A 3-D list may also have only those, or one.
std::optional<Sizes> pooled_entries(Call& call, const Attrs& attrs, std::string_view name, size_t first, size_t axes) {
  Sizes all = attrs.integers(name);
  if (axes == 3 && all.size() == 1) return Sizes(3, all[0]);
  if (axes == 3 && all.size() == 3) return all;
  if (!expect_length(call, name, all, axes + 2)) return std::nullopt;
  const size_t channel = first == 1 ? axes + 1 : 1;
  if (!expect(call, all[0] == 1 && all[channel] == 1, kBatchOrChannel,
              "{} is {}; its entries 0 and {}, for N and C, must be 1", name, all, channel)) {
    return std::nullopt;
  }
  return sizes_of(axes_between(shape_of(all), first, first + axes));
}

bool read_entries(Call& call, const std::optional<Sizes>& entries, std::string_view name, Windows& windows,
                  int64_t WindowAxis::* field) {
  if (!entries || !expect_at_least(call, name, *entries, 1)) return false;
  windows.set(field, *entries);
  return true;
}

bool is_one_whole_window(const Windows& windows, const Shape& shape) {
  return windows.plane_of(shape) == shape_of(windows.get(&WindowAxis::size)) &&
         windows.plane_of(windows.pooled(shape)) == Shape(windows.axes.size(), 1);
}

// The form of MaxPool3D in later headers.
bool read_calculated(Call& call, const Attrs& attrs, size_t first, Windows& windows) {
  const Sizes pads = attrs.integers("pads");
  const int64_t ceil_mode = attrs.integer("ceil_mode", 0);
  windows.rounds_up = windows.drops_outside = ceil_mode == 1;
  bool is_sound = expect(call, ceil_mode == 0 || ceil_mode == 1, kRange,
                         "ceil_mode is {}; it must be 0 (floor) or 1 (ceil)", ceil_mode);
  const Sizes dilation = attrs.integers("dilation", {1});
  if (std::any_of(dilation.begin(), dilation.end(), [](int64_t step) { return step != 1; })) {
    is_sound &= read_entries(call, pooled_entries(call, attrs, "dilation", first, 3), "dilation", windows,
                             &WindowAxis::dilation);
  }
  if (!expect_length(call, "pads", pads, 6) || !expect_at_least(call, "pads", pads, 0)) return false;
  windows.set(&WindowAxis::before, {pads[0], pads[2], pads[4]});
  windows.set(&WindowAxis::after, {pads[1], pads[3], pads[5]});
  return is_sound;
}

}  // namespace

std::optional<Attrs> signed_attrs(Call& call, size_t inputs) {
  std::optional<Attrs> attrs = ge::check_signature(call);
  insist(call, !attrs || call.input_count() >= inputs, kPorts, "there are {} inputs; its meaning needs {}",
         call.input_count(), inputs);
  return attrs;
}

std::optional<Layout> layout_of(Call& call, size_t position, std::string_view format, size_t axes) {
  const TensorType& type = call.input(position);
  std::string_view name = type.layout;
  if (name == kDefaultLayout || name == "ND") name = axes == 2 && looks_blocked(type) ? "NC1HWC0" : format;
  const Layout* layout = find_layout(name, axes);
  if (!expect(call, layout != nullptr, kLayout, "input {} has the layout {}; it must be {}", position, excerpt(name),
              layout_names(axes)) ||
      !expect(call, type.shape.size() == layout->rank, kLayout, "input {} is {}, of rank {}; {} has rank {}", position,
              type.shape, type.shape.size(), name, layout->rank)) {
    return std::nullopt;
  }
  return *layout;
}

bool expect_length(Call& call, std::string_view name, const Sizes& values, size_t length) {
  return expect(call, values.size() == length, kLength, "{} is {}; it must have {} entries", name, excerpt(values),
                length);
}

bool expect_at_least(Call& call, std::string_view name, const Sizes& values, int64_t least) {
  const auto is_in_range = [&](int64_t value) { return value >= least && value <= kLargestSetting; };
  return expect(call, std::all_of(values.begin(), values.end(), is_in_range), kRange,
                "{} has {}; each must be from {} to {}", name, values, least, kLargestSetting);
}

void expect_limits(Call& call, const Windows& windows, const Limits& limits) {
  const Sizes sizes = windows.get(&WindowAxis::size);
  const Sizes strides = windows.get(&WindowAxis::stride);
  if (expect(call, element_count(sizes) <= limits.cells, kWindowLimit, "the window {} has {} cells; it may have {}",
             sizes, element_count(sizes), limits.cells)) {
    expect(call, *std::max_element(sizes.begin(), sizes.end()) <= limits.size, kWindowLimit,
           "the window is {}; each size must be at most {}", sizes, limits.size);
  }
  expect(call, *std::max_element(strides.begin(), strides.end()) <= limits.stride, kStrideLimit,
         "the strides are {}; each must be at most {}", strides, limits.stride);
}

std::optional<LaidOut> tensorflow_windows(Call& call, const Attrs& attrs, size_t position, Family family,
                                          const Limits& limits, size_t axes) {
  const std::string format = attrs.text("data_format", "NHWC");
  const Layout* order = find_layout(format, axes);
  insist(call, order != nullptr, kFormat, "data_format is {}; it must be {}", excerpt(format), layout_names(axes));
  // The comments list NC1HWC0's settings as N, H, W, C for a maximum, and as N, C, H, W for an average.
  const size_t first = order->is_blocked() && family == Family::Max ? 1 : order->first_axis;
  const std::optional<Layout> layout = layout_of(call, position, format, axes);

  Windows windows{.first_axis = layout ? layout->first_axis : 0, .axes = std::vector<WindowAxis>(axes)};
  const std::optional<Sizes> sizes = pooled_entries(call, attrs, "ksize", first, axes);
  const bool is_global = family == Family::Average && sizes == Sizes{-1, -1};
  bool is_sound = is_global || read_entries(call, sizes, "ksize", windows, &WindowAxis::size);
  is_sound &=
      read_entries(call, pooled_entries(call, attrs, "strides", first, axes), "strides", windows, &WindowAxis::stride);

  const std::string padding = attrs.text("padding");
  const bool may_calculate = axes == 3 && attrs.has("pads");
  if (may_calculate && padding == "CALCULATED") {
    is_sound &= read_calculated(call, attrs, first, windows);
  } else {
    is_sound &=
        expect(call, padding == "SAME" || padding == "VALID", kPadding, "padding is {}; it must be {}SAME or VALID",
               excerpt(padding), may_calculate ? "CALCULATED, " : "");
  }
  if (padding == "SAME") windows.placement = Placement::Same;
  if (is_global) {
    windows.placement = Placement::Adaptive;
    windows.set(&WindowAxis::count, {1, 1});
  }
  Limits applied = limits;
  if (limits.spares_global && layout && is_one_whole_window(windows, call.input(position).shape)) {
    applied.cells = kLargestSetting;
  }
  expect_limits(call, windows, applied);
  if (!is_sound || !layout) return std::nullopt;
  return LaidOut{*layout, windows};
}

void expect_runnable_type(Call& call, size_t position, Family family) {
  if (!call.has_failed()) expect_type(call, position, family == Family::Max ? kReals : kFloats);
}

}  // namespace msconv::pooling
