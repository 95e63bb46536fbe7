#include "libconvert/support/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "libconvert/support/error.h"
#include "libconvert/support/open_file.h"
#include "libconvert/support/opened_files.h"
#include "libconvert/support/text_limit.h"

namespace msconv {
namespace {

[[noreturn]] void fail(const std::string& path, std::string_view action, int error) {
  throw Error(fmt::format("{}: cannot {}: {}", path, action, std::strerror(error)));
}

// Returns errno, or 0. Closes the descriptor either way.
int write_and_close(int descriptor, std::span<const std::string_view> pieces) {
  int error = 0;
  for (std::string_view piece : pieces) {
    while (error == 0 && !piece.empty()) {
      const ssize_t written = write(descriptor, piece.data(), piece.size());
      if (written >= 0) {
        piece.remove_prefix(static_cast<size_t>(written));
      } else if (errno != EINTR) {
        error = errno;
      }
    }
  }
  if (close(descriptor) != 0 && error == 0) error = errno;
  return error;
}

// A plain open() of a named pipe waits for ever if nobody writes to it. Here such a pipe reads as empty, after a
// moment in which a writer may start.
int open_for_reading(const std::string& path) {
  constexpr int kWriterGraceMilliseconds = 2000;
  pollfd file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), POLLIN, 0};
  if (file.fd < 0) fail(path, "read", errno);
  poll(&file, 1, kWriterGraceMilliseconds);
  fcntl(file.fd, F_SETFL, 0);
  return file.fd;
}

bool is_pipe(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISFIFO(status.st_mode);
}

std::string without_links(const std::string& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) != nullptr ? resolved : path;
}

std::string temporary_beside(const std::string& path) {
  static std::atomic<int> count{0};
  return fmt::format("{}.writing-{}-{}", path.substr(0, path.rfind('/') + 1), getpid(), count++);
}

}  // namespace

OpenFile::OpenFile(std::string path) : path_(std::move(path)), descriptor_(open_for_reading(path_)) {
  OpenedFiles::note(path_);
  struct stat status{};
  if (fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode)) size_ = static_cast<uint64_t>(status.st_size);
}

OpenFile::~OpenFile() { close(descriptor_); }

size_t OpenFile::read(void* buffer, size_t bytes) {
  size_t done = 0;
  while (done < bytes) {
    const ssize_t got = ::read(descriptor_, static_cast<char*>(buffer) + done, bytes - done);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail(path_, "read", errno);
    if (got > 0) done += static_cast<size_t>(got);
  }
  return done;
}

std::shared_ptr<void> OpenFile::map() const {
  void* data = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (data == MAP_FAILED) fail(path_, "map", errno);
  return {data, [bytes = size_](void* mapped) { munmap(mapped, bytes); }};
}

bool is_same_file(const std::string& a, const std::string& b) {
  struct stat first{};
  struct stat second{};
  if (stat(a.c_str(), &first) != 0 || stat(b.c_str(), &second) != 0) return false;
  return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

std::string read_file(const std::string& path) {
  OpenFile file(path);
  std::string text;
  // One byte more than the size shows the end at once; a pipe has no size and is read in growing steps.
  for (size_t step = file.size() + 1; std::max<uint64_t>(text.size(), file.size()) <= kMaxTextBytes;
       step = std::min(text.size(), kMaxTextBytes + 1 - text.size())) {
    const size_t start = text.size();
    text.resize(start + step);
    text.resize(start + file.read(&text[start], step));
    if (text.empty() && is_pipe(path)) throw Error(path + ": the pipe has no writer, or has been read already");
    if (text.size() < start + step) return text;
  }
  throw Error(fmt::format("{}: the file is over the limit of {} MiB for text", path, kMaxTextBytes >> 20));
}

void write_file(const std::string& path, std::initializer_list<std::string_view> pieces) {
  write_file(path, std::span(pieces.begin(), pieces.size()));
}

void write_file(const std::string& path, std::span<const std::string_view> pieces) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {  // A pipe or a device must not be replaced.
    const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    const int error = descriptor < 0 ? errno : write_and_close(descriptor, pieces);
    if (error != 0) fail(path, "write", error);
    return;
  }

  const std::string target = without_links(path);
  const std::string temporary = temporary_beside(target);
  const int descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) fail(path, "write", errno);
  if (exists) fchmod(descriptor, old.st_mode & 0777);
  int error = write_and_close(descriptor, pieces);
  if (error == 0 && std::rename(temporary.c_str(), target.c_str()) != 0) error = errno;
  if (error != 0) {
    unlink(temporary.c_str());
    fail(path, "write", error);
  }
}

}  // namespace msconv
