#include "libconvert/expand/provenance.h"

#include <fmt/core.h>

#include <algorithm>

namespace msconv {
namespace {

const Rule kInferred{"expand.inferred", Basis::Release,
                     "An expansion that was never seen in its release is marked as inferred."};
const Rule kBorrowed{"expand.borrowed", Basis::Release,
                     "A release with no known expansion takes the last known one, or else the first."};

// The entry of the release's `expansions` that lists the operator, or null.
const Json* evidence(std::string_view op, const Profile& release) {
  const Json* entries = release.file.find("expansions");
  if (entries == nullptr) return nullptr;
  for (const Json& entry : entries->as_array()) {
    const Json::Array& ops = entry.at("operators").as_array();
    if (std::any_of(ops.begin(), ops.end(), [&](const Json& name) { return name.as_string() == op; })) return &entry;
  }
  return nullptr;
}

Diagnostic note(const Rule& rule, std::string message) {
  return {.rule = &rule, .severity = Severity::Note, .message = std::move(message)};
}

}  // namespace

std::optional<Diagnostic> note_on_expansion(std::string_view op, const Profile& release) {
  const Profile* last_known = nullptr;
  bool is_later = false;
  for (const Profile& other : all_releases()) {
    if (evidence(op, other) != nullptr) {
      if (!is_later) {
        last_known = &other;
      } else if (last_known == nullptr) {
        return note(kBorrowed, fmt::format("MindSpore {} has no known expansion of {}; this is the first known, of {}",
                                           release.name, op, other.name));
      }
    }
    is_later = is_later || other.name == release.name;
  }
  if (last_known == nullptr) return std::nullopt;

  const Json& entry = *evidence(op, *last_known);
  const bool is_inferred = entry.find("inferred") != nullptr;
  const std::string basis = is_inferred ? "inferred from " + entry.at("source").as_string() : "";
  if (last_known->name != release.name) {
    return note(kBorrowed, fmt::format("MindSpore {} has no known expansion of {}; this is the last known, of {}{}",
                                       release.name, op, last_known->name, is_inferred ? ", which is " + basis : ""));
  }
  if (!is_inferred) return std::nullopt;
  return note(kInferred, fmt::format("the expansion of {} in MindSpore {} is {}", op, release.name, basis));
}

}  // namespace msconv
