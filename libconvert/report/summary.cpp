#include "libconvert/report/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <tuple>

#include "libconvert/report/escape.h"
#include "libconvert/support/text.h"

namespace msconv::report {
namespace {

std::string junit_counts(const std::vector<const Entry*>& entries) {
  const auto count = [&](Outcome outcome) {
    return std::count_if(entries.begin(), entries.end(), [&](const Entry* entry) { return entry->outcome == outcome; });
  };
  double seconds = 0;
  for (const Entry* entry : entries) seconds += entry->seconds;
  return fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}")", entries.size(),
                     count(Outcome::Fail), count(Outcome::Error), count(Outcome::Undecided), seconds);
}

std::string junit_body(const Entry& entry) {
  std::string text;
  for (const std::string& line : entry.lines) text += xml_text(line) + "\n";
  if (entry.outcome == Outcome::Pass) return text.empty() ? "" : "      <system-out>" + text + "</system-out>\n";
  if (!entry.repeat.empty()) text += fmt::format("{:<12}{}\n", "repeat", xml_text(entry.repeat));
  const std::string message = xml_text(entry.pattern.empty() ? entry.cause : entry.cause + "; " + entry.pattern);
  if (entry.outcome == Outcome::Undecided) {
    return fmt::format("      <skipped message=\"undecided: {}\"/>\n      <system-out>{}</system-out>\n", message,
                       text);
  }
  return fmt::format("      <{0} type=\"{1}\" message=\"{2}\">{3}</{0}>\n",
                     entry.outcome == Outcome::Fail ? "failure" : "error", name_of(entry.outcome), message, text);
}

}  // namespace

std::string_view name_of(Outcome outcome) {
  constexpr std::array<std::string_view, 4> kNames{"pass", "undecided", "fail", "error"};
  return kNames.at(static_cast<size_t>(outcome));
}

size_t Summary::count(Outcome wanted) const {
  return static_cast<size_t>(
      std::count_if(entries.begin(), entries.end(), [&](const Entry& entry) { return entry.outcome == wanted; }));
}

std::string Summary::headline() const {
  std::string text = counted(entries.size(), "case");
  std::string_view separator = ": ";
  for (const Outcome each : kOutcomes) {
    if (count(each) == 0) continue;
    text += fmt::format("{}{} {}", separator, count(each), name_of(each));
    separator = ", ";
  }
  return text;
}

std::vector<size_t> Summary::by_urgency() const {
  std::vector<size_t> order(entries.size());
  std::iota(order.begin(), order.end(), 0);
  const auto urgency = [&](size_t i) {
    return std::tuple(entries[i].outcome == Outcome::Fail, entries[i].outcome, entries[i].ratio, entries.size() - i);
  };
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return urgency(a) > urgency(b); });
  return order;
}

std::string ratio_text(std::optional<double> ratio) {
  if (!ratio) return "";
  return *ratio >= std::numeric_limits<double>::max() ? "inf" : fmt::format("{:.3g}", *ratio);
}

std::string to_junit(const Summary& summary) {
  std::vector<const Entry*> entries;
  Outcome gravest = Outcome::Pass;
  for (const Entry& entry : summary.entries) {
    entries.push_back(&entry);
    gravest = std::max(gravest, entry.outcome);
  }
  // Readers look only at the tests, so what is wrong with the run as a whole has to be one.
  const Entry whole{.name = "the run as a whole",
                    .outcome = summary.outcome,
                    .cause = summary.remarks.empty() ? summary.headline() : summary.remarks.front(),
                    .lines = summary.remarks};
  if (summary.outcome > gravest) entries.push_back(&whole);

  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"{0}\" {1}>\n  <testsuite name=\"{0}\" {1}>\n",
      xml_text(summary.command), junit_counts(entries));
  std::map<std::string, int> uses;  // GitLab shows only one of the tests that share a class and a name.
  for (const Entry* entry : entries) {
    std::string group = xml_text(entry->group);
    std::replace(group.begin(), group.end(), '.', '_');  // Jenkins splits a class at its last dot.
    const std::string names = fmt::format(R"(classname="{}{}{}" name="{})", xml_text(summary.command),
                                          group.empty() ? "" : ".", group, xml_text(entry->title()));
    const int use = ++uses[names];
    const std::string body = junit_body(*entry);
    xml += fmt::format("    <testcase {}{}\" time=\"{:.3f}\"{}\n", names, use > 1 ? fmt::format(" ({})", use) : "",
                       entry->seconds, body.empty() ? "/>" : ">\n" + body + "    </testcase>");
  }
  std::string remarks;
  for (const std::string& remark : summary.remarks) remarks += xml_text(remark) + "\n";
  if (!remarks.empty()) xml += "    <system-out>" + remarks + "</system-out>\n";
  return xml + "  </testsuite>\n</testsuites>\n";
}

std::string csv_row(const std::vector<std::string>& fields) {
  std::string row;
  for (const std::string& field : fields) row.append(csv_field(field)).push_back(',');
  row.back() = '\n';
  return row;
}

}  // namespace msconv::report
