#include "libconvert/ops/geometry.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "libconvert/ir/diagnostic.h"

namespace msconv {
namespace {

const Rule kAxisRange{"axis.out-of-range", Basis::Mathematics, "An axis of a tensor of rank r is from -r to r - 1."};
const Rule kAxisRepeated{"axis.repeated", Basis::Mathematics, "A list of axes to reduce or drop names each one once."};
const Rule kTiledBroadcast{"broadcast.fractal-nz", Basis::Format,
                           "Beside a FRACTAL_NZ operand, a plain one is [1], or a row or a column whose length is a "
                           "multiple of 16."};
const Rule kSliceLengths{
    "slice.lengths", Basis::Format,
    "StridedSlice's begin, end and strides are equally long and name no more axes than there are."};
const Rule kSliceStride{"slice.stride.zero", Basis::Mathematics, "No stride of StridedSlice is 0."};
const Rule kSliceMask{"slice.mask", Basis::Format,
                      "StridedSlice's masks are not negative, and there is at most one ellipsis."};
const Rule kPermutation{"transpose.perm", Basis::Mathematics, "Transpose's perm names each axis once."};
const Rule kMultiples{"tile.multiples", Basis::Mathematics, "No multiple of Tile is negative."};
const Rule kSplitSizes{"split.sizes", Basis::Format,
                       "Split's size_splits has a length for each result, of which one may be -1."};
const Rule kTransposeFlags{"matmul.transpose.conflict", Basis::Format,
                           "transpose_x1 and transpose_x2 agree with transpose_a and transpose_b."};
const Rule kConvSettings{"conv.settings", Basis::Format,
                         "Conv2D has positive strides, dilations and groups, and four pads that are not negative."};

Dim tiles_along(const Dim& length, const Shape& operand) {
  if (plainly_fails(multiple_of(length, kFractalSide))) {
    throw RuleError(kTiledBroadcast,
                    fmt::format("a plain operand {} meets a FRACTAL_NZ one, so its length {} must be a "
                                "multiple of 16",
                                to_string(operand), length.to_string()));
  }
  return floor_div(length, kFractalSide);
}

class SliceMask {
 public:
  SliceMask(const Attrs& attrs, std::string_view name, size_t entries) {
    const int64_t value = attrs.integer(name, 0);
    if (value < 0) throw RuleError(kSliceMask, fmt::format("{} is {}; it must be 0 or more", name, value));
    bits_ = static_cast<uint64_t>(value);
    if (entries < kBits) bits_ &= (uint64_t{1} << entries) - 1;
  }
  bool has(size_t entry) const { return entry < kBits && ((bits_ >> entry) & 1U) != 0; }
  int count() const { return std::popcount(bits_); }

 private:
  static constexpr size_t kBits = 64;
  uint64_t bits_ = 0;
};

// Frameworks write the largest integer for "to the end". This is as far, and leaves room for arithmetic.
constexpr int64_t kFar = int64_t{1} << 61;

int64_t tamed(int64_t index) { return std::clamp(index, -kFar, kFar); }

// Python's rules: negative bounds count from the end, and bounds outside the axis are clamped.
SlicePlan::Axis slice_axis(const Dim& length, std::optional<int64_t> begin, std::optional<int64_t> end, int64_t step) {
  const Dim lowest = step > 0 ? 0 : -1;
  const Dim highest = length + lowest;
  const auto position = [&](int64_t index) -> Dim {
    if (!length.is_static() && std::abs(tamed(index)) == kFar) return index < 0 ? lowest : highest;
    if (index < 0) return max(length + tamed(index), lowest);
    return index == 0 && step > 0 ? 0 : min(tamed(index), highest);
  };
  const Dim first = begin ? position(*begin) : step > 0 ? lowest : highest;
  const Dim last = end ? position(*end) : step > 0 ? highest : lowest;
  const Dim span = step > 0 ? last - first : first - last;
  const Dim count = ceil_div(span, std::abs(step));
  return {first, step, span == length ? count : max(count, 0)};
}

bool transposes(const Attrs& attrs, std::string_view name, std::string_view copy) {
  const bool value = attrs.flag(name, attrs.flag(copy, false));
  if (attrs.flag(copy, value) != value) {
    throw RuleError(kTransposeFlags, fmt::format("{} is {} but {} is {}; they must agree", name, value, copy, !value));
  }
  return value;
}

std::pair<int64_t, int64_t> height_and_width(const Attrs& attrs, std::string_view name) {
  const Sizes values = attrs.integers(name, {1});
  const size_t count = values.size();
  if ((count != 1 && count != 2 && count != 4) || *std::min_element(values.begin(), values.end()) < 1 ||
      (count == 4 && (values[0] != 1 || values[1] != 1))) {
    throw RuleError(kConvSettings,
                    fmt::format("{} is {}; it must be positive, as n, [h,w] or [1,1,h,w]", name, to_string(values)));
  }
  return {values[count == 1 ? 0 : count - 2], values.back()};
}

}  // namespace

size_t normalise_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (rank == 0) throw RuleError(kAxisRange, fmt::format("axis is {}, but a tensor of rank 0 has no axes", axis));
  if (axis < -count || axis >= count) {
    throw RuleError(kAxisRange,
                    fmt::format("axis is {}; for rank {} it must be from {} to {}", axis, rank, -count, count - 1));
  }
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

std::vector<size_t> reduced_axes(const Attrs& attrs, size_t rank) {
  const Sizes listed = attrs.integers("axis", {});
  // [] stands for [1], so it may name that axis.
  std::vector<bool> is_reduced(std::max<size_t>(rank, 1), listed.empty() && !attrs.flag("skip_mode", false));
  for (const int64_t written : listed) {
    const size_t axis = normalise_axis(written, is_reduced.size());
    if (is_reduced[axis]) {
      throw RuleError(kAxisRepeated, fmt::format("axis is {}, which names axis {} twice; list each one once",
                                                 excerpt(Json(listed)), axis));
    }
    is_reduced[axis] = true;
  }
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (is_reduced[axis]) axes.push_back(axis);
  }
  return axes;
}

Shape broadcast_view(const TensorType& operand, bool meets_tiled) {
  const Shape& shape = operand.shape;
  if (!meets_tiled || operand.is_tiled() || shape.empty() || shape == Shape{1}) return shape;
  const size_t batch_rank = std::max<size_t>(shape.size(), 2) - 2;
  const Dim rows = shape.size() == 1 ? 1 : shape[batch_rank];
  const Dim& columns = shape.back();
  Shape view = shape;
  view.resize(batch_rank);
  if (rows == 1) {
    view.insert(view.end(), {tiles_along(columns, shape), 1, 1, kFractalSide});
  } else if (columns == 1) {
    view.insert(view.end(), {1, tiles_along(rows, shape), kFractalSide, 1});
  } else {
    throw RuleError(kTiledBroadcast, fmt::format("a plain operand {} meets a FRACTAL_NZ one, so it must be [1], a row "
                                                 "[...,1,N] or a column [...,M,1]; tile a matrix with TransData",
                                                 to_string(shape)));
  }
  return view;
}

SlicePlan plan_slice(const Attrs& attrs, const Shape& input) {
  const Sizes begin = attrs.integers("begin");
  const Sizes end = attrs.integers("end");
  const size_t entries = begin.size();
  const Sizes strides = attrs.integers("strides", Sizes(entries, 1));
  if (end.size() != entries || strides.size() != entries) {
    throw RuleError(kSliceLengths, fmt::format("begin, end and strides have {}, {} and {} entries; they must have "
                                               "equally many",
                                               entries, end.size(), strides.size()));
  }
  const SliceMask open_begin(attrs, "begin_mask", entries);
  const SliceMask open_end(attrs, "end_mask", entries);
  const SliceMask ellipsis(attrs, "ellipsis_mask", entries);
  const SliceMask new_axis(attrs, "new_axis_mask", entries);
  const SliceMask shrink(attrs, "shrink_axis_mask", entries);
  if (ellipsis.count() > 1) {
    throw RuleError(kSliceMask, fmt::format("ellipsis_mask has {} bits set; it may have one", ellipsis.count()));
  }
  size_t named_axes = 0;
  for (size_t i = 0; i < entries; ++i) named_axes += ellipsis.has(i) || new_axis.has(i) ? 0 : 1;
  if (named_axes > input.size()) {
    throw RuleError(kSliceLengths,
                    fmt::format("the slice names {} axes; {} has only {}", named_axes, to_string(input), input.size()));
  }

  SlicePlan plan;
  const auto take_whole = [&](size_t count) {
    for (size_t i = 0; i < count; ++i) {
      plan.result.push_back(input[plan.axes.size()]);
      plan.axes.push_back({0, 1, plan.result.back()});
    }
  };
  for (size_t i = 0; i < entries; ++i) {
    if (strides[i] == 0) {
      throw RuleError(kSliceStride, fmt::format("strides is {}; no stride may be 0", to_string(strides)));
    }
    if (ellipsis.has(i)) {
      take_whole(input.size() - named_axes);
    } else if (new_axis.has(i)) {
      plan.result.emplace_back(1);
    } else if (const Dim& length = input[plan.axes.size()]; shrink.has(i)) {
      const int64_t index = tamed(begin[i]);
      plan.indices_in_range.push_back(at_most(index < 0 ? -index : index + 1, length));
      plan.axes.push_back({index < 0 ? length + index : index, 1, 1});
    } else {
      plan.axes.push_back(slice_axis(length, open_begin.has(i) ? std::nullopt : std::optional(begin[i]),
                                     open_end.has(i) ? std::nullopt : std::optional(end[i]), tamed(strides[i])));
      plan.result.push_back(plan.axes.back().count);
    }
  }
  take_whole(input.size() - plan.axes.size());
  return plan;
}

std::vector<AxisSlice> slice_per_axis(const Attrs& attrs, const Sizes& input) {
  std::vector<AxisSlice> slices;
  for (const SlicePlan::Axis& axis : plan_slice(attrs, shape_of(input)).axes) {
    // A step that is never taken may be huge, and would overflow when multiplied by a stride.
    const int64_t count = axis.count.size();
    slices.push_back({count > 0 ? axis.begin.size() : 0, count > 1 ? axis.step : 1, count});
  }
  return slices;
}

std::vector<size_t> permutation(const Attrs& attrs, size_t rank) {
  const Sizes listed = attrs.integers("perm");
  std::vector<size_t> axes;
  std::vector<bool> is_named(rank);
  for (const int64_t axis : listed) {
    axes.push_back(normalise_axis(axis, rank));
    is_named[axes.back()] = true;
  }
  if (axes.size() != rank || std::find(is_named.begin(), is_named.end(), false) != is_named.end()) {
    throw RuleError(kPermutation,
                    fmt::format("perm is {}; it must name each of the {} axes once", to_string(listed), rank));
  }
  return axes;
}

Sizes tile_multiples(const Attrs& attrs, size_t rank) {
  Sizes multiples = attrs.integers("multiples");
  if (std::any_of(multiples.begin(), multiples.end(), [](int64_t multiple) { return multiple < 0; })) {
    throw RuleError(kMultiples, fmt::format("multiples is {}; each must be 0 or more", to_string(multiples)));
  }
  if (multiples.size() < rank) multiples.insert(multiples.begin(), rank - multiples.size(), 1);
  return multiples;
}

Shape split_sizes(const Attrs& attrs, const Dim& length, size_t result_count) {
  if (!attrs.has("size_splits")) {
    Shape equal_parts(result_count, floor_div(length, static_cast<int64_t>(result_count)));
    return equal_parts;
  }
  const Sizes listed = attrs.integers("size_splits");
  if (listed.size() != result_count || std::count(listed.begin(), listed.end(), -1) > 1 ||
      std::any_of(listed.begin(), listed.end(), [](int64_t size) { return size < -1; })) {
    throw RuleError(kSplitSizes, fmt::format("size_splits is {}; it must have {} lengths, of which one may be -1",
                                             to_string(listed), result_count));
  }
  Dim rest = length;
  for (const int64_t size : listed) rest = rest - std::max<int64_t>(size, 0);
  Shape sizes = shape_of(listed);
  std::replace(sizes.begin(), sizes.end(), Dim(-1), rest);
  return sizes;
}

size_t single_axis(const Attrs& attrs, size_t rank) { return normalise_axis(attrs.integer("axis", 0), rank); }

size_t search_axis(const Attrs& attrs, size_t rank) { return normalise_axis(attrs.integer("axis", -1), rank); }

size_t one_hot_axis(const Attrs& attrs, size_t indices_rank) {
  return normalise_axis(attrs.integer("axis", -1), indices_rank + 1);
}

Transposes matmul_transposes(const Attrs& attrs) {
  return {transposes(attrs, "transpose_a", "transpose_x1"), transposes(attrs, "transpose_b", "transpose_x2")};
}

ConvGeometry conv_geometry(const Attrs& attrs) {
  const auto [stride_h, stride_w] = height_and_width(attrs, "stride");
  const auto [dilation_h, dilation_w] = height_and_width(attrs, "dilation");
  const Sizes pads = attrs.integers("pad_list", {0, 0, 0, 0});
  if (pads.size() != 4 || *std::min_element(pads.begin(), pads.end()) < 0) {
    throw RuleError(kConvSettings,
                    fmt::format("pad_list is {}; it must be [top,bottom,left,right], each 0 or more", to_string(pads)));
  }
  const int64_t groups = attrs.integer("groups", attrs.integer("group", 1));
  if (groups < 1) throw RuleError(kConvSettings, fmt::format("groups is {}; it must be 1 or more", groups));
  return {{stride_h, dilation_h, pads[0], pads[1]}, {stride_w, dilation_w, pads[2], pads[3]}, groups};
}

}  // namespace msconv
