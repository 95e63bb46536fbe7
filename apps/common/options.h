// The flags that several subcommands share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "apps/common/command.h"
#include "libconvert/load.h"
#include "libconvert/support/json.h"

namespace msconv::ge {
struct Release;
}

namespace app {

// --ms-version, --target, --shape, --dim, --ge-ops and --ge-version. An unknown release or chip is a usage error.
void add_load_options(Arguments& arguments, msconv::LoadOptions& options);

// An option that names the Graph Engine release whose type sets apply. `release` stays as it is if the flag is absent.
void add_ge_version_option(Arguments& arguments, std::string name, std::string_view whose,
                           const msconv::ge::Release*& release);

// --max-memory, which takes effect as soon as it is parsed.
void add_memory_option(Arguments& arguments);

// --threads. `threads` stays as it is if the flag is absent.
void add_threads_option(Arguments& arguments, int& threads);

// --json PATH, where "-" is stdout.
class JsonOutput {
 public:
  void declare(Arguments& arguments);
  bool is_wanted() const { return !path_.empty(); }
  bool silences_text() const { return path_ == "-"; }
  void write(const msconv::Json& report) const;  // Does nothing unless it is wanted.

 private:
  std::string path_;
};

// Each throws Error with the text found and what is allowed.
uint64_t parse_count(std::string_view text, uint64_t lowest, uint64_t highest);
double parse_finite(std::string_view text);
// Splits "NAME=VALUE" at its last equals sign. `form` is for the message.
std::pair<std::string, std::string> split_assignment(const std::string& text, std::string_view form);

}  // namespace app
