#include "libverify/golden/seal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "libconvert/support/error.h"
#include "libconvert/support/open_file.h"

namespace msverify {
namespace {

using msconv::Error;

constexpr std::string_view kSealTag = "msverify-xxh3:";
constexpr size_t kSealBytes = kSealTag.size() + 16;  // The checksum is in hexadecimal.

// Reads in blocks, since a mapping would count the whole file as our memory.
std::string seal_of(msconv::OpenFile& file, uint64_t bytes) {
  XXH3_state_t state;
  XXH3_64bits_reset(&state);
  std::string block(size_t{1} << 18, '\0');
  for (size_t got = 1; bytes > 0 && got > 0; bytes -= got) {
    got = file.read(block.data(), std::min<uint64_t>(block.size(), bytes));
    XXH3_64bits_update(&state, block.data(), got);
  }
  return fmt::format("{}{:016x}", kSealTag, XXH3_64bits_digest(&state));
}

// It ends by _exit(), as the buffers and temporary files are its parent's.
[[noreturn]] void read_as_child(const std::function<void()>& read, rlim_t seconds) {
  constexpr unsigned kWaitsPerSecondOfWork = 60;
  const rlimit no_core{0, 0};
  const rlimit work{seconds, seconds + 1};
  setrlimit(RLIMIT_CORE, &no_core);
  setrlimit(RLIMIT_CPU, &work);
  alarm(static_cast<unsigned>(seconds) * kWaitsPerSecondOfWork);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  try {
    read();
  } catch (const std::exception&) {
    _exit(0);  // The parent will meet it too, and report it.
  }
  _exit(0);
}

}  // namespace

void append_seal(const std::string& path, const std::string& shown_path) {
  msconv::OpenFile written(path);
  const std::string seal = seal_of(written, written.size());
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "ae"), std::fclose);
  if (!file || std::fputs(seal.c_str(), file.get()) < 0 || std::fflush(file.get()) != 0 ||
      fsync(fileno(file.get())) != 0) {
    throw Error(fmt::format("{}: cannot write: {}", shown_path, std::strerror(errno)));
  }
}

bool has_seal(const std::string& path) {
  msconv::OpenFile file(path);
  if (file.size() < kSealBytes) return false;
  const uint64_t sealed_bytes = file.size() - kSealBytes;
  std::string found(kSealBytes, '\0');
  std::ifstream(path, std::ios::binary).seekg(static_cast<std::streamoff>(sealed_bytes)).read(found.data(), kSealBytes);
  if (!found.starts_with(kSealTag)) return false;
  if (found == seal_of(file, sealed_bytes)) return true;
  throw Error(path + ": the golden file is damaged: its bytes do not match the checksum at its end");
}

void try_reading_apart(const std::string& path, const std::function<void()>& read) {
  constexpr rlim_t kSecondsPerMebibyte = 5;  // One may unpack to a gibibyte.
  const rlim_t seconds = kSecondsPerMebibyte * (1 + std::min<uint64_t>(msconv::OpenFile(path).size() >> 20, 1 << 20));
  const pid_t child = fork();
  if (child < 0) throw Error(fmt::format("{}: cannot start a process to read it: {}", path, std::strerror(errno)));
  if (child == 0) read_as_child(read, seconds);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0) return;
  const bool is_late = WIFSIGNALED(status) && (WTERMSIG(status) == SIGXCPU || WTERMSIG(status) == SIGALRM);
  throw Error(fmt::format("{}: the golden file is damaged: the HDF5 library {}", path,
                          is_late ? fmt::format("did not finish reading it in {} s", seconds) : "crashed on it"));
}

}  // namespace msverify
