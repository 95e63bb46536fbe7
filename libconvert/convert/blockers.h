#pragma once

#include "libconvert/convert/translate.h"

namespace msconv {

// As translate(), but gives the blockers. Their nodes stay in the result as they are.
Graph translate(const LoadedGraph& source, const Dialect& dialect, const Target& target, Diagnostics& blockers);

}  // namespace msconv
