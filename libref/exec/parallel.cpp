#include "libref/exec/parallel.h"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

namespace msref {

void for_ranges(int64_t count, const std::function<void(int64_t, int64_t)>& work) {
  // Small jobs never start the thread pool.
  if (count <= 1) {
    if (count == 1) work(0, 1);
    return;
  }
  // Without isolation, a thread that waits for an inner loop would start more of the outer one, and hold its memory.
  tbb::this_task_arena::isolate([&] {
    tbb::parallel_for(tbb::blocked_range<int64_t>(0, count),
                      [&](const tbb::blocked_range<int64_t>& range) { work(range.begin(), range.end()); });
  });
}

}  // namespace msref
