// Where a release or a chip refuses a pooling call, or is known to depart from its documented meaning.
#pragma once

#include <initializer_list>
#include <string_view>

#include "libconvert/ops/layers/layer.h"

namespace msconv::pooling {

using layers::release_has;

bool on_ascend(const Call& call);

bool chip_has(const Call& call, std::string_view trait);

// `what` is an operator or an option, and `instead` says what the chip takes.
void refuse_on_chip(Call& call, std::string_view what, std::string_view instead);

void expect_ascend(Call& call);
void expect_ascend_types(Call& call, std::initializer_list<DType> allowed);
bool asks_for_nhwc(const Call& call);
void expect_channels_first_or_gpu(Call& call);

// For an operator whose manual lists only these processes. The list is often behind the kernels, so this only warns.
void warn_unless_documented_for(Call& call, std::initializer_list<std::string_view> processes);

// The manual rules out the Atlas A2 for the average and LP layers. `is_certain` is false where the layer's own code
// suggests that the call runs there.
void expect_average_layer_on_chip(Call& call, bool is_certain);

// The ways in which MindSpore's CPU kernels differ from a true maximum.
struct MaxFaults {
  bool skips_nan = false;
  bool starts_at_lowest = false;
  bool starts_integers_at_zero = false;
};

// Warns if the given data shows a fault. Without data, a note says which data would.
void warn_of(Call& call, const MaxFaults& faults);

enum class Dispute { ArgmaxOrigin, SameAverage, SameLength, OnlyDocumented, NotRefused, Refused };

// `behaviour` follows the release's name.
void warn_of(Call& call, Dispute dispute, std::string_view behaviour);

}  // namespace msconv::pooling
