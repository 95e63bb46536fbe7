#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace msconv {

// Limits the bytes that allocate() has handed out at any one time. Zero, the default, means the machine's memory.
void set_memory_limit(uint64_t bytes);

// Aligned to 64 bytes. Throws Error past the limit, so that the kernel does not have to end the process.
std::shared_ptr<void> allocate(size_t bytes, bool zeroed);

std::string describe_bytes(uint64_t bytes);  // "12 bytes", "1.5 GiB"

}  // namespace msconv
