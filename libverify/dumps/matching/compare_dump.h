// Judges each operator of a dump, on its own dumped inputs, as the nodes of a graph that it ran.
#pragma once

#include <string>

#include "libverify/cases/case.h"
#include "libverify/dumps/dump.h"

namespace msverify {

struct DumpOptions {
  std::string path;
  DumpChoice choice;
  std::string map_path;  // May be empty.
  std::string node;      // The only one to judge; or empty.
  bool wants_msprobe_table = false;
};

// Never throws for a bad file or dump: the verdict is then Error.
CaseReport compare_dump(const std::string& path, const DumpOptions& dump, const CaseOptions& options);

}  // namespace msverify
