#include "libverify/dumps/tensor_diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "libconvert/tensor/narrow_float.h"
#include "libverify/dumps/records.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Sizes;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The share of the largest magnitude that is rounding. Long sums in 16-bit types are kept in float32, so they need
// fewer epsilons.
double rounding_of(std::optional<DType> type) {
  const DType part = msconv::part_type(type.value_or(DType::Float32));
  return is_float(part) ? msconv::float_format(part).epsilon * (size_of(part) == 2 ? 4 : 256) : 0;
}

double rounding_of(const DumpTensor& a, const DumpTensor& b) {
  return std::max(rounding_of(a.dtype), rounding_of(b.dtype));
}

void differ_wholly(TensorDiff& diff, Evidence evidence, std::string remark) {
  diff.likeness = Likeness::Different;
  diff.evidence = evidence;
  diff.absolute = diff.relative = kInfinity;
  diff.remark = std::move(remark);
  if (diff.contents.empty()) diff.contents = diff.remark;
}

void set_size(TensorDiff& diff, double absolute, double scale) {
  diff.absolute = absolute;
  diff.scale = scale;
  diff.relative = absolute == 0 ? 0 : scale == 0 ? kInfinity : absolute / scale;
  if (absolute > 0)
    diff.remark = fmt::format("differs by up to {:.3g}, where the largest value is {:.3g}", absolute, scale);
}

bool have_one_shape(Sizes a, Sizes b, bool by_count) {
  if (by_count) return msconv::element_count(a) == msconv::element_count(b);
  std::erase(a, 1);
  std::erase(b, 1);
  return a == b;
}

std::string figures_text(const DumpStatistics& s) {
  return fmt::format("{} {} {} {} {};", s.max.value_or(0), s.min.value_or(0), s.mean.value_or(0), s.norm.value_or(0),
                     s.crc32.value_or(0));
}

void compare_elements(const DumpTensor& a, const DumpTensor& b, const DumpDiffOptions& options, TensorDiff& diff) {
  const PairMetrics& m = diff.metrics.emplace(measure_pair({a.load(), a.is_mapped}, {b.load(), b.is_mapped},
                                                           options.rtol.value_or(0), options.atol.value_or(0)));
  diff.evidence = Evidence::Elements;
  diff.contents = fmt::format("{} {} {} {} {} {}", m.count, m.actual.sum, m.expected.sum, m.products, m.error_squares,
                              m.unlike_non_finite);
  if (m.unlike_non_finite > 0) {
    return differ_wholly(diff, Evidence::Elements,
                         fmt::format("is NaN or infinite at {} of {} elements where the other is not the same",
                                     m.unlike_non_finite, m.count));
  }
  if (m.max_absolute > 0 && !a.dtype) {
    diff.metrics.reset();
    return differ_wholly(diff, Evidence::Elements, "has other bytes; --dtype would say by how much");
  }
  // float64 hides the last bits of a large integer.
  set_size(diff, m.has_unlike_bits ? std::max(m.max_absolute, 1.0) : m.max_absolute, m.expected.largest);
  bool is_within = false;
  if (options.rtol || options.atol) {
    is_within =
        m.outside_tolerance == 0 && diff.absolute <= options.atol.value_or(0) + options.rtol.value_or(0) * diff.scale;
  } else {
    // A mask of -1e9 among the elements must not excuse all the others.
    const double rounding = rounding_of(a, b);
    const bool is_widely_off = rounding < 0.001 && m.over_one_thousandth > m.count / 4 && m.count >= 16;
    is_within = diff.relative <= rounding && !is_widely_off;
  }
  diff.likeness = diff.absolute == 0 ? Likeness::Equal : is_within ? Likeness::Rounding : Likeness::Different;
}

// What was recorded, or else what the elements give of all that the other side has.
DumpStatistics statistics_for(const DumpTensor& tensor, const DumpStatistics& other) {
  DumpStatistics figures = tensor.statistics;
  if (!tensor.has_elements()) return figures;
  const msconv::Tensor elements = tensor.load();
  if (!figures.max && elements.size() > 0 && !is_complex(elements.dtype())) {
    figures = statistics_of(summarise({elements, tensor.is_mapped}), elements.size());
  }
  if (other.crc32) figures.crc32 = msprobe_checksum(elements);
  return figures;
}

// How far some element must be off, at least; empty if the two have no figure in common.
std::optional<double> least_difference(const DumpStatistics& a, const DumpStatistics& b, double count) {
  std::optional<double> least;
  const auto add = [&](std::optional<double> x, std::optional<double> y, double divisor, bool may_overflow) {
    if (!x || !y || (may_overflow && a.max && b.max && !(std::isfinite(*x) && std::isfinite(*y)))) return;
    const bool is_same = *x == *y || (std::isnan(*x) && std::isnan(*y));
    const double gap = is_same ? 0 : std::abs(*x - *y) / divisor;
    least = std::max(least.value_or(0), std::isnan(gap) ? kInfinity : gap);
  };
  const bool counts_nans = a.nan_count && b.nan_count;
  if ((counts_nans && a.nan_count != b.nan_count) ||
      (a.infinity_count && b.infinity_count && a.infinity_count != b.infinity_count)) {
    return kInfinity;
  }
  add(a.max, b.max, 1, false);
  add(a.min, b.min, 1, false);
  add(a.mean, b.mean, 1, true);
  add(a.norm, b.norm, std::sqrt(count), true);
  return least;
}

void compare_statistics(const DumpTensor& a, const DumpTensor& b, const DumpDiffOptions& options, TensorDiff& diff) {
  const DumpStatistics x = statistics_for(a, b.statistics);
  const DumpStatistics y = statistics_for(b, a.statistics);
  const auto count = static_cast<double>(b.shape ? msconv::element_count(*b.shape) : 1);
  diff.contents = figures_text(x) + figures_text(y);
  const bool has_checksums = x.crc32 && y.crc32 && a.dtype == b.dtype;
  if ((has_checksums && x.crc32 == y.crc32) || (count == 0 && a.shape)) {
    diff.likeness = Likeness::Equal;
    diff.evidence = has_checksums ? Evidence::Checksum : Evidence::Statistics;
    return;
  }
  const std::optional<double> least = least_difference(x, y, count);
  if (!least) {
    if (has_checksums) return differ_wholly(diff, Evidence::Checksum, "has another checksum; by how much is not known");
    diff.remark = "the two have no elements, statistics or checksum in common";
    return;
  }
  if (std::isinf(*least)) return differ_wholly(diff, Evidence::Statistics, "has other NaN or infinite elements");

  const auto finite_size = [](std::optional<double> figure) {
    return figure && std::isfinite(*figure) ? std::abs(*figure) : 0;
  };
  const double scale =
      std::max({finite_size(y.max), finite_size(y.min), finite_size(y.mean), finite_size(y.norm) / std::sqrt(count)});
  set_size(diff, *least, scale);
  diff.evidence = Evidence::Statistics;
  if (*least > 0)
    diff.remark = fmt::format("has statistics that differ by {:.3g}, where the largest value is {:.3g}", *least, scale);
  // Even the figures of integers are summed in float32.
  const double slack = (x.rounding + y.rounding) * scale;
  const double allowed = options.rtol || options.atol
                             ? options.atol.value_or(0) + options.rtol.value_or(0) * scale
                             : std::max(rounding_of(a, b), rounding_of(DType::Float32)) * scale;
  diff.likeness = *least > allowed + slack ? Likeness::Different : *least > 0 ? Likeness::Rounding : Likeness::Equal;
  if (!has_checksums) return;
  // Some bits differ, and they are not rounding if none is allowed.
  if (diff.likeness != Likeness::Different && (allowed == 0 || rounding_of(a, b) == 0)) {
    return differ_wholly(diff, Evidence::Checksum, "has another checksum");
  }
  if (diff.likeness == Likeness::Equal) diff.likeness = Likeness::Rounding;
}

void compare_typed(const DumpTensor& a, const DumpTensor& b, bool by_count, const DumpDiffOptions& options,
                   TensorDiff& diff) {
  for (const DumpTensor* tensor : {&a, &b}) {
    if (!tensor->problem.empty() && !tensor->is_unsupported) diff.remark = tensor->problem;
  }
  if (!diff.remark.empty()) return;
  if (a.setting && b.setting) {
    diff.evidence = Evidence::Value;
    diff.likeness = Likeness::Equal;
    if (*a.setting == *b.setting || (figure_of(*a.setting) && figure_of(*a.setting) == figure_of(*b.setting))) return;
    return differ_wholly(diff, Evidence::Value,
                         fmt::format("is {}, against {}", excerpt(*a.setting), excerpt(*b.setting)));
  }
  const Evidence evidence = a.has_elements() && b.has_elements() ? Evidence::Elements : Evidence::Statistics;
  if (a.shape && b.shape && !have_one_shape(*a.shape, *b.shape, by_count)) {
    diff.remark = fmt::format("has the shape {}, against {}", msconv::to_string(*a.shape), msconv::to_string(*b.shape));
    if (!a.may_be_padded && !b.may_be_padded && a.problem.empty() && b.problem.empty())
      return differ_wholly(diff, evidence, diff.remark);
    diff.remark += ", but one may be padded";
  } else if (a.dtype && b.dtype && is_complex(*a.dtype) != is_complex(*b.dtype)) {
    differ_wholly(diff, evidence, fmt::format("is {}, against {}", name_of(*a.dtype), name_of(*b.dtype)));
  } else if (evidence == Evidence::Statistics) {
    compare_statistics(a, b, options, diff);
  } else if (!a.dtype && a.load().size() != b.load().size()) {
    differ_wholly(diff, evidence, fmt::format("has {} bytes, against {}", a.load().size(), b.load().size()));
  } else {
    compare_elements(a, b, options, diff);
  }
}

}  // namespace

TensorDiff diff_tensors(const DumpTensor& a, const DumpTensor& b, bool shapes_may_be_stale,
                        const DumpDiffOptions& options) {
  TensorDiff diff{.a = &a, .b = &b};
  const auto typed = [&](DumpTensor tensor, const DumpTensor& other) {
    if (!tensor.is_raw || !tensor.has_elements()) return tensor;
    attach_raw(tensor, tensor.file, options.raw_dtype ? options.raw_dtype : other.dtype);
    if (!tensor.problem.empty()) throw msconv::Error(tensor.problem);
    return tensor;
  };
  try {
    compare_typed(typed(a, b), typed(b, a), shapes_may_be_stale || a.is_raw || b.is_raw, options, diff);
  } catch (const msconv::Error& error) {
    diff = {.a = &a, .b = &b, .remark = error.what(), .load_failed = true};
  }
  return diff;
}

}  // namespace msverify
