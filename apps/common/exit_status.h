#pragma once

#include <initializer_list>

namespace app {

enum class ExitStatus {
  Success = 0,   // Valid, equal or pass.
  Negative = 1,  // Invalid, different or fail.
  Trouble = 2,   // The job could not be done.
  Undecided = 3,
};

// The status of a batch: the first of 2, 1, 3 and 0 that occurs.
constexpr ExitStatus combine(ExitStatus a, ExitStatus b) {
  for (const ExitStatus status : {ExitStatus::Trouble, ExitStatus::Negative, ExitStatus::Undecided}) {
    if (a == status || b == status) return status;
  }
  return ExitStatus::Success;
}

}  // namespace app
