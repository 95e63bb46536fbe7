#pragma once

#include <string_view>

#include "libconvert/ops/builder.h"

namespace msconv {

// A rare primitive written with commoner ones, for a destination that lacks it; null if there is no such form.
Expansion simpler_form(std::string_view primitive);

}  // namespace msconv
