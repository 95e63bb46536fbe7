#include "apps/common/command.h"
#include "apps/common/terminal.h"
#include "libconvert/support/files.h"
#include "libverify/dumps/settings.h"
#include "libverify/report/text_report.h"

namespace app {
namespace {

class DumpConfig : public Command {
  void declare(Arguments& arguments) override {
    arguments.choice("--for", {"mindspore", "acl"}, "Who reads the settings (default: mindspore)", reader_);
    arguments.option("-o,--output", "FILE", "Where to write them (default: stdout)", output_);
    arguments.option("--path", "DIR", "Where the dump is to go (default: dump)", request_.folder);
    arguments.option("--step", "LIST", "The iterations to dump: all, or as in 0,5-8 (default: 0)",
                     [this](const std::string& text) { request_.steps = msverify::parse_dump_steps(text); });
    arguments.option("--model", "NAME", "The net's name, or the compiled model to dump", request_.model);
    arguments
        .option("--op", "NAME", "An operator to dump (default: all)",
                [this](const std::string& text) { request_.operators.push_back(text); })
        .repeatable();
    arguments.flag("--statistics", "Record statistics in place of tensors; not on CPU", request_.statistics_only);
  }

  ExitStatus run() override {
    const bool is_acl = reader_ == "acl";
    const msconv::Json settings = is_acl ? acl_dump_settings(request_) : mindspore_dump_settings(request_);
    const std::string text = to_text(settings, 2) + "\n";
    if (output_ == "-") {
      print_verbatim(text);
      return ExitStatus::Success;
    }
    msconv::write_file(output_, {text});
    const std::string file = msverify::shell_quoted(output_);
    print(is_acl ? "Make the dump's folder, and give " + file + " to aclInit.\n"
                 : "Run the network in graph mode with MINDSPORE_DUMP_CONFIG=" + file + "\n");
    return ExitStatus::Success;
  }

  std::string reader_ = "mindspore";
  std::string output_ = "-";
  msverify::DumpRequest request_{.folder = "dump"};
};

const Subcommand<DumpConfig> kDumpConfig("dump-config",
                                         "Write the settings that make MindSpore or AscendCL produce a dump",
                                         {"msverify dump-config --path /data/dump -o dump_config.json",
                                          "msverify dump-config --for acl --model resnet18 -o acl.json"});

}  // namespace
}  // namespace app
