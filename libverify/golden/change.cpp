#include "libverify/golden/change.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "libref/exec/storage.h"
#include "libverify/calibrate/limits.h"
#include "libverify/judge/comparison.h"
#include "libverify/judge/error_survey.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Tensor;
using msref::Ball;
using msref::kInfinity;

bool same_bytes(const Tensor& a, const Tensor& b) {
  return a.byte_size() == b.byte_size() && (a.size() == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
}

// How far two elements are apart, over the width of the ball. Above 1, no ball of that radius holds both.
double gap_between(double a, double b, Ball ball, DType dtype) {
  double distance = std::abs(a - b);
  if (is_integer(dtype)) {
    distance = std::abs(static_cast<double>(msref::integer_of(a, dtype) - msref::integer_of(b, dtype)));
  } else if (a == b || (std::isnan(a) && std::isnan(b))) {
    return 0;
  } else if (std::isnan(distance)) {
    distance = kInfinity;
  } else if (std::isinf(distance) && std::isfinite(ball.mid) && !ball.is_within(msref::overflow_limit(dtype))) {
    const double largest = msconv::float_format(dtype).largest;  // Either may have overflowed.
    distance = std::abs(std::clamp(a, -largest, largest) - std::clamp(b, -largest, largest));
  }
  if (distance == 0 || ball.is_unbounded()) return 0;
  return distance / (2 * ball.radius);
}

struct WidestGap {
  double gap = 0;
  int64_t position = 0;
};

WidestGap widest_gap(const GoldenResult& result, const Tensor& a, const Tensor& b) {
  WidestGap widest;
  msref::TileBuffer buffer_a;
  msref::TileBuffer buffer_b;
  for_each_tile(result, [&](int64_t position, const msref::Tile& tile) {
    const msref::Region region{{position, 1, static_cast<int64_t>(tile.size)}};
    const msref::Tile first = msref::load(a, region, buffer_a);
    const msref::Tile second = msref::load(b, region, buffer_b);
    for (size_t i = 0; i < tile.size; ++i) {
      const double gap = gap_between(first.mid[i], second.mid[i], tile[i], a.dtype());
      if (gap > widest.gap) widest = {gap, position + static_cast<int64_t>(i)};
    }
  });
  return widest;
}

std::string element_text(const Tensor& tensor, int64_t position, DType shown) {
  if (shown == DType::Bool) return tensor.number(position) != 0 ? "true" : "false";
  if (shown == DType::UInt64) return std::to_string(static_cast<uint64_t>(tensor.integer(position)));
  if (is_integer(shown)) return std::to_string(tensor.integer(position));
  return fmt::format("{:.{}g}", tensor.number(position), msconv::float_format(shown).fraction_bits * 3 / 10 + 3);
}

ChangedElement element_at(int64_t position, const GoldenResult& result, const Tensor& a, const Tensor& b) {
  ChangedElement element{a.shape(), element_text(a, position, a.dtype()), element_text(b, position, a.dtype()),
                         element_text(result.reference.midpoint, position, a.dtype()),
                         result.reference.radius.number(position)};
  const msconv::Sizes pitches = msref::pitches_of(a.shape());
  for (size_t axis = 0; axis < pitches.size(); ++axis)
    element.position[axis] = position / pitches[axis] % a.shape()[axis];
  return element;
}

int64_t position_of(const WorstElement& worst, const msconv::Sizes& shape) {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + worst.position[axis];
  return position;
}

msref::Expr stored_expr(const GoldenResult& result) {
  return {.dtype = part_type(result.dtype), .size = result.reference.radius.size()};
}

void replay_stored(const GoldenResult& result, msref::Sink& sink) {
  sink.start(1);
  for_each_tile(result, [&](int64_t position, const msref::Tile& tile) { sink.take(0, position, tile); });
}

ResultChange compare_results(const GoldenCase& before, const GoldenCase& after, size_t number) {
  const GoldenResult& stored = before.results[number];
  const GoldenResult& fresh = after.results[number];
  const Tensor old_values = before.values_of(stored).parts();
  const Tensor new_values = after.values_of(fresh).parts();
  const msref::Numerics numerics = before.numerics();
  const ResultJudgement now = judge_stored(stored, new_values, numerics);
  const ResultJudgement then = stored.from_runner ? judge_stored(stored, old_values, numerics) : ResultJudgement{};
  ResultChange change{.index = stored.index,
                      .name = stored.name,
                      .type = stored.type_text(),
                      .producer = stored.producer,
                      .elements = now.sharpness.elements,
                      .old_outside = then.outside,
                      .new_outside = now.outside,
                      .old_ratio = then.worst_ratio,
                      .new_ratio = now.worst_ratio};
  if (now.outside > 0) {
    const auto replay = [&](msref::Sink& sink) { replay_stored(stored, sink); };
    change.survey = survey_errors(stored_expr(stored), replay, new_values, numerics, {});
  }

  if ((then.outside > 0) != (now.outside > 0)) {
    change.change = Change::Changed;
    change.admitted = now.outside > 0 ? Admitted::Old : Admitted::New;
    const WorstElement& worst = now.outside > 0 ? *now.worst : *then.worst;
    change.worst = element_at(position_of(worst, old_values.shape()), stored, old_values, new_values);
    return change;
  }
  const bool is_identical = same_bytes(old_values, new_values);
  change.change = is_identical ? Change::Identical : Change::Rounding;
  if (now.outside > 0) {
    // Two results that share a fault may still be rounded differently.
    const WidestGap widest = widest_gap(stored, old_values, new_values);
    change.admitted = Admitted::Neither;
    if (widest.gap > 1) change.change = Change::Changed;
    const int64_t position = widest.gap > 1 ? widest.position : position_of(*now.worst, old_values.shape());
    change.worst = element_at(position, stored, old_values, new_values);
  }
  // Where the radius is blind, only a repeat of the very same result shows that nothing changed.
  const bool is_repeat = is_identical && stored.from_runner.has_value() == fresh.from_runner.has_value();
  if (change.change != Change::Changed && !is_repeat && now.sharpness.blind_share() > kMaxBlindShare) {
    change.change = Change::Undecided;
  }
  return change;
}

// The median of today's radii over the stored ones, where that is far from 1.
std::string radius_drift(const GoldenResult& stored, const GoldenResult& fresh) {
  constexpr int64_t kSamples = 1024;
  const int64_t size = stored.reference.radius.size();
  std::vector<double> ratios;
  for (int64_t i = 0; i < size; i += size / kSamples + 1) {
    const double then = stored.reference.radius.number(i);
    const double now = fresh.reference.radius.number(i);
    ratios.push_back(then == now || std::isnan(now / then) ? 1 : now / then);
  }
  std::sort(ratios.begin(), ratios.end());
  const double median = ratios.empty() ? 1 : ratios[ratios.size() / 2];
  if (median > 0.5 && median < 2) return "";
  return fmt::format("radius of {}: {:.3g} times the stored one", stored.name, median);
}

std::vector<std::string> differing_settings(const GoldenCase& before, const GoldenCase& after) {
  std::vector<std::string> settings;
  const auto note = [&](std::string_view what, const std::string& then, const std::string& now) {
    if (then == now) return;
    settings.push_back(fmt::format("{}: {} -> {}", what, then.empty() ? "none" : then, now.empty() ? "none" : now));
  };
  const auto same_part = [](const GoldenPart& a, const GoldenPart& b) { return a.checksum == b.checksum; };
  if (!std::equal(before.parts.begin(), before.parts.end(), after.parts.begin(), after.parts.end(), same_part)) {
    settings.emplace_back("graph: its bytes differ");
  }
  note("release", before.load.ms_version, after.load.ms_version);
  note("chip", before.judged_chip, after.judged_chip);
  note("accuracy", before.accuracy_name, after.accuracy_name);
  if (before.accuracy_name == after.accuracy_name &&
      profile_text(before.numerics().accuracy) != profile_text(after.numerics().accuracy)) {
    settings.emplace_back("accuracy: its limits differ");
  }
  note("shapes", shapes_text(before.load), shapes_text(after.load));
  note("dims", dims_text(before.load), dims_text(after.load));
  note("seed", std::to_string(before.generation.seed), std::to_string(after.generation.seed));
  note("family", before.generation.family, after.generation.family);
  note("ranges", ranges_text(before.generation), ranges_text(after.generation));
  return settings;
}

// Empty if the two answer the same question.
std::string why_incomparable(const GoldenCase& before, const GoldenCase& after) {
  if (before.inputs.size() != after.inputs.size()) {
    return fmt::format("the number of inputs was {}, and is {}", before.inputs.size(), after.inputs.size());
  }
  if (before.results.size() != after.results.size()) {
    return fmt::format("the number of results was {}, and is {}", before.results.size(), after.results.size());
  }
  const auto retyped = [](std::string_view role, const GoldenTensor& then, const GoldenTensor& now) {
    return fmt::format("{} '{}' was {}, and is {}", role, then.name, then.type_text(), now.type_text());
  };
  for (size_t i = 0; i < before.inputs.size(); ++i) {
    const GoldenInput& then = before.inputs[i];
    if (then.type_text() != after.inputs[i].type_text()) return retyped("input", then, after.inputs[i]);
    if (then.checksum != after.inputs[i].checksum) return fmt::format("input '{}' has other values", then.name);
  }
  for (size_t i = 0; i < before.results.size(); ++i) {
    const GoldenResult& then = before.results[i];
    if (then.type_text() != after.results[i].type_text()) return retyped("result", then, after.results[i]);
  }
  return "";
}

}  // namespace

bool CaseChange::is_wrong_in_both() const {
  return std::any_of(results.begin(), results.end(),
                     [](const ResultChange& result) { return result.admitted == Admitted::Neither; });
}

ResultJudgement judge_stored(const GoldenResult& result, const Tensor& actual, const msref::Numerics& numerics) {
  const msref::Expr expected = stored_expr(result);
  Comparison comparison(expected, actual, numerics, {});
  replay_stored(result, comparison);
  ResultJudgement judgement;
  comparison.conclude(judgement);
  return judgement;
}

CaseChange compare_recordings(const GoldenCase& before, const GoldenCase& after) {
  CaseChange change{.name = before.name,
                    .old_source = before.source(),
                    .new_source = after.source(),
                    .settings = differing_settings(before, after),
                    .cause = why_incomparable(before, after)};
  if (!change.cause.empty()) {
    change.change = Change::Changed;
    return change;
  }
  for (size_t i = 0; i < before.results.size(); ++i) {
    change.results.push_back(compare_results(before, after, i));
    change.change = std::max(change.change, change.results.back().change);
    const std::string drift = radius_drift(before.results[i], after.results[i]);
    if (!drift.empty()) change.settings.push_back(drift);
  }
  return change;
}

}  // namespace msverify
