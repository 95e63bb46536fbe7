// How a runner in another process shows the inner values of a model.
#pragma once

#include <vector>

#include "libverify/nodes/judge_nodes.h"

namespace msverify {

// A run with every node's results exposed. That keeps a runtime from fusing nodes, so a second run leaves the model
// untouched. The runner works on each while the caller goes on. Call these once and in order; each throws Error.
class ShownRun {
 public:
  virtual ~ShownRun() = default;

  // Waits for the first run, which began with this object. Its values include the graph's inputs.
  virtual ValueSource& values() = 0;

  virtual void begin_untouched() = 0;
  virtual std::vector<msconv::Tensor> untouched_results() = 0;
};

}  // namespace msverify
