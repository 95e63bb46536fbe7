#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace msconv {

// A file that is open for reading. Every failure throws an Error that names it.
class OpenFile {
 public:
  explicit OpenFile(std::string path);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  uint64_t size() const { return size_; }  // Zero for a pipe.

  // Returns fewer than `bytes` only at the end of the file.
  size_t read(void* buffer, size_t bytes);

  // The whole file, read-only. The mapping outlives this object, and also a replacement by write_file().
  std::shared_ptr<void> map() const;

 private:
  std::string path_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

// Whether both paths exist and lead to one file or directory.
bool is_same_file(const std::string& a, const std::string& b);

}  // namespace msconv
