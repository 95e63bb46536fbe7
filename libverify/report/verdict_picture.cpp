#include "libverify/report/verdict_picture.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "libverify/dumps/matching/dump_report.h"
#include "libverify/report/batch.h"

namespace msverify {
namespace {

using msconv::Picture;
using Marks = std::map<std::string_view, std::string_view>;  // By name.

constexpr size_t kMostBoxes = 1500;

// An empty mark is the mildest.
std::string_view graver(std::string_view a, std::string_view b) {
  for (const MarkMeaning& each : kMarks) {
    if (each.mark == a || each.mark == b) return each.mark;
  }
  return a;
}

void add_mark(Marks& marks, std::string_view name, std::string_view mark) { marks[name] = graver(marks[name], mark); }

Marks marks_of_nodes(const CaseReport& report) {
  Marks marks;
  for (const NodeRef& culprit : report.culprits) add_mark(marks, culprit.name, "fail");
  if (!report.culprits.empty()) return marks;
  for (const ResultJudgement& result : report.judgement.results) {
    add_mark(marks, result.producer.name, verdict_name(result.verdict));
    if (result.undecided_by) add_mark(marks, result.undecided_by->name, "undecided");
  }
  if (!report.dump) return marks;
  for (const DumpedNode& node : report.dump->nodes) {
    if (node.inherits_error) add_mark(marks, node.node.name, "inherits");
    const std::string_view shared = node.verdict == Verdict::Fail ? "suspect" : verdict_name(node.verdict);
    for (const std::string& fused : node.fused) add_mark(marks, fused, shared);
  }
  return marks;
}

void mark_outputs(const CaseReport& report, Picture& picture) {
  Marks by_name;
  std::map<size_t, std::string_view> by_index;
  for (const ResultJudgement& result : report.judgement.results) {
    by_name[result.name] = by_index[result.index] = verdict_name(result.verdict);
  }
  size_t index = 0;
  for (Picture::Box& box : picture.boxes) {
    if (box.kind != Picture::Kind::Output) continue;
    box.mark = by_name.contains(box.node) ? by_name[box.node] : by_index[index];
    if (box.mark.empty()) box.mark = "unjudged";
    ++index;
  }
}

// Where only final results were judged, a node without a verdict takes one from the results that it leads to.
void mark_operators(const CaseReport& report, Picture& picture) {
  Marks own = marks_of_nodes(report);
  std::vector<std::string_view> from_readers(picture.boxes.size());
  for (size_t i = picture.boxes.size(); i-- > 0;) {
    Picture::Box& box = picture.boxes[i];
    if (box.kind != Picture::Kind::Operator) continue;
    box.mark = own[box.node].empty() ? graver(from_readers[i], "unjudged") : own[box.node];
    if (report.node_by_node || !report.culprits.empty()) continue;
    const bool is_suspect = box.mark == "fail" || box.mark == "suspect";
    if (!is_suspect && box.mark != "pass") continue;
    for (const size_t source : box.sources) {
      from_readers[source] = graver(from_readers[source], is_suspect ? "suspect" : "pass");
    }
  }
}

void keep_part(Picture& picture) {
  std::vector<Picture::Box>& boxes = picture.boxes;
  const auto wrong = std::find_if(boxes.begin(), boxes.end(), [](const auto& box) { return box.mark == "fail"; });
  const size_t middle = wrong == boxes.end() ? 0 : static_cast<size_t>(wrong - boxes.begin());
  const size_t first = std::min(middle - std::min(middle, kMostBoxes / 2), boxes.size() - kMostBoxes);
  picture.title += fmt::format(" (only {} of {} boxes are drawn)", kMostBoxes, boxes.size());
  boxes.erase(boxes.begin(), boxes.begin() + static_cast<std::ptrdiff_t>(first));
  boxes.resize(kMostBoxes);
  boxes.shrink_to_fit();
  for (Picture::Box& box : boxes) {
    std::erase_if(box.sources, [&](size_t source) { return source < first || source >= first + kMostBoxes; });
    for (size_t& source : box.sources) source -= first;
  }
}

bool wants_picture(const CaseReport& report, const CaseOptions& options) {
  return report.verdict != Verdict::Pass || options.draws_passing_graph;
}

}  // namespace

void add_picture(const PreparedCase& prepared, const CaseOptions& options, CaseReport& report) {
  if (wants_picture(report, options)) add_picture(prepared.job().whole().graph, options, report);
}

void add_picture(const msconv::Graph& whole, const CaseOptions& options, CaseReport& report) {
  if (!wants_picture(report, options)) return;
  Picture picture = msconv::picture_of(whole);
  mark_outputs(report, picture);
  mark_operators(report, picture);
  if (picture.boxes.size() > kMostBoxes) keep_part(picture);
  report.picture = std::make_shared<Picture>(std::move(picture));
}

}  // namespace msverify
