// One page that needs no other file: the verdict, the most urgent case, the tables, and the other cases.
#include <fmt/core.h>

#include <algorithm>

#include "libconvert/report/escape.h"
#include "libconvert/support/text.h"
#include "libverify/report/page.h"
#include "libverify/report/report_view.h"
#include "libverify/report/verdict_picture.h"

namespace msverify {
namespace {

using msconv::report::Entry;
using msconv::report::Outcome;
using msconv::report::xml_text;

// These keep a page of thousands of cases quick. A hidden row or case costs a browser little.
constexpr size_t kRowsShown = 200;
constexpr size_t kCasesShown = 20;
constexpr size_t kCasesOpen = 5;
constexpr size_t kMostNodeRows = 10'000;
constexpr size_t kMostDrawingBytes = 4 << 20;

struct Column {
  std::string_view heading;
  int width = 0;  // In pixels; 0 shares what is left.
  bool is_numeric = false;
};

std::string badge(Outcome outcome) { return fmt::format(R"(<span class="badge {0}">{0}</span>)", name_of(outcome)); }

std::string pattern_line(const std::string& pattern) {
  return pattern.empty() ? "" : R"(<p class="pattern">)" + xml_text(pattern) + "</p>";
}

std::string text_cell(std::string_view text) { return "<td>" + xml_text(text); }

std::string verdict_cell(Outcome outcome) {
  return fmt::format(R"(<td data-key="{}">{})", static_cast<int>(outcome), badge(outcome));
}

std::string ratio_cell(std::optional<double> ratio) {
  return fmt::format(R"(<td class="number" data-key="{}">{})", ratio.value_or(-1), msconv::report::ratio_text(ratio));
}

std::string table(std::string_view id, std::string_view heading, const std::vector<Column>& columns,
                  const std::vector<std::string>& rows) {
  std::string html = fmt::format(R"(<section class="table" id="{}"><h2>{}</h2>)"
                                 R"(<input type="search" placeholder="Filter" aria-label="Filter" hidden>)"
                                 R"(<button class="more" hidden></button><div><table><thead><tr>)",
                                 id, heading);
  for (const Column& column : columns) {
    html += fmt::format("<th{}{}{}><button>{}</button>", column.is_numeric ? " data-numeric" : "",
                        column.is_numeric && column.heading != "Verdict" ? R"( class="number")" : "",
                        column.width > 0 ? fmt::format(R"( style="width:{}px")", column.width) : "", column.heading);
  }
  html += "</tr></thead><tbody>\n";
  for (size_t i = 0; i < rows.size(); ++i)
    html.append(i < kRowsShown ? "<tr>" : "<tr hidden>").append(rows[i]) += "</tr>\n";
  return html + "</tbody></table></div></section>\n";
}

std::string key_to(const msconv::Picture& picture) {
  std::string html;
  for (const MarkMeaning& each : kMarks) {
    const auto has_it = [&](const msconv::Picture::Box& box) { return box.mark == each.mark; };
    if (std::any_of(picture.boxes.begin(), picture.boxes.end(), has_it)) {
      html += fmt::format(R"(<i class="{}"></i>{})", each.mark, each.meaning);
    }
  }
  return html;
}

class HtmlPage {
 public:
  explicit HtmlPage(const ReportView& view)
      : view_(view), summary_(view.summary), order_(summary_.by_urgency()), has_card_(order_.size()) {}

  std::string write() {
    std::string first;
    std::string others;
    size_t cards = 0;
    for (const size_t index : order_) {
      const Entry& entry = summary_.entries[index];
      const bool has_graph = view_.cases[index].graph != nullptr && drawing_bytes_ < kMostDrawingBytes;
      if (entry.outcome == Outcome::Pass && entry.lines.empty() && !has_graph) continue;
      const bool is_open = cards == 0 || (entry.outcome != Outcome::Pass && cards < kCasesOpen);
      (cards == 0 ? first : others) += card(index, is_open ? " open" : (cards > kCasesShown ? " hidden" : ""));
      has_card_[index] = true;
      ++cards;
    }
    if (cards > kCasesShown + 1) others += R"(<p class="note">A name in the tables opens any other case.</p>)";
    return fmt::format(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" "
        "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
        "<title>{}: {}</title>\n<style>{}</style>\n"
        "<noscript><style>tr[hidden] {{ display: table-row !important; }} "
        ".case[hidden] {{ display: block !important; }}</style></noscript></head><body>\n"
        "{}{}{}{}{}{}<script>{}</script></body></html>\n",
        msconv::upper_case(name_of(summary_.outcome)), xml_text(summary_.headline()), kPageStyle, header(), first,
        case_table(), node_table(), others.empty() ? "" : "<h2>Other cases</h2>\n", others, kPageScript);
  }

 private:
  std::string header() const {
    std::string shares;
    for (const Outcome outcome : msconv::report::kOutcomes) {
      const size_t count = summary_.count(outcome);
      if (count > 0) shares += fmt::format(R"(<i class="{}" style="flex:{}"></i>)", name_of(outcome), count);
    }
    std::string remarks = xml_text(summary_.command);
    for (const std::string& remark : summary_.remarks) remarks += " · " + xml_text(remark);
    return fmt::format("<header class=\"{}\"><h1><b>{}</b> {}</h1><div class=\"shares\">{}</div><p>{}</p></header>\n",
                       name_of(summary_.outcome), msconv::upper_case(name_of(summary_.outcome)),
                       xml_text(summary_.headline()), shares, remarks);
  }

  std::string graph(const msconv::Picture& picture) {
    std::string svg;
    try {
      svg = to_svg(picture);
    } catch (const msconv::Error& error) {
      return R"(<p class="note">)" + xml_text(error.what()) + "</p>";
    }
    drawing_bytes_ += svg.size();
    if (svg.size() > kMostDrawingBytes) return R"(<p class="note">The graph has too many arrows to draw.</p>)";
    return fmt::format(R"(<div class="graph">{}</div><p class="key"><button class="zoom" hidden></button>{}</p>)", svg,
                       key_to(picture));
  }

  std::string tensors(const CaseView& shown) {
    std::string html;
    for (const ResultView& result : shown.results) {
      if (result.errors == nullptr || drawing_bytes_ >= kMostDrawingBytes) continue;
      html += fmt::format("<h3>{} <small>{}, from {}: {} of {} elements are wrong</small></h3>", xml_text(result.name),
                          xml_text(result.type), xml_text(result.op), result.outside.value_or(0),
                          result.elements.value_or(0));
      if (shown.results.size() > 1) html += "<p>" + xml_text(result.cause) + "</p>" + pattern_line(result.pattern);
      const std::string figures = survey_figures(*result.errors, shown.has_tolerances ? "tolerance" : "radius");
      drawing_bytes_ += figures.size();
      html += figures;
    }
    return html;
  }

  std::string card(size_t index, std::string_view state) {
    const Entry& entry = summary_.entries[index];
    const CaseView& shown = view_.cases[index];
    std::string html = fmt::format(
        R"(<details class="case" id="case-{}"{}><summary>{} <b>{}</b> <span class="note">{}</span></summary><div><p>{}</p>)",
        index, state, badge(entry.outcome), xml_text(entry.title()), xml_text(entry.group), xml_text(entry.cause));
    html += pattern_line(entry.pattern);
    if (!entry.repeat.empty()) html += R"(<pre class="repeat">)" + xml_text(entry.repeat) + "</pre>";
    std::string panes;
    if (shown.graph != nullptr && drawing_bytes_ < kMostDrawingBytes) panes = "<div>" + graph(*shown.graph) + "</div>";
    const std::string figures = tensors(shown);
    if (!figures.empty()) panes += R"(<div class="tensors">)" + figures + "</div>";
    if (!panes.empty()) html += R"(<div class="panes">)" + panes + "</div>";
    if (entry.outcome == Outcome::Fail && panes.empty() && !entry.repeat.empty() && order_.size() > kCasesShown) {
      html += R"(<p class="note">This page has no room for its figures. Add --html to the command to see them.</p>)";
    }
    std::string lines;
    for (const std::string& line : entry.lines) lines += xml_text(line) + "\n";
    if (!lines.empty()) html += "<pre>" + lines + "</pre>";
    return html + "</div></details>\n";
  }

  std::string name_cell(size_t index) const {
    const std::string name = xml_text(summary_.entries[index].title());
    return has_card_[index] ? fmt::format(R"(<td><a href="#case-{}">{}</a>)", index, name) : "<td>" + name;
  }

  std::string case_table() const {
    std::vector<std::string> rows;
    rows.reserve(order_.size());
    for (const size_t index : order_) {
      const Entry& entry = summary_.entries[index];
      rows.push_back(verdict_cell(entry.outcome) + name_cell(index) + text_cell(view_.cases[index].runner) +
                     ratio_cell(entry.ratio) + text_cell(entry.cause) + text_cell(entry.pattern));
    }
    return table(
        "cases", "Cases",
        {{"Verdict", 104, true}, {"Case", 250}, {"Runner", 150}, {"Worst ratio", 112, true}, {"Cause"}, {"Pattern"}},
        rows);
  }

  // Those that do not pass come first, each in its order of execution.
  std::string node_table() const {
    std::vector<std::string> rows;
    size_t total = 0;
    const bool names_cases = order_.size() > 1;
    for (const bool passes : {false, true}) {
      for (const size_t index : order_) {
        for (const ResultView& result : view_.cases[index].results) {
          if ((result.outcome == Outcome::Pass) != passes || ++total > kMostNodeRows) continue;
          const std::string node = result.node == result.name ? result.node : result.node + " → " + result.name;
          rows.push_back(verdict_cell(result.outcome) + (names_cases ? name_cell(index) : "") + text_cell(node) +
                         text_cell(result.op) + text_cell(result.type) + ratio_cell(result.ratio) +
                         R"(<td class="number">)" + (result.outside ? std::to_string(*result.outside) : "") +
                         text_cell(result.pattern_kind));
        }
      }
    }
    if (rows.empty()) return "";
    std::vector<Column> columns{
        {"Verdict", 104, true}, {"Node"},       {"Operator", 140}, {"Type", 190}, {"Worst ratio", 112, true},
        {"Outside", 92, true},  {"Pattern", 88}};
    if (names_cases) columns.insert(columns.begin() + 1, {"Case"});
    const bool is_cut = total > rows.size();
    return table("nodes", is_cut ? fmt::format("Nodes: {} of {}; --csv has all", rows.size(), total) : "Nodes", columns,
                 rows);
  }

  const ReportView& view_;
  const msconv::report::Summary& summary_;
  std::vector<size_t> order_;
  std::vector<bool> has_card_;
  size_t drawing_bytes_ = 0;
};

}  // namespace

std::string to_html(const ReportView& view) { return HtmlPage(view).write(); }

}  // namespace msverify
