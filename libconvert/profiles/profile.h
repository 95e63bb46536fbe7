#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ir/attrs.h"

namespace msconv {

// A MindSpore release or a chip, from schemas/profiles. Code asks for a named trait and never compares names.
struct Profile {
  std::string name;
  Attrs traits;  // Its own differences, laid over those of the profile that it follows.
};

const std::vector<Profile>& all_releases();  // Oldest first.
const std::vector<Profile>& all_chips();

// The newest for an empty version, and the nearest earlier one for a version in between. Throws Error for others.
const Profile& find_release(std::string_view version);

// Takes a name, an alias or a SoC name. An empty one gives a profile with no limits. Throws Error for others.
const Profile& find_chip(std::string_view name);

// Whose rules apply.
struct Target {
  const Profile* release = &find_release("");
  const Profile* chip = &find_chip("");
  std::string process;  // "aicore", "cuda", "cpu", or empty.
};

}  // namespace msconv
