// Why one node suffers from a narrow type.
#pragma once

#include "libverify/precision/forecast.h"
#include "libverify/precision/narrowed_node.h"

namespace msverify::precision {

struct Narrowing {
  msconv::DType type;
  double tolerance;
  bool saturates;
  bool flushes_subnormals;
};

// Fills in all but the node's name. `exact` are its results on `inputs`.
NodeForecast examine_node(const NarrowedNode& node, const Tensors& inputs, const Tensors& exact,
                          const Narrowing& narrowing);

}  // namespace msverify::precision
