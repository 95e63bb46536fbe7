// Runs the jobs of a suite side by side, with the outcome of running them one after another.
#pragma once

#include <cstddef>
#include <functional>

namespace msverify {

struct Jobs {
  size_t count = 0;
  size_t lanes = 1;  // The most that may run at once. With 1, all run on the calling thread.

  // Does a job, keeps its outcome, and returns whether to go on. It may be called again for the same job, and must then
  // replace that outcome. No two calls at one time have the same lane.
  std::function<bool(size_t job, size_t lane)> run;

  // Called as a job starts, by one thread at a time.
  std::function<void(size_t job)> announce;
};

size_t available_lanes();  // One for each thread that we may use.

// Returns how many jobs count: all, or those up to the first that said to stop. Some later ones may have run too.
// If a job that counts has thrown, this throws the same. Jobs that were running when memory ran short are done again,
// each alone.
size_t run_jobs(const Jobs& jobs);

}  // namespace msverify
