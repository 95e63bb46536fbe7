// The pieces that the reports of check, inspect and expand share; schemas/ describes them.
#pragma once

#include "libconvert/load.h"

namespace app {

// The start of a file's report: path, valid, ms_version, target and diagnostics.
msconv::Json file_report(const msconv::LoadedGraph& loaded);

// Name, dtype and shape, as far as they are known. A size that is not static is -1, and has a `symbolic_shape`.
msconv::Json tensor_report(const msconv::Value& value);

// Writes each diagnostic to stderr.
void log_diagnostics(const msconv::LoadedGraph& loaded);

}  // namespace app
