#include "apps/common/terminal.h"
#include "apps/msverify/case_flags.h"
#include "libverify/cases/save.h"
#include "libverify/nodes/all_tensors.h"
#include "libverify/report/json_report.h"

namespace app {
namespace {

class Run : public Command {
  void declare(Arguments& arguments) override {
    arguments.positional("FILE", "A model, a graph kernel or an operator file", file_);
    arguments.option("-o,--output", "DIR", "Where in0.npy, ... and out0.npy, ... go", directory_).required();
    runner_.declare(arguments, "In place of the reference, run");
    arguments.option("--runner-model", "OTHER", "A file for the runner to run in place of FILE", runner_model_);
    arguments.flag("--raw", "Write raw .bin files in place of .npy", raw_);
    arguments.flag("--all-tensors", "Also save every node's results, with their index in tensors.json", all_tensors_);
    flags_.declare(arguments);
    json_.declare(arguments);
    arguments.flag("-v,--verbose", "List every file, and how each input was generated", verbose_);
  }

  ExitStatus run() override {
    msverify::CaseOptions options = flags_.apply();
    options.runner_model = runner_model_;
    const msverify::CaseData data =
        msverify::run_case(file_, *runner_.make_one(), options, all_tensors_ ? directory_ : "");
    const msverify::SavedCase saved = msverify::save_case(data, directory_, raw_);
    for (const std::string& warning : saved.warnings) log_line("msverify: warning: " + warning);
    if (!json_.silences_text()) print_lines(msverify::run_text(data.setting, saved, verbose_));
    if (all_tensors_ && !json_.silences_text()) {
      print_lines({{"all tensors " + msverify::tensor_index_path(directory_)}});
    }
    if (json_.is_wanted()) json_.write(msverify::run_report(data.setting, saved));
    return ExitStatus::Success;
  }

  std::string file_;
  std::string directory_;
  std::string runner_model_;
  RunnerFlags runner_;
  CaseFlags flags_;
  JsonOutput json_;
  bool raw_ = false;
  bool all_tensors_ = false;
  bool verbose_ = false;
};

const Subcommand<Run> kRun("run", "Write a graph's inputs and results to a directory",
                           {"msverify run kernel.json -o data/", "msverify run kernel.json -o data/ --raw --seed 7",
                            "msverify run kernel.json --inputs mine.npz --runner emulate:ascend910 -o data/"});

}  // namespace
}  // namespace app
