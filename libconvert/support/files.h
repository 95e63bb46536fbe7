#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace msconv {

// Throws Error if the file cannot be read or is over the size limit for text files.
std::string read_file(const std::string& path);

// Replaces the file atomically with the pieces, joined. Throws Error and leaves the old file whole on failure.
void write_file(const std::string& path, std::initializer_list<std::string_view> pieces);
void write_file(const std::string& path, std::span<const std::string_view> pieces);

}  // namespace msconv
