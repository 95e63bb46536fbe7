#pragma once

#include <cstdint>
#include <new>

namespace msconv {

// Lives while several jobs draw on the memory limit at once. Any of them may then be refused memory that it would have
// got alone, so refusals are counted, those of operator new too. Unless a limit was chosen, the jobs get half the
// machine's memory between them, since what each needs besides its tensors is not counted.
class SharedMemoryLimit {
 public:
  SharedMemoryLimit();
  SharedMemoryLimit(const SharedMemoryLimit&) = delete;
  SharedMemoryLimit& operator=(const SharedMemoryLimit&) = delete;
  ~SharedMemoryLimit();

  bool has_refused() const;

 private:
  uint64_t earlier_refusals_;
  std::new_handler earlier_handler_;
};

}  // namespace msconv
