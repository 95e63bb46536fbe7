#include "libverify/calibrate/calibrate.h"

#include <fmt/core.h>

#include "apps/common/graph_files.h"
#include "apps/common/terminal.h"
#include "apps/msverify/case_flags.h"
#include "libconvert/support/files.h"
#include "libconvert/support/text.h"

namespace app {
namespace {

using msconv::DType;
using msconv::Error;

std::string function_named(const std::string& text) {
  std::vector<std::string> names;
  for (const msverify::SweptFunction& function : msverify::swept_functions()) {
    names.emplace_back(function.name);
    if (msconv::equal_in_any_case(text, function.name) || text == function.op) return names.back();
  }
  throw Error(fmt::format("'{}' is none of {}", text, msconv::listed(names, names.size())));
}

DType type_named(const std::string& text) {
  const std::optional<DType> type = msconv::parse_dtype(text);
  if (type && is_float(*type) && *type != DType::Float64) return *type;
  throw Error(fmt::format("'{}' is none of float32, float16 and bfloat16", text));
}

class Calibrate : public Command {
  void declare(Arguments& arguments) override {
    runner_.declare(arguments, "Measure").required();
    arguments.option("-o,--output", "FILE", "Where to write the profile for --accuracy", path_);
    const auto add_function = [this](const std::string& text) { options_.functions.push_back(function_named(text)); };
    arguments.option("--function", "NAME", "Measure this one alone; may be repeated", add_function).repeatable();
    const auto add_type = [this](const std::string& text) { options_.types.push_back(type_named(text)); };
    arguments.option("--dtype", "TYPE", "Measure this one alone; may be repeated", add_type).repeatable();
    arguments.option("--samples", "N", fmt::format("Where not every value is tried (default: {})", options_.samples),
                     [this](const std::string& text) {
                       options_.samples = static_cast<int64_t>(parse_count(text, 4096, uint64_t{1} << 26));
                     });
    arguments.option("--margin", "X", fmt::format("Factor on the measured errors (default: {})", options_.margin),
                     [this](const std::string& text) {
                       options_.margin = parse_finite(text);
                       if (options_.margin < 1 || options_.margin > 1000) throw Error(text + " is not from 1 to 1000");
                     });
    json_.declare(arguments);
    arguments.flag("-v,--verbose", "Show every measurement and refusal", verbose_);
  }

  ExitStatus run() override {
    if (!path_.empty()) refuse_to_replace_graph(path_);
    const msverify::Calibration calibration = msverify::calibrate(*runner_.make_one(), options_, show_progress);
    msverify::Lines lines = msverify::calibration_text(calibration, verbose_);
    if (!path_.empty() && calibration.has_limits()) {
      msconv::write_file(path_, {msverify::calibrated_profile(calibration)});
      lines.insert(lines.end(), {{""}, {"Wrote the profile; use it with --accuracy " + msverify::shell_quoted(path_)}});
    }
    if (!json_.silences_text()) print_lines(lines);
    json_.write(msverify::calibration_report(calibration));
    if (calibration.has_wrong_function()) return ExitStatus::Negative;
    if (!calibration.has_limits()) throw Error("nothing could be measured, so there is no profile");
    return ExitStatus::Success;
  }

  RunnerFlags runner_;
  msverify::CalibrationOptions options_;
  std::string path_;
  JsonOutput json_;
  bool verbose_ = false;
};

const Subcommand<Calibrate> kCalibrate("calibrate",
                                       "Measure how accurate a runner's functions are, and write a profile",
                                       {"msverify calibrate --runner mindspore -o mindspore.json",
                                        "msverify calibrate --runner akg --function Exp --dtype float32 -v"});

}  // namespace
}  // namespace app
