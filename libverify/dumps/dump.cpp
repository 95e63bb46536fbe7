// Finds the one iteration that a path and a choice mean.
#include "libverify/dumps/dump.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>

#include "libconvert/support/text.h"
#include "libverify/dumps/readers.h"
#include "libverify/dumps/records.h"

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Error;

constexpr int kMaxDepth = 8;

struct Iteration {
  DumpKind kind;
  fs::path folder;
  DumpChoice place;
};

std::vector<fs::directory_entry> entries_of(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator(); at.increment(error)) {
    entries.push_back(*at);
  }
  if (error) throw Error(fmt::format("{}: cannot read the folder: {}", folder.string(), error.message()));
  std::sort(entries.begin(), entries.end());
  return entries;
}

std::optional<DumpKind> kind_of(const std::vector<DumpFile>& files) {
  const auto has = [&](const auto& test) {
    return std::any_of(files.begin(), files.end(), [&](const DumpFile& file) { return test(file.name); });
  };
  if (has([](std::string_view name) { return name == kMsprobeIndex; })) return DumpKind::Msprobe;
  if (has([](std::string_view name) { return name == kAllTensorsIndex; })) return DumpKind::AllTensors;
  if (has(is_mindspore_file)) return DumpKind::MindSpore;
  if (has(is_cann_file)) return DumpKind::Cann;
  if (has(is_loose_file)) return DumpKind::Files;
  return std::nullopt;
}

// 3 for "rank3" and "rank_3".
std::optional<uint64_t> number_after(std::string_view word, std::string_view name) {
  if (!name.starts_with(word)) return std::nullopt;
  name.remove_prefix(word.size());
  return whole_number(name.substr(name.starts_with('_') ? 1 : 0));
}

DumpChoice place_of(DumpKind kind, const fs::path& folder) {
  std::array<std::string, 4> names;  // From the folder upwards.
  fs::path rest = fs::weakly_canonical(folder);
  for (std::string& name : names) {
    name = rest.filename().string();
    rest = rest.parent_path();
  }
  DumpChoice place;
  for (const std::string& name : names) {
    if (!place.rank) place.rank = number_after("rank", name);
    if (!place.step) place.step = number_after("step", name);
  }
  if (kind != DumpKind::MindSpore && kind != DumpKind::Cann) return place;
  // <rank or device>/<net>/<graph>/<iteration>; single operators lie in <time>/<device>.
  const bool is_of_model = place.rank || whole_number(names[3]);
  if (!place.step && is_of_model) place.step = whole_number(names[0]);
  if (!place.rank) place.rank = whole_number(names[is_of_model ? 3 : 0]);
  return place;
}

void find_iterations(const fs::path& folder, int depth, std::set<fs::path>& seen, std::vector<Iteration>& found) {
  if (!seen.insert(fs::weakly_canonical(folder)).second) return;
  const std::optional<DumpKind> kind = kind_of(list_dump_files(folder.string()));
  if (kind) found.push_back({*kind, folder, place_of(*kind, folder)});
  if ((kind && kind != DumpKind::Files) || depth == kMaxDepth) return;
  for (const fs::directory_entry& entry : entries_of(folder)) {
    const std::string name = entry.path().filename().string();
    std::error_code error;
    if (entry.is_directory(error) && name != "constants" && name != "dump_tensor_data" && !name.starts_with('.')) {
      find_iterations(entry.path(), depth + 1, seen, found);
    }
  }
}

// Keeps the iterations whose rank, or step, is the wanted one. A dump that has no such numbers takes any.
void narrow(std::vector<Iteration>& found, std::optional<uint64_t> DumpChoice::* number, const DumpChoice& wanted,
            std::string_view word, const std::string& path) {
  std::set<uint64_t> present;
  for (const Iteration& iteration : found) {
    if (iteration.place.*number) present.insert(*(iteration.place.*number));
  }
  std::vector<std::string> texts;
  texts.reserve(present.size());
  for (const uint64_t value : present) texts.push_back(std::to_string(value));
  if (!(wanted.*number)) {
    if (present.size() < 2) return;
    throw Error(
        fmt::format("{0}: the dump has the {1}s {2}; choose one with --{1}", path, word, msconv::listed(texts)));
  }
  if (present.empty()) return;
  if (!present.contains(*(wanted.*number))) {
    throw Error(
        fmt::format("{}: the dump has no {} {}, only {}", path, word, *(wanted.*number), msconv::listed(texts)));
  }
  std::erase_if(found, [&](const Iteration& iteration) { return iteration.place.*number != wanted.*number; });
}

Iteration choose_iteration(const std::string& path, const DumpChoice& choice) {
  std::vector<Iteration> found;
  std::set<fs::path> seen;
  find_iterations(path, 0, seen, found);
  if (found.empty()) {
    throw Error(
        path +
        ": holds no dump: no tensors of MindSpore or CANN, no dump.json or tensors.json, and no .npy or .bin files");
  }
  const auto is_loose = [](const Iteration& iteration) { return iteration.kind == DumpKind::Files; };
  if (!std::all_of(found.begin(), found.end(), is_loose)) {
    std::erase_if(found, is_loose);
  } else if (found.front().folder == path) {
    return found.front();
  }
  if (choice.step && !choice.rank) narrow(found, &DumpChoice::step, choice, "step", path);
  narrow(found, &DumpChoice::rank, choice, "rank", path);
  narrow(found, &DumpChoice::step, choice, "step", path);
  if (found.size() == 1) return found.front();
  std::vector<std::string> folders;
  folders.reserve(found.size());
  for (const Iteration& iteration : found) folders.push_back(iteration.folder.string());
  throw Error(fmt::format("{}: holds {} dumps; name one of {}", path, found.size(), msconv::listed(folders)));
}

void read_folder(Dump& dump) {
  const fs::path folder = dump.folder;
  switch (dump.kind) {
    case DumpKind::MindSpore:
      return read_mindspore_dump(list_dump_files(dump.folder), dump);
    case DumpKind::Cann:
      return read_cann_dump(list_dump_files(dump.folder), dump);
    case DumpKind::Msprobe:
      return read_msprobe_dump((folder / kMsprobeIndex).string(), dump);
    case DumpKind::AllTensors:
      return read_all_tensors((folder / kAllTensorsIndex).string(), dump);
    case DumpKind::Files:
      return read_loose_files(list_dump_files(dump.folder), dump);
  }
}

void read_one_file(const fs::path& path, Dump& dump) {
  const DumpFile file{path.filename().string(), path.string()};
  dump.folder = path.has_parent_path() ? path.parent_path().string() : ".";
  if (is_loose_file(file.name)) {
    read_loose_files({file}, dump);
  } else if (file.name == kAllTensorsIndex) {
    dump.kind = DumpKind::AllTensors;
    read_all_tensors(file.path, dump);
  } else if (has_ending(file.name, ".json")) {
    dump.kind = DumpKind::Msprobe;
    read_msprobe_dump(file.path, dump);
  } else if (is_cann_file(file.name)) {
    dump.kind = DumpKind::Cann;
    read_cann_dump({file}, dump);
  } else if (is_mindspore_file(file.name)) {
    dump.kind = DumpKind::MindSpore;
    read_mindspore_dump({file}, dump);
  } else {
    throw Error(file.path + ": is no dump; give a dump's folder, its dump.json, or a .npy or .bin file");
  }
}

}  // namespace

std::vector<DumpFile> list_dump_files(const std::string& folder) {
  std::map<std::string, std::string> real_names;
  std::error_code error;
  if (const fs::path mapping = fs::path(folder) / "mapping.csv"; fs::is_regular_file(mapping, error)) {
    for (const TextLine& line : read_lines(mapping.string())) {
      const std::vector<std::string> cells = csv_cells(line.text);
      if (cells.size() < 2) throw Error(line.place + ": the row needs a short name and a real one");
      real_names[cells[0]] = cells[1];
    }
  }
  std::vector<DumpFile> files;
  for (const fs::directory_entry& entry : entries_of(folder)) {
    // A link that leads nowhere stays, so that its tensor is reported.
    if (!entry.is_regular_file(error) && entry.exists(error)) continue;
    const std::string name = entry.path().filename().string();
    const auto real = real_names.find(name);
    files.push_back({real == real_names.end() ? name : real->second, entry.path().string()});
  }
  return files;
}

Dump open_dump(const std::string& path, const DumpChoice& choice) {
  Dump dump;
  dump.path = path;
  try {
    if (!fs::exists(path)) throw Error(path + ": there is no such file or folder");
    if (fs::is_directory(path)) {
      const Iteration iteration = choose_iteration(path, choice);
      dump.kind = iteration.kind;
      dump.folder = iteration.folder.string();
      read_folder(dump);
    } else {
      read_one_file(path, dump);
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("{}: {}", error.path1().string(), error.code().message()));
  } catch (const std::bad_alloc&) {
    throw Error(path + ": out of memory while reading the dump");
  }
  if (dump.operators.empty() && dump.parameters.empty()) {
    throw Error(dump.unreadable.empty() ? dump.folder + ": the dump holds no operator" : dump.unreadable.front());
  }
  return dump;
}

std::string_view name_of(DumpKind kind) {
  constexpr std::array<std::string_view, 5> kNames{"mindspore", "cann", "msprobe", "all-tensors", "files"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace msverify
