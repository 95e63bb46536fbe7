#include "libverify/dumps/diff.h"

#include "apps/msverify/dump_command.h"
#include "libconvert/support/files.h"

namespace app {
namespace {

class DiffDumps : public DumpCommand {
  void declare(Arguments& arguments) override {
    arguments.positional("DUMP_A", "The dump in doubt: its root, or any folder down to one iteration", a_);
    arguments.positional("DUMP_B", "The dump to hold it against", b_);
    arguments.option("--map", "FILE", "Pairs of operators' names, A's and then B's: two a line, or a JSON object",
                     map_);
    add_tolerance(arguments, "--rtol", "Tensors agree within atol + rtol * |B|, in place of rounding", options_.rtol);
    add_tolerance(arguments, "--atol", "See --rtol; the one not given is 0", options_.atol);
    arguments.choice("--metrics", {"msprobe"}, "Print that tool's columns as CSV, in place of the text", metrics_);
    arguments.option("--csv", "PATH", "Write the columns there, and keep the text", csv_);
    declare_shared(arguments);
  }

  static void add_tolerance(Arguments& arguments, const char* name, const char* help, std::optional<double>& value) {
    arguments.option(name, "X", help, [&value](const std::string& text) {
      value = parse_finite(text);
      if (*value < 0) throw msconv::Error("'" + text + "' is negative");
    });
  }

  ExitStatus run() override {
    const bool prints_csv = csv_ == "-" || (csv_.empty() && !metrics_.empty());
    if (prints_csv && json_.silences_text())
      throw msconv::Error("the CSV and the JSON cannot both go to stdout; give --csv PATH");
    const std::shared_ptr<void> thread_limit = limit_threads(threads_);
    options_.raw_dtype = raw_dtype_;
    std::vector<msverify::NamePair> map;
    if (!map_.empty()) map = msverify::read_name_map(map_);
    const msverify::Dump a = msverify::open_dump(a_, dump_flags_.choice());
    const msverify::Dump b = msverify::open_dump(b_, dump_flags_.choice());
    const msverify::DumpDiff diff = msverify::diff_dumps(a, b, map, options_);

    if (prints_csv) {
      print_verbatim(msverify::dump_diff_csv(diff));
      log_line(msverify::dump_diff_text(diff, false).front().text);
    } else {
      if (!json_.silences_text()) print_lines(msverify::dump_diff_text(diff, verbose_));
      if (!csv_.empty()) msconv::write_file(csv_, {msverify::dump_diff_csv(diff)});
    }
    if (json_.is_wanted()) json_.write(msverify::dump_diff_json(diff));
    return status_of(diff.verdict);
  }

  std::string a_;
  std::string b_;
  std::string map_;
  std::string metrics_;
  std::string csv_;
  msverify::DumpDiffOptions options_;
};

const Subcommand<DiffDumps> kDiff("diff", "Find the operators that make two dumps differ",
                                  {"msverify diff npu_dump/ cpu_dump/ --rank 0 --step 2",
                                   "msverify diff target/ golden/ --metrics msprobe --csv result.csv"});

}  // namespace
}  // namespace app
