// Resize works on one axis after another: it gathers the neighbours of each result and adds them up, weighted.
#include "libconvert/ops/resize.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "libconvert/ops/allowance.h"
#include "libconvert/ops/operands.h"

namespace msconv {
namespace {

using namespace operands;

const Rule kSettings{"resize.settings", Basis::Format,
                     "Resize names distinct axes, a size or a positive scale for each, and modes that ONNX has."};
const Rule kEmpty{"resize.axis.empty", Basis::Mathematics, "An empty axis is not resized to one with elements."};
const Rule kUnsupported{"resize.unsupported", Basis::Format,
                        "Resize interpolates only floats, and with at most 2^24 weights along an axis."};

constexpr double kMostWeights = 1 << 24;
constexpr double kLargestSize = 0x1p62;

std::vector<double> numbers_of(const Attrs& attrs, std::string_view name) {
  std::vector<double> numbers;
  if (!attrs.has(name)) return numbers;
  const Json& list = *attrs.find(name);
  if (list.is_array()) {
    for (const Json& entry : list.as_array()) {
      if (entry.is_number() && std::isfinite(entry.as_double())) numbers.push_back(entry.as_double());
    }
    if (numbers.size() == list.as_array().size()) return numbers;
  }
  throw RuleError(kSettings, fmt::format("{} is {}; it must be a list of finite numbers", name, excerpt(list)));
}

void read_choice(const Attrs& attrs, std::string_view name, std::string& choice,
                 std::initializer_list<std::string_view> allowed) {
  choice = attrs.text(name, choice);
  if (std::find(allowed.begin(), allowed.end(), choice) != allowed.end()) return;
  std::string listed;
  for (const std::string_view each : allowed) listed += fmt::format("{}{}", listed.empty() ? "" : ", ", each);
  throw RuleError(kSettings, fmt::format("{} is {}; it must be one of {}", name, excerpt(choice), listed));
}

// Runtimes multiply in float32, which matters where the product is nearly whole.
Dim scaled(const Dim& length, double scale) {
  constexpr int64_t kFinest = 1 << 24;
  if (!(scale * (length.is_static() ? static_cast<double>(length.size()) : kFinest) < kLargestSize) ||
      scale > kLargestSize) {
    throw RuleError(kSettings, fmt::format("the scale {} makes an axis of more than 2^62 elements", scale));
  }
  if (length.is_static() && length.size() < kFinest) {
    return static_cast<int64_t>(static_cast<float>(length.size()) * static_cast<float>(scale));
  }
  int64_t parts = 1;
  for (; parts < kFinest && scale != std::floor(scale); parts *= 2) scale *= 2;
  return floor_div(length * static_cast<int64_t>(std::ceil(scale)), parts);
}

// One resized axis.
struct Line {
  const Resizing& settings;
  size_t axis;
  int64_t length;
  int64_t size;
  double scale;
  double start = 0;
  double end = 1;

  bool is(std::string_view coordinates) const { return settings.coordinate_transformation_mode == coordinates; }
  int64_t clamped(double place) const {
    return static_cast<int64_t>(std::clamp(place, 0.0, static_cast<double>(length - 1)));
  }

  // Where in the input a result lies, in the arithmetic of `Real`.
  template <typename Real>
  Real source(int64_t index, bool by_reciprocal = false) const {
    const auto at = static_cast<Real>(index);
    const auto last = static_cast<Real>(length - 1);
    const auto last_result = static_cast<Real>(size - 1);
    const auto factor = static_cast<Real>(scale);
    const Real half = 0.5;
    const auto shrunk = [&](Real x) { return by_reciprocal ? x * static_cast<Real>(1 / scale) : x / factor; };
    if (is("asymmetric")) return shrunk(at);
    if (is("tf_half_pixel_for_nn")) return shrunk(at + half);
    if (is("tf_crop_and_resize")) {
      const auto from = static_cast<Real>(start);
      const auto to = static_cast<Real>(end);
      return size == 1 ? half * (from + to) * last : from * last + at * (to - from) * last / last_result;
    }
    if (size == 1 && (is("align_corners") || is("pytorch_half_pixel"))) return 0;
    if (is("align_corners")) return by_reciprocal ? at * (last / last_result) : at * last / last_result;
    if (!is("half_pixel_symmetric")) return shrunk(at + half) - half;
    const Real cut = 1 - static_cast<Real>(size) / (factor * static_cast<Real>(length));
    const Real offset = static_cast<Real>(length) / 2 * cut;
    return by_reciprocal ? offset + shrunk(at + half) - half : static_cast<Real>(offset + (at + 0.5) / factor - 0.5);
  }

  // How far from source<double> a runtime's float32 coordinate may be.
  double doubt(int64_t index) const {
    const auto exact = source<double>(index);
    if (exact == source<float>(index) && exact == source<float>(index, true)) return 0;
    const bool cancels = is("tf_crop_and_resize") || is("half_pixel_symmetric");
    return 2 * epsilon_of(DType::Float32) * (std::abs(exact) + (cancels ? static_cast<double>(length) : 1));
  }

  int64_t nearest(double place) const {
    if (settings.nearest_mode == "floor") return clamped(std::floor(place));
    if (settings.nearest_mode == "ceil") return clamped(std::ceil(place));
    return clamped(settings.nearest_mode == "round_prefer_ceil" ? std::floor(place + 0.5) : std::ceil(place - 0.5));
  }
};

double filter(const Resizing& settings, double distance) {
  const double d = std::abs(distance);
  if (settings.mode == "linear") return std::max(0.0, 1 - d);
  const double a = settings.cubic_coeff_a;
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

Expr gathered(Expr x, size_t axis, const Sizes& shape, const Sizes& indices) {
  Builder& b = x.builder();
  return b.emit("Gather", {x, b.constant(Tensor::from_integers(DType::Int64, shape, indices))},
                {{"axis", static_cast<int64_t>(axis)}});
}

// A table that broadcasts against `x` from the line's axis on.
Expr table(Expr x, const Line& line, Sizes shape, DType dtype, const std::vector<double>& values) {
  shape.resize(x.rank() - line.axis, 1);
  return x.builder().constant(Tensor::from_doubles(dtype, std::move(shape), values));
}

// Where rounding the coordinate decides between two neighbours, either is right.
Expr nearest_along(Expr x, const Line& line) {
  Sizes taken;
  Sizes other;
  for (int64_t i = 0; i < line.size; ++i) {
    taken.push_back(line.nearest(line.source<float>(i)));
    const int64_t lower = line.nearest(line.source<double>(i) - line.doubt(i));
    other.push_back(lower != taken.back() ? lower : line.nearest(line.source<double>(i) + line.doubt(i)));
  }
  const Expr y = gathered(x, line.axis, {line.size}, taken);
  if (other == taken || !is_float(x.dtype())) return y;
  return allowing(y, gathered(x, line.axis, {line.size}, other) - y);
}

Expr interpolated_along(Expr x, const Line& line) {
  const Resizing& settings = line.settings;
  const bool is_cubic = settings.mode == "cubic";
  const double squeeze = settings.antialias ? std::min(line.scale, 1.0) : 1;
  const double reach = (is_cubic ? 2 : 1) / squeeze;
  // A coordinate that is in doubt may reach one more neighbour.
  bool has_doubt = false;
  for (int64_t i = 0; i < line.size && is_for_running(x.builder()); ++i) has_doubt = has_doubt || line.doubt(i) > 0;
  const double taps = std::ceil(2 * reach) + (has_doubt ? 1 : 0);
  insist(x.builder().call(), taps * static_cast<double>(line.size) <= kMostWeights, kUnsupported,
         "axis {} needs more than 2^24 weights, which is unsupported; resize it in parts", line.axis);
  const Sizes shape{line.size, static_cast<int64_t>(taps)};
  // A cubic weight is a sum of terms of up to 16 a, which cancel.
  const double steepness = is_cubic ? 2 + 2 * std::abs(settings.cubic_coeff_a) : 1;
  const double rounding = epsilon_of(DType::Float32) * (is_cubic ? 4 * steepness : 2);

  Sizes indices;
  std::vector<double> weights;
  std::vector<double> errors;
  for (int64_t i = 0; i < line.size; ++i) {
    const auto centre = line.source<double>(i);
    const double doubt = has_doubt ? line.doubt(i) : 0;
    const size_t first = weights.size();
    double total = 0;
    for (int64_t tap = 0; tap < shape[1]; ++tap) {
      const double place = std::floor(centre - reach - doubt) + 1 + static_cast<double>(tap);
      const bool is_reached = std::abs(place - centre) < reach + doubt;
      const bool is_excluded = settings.exclude_outside && (place < 0 || place >= static_cast<double>(line.length));
      indices.push_back(line.clamped(place));
      weights.push_back(is_excluded ? 0 : filter(settings, (place - centre) * squeeze));
      errors.push_back(is_reached ? doubt * steepness + rounding : 0);
      total += weights.back();
    }
    for (size_t tap = first; tap < weights.size() && total != 0; ++tap) {
      weights[tap] /= total;
      errors[tap] /= std::abs(total);
    }
  }
  const Expr neighbours = gathered(x, line.axis, shape, indices);
  const auto weighted = [&](Expr terms, const std::vector<double>& factors) {
    return sum(terms * table(terms, line, shape, x.dtype(), factors), {line.axis + 1}, Reduced::Dropped);
  };
  return allowing(weighted(neighbours, weights), weighted(abs(neighbours), errors));
}

Expr extrapolated(Expr y, const Line& line) {
  std::vector<double> is_outside;
  for (int64_t i = 0; i < line.size; ++i) {
    const auto place = line.source<float>(i);
    is_outside.push_back(place < 0 || place > static_cast<float>(line.length - 1) ? 1 : 0);
  }
  const Expr fill = y.builder().constant(Tensor::from_doubles(y.dtype(), {1}, {&line.settings.extrapolation_value, 1}));
  return select(table(y, line, {line.size}, DType::Bool, is_outside), fill, y);
}

void infer_resize(Call& call) {
  const TensorType& x = call.input(0);
  const Resizing settings = resizing_of(call.attrs(), x.shape.size());
  insist(call, settings.mode == "nearest" || is_float(x.dtype), kUnsupported,
         "the mode {} is unsupported for {}; cast the data to a float type", settings.mode, x.dtype);
  const Shape shape = settings.resized(x.shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    expect(call, x.shape[axis] != 0 || shape[axis] == 0, kEmpty, "axis {} is empty; its size must stay 0, not {}", axis,
           shape[axis]);
  }
  call.add_result({x.dtype, shape});
}

void expand_resize(Builder& b) {
  const Expr x = b.input(0);
  const Resizing settings = resizing_of(b.attrs(), x.rank());
  const Shape shape = settings.resized(x.shape());
  const bool is_nearest = settings.mode == "nearest";
  Expr y = is_nearest || x.dtype() == DType::Float64 ? x : cast(x, DType::Float32);
  std::vector<Line> cropped;
  for (size_t i = 0; i < settings.axes.size(); ++i) {
    const auto axis = static_cast<size_t>(settings.axes[i]);
    Line line{settings, axis, b.size(x.shape()[axis]), b.size(shape[axis]), 1};
    if (line.length == 0) continue;
    insist(b.call(), static_cast<double>(line.size) <= kMostWeights, kUnsupported,
           "axis {} gets {} elements; more than 2^24 are unsupported, so resize it in parts", axis, line.size);
    line.scale = settings.scales.empty() ? static_cast<double>(line.size) / static_cast<double>(line.length)
                                         : settings.scales[i];
    if (line.is("tf_crop_and_resize")) {
      line.start = settings.roi[i];
      line.end = settings.roi[settings.axes.size() + i];
      cropped.push_back(line);
    }
    if (line.scale == 1 && line.size == line.length && line.start == 0 && line.end == 1) continue;
    y = is_nearest || line.size == 0 ? nearest_along(y, line) : interpolated_along(y, line);
  }
  for (const Line& line : cropped) y = extrapolated(y, line);
  b.add_result(cast(y, x.dtype()));
}

const OpFamily kResize{"resizing",
                       {{.name = "Resize",
                         .infer = infer_resize,
                         .expand = expand_resize,
                         .summary = "Nearest, linear or cubic resampling of any axes, in each of ONNX's modes."}}};

}  // namespace

Shape Resizing::resized(Shape shape) const {
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& length = shape[static_cast<size_t>(axes[i])];
    length = sizes.empty() ? scaled(length, scales[i]) : sizes[i];
  }
  return shape;
}

Attrs Resizing::attrs() const {
  Attrs attrs{{"axes", axes},
              {"mode", mode},
              {"coordinate_transformation_mode", coordinate_transformation_mode},
              {"nearest_mode", nearest_mode},
              {"cubic_coeff_a", cubic_coeff_a},
              {"extrapolation_value", extrapolation_value},
              {"exclude_outside", exclude_outside},
              {"antialias", antialias}};
  if (!sizes.empty()) attrs.set("sizes", sizes);
  if (!scales.empty()) attrs.set("scales", Json::Array(scales.begin(), scales.end()));
  if (!roi.empty()) attrs.set("roi", Json::Array(roi.begin(), roi.end()));
  return attrs;
}

Resizing resizing_of(const Attrs& attrs, size_t rank) {
  Resizing r{.axes = attrs.integers("axes"),
             .sizes = attrs.integers("sizes", {}),
             .scales = numbers_of(attrs, "scales"),
             .roi = numbers_of(attrs, "roi")};
  read_choice(attrs, "mode", r.mode, {"nearest", "linear", "cubic"});
  read_choice(attrs, "coordinate_transformation_mode", r.coordinate_transformation_mode,
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
               "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  read_choice(attrs, "nearest_mode", r.nearest_mode, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  r.cubic_coeff_a = attrs.number("cubic_coeff_a", r.cubic_coeff_a);
  r.extrapolation_value = attrs.number("extrapolation_value", 0);
  r.exclude_outside = attrs.flag("exclude_outside", false);
  r.antialias = attrs.flag("antialias", false);

  const size_t count = r.axes.size();
  const auto demand = [&](bool holds, std::string_view name, const std::string& wanted) {
    if (holds) return;
    const std::string found = attrs.has(name) ? excerpt(*attrs.find(name)) : "missing";
    throw RuleError(kSettings, fmt::format("{} is {}; it must be {}", name, found, wanted));
  };
  std::vector<bool> is_named(rank);
  for (const int64_t axis : r.axes) {
    demand(axis >= 0 && static_cast<size_t>(axis) < rank && !is_named[static_cast<size_t>(axis)], "axes",
           fmt::format("distinct axes of rank {}", rank));
    is_named[static_cast<size_t>(axis)] = true;
  }
  demand((r.sizes.size() == count || (r.sizes.empty() && !r.scales.empty())) &&
             std::all_of(r.sizes.begin(), r.sizes.end(), [](int64_t size) { return size >= 0; }),
         "sizes", fmt::format("{} sizes of 0 or more", count));
  demand((r.scales.size() == count || r.scales.empty()) &&
             std::all_of(r.scales.begin(), r.scales.end(), [](double scale) { return scale >= 0x1p-60; }),
         "scales", fmt::format("{} numbers above 0", count));
  demand(r.coordinate_transformation_mode != "tf_crop_and_resize" ||
             (r.roi.size() == 2 * count &&
              std::all_of(r.roi.begin(), r.roi.end(), [](double end) { return std::abs(end) < 0x1p30; })),
         "roi", fmt::format("{} numbers below 2^30 in size", 2 * count));
  return r;
}

}  // namespace msconv
