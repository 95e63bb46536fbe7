#pragma once

#include <chrono>
#include <cstddef>
#include <string_view>

namespace msref {

// Gets a line of text now and then while the calling thread does a long job. Short jobs say nothing.
void set_progress_listener(void (*listener)(std::string_view text));

// A job of many steps. One that is a part of another stays silent.
class Progress {
 public:
  Progress(std::string_view activity, size_t steps);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance(size_t steps = 1);

 private:
  std::string_view activity_;
  size_t steps_;
  size_t done_ = 0;
  bool is_outermost_;
  std::chrono::steady_clock::time_point next_report_;
};

}  // namespace msref
