#pragma once

#include <set>
#include <string>

namespace msconv {

// While it lives, it notes each OpenFile that this thread makes. That finds a model's weight files in any format.
class OpenedFiles {
 public:
  OpenedFiles() { current_ = this; }
  OpenedFiles(const OpenedFiles&) = delete;
  OpenedFiles& operator=(const OpenedFiles&) = delete;
  ~OpenedFiles() { current_ = nullptr; }

  static void note(const std::string& path) {
    if (current_ != nullptr) current_->paths_.insert(path);
  }

  const std::set<std::string>& paths() const { return paths_; }

 private:
  static inline thread_local OpenedFiles* current_ = nullptr;
  std::set<std::string> paths_;
};

}  // namespace msconv
