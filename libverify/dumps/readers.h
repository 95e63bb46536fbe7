// A reader for each kind of dump. Each fills a Dump whose `folder` is set, from the files there, given by name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "libverify/dumps/dump.h"

namespace msverify {

inline constexpr std::string_view kMsprobeIndex = "dump.json";
inline constexpr std::string_view kAllTensorsIndex = "tensors.json";

bool is_mindspore_file(std::string_view name);
bool is_cann_file(std::string_view name);
bool is_loose_file(std::string_view name);

struct DumpFile {
  std::string name;  // The real one, where mapping.csv says that it was shortened.
  std::string path;
};

// The regular files of a folder, sorted by name. Throws Error.
std::vector<DumpFile> list_dump_files(const std::string& folder);

void read_mindspore_dump(const std::vector<DumpFile>& files, Dump& dump);
void read_cann_dump(const std::vector<DumpFile>& files, Dump& dump);
void read_loose_files(const std::vector<DumpFile>& files, Dump& dump);
void read_msprobe_dump(const std::string& index, Dump& dump);
void read_all_tensors(const std::string& index, Dump& dump);

}  // namespace msverify
