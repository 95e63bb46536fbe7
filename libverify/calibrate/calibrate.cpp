#include "libverify/calibrate/calibrate.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "libconvert/support/files.h"
#include "libconvert/support/text.h"
#include "libverify/calibrate/limits.h"
#include "libverify/golden/golden_case.h"
#include "libverify/runners/child.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Json;
using msconv::Tensor;

Measurement measure_function(const Runner& runner, const SweptFunction& function, DType type,
                             const CalibrationOptions& options, const std::string& directory) {
  const std::vector<Tensor> arguments = sweep_arguments(function, type, options.samples);
  const std::string path = fmt::format("{}/{}.json", directory, function.name);
  msconv::write_file(path, {sweep_kernel(function, type, arguments.front().size())});
  CaseSetting setting;
  try {
    const PreparedCase prepared = prepare_case(msconv::read_graph(path, {}), {{arguments.begin(), arguments.end()}},
                                               &runner, {.accuracy = msref::Accuracy::load("default")}, setting);
    const Tensor actual = runner.run(prepared.job()).at(0);
    if (actual.dtype() != type || actual.size() != arguments.front().size()) {
      throw msconv::Error(
          fmt::format("its result is {}{}", name_of(actual.dtype()), msconv::to_string(actual.shape())));
    }
    const Tensor expected = compute_reference(prepared).front().reference.midpoint;
    return measure_sweep({function, arguments, expected, actual}, prepared.numerics, options.margin);
  } catch (const msconv::Error& error) {
    std::string cause = error.what();
    if (cause.starts_with(path + ": ")) cause.erase(0, path.size() + 2);
    return {.function = std::string(function.name), .type = type, .refusal = cause};
  }
}

template <typename T, typename Item>
bool is_selected(const std::vector<T>& selection, const Item& item) {
  return selection.empty() || std::find(selection.begin(), selection.end(), item) != selection.end();
}

// Without the runner's argument, which is a path on this machine.
std::string subject_of(const Calibration& calibration) {
  if (calibration.is_emulated) return calibration.runner + " (emulation, not a device)";
  const RunnerInfo& info = calibration.info;
  if (info.software.empty()) return "the runner " + calibration.runner.substr(0, calibration.runner.find(':'));
  return info.device.empty() ? info.software : info.software + " on " + info.device;
}

std::string call_text(const std::string& function, const std::vector<double>& arguments) {
  std::string text;
  for (const double argument : arguments) text += fmt::format("{}{:.9g}", text.empty() ? "" : ", ", argument);
  return fmt::format("{}({})", function, text);
}

std::string tolerance_text(const msref::Tolerance& limit) {
  const std::string ulps = limit.ulps < 100 ? fmt::format("{:.3g}", limit.ulps) : fmt::format("{:.0f}", limit.ulps);
  return limit.floor > 0 ? fmt::format("{} or {:.2g}", ulps, limit.floor) : ulps;
}

bool is_over_default(const Measurement& measurement) {
  const msref::Tolerance standard = msref::Accuracy::load("default").tolerance(measurement.function, measurement.type);
  return !measurement.limit || measurement.limit->ulps > standard.ulps || measurement.limit->floor > standard.floor;
}

Json tolerance_json(const msref::Tolerance& limit) {
  return Json::Object{{"ulps", limit.ulps}, {"floor", limit.floor}};
}

Json measurement_json(const Measurement& measurement) {
  Json::Array wrong;
  for (const WrongAnswers& answers : measurement.wrong) {
    wrong.emplace_back(Json::Object{{"where", answers.where},
                                    {"count", answers.count},
                                    {"arguments", Json::Array(answers.arguments.begin(), answers.arguments.end())},
                                    {"actual", answers.actual},
                                    {"expected", answers.expected}});
  }
  const bool has_run = measurement.refusal.empty();
  const std::vector<double>& worst = measurement.worst_arguments;
  return Json::Object{{"function", measurement.function},
                      {"dtype", name_of(measurement.type)},
                      {"refusal", has_run ? Json() : Json(measurement.refusal)},
                      {"samples", measurement.samples},
                      {"exhaustive", measurement.is_exhaustive},
                      {"measured", has_run ? tolerance_json(measurement.measured) : Json()},
                      {"worst_arguments", Json::Array(worst.begin(), worst.end())},
                      {"limit", measurement.limit ? tolerance_json(*measurement.limit) : Json()},
                      {"wrong_answers", wrong}};
}

void add_refusals(const Calibration& calibration, bool verbose, Lines& lines) {
  std::map<DType, std::vector<std::string>> refused;
  for (const Measurement& each : calibration.measurements) {
    if (!each.refusal.empty()) refused[each.type].push_back(each.function);
  }
  if (refused.empty()) return;
  lines.insert(lines.end(), {{""}, {"Not measured, so the default stands"}});
  for (const auto& [type, functions] : refused) {
    lines.push_back({fmt::format("  {}: {}", name_of(type), msconv::listed(functions))});
  }
  for (const Measurement& each : calibration.measurements) {
    if (each.refusal.empty()) continue;
    lines.push_back({fmt::format("  {} {}: {}", name_of(each.type), each.function,
                                 each.refusal.substr(0, each.refusal.find('\n')))});
    if (!verbose) break;
  }
}

}  // namespace

bool Calibration::has_limits() const {
  return std::any_of(measurements.begin(), measurements.end(), [](const Measurement& each) { return each.limit; });
}

bool Calibration::has_wrong_function() const {
  return std::any_of(measurements.begin(), measurements.end(),
                     [](const Measurement& each) { return each.refusal.empty() && !each.limit; });
}

Calibration calibrate(const Runner& runner, const CalibrationOptions& options,
                      const std::function<void(const std::string&)>& progress) {
  Calibration calibration{runner.name({}), runner.info(), runner.is_emulation(), options};
  Child scratch{ChildSetup{}};  // Never started: its directory goes even if we are killed.
  for (const DType type : {DType::Float32, DType::Float16, DType::BFloat16}) {
    for (const SweptFunction& function : swept_functions()) {
      if (!is_selected(options.types, type) || !is_selected(options.functions, function.name)) continue;
      if (function.is_cast() && type == function.operand_type(type)) continue;
      progress(fmt::format("{} {}", name_of(type), function.name));
      calibration.measurements.push_back(measure_function(runner, function, type, options, scratch.directory()));
    }
  }
  return calibration;
}

std::string calibrated_profile(const Calibration& calibration) {
  Limits limits;
  for (const Measurement& each : calibration.measurements) {
    if (each.limit) limits[{each.function, each.type}] = *each.limit;
  }
  const std::string description = fmt::format(
      "Measured by msverify calibrate for {}: the largest errors of up to {} samples a function, times {}, or the "
      "default where that is more. Wrong answers at the edges are not covered.",
      subject_of(calibration), std::max<int64_t>(calibration.options.samples, 1 << 16), calibration.options.margin);
  std::string rows;  // One for each function, so that two profiles differ by few lines.
  const Json functions = functions_json(limits);
  for (const auto& [name, by_type] : functions.as_object()) {
    rows += fmt::format("{}\n    \"{}\": {}", rows.empty() ? "" : ",", name, to_text(by_type));
  }
  return fmt::format("{{\n  \"description\": {},\n  \"functions\": {{{}\n  }}\n}}\n", to_text(Json(description)), rows);
}

Lines calibration_text(const Calibration& calibration, bool verbose) {
  constexpr const char* kRow = "{:<12}{:<10}{:<20}{:<20}{}";
  Lines rows;
  Lines wrong;
  size_t measured = 0;
  size_t coarse = 0;
  for (const Measurement& each : calibration.measurements) {
    if (!each.refusal.empty()) continue;
    ++measured;
    const bool is_coarse = is_over_default(each);
    coarse += is_coarse ? 1 : 0;
    if (verbose || is_coarse) {
      rows.push_back({fmt::format(kRow, each.function, name_of(each.type), tolerance_text(each.measured),
                                  each.limit ? tolerance_text(*each.limit) : "none: often wrong",
                                  call_text(each.function, each.worst_arguments))});
    }
    for (const WrongAnswers& answers : each.wrong) {
      wrong.push_back({fmt::format("  {} {} is {:.9g}, not {:.9g} ({} among {})", name_of(each.type),
                                   call_text(each.function, answers.arguments), answers.actual, answers.expected,
                                   answers.count, answers.where)});
    }
  }
  Lines lines{{fmt::format("{}: {} of {} measured; {} need more than the default profile, with a margin of {}",
                           subject_of(calibration), measured, msconv::counted(calibration.measurements.size(), "sweep"),
                           coarse, calibration.options.margin)}};
  if (!rows.empty()) {
    lines.insert(lines.end(), {{""}, {fmt::format(kRow, "function", "type", "measured ULP", "limit", "worst at")}});
    lines.insert(lines.end(), rows.begin(), rows.end());
  }
  if (!wrong.empty()) {
    lines.insert(lines.end(), {{""}, {"Wrong answers, which the limits do not cover"}});
    lines.insert(lines.end(), wrong.begin(), wrong.end());
  }
  add_refusals(calibration, verbose, lines);
  return lines;
}

Json calibration_report(const Calibration& calibration) {
  Json::Array measurements(calibration.measurements.size());
  std::transform(calibration.measurements.begin(), calibration.measurements.end(), measurements.begin(),
                 measurement_json);
  return Json::Object{{"runner", calibration.runner},
                      {"subject", subject_of(calibration)},
                      {"emulated", calibration.is_emulated},
                      {"margin", calibration.options.margin},
                      {"measurements", measurements}};
}

}  // namespace msverify
