#include "libverify/suite/merge.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "libconvert/support/text.h"
#include "libverify/report/figure_json.h"
#include "libverify/report/report_view.h"
#include "libverify/suite/part_file.h"

namespace msverify {
namespace {

using msconv::counted;
using msconv::Json;
using msconv::report::Entry;

constexpr size_t kCasesShown = 5;

Verdict verdict_named(std::string_view name) {
  for (const Verdict verdict : {Verdict::Pass, Verdict::Fail, Verdict::Undecided}) {
    if (name == verdict_name(verdict)) return verdict;
  }
  return Verdict::Error;
}

const std::string& name_of(const Json& each) {
  const Json* path = each.find("path");
  return (path != nullptr ? *path : each.at("name")).as_string();
}

// Each shard runs its cases in the suite's order, so all before the earliest stop have run.
size_t last_turn_of(const std::vector<PartFile>& parts) {
  size_t last = std::numeric_limits<size_t>::max();
  for (const PartFile& part : parts) last = std::min(last, part.stopping_turn.value_or(last));
  return last;
}

Json::Array cases_in_order(std::vector<PartFile>& parts) {
  struct Placed {
    std::string_view name;
    size_t position;
    Json* json;
  };
  const bool is_one_order =
      std::all_of(parts.begin(), parts.end(), [&](const PartFile& part) { return part.order == parts.front().order; });
  const size_t last_turn = last_turn_of(parts);
  std::vector<Placed> placed;
  for (PartFile& part : parts) {
    for (size_t i = 0; i < part.cases.size(); ++i) {
      if (part.places[i].turn > last_turn) continue;
      // If the shards were given the files in several orders, the run to stand for is one that had them sorted.
      const size_t position = part.places[i].position;
      placed.push_back(is_one_order ? Placed{"", position, &part.cases[i]}
                                    : Placed{name_of(part.cases[i]), position % part.cases_per_file, &part.cases[i]});
    }
  }
  std::stable_sort(placed.begin(), placed.end(), [](const Placed& a, const Placed& b) {
    return std::tie(a.name, a.position) < std::tie(b.name, b.position);
  });
  Json::Array cases;
  cases.reserve(placed.size());
  for (const Placed& each : placed) cases.push_back(std::move(*each.json));
  return cases;
}

Verdict verdict_of(msconv::report::Outcome outcome) { return verdict_named(msconv::report::name_of(outcome)); }

std::string row(std::string_view label, std::string_view text) { return fmt::format("{:<12}{}", label, text); }

std::string subject_of(const Entry& entry) {
  return entry.group.empty() ? entry.title() : entry.title() + " against " + entry.group;
}

}  // namespace

MergedReport merge_parts(const std::vector<std::string>& paths) {
  std::vector<PartFile> parts = read_all_parts(paths);
  const PartFile& first = parts.front();
  MergedReport merged{.report = first.report,
                      .parts = parts.size(),
                      .command = first.command.name,
                      .allows_undecided = first.has_option("--allow-undecided")};
  Json::Array cases = cases_in_order(parts);
  trim_figures(cases);

  Json totals = merged.report.at("totals");
  totals.set("not_run", uint64_t{first.suite_cases - cases.size()});
  // A shard that starts late may find the others' reports among the suite's files.
  for (const PartFile& part : parts) {
    const Json* skipped = part.report.at("totals").find("skipped_files");
    if (skipped != nullptr)
      totals.set("skipped_files", std::min(skipped->as_uint(), totals.at("skipped_files").as_uint()));
  }
  merged.report.set("totals", std::move(totals));
  merged.report.set("verdict", verdict_name(Verdict::Error));
  count_cases(cases, merged.report);
  merged.report.set("cases", std::move(cases));
  merged.verdict = verdict_named(merged.report.at("verdict").as_string());
  return merged;
}

Lines merged_text(const MergedReport& merged, bool verbose) {
  const msconv::report::Summary summary = view_of(merged.report, "", {}).summary;
  Lines lines{{summary.headline(), merged.verdict}, {row("merged", counted(merged.parts, "part"))}};
  for (const std::string& remark : summary.remarks) lines.push_back({row("", remark)});

  const std::vector<size_t> order = summary.by_urgency();
  const size_t wanting = order.size() - summary.count(msconv::report::Outcome::Pass);
  for (size_t i = 0; i < (verbose ? order.size() : std::min(wanting, kCasesShown)); ++i) {
    const Entry& entry = summary.entries[order[i]];
    if (verbose || i == 0) lines.push_back({""});
    lines.push_back({subject_of(entry), verdict_of(entry.outcome)});
    if (!entry.cause.empty()) lines.push_back({"  " + entry.cause});
    if (!entry.pattern.empty()) lines.push_back({"  " + entry.pattern});
    if (!entry.repeat.empty()) lines.push_back({row("  repeat", entry.repeat)});
  }
  if (verbose || wanting == 0) return lines;
  if (wanting > kCasesShown) lines.push_back({fmt::format("(-v or --json shows {} more)", wanting - kCasesShown)});
  return lines;
}

}  // namespace msverify
