#pragma once

#include <string>

namespace msconv {

// A directory beside a file that is to be replaced, in which the new one, with any files that belong to it, can be
// written and tried first. What is not published goes with this object.
class Staging {
 public:
  explicit Staging(const std::string& path);  // Throws Error.
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  const std::string& path() const { return staged_; }  // It has the same file name.

  // Moves all that was written to its place, the file itself last. Throws Error.
  void publish() const;

 private:
  std::string destination_;
  std::string directory_;
  std::string staged_;
};

}  // namespace msconv
