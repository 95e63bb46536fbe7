// Brings a primitive's settings, however a release encodes them, into the form that operators take.
#pragma once

#include <string_view>

#include "libconvert/ir/attrs.h"
#include "libconvert/profiles/profile.h"

namespace msconv::mindir {

// Enums and types become names, and a window loses its entries for the batch and the channels. Throws RuleError.
void add_setting(Attrs& attrs, std::string_view name, Json value, const Profile& release);

std::string_view setting_named_by(std::string_view attribute);  // "data_format" for "format".

}  // namespace msconv::mindir
