#include "libconvert/expand/expand.h"

#include "apps/common/terminal.h"
#include "apps/msconv/graph_flags.h"
#include "apps/msconv/report.h"
#include "libconvert/formats/kernel_json.h"
#include "libconvert/support/files.h"

namespace app {
namespace {

using namespace msconv;

class Expand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positional("FILE", "A graph kernel or an operator file", file_);
    arguments.option("-o,--output", "OUT", "Where to write the expanded kernel (default: stdout)", output_);
    flags_.declare(arguments);
    json_.declare(arguments);
  }

  ExitStatus run() override {
    LoadedGraph loaded = read_graph(file_, flags_.load());
    Graph& graph = loaded.graph;
    flags_.check(loaded);
    const bool is_expanded =
        !has_errors(loaded.diagnostics) && expand(graph, loaded.target, ExpandMode::AsRelease, loaded.diagnostics);
    log_diagnostics(loaded);

    Json report = file_report(loaded);
    report.set("expanded", is_expanded);
    if (is_expanded) {
      graph.process = loaded.target.process;  // An expansion is for one processor, which --target may have chosen.
      deliver(write_kernel_json(graph), report);
    }
    json_.write(report);
    return is_expanded ? ExitStatus::Success : ExitStatus::Negative;
  }

 private:
  void deliver(Json kernel, Json& report) const {
    if (output_ != "-") {
      write_file(output_, {to_text(kernel, 2), "\n"});
      report.set("output", output_);
    } else if (!json_.silences_text()) {
      print_verbatim(to_text(kernel, 2) + "\n");
    }
    report.set("kernel", std::move(kernel));
  }

  std::string file_;
  std::string output_ = "-";
  GraphFlags flags_;
  JsonOutput json_;
};

const Subcommand<Expand> kExpand("expand", "Rewrite composite operators as primitives, the way a release does",
                                 {
                                     "msconv expand layer_norm.json -o expanded.json",
                                     "msconv expand gelu_grad.json --ms-version 2.1.0",
                                 });

}  // namespace
}  // namespace app
