#pragma once

#include <string>
#include <vector>

#include "libconvert/support/json.h"

namespace app {

// The case that `msverify compare` reports for these arguments. It runs as a program of its own, the one beside ours,
// so that no command of msconv has to load the numerical libraries. Throws Error if it gives no report.
msconv::Json compare_with_msverify(std::vector<std::string> arguments);

// What such a case compared and found, in a few lines.
std::string describe_case(const msconv::Json& checked);

}  // namespace app
