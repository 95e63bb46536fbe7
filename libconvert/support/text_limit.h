#pragma once

#include <cstddef>

namespace msconv {

inline constexpr size_t kMaxTextBytes = size_t{256} << 20;  // For read_file().

}  // namespace msconv
