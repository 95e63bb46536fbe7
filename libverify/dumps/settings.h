// The settings files that make a run write a dump.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "libconvert/support/json.h"

namespace msverify {

struct DumpRequest {
  std::string folder;                  // Need not be absolute.
  std::string steps = "0";             // "all", or as in "0|5-8".
  std::string model;                   // The name of the net or the compiled model; may be empty.
  std::vector<std::string> operators;  // Empty for all.
  bool statistics_only = false;
};

// Takes "all", or numbers and ranges parted by commas or bars. Throws Error.
std::string parse_dump_steps(const std::string& text);

// Each throws Error for a request that it cannot express.
msconv::Json mindspore_dump_settings(const DumpRequest& request);  // For MINDSPORE_DUMP_CONFIG.
msconv::Json acl_dump_settings(const DumpRequest& request);        // For aclInit.

}  // namespace msverify
