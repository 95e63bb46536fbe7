// What a survey gathers, and the searches for a pattern in it.
#pragma once

#include <algorithm>
#include <span>

#include "libverify/judge/comparison.h"
#include "libverify/judge/error_survey.h"

namespace msverify {

constexpr bool is_wrong_level(uint8_t level) { return level > kLastRightLevel; }

struct WrongElements {
  msconv::Sizes shape;
  std::span<const uint8_t> levels;  // Of all elements.
  int64_t count = 0;

  // Rows run along the last axis that is longer than 1.
  size_t row_axis() const;

  // For each row with a wrong element, in order. `at` has the coordinates of its start.
  void for_each_row(const std::function<void(const msconv::Sizes& at, std::span<const uint8_t> row)>& take) const;
};

struct WrongValues {
  msconv::Tensor actual;  // As parts.
  const Comparison& comparison;
  const Replay& replay;
  int64_t count = 0;
  int worst_level = 0;
  int64_t stride = 1;
  std::vector<msref::Ball> sample;  // The reference at every multiple of the stride.
};

std::optional<ErrorPattern> find_place_pattern(const WrongElements& wrong);
std::optional<ErrorPattern> find_factor(const WrongValues& wrong);
std::optional<ErrorPattern> find_layout(const WrongValues& wrong);

}  // namespace msverify
