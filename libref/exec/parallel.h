#pragma once

#include <cstdint>
#include <functional>

namespace msref {

// Calls `work(first, last)` on ranges that together cover [0, count). Calls may nest.
void for_ranges(int64_t count, const std::function<void(int64_t, int64_t)>& work);

constexpr int64_t divide_up(int64_t count, int64_t each) { return (count + each - 1) / each; }

}  // namespace msref
