// What keeps damaged structures away from libhdf5, which can crash or hang on them. A seal follows HDF5's last byte
// and holds the checksum of all before it. A tool that rewrites the file drops the seal.
#pragma once

#include <functional>
#include <string>

namespace msverify {

// Also flushes the file to the disk. Messages name `shown_path`.
void append_seal(const std::string& path, const std::string& shown_path);

// Throws Error if the file has one that does not match.
bool has_seal(const std::string& path);

// For a file without a seal. Calls `read` in a child process, and throws Error if that crashes or does not finish.
void try_reading_apart(const std::string& path, const std::function<void()>& read);

}  // namespace msverify
