#include "libverify/suite/schedule.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <exception>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "libconvert/support/error.h"
#include "libconvert/tensor/shared_memory_limit.h"
#include "libref/exec/parallel.h"
#include "libref/kernels/blas.h"
#include "libref/progress.h"

namespace msverify {
namespace {

// What is set up at first use, and must be set up by the main thread before any other runs.
void prepare_for_threads() {
  try {
    msref::open_blas();             // It changes the environment.
  } catch (const msconv::Error&) {  // NOLINT(bugprone-empty-catch): a job that needs it will say so.
  }
  msref::for_ranges(2, [](int64_t /*first*/, int64_t /*last*/) {});  // It tells the workers which CPU to leave us.
}

// Works in rounds. A round ends when memory runs short, and the next has half as many lanes.
class Schedule {
 public:
  explicit Schedule(const Jobs& jobs) : jobs_(jobs), end_(jobs.count) {}

  size_t run() {
    if (jobs_.lanes > 1 && jobs_.count > 1) prepare_for_threads();
    size_t lanes = jobs_.lanes;
    size_t calm_jobs = kFirstCalmJobs;
    while (next_ < end_) {
      const size_t round_end = lanes == jobs_.lanes ? end_ : next_ + calm_jobs * lanes;
      if (lanes == 1 || next_ + 1 == end_) {
        while (next_ < std::min(round_end, end_)) run_alone(next_++);
      } else {
        run_side_by_side(std::min(lanes, end_ - next_), round_end);
      }
      if (crowded_out_.empty()) {
        lanes = std::min(2 * lanes, jobs_.lanes);
        continue;
      }
      for (const size_t job : std::exchange(crowded_out_, {})) {
        if (job < end_) run_alone(job);
      }
      lanes /= 2;
      calm_jobs = std::min(2 * calm_jobs, kMostCalmJobs);
    }
    if (failure_) std::rethrow_exception(failure_);
    return end_;
  }

 private:
  // So many jobs for each lane must go well before there are more lanes again. It doubles with each shortage, which
  // keeps down the work that is done twice.
  static constexpr size_t kFirstCalmJobs = 2;
  static constexpr size_t kMostCalmJobs = 64;

  struct Outcome {
    bool goes_on = false;
    std::exception_ptr failure;
  };

  Outcome attempt(size_t job, size_t lane) const {
    try {
      return {jobs_.run(job, lane)};
    } catch (...) {
      return {false, std::current_exception()};
    }
  }

  void accept(size_t job, const Outcome& outcome) {
    if (outcome.goes_on || job >= end_) return;
    end_ = job + 1;
    failure_ = outcome.failure;
  }

  void run_alone(size_t job) {
    if (jobs_.announce) jobs_.announce(job);
    accept(job, attempt(job, 0));
  }

  std::optional<size_t> take_job(size_t round_end) {
    const std::lock_guard lock(mutex_);
    if (next_ >= std::min(round_end, end_) || !crowded_out_.empty()) return std::nullopt;
    if (jobs_.announce) jobs_.announce(next_);
    return next_++;
  }

  void run_lane(size_t lane, size_t round_end, const msconv::SharedMemoryLimit& limit) {
    while (const std::optional<size_t> job = take_job(round_end)) {
      // Without isolation, a job that waits for a loop of its own could take up another lane meanwhile.
      const Outcome outcome = tbb::this_task_arena::isolate([&] { return attempt(*job, lane); });
      const std::lock_guard lock(mutex_);
      // Which job was refused is not known, and a job may have passed over a refusal in silence.
      if (limit.has_refused()) {
        crowded_out_.insert(*job);
      } else {
        accept(*job, outcome);
      }
    }
  }

  // A thread whose lane has ended helps with the loops of the jobs that are left.
  void run_side_by_side(size_t lanes, size_t round_end) {
    const msconv::SharedMemoryLimit limit;
    const msref::Progress silences_the_jobs("", 0);
    tbb::task_group group;
    for (size_t lane = 1; lane < lanes; ++lane) group.run([&, lane] { run_lane(lane, round_end, limit); });
    group.run_and_wait([&] { run_lane(0, round_end, limit); });
  }

  const Jobs& jobs_;
  std::mutex mutex_;  // Guards the rest while lanes run.
  size_t next_ = 0;
  size_t end_;
  std::exception_ptr failure_;  // Of the job before `end_`.
  std::set<size_t> crowded_out_;
};

}  // namespace

size_t available_lanes() {
  return std::min(static_cast<size_t>(tbb::this_task_arena::max_concurrency()),
                  tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism));
}

size_t run_jobs(const Jobs& jobs) { return Schedule(jobs).run(); }

}  // namespace msverify
