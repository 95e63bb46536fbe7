// What a runner is asked after its first results have been judged.
#pragma once

#include "libverify/cases/case.h"

namespace msverify {

// Call it after judge_runner(). Where a long sum could have hidden a fault, it judges further draws of the inputs, and
// `report` becomes that of the first to fail. After a fail it looks for the wrong node. Throws Error if the runner does
// on such a draw. A kernel's nodes are judged one by one if it is undecided or its radius is wide, and always under
// `wants_each_node`.
void follow_up(const PreparedCase& prepared, const Runner& runner, const CaseOptions& options, CaseReport& report,
               bool wants_each_node = false);

}  // namespace msverify
