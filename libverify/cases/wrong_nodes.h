// A kernel's nodes, each judged on the runner's own inputs to it. The runner shows those by running the kernel again
// with every node's results as outputs.
#pragma once

#include "libverify/cases/case.h"

namespace msverify {

// It is no model, and has several nodes that compute.
bool has_inner_values(const PreparedCase& prepared);

// For a kernel that failed. The nodes that are wrong become the report's culprits. The report stays as it is if the
// runner cannot run that other kernel, or gets it right.
void name_wrong_nodes(const PreparedCase& prepared, const Runner& runner, CaseReport& report);

// For a kernel that did not fail. A node that looks wrong is run alone, where no fusion can excuse it, and the case
// fails if it does. Throws Error if the runner cannot run one of these kernels.
void judge_each_node(const PreparedCase& prepared, const Runner& runner, CaseReport& report);

// The same for a kernel that passed, where nobody asked. Exp and its like are left to the final results, since
// libraries miss their limits by a little, and that alone should not overturn a pass. Only a fail changes the report.
void judge_inner_arithmetic(const PreparedCase& prepared, const Runner& runner, CaseReport& report);

}  // namespace msverify
