#pragma once

#include <string>

#include "libconvert/formats/recognise.h"
#include "libconvert/profiles/profile.h"

namespace msconv {

// Every node is a `ge.*` one with a name of its own. Replaces the file atomically. Throws Error.
void write_ge(const Graph& graph, const Target& target, Encoding encoding, const std::string& path);

}  // namespace msconv
