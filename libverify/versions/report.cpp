#include "libverify/versions/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "libconvert/support/text.h"
#include "libverify/report/text_report.h"

namespace msverify::versions {
namespace {

using msconv::Json;

constexpr size_t kMostChangesShown = 12;
constexpr size_t kLineWidth = 110;

std::string replay_command(const Report& report, const Comparison& comparison, const std::string& release) {
  const Witness& witness = *comparison.witness;
  std::vector<std::string> words{report.program, "run", witness.graph_path, "--inputs", witness.directory};
  if (!witness.graph) {
    words.insert(words.end(), report.flags.begin(), report.flags.end());
  } else if (!comparison.chip.empty()) {
    words.insert(words.end(), {"--target", comparison.chip});
  }
  words.insert(words.end(), {"--ms-version", release, "-o", "results-" + release});
  std::string command;
  for (const std::string& word : words) command += (command.empty() ? "" : " ") + shell_quoted(word);
  return command;
}

// The sign of a NaN means nothing.
std::string number_text(double number) { return std::isnan(number) ? "NaN" : fmt::format("{}", number); }

std::string change_text(const Change& change, bool names_node) {
  std::string text;
  if (names_node && !change.node.empty()) {
    text = change.node + (change.op.empty() || change.op == change.node ? ": " : " (" + change.op + "): ");
  }
  text += change.message;
  if (!change.rule.empty()) text += " [" + change.rule + "]";
  if (!change.since.empty()) text += fmt::format(" [{}{}]", change.since, change.is_inferred ? ", inferred" : "");
  return text;
}

std::string_view headline(const Comparison& comparison) {
  switch (comparison.outcome()) {
    case Outcome::Same:
      return "the same rules, shapes and steps";
    case Outcome::Rounding:
      return "the same function, rounded differently";
    case Outcome::Undecided:
      return "it is not known whether the function changes";
    case Outcome::Error:
      return "nothing was compared";
    case Outcome::Changed:
      break;
  }
  const Change::Kind gravest = comparison.changes[0].kind;
  if (gravest <= Change::Kind::Accepted) return "only one release takes it";
  if (gravest <= Change::Kind::Expanded) return "only one release expands it";
  return gravest == Change::Kind::Function ? "a different function" : "different results";
}

class TextWriter {
 public:
  TextWriter(const Report& report, bool verbose) : report_(report), verbose_(verbose) {}

  std::vector<ReportLine> run() && {
    if (report_.files.size() == 1) {
      add_file(report_.files[0]);
    } else if (!report_.files.empty()) {
      add_files();
    }
    if (report_.operators) add_table(*report_.operators);
    for (const std::string& note : report_.notes) add_row("note", note);
    return std::move(lines_);
  }

 private:
  void add_row(std::string_view label, std::string_view text) {
    for (size_t start = 0; start < text.size();) {
      const size_t end = std::min(text.find('\n', start), text.size());
      lines_.push_back({fmt::format("  {:<9} {}", start == 0 ? label : "", text.substr(start, end - start))});
      start = end + 1;
    }
  }

  void add_gap() {
    if (!lines_.empty()) lines_.emplace_back();
  }

  template <typename Items, typename OutcomeOf>
  void add_totals(const Items& items, std::string_view noun, OutcomeOf outcome_of) {
    std::map<Outcome, size_t, std::greater<>> counts;
    for (const auto& item : items) ++counts[outcome_of(item)];
    std::string text;
    for (const auto& [outcome, count] : counts)
      text += fmt::format("{} {} {}", text.empty() ? "" : ",", count, name_of(outcome));
    add_gap();
    lines_.push_back(
        {fmt::format("{} from {} to {}:{}", msconv::counted(items.size(), noun), report_.from, report_.to, text),
         counts.begin()->first});
  }

  void add_changes(const Comparison& comparison) {
    const std::vector<Change>& changes = comparison.changes;
    const size_t shown = verbose_ ? changes.size() : std::min(changes.size(), kMostChangesShown);
    for (size_t i = 0; i < shown; ++i) {
      add_row(name_of(changes[i].kind), change_text(changes[i], comparison.request.empty()));
      if (!verbose_) continue;
      for (const msconv::GraphChange& step : changes[i].steps) add_row("", "  " + step.message);
    }
    if (shown < changes.size()) add_row("", fmt::format("and {} more; -v lists them", changes.size() - shown));
  }

  void add_witness(const Comparison& comparison) {
    const Witness& witness = *comparison.witness;
    add_row("witness", fmt::format("out{}{} was {} and is {}, in fp64, on inputs {}", witness.result,
                                   msconv::to_string(witness.position), number_text(witness.before),
                                   number_text(witness.after), witness.recipe));
    if (witness.graph && comparison.request.empty()) {
      add_row("", fmt::format("it is for {} alone, as {} has it", witness.graph->nodes[0].name, witness.graph_path));
    }
    if (!witness.shows_in_declared_types) {
      add_row("", "rounding to the declared types hides this difference, so a replay need not show it");
    }
    if (!witness.directory.empty()) add_row("replay", replay_command(report_, comparison, report_.from));
  }

  void add_file(const Comparison& file) {
    add_gap();
    lines_.push_back(
        {fmt::format("{} from {} to {}: {}", file.path, report_.from, report_.to, headline(file)), file.outcome()});
    add_row("error", file.error);
    add_changes(file);
    if (file.witness) add_witness(file);
    const size_t shown = verbose_ ? file.notes.size() : std::min(file.notes.size(), kMostChangesShown / 2);
    for (size_t i = 0; i < shown; ++i) add_row("note", file.notes[i]);
    if (shown < file.notes.size()) add_row("", fmt::format("and {} more; -v lists them", file.notes.size() - shown));
  }

  void add_files() {
    add_totals(report_.files, "file", [](const Comparison& file) { return file.outcome(); });
    if (report_.skipped > 0) add_row("skipped", msconv::counted(report_.skipped, "other file"));
    for (const Comparison& file : report_.files) {
      if (verbose_ || !file.changes.empty() || !file.error.empty()) add_file(file);
    }
  }

  void add_names(std::string_view label, const std::vector<std::string>& names) {
    std::string text;
    size_t line_start = 0;
    for (const std::string& name : names) {
      const bool is_full = text.size() - line_start + name.size() > kLineWidth;
      if (!text.empty()) text += is_full ? ",\n" : ", ";
      if (is_full) line_start = text.size();
      text += name;
    }
    add_row(label, text);
  }

  void add_operator(const OperatorRow& row) {
    add_gap();
    lines_.push_back({row.probes == 0 ? row.op + ": " + row.reason : row.op, row.outcome});
    for (const Comparison& finding : row.findings) {
      add_row("call", finding.request);
      add_changes(finding);
      if (finding.witness) add_witness(finding);
    }
  }

  void add_table(const std::vector<OperatorRow>& rows) {
    add_totals(rows, "composite", [](const OperatorRow& row) { return row.outcome; });
    std::vector<std::string> same;
    std::vector<std::string> absent;
    for (const Outcome outcome :
         {Outcome::Error, Outcome::Changed, Outcome::Undecided, Outcome::Rounding, Outcome::Same}) {
      for (const OperatorRow& row : rows) {
        if (row.outcome != outcome) continue;
        if (outcome != Outcome::Same || !row.findings.empty()) {
          add_operator(row);
        } else {
          (row.probes == 0 ? absent : same).push_back(row.op);
        }
      }
    }
    if (same.empty() && absent.empty()) return;
    add_gap();
    lines_.push_back({"the others, on every call that was probed", Outcome::Same});
    add_names("in both", same);
    add_names("neither", absent);
  }

  const Report& report_;
  bool verbose_;
  std::vector<ReportLine> lines_;
};

void set_if_any(Json& object, std::string_view key, const std::string& text) {
  if (!text.empty()) object.set(key, text);
}

Json change_json(const Change& change) {
  Json json;
  json.set("kind", name_of(change.kind)).set("message", change.message);
  set_if_any(json, "node", change.node);
  set_if_any(json, "op", change.op);
  set_if_any(json, "rule", change.rule);
  set_if_any(json, "trait", change.trait);
  if (!change.since.empty()) json.set("since", change.since).set("inferred", change.is_inferred);
  if (!change.steps.empty()) json.set("steps", changes_json(change.steps));
  return json;
}

Json witness_json(const Report& report, const Comparison& comparison) {
  const Witness& witness = *comparison.witness;
  Json json;
  json.set("recipe", witness.recipe).set("finite_inputs", witness.has_finite_inputs);
  json.set("result", witness.result).set("position", witness.position).set("old", witness.before);
  json.set("new", witness.after).set("shows_in_declared_types", witness.shows_in_declared_types);
  json.set("operator_alone", witness.graph.has_value());
  if (witness.directory.empty()) return json;
  json.set("inputs", witness.directory).set("graph", witness.graph_path);
  json.set("replay",
           Json::Array{replay_command(report, comparison, report.from), replay_command(report, comparison, report.to)});
  return json;
}

Json comparison_json(const Report& report, const Comparison& comparison) {
  Json json;
  if (comparison.request.empty()) json.set("path", comparison.path);
  set_if_any(json, "call", comparison.request);
  json.set("verdict", name_of(comparison.outcome()));
  set_if_any(json, "target", comparison.chip);
  set_if_any(json, "error", comparison.error);
  Json::Array changes;
  for (const Change& change : comparison.changes) changes.push_back(change_json(change));
  json.set("changes", std::move(changes)).set("notes", Json::Array(comparison.notes.begin(), comparison.notes.end()));
  if (comparison.witness) json.set("witness", witness_json(report, comparison));
  return json;
}

Json comparisons_json(const Report& report, const std::vector<Comparison>& comparisons) {
  Json::Array list;
  for (const Comparison& comparison : comparisons) list.push_back(comparison_json(report, comparison));
  return list;
}

}  // namespace

Outcome Report::outcome() const {
  Outcome gravest = Outcome::Same;
  for (const Comparison& file : files) gravest = std::max(gravest, file.outcome());
  if (!operators) return gravest;
  for (const OperatorRow& row : *operators) gravest = std::max(gravest, row.outcome);
  return gravest;
}

std::vector<ReportLine> report_text(const Report& report, bool verbose) { return TextWriter(report, verbose).run(); }

Json report_json(const Report& report) {
  Json json;
  json.set("from", report.from).set("to", report.to).set("verdict", name_of(report.outcome()));
  json.set("notes", Json::Array(report.notes.begin(), report.notes.end()));
  json.set("files", comparisons_json(report, report.files)).set("skipped", report.skipped);
  if (!report.operators) return json;
  Json::Array rows;
  for (const OperatorRow& row : *report.operators) {
    Json& entry = rows.emplace_back();
    entry.set("op", row.op).set("verdict", name_of(row.outcome)).set("probes", row.probes);
    set_if_any(entry, "reason", row.reason);
    entry.set("findings", comparisons_json(report, row.findings));
  }
  json.set("operators", std::move(rows));
  return json;
}

}  // namespace msverify::versions
