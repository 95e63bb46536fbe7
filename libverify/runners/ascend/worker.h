// The child process of the runner `ascend`, which alone loads CANN.
//
// A request and its reply are a line of JSON each. "do" says what is asked:
//   find     Loads the libraries, and replies with "searched", "libraries" and "problems".
//   open     Opens the device with "settings", and replies with "soc", "version" and "devices".
//   program  Runs "program", whose tensors are in the parcel "given". Writes "results" to the parcel "made".
//   model    The same for the compiled model at "path", with "inputs" and "outputs".
//   close    Releases the device.
// A reply with "error" is a failure. If it also has "is_spoilt", the device is not to be used again by this process.
#pragma once

#include <string_view>

namespace msverify::ascend {

// The program is started again with this word alone. It is no command for users.
inline constexpr std::string_view kWorkerWord = "ascend-worker";

// Serves until the channel closes, and returns the exit status.
int run_worker() noexcept;

}  // namespace msverify::ascend
