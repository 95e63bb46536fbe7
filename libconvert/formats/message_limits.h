// A protobuf field of two bytes can take hundreds in memory, so fields are counted before any is parsed.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace msconv {

inline constexpr size_t kMostFields = 8'000'000;

// The outermost message of a file.
enum class FileMessage { MindIrModel, MindIrGraph, OnnxModel, OnnxTensor, GeModel, CannHeader };

// Throws Error if the message has too many fields or nests too deep. Damage is left for the parser to find.
void require_message_limits(std::string_view bytes, FileMessage kind, const std::string& path);

// The same for protobuf's text format, whose parser limits the depth itself.
void require_text_message_limits(std::string_view text, const std::string& path);

}  // namespace msconv
