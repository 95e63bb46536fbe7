// Which node of a kernel made its results wrong.
#pragma once

#include "libverify/cases/case.h"

namespace msverify {

// Has the runner run a failed kernel again with every node's results as outputs, and judges each node on the runner's
// own inputs to it. Those that fail become the report's culprits. The report stays as it is for a model, or if the
// runner cannot run that other kernel or gets it right.
void name_wrong_nodes(const PreparedCase& prepared, const Runner& runner, CaseReport& report);

}  // namespace msverify
