#include "libverify/sweep/sweep.h"

#include <fmt/core.h>

#include "apps/common/terminal.h"
#include "apps/msverify/report_flags.h"
#include "apps/msverify/trial_flags.h"
#include "libverify/sweep/report.h"

namespace app {
namespace {

namespace sweeping = msverify::sweeping;
using msconv::Error;
using msverify::Verdict;

constexpr uint64_t kMostCases = 1000000;

class Sweep : public Command {
  void declare(Arguments& arguments) override {
    arguments.positionals("OP", "Operators, or quoted patterns such as 'nn.*'", names_);
    flags_.declare(arguments, "Test");
    arguments.option("--count", "N", fmt::format("Cases for each operator (default: {})", options_.count),
                     [this](const std::string& text) { options_.count = parse_count(text, 1, kMostCases); });
    arguments.option("--case", "N", "Run only the case of this number, from 1",
                     [this](const std::string& text) { options_.only_case = parse_count(text, 1, kMostCases); });
    arguments
        .option("--dtype", "T", "Test only this type; may be repeated",
                [this](const std::string& text) { add_type(text); })
        .repeatable();
    arguments.option("-o,--output", "DIR",
                     fmt::format("Where the cases that do not pass are saved (default: {})", options_.directory),
                     options_.directory);
    arguments.flag("--save-all", "Save the cases that pass too", options_.saves_all);
    arguments.flag("--allow-undecided", "Exit 0 for undecided", allow_undecided_);
    arguments.flag("--fail-fast", "Stop at the first fail", options_.stops_at_fail);
    reports_.declare(arguments);
    arguments.flag("-v,--verbose", "Show every case", verbose_);
  }

  void add_type(const std::string& text) {
    const std::optional<msconv::DType> dtype = msconv::parse_dtype(text);
    if (!dtype) throw Error(fmt::format("'{}' is not a type such as float16, float32 or int32", text));
    options_.dtypes.push_back(*dtype);
  }

  ExitStatus run() override {
    for (const char* flag : {"--inputs", "--shape", "--dim"}) {
      if (flags_.has(flag)) throw Error(fmt::format("sweep chooses its own shapes and inputs, and takes no {}", flag));
    }
    const std::vector<const msconv::OpDef*> ops = sweeping::find_operators(names_);
    const std::unique_ptr<msverify::Runner> runner = flags_.make_runner();
    options_.cases = flags_.apply();
    sweeping::SweepReport report =
        sweeping::sweep_operators(ops, *runner, options_, [this](std::string_view op, size_t number) {
          show_progress(fmt::format("[{}/{}] {}", number, options_.count, op));
        });
    for (size_t i = 0; i < report.cases.size(); ++i) add_commands(report.cases[i], report.batch.cases[i]);
    if (!reports_.silences_text()) print_lines(sweep_text(report, verbose_));
    if (reports_.is_wanted()) {
      std::vector<std::string> remarks = declined_texts(report);
      for (std::string& remark : remarks) remark.insert(0, "The runner declined ");
      reports_.write(sweep_json(report), remarks);
    }
    const Verdict verdict = report.verdict();
    if (verdict == Verdict::Fail) return ExitStatus::Negative;
    if (verdict == Verdict::Error) return ExitStatus::Trouble;
    return verdict == Verdict::Undecided && !allow_undecided_ ? ExitStatus::Undecided : ExitStatus::Success;
  }

  void add_commands(sweeping::SweptCase& about, msverify::CaseReport& report) const {
    TrialFlags::Words words{"sweep", about.op};
    if (about.file.empty()) {
      if (about.number > 0) words.insert(words.end(), {"--case", std::to_string(about.number)});
      for (const msconv::DType dtype : options_.dtypes)
        words.insert(words.end(), {"--dtype", std::string(name_of(dtype))});
      report.repeat = flags_.command(words, report.setting);
      return;
    }
    words = {"compare", about.file};
    if (!about.family.empty()) words.insert(words.end(), {"--data", about.family});
    report.repeat = flags_.command(words, report.setting, {"--data"});
    if (report.verdict != Verdict::Fail && report.verdict != Verdict::Error) return;
    words.front() = "reduce";
    words.insert(words.end(), {"-o", about.file.substr(0, about.file.rfind('.')) + "-reduced"});
    about.reduce = flags_.command(words, report.setting, {"--data"});
  }

  std::vector<std::string> names_;
  TrialFlags flags_;
  sweeping::SweepOptions options_{.directory = "msverify-sweep"};
  ReportFlags reports_{"msverify sweep"};
  bool allow_undecided_ = false;
  bool verbose_ = false;
};

const Subcommand<Sweep> kSweep("sweep", "Test a runner on generated legal cases of operators",
                               {"msverify sweep Add ReduceSum MatMul --runner exec:./my_kernel",
                                "msverify sweep 'nn.*Pool*' --runner mindspore --dtype float32 --count 20"});

}  // namespace
}  // namespace app
