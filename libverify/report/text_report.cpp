#include "libverify/report/text_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>

#include "libconvert/support/text.h"
#include "libverify/dumps/matching/dump_report.h"
#include "libverify/judge/error_survey.h"
#include "libverify/report/runner_text.h"

namespace msverify {
namespace {

using msconv::counted;
using msconv::listed;
// How many of each kind fit on one screen.
constexpr size_t kResultsShown = 2;
constexpr size_t kRemarksShown = 2;
constexpr size_t kNodesShown = 12;
constexpr size_t kNamesShown = 4;
constexpr size_t kBatchLinesShown = 23;
constexpr size_t kErrorLinesShown = 12;
constexpr size_t kFilesShown = 8;

constexpr std::string_view kEmulationLabel = " (emulation, not a device)";

// Never 0% for some, nor 100% for nearly all.
std::string percent(double share) {
  if (share > 0.999 && share < 1) return "over 99.9%";
  return fmt::format("{:.3g}%", 100 * share);
}

std::string share_of(int64_t part, int64_t whole) {
  const double share = static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
  return fmt::format("{} of elements ({} of {})", percent(share), part, whole);
}

// So that the printed tolerance does pass.
std::string rounded_up(double tolerance) { return fmt::format("{:.3g}", tolerance * 1.006); }

std::string describe(const NodeRef& node) {
  return node.op.empty() || node.op == node.name ? node.name : fmt::format("{} ({})", node.name, node.op);
}

std::vector<std::string> split_lines(const std::string& text) {
  std::vector<std::string> lines;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    lines.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return lines;
}

int urgency(Verdict verdict) {
  if (verdict == Verdict::Pass) return 0;
  if (verdict == Verdict::Undecided) return 1;
  return verdict == Verdict::Fail ? 2 : 3;
}

// The most urgent first, except that the worst fail comes second, where no run of errors can push it off the screen.
template <typename T, typename Ratio>
std::vector<const T*> by_urgency(const std::vector<T>& items, const Ratio& ratio) {
  std::vector<const T*> sorted;
  sorted.reserve(items.size());
  for (const T& item : items) sorted.push_back(&item);
  std::sort(sorted.begin(), sorted.end(), [&](const T* a, const T* b) {
    return std::tuple(urgency(a->verdict), ratio(*a), b) > std::tuple(urgency(b->verdict), ratio(*b), a);
  });
  const auto fail =
      std::find_if(sorted.begin(), sorted.end(), [](const T* item) { return item->verdict == Verdict::Fail; });
  if (fail != sorted.end() && fail != sorted.begin()) std::rotate(sorted.begin() + 1, fail, fail + 1);
  return sorted;
}

std::vector<const ResultJudgement*> results_by_urgency(const CaseReport& report) {
  return by_urgency(report.judgement.results, [](const ResultJudgement& result) { return result.worst_ratio; });
}

size_t count_results(const CaseReport& report, Verdict verdict) {
  const std::vector<ResultJudgement>& results = report.judgement.results;
  return static_cast<size_t>(
      std::count_if(results.begin(), results.end(), [&](const ResultJudgement& r) { return r.verdict == verdict; }));
}

std::string pattern_of(const ResultJudgement& result) {
  return result.survey && result.survey->pattern ? result.survey->pattern->text : "";
}

std::vector<std::string> generated_inputs(const CaseSetting& setting) {
  std::vector<std::string> names;
  for (const InputRecord& input : setting.inputs) {
    if (input.is_generated()) names.push_back(input.name);
  }
  return names;
}

// Lines under construction, and the rows that `run` and `compare` share.
class Page {
 public:
  explicit Page(bool verbose) : verbose_(verbose) {}

  bool is_verbose() const { return verbose_; }
  size_t limit(size_t on_one_screen) const { return verbose_ ? std::numeric_limits<size_t>::max() : on_one_screen; }
  size_t size() const { return lines_.size(); }
  Lines finish() { return std::move(lines_); }

  void line(std::string text, std::optional<Verdict> verdict = {}) { lines_.push_back({std::move(text), verdict}); }
  void row(std::string_view label, std::string_view text) { line(fmt::format("{:<12}{}", label, text)); }

  void rows(std::string_view label, const std::vector<std::string>& texts, size_t on_one_screen) {
    const size_t shown = std::min(texts.size(), limit(on_one_screen));
    for (size_t i = 0; i < shown; ++i) row(i == 0 ? label : "", texts[i]);
    if (shown < texts.size()) lines_.back().text += fmt::format("  (-v shows {} more)", texts.size() - shown);
  }

  void setting(const CaseSetting& setting) {
    std::vector<std::string> remarks;
    // Notes come first, since they tell of choices that were made for the user.
    for (const msconv::Severity severity : {msconv::Severity::Note, msconv::Severity::Warning}) {
      for (const msconv::Diagnostic& diagnostic : setting.diagnostics) {
        if (diagnostic.severity != severity) continue;
        remarks.push_back((diagnostic.node.empty() ? "" : diagnostic.node + ": ") + diagnostic.message);
      }
    }
    rows("notes", remarks, kRemarksShown);
    inputs(setting);
    if (const std::string found = found_text(setting.runner_info); !found.empty()) row("ran on", found);
    if (!setting.runner_model.empty()) row("ran", setting.runner_model + " in place of " + setting.judged_as);
    row("rules", fmt::format("{}, {}, accuracy profile {}", setting.rules,
                             setting.chip.empty() ? "no chip's limits" : setting.chip, setting.accuracy));
  }

 private:
  void inputs(const CaseSetting& setting) {
    const std::vector<std::string> generated = generated_inputs(setting);
    const size_t given = setting.inputs.size() - generated.size();
    if (generated.empty()) {
      row("inputs", given == 0 ? "none" : fmt::format("{} given", given));
    } else if (given == 0) {
      row("inputs", fmt::format("{} generated with seed {}", generated.size(), setting.seed));
    } else {
      row("inputs", fmt::format("{} given; generated with seed {}: {}", given, setting.seed,
                                listed(generated, limit(kNamesShown))));
    }
    std::vector<std::string> chosen;
    for (const InputRecord& input : setting.inputs) {
      if (input.has_chosen_size) chosen.push_back(input.name + " " + msconv::to_string(input.type.shape));
      if (!verbose_) continue;
      row("", fmt::format("{}  {}  {}", input.name, to_string(input.type),
                          input.is_generated() ? input.recipe : input.source));
    }
    if (!chosen.empty()) row("sizes", "chosen for dynamic inputs: " + listed(chosen, limit(kNamesShown)));
  }

  bool verbose_;
  Lines lines_;
};

class CompareText {
 public:
  CompareText(const Batch& batch, bool verbose) : batch_(batch), page_(verbose) {}

  Lines write() {
    if (batch_.cases.size() == 1 && batch_.not_run == 0 && batch_.skipped_files == 0) {
      whole_case(batch_.cases.front());
    } else {
      whole_batch();
    }
    return page_.finish();
  }

  Lines write_body(const CaseReport& report) {
    warn_of_generated_inputs(report);
    body(report);
    return page_.finish();
  }

  std::string in_brief(const ResultJudgement& result) const {
    if (result.verdict == Verdict::Undecided) return undecided_cause(result);
    return result.verdict == Verdict::Fail && result.worst ? worst_element(result) : result.problem;
  }

  std::string in_brief(const CaseReport& report) const {
    if (!report.error.empty()) return split_lines(report.error).front();
    if (report.dump && report.dump->count(Verdict::Fail) > 0) {
      return fmt::format("{}; the first is {}", outcome(report), describe(report.failing_nodes().front()));
    }
    if (report.dump || report.verdict == Verdict::Pass || report.judgement.results.empty()) return outcome(report);
    const ResultJudgement& result = *results_by_urgency(report).front();
    std::string text = result.verdict == Verdict::Pass ? outcome(report) : result.name + ": " + in_brief(result);
    const size_t wrong = result.verdict == Verdict::Error ? count_results(report, Verdict::Fail) : 0;
    if (wrong > 0) text += "; also " + counted(wrong, "wrong result");
    return report.culprits.empty() ? text : text + "; the first wrong node is " + describe(report.culprits.front());
  }

 private:
  std::string_view bound() const { return batch_.has_tolerances() ? "tolerance" : "radius"; }
  std::string ratio(double value) const {
    return fmt::format("{:.3g} {}", value, batch_.has_tolerances() ? "tolerances" : "radii");
  }

  std::string subject(const CaseSetting& setting) const {
    if (!batch_.dump_path.empty()) return fmt::format("{} against {}", setting.path, batch_.dump_path);
    if (!batch_.against_path.empty()) return fmt::format("{} against {}", setting.path, batch_.against_path);
    return fmt::format("{} against {}{}", setting.path,
                       batch_.outputs_path.empty() ? setting.runner : batch_.outputs_path,
                       setting.is_emulated ? kEmulationLabel : "");
  }

  std::string outcome(const CaseReport& report) const {
    if (!report.error.empty()) return "nothing was judged";
    if (report.dump) return dump_outcome(*report.dump);
    if (!report.culprits.empty() && !batch_.against_path.empty())
      return counted(report.culprits.size(), "node") + " changed";
    const std::string results = counted(report.judgement.results.size(), "result");
    if (report.verdict == Verdict::Pass) return fmt::format("{} within the {}", results, bound());
    std::vector<std::string> parts;
    const auto add = [&](Verdict verdict, std::string_view state) {
      if (const size_t count = count_results(report, verdict); count > 0) {
        parts.push_back(fmt::format("{} of {} {} {}", count, results, count == 1 ? "is" : "are", state));
      }
    };
    add(Verdict::Error, "not comparable");
    add(Verdict::Fail, "wrong");
    add(Verdict::Undecided, "undecided");
    return listed(parts, parts.size());
  }

  std::string worst_element(const ResultJudgement& result) const {
    const WorstElement& worst = *result.worst;
    std::string text =
        fmt::format("{} is {}, expected {}", msconv::to_string(worst.position), worst.actual_text, worst.expected_text);
    if (worst.radius == 0) return text + " exactly";
    if (std::isinf(result.worst_ratio) && !std::isfinite(worst.expected)) return text;
    text += fmt::format(" ± {:.2g}", worst.radius);
    return std::isinf(result.worst_ratio) ? text : fmt::format("{} ({})", text, ratio(result.worst_ratio));
  }

  static std::string undecided_cause(const ResultJudgement& result) {
    return result.undecided_by ? fmt::format("{}: {}", describe(*result.undecided_by), result.undecided_cause)
                               : result.undecided_cause;
  }

  std::string sensitivity(const ResultJudgement& result) const {
    const Sharpness& sharpness = result.sharpness;
    if (sharpness.elements == 0) return "nothing, since the tensor is empty";
    if (sharpness.not_finite == sharpness.elements) return "little: every expected value may be NaN or infinite";
    if (batch_.has_tolerances()) return "faults beyond the tolerance";
    const double relative = sharpness.median_relative_radius;
    std::string text = fmt::format("a relative fault of {:.2g} in half the elements", 2 * relative);
    if (relative == 0)
      text = sharpness.median_radius == 0 ? "any fault in half the elements" : "faults beyond the bound";
    if (std::isinf(relative)) text = "no fault in most elements";
    text += fmt::format("; median radius {:.2g}", sharpness.median_radius);
    if (sharpness.zeros == sharpness.elements) text += "; every expected value is zero";
    if (sharpness.not_finite > 0) text += fmt::format("; {} may not be finite", sharpness.not_finite);
    return text;
  }

  void figures(const ResultJudgement& result) {
    const Metrics& metrics = result.metrics;
    page_.row("  errors", fmt::format("cosine {:.6f}, largest {:.2g}, relative {:.2g}, {:.3g} ULPs", metrics.cosine,
                                      metrics.max_abs_error, metrics.max_rel_error, metrics.max_ulps));
    page_.row("", fmt::format("{} within 0.001, {} within 0.005, MERE {:.2g}, MARE {:.2g}",
                              percent(metrics.one_thousandth_ratio), percent(metrics.five_thousandths_ratio),
                              metrics.mere, metrics.mare));
    std::string flags;
    if (std::isfinite(metrics.smallest_rtol)) flags = "--rtol " + rounded_up(metrics.smallest_rtol);
    if (std::isfinite(metrics.smallest_atol)) {
      flags += fmt::format("{}--atol {}", flags.empty() ? "" : " or ", rounded_up(metrics.smallest_atol));
    }
    page_.row("  classic", flags.empty() ? "no tolerance would pass" : "would pass with " + flags);
  }

  void one_result(const ResultJudgement& result, bool with_figures, bool is_inner) {
    const std::string producer = result.producer.name == result.name ? result.producer.op : describe(result.producer);
    page_.line(fmt::format("{}   {}   {}{}", result.name, to_string(result.type),
                           is_inner ? "inner" : fmt::format("out{}", result.index),
                           result.producer.op.empty() ? "" : ", from " + producer));
    if (result.verdict == Verdict::Error) {
      page_.row("  problem", result.problem);
      return;
    }
    const Sharpness& sharpness = result.sharpness;
    if (result.worst) page_.row("  worst", worst_element(result));
    if (result.outside > 0) page_.row("  outside", share_of(result.outside, sharpness.elements));
    if (!pattern_of(result).empty()) page_.row("  pattern", pattern_of(result));
    if (sharpness.blind > 0) page_.row("  blind", share_of(sharpness.blind, sharpness.elements));
    if (result.verdict == Verdict::Undecided) page_.row("  cause", undecided_cause(result));
    if (!with_figures) return;
    page_.row("  sees", sensitivity(result));
    figures(result);
  }

  // Results from files were computed from some inputs, and only the user knows whether these are the same.
  void warn_of_generated_inputs(const CaseReport& report) {
    const std::vector<std::string> generated = generated_inputs(report.setting);
    if (batch_.outputs_path.empty() || generated.empty()) return;
    page_.line(fmt::format("WARNING: {} of {} GENERATED ({}); the results must come from the same values",
                           generated.size(), counted(report.setting.inputs.size(), "input"),
                           listed(generated, page_.limit(kNamesShown))));
    if (report.outputs_path_holds_inputs) {
      page_.line("         inputs lie beside the results; to use them, add --inputs " +
                 shell_quoted(batch_.outputs_path));
    }
  }

  void coverage(const CaseReport& report) {
    int64_t elements = 0;
    int64_t blind = 0;
    for (const ResultJudgement& result : report.judgement.results) {
      if (result.verdict == Verdict::Error) continue;
      elements += result.sharpness.elements;
      blind += result.sharpness.blind;
    }
    const size_t results = report.judgement.results.size();
    std::string text =
        fmt::format("{} of {}, {}, {} blind", results - count_results(report, Verdict::Error),
                    counted(results, "result"), counted(static_cast<size_t>(elements), "element"), blind);
    if (report.fake_outputs > 0) text += fmt::format("; {} not judged", counted(report.fake_outputs, "fake output"));
    page_.row("covered", text);
  }

  void end_to_end(const NodeByNode& model) {
    std::vector<std::string> texts;
    texts.reserve(model.end_to_end.size());
    for (const ResultJudgement& result : model.end_to_end) {
      texts.push_back(fmt::format("{}: cosine {:.6f}, largest error {:.2g}{}", result.name, result.metrics.cosine,
                                  result.metrics.max_abs_error,
                                  std::isinf(result.metrics.smallest_atol) ? ", misplaced NaN or infinity" : ""));
    }
    page_.rows("end to end", texts, kResultsShown);
  }

  void node_by_node(const NodeByNode& model) {
    page_.row("nodes", fmt::format("{}, each judged on the runner's own inputs to it", model.nodes));
    end_to_end(model);
  }

  void remarks(const CaseReport& report) {
    std::vector<std::string> findings;
    findings.reserve(report.judgement.findings.size());
    for (const Finding& finding : report.judgement.findings) {
      findings.push_back(fmt::format("{}: {}", describe(finding.node), finding.message));
    }
    page_.rows("found", findings, kRemarksShown);
    if (report.excuse) {
      const std::vector<std::string> lines = excuse_lines(*report.excuse);
      page_.rows("accuracy", lines, lines.size());
    }
  }

  void judged_case(const CaseReport& report) {
    const std::vector<const ResultJudgement*> results = results_by_urgency(report);
    const size_t wanting = results.size() - count_results(report, Verdict::Pass);
    const size_t shown = std::min(results.size(), page_.limit(std::clamp<size_t>(wanting, 1, kResultsShown)));
    bool figures_are_due = true;
    for (size_t i = 0; i < shown; ++i) {
      const bool is_inner = report.node_by_node && results[i]->index >= report.node_by_node->end_to_end.size();
      one_result(*results[i], figures_are_due || page_.is_verbose(), is_inner);
      figures_are_due = figures_are_due && results[i]->verdict == Verdict::Error;
    }
    if (shown < results.size())
      page_.line(fmt::format("(-v shows {})", counted(results.size() - shown, "more result")));
    page_.line("");

    remarks(report);
    if (report.fresh_run) page_.row("again", fresh_run_text(*report.fresh_run));
    page_.rows("extra draw", extra_draw_texts(report), report.extra_draws.size());
    page_.rows("differs", difference_texts(report), kRemarksShown);
    coverage(report);
    if (report.node_by_node) node_by_node(*report.node_by_node);
    page_.setting(report.setting);
    if (report.verdict == Verdict::Undecided && report.setting.is_model && !report.node_by_node) {
      page_.row("next", "a deep model is decided node by node, from a dump of its inner values (--dump DIR)");
      page_.row("", "--rtol and --atol judge the final results by a tolerance");
    } else if (report.verdict == Verdict::Undecided) {
      page_.row("next", "other inputs may decide it: --data sparse, --data small or --range NAME=LOW:HIGH");
    }
  }

  void dumped_node(const DumpedNode& node, std::span<const ResultJudgement> results, bool with_figures) {
    page_.line(fmt::format("{}   {}", describe(node.node), to_string(results.front().type)));
    for (const DumpRows& rows : rows_of_node(node)) page_.rows(rows.label, rows.texts, 1);
    for (const ResultJudgement& result : results) {
      if (result.verdict != node.verdict) continue;
      if (results.size() > 1 || result.name != node.node.name) page_.row("  result", result.name);
      if (result.worst) page_.row("  worst", worst_element(result));
      if (result.outside > 0) page_.row("  outside", share_of(result.outside, result.sharpness.elements));
      if (!pattern_of(result).empty()) page_.row("  pattern", pattern_of(result));
      if (result.verdict == Verdict::Undecided) page_.row("  undecided", undecided_cause(result));
      if (with_figures) figures(result);
    }
  }

  // In execution order, since the first wrong node is the one to mend first.
  void dumped_case(const CaseReport& report) {
    const DumpReport& dump = *report.dump;
    const Verdict of_interest = dump.count(Verdict::Fail) > 0 ? Verdict::Fail : Verdict::Undecided;
    const bool shows_all = page_.is_verbose() || dump.nodes.size() == 1;
    size_t shown = 0;
    std::vector<std::string> others;
    for (const DumpedNode& node : dump.nodes) {
      if (node.verdict == Verdict::Error || (node.verdict != of_interest && !shows_all)) continue;
      const auto results = std::span(report.judgement.results).subspan(node.first_result, node.results);
      if (++shown > page_.limit(kResultsShown)) {
        others.push_back(describe(node.node));
      } else {
        dumped_node(node, results, shows_all);
      }
    }
    page_.rows(of_interest == Verdict::Fail ? "also wrong" : "undecided", others, kNodesShown);
    if (shown > 0) page_.line("");
    remarks(report);
    for (const DumpRows& rows : dump_rows(dump, report.judgement)) page_.rows(rows.label, rows.texts, kNamesShown);
    if (report.node_by_node) end_to_end(*report.node_by_node);
    page_.setting(report.setting);
  }

  void whole_case(const CaseReport& report) {
    page_.line(fmt::format("{}: {}", subject(report.setting), outcome(report)), report.verdict);
    warn_of_generated_inputs(report);
    page_.line("");
    body(report);
    page_.row("repeat", report.repeat);
  }

  void body(const CaseReport& report) {
    if (report.error.empty() && report.dump) {
      dumped_case(report);
    } else if (report.error.empty()) {
      judged_case(report);
    } else {
      page_.rows("cause", split_lines(report.error), kErrorLinesShown);
      if (report.fresh_run) page_.row("again", fresh_run_text(*report.fresh_run));
    }
  }

  void totals() {
    std::string text = fmt::format("{}: {} pass, {} fail, {} undecided, {} error", counted(batch_.cases.size(), "case"),
                                   batch_.count(Verdict::Pass), batch_.count(Verdict::Fail),
                                   batch_.count(Verdict::Undecided), batch_.count(Verdict::Error));
    if (batch_.not_run > 0) text += fmt::format("; {} not run after the fail", batch_.not_run);
    if (batch_.skipped_files > 0) text += fmt::format("; {} skipped", counted(batch_.skipped_files, "other file"));
    page_.line(text, batch_.verdict());

    std::map<std::string, std::string> found_by_runner;
    for (const CaseReport& report : batch_.cases) {
      const std::string found = found_text(report.setting.runner_info);
      if (!found.empty()) found_by_runner[report.setting.runner] = found;
    }
    std::vector<std::string> runners;
    for (const CaseReport& report : batch_.cases) {
      const CaseSetting& setting = report.setting;
      std::string runner = batch_.outputs_path.empty() ? setting.runner : batch_.outputs_path;
      if (setting.is_emulated) runner += kEmulationLabel;
      if (const auto found = found_by_runner.find(setting.runner); found != found_by_runner.end()) {
        runner += " (" + found->second + ")";
      }
      if (std::find(runners.begin(), runners.end(), runner) == runners.end()) runners.push_back(runner);
    }
    page_.row("against", listed(runners, runners.size()));
    page_.rows("agreement", agreement_texts(batch_), kRemarksShown);
    if (!page_.is_verbose()) page_.rows("differs", telling_differences(batch_), kNamesShown);
    const auto incomplete = std::find_if(batch_.cases.begin(), batch_.cases.end(), [](const CaseReport& report) {
      return !generated_inputs(report.setting).empty();
    });
    if (incomplete != batch_.cases.end()) warn_of_generated_inputs(*incomplete);
  }

  std::vector<std::string> lines_in_batch(const CaseReport& report) const {
    std::vector<std::string> lines{in_brief(report)};
    for (const ResultJudgement* result : results_by_urgency(report)) {
      if (pattern_of(*result).empty()) continue;
      lines.push_back(result->name + ": " + pattern_of(*result));
      break;
    }
    if (report.excuse) lines.push_back(excuse_in_brief(*report.excuse));
    if (report.fresh_run && !report.fresh_run->is_same) lines.push_back(fresh_run_text(*report.fresh_run));
    lines.push_back(fmt::format("{:<10}{}", "repeat", report.repeat));
    return lines;
  }

  void whole_batch() {
    totals();
    const auto cases = by_urgency(batch_.cases, [](const CaseReport& report) { return report.worst_ratio(); });
    if (page_.is_verbose()) {
      for (const CaseReport* report : cases) {
        page_.line("");
        whole_case(*report);
      }
      return;
    }
    if (cases.empty()) return;

    const size_t wanting = cases.size() - batch_.count(Verdict::Pass);
    if (wanting == 0) {
      page_.row("worst", fmt::format("{} in {}", ratio(cases.front()->worst_ratio()), cases.front()->setting.path));
      return page_.row("repeat", cases.front()->repeat);
    }
    page_.line("");
    size_t shown = 0;
    for (; shown < wanting; ++shown) {
      const CaseReport& report = *cases[shown];
      const std::vector<std::string> lines = lines_in_batch(report);
      if (shown >= 2 && page_.size() + 1 + lines.size() > kBatchLinesShown) break;
      const std::string seed = fmt::format(", seed {}", report.setting.seed);
      page_.line(subject(report.setting) + (generated_inputs(report.setting).empty() ? "" : seed), report.verdict);
      for (const std::string& line : lines) page_.line("  " + line);
    }
    if (shown < wanting) page_.line(fmt::format("(-v or --json shows {} more)", wanting - shown));
  }

  const Batch& batch_;
  Page page_;
};

std::vector<std::string> describe_files(const std::vector<SavedTensor>& files) {
  std::vector<std::string> texts;
  texts.reserve(files.size());
  for (const SavedTensor& file : files) {
    const char* role = file.is_overwritten_input ? "  the input after the run" : "";
    texts.push_back(
        fmt::format("{}  {}  {}{}", file.path, file.name, to_string(file.type), file.is_fake ? "  fake output" : role));
  }
  return texts;
}

}  // namespace

Lines compare_text(const Batch& batch, bool verbose) { return CompareText(batch, verbose).write(); }

std::string result_in_brief(const Batch& batch, const ResultJudgement& result) {
  return CompareText(batch, false).in_brief(result);
}

std::string case_in_brief(const Batch& batch, const CaseReport& report) {
  return CompareText(batch, false).in_brief(report);
}

Lines case_text(const Batch& batch, const CaseReport& report) { return CompareText(batch, false).write_body(report); }

Lines run_text(const CaseSetting& setting, const SavedCase& saved, bool verbose) {
  Page page(verbose);
  page.line(fmt::format("{}: wrote {} and {} of {}{}", setting.path, counted(saved.inputs.size(), "input"),
                        counted(saved.results.size(), "result"), setting.runner,
                        setting.is_emulated ? kEmulationLabel : ""));
  page.line("");
  page.rows("in", describe_files(saved.inputs), kFilesShown);
  page.rows("out", describe_files(saved.results), kFilesShown);
  page.line("");
  page.setting(setting);
  return page.finish();
}

}  // namespace msverify
