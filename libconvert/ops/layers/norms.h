// Faults of MindSpore's CPU kernels, which show in the layers and in the primitives behind them.
#pragma once

#include "libconvert/ops/call.h"

namespace msconv::layers {

void warn_of_coarse_layer_norm(Call& call);
void warn_of_biased_variance(Call& call);

}  // namespace msconv::layers
