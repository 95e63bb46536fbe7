#include "libconvert/support/staging.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <vector>

#include "libconvert/support/error.h"

namespace msconv {

namespace fs = std::filesystem;

Staging::Staging(const std::string& path) {
  std::error_code unreachable;
  const fs::path destination = fs::exists(path, unreachable) ? fs::canonical(path, unreachable) : fs::path(path);
  if (!destination.has_filename() ||
      (fs::exists(destination, unreachable) && !fs::is_regular_file(destination, unreachable))) {
    throw Error(path + ": cannot write: it must be an ordinary file");
  }
  destination_ = destination;
  directory_ = destination.parent_path() / ".writing-XXXXXX";
  if (mkdtemp(directory_.data()) == nullptr)
    throw Error(fmt::format("{}: cannot write: {}", path, std::strerror(errno)));
  staged_ = directory_ / destination.filename();
}

Staging::~Staging() {
  std::error_code ignored;
  fs::remove_all(directory_, ignored);
}

void Staging::publish() const {
  try {
    std::vector<fs::path> companions;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(directory_)) {
      if (entry.is_regular_file() && entry.path() != staged_) companions.push_back(entry.path());
    }
    for (const fs::path& file : companions) {
      const fs::path place = fs::absolute(destination_).parent_path() / file.lexically_relative(directory_);
      fs::create_directories(place.parent_path());
      fs::rename(file, place);
    }
    if (fs::exists(destination_)) fs::permissions(staged_, fs::status(destination_).permissions());
    fs::rename(staged_, destination_);
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("{}: cannot write: {}", destination_, error.code().message()));
  }
}

}  // namespace msconv
