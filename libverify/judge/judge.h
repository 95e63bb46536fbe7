#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libref/numerics.h"

namespace msverify {

enum class Verdict { Pass, Fail, Undecided, Error };

// A result is undecided when more than this share of its elements is blind.
inline constexpr double kMaxBlindShare = 0.01;

struct NodeRef {
  std::string name;  // As the file spells it.
  std::string op;
};

// What the reference alone says of a result: how much a comparison with it could see.
struct Sharpness {
  int64_t elements = 0;    // The parts of a complex number count apart.
  int64_t blind = 0;       // Radius over a tenth of both the element's magnitude and the tensor's root mean square.
  int64_t not_finite = 0;  // NaN or infinite, or perhaps overflowing.
  int64_t zeros = 0;
  double median_radius = 0;
  double median_relative_radius = 0;  // Over non-zero elements. A relative fault of twice this shows in half of them.

  double blind_share() const { return elements == 0 ? 0 : static_cast<double>(blind) / static_cast<double>(elements); }
};

// The usual figures, against the midpoint rounded to the result's type, over the elements where both sides are finite.
struct Metrics {
  double cosine = 1;
  double max_abs_error = 0;
  double max_rel_error = 0;
  double max_ulps = 0;
  double mean_ulps = 0;
  double one_thousandth_ratio = 1;    // The share of elements with a relative error under 0.001.
  double five_thousandths_ratio = 1;  // Under 0.005.
  double mere = 0;
  double mare = 0;
  double smallest_rtol = 0;  // That would pass, with the given atol or none. Infinite if none would.
  double smallest_atol = 0;  // That would pass, with the given rtol or none.
};

struct WorstElement {
  msconv::Sizes position;  // A complex tensor has one more coordinate: 0 real, 1 imaginary.
  double actual = 0;
  double expected = 0;
  double radius = 0;        // Under a classic verdict, the tolerance.
  std::string actual_text;  // Integers keep all their digits here.
  std::string expected_text;
};

struct ErrorSurvey;  // See error_survey.h.

struct ResultJudgement {
  size_t index = 0;  // As in out0.npy.
  std::string name;
  msconv::TensorType type;
  NodeRef producer;
  Verdict verdict = Verdict::Pass;
  std::string problem;  // Why it could not be compared: missing, or of another shape or type. The verdict is Error.

  double worst_ratio = 0;  // Error over radius; infinite for a wrong exact value or a misplaced NaN or infinity.
  std::optional<WorstElement> worst;
  int64_t outside = 0;
  Sharpness sharpness;
  Metrics metrics;
  std::optional<NodeRef> undecided_by;  // The node at which the radius grew too wide.
  std::string undecided_cause;
  std::shared_ptr<const ErrorSurvey> survey;  // Of a fail, once survey_failures() has seen it.
};

// Something that the reference saw in the graph on these inputs, such as the first node that may overflow.
struct Finding {
  NodeRef node;
  std::string message;
};

struct Judgement {
  Verdict verdict = Verdict::Pass;       // The first of Error, Fail, Undecided and Pass among the results.
  std::vector<ResultJudgement> results;  // Fake outputs are left out.
  std::vector<Finding> findings;
};

Verdict worst_verdict(const std::vector<ResultJudgement>& results);  // Error if there are none.

// Given either, an element passes if |actual - expected| <= atol + rtol * |expected|, and none is blind.
struct ClassicTolerance {
  std::optional<double> rtol;
  std::optional<double> atol;
};

// Holds `actual`, which has an entry for each of msconv::results_of(graph), against the reference. A result must have
// the declared type and shape; [] and [1] are the same.
Judgement judge(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                std::span<const std::optional<msconv::Tensor>> actual, const msref::Numerics& numerics,
                const ClassicTolerance& classic = {});

// For each result that is not fake, how sharp a verdict on these inputs would be.
std::vector<Sharpness> assess(const msconv::Graph& graph, std::span<const msconv::Tensor> inputs,
                              const msref::Numerics& numerics);

}  // namespace msverify
