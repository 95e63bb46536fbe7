#include "libconvert/formats/confined.h"

#include <fmt/core.h>

#include <filesystem>

#include "libconvert/support/json.h"

namespace msconv {

namespace fs = std::filesystem;

std::string confined(const std::string& model_path, const std::string& location) {
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(fs::absolute(model_path).parent_path(), error);
  const fs::path file = fs::weakly_canonical(folder / location, error);
  if (error) throw Error(fmt::format("{} cannot be found: {}", excerpt(location), error.message()));
  const fs::path relative = file.lexically_relative(folder);
  if (location.find('\0') != std::string::npos || relative.empty() || *relative.begin() == "..") {
    throw Error(fmt::format("{} leads out of the model's folder; weights must lie inside it", excerpt(location)));
  }
  if (!fs::is_regular_file(file, error)) {
    throw Error(fmt::format("{} is missing or no regular file; keep the weights beside the model", excerpt(location)));
  }
  return file.string();
}

}  // namespace msconv
