#pragma once

#include <limits>

#include "apps/common/options.h"
#include "libverify/dumps/dump.h"

namespace app {

// --rank and --step.
class DumpFlags {
 public:
  void declare(Arguments& arguments) {
    arguments.option("--rank", "N", "The rank or device to read, where a dump has several",
                     [this](const std::string& text) { choice_.rank = parse_count(text, 0, kHighest); });
    arguments.option("--step", "N", "The step or iteration to read, where a dump has several",
                     [this](const std::string& text) { choice_.step = parse_count(text, 0, kHighest); });
  }

  bool is_given() const { return choice_.rank || choice_.step; }
  const msverify::DumpChoice& choice() const { return choice_; }

 private:
  static constexpr uint64_t kHighest = std::numeric_limits<int64_t>::max();

  msverify::DumpChoice choice_;
};

}  // namespace app
