// Ascend's tiled layouts.
#pragma once

#include <optional>
#include <string_view>

#include "libverify/dumps/dump.h"

namespace msverify {

// Makes a tensor that was stored in `layout` load in plain layout, cropped to `original` if that is known. `axes` names
// the original's axes, as in "NHWC"; if it is empty, the first order that fits is taken. A plain layout changes
// nothing. One that is unknown or does not fit sets the tensor's problem.
void undo_layout(DumpTensor& tensor, std::string_view layout, const std::optional<msconv::Sizes>& original,
                 std::string_view axes);

}  // namespace msverify
