#include "libverify/reduce/reduce.h"

#include <fmt/core.h>

#include "apps/common/terminal.h"
#include "apps/msverify/trial_flags.h"

namespace app {
namespace {

namespace reducing = msverify::reducing;

class Reduce : public Command {
  void declare(Arguments& arguments) override {
    arguments.positional("FILE", "A graph kernel, a single operator or a model that fails", file_);
    arguments.option("-o,--output", "DIR", "Where the reduced case goes", options_.directory).required();
    flags_.declare(arguments, "Reduce the failure of");
    arguments.option("--repeat", "N", "Draw the inputs up to N times, and reduce the first draw that fails",
                     [this](const std::string& text) { options_.draws = parse_count(text, 1, 100000); });
    arguments.option("--max-runs", "N",
                     fmt::format("Give the runner at most N cases (default: {})", options_.most_runs),
                     [this](const std::string& text) { options_.most_runs = parse_count(text, 1, 1000000); });
    json_.declare(arguments);
  }

  ExitStatus run() override {
    const std::unique_ptr<msverify::Runner> runner = flags_.make_runner();
    options_.cases = msverify::options_for_file(flags_.apply(), file_);
    reducing::Reduction reduction =
        reducing::reduce_case(file_, *runner, options_, [](size_t runs, const reducing::Extent& extent) {
          show_progress(fmt::format("[run {}] {} nodes, {} elements", runs, extent.nodes, extent.elements));
        });
    reduction.original.repeat = flags_.command({"compare", file_}, reduction.original.setting);
    if (std::optional<msverify::CaseReport>& reduced = reduction.reduced) {
      TrialFlags::Words words{"compare", reduced->setting.path};
      if (!reduced->setting.inputs.empty()) words.insert(words.end(), {"--inputs", options_.directory});
      reduced->repeat =
          flags_.command(words, reduced->setting, {"--inputs", "--data", "--range", "--seed", "--shape", "--dim"});
    }
    if (!json_.silences_text()) print_lines(reduction_text(reduction));
    json_.write(reduction_json(reduction));
    if (reduction.reduced) return ExitStatus::Success;
    return reduction.original.verdict == msverify::Verdict::Undecided ? ExitStatus::Undecided : ExitStatus::Trouble;
  }

  std::string file_;
  TrialFlags flags_;
  reducing::ReduceOptions options_;
  JsonOutput json_;
};

const Subcommand<Reduce> kReduce("reduce", "Shrink a failing case to a folder that a vendor can run",
                                 {"msverify reduce kernel.json --runner mindspore -o small/",
                                  "msverify reduce model.onnx --runner exec:./my_back_end --inputs data/ -o small/"});

}  // namespace
}  // namespace app
