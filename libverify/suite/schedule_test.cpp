#include "libverify/suite/schedule.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include "libconvert/support/error.h"
#include "libconvert/tensor/memory.h"

namespace msverify {
namespace {

// Only a broken schedule waits to the end.
bool becomes_true(const std::atomic<bool>& flag) {
  for (int tries = 0; tries < 60'000 && !flag; ++tries) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return flag;
}

class TwoLanes : public testing::Test {
  void SetUp() override {
    if (available_lanes() < 2) GTEST_SKIP() << "needs two cores";
  }
  void TearDown() override { msconv::set_memory_limit(0); }
};

TEST_F(TwoLanes, TheEarliestStopCountsEvenIfALaterJobEndsFirst) {
  std::atomic<bool> second_is_done = false;
  std::atomic<int> calls = 0;
  const auto run = [&](size_t job, size_t /*lane*/) {
    ++calls;
    if (job == 0) {
      EXPECT_TRUE(becomes_true(second_is_done));
      return false;
    }
    second_is_done = true;
    throw std::runtime_error("a serial run would not have come here");
  };
  EXPECT_EQ(run_jobs({100, 2, run}), 1U);
  EXPECT_EQ(calls, 2);
}

TEST_F(TwoLanes, TheEarliestExceptionIsThrown) {
  std::atomic<bool> second_is_done = false;
  const auto run = [&](size_t job, size_t /*lane*/) -> bool {
    if (job == 0 && becomes_true(second_is_done)) throw msconv::Error("first");
    second_is_done = true;
    throw std::logic_error("second");
  };
  EXPECT_THROW(run_jobs({100, 2, run}), msconv::Error);
}

TEST_F(TwoLanes, AJobThatIsRefusedMemoryBesideAnotherRunsAgainAlone) {
  msconv::set_memory_limit(1000);
  std::atomic<bool> first_holds_memory = false;
  std::atomic<bool> was_refused = false;
  std::vector<int> got_memory(50);
  const auto run = [&](size_t job, size_t /*lane*/) {
    if (job == 1) becomes_true(first_holds_memory);
    try {
      const auto memory = msconv::allocate(600, false);
      first_holds_memory = true;
      if (job == 0) becomes_true(was_refused);
      got_memory[job] = 1;
    } catch (const msconv::Error&) {
      got_memory[job] = 0;
      was_refused = true;
    }
    return true;
  };
  EXPECT_EQ(run_jobs({got_memory.size(), 2, run}), got_memory.size());
  EXPECT_TRUE(was_refused);
  EXPECT_EQ(got_memory, std::vector<int>(got_memory.size(), 1));
}

}  // namespace
}  // namespace msverify
