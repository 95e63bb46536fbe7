#include "libverify/inputs/recipe.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "libconvert/support/error.h"
#include "libconvert/tensor/narrow_float.h"
#include "libverify/inputs/value_needs.h"

namespace msverify {
namespace {

using msconv::DType;
using enum Family::Form;
using enum Piece::Form;

constexpr Interval normal(double mean, double deviation) {
  return {mean - kBellWidth * deviation, mean + kBellWidth * deviation};
}

constexpr std::array kFamilies = {
    Family{"normal", Normal, normal(0, 1), {-9, 9}},      Family{"small", Normal, normal(0, 0.01), {-1, 1}},
    Family{"large", Normal, normal(0, 100), {-400, 400}}, Family{"large-mean", Normal, normal(100, 1), {96, 104}},
    Family{"positive", Uniform, {0.5, 2}, {1, 9}},        Family{"uniform", Uniform, {0, 1}, {0, 9}},
    Family{"constant", Uniform, {0.1, 0.1}, {3, 3}},      Family{"sparse", Normal, normal(0, 1), {1, 9}, true},
    Family{"integers", Whole, {-4, 4}, {-4, 4}},          Family{"special", Special, normal(0, 1), {-9, 9}},
};

// A value that must not be zero stays this share of the largest value away from it.
constexpr double kGap = 0.025;
// Thresholds beyond this are guards against overflow, and values near them would overflow elsewhere.
constexpr double kFarthestThreshold = 64;
// In a smaller tensor an exact landmark would be most of the test.
constexpr int64_t kLeastSizeForTies = 4;

bool is_whole(DType dtype) { return dtype == DType::Bool || msconv::is_integer(dtype); }

Piece single(double value, double weight) { return {Flat, value, value, weight}; }

// Equally many of each whole number in the range.
Piece whole_numbers(const Interval& range, double weight = 1) { return {Flat, range.low, range.high + 1, weight}; }

Interval whole_part(const Interval& range, DType dtype) {
  return intersection({std::ceil(range.low), std::floor(range.high)}, limits_of(dtype));
}

Distribution bell(const Interval& range) {
  const double mean = (range.low + range.high) / 2;
  return {{HalfBell, mean, range.low, 0.5}, {HalfBell, mean, range.high, 0.5}};
}

Interval integers_of(const Family& family, DType dtype) {
  if (dtype != DType::Bool) return whole_part(family.integers, dtype);
  return {family.integers.is_point() || family.is_sparse ? 1.0 : 0.0, 1};
}

void add_special_values(Distribution& distribution, DType dtype) {
  const Interval limits = limits_of(dtype);
  std::vector<double> values = {0, 1, -1, limits.low, limits.high};
  if (!is_whole(dtype)) {
    const msconv::FloatFormat format = msconv::float_format(dtype);
    values.push_back(-0.0);
    values.push_back(std::numeric_limits<double>::quiet_NaN());
    for (const double size : {kInfinity, format.smallest_normal, format.smallest_normal * format.epsilon}) {
      values.insert(values.end(), {size, -size});
    }
  }
  for (const double value : values) distribution.push_back(single(value, 1.0 / static_cast<double>(values.size())));
}

Distribution distribution_of(const Family& family, DType dtype) {
  Distribution distribution;
  if (is_whole(dtype)) {
    distribution = {whole_numbers(integers_of(family, dtype))};
  } else if (family.form == Whole) {
    const auto count = static_cast<int>(family.floats.high - family.floats.low) + 1;
    for (int i = 0; i < count; ++i) distribution.push_back(single(family.floats.low + i, 1));
  } else if (family.form == Uniform) {
    distribution = {{Flat, family.floats.low, family.floats.high}};
  } else {
    distribution = bell(family.floats);
  }
  if (family.form == Special) add_special_values(distribution, dtype);
  return distribution;
}

// The part of `natural` inside `bounds`. Where that is little or nothing, a stretch of `bounds` that is near it.
Interval nearest_part(const Interval& natural, const Interval& bounds) {
  const double width = (natural.high - natural.low) / 2;
  const Interval common = intersection(natural, bounds);
  if (common.high - common.low >= width / 2 || natural.contains(bounds)) return common;
  if (bounds.low > natural.low) {
    return {bounds.low, std::min(bounds.high, bounds.low + std::max(width, std::abs(bounds.low) / 2))};
  }
  return -nearest_part(-natural, -bounds);
}

Distribution fitted_integers(const Interval& natural, const Need& need, DType dtype, std::string& text) {
  const Interval bounds = whole_part(need.bounds, dtype);
  Interval range = natural;
  if (!bounds.is_empty() && !bounds.contains(natural)) {
    range = whole_part(nearest_part(natural, bounds), dtype);
    // Integers with a low ceiling are masks or counts.
    if (range.high > 0 && range.high < natural.high) range.low = std::max(range.low, 0.0);
    text += fmt::format(", from {} to {}", range.low, range.high);
  }
  if (!need.nonzero || !range.contains(0) || range.is_point()) return {whole_numbers(range)};
  text += ", not zero";
  Distribution sides;
  if (range.low < 0) sides.push_back(whole_numbers({range.low, -1}, 0.5));
  if (range.high > 0) sides.push_back(whole_numbers({1, range.high}, 0.5));
  return sides;
}

Distribution fitted_floats(const Family& family, const Need& need, DType dtype, std::string& text) {
  const Interval bounds = intersection(need.bounds, limits_of(dtype));
  const bool fits = bounds.is_empty() || bounds.contains(family.floats);
  if (fits && !(need.nonzero && family.floats.contains(0))) return distribution_of(family, dtype);

  const Interval range = fits ? family.floats : nearest_part(family.floats, bounds);
  // A bell that is cut short would rarely come near the bounds.
  const bool keeps_tail = family.form == Normal && range.magnitude() >= family.floats.magnitude();
  const Piece::Form form = keeps_tail ? HalfBell : Flat;
  const double gap = kGap * (range.high - range.low);
  if (range.low >= 0 || range.high <= 0) {
    const double sign = range.low >= 0 ? 1 : -1;
    const Piece piece{form, sign * (range.least_magnitude() + gap), sign * range.magnitude()};
    text +=
        keeps_tail && range.low >= 0 && range.low < gap
            ? ", positive"
            : fmt::format(", from {:.3g} to {:.3g}", std::min(piece.from, piece.to), std::max(piece.from, piece.to));
    return {piece};
  }
  if (!fits) text += fmt::format(", from {:.3g} to {:.3g}", range.low, range.high);
  if (need.nonzero) text += ", away from zero";
  Distribution sides;
  for (const double end : {range.low, range.high}) {
    const bool is_whole_side = family.form == Normal && family.floats.magnitude() == std::abs(end);
    sides.push_back({is_whole_side ? HalfBell : Flat, need.nonzero ? kGap * end : 0, end, 0.5});
  }
  return sides;
}

// The piece that a landmark asks for, unless the need forbids it or the distribution has such values anyway.
std::optional<Piece> piece_at(const Landmark& landmark, const Need& need, const Recipe& recipe,
                              const msconv::TensorType& type) {
  const Interval allowed = intersection(need.bounds, limits_of(type.dtype));
  const double size = std::abs(landmark.at);
  if (!allowed.contains(landmark.at) || (!is_whole(type.dtype) && size > kFarthestThreshold)) return std::nullopt;
  if (landmark.is_exact) {
    const bool is_tiny = msconv::element_count(type.shape).size() < kLeastSizeForTies;
    if (is_tiny || (size == 0 && !recipe.sparsity.is_dense()) || (need.nonzero && size < kGap)) return std::nullopt;
    return single(landmark.at, landmark.share);
  }
  if (size <= recipe.range.magnitude() / 2) return std::nullopt;
  const Interval around = intersection({landmark.at - size / 2, landmark.at + size / 2}, allowed);
  return Piece{Flat, around.low, around.high, landmark.share};
}

Interval range_of(const Distribution& distribution, DType dtype) {
  Interval range;
  for (const Piece& piece : distribution) {
    Interval part{std::min(piece.from, piece.to), std::max(piece.from, piece.to)};
    if (is_whole(dtype)) part = {std::floor(part.low), std::max(std::floor(part.low), std::ceil(part.high) - 1)};
    range = &piece == &distribution.front() ? part : hull(range, part);
  }
  return range;
}

// Adds the landmarks, each with its share of the elements. Returns whether there were any.
bool add_landmarks(Recipe& recipe, const Need& need, const msconv::TensorType& type) {
  recipe.range = range_of(recipe.distribution, type.dtype);
  Distribution pieces;
  double share = 0;
  for (const Landmark& landmark : need.landmarks) {
    if (const auto piece = piece_at(landmark, need, recipe, type)) {
      pieces.push_back(*piece);
      share += landmark.share;
    }
  }
  // Several landmarks together leave the ordinary values at least a quarter.
  const double rest = pieces.size() > 1 ? std::max(1 - share, 0.25) : 1 - share;
  for (Piece& piece : recipe.distribution) piece.weight *= rest;
  recipe.distribution.insert(recipe.distribution.end(), pieces.begin(), pieces.end());
  recipe.range = range_of(recipe.distribution, type.dtype);
  return !pieces.empty();
}

// The recipe for an input that is legal only with certain values.
std::optional<Recipe> required_recipe(const msconv::TensorType& type, const Need& need) {
  if (need.generator) {
    return Recipe{.generator = need.generator, .range = need.bounds, .text = std::string(need.label)};
  }
  const Interval range = whole_part(need.bounds, type.dtype);
  if (!need.is_index || range.is_empty()) return std::nullopt;
  Recipe recipe{.distribution = {is_whole(type.dtype) ? whole_numbers(range) : Piece{Flat, range.low, range.high}},
                .text = fmt::format("indices from {} to {}", range.low, range.high)};
  add_landmarks(recipe, need, type);
  return recipe;
}

// The least value of a float type that is not below `bound`.
double first_from(double bound, const msconv::FloatFormat& format) {
  if (bound <= -format.largest) return -format.largest;
  const int exponent = std::ilogb(std::max(std::abs(bound), format.smallest_normal));
  const double spacing = std::ldexp(format.epsilon, exponent);
  return std::ceil(bound / spacing) * spacing;
}

}  // namespace

std::span<const Family> families() { return kFamilies; }

const Family& family_named(std::string_view name) {
  const auto same_letter = [](char given, char known) { return given == known || given == known - 'a' + 'A'; };
  std::string names;
  for (const Family& family : kFamilies) {
    if (std::equal(name.begin(), name.end(), family.name.begin(), family.name.end(), same_letter)) return family;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", family.name);
  }
  throw msconv::Error(fmt::format("there is no family of inputs named '{}'; the families are {}", name, names));
}

msconv::Tensor Recipe::make(const msconv::TensorType& type, const Stream& stream) const {
  const msconv::Sizes shape = msconv::sizes_of(type.shape);
  return generator ? generator(type.dtype, shape, stream) : draw(type.dtype, shape, distribution, stream, sparsity);
}

void note_sparsity(Recipe& recipe) {
  if (recipe.sparsity.is_dense()) return;
  recipe.range = hull(recipe.range, Interval::point(0));
  recipe.text += fmt::format(", 1 in {} not zero", recipe.sparsity.period);
}

Recipe plain_recipe(const Family& family, const msconv::TensorType& type, const Need& need, const Sparsity& sparsity) {
  if (auto required = required_recipe(type, need)) return *std::move(required);
  Recipe recipe{distribution_of(family, type.dtype), sparsity};
  recipe.text = family.name;
  note_sparsity(recipe);
  return recipe;
}

Recipe fitted_recipe(const Family& family, const msconv::TensorType& type, const Need& need, const Sparsity& sparsity) {
  if (auto required = required_recipe(type, need)) return *std::move(required);
  Family base = family;
  if (!sparsity.is_dense() && family.floats.low < 0) {
    // With a mean of half a deviation, the few terms that are left cannot cancel by chance.
    base.floats = family.floats + Interval::point(family.floats.high / kBellWidth / 2);
    base.integers.low = 1;
    base.is_sparse = true;
  }
  Recipe recipe{.sparsity = sparsity, .text = std::string(family.name)};
  recipe.distribution = is_whole(type.dtype)
                            ? fitted_integers(integers_of(base, type.dtype), need, type.dtype, recipe.text)
                            : fitted_floats(base, need, type.dtype, recipe.text);
  if (add_landmarks(recipe, need, type)) recipe.text += ", some at thresholds";
  note_sparsity(recipe);
  return recipe;
}

Recipe ranged_recipe(const Interval& range, const msconv::Value& input) {
  const DType dtype = input.type.dtype;
  const std::string text = fmt::format("from {} to {}", range.low, range.high);
  if (range.is_empty() || !std::isfinite(range.magnitude())) {
    throw msconv::Error(
        fmt::format("the range of input '{}' is {}; it needs two finite ends, the lower one first", input.name, text));
  }
  Interval held = whole_part(range, dtype);
  if (!is_whole(dtype)) {
    const msconv::FloatFormat format = msconv::float_format(dtype);
    // A single number means the nearest value, as it does for a constant.
    const Interval inside = range.is_point()
                                ? Interval::point(msconv::round_to(format, range.low))
                                : Interval{first_from(range.low, format), -first_from(-range.high, format)};
    held = intersection(inside, limits_of(dtype));
  }
  if (held.is_empty()) {
    throw msconv::Error(
        fmt::format("input '{}' is {}, which has no value {}", input.name, msconv::name_of(dtype), text));
  }
  return {.distribution = {is_whole(dtype) ? whole_numbers(held) : Piece{Flat, held.low, held.high}},
          .range = held,
          .text = "uniform " + text};
}

}  // namespace msverify
