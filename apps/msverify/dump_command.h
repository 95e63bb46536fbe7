// What `diff` and `scan` share.
#pragma once

#include <optional>

#include "apps/common/terminal.h"
#include "apps/msverify/case_flags.h"
#include "apps/msverify/dump_flags.h"

namespace app {

class DumpCommand : public Command {
 protected:
  void declare_shared(Arguments& arguments) {
    dump_flags_.declare(arguments);
    arguments.option("--dtype", "TYPE", "The element type of raw .bin files", [this](const std::string& text) {
      raw_dtype_ = msconv::parse_dtype(text);
      if (!raw_dtype_) throw msconv::Error("'" + text + "' is not a type such as float16, float32 or int64");
    });
    arguments.flag("--allow-undecided", "Exit 0 for undecided", allow_undecided_);
    add_threads_option(arguments, threads_);
    add_memory_option(arguments);
    json_.declare(arguments);
    arguments.flag("-v,--verbose", "List everything", verbose_);
  }

  ExitStatus status_of(msverify::Verdict verdict) const {
    if (verdict == msverify::Verdict::Error) return ExitStatus::Trouble;
    if (verdict == msverify::Verdict::Fail) return ExitStatus::Negative;
    return verdict == msverify::Verdict::Pass || allow_undecided_ ? ExitStatus::Success : ExitStatus::Undecided;
  }

  DumpFlags dump_flags_;
  std::optional<msconv::DType> raw_dtype_;
  int threads_ = 0;
  JsonOutput json_;
  bool verbose_ = false;

 private:
  bool allow_undecided_ = false;
};

}  // namespace app
