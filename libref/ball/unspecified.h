#pragma once

namespace msref {

// The radius of an integer that its operator leaves open, such as filler between blocks. Any value is right there, so
// unlike an infinite radius it leaves nothing undecided.
inline constexpr double kUnspecifiedRadius = 0x1p80;

}  // namespace msref
