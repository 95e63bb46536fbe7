// Where two runs on the same inputs differ.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "libverify/judge/judge.h"

namespace msverify {

// Whose result the reference sides with.
enum class Side {
  First,
  Second,
  Both,  // Rounding explains the difference.
  Each,  // Each follows the rules of its own release, and those differ.
  Neither,
  Undecided,  // The radius is too wide to tell.
};

struct ResultDifference {
  size_t index = 0;  // As in out0.npy.
  std::string name;
  int64_t elements = 0;    // The parts of a complex number count apart.
  int64_t differing = 0;   // All NaNs are one value, and so are both zeros.
  msconv::Sizes position;  // Of the largest difference; empty where the types or shapes differ.
  std::string first_text;  // The element there, or else the type and shape.
  std::string second_text;
  Side side = Side::Undecided;
};

// Of the results in `judgement`, those that differ, with the side left undecided.
std::vector<ResultDifference> differences_between(std::span<const msconv::Tensor> first,
                                                  std::span<const msconv::Tensor> second, const Judgement& judgement);

}  // namespace msverify
