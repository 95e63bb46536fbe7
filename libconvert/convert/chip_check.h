// Whether a model can go to a chip.
#pragma once

#include <functional>

#include "libconvert/load.h"

namespace msconv {

// Stands for `check_once`, which calls check(). For a model and a named chip, a node that the chip refuses hides no
// later one. On Ascend, each node must also have a form in GE that fits GE's definitions.
void check_for_chip(LoadedGraph& loaded, const std::function<void(LoadedGraph&)>& check_once);

}  // namespace msconv
