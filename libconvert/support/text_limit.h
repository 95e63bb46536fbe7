#pragma once

#include <cstddef>

namespace msconv {

inline constexpr size_t kMaxTextBytes = size_t{256} << 20;  // For read_file().
inline constexpr size_t kMaxJsonValues = 8'000'000;         // A value takes far more memory than its text.

}  // namespace msconv
