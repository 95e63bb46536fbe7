// Holds one graph to another, of any format, by the fp64 midpoints of both on the same inputs.
#pragma once

#include <string>

#include "libverify/cases/case.h"

namespace msverify {

struct Source {
  std::string path;
  std::string extract;  // FROM:TO, where the other graph is a part of this one; or empty.
};

// Inputs and sizes in `options` are the source's. Never throws for a bad file: the verdict is then Error.
CaseReport compare_against(const std::string& path, const Source& source, const CaseOptions& options);

}  // namespace msverify
