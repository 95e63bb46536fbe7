#include "libverify/against/against.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "libconvert/convert/extract.h"
#include "libconvert/support/text.h"
#include "libconvert/tensor/narrow_float.h"
#include "libref/run.h"
#include "libverify/against/differing_nodes.h"
#include "libverify/judge/diagnosis.h"
#include "libverify/report/verdict_picture.h"

namespace msverify {
namespace {

using namespace msconv;

// No step rounds, so the two differ only by constants that a file has rounded to its types. This is the share of a
// result's largest value that is allowed for them.
double tolerance_for(const Graph& graph) {
  double tolerance = 1e-5;
  for (const Value& value : graph.values) {
    if (value.constant && is_float(value.type.dtype))
      tolerance = std::max(tolerance, 4 * float_format(value.type.dtype).epsilon);
  }
  return tolerance;
}

// For each of `others`, the position of its counterpart in `ids`: by name if that pairs them all, else the same one.
std::vector<size_t> counterparts(const Graph& graph, const std::vector<ValueId>& ids, const Graph& other_graph,
                                 const std::vector<ValueId>& others) {
  std::map<std::string_view, size_t> by_name;
  for (size_t i = 0; i < ids.size(); ++i) by_name.emplace(graph.values[ids[i]].name, i);
  const auto is_known = [&](ValueId id) { return by_name.contains(other_graph.values[id].name); };
  const bool pairs_by_name = by_name.size() == ids.size() && std::all_of(others.begin(), others.end(), is_known);
  std::vector<size_t> positions(others.size());
  for (size_t i = 0; i < others.size(); ++i)
    positions[i] = pairs_by_name ? by_name.at(other_graph.values[others[i]].name) : i;
  return positions;
}

void require_valid(const LoadedGraph& loaded) {
  if (has_errors(loaded.diagnostics)) throw InvalidGraph(loaded.graph.path, loaded.diagnostics);
}

// A conversion may have fixed sizes that the source leaves open.
void take_fixed_sizes(const Graph& converted, const Graph& source, LoadOptions& options) {
  const std::vector<size_t> positions = counterparts(source, source.inputs, converted, converted.inputs);
  if (!options.shapes.empty() || !options.dims.empty()) return;
  for (size_t i = 0; i < positions.size() && positions[i] < source.inputs.size(); ++i) {
    const Value& theirs = converted.values[converted.inputs[i]];
    const Value& ours = source.values[source.inputs[positions[i]]];
    if (theirs.has_rank && is_static(theirs.type.shape) && (!ours.has_rank || !is_static(ours.type.shape))) {
      options.shapes[ours.name] = sizes_of(theirs.type.shape);
    }
  }
}

PreparedCase prepare_source(const Source& source, const Graph& converted, CaseOptions options, CaseSetting& setting) {
  LoadedGraph loaded = read_graph(source.path, options.load);
  if (source.extract.empty() && options.inputs_path.empty()) {
    const size_t given = options.load.shapes.size();
    take_fixed_sizes(converted, loaded.graph, options.load);
    if (options.load.shapes.size() != given) loaded = read_graph(source.path, options.load);
  }
  if (!source.extract.empty()) {
    check(loaded);
    extract(loaded, source.extract);
  }
  require_valid(loaded);
  GivenTensors given = options.inputs_path.empty() ? GivenTensors{} : read_inputs(options.inputs_path, loaded.graph);
  return prepare_case(std::move(loaded), std::move(given), nullptr, options, setting);
}

Tensor as_declared(const Tensor& given, const Value& input) {
  const TensorType& type = input.type;
  const bool is_same_size = input.has_rank && is_static(type.shape) && element_count(type.shape) == Dim(given.size());
  Tensor shaped = is_same_size && given.size() == 1 ? given.reshaped(sizes_of(type.shape)) : given;
  if (given.dtype() == type.dtype || is_complex(given.dtype()) || is_complex(type.dtype) ||
      is_float(given.dtype()) != is_float(type.dtype))
    return shaped;
  Tensor converted = Tensor::uninitialised(type.dtype, shaped.shape());
  for (int64_t i = 0; i < given.size(); ++i) converted.set_number(i, given.number(i));
  return converted;
}

std::vector<Tensor> inputs_for(const Graph& converted, const PreparedCase& source) {
  const Graph& graph = source.loaded.graph;
  const std::vector<size_t> positions = counterparts(graph, graph.inputs, converted, converted.inputs);
  if (converted.inputs.size() > graph.inputs.size()) {
    throw Error(fmt::format("{} has {}, but {} has {}", converted.path, counted(converted.inputs.size(), "input"),
                            graph.path, graph.inputs.size()));
  }
  std::vector<Tensor> inputs;
  inputs.reserve(positions.size());
  for (size_t i = 0; i < positions.size(); ++i)
    inputs.push_back(as_declared(source.inputs[positions[i]], converted.values[converted.inputs[i]]));
  return inputs;
}

double largest_finite(const Tensor& midpoints) {
  const Tensor parts = midpoints.parts();
  double largest = 0;
  for (int64_t i = 0; parts.dtype() == DType::Float64 && i < parts.size(); ++i) {
    const double size = std::abs(parts.data<double>()[i]);
    if (std::isfinite(size)) largest = std::max(largest, size);
  }
  return largest;
}

// By a graph that only passes the expected midpoints on.
ResultJudgement judge_midpoints(const Tensor& expected, std::optional<Tensor> actual, DType dtype,
                                ClassicTolerance tolerance) {
  Graph identity;
  identity.inputs = identity.outputs = {identity.add_value({.type = {expected.dtype(), shape_of(expected.shape())}})};
  if (actual && is_integer(actual->dtype())) actual = as_declared(*actual, identity.values[0]);
  Judgement judgement = judge(identity, {&expected, 1}, {&actual, 1}, {}, tolerance);
  survey_failures(identity, {&expected, 1}, {&actual, 1}, {}, tolerance, judgement);
  ResultJudgement result = judgement.results.at(0);
  if (is_float(part_type(dtype))) {
    const double ulps_of_type = float_format(DType::Float64).epsilon / float_format(part_type(dtype)).epsilon;
    result.metrics.max_ulps *= ulps_of_type;
    result.metrics.mean_ulps *= ulps_of_type;
  }
  const Sharpness& seen = result.sharpness;
  if (result.verdict == Verdict::Pass && seen.elements > 0 && seen.not_finite == seen.elements) {
    result.verdict = Verdict::Undecided;
    result.undecided_cause = "no value is finite on these inputs; give others with --inputs";
  }
  return result;
}

std::vector<ValueId> result_values(const std::vector<Result>& results) {
  std::vector<ValueId> ids(results.size());
  std::transform(results.begin(), results.end(), ids.begin(), [](const Result& result) { return result.value; });
  return ids;
}

// By value: the node that gives it, if any.
std::vector<std::optional<size_t>> producers_of(const Graph& graph) {
  std::vector<std::optional<size_t>> producers(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId id : graph.nodes[i].outputs) producers[id] = i;
  }
  return producers;
}

// A changed weight fails even where these inputs hardly show it, unless the user has said what may pass.
void name_culprits(DifferingNodes found, const CaseOptions& options, CaseReport& report) {
  const bool has_tolerance = options.classic.rtol || options.classic.atol;
  if (found.has_plain_weight_change && !has_tolerance && report.verdict != Verdict::Error) {
    report.verdict = report.judgement.verdict = Verdict::Fail;
  }
  if (report.verdict == Verdict::Pass && !found.has_plain_weight_change) return;  // Other nodes make up for them.
  for (Finding& finding : found.nodes) {
    if (report.verdict == Verdict::Fail) report.culprits.push_back(finding.node);
    report.judgement.findings.push_back(std::move(finding));
  }
}

void judge_against(const std::string& path, const Source& source, const CaseOptions& options, CaseReport& report) {
  LoadOptions own = options.load;
  own.shapes.clear();
  own.dims.clear();
  LoadedGraph converted = read_graph(path, own);
  require_valid(converted);
  const PreparedCase prepared = prepare_source(source, converted.graph, options, report.setting);
  const std::vector<Tensor> inputs = inputs_for(converted.graph, prepared);
  const std::vector<std::optional<Tensor>> given(inputs.begin(), inputs.end());
  LoadedGraph whole = converted;
  check(whole, given);
  make_runnable(converted, given);

  const Graph& ours = converted.graph;
  const Graph& theirs = prepared.loaded.graph;
  const std::vector<Result> results = results_of(theirs);
  const std::vector<ValueId> own_results = result_values(results_of(ours));
  const std::vector<size_t> positions = counterparts(ours, own_results, theirs, result_values(results));
  const std::vector<Tensor> expected = msref::run_midpoints(theirs, prepared.inputs);
  const std::vector<Tensor> actual = msref::run_midpoints(ours, inputs);
  const double share = std::max(tolerance_for(ours), tolerance_for(theirs));
  const std::vector<std::optional<size_t>> producers = producers_of(ours);
  const auto producer_of = [&](ValueId id) {
    return producers[id] ? node_ref(ours, *producers[id]) : NodeRef{ours.values[id].name, "Input"};
  };

  for (size_t i = 0; i < results.size(); ++i) {
    report.fake_outputs += results[i].is_fake ? 1 : 0;
    if (results[i].is_fake) continue;
    const Value& value = theirs.values[results[i].value];
    const bool is_there = positions[i] < actual.size();
    const bool is_given = options.classic.rtol || options.classic.atol;
    ResultJudgement result =
        judge_midpoints(expected[i], is_there ? std::optional(actual[positions[i]]) : std::nullopt, value.type.dtype,
                        is_given ? options.classic : ClassicTolerance{.atol = share * largest_finite(expected[i])});
    result.index = i;
    result.name = value.name;
    result.type = value.type;
    result.producer = is_there ? producer_of(own_results[positions[i]]) : NodeRef{};
    report.judgement.results.push_back(std::move(result));
  }
  report.verdict = report.judgement.verdict = worst_verdict(report.judgement.results);
  const auto differs = [](const ResultJudgement& result) {
    return result.verdict != Verdict::Pass || result.metrics.max_abs_error > 0;
  };
  if (std::any_of(report.judgement.results.begin(), report.judgement.results.end(), differs)) {
    name_culprits(find_differing_nodes(prepared.job().whole(), whole, share), options, report);
  }
  add_picture(whole.graph, options, report);
}

}  // namespace

CaseReport compare_against(const std::string& path, const Source& source, const CaseOptions& options) {
  CaseReport report = report_of([&](CaseReport& filled) { judge_against(path, source, options, filled); }, path);
  report.setting.path = path;
  report.setting.runner = "against";
  return report;
}

}  // namespace msverify
