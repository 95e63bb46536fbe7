#pragma once

#include <stdexcept>

namespace msconv {

// The job cannot be done: exit status 2. The message names the file, the place and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A place in a text file, counted from 1. Line 0 means unknown.
struct Location {
  int line = 0;
  int column = 0;
};

}  // namespace msconv
