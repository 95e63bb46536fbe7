#pragma once

#include <string_view>
#include <vector>

namespace msconv {

struct EmbeddedFile {
  std::string_view path;  // Relative to schemas/profiles, as in "chips/ascend910b.json".
  std::string_view text;
};

// The profiles compiled into the program, sorted by path.
const std::vector<EmbeddedFile>& embedded_files();

}  // namespace msconv
