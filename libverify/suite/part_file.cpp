#include "libverify/suite/part_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/support/files.h"
#include "libconvert/support/text.h"
#include "libverify/report/batch.h"
#include "libverify/report/report_view.h"

namespace msverify {
namespace {

using msconv::counted;
using msconv::Error;
using msconv::Json;
using msconv::JsonError;

constexpr size_t kProblemsShown = 20;

void add_one(Json& totals, const Json& key) {
  const Json* total = totals.find(key.as_string());
  if (total == nullptr) throw JsonError(key.where, excerpt(key) + " is not one of the totals");
  totals.set(key.as_string(), total->as_uint() + 1);
}

size_t number_within(const Json& json, size_t lowest, size_t highest) {
  const uint64_t number = json.as_uint();
  if (number >= lowest && number <= highest) return number;
  throw JsonError(json.where, fmt::format("{} is not from {} to {}", number, lowest, highest));
}

void read_marks(const Json& marks, PartFile& part) {
  part.shard.count = number_within(marks.at("count"), 1, kMostShards);
  part.shard.index = number_within(marks.at("index"), 1, part.shard.count);
  part.command.name = marks.at("command").as_string();
  for (const Json& option : marks.at("options").as_array()) part.command.options.push_back(option.as_string());
  part.tool_version = marks.at("tool_version").as_string();
  part.suite = marks.at("suite").as_string();
  part.order = marks.at("order").as_string();
  part.suite_cases = number_within(marks.at("suite_cases"), 1, size_t{1} << 40);
  part.cases_per_file = number_within(marks.at("cases_per_file"), 1, part.suite_cases);

  const Json::Array& positions = marks.at("positions").as_array();
  const Json::Array& turns = marks.at("turns").as_array();
  if (turns.size() != positions.size()) throw JsonError(marks.where, "positions and turns differ in length");
  const size_t last = part.suite_cases - 1;
  part.places.reserve(positions.size());
  for (size_t i = 0; i < positions.size(); ++i) {
    part.places.push_back({number_within(positions[i], 0, last), number_within(turns[i], 0, last)});
  }
  if (const Json& turn = marks.at("stopping_turn"); !turn.is_null()) part.stopping_turn = number_within(turn, 0, last);
}

void take_cases(PartFile& part) {
  for (auto& [key, value] : part.report.as_object()) {
    if (key == "cases") part.cases = std::exchange(value.as_array(), {});
  }
  if (part.cases.size() != part.places.size()) {
    throw Error(fmt::format("{}: the part is incomplete or was edited: it has {}, and its shard ran {}", part.path,
                            counted(part.cases.size(), "case"), part.places.size()));
  }
  const Json totals = part.report.at("totals");
  part.not_run = number_within(totals.at("not_run"), 0, part.stopping_turn ? part.suite_cases : 0);
  count_cases(part.cases, part.report);
  for (const auto& [key, total] : totals.as_object()) {
    const uint64_t found = part.report.at("totals").at(key).as_uint();
    if (found == total.as_uint()) continue;
    throw JsonError(total.where,
                    fmt::format("the total '{}' is {}, but the cases give {}", key, total.as_uint(), found));
  }
}

// Under --fail-fast, the order of the cases decides which of them run.
auto identity_of(const PartFile& part) {
  return std::tuple(part.command.name, part.tool_version, part.shard.count, part.command.options, part.suite,
                    part.suite_cases, part.has_option("--fail-fast") ? part.order : "");
}

std::string options_beyond(const PartFile& part, const PartFile& other) {
  std::string text;
  for (const std::string& option : part.command.options) text += other.has_option(option) ? "" : " " + option;
  return text;
}

std::string options_difference(const PartFile& part, const PartFile& model) {
  const std::string added = options_beyond(part, model);
  const std::string lacking = options_beyond(model, part);
  if (added.empty() && lacking.empty()) return "the runners in another order than " + model.path;
  if (added.empty()) return fmt::format("other options: only {} had{}", model.path, lacking);
  if (lacking.empty()) return fmt::format("other options:{}, which {} did not have", added, model.path);
  return fmt::format("other options:{}, where {} had{}", added, model.path, lacking);
}

std::string why_foreign(const PartFile& part, const PartFile& model) {
  if (part.command.name != model.command.name) {
    return fmt::format("is a part of `{}`, and {} of `{}`", part.command.name, model.path, model.command.name);
  }
  if (part.tool_version != model.tool_version) {
    return fmt::format("was written by msverify {}, and {} by {}", part.tool_version, model.path, model.tool_version);
  }
  if (part.shard.count != model.shard.count) {
    return fmt::format("is of a split into {}, and {} of one into {}", part.shard.count, model.path, model.shard.count);
  }
  if (part.command.options != model.command.options) return "was run with " + options_difference(part, model);
  if (part.suite_cases != model.suite_cases) {
    return fmt::format("is of another suite: one of {}, where {} has {}", counted(part.suite_cases, "case"), model.path,
                       model.suite_cases);
  }
  if (part.suite != model.suite) {
    return fmt::format("is of another suite than {}: the files differ in their paths or their contents", model.path);
  }
  return fmt::format("had the files in another order than {}, which matters under --fail-fast", model.path);
}

// The first of the largest group of parts that belong together.
const PartFile& model_among(const std::vector<PartFile>& parts) {
  std::map<decltype(identity_of(parts.front())), size_t> sizes;
  for (const PartFile& part : parts) ++sizes[identity_of(part)];
  return *std::max_element(parts.begin(), parts.end(), [&](const PartFile& a, const PartFile& b) {
    return sizes[identity_of(a)] < sizes[identity_of(b)];
  });
}

std::vector<PartFile> by_index(std::vector<PartFile> parts, std::vector<std::string>& problems) {
  const PartFile& model = model_among(parts);
  const size_t count = model.shard.count;
  std::vector<PartFile*> found(count);
  for (PartFile& part : parts) {
    if (identity_of(part) != identity_of(model)) {
      problems.push_back(fmt::format("{}: the part is foreign: it {}", part.path, why_foreign(part, model)));
    } else if (PartFile*& earlier = found[part.shard.index - 1]; earlier != nullptr) {
      problems.push_back(fmt::format("{}: shard {}/{} is repeated: {} has it already", part.path, part.shard.index,
                                     count, earlier->path));
    } else {
      earlier = &part;
    }
  }
  std::vector<PartFile> sorted;
  for (size_t i = 0; i < count; ++i) {
    if (found[i] == nullptr) {
      problems.push_back(fmt::format("shard {}/{} is missing", i + 1, count));
    } else {
      sorted.push_back(std::move(*found[i]));
    }
  }
  return sorted;
}

[[noreturn]] void refuse(const std::vector<std::string>& problems) {
  std::string message = "the parts cannot be merged:";
  for (size_t i = 0; i < std::min(problems.size(), kProblemsShown); ++i) {
    message += "\n  " + msconv::printable(problems[i]);
  }
  if (problems.size() > kProblemsShown) message += fmt::format("\n  and {} more", problems.size() - kProblemsShown);
  throw Error(message);
}

}  // namespace

bool PartFile::has_option(const std::string& option) const {
  return std::find(command.options.begin(), command.options.end(), option) != command.options.end();
}

// `compare` counts its cases by verdict, and `golden check` by change.
void count_cases(const Json::Array& cases, Json& report) {
  Json totals = report.at("totals");
  for (auto& [key, total] : totals.as_object()) {
    if (key != "not_run" && key != "skipped_files") total = 0;
  }
  std::map<std::string_view, size_t> verdicts;
  for (const Json& each : cases) {
    const Json* change = each.find("change");
    add_one(totals, change != nullptr ? *change : each.at("verdict"));
    const std::string& verdict = each.at("verdict").as_string();
    ++verdicts[verdict];
    const bool is_unchanged = change != nullptr && (verdict == "pass" || verdict == "undecided");
    if (is_unchanged && each.at("wrong_in_both").as_bool()) add_one(totals, "unchanged_but_wrong");
  }
  report.set("totals", std::move(totals));
  size_t known = 0;
  for (const Verdict verdict : {Verdict::Pass, Verdict::Undecided, Verdict::Fail, Verdict::Error}) {
    known += verdicts[verdict_name(verdict)];
    if (verdicts[verdict_name(verdict)] > 0) report.set("verdict", verdict_name(verdict));
  }
  if (known != cases.size()) throw JsonError(report.where, "a case has no known verdict");
}

PartFile read_part_file(const std::string& path) {
  PartFile part{.path = path};
  try {
    part.report = msconv::parse_json(msconv::read_file(path));
    const Json* marks = part.report.find("shard");
    if (marks == nullptr) {
      throw Error(path + ": not a part, which is the --json of `compare` or `golden check` with --shard");
    }
    read_marks(*marks, part);
    std::erase_if(part.report.as_object(), [](const auto& member) { return member.first == "shard"; });
    view_of(part.report, "", {});  // What cannot be shown is found while its file can still be named.
    take_cases(part);
  } catch (const JsonError& error) {
    throw Error(
        fmt::format("{}:{}:{}: the part is damaged: {}", path, error.where.line, error.where.column, error.what()));
  }
  return part;
}

std::vector<PartFile> read_all_parts(const std::vector<std::string>& paths) {
  std::vector<PartFile> parts;
  std::vector<std::string> problems;
  for (const std::string& path : paths) {
    try {
      parts.push_back(read_part_file(path));
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }
  if (!parts.empty()) parts = by_index(std::move(parts), problems);
  if (!problems.empty() || parts.empty()) refuse(problems);

  size_t cases = 0;
  for (const PartFile& part : parts) cases += part.cases.size() + part.not_run;
  if (cases != parts.front().suite_cases) {
    refuse(
        {fmt::format("they account for {}, and the suite has {}", counted(cases, "case"), parts.front().suite_cases)});
  }
  return parts;
}

}  // namespace msverify
