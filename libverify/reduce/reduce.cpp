#include "libverify/reduce/reduce.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "libconvert/support/text.h"
#include "libverify/cases/follow_up.h"
#include "libverify/reduce/graph_file.h"
#include "libverify/reduce/script.h"
#include "libverify/reduce/search.h"
#include "libverify/report/json_report.h"
#include "libverify/report/runner_text.h"

namespace msverify::reducing {
namespace {

using msconv::counted;
using msconv::Json;
using msconv::Tensor;

constexpr size_t kCallsShown = 8;

Extent extent_of(const Specimen& specimen, bool counts_zeros = true) {
  Extent extent{specimen.loaded.graph.nodes.size()};
  const auto add = [&](const Tensor& data) {
    extent.elements += data.size();
    const size_t width = size_of(data.dtype());
    for (size_t at = 0; counts_zeros && at < data.byte_size(); at += width) {
      extent.not_zero +=
          std::any_of(data.data() + at, data.data() + at + width, [](std::byte b) { return b != std::byte{}; }) ? 1 : 0;
    }
  };
  std::for_each(specimen.inputs.begin(), specimen.inputs.end(), add);
  for (const msconv::Value& value : specimen.loaded.graph.values) {
    if (value.constant && value.constant->written.is_null()) add(value.constant->data);
  }
  return extent;
}

bool is_failure(const CaseReport& report) {
  return report.verdict == Verdict::Fail || report.verdict == Verdict::Error;
}

// `compare` may fail only on a further draw for a long sum, or in a node that no final result shows.
void look_further(Trial& trial, const Runner& runner, CaseOptions& options) {
  CaseReport further = trial.report;
  follow_up(*trial.prepared, runner, options, further);
  const auto draw = std::find_if(further.extra_draws.begin(), further.extra_draws.end(),
                                 [](const ExtraDraw& each) { return each.is_reported; });
  if (further.verdict == Verdict::Fail && draw != further.extra_draws.end()) {
    options.generation.family = draw->family;
    Trial drawn = Trial::prepare(further.setting.path, {}, runner, options);
    drawn.run(runner, options);
    if (drawn.prepared) trial = std::move(drawn);
  } else {
    trial.report = std::move(further);
  }
}

Trial first_failure(const std::string& path, const Runner& runner, ReduceOptions& options, size_t& runs) {
  for (;; ++options.cases.generation.seed) {
    Trial trial = Trial::prepare(path, {}, runner, options.cases);
    const msconv::Diagnostics& diagnostics = trial.report.setting.diagnostics;
    if (has_errors(diagnostics)) throw msconv::InvalidGraph(path, diagnostics);
    trial.run(runner, options.cases);
    if (!trial.prepared || is_runner_missing(trial.report)) throw msconv::Error(trial.report.error);
    if (!is_failure(trial.report)) look_further(trial, runner, options.cases);
    if (++runs == options.draws || is_failure(trial.report)) return trial;
  }
}

Json extent_json(const Extent& extent) {
  return Json::Object{{"nodes", uint64_t{extent.nodes}}, {"elements", extent.elements}, {"not_zero", extent.not_zero}};
}

Json case_json(const CaseReport& report) { return compare_report({.cases = {report}}).at("cases").as_array().front(); }

std::string in_folder(const Reduction& reduction, std::string_view name) {
  return fmt::format("{}{}{}{}", reduction.directory.starts_with('-') ? "./" : "", reduction.directory,
                     reduction.directory.ends_with('/') ? "" : "/", name);
}

}  // namespace

Reduction reduce_case(const std::string& path, const Runner& runner, ReduceOptions options,
                      const std::function<void(size_t, const Extent&)>& on_run) {
  require_usable_folder(options.directory);
  Reduction reduction{.directory = options.directory, .most_runs = options.most_runs};
  Trial trial = first_failure(path, runner, options, reduction.runs);
  reduction.original = trial.report;
  if (!is_failure(trial.report)) return reduction;

  const size_t earlier_runs = reduction.runs - 1;
  Search search(std::move(trial), runner, options.cases, options.most_runs - std::min(options.most_runs, earlier_runs),
                [&](const Search& now) { on_run(earlier_runs + now.runs(), extent_of(now.best(), false)); });
  reduction.before = extent_of(search.best());
  remove_nodes(search);
  shrink_shapes(search);
  simplify_values(search);
  // With simpler values, less may do.
  if (extent_of(search.best()).elements > std::ssize(search.best().inputs)) shrink_shapes(search);

  reduction.after = extent_of(search.best());
  const msconv::Graph& graph = search.best().loaded.graph;
  for (const msconv::Node& node : graph.nodes) reduction.calls.push_back(describe_call(graph, node));
  reduction.runs = earlier_runs + search.runs();
  reduction.is_spent = search.is_spent();
  reduction.folder = write_folder(search.trial(), options.cases.classic, options.directory);
  CaseReport& reduced = reduction.reduced.emplace(search.trial().report);
  const std::string scratch_path =
      std::exchange(reduced.setting.path, in_folder(reduction, reduction.folder.graph_file));
  if (reduced.error.starts_with(scratch_path)) reduced.error.replace(0, scratch_path.size(), reduced.setting.path);
  for (size_t i = 0; i < reduced.setting.inputs.size(); ++i) {
    reduced.setting.inputs[i].source = in_folder(reduction, msconv::positional_input_name(i) + ".npy");
    reduced.setting.inputs[i].recipe.clear();
  }
  return reduction;
}

Json reduction_json(const Reduction& reduction) {
  Json json = Json::Object{{"verdict", verdict_name(reduction.original.verdict)},
                           {"runs", uint64_t{reduction.runs}},
                           {"max_runs", uint64_t{reduction.most_runs}},
                           {"original", case_json(reduction.original)},
                           {"reduced", Json()}};
  if (!reduction.reduced) return json;
  const Folder& folder = reduction.folder;
  json.set("reduced", Json::Object{{"directory", reduction.directory},
                                   {"files", Json::Array(folder.files.begin(), folder.files.end())},
                                   {"before", extent_json(reduction.before)},
                                   {"after", extent_json(reduction.after)},
                                   {"calls", Json::Array(reduction.calls.begin(), reduction.calls.end())},
                                   {"finished", !reduction.is_spent},
                                   {"script_runs_graph", folder.script_obstacle.empty()},
                                   {"case", case_json(*reduction.reduced)}});
  return json;
}

Lines reduction_text(const Reduction& reduction) {
  const CaseReport& original = reduction.original;
  const CaseSetting& setting = original.setting;
  const std::string subject = fmt::format("{} against {}{}", setting.path, setting.runner,
                                          setting.is_emulated ? " (emulation, not a device)" : "");
  Lines lines;
  const auto row = [&](std::string_view label, const std::string& text) {
    lines.push_back({fmt::format("{:<12}{}", label, text)});
  };
  if (!reduction.reduced) {
    lines = {
        {fmt::format("{} does not fail in {}, so there is nothing to reduce", subject, counted(reduction.runs, "draw")),
         original.verdict},
        {}};
    row("next", "give the flags with which `compare` failed, such as --inputs, --seed and --data; or try --repeat N");
    if (original.verdict == Verdict::Undecided)
      row("", "--rtol and --atol judge by a tolerance where the radius is too wide");
    return lines;
  }
  const CaseReport& reduced = *reduction.reduced;
  const auto& [before, after] = std::pair(reduction.before, reduction.after);
  lines = {{fmt::format("{}: reduced to {} on {}, in {}", subject, counted(after.nodes, "node"),
                        counted(static_cast<size_t>(after.elements), "element"), reduction.directory),
            reduced.verdict},
           {}};
  for (size_t i = 0; i < std::min(reduction.calls.size(), kCallsShown); ++i) lines.push_back({reduction.calls[i]});
  if (reduction.calls.size() > kCallsShown)
    lines.push_back({fmt::format("and {} more", reduction.calls.size() - kCallsShown)});
  lines.push_back({"  " + describe_failure(reduced)});
  if (reduced.excuse) lines.push_back({"  " + excuse_in_brief(*reduced.excuse)});
  lines.emplace_back();
  row("was", describe_failure(original));
  row("nodes", fmt::format("{} -> {}", before.nodes, after.nodes));
  row("shapes", fmt::format("{} -> {} elements of inputs and weights", before.elements, after.elements));
  row("values", fmt::format("{} -> {} not zero", before.not_zero, after.not_zero));
  row("runs", reduction.is_spent ? fmt::format("all {}; a larger --max-runs may shrink it further", reduction.runs)
                                 : fmt::format("{} of at most {}", reduction.runs, reduction.most_runs));
  if (const std::string found = found_text(setting.runner_info); !found.empty()) row("against", found);
  row("script", "python3 " + shell_quoted(in_folder(reduction, kScriptFile)));
  if (const std::string& obstacle = reduction.folder.script_obstacle; !obstacle.empty()) {
    row("", "it shows only the recorded results: " + obstacle.substr(0, obstacle.find('\n')));
  }
  row("repeat", reduced.repeat);
  return lines;
}

}  // namespace msverify::reducing
