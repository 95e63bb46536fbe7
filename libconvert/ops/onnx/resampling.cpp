// ONNX's operators that read a tensor between its elements: Resize, Upsample and GridSample.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "libconvert/ops/contents.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/onnx/steps.h"
#include "libconvert/ops/permute.h"
#include "libconvert/ops/preconditions.h"
#include "libconvert/ops/resize.h"

namespace msconv::onnx_ops {
namespace {

constexpr size_t kFirstSpatial = 2;
constexpr size_t kMostSampledAxes = 3;

// Exporters write a tensor with no elements for an operand that is left out.
bool is_given(Builder& b, size_t position) {
  return b.has_input(position) && element_count(b.input(position).shape()) != 0;
}

Sizes all_axes(Expr x) {
  Sizes axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// Leaves out the axes that stay as they are, so that a symbolic batch does no harm.
void add_resized(Builder& b, Resizing all, const Shape& sizes) {
  const Expr x = b.input(0);
  const size_t count = all.axes.size();
  const bool crops = all.coordinate_transformation_mode == "tf_crop_and_resize";
  insist(b.call(), (sizes.empty() ? all.scales.size() : sizes.size()) == count, kAttribute,
         "there are {} scales or sizes; there must be {}, one for each axis", std::max(all.scales.size(), sizes.size()),
         count);
  insist(b.call(), !crops || all.roi.size() == 2 * count, kAttribute, "roi has {} numbers; it must have {}",
         all.roi.size(), 2 * count);
  Resizing changed = all;
  changed.axes.clear();
  changed.scales.clear();
  changed.roi.clear();
  std::vector<double> ends;
  Shape result = x.shape();
  bool is_symbolic = false;
  for (size_t i = 0; i < count; ++i) {
    const size_t axis = normalise_axis(all.axes[i], x.rank());
    const bool keeps_size = (sizes.empty() || sizes[i] == result[axis]) && (all.scales.empty() || all.scales[i] == 1);
    if (keeps_size && (!crops || (all.roi[i] == 0 && all.roi[count + i] == 1))) continue;
    changed.axes.push_back(static_cast<int64_t>(axis));
    if (!all.scales.empty()) changed.scales.push_back(all.scales[i]);
    if (!sizes.empty()) {
      result[axis] = sizes[i];
      is_symbolic = is_symbolic || !sizes[i].is_static();
      changed.sizes.push_back(b.size(sizes[i]));
    }
    if (crops) {
      changed.roi.push_back(all.roi[i]);
      ends.push_back(all.roi[count + i]);
    }
  }
  changed.roi.insert(changed.roi.end(), ends.begin(), ends.end());
  if (is_symbolic) return b.add_result(result_of_type(b, {x.dtype(), result}));
  b.add_result(changed.axes.empty() ? x : b.emit("Resize", {x}, changed.attrs()));
}

// Also Resize of opset 10.
void upsample(Builder& b) {
  const Expr x = b.input(0);
  Resizing resizing{.axes = all_axes(x),
                    .scales = b.has_input(1) ? numbers_operand(b, 1, "scales") : numbers_attribute(b, "scales"),
                    .mode = choice(b, "mode", {"nearest", "linear", "bilinear"}) == "nearest" ? "nearest" : "linear",
                    .coordinate_transformation_mode = "asymmetric",
                    .nearest_mode = "floor"};
  if (b.attrs().has("height_scale")) {
    resizing.scales = {1, 1, b.attrs().number("height_scale"), b.attrs().number("width_scale")};
  }
  // Opset 10 does not say how to round. Its own cases round down, and onnxruntime rounds up where an axis shrinks.
  const auto shrinks = [](double scale) { return scale < 1; };
  support_only(b, resizing.mode != "nearest" || std::none_of(resizing.scales.begin(), resizing.scales.end(), shrinks),
               "shrinking by the nearest element before opset 11", "export with opset 11 or later, which defines it");
  add_resized(b, resizing, {});
}

// Scales all axes alike, so that they fit in the sizes or cover them.
void keep_aspect_ratio(Builder& b, bool covers, Resizing& resizing, Shape& sizes) {
  std::vector<float> lengths;
  std::vector<float> ratios;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Dim length = b.input(0).shape()[normalise_axis(resizing.axes[i], b.input(0).rank())];
    if (!length.is_static() || !sizes[i].is_static()) {
      throw Declined(kUnsupported,
                     "keep_aspect_ratio_policy is unsupported with symbolic sizes; fix them with --shape or --dim");
    }
    lengths.push_back(static_cast<float>(length.size()));
    ratios.push_back(static_cast<float>(sizes[i].size()) / lengths.back());
  }
  const float scale =
      covers ? *std::max_element(ratios.begin(), ratios.end()) : *std::min_element(ratios.begin(), ratios.end());
  resizing.scales.assign(sizes.size(), scale);
  for (size_t i = 0; i < sizes.size(); ++i) {
    const float size = std::round(scale * lengths[i]);
    insist(b.call(), std::abs(size) < 0x1p62F, kAttribute, "the sizes {} cannot keep the aspect ratio of {}", sizes,
           b.input(0).shape());
    sizes[i] = static_cast<int64_t>(size);
  }
}

void resize(Builder& b) {
  if (is_before(b, 11)) return upsample(b);
  const Attrs& attrs = b.attrs();
  Resizing resizing{.axes = attrs.integers("axes", all_axes(b.input(0)))};
  resizing.mode = choice(b, "mode", {"nearest", "linear", "cubic"});
  resizing.coordinate_transformation_mode = attrs.text("coordinate_transformation_mode", "half_pixel");
  resizing.nearest_mode = attrs.text("nearest_mode", resizing.nearest_mode);
  resizing.cubic_coeff_a = attrs.number("cubic_coeff_a", resizing.cubic_coeff_a);
  resizing.extrapolation_value = attrs.number("extrapolation_value", 0);
  resizing.exclude_outside = flag(b, "exclude_outside");
  resizing.antialias = flag(b, "antialias");
  if (resizing.coordinate_transformation_mode == "tf_crop_and_resize") {
    resizing.roi.assign(resizing.axes.size(), 0);
    resizing.roi.resize(2 * resizing.axes.size(), 1);
    if (is_given(b, 1)) resizing.roi = numbers_operand(b, 1, "roi");
  }
  insist(b.call(), is_given(b, 2) != is_given(b, 3), kAttribute, "{} of scales and sizes are given; one must be",
         is_given(b, 2) ? "both" : "none");
  Shape sizes;
  if (is_given(b, 2)) {
    resizing.scales = numbers_operand(b, 2, "scales");
  } else {
    sizes = sizes_operand(b, 3, "sizes");
  }
  const std::string policy = choice(b, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch" && !sizes.empty() && sizes.size() == resizing.axes.size()) {
    keep_aspect_ratio(b, policy == "not_smaller", resizing, sizes);
  }
  add_resized(b, resizing, sizes);
}

// GridSample. Coordinates are float64, so that they seldom leave the choice of neighbours in doubt.

struct Tap {
  Expr place;   // A whole number.
  Expr weight;  // 0 outside the data.
};

class SampledAxis {
 public:
  SampledAxis(Builder& b, Expr normalised, int64_t length)
      : mode_(choice(b, "mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
        padding_(choice(b, "padding_mode", {"zeros", "border", "reflection"})),
        last_(static_cast<double>(length - 1)),
        margin_(flag(b, "align_corners") ? 0 : 0.5),
        at_((normalised + 1) * (last_ / 2 + margin_) - margin_),
        doubt_((abs(at_) + (last_ + 8)) * epsilon_of(widened(b.input(1)).dtype())) {}

  // How far a runtime's rounding may move the result, as a share of the largest element.
  Expr error() const { return doubt_ * (mode_ == "nearest" ? 0 : 6); }

  std::vector<Tap> taps() const {
    Builder& b = at_.builder();
    // Float32 adds whole numbers without rounding.
    const auto whole = [](Expr x) { return cast(x, DType::Float32); };
    if (mode_ == "nearest") {
      const Expr nearest = b.emit_declared("Round", {allowing(at_, doubt_)}, {}, at_.type());
      return {tap(whole(nearest), b.constant(1, DType::Float64))};
    }
    constexpr double kNudge = 0x1p-33;  // Settles the floor of a whole coordinate, where either would do.
    const Expr floor = b.emit("Floor", {at_ + kNudge});
    const Expr t = at_ - floor;
    const Expr below = whole(floor);
    if (mode_.ends_with("linear")) return {tap(below, 1 - t), tap(below + 1, t)};
    constexpr double kA = -0.75;
    const auto near = [](Expr d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; };
    const auto far = [](Expr d) { return kA * (d - 1) * square(d - 2); };
    return {tap(below - 1, far(t + 1)), tap(below, near(t)), tap(below + 1, near(1 - t)), tap(below + 2, far(2 - t))};
  }

 private:
  Tap tap(Expr place, Expr weight) const {
    if (padding_ == "zeros") weight = select((place >= 0) & (place <= last_), weight, 0);
    if (padding_ == "reflection" && last_ > 0) {
      const double span = last_ + 2 * margin_;
      const Expr folded = elementwise("Mod", {abs(place + margin_), 2 * span});
      place = minimum(folded, 2 * span - folded) - margin_;
    }
    return {cast(minimum(maximum(place, 0), last_), DType::Int64), weight};
  }

  std::string mode_;
  std::string padding_;
  double last_;
  double margin_;  // From the outer elements to -1 and 1.
  Expr at_;
  Expr doubt_;  // Of a runtime's coordinate.
};

void grid_sample(Builder& b) {
  const Expr data = b.input(0);
  const Expr grid = cast(wide_input(b, 1), DType::Float64);
  require_rank_at_least(data, kFirstSpatial + 1);
  operands::insist_on_rank(b.call(), 1, data.rank(), data.rank());
  const size_t rank = data.rank() - kFirstSpatial;
  support_only(b, is_float(data.dtype()) && rank <= kMostSampledAxes, "data of integers or of over 3 spatial axes",
               "cast or reshape it");
  const Shape shape = data.shape();
  const Shape points = operands::axes_between(grid.shape(), 1, 1 + rank);
  require_shape(grid, operands::joined(operands::joined({shape[0]}, points), {static_cast<int64_t>(rank)}), "the grid");
  const Shape result = operands::joined({shape[0], shape[1]}, points);
  if (!is_static(shape)) return b.add_result(result_of_type(b, {data.dtype(), result}));
  const int64_t plane = count_along(shape, axes_between(kFirstSpatial, shape.size())).size();
  insist(b.call(), plane > 0, kOperand, "the input is {}; its spatial axes must have elements", shape);

  // The taps of all axes, multiplied out. The grid lists the last axis first.
  const Expr coordinates = reshape(grid, {shape[0], element_count(points), static_cast<int64_t>(rank)});
  const Expr samples = reshape(counting(b, shape[0]), {shape[0], 1, 1});
  std::vector<Tap> taps{{samples, b.constant(1, DType::Float64)}};
  Expr error = b.constant(0, DType::Float64);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t length = shape[kFirstSpatial + axis].size();
    const SampledAxis along(b, part(coordinates, 2, static_cast<int64_t>(rank - 1 - axis), 1), length);
    error = error + along.error();
    std::vector<Tap> product;
    for (const Tap& own : along.taps()) {
      for (const Tap& outer : taps) {
        product.push_back({outer.place * static_cast<double>(length) + own.place, outer.weight * own.weight});
      }
    }
    taps = std::move(product);
  }

  const Expr x = widened(data);
  const Expr planes = permuted(reshape(x, {shape[0], shape[1], plane}), {0, 2, 1});
  const Expr rows = reshape(planes, {shape[0] * plane, shape[1]});
  std::optional<Expr> y;
  for (const Tap& tap : taps) {
    const Expr cells = b.emit("Gather", {rows, reshape(tap.place, {shape[0], element_count(points)})}, {{"axis", 0}});
    const Expr term = cells * cast(tap.weight, x.dtype());
    y = y ? *y + term : term;
  }
  y = allowing(*y, reduce("ReduceMax", abs(planes), {1}, Reduced::Kept) * cast(error, x.dtype()));
  b.add_result(shaped(narrowed(permuted(*y, {0, 2, 1}), data.dtype()), result));
}

const OpFamily kResampling{
    "ONNX resampling",
    {
        composite("onnx.Resize", {1, 4}, resize, "Nearest, linear or cubic resampling, by scales or to sizes."),
        composite("onnx.Upsample", {1, 2}, upsample, "Nearest or linear resampling, by scales."),
        composite("onnx.GridSample", 2, grid_sample, "Reads the input at the coordinates of a grid."),
    }};

}  // namespace
}  // namespace msconv::onnx_ops
