#include "libverify/dumps/scan.h"

#include "apps/msverify/dump_command.h"

namespace app {
namespace {

class Scan : public DumpCommand {
  void declare(Arguments& arguments) override {
    arguments.positional("DUMP", "A dump's root, or any folder down to one iteration", path_);
    declare_shared(arguments);
  }

  ExitStatus run() override {
    const std::shared_ptr<void> thread_limit = limit_threads(threads_);
    const msverify::Dump dump = msverify::open_dump(path_, dump_flags_.choice());
    const msverify::DumpScan scan = msverify::scan_dump(dump, raw_dtype_);
    if (!json_.silences_text()) print_lines(msverify::dump_scan_text(scan, verbose_));
    json_.write(msverify::dump_scan_json(scan));
    return status_of(scan.verdict);
  }

  std::string path_;
};

const Subcommand<Scan> kScan("scan", "Find the first operator in a dump that made a NaN or infinity",
                             {"msverify scan dump/", "msverify scan dump/ --rank 3 --step 120 --json -"});

}  // namespace
}  // namespace app
