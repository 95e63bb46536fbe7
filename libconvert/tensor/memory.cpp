#include "libconvert/tensor/memory.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "libconvert/support/error.h"
#include "libconvert/tensor/shared_memory_limit.h"

namespace msconv {
namespace {

constexpr size_t kAlignment = 64;
// From this size on, fresh huge pages cost less than the faults of small ones.
constexpr size_t kMappedFrom = size_t{4} << 20;

std::atomic<uint64_t> chosen_limit{0};
std::atomic<uint64_t> bytes_in_use{0};
std::atomic<bool> is_limit_shared{false};
std::atomic<uint64_t> refusals{0};

uint64_t machine_memory() {
  uint64_t bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  // A container may be allowed less than its host has.
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    uint64_t allowed = 0;
    if (std::ifstream(path) >> allowed) bytes = std::min(bytes, allowed);
  }
  return bytes;
}

uint64_t memory_limit() {
  if (const uint64_t chosen = chosen_limit; chosen != 0) return chosen;
  static const uint64_t machine = machine_memory();
  return is_limit_shared ? machine / 2 : machine;
}

void reserve(size_t bytes) {
  const uint64_t limit = memory_limit();
  uint64_t in_use = bytes_in_use;
  do {
    if (bytes > limit || in_use > limit - bytes) {
      ++refusals;
      throw Error(fmt::format("out of memory: a tensor needs {}, {} are in use, and {} is {}", describe_bytes(bytes),
                              describe_bytes(in_use), chosen_limit != 0 ? "--max-memory" : "this machine's memory",
                              describe_bytes(limit)));
    }
  } while (!bytes_in_use.compare_exchange_weak(in_use, in_use + bytes));
}

void* map_pages(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

void* take_from_heap(size_t bytes, bool zeroed) {
  void* data = nullptr;
  if (posix_memalign(&data, kAlignment, std::max<size_t>(bytes, 1)) != 0) return nullptr;
  return zeroed ? std::memset(data, 0, bytes) : data;
}

[[noreturn]] void count_refusal_of_new() {
  ++refusals;
  throw std::bad_alloc();
}

}  // namespace

SharedMemoryLimit::SharedMemoryLimit()
    : earlier_refusals_(refusals), earlier_handler_(std::set_new_handler(count_refusal_of_new)) {
  is_limit_shared = true;
}

SharedMemoryLimit::~SharedMemoryLimit() {
  is_limit_shared = false;
  std::set_new_handler(earlier_handler_);
}

bool SharedMemoryLimit::has_refused() const { return refusals != earlier_refusals_; }

void set_memory_limit(uint64_t bytes) { chosen_limit = bytes; }

std::shared_ptr<void> allocate(size_t bytes, bool zeroed) {
  reserve(bytes);
  void* data = bytes >= kMappedFrom ? map_pages(bytes) : take_from_heap(bytes, zeroed);
  if (data == nullptr) {
    bytes_in_use -= bytes;
    ++refusals;
    throw Error(fmt::format("out of memory: the system refused {} for a tensor", describe_bytes(bytes)));
  }
  const auto release = [bytes](void* block) {
    if (bytes >= kMappedFrom) {
      munmap(block, bytes);
    } else {
      std::free(block);
    }
    bytes_in_use -= bytes;
  };
  return {data, release};
}

std::string describe_bytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} bytes", bytes);
  constexpr std::array<const char*, 6> kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; amount /= 1024) ++unit;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

}  // namespace msconv
