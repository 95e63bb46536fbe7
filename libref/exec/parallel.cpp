#include "libref/exec/parallel.h"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_scheduler_observer.h>
#include <sched.h>

#include <mutex>

namespace msref {
namespace {

// Some kernels start a thread on its parent's CPU and move it only after many milliseconds, by when most of our jobs
// are over. So the workers leave that CPU to the thread that gives them their work.
class WorkerPlacement final : public tbb::task_scheduler_observer {
 public:
  WorkerPlacement() {
    const int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof(others_), &others_) != 0) return;
    CPU_CLR(own, &others_);
    if (CPU_COUNT(&others_) > 0) observe();
  }

  void on_scheduler_entry(bool is_worker) override {
    thread_local bool is_placed = false;
    if (is_worker && !is_placed) sched_setaffinity(0, sizeof(others_), &others_);
    is_placed = true;
  }

 private:
  cpu_set_t others_{};
};

struct InsideWork {
  static inline thread_local int depth = 0;

  InsideWork() { ++depth; }
  InsideWork(const InsideWork&) = delete;
  InsideWork& operator=(const InsideWork&) = delete;
  ~InsideWork() { --depth; }
};

}  // namespace

void for_ranges(int64_t count, const std::function<void(int64_t, int64_t)>& work) {
  // Small jobs never start the thread pool.
  if (count <= 1) {
    if (count == 1) work(0, 1);
    return;
  }
  // Never destroyed, because the workers refer to it until the process ends. Volatile keeps it reachable for leak
  // checks.
  [[maybe_unused]] static WorkerPlacement* volatile placement = new WorkerPlacement;
  static std::once_flag let_workers_move;
  const auto share_out = [&] {
    tbb::parallel_for(tbb::blocked_range<int64_t>(0, count), [&](const tbb::blocked_range<int64_t>& range) {
      std::call_once(let_workers_move, sched_yield);
      const InsideWork inside;
      work(range.begin(), range.end());
    });
  };
  // Without isolation, a thread that waits for an inner loop would start more of the outer one, and hold its memory.
  // With it, a thread that waits for the outermost loop could not help with the inner ones.
  InsideWork::depth > 0 ? tbb::this_task_arena::isolate(share_out) : share_out();
}

}  // namespace msref
