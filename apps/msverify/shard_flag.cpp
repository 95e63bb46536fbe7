#include "apps/msverify/shard_flag.h"

#include <fmt/core.h>

#include <algorithm>

#include "apps/common/options.h"
#include "libconvert/support/text.h"

namespace app {
namespace {

using msconv::Error;

msverify::Shard parse_shard(const std::string& text) {
  const size_t slash = text.find('/');
  try {
    const uint64_t count =
        parse_count(slash == std::string::npos ? "" : text.substr(slash + 1), 1, msverify::kMostShards);
    return {parse_count(text.substr(0, slash), 1, count), count};
  } catch (const Error&) {
    throw Error(
        fmt::format("'{}' is not of the form I/N, with I from 1 to N and N at most {}", text, msverify::kMostShards));
  }
}

// Machines differ in their resources, and the suite's digest covers which cases were named.
bool may_differ_between_parts(const std::string& name) {
  return name == "--threads" || name == "--jobs" || name == "--max-memory" || name == "--only" ||
         !name.starts_with('-');
}

std::string share_of(const msverify::SuitePart& part) {
  return fmt::format("{}/{} {} the suite's {}", part.shard.index, part.shard.count,
                     part.items.empty() ? "is empty: the others have" : fmt::format("ran {} of", part.places.size()),
                     msconv::counted(part.suite_cases, "case"));
}

}  // namespace

void ShardFlag::declare(Arguments& arguments, const Arguments& settings) {
  for (const Argument& argument : settings.all()) {
    const auto accept_and_note = [this, argument](const std::string& text) {
      argument.accept(text);
      if (!may_differ_between_parts(argument.names)) given_.emplace_back(argument.names, text);
    };
    Argument& added = arguments.option(argument.names, argument.value_name, argument.help, accept_and_note);
    added.is_required = argument.is_required;
    added.is_repeatable = argument.is_repeatable;
  }
  arguments.option("--shard", "I/N", "Run part I of N, from 1, split by cost; `report merge` joins their --json",
                   [this](const std::string& text) { shard_ = parse_shard(text); });
}

std::vector<std::string> ShardFlag::settings() const {
  std::vector<std::pair<std::string, std::string>> sorted = given_;
  // The first runner fixes the inputs, so the order of runners counts.
  std::stable_sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) {
    return a.first == "--runner" && b.first == "--runner" ? false : a < b;
  });
  std::vector<std::string> texts;
  texts.reserve(sorted.size());
  for (const auto& [name, value] : sorted)
    texts.push_back(value.empty() ? name : name + " " + msverify::shell_quoted(value));
  return texts;
}

ExitStatus status_of(msverify::Verdict verdict, bool allows_undecided) {
  if (verdict == msverify::Verdict::Error) return ExitStatus::Trouble;
  if (verdict == msverify::Verdict::Fail) return ExitStatus::Negative;
  return verdict == msverify::Verdict::Undecided && !allows_undecided ? ExitStatus::Undecided : ExitStatus::Success;
}

msverify::Lines part_text(const msverify::SuitePart& part, msverify::Lines of_cases) {
  if (part.items.empty()) return {{"shard " + share_of(part), msverify::Verdict::Pass}};
  of_cases.push_back({fmt::format("{:<12}{}", "shard", share_of(part))});
  return of_cases;
}

std::vector<std::string> part_remarks(const msverify::SuitePart* part) {
  if (part == nullptr) return {};
  return {"shard " + share_of(*part)};
}

}  // namespace app
