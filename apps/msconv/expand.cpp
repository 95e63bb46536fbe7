#include "libconvert/expand/expand.h"

#include "apps/common/terminal.h"
#include "apps/msconv/graph_changes.h"
#include "apps/msconv/graph_flags.h"
#include "apps/msconv/report.h"
#include "libconvert/expand/stable_names.h"
#include "libconvert/formats/kernel_json.h"
#include "libconvert/support/files.h"

namespace app {
namespace {

using namespace msconv;

class Expand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positional("FILE", "A model, a graph kernel or an operator file", file_);
    arguments.option("-o,--output", "OUT", "Where to write the expanded kernel (default: stdout)", output_);
    arguments.option("--check", "GOLDEN", "Compare the expansion with a stored one, in place of printing it", golden_);
    flags_.declare(arguments);
    json_.declare(arguments);
  }

  ExitStatus run() override {
    // Read first, since -o may name the same file in order to update it.
    const Graph golden = golden_.empty() ? Graph{} : read_for_comparing(golden_, {});
    LoadedGraph loaded = read_graph(file_, flags_.load());
    Graph& graph = loaded.graph;
    flags_.check(loaded);
    const ValueId first_new = graph.values.size();
    const bool is_expanded =
        !has_errors(loaded.diagnostics) && expand(graph, loaded.target, ExpandMode::AsRelease, loaded.diagnostics);
    log_diagnostics(loaded);

    Json report = file_report(loaded);
    report.set("expanded", is_expanded);
    if (is_expanded) {
      graph.process = loaded.target.process;  // An expansion is for one processor, which --target may have chosen.
      name_steps_stably(graph, first_new);
      deliver(write_kernel_json(graph), report);
    }
    const bool is_as_stored = !is_expanded || golden_.empty() || matches(golden, report);
    json_.write(report);
    return is_expanded && is_as_stored ? ExitStatus::Success : ExitStatus::Negative;
  }

 private:
  // Both sides have been through the file format, so that what it cannot hold is no difference.
  bool matches(const Graph& golden, Json& report) const {
    LoadedGraph made = graph_from_json(report.at("kernel"), file_, {});
    check(made);
    const std::vector<GraphChange> changes = diff_graphs(golden, made.graph);
    report.set("golden", golden_).set("equal", changes.empty()).set("changes", changes_json(changes));
    if (!json_.silences_text()) print_graph_changes(changes, true);
    return changes.empty();
  }

  void deliver(Json kernel, Json& report) const {
    if (output_ != "-") {
      write_file(output_, {to_text(kernel, 2), "\n"});
      report.set("output", output_);
    } else if (!json_.silences_text() && golden_.empty()) {
      print_verbatim(to_text(kernel, 2) + "\n");
    }
    report.set("kernel", std::move(kernel));
  }

  std::string file_;
  std::string output_ = "-";
  std::string golden_;
  GraphFlags flags_;
  JsonOutput json_;
};

const Subcommand<Expand> kExpand("expand", "Rewrite composite operators as primitives, the way a release does",
                                 {
                                     "msconv expand layer_norm.json -o expanded.json",
                                     "msconv expand gelu_grad.json --ms-version 2.1.0",
                                     "msconv expand gelu_grad.json --check expanded.json",
                                 });

}  // namespace
}  // namespace app
