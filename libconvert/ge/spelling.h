// Telling a mistyped name from an unknown one.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "libconvert/ge/definition.h"
#include "libconvert/support/text.h"

namespace msconv::ge {

// Whether two names differ at most in letter case and by one letter added, lost, changed or swapped.
bool is_near(std::string_view typed, std::string_view known);

// "; did you mean MaxPool?", or nothing.
std::string suggestion(std::string_view typed, std::span<const Definition> known);

}  // namespace msconv::ge
