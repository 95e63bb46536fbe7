// The folder of a reduced case; docs/reduce.md lists its files.
#pragma once

#include <string>
#include <vector>

#include "libverify/reduce/trial.h"

namespace msverify::reducing {

struct Folder {
  std::string graph_file;  // Its name alone, as all here.
  std::vector<std::string> files;
  std::string script_obstacle;  // Why the script cannot run the graph, or empty.
};

// Throws Error if the directory has a file that write_folder() could replace, and did not leave there as it is.
void require_usable_folder(const std::string& directory);

// Replaces an earlier case in the directory, and leaves other files alone. Throws Error.
Folder write_folder(const Trial& trial, const ClassicTolerance& classic, const std::string& directory);

}  // namespace msverify::reducing
