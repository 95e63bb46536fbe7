#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "libconvert/ge/definition.h"
#include "libconvert/ir/diagnostic.h"

namespace msconv::ge {

inline constexpr size_t kMaxHeaderBytes = size_t{16} << 20U;
inline constexpr size_t kMaxClauses = 1024;       // In one definition.
inline constexpr size_t kMaxClauseTokens = 4096;  // In one clause.

struct ParsedHeader {
  std::vector<Definition> definitions;  // In the header's order, without their paths.
  Diagnostics diagnostics;
};

// Reads every REG_OP definition. Throws Error, without the path, for bytes that are not text and past a limit.
ParsedHeader parse_header(std::string_view text, const Release& release);

}  // namespace msconv::ge
