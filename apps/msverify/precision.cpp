#include <fmt/core.h>

#include "apps/common/graph_files.h"
#include "apps/common/terminal.h"
#include "apps/msverify/case_flags.h"
#include "libconvert/support/files.h"
#include "libverify/precision/report.h"

namespace app {
namespace {

namespace precision = msverify::precision;
using msconv::DType;
using msconv::Error;

class Precision : public Command {
  void declare(Arguments& arguments) override {
    arguments.positional("MODEL", "A model, a graph kernel or a single operator", file_);
    arguments.option("--dtype", "TYPE", "float16 (default) or bfloat16", [this](const std::string& text) {
      const std::optional<DType> type = msconv::parse_dtype(text);
      if (type != DType::Float16 && type != DType::BFloat16) {
        throw Error(fmt::format("'{}' is not one of float16, bfloat16", text));
      }
      options_.narrow = *type;
    });
    arguments.option("--tolerance", "X", "The error that flags a node (default: 0.0195; for bfloat16, 0.156)",
                     [this](const std::string& text) {
                       options_.tolerance = parse_finite(text);
                       if (*options_.tolerance <= 0) throw Error(fmt::format("'{}' is not above 0", text));
                     });
    arguments.option("-o,--output,--keep-dtype", "FILE", "Write the flagged operators, for ATC's --keep_dtype", list_);
    flags_.declare(arguments);
    json_.declare(arguments);
    arguments.flag("-v,--verbose", "List every node", verbose_);
  }

  ExitStatus run() override {
    if (!list_.empty()) refuse_to_replace_graph(list_);
    const precision::Forecast forecast = make_forecast();
    if (!list_.empty()) write_list(precision::keep_list(forecast));
    if (!json_.silences_text()) print_lines(precision::forecast_text(forecast, list_, verbose_));
    if (json_.is_wanted()) json_.write(precision::forecast_report(forecast, list_));
    return forecast.flagged().empty() ? ExitStatus::Success : ExitStatus::Negative;
  }

  precision::Forecast make_forecast() {
    try {
      return precision::forecast_precision(file_, msverify::options_for_file(flags_.apply(), file_), options_);
    } catch (const msconv::InvalidGraph& invalid) {
      throw Error(invalid.what());  // Status 1 would say that a node was flagged.
    }
  }

  void write_list(const precision::KeepList& list) const {
    msconv::write_file(list_, {list.text});
    for (const std::string& name : list.left_out) {
      log_line(fmt::format("msverify: warning: {} leaves out '{}', which ATC would not read as one name; rename it",
                           list_, msconv::printable(name)));
    }
  }

  std::string file_;
  std::string list_;
  precision::ForecastOptions options_;
  CaseFlags flags_;
  JsonOutput json_;
  bool verbose_ = false;
};

const Subcommand<Precision> kPrecision(
    "precision", "Forecast where float16 or bfloat16 would overflow, underflow or lose accuracy",
    {"msverify precision model.onnx --dtype float16 --inputs data/",
     "msverify precision model.mindir --target ascend310p --inputs data/ -o keep_dtype.cfg"});

}  // namespace
}  // namespace app
