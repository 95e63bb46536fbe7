#include "libverify/golden/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <set>

#include "libconvert/support/text.h"
#include "libconvert/tensor/memory.h"
#include "libverify/report/figure_json.h"

namespace msverify {
namespace {

using msconv::counted;
using msconv::Json;

// How many fit on one screen.
constexpr size_t kCasesShown = 6;
constexpr size_t kResultsShown = 2;

constexpr std::array kChangeNames{"identical", "rounding", "undecided", "changed", "added", "removed", "error"};
constexpr std::array kAdmittedNames{"both", "old", "new", "neither"};

const char* name_of(Change change) { return kChangeNames.at(static_cast<size_t>(change)); }

// JSON has no infinity.
double finite(double value) { return std::min(std::numeric_limits<double>::max(), value); }

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename T, typename Convert>
Json list(const std::vector<T>& items, const Convert& convert) {
  Json::Array array(items.size());
  std::transform(items.begin(), items.end(), array.begin(), convert);
  return array;
}

// They point into one vector, so equal ones keep their order.
template <typename T>
void sort_gravest_first(std::vector<const T*>& items) {
  std::sort(items.begin(), items.end(),
            [](const T* a, const T* b) { return a->change != b->change ? a->change > b->change : a < b; });
}

void add_row(Lines& lines, std::string_view label, std::string_view text) {
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines.push_back({fmt::format("{:<12}{}", label, text.substr(0, end))});
    text.remove_prefix(std::min(end + 1, text.size()));
    label = "";
  }
}

void add_remarks(Lines& lines, std::string_view label, const std::vector<Listing::Remark>& remarks, bool verbose) {
  const size_t shown = verbose ? remarks.size() : std::min(remarks.size(), kCasesShown);
  for (size_t i = 0; i < shown; ++i) add_row(lines, label, remarks[i].name + ": " + remarks[i].message);
  if (shown < remarks.size()) lines.push_back({fmt::format("(-v shows {} more)", remarks.size() - shown)});
}

void add_case(Lines& lines, const GoldenCase& recorded, bool verbose) {
  lines.push_back({fmt::format("{}  {}, {} of {}; MindSpore {}, {}, accuracy {}, seed {}", recorded.name,
                               counted(recorded.inputs.size(), "input"), counted(recorded.results.size(), "result"),
                               recorded.source(), recorded.load.ms_version,
                               recorded.judged_chip.empty() ? "no chip" : recorded.judged_chip, recorded.accuracy_name,
                               recorded.generation.seed)});
  if (!verbose) return;
  for (const GoldenPart& part : recorded.parts) {
    add_row(lines, "  file", part.path + "  " + msconv::describe_bytes(part.size));
  }
  for (const GoldenInput& input : recorded.inputs) {
    add_row(lines, "  input",
            fmt::format("{}  {}  {}{}", input.name, input.type_text(), input.recipe.empty() ? "given" : input.recipe,
                        input.is_stored ? ", stored" : ""));
  }
  for (const GoldenResult& result : recorded.results) {
    add_row(lines, "  result", result.name + "  " + result.type_text());
  }
  add_row(lines, "  recorded", "by msverify " + recorded.tool_version);
}

Json tensor_json(const GoldenTensor& tensor) {
  return Json::Object{{"name", tensor.name}, {"dtype", name_of(tensor.dtype)}, {"shape", tensor.shape}};
}

Json case_json(const GoldenCase& recorded) {
  const auto part_json = [](const GoldenPart& part) {
    return Json::Object{{"path", part.path}, {"size", part.size}, {"checksum", fmt::format("{:016x}", part.checksum)}};
  };
  const auto input_json = [](const GoldenInput& input) {
    Json json = tensor_json(input);
    json.set("generated", !input.recipe.empty());
    json.set("recipe", text_or_null(input.recipe));
    json.set("stored", input.is_stored);
    json.set("checksum", fmt::format("{:016x}", input.checksum));
    return json;
  };
  return Json::Object{{"name", recorded.name},
                      {"runner", recorded.runner.empty() ? "reference" : recorded.runner},
                      {"runner_software", text_or_null(recorded.runner_software)},
                      {"emulated", recorded.is_emulated},
                      {"ms_version", recorded.load.ms_version},
                      {"chip", text_or_null(recorded.judged_chip)},
                      {"accuracy", recorded.accuracy_name},
                      {"seed", recorded.generation.seed},
                      {"family", text_or_null(recorded.generation.family)},
                      {"tool_version", recorded.tool_version},
                      {"files", list(recorded.parts, part_json)},
                      {"inputs", list(recorded.inputs, input_json)},
                      {"results", list(recorded.results, tensor_json)}};
}

std::string side_text(const ResultChange& result) {
  const auto outside = [&](int64_t count, double ratio) {
    const std::string share = fmt::format("{} of {} elements outside", count, result.elements);
    return std::isinf(ratio) ? share : fmt::format("{}, by up to {:.3g} radii", share, ratio);
  };
  const std::string then = outside(result.old_outside, result.old_ratio);
  const std::string now = outside(result.new_outside, result.new_ratio);
  if (result.admitted == Admitted::Old) return "sides with the old result; the new has " + now;
  if (result.admitted == Admitted::New) return "sides with the new result; the old has " + then;
  if (result.change == Change::Identical) return "both are wrong: " + now;
  return fmt::format("both are wrong: the old has {}\nand the new {}", then, now);
}

std::string worst_text(const ChangedElement& worst) {
  return fmt::format("{} was {}, is {}, expected {} {}", msconv::to_string(worst.position), worst.old_value,
                     worst.new_value, worst.expected,
                     worst.radius == 0 ? "exactly" : fmt::format("± {:.2g}", worst.radius));
}

std::string in_brief(const ResultChange& result) {
  if (result.change == Change::Undecided) return "the radius is too wide to show a change";
  return result.worst ? worst_text(*result.worst) : "";
}

std::string state_text(const CaseChange& change) {
  const bool stays_wrong = change.change < Change::Changed && change.is_wrong_in_both();
  return std::string(name_of(change.change)) + (stays_wrong ? ", but both are wrong" : "");
}

std::string in_brief(const CaseChange& change) {
  if (!change.cause.empty()) return change.cause.substr(0, change.cause.find('\n'));
  for (const ResultChange& result : change.results) {
    if (result.change == change.change && result.change >= Change::Undecided)
      return result.name + ": " + in_brief(result);
  }
  return state_text(change);
}

bool is_notable(const CaseChange& change) {
  return change.change >= Change::Undecided || change.is_wrong_in_both() || !change.settings.empty();
}

void add_result(Lines& lines, const ResultChange& result) {
  lines.push_back({fmt::format("  {}   {}   out{}, from {}: {}", result.name, result.type, result.index,
                               result.producer.op, name_of(result.change))});
  if (result.change == Change::Undecided) add_row(lines, "  cause", in_brief(result));
  if (!result.worst) return;
  add_row(lines, "  worst", worst_text(*result.worst));
  if (result.survey && result.survey->pattern) add_row(lines, "  pattern", result.survey->pattern->text);
  add_row(lines, "  reference", side_text(result));
}

void add_details(Lines& lines, const CaseChange& change, bool verbose) {
  for (const std::string& setting : change.settings) add_row(lines, "  setting", setting);
  add_row(lines, "  cause", change.cause);
  std::vector<const ResultChange*> results;
  for (const ResultChange& result : change.results) {
    if (verbose || result.worst || result.change == Change::Undecided) results.push_back(&result);
  }
  sort_gravest_first(results);
  const size_t shown = verbose ? results.size() : std::min(results.size(), kResultsShown);
  for (size_t i = 0; i < shown; ++i) add_result(lines, *results[i]);
  if (shown < results.size()) lines.push_back({fmt::format("  (-v shows {} more)", results.size() - shown)});
  add_row(lines, "  again", change.fresh_run);
  if (!change.excuse) return;
  for (const std::string& line : excuse_lines(*change.excuse)) add_row(lines, "  accuracy", line);
}

void add_case(Lines& lines, const CaseChange& change, bool verbose) {
  lines.push_back({""});
  lines.push_back({change.name + ": " + state_text(change), verdict_of(change.change)});
  add_details(lines, change, verbose);
  if (change.change >= Change::Undecided && !change.repeat.empty()) lines.push_back({"  repeat    " + change.repeat});
}

size_t count_unchanged_but_wrong(const SuiteChange& suite) {
  return static_cast<size_t>(std::count_if(suite.cases.begin(), suite.cases.end(), [](const CaseChange& each) {
    return each.change < Change::Changed && each.is_wrong_in_both();
  }));
}

std::string sources_of(const SuiteChange& suite, std::string CaseChange::* side) {
  std::set<std::string> sources;
  for (const CaseChange& each : suite.cases) sources.insert(each.*side);
  sources.erase("");
  return sources.empty() ? "nothing" : msconv::listed({sources.begin(), sources.end()}, 3);
}

Json node_json(const NodeRef& node) { return Json::Object{{"name", node.name}, {"op", node.op}}; }

Json result_json(const ResultChange& result) {
  Json worst;
  if (result.worst) {
    worst = Json::Object{{"position", result.worst->position},
                         {"old", result.worst->old_value},
                         {"new", result.worst->new_value},
                         {"expected", result.worst->expected},
                         {"radius", finite(result.worst->radius)}};
  }
  Json json = Json::Object{{"index", uint64_t{result.index}},
                           {"name", result.name},
                           {"type", result.type},
                           {"producer", node_json(result.producer)},
                           {"change", name_of(result.change)},
                           {"reference_admits", kAdmittedNames.at(static_cast<size_t>(result.admitted))},
                           {"elements", result.elements},
                           {"old_outside", result.old_outside},
                           {"new_outside", result.new_outside},
                           {"old_worst_ratio", finite(result.old_ratio)},
                           {"new_worst_ratio", finite(result.new_ratio)},
                           {"worst", worst}};
  if (const std::string summary = in_brief(result); !summary.empty()) json.set("summary", summary);
  return json;
}

Json change_json(const CaseChange& change) {
  // A script that tests the ratio alone must not accept what was never compared.
  double ratio = change.results.empty() ? msref::kInfinity : 0;
  std::vector<NodeRef> failing;
  std::set<std::string> named;
  for (const ResultChange& result : change.results) {
    ratio = std::max(ratio, result.new_ratio);
    if (result.change == Change::Changed && named.insert(result.producer.name).second)
      failing.push_back(result.producer);
  }
  Json json = Json::Object{{"name", change.name},
                           {"verdict", verdict_name(verdict_of(change.change))},
                           {"change", name_of(change.change)},
                           {"old", text_or_null(change.old_source)},
                           {"new", text_or_null(change.new_source)},
                           {"wrong_in_both", change.is_wrong_in_both()},
                           {"worst_ratio", finite(ratio)},
                           {"failing_nodes", list(failing, node_json)},
                           {"cause", text_or_null(change.cause)},
                           {"settings", list(change.settings, [](const std::string& text) { return text; })},
                           {"results", list(change.results, result_json)},
                           {"fresh_process", text_or_null(change.fresh_run)},
                           {"accuracy_excuse", change.excuse ? excuse_json(*change.excuse) : Json()}};
  json.set("summary", in_brief(change));
  if (!change.repeat.empty()) json.set("repeat", change.repeat);
  if (is_notable(change)) {
    Lines lines;
    add_details(lines, change, false);
    json.set("text", list(lines, [](const Line& line) { return line.text; }));
  }
  return json;
}

CaseFigures figures_of(const CaseChange& change) {
  CaseFigures figures{change.picture.get()};
  figures.surveys.reserve(change.results.size());
  for (const ResultChange& result : change.results) figures.surveys.push_back(result.survey.get());
  return figures;
}

}  // namespace

Lines listing_text(const Listing& listing, bool lists_cases, bool verbose) {
  std::string head = fmt::format("{}: {}{}, format version {}", listing.path, listing.is_written ? "recorded " : "",
                                 counted(listing.cases.size(), "case"), listing.format_version);
  if (!listing.errors.empty()) {
    const std::string errors = counted(listing.errors.size(), "case") + " could not be recorded";
    head = listing.is_written ? head + "; " + errors : listing.path + ": not written, since " + errors;
  }
  if (listing.skipped_files > 0) head += fmt::format("; {} skipped", counted(listing.skipped_files, "other file"));
  Lines lines{{head, listing.errors.empty() ? std::nullopt : std::optional(Verdict::Error)}};
  for (size_t i = 0; i < listing.cases.size() && (lists_cases || verbose); ++i) {
    add_case(lines, listing.cases[i], verbose);
  }
  add_remarks(lines, "error", listing.errors, verbose);
  add_remarks(lines, "warning", listing.warnings, verbose);
  if (!listing.errors.empty() && !listing.is_written && !listing.cases.empty()) {
    add_row(lines, "next", "--keep-going writes the other cases");
  }
  return lines;
}

Json listing_report(const Listing& listing) {
  const auto remark_json = [](const Listing::Remark& remark) {
    return Json::Object{{"name", remark.name}, {"message", remark.message}};
  };
  return Json::Object{{"path", listing.path},
                      {"format_version", listing.format_version},
                      {"written", listing.is_written},
                      {"skipped_files", uint64_t{listing.skipped_files}},
                      {"cases", list(listing.cases, case_json)},
                      {"errors", list(listing.errors, remark_json)},
                      {"warnings", list(listing.warnings, remark_json)}};
}

Lines change_text(const SuiteChange& suite, bool verbose) {
  std::vector<std::string> totals;
  for (size_t kind = 0; kind < kChangeNames.size(); ++kind) {
    const auto change = static_cast<Change>(kind);
    if (suite.count(change) == 0) continue;
    totals.push_back(
        fmt::format("{} {}", suite.count(change), change == Change::Rounding ? "within rounding" : name_of(change)));
  }
  std::string head = fmt::format("{}: {}", counted(suite.cases.size(), "case"), msconv::listed(totals));
  if (const size_t wrong = count_unchanged_but_wrong(suite); wrong > 0) {
    head += fmt::format("; {} unchanged but wrong", wrong);
  }
  if (suite.not_run > 0) head += fmt::format("; {} not run after the fail", suite.not_run);
  Lines lines{{head, suite.verdict()}};
  add_row(lines, "old", sources_of(suite, &CaseChange::old_source) + ", in " + suite.old_path);
  add_row(
      lines, "new",
      sources_of(suite, &CaseChange::new_source) + (suite.new_path.empty() ? ", run now" : ", in " + suite.new_path));

  std::vector<const CaseChange*> notable;
  for (const CaseChange& each : suite.cases) {
    if (verbose || is_notable(each)) notable.push_back(&each);
  }
  sort_gravest_first(notable);
  const size_t shown = verbose ? notable.size() : std::min(notable.size(), kCasesShown);
  for (size_t i = 0; i < shown; ++i) add_case(lines, *notable[i], verbose);
  std::vector<std::string> others;
  for (size_t i = shown; i < notable.size(); ++i) {
    others.push_back(fmt::format("{} ({})", notable[i]->name, name_of(notable[i]->change)));
  }
  if (!others.empty()) add_row(lines, "-v shows", msconv::listed(others));
  return lines;
}

Json change_report(const SuiteChange& suite) {
  Json totals;
  for (size_t kind = 0; kind < kChangeNames.size(); ++kind) {
    totals.set(kChangeNames[kind], uint64_t{suite.count(static_cast<Change>(kind))});
  }
  totals.set("unchanged_but_wrong", uint64_t{count_unchanged_but_wrong(suite)});
  totals.set("not_run", uint64_t{suite.not_run});
  Json cases = list(suite.cases, change_json);
  add_figures(cases.as_array(), [&](size_t index) { return figures_of(suite.cases[index]); });
  Json json = Json::Object{{"verdict", verdict_name(suite.verdict())},
                           {"old_path", suite.old_path},
                           {"new_path", text_or_null(suite.new_path)},
                           {"totals", totals}};
  json.set("cases", std::move(cases));
  return json;
}

}  // namespace msverify
