#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ir/attrs.h"
#include "libconvert/ir/diagnostic.h"

namespace msconv {

namespace ge {
class Catalog;
}

// A MindSpore release or a chip, from schemas/profiles. Code asks for a named trait and never compares names.
struct Profile {
  std::string name;  // Empty for the chip with no limits.
  Attrs traits;      // Its own differences, laid over those of the profile that it follows.
  Json file;         // The differences alone, with their sources.
};

const std::vector<Profile>& all_releases();  // Oldest first.
const std::vector<Profile>& all_chips();

// The newest for an empty version, and the nearest earlier one for a version in between. Throws Error for others.
const Profile& find_release(std::string_view version);

// Says which profile stands in for a version that has none of its own. Throws as find_release() does.
std::optional<Diagnostic> note_on_release(std::string_view version);

// The later release that added the operator, or null if `release` has it.
const Profile* release_that_adds(std::string_view op, const Profile& release);

// Takes a name, an alias or a SoC name. An empty one gives a profile with no limits. Throws Error for others.
const Profile& find_chip(std::string_view name);

// Whose rules apply.
struct Target {
  const Profile* release = &find_release("");
  const Profile* chip = &find_chip("");
  std::string process;  // "aicore", "cuda", "cpu", or empty.

  std::shared_ptr<const ge::Catalog> ge_ops;  // The user's GE definitions, or null.
};

}  // namespace msconv
