#include <fmt/core.h>

#include <algorithm>

#include "libconvert/report/escape.h"
#include "libconvert/report/summary.h"
#include "libconvert/support/text.h"

namespace msconv::report {
namespace {

// In bytes. The rest of a comment's 65,536 characters is left for what a CI job writes around the report.
constexpr size_t kMostBytes = 60'000;
constexpr size_t kLongestCell = 200;
constexpr size_t kLongestLine = 400;
constexpr size_t kMostRemarks = 8;
constexpr size_t kMostLines = 30;
constexpr size_t kMostCases = 50;
constexpr size_t kMostPassesListed = 10;

std::string short_code(std::string_view text) { return code_span(cut_short(plain_line(text), kLongestCell)); }

// A table is split into cells before its code spans are read.
std::string cell(std::string_view text) {
  std::string escaped;
  for (const char c : short_code(text)) escaped += c == '|' ? "\\|" : std::string(1, c);
  return escaped;
}

// Each line is one, so only a fence at least as long could end the block.
std::string code_block(const std::string& lines, std::string_view language) {
  size_t longest_run = 2;
  for (size_t at = 0; (at = lines.find('`', at)) != std::string::npos;) {
    const size_t end = lines.find_first_not_of('`', at);
    longest_run = std::max(longest_run, end - at);
    at = end;
  }
  return fmt::format("{0}{1}\n{2}{0}\n\n", std::string(longest_run + 1, '`'), language, lines);
}

std::string details(const Entry& entry, size_t number) {
  if (entry.outcome == Outcome::Pass && entry.lines.empty()) return "";
  std::string lines;
  for (size_t i = 0; i < std::min(entry.lines.size(), kMostLines); ++i) {
    lines += cut_short(plain_line(entry.lines[i]), kLongestLine) + "\n";
  }
  if (entry.lines.size() > kMostLines) lines += fmt::format("({} more lines)\n", entry.lines.size() - kMostLines);
  // The summary holds no name, since Markdown is not read there.
  return fmt::format("<details{}><summary>Case {}: {}</summary>\n\n{}{}</details>\n\n", number == 1 ? " open" : "",
                     number, name_of(entry.outcome), lines.empty() ? "" : code_block(lines, "text"),
                     entry.repeat.empty() ? "" : code_block(plain_line(entry.repeat) + "\n", "sh"));
}

class CaseTable {
 public:
  explicit CaseTable(const std::vector<Entry>& entries)
      : has_groups_(std::any_of(entries.begin(), entries.end(), [](const Entry& e) { return !e.group.empty(); })),
        has_patterns_(std::any_of(entries.begin(), entries.end(), [](const Entry& e) { return !e.pattern.empty(); })) {}

  std::string head() const {
    return fmt::format("| | Verdict | Case |{} Cause |{}\n|--:|---|---|{}---|{}\n",
                       has_groups_ ? " Runner | Worst ratio |" : "", has_patterns_ ? " Pattern |" : "",
                       has_groups_ ? "---|--:|" : "", has_patterns_ ? "---|" : "");
  }

  std::string row(const Entry& entry, size_t number) const {
    return fmt::format("| {0} | {1}{2}{1} | {3} |{4} {5} |{6}\n", number, entry.outcome == Outcome::Pass ? "" : "**",
                       name_of(entry.outcome), cell(entry.title()),
                       has_groups_ ? fmt::format(" {} | {} |", cell(entry.group), ratio_text(entry.ratio)) : "",
                       cell(entry.cause), has_patterns_ ? fmt::format(" {} |", cell(entry.pattern)) : "");
  }

 private:
  bool has_groups_;
  bool has_patterns_;
};

}  // namespace

std::string to_markdown(const Summary& summary) {
  std::string head =
      fmt::format("## {}: {}, {}\n\n", upper_case(name_of(summary.outcome)), summary.command, summary.headline());
  for (size_t i = 0; i < std::min(summary.remarks.size(), kMostRemarks); ++i) {
    head += "- " + short_code(summary.remarks[i]) + "\n";
  }
  if (!summary.remarks.empty()) head += "\n";

  const CaseTable table(summary.entries);
  std::string rows;
  std::string sections;
  size_t shown = 0;
  size_t wanting = summary.entries.size() - summary.count(Outcome::Pass);
  for (const size_t position : summary.by_urgency()) {
    const Entry& entry = summary.entries[position];
    if (shown == kMostCases) break;
    if (entry.outcome == Outcome::Pass && entry.lines.empty() && summary.entries.size() > kMostPassesListed) continue;
    const std::string row = table.row(entry, shown + 1);
    const std::string section = details(entry, shown + 1);
    if (head.size() + rows.size() + sections.size() + row.size() + section.size() > kMostBytes) continue;
    rows += row;
    sections += section;
    ++shown;
    wanting -= entry.outcome == Outcome::Pass ? 0 : 1;
  }
  if (!rows.empty()) head += table.head() + rows + "\n";
  if (wanting > 0) head += fmt::format("Not shown: {} that did not pass.\n\n", counted(wanting, "more case"));
  return head + sections;
}

}  // namespace msconv::report
