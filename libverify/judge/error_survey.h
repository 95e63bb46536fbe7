// How large the errors of a wrong result are, where they lie, and what they have in common.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "libref/exec/execute.h"
#include "libverify/judge/judge.h"

namespace msverify {

// Level L holds the ratios of error to radius over 2^(L-7) and up to 2^(L-6). The first and the last are open-ended.
inline constexpr int kErrorLevels = 32;
inline constexpr int kLastRightLevel = 6;

// Each holds for every element, and is most unlikely to come of errors in random places.
struct ErrorPattern {
  std::string kind;  // "tail", "channel", "border", "factor" or "layout".
  std::string text;
  msconv::Sizes axes;  // That a tail, a channel or a border lies along.
  std::optional<double> factor;
};

// Counts the wrong elements along one axis or two, over all the others.
struct ErrorMap {
  msconv::Sizes axes;
  msconv::Sizes cell;  // For each axis, the indices that share a count.
  std::vector<int64_t> outside;
};

struct ErrorSurvey {
  msconv::Sizes shape;  // A complex tensor has one more axis.
  std::array<int64_t, kErrorLevels> histogram{};
  std::vector<ErrorMap> maps;
  std::optional<ErrorPattern> pattern;
};

// Hands the reference's tiles to the sink, anew on each call.
using Replay = std::function<void(msref::Sink&)>;

// Replays once, and again to confirm a factor or a layout. Takes a byte for each element; null if there is no room.
std::shared_ptr<const ErrorSurvey> survey_errors(const msref::Expr& expected, const Replay& replay,
                                                 const msconv::Tensor& actual, const msref::Numerics& numerics,
                                                 const ClassicTolerance& classic);

}  // namespace msverify
