#pragma once

#include "libconvert/convert/translate.h"

namespace msconv {

// A Destination whose rules come from another table that is filled before main, and so are made on first use.
struct LateDestination {
  LateDestination(Format format, Dialect (*make)());
};

}  // namespace msconv
