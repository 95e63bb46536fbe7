#include "libref/progress.h"

#include <fmt/core.h>

#include <utility>

namespace msref {
namespace {

constexpr std::chrono::milliseconds kPause{250};

thread_local void (*the_listener)(std::string_view) = nullptr;
thread_local bool is_in_job = false;

}  // namespace

void set_progress_listener(void (*listener)(std::string_view)) { the_listener = listener; }

Progress::Progress(std::string_view activity, size_t steps)
    : activity_(activity),
      steps_(steps),
      is_outermost_(!std::exchange(is_in_job, true)),
      next_report_(std::chrono::steady_clock::now() + kPause) {}

Progress::~Progress() { is_in_job = !is_outermost_; }

void Progress::advance(size_t steps) {
  done_ += steps;
  if (!is_outermost_ || the_listener == nullptr || std::chrono::steady_clock::now() < next_report_) return;
  the_listener(fmt::format("{}: {} of {}", activity_, done_, steps_));
  next_report_ = std::chrono::steady_clock::now() + kPause;
}

}  // namespace msref
