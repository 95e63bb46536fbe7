#pragma once

#include <vector>

#include "libverify/cases/case.h"

namespace msverify {

// As judge_runner(), for a runner that shows inner values. Each node is judged in the run that exposes them. The
// results of the untouched run, which are returned, pass only if they are close to that run's.
std::vector<msconv::Tensor> judge_shown_run(const PreparedCase& prepared, const Runner& runner, CaseReport& report);

}  // namespace msverify
