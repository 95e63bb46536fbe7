#include "libconvert/profiles/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <compare>

#include "libconvert/support/embedded.h"
#include "libconvert/support/text.h"

namespace msconv {
namespace {

const Rule kNearestRelease{"release.nearest-profile", Basis::Release,
                           "A version with no profile of its own takes the nearest earlier one."};

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool take_number(std::string_view& text, unsigned& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{}) return false;
  text.remove_prefix(static_cast<size_t>(end - text.data()));
  return true;
}

struct Version {
  enum class Stage { Alpha, Beta, Candidate, Final };
  std::array<unsigned, 3> numbers{};
  Stage stage = Stage::Final;
  unsigned serial = 0;

  auto operator<=>(const Version&) const = default;
};

// Takes "2.6", "2.3.0rc1", "2.0.0-alpha", "v2.1.0" and "1.x". A development build counts as the release it leads to.
std::optional<Version> parse_version(std::string_view spelled) {
  const std::string lower = lower_case(spelled);
  std::string_view text = lower;
  Version version;
  take(text, "v");
  if (!take_number(text, version.numbers[0])) return std::nullopt;
  for (size_t i = 1; i < version.numbers.size(); ++i) {
    std::string_view rest = text;
    if (take(rest, ".") && (take_number(rest, version.numbers[i]) || take(rest, "x"))) text = rest;
  }
  if (text.size() > 1 && (text[0] == '.' || text[0] == '-')) text.remove_prefix(1);
  if (text.empty()) return version;

  if (take(text, "alpha") || take(text, "a")) {
    version.stage = Version::Stage::Alpha;
  } else if (take(text, "beta") || take(text, "b")) {
    version.stage = Version::Stage::Beta;
  } else if (take(text, "rc")) {
    version.stage = Version::Stage::Candidate;
  } else if (!take(text, "dev") && !take(text, "post")) {
    return std::nullopt;
  }
  unsigned serial = 0;
  take_number(text, serial);
  if (version.stage != Version::Stage::Final) version.serial = serial;
  return text.empty() ? std::optional(version) : std::nullopt;
}

Version version_of(const Profile& release) { return parse_version(release.name).value(); }

std::vector<Profile> read_folder(std::string_view folder) {
  std::vector<Profile> profiles;
  for (const EmbeddedFile& embedded : embedded_files()) {
    if (!embedded.path.starts_with(folder)) continue;
    Json file = parse_json(embedded.text);
    std::string name = file.at("name").as_string();
    profiles.push_back({std::move(name), {}, std::move(file)});
  }
  return profiles;
}

void lay_over(Profile& profile, const Attrs& inherited) {
  profile.traits = inherited;
  for (const auto& [name, trait] : profile.file.at("traits").as_object()) profile.traits.set(name, trait.at("value"));
}

std::string names_of(const std::vector<Profile>& profiles) {
  std::string names;
  for (const Profile& profile : profiles) names += (names.empty() ? "" : ", ") + profile.name;
  return names;
}

const Profile& unlimited_chip() {
  static const Profile chip = [] {
    Profile profile = read_folder("any_chip.json").at(0);
    lay_over(profile, {});
    return profile;
  }();
  return chip;
}

// An entry that ends in * stands for every name that starts so.
bool lists(const Profile& chip, std::string_view key, std::string_view name, bool in_any_case) {
  const Json* entries = chip.file.find(key);
  if (entries == nullptr) return false;
  const std::string wanted = in_any_case ? lower_case(name) : std::string(name);
  return std::any_of(entries->as_array().begin(), entries->as_array().end(), [&](const Json& entry) {
    const std::string listed = in_any_case ? lower_case(entry.as_string()) : entry.as_string();
    return listed.ends_with('*') ? wanted.starts_with(listed.substr(0, listed.size() - 1)) : wanted == listed;
  });
}

std::vector<const Profile*> chips_called(std::string_view name, bool in_any_case) {
  std::vector<const Profile*> found;
  for (const Profile& chip : all_chips()) {
    if (chip.name == (in_any_case ? lower_case(name) : std::string(name)) ||
        lists(chip, "aliases", name, in_any_case) || lists(chip, "soc_names", name, in_any_case)) {
      found.push_back(&chip);
    }
  }
  return found;
}

}  // namespace

const std::vector<Profile>& all_releases() {
  static const std::vector<Profile> releases = [] {
    std::vector<Profile> profiles = read_folder("releases/");
    std::sort(profiles.begin(), profiles.end(),
              [](const Profile& a, const Profile& b) { return version_of(a) < version_of(b); });
    for (size_t i = 0; i < profiles.size(); ++i) lay_over(profiles[i], i == 0 ? Attrs{} : profiles[i - 1].traits);
    return profiles;
  }();
  return releases;
}

const std::vector<Profile>& all_chips() {
  static const std::vector<Profile> chips = [] {
    std::vector<Profile> profiles = read_folder("chips/");
    for (Profile& profile : profiles) lay_over(profile, unlimited_chip().traits);
    return profiles;
  }();
  return chips;
}

const Profile& find_release(std::string_view version) {
  const std::vector<Profile>& releases = all_releases();
  if (version.empty()) return releases.back();
  if (const std::optional<Version> wanted = parse_version(version)) {
    const auto nearest = std::find_if(releases.rbegin(), releases.rend(),
                                      [&](const Profile& release) { return version_of(release) <= *wanted; });
    if (nearest != releases.rend()) return *nearest;
  }
  throw Error(fmt::format("unknown MindSpore version '{}'; give one of {}, or a version in between", version,
                          names_of(releases)));
}

std::optional<Diagnostic> note_on_release(std::string_view version) {
  const Profile& release = find_release(version);
  if (version.empty() || lower_case(version) == release.name) return std::nullopt;
  return Diagnostic{
      .rule = &kNearestRelease,
      .severity = Severity::Note,
      .message = fmt::format("MindSpore {} is taken as {}, the nearest release with a profile", version, release.name)};
}

const Profile* release_that_adds(std::string_view op, const Profile& release) {
  const std::vector<Profile>& releases = all_releases();
  for (auto later = releases.rbegin(); later != releases.rend() && later->name != release.name; ++later) {
    const Json* added = later->file.find("adds_operators");
    if (added != nullptr && added->find(op) != nullptr) return &*later;
  }
  return nullptr;
}

const Profile& find_chip(std::string_view name) {
  if (name.empty()) return unlimited_chip();
  // Letter case matters first: the SoC Ascend910B is a first-generation 910, and ascend910b is the Atlas A2.
  std::vector<const Profile*> found = chips_called(name, false);
  if (found.empty()) found = chips_called(name, true);
  if (found.size() == 1) return *found[0];
  if (found.size() > 1) {
    throw Error(fmt::format("the chip '{}' is ambiguous; write {} or {}", name, found[0]->name, found[1]->name));
  }
  throw Error(
      fmt::format("unknown chip '{}'; give one of {}, or a SoC name such as Ascend910B2", name, names_of(all_chips())));
}

}  // namespace msconv
