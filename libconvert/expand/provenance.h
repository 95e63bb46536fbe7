#pragma once

#include <optional>
#include <string_view>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/profiles/profile.h"

namespace msconv {

// Says that the release's expansion of the operator is inferred, or is borrowed from another release. Nothing if it was
// seen in that release, or if MindSpore has no expander for the operator at all.
std::optional<Diagnostic> note_on_expansion(std::string_view op, const Profile& release);

}  // namespace msconv
