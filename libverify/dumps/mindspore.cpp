// MindSpore's dump folders: a file for each tensor, or a row of statistic.csv, or both.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <tuple>

#include "libconvert/support/text.h"
#include "libverify/dumps/layouts.h"
#include "libverify/dumps/readers.h"
#include "libverify/dumps/records.h"

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Error;

constexpr std::string_view kStatistics = "statistic.csv";

struct Record {
  std::string type;
  std::string name;
  uint64_t time = 0;
  bool is_output = false;
  size_t slot = 0;
  std::string layout;
  std::string dtype;
  std::string path;
};

// <type>.<name>.<task>.<stream>.<time>.<input|output>.<slot>.<layout>[.<dtype>][.npy], where the name may have dots.
std::optional<Record> parse_file_name(std::string_view name) {
  if (is_loose_file(name)) name.remove_suffix(4);
  const std::vector<std::string_view> parts = split_at(name, '.');
  for (size_t after = 1; after <= 3 && after + 6 <= parts.size(); ++after) {
    const size_t at = parts.size() - 1 - after;
    const std::optional<uint64_t> time = whole_number(parts[at - 1]);
    const std::optional<uint64_t> slot = whole_number(parts[at + 1]);
    if ((parts[at] != "input" && parts[at] != "output") || !time || !slot) continue;
    return Record{.type = std::string(parts[0]),
                  .name = dotted(std::span(parts).subspan(1, at - 4)),
                  .time = *time,
                  .is_output = parts[at] == "output",
                  .slot = *slot,
                  .layout = std::string(after > 1 ? parts[at + 2] : ""),
                  .dtype = std::string(after > 2 ? parts[at + 3] : "")};
  }
  return std::nullopt;
}

// Groups tensors into operators. A slot that comes again belongs to the operator's next run, as in a loop.
class Runs {
 public:
  DumpTensor& tensor_of(const Record& record) {
    const std::string name = flattened_name(record.name);
    const size_t turn = turns_[{record.type, name, record.is_output, record.slot}]++;
    const auto [at, is_new] = positions_.try_emplace({record.type, name, turn}, runs_.size());
    if (is_new) runs_.push_back({.op = {.type = record.type, .name = record.name}, .time = record.time});
    DumpTensor& tensor = runs_[at->second].tensors[{record.is_output, record.slot}];
    tensor.slot = record.slot;
    tensor.label = fmt::format("{}.{}", record.is_output ? "output" : "input", record.slot);
    return tensor;
  }

  // Records from another source describe the same tensors again.
  void restart() { turns_.clear(); }

  void move_into(Dump& dump) {
    std::stable_sort(runs_.begin(), runs_.end(), [](const Run& a, const Run& b) { return a.time < b.time; });
    for (Run& run : runs_) {
      const bool is_parameter = run.op.type == "Parameter";
      for (auto& [place, tensor] : run.tensors) {
        if (is_parameter) tensor.name = run.op.name;
        (is_parameter ? dump.parameters : place.first ? run.op.outputs : run.op.inputs).push_back(std::move(tensor));
      }
      if (!is_parameter) dump.operators.push_back(std::move(run.op));
    }
  }

 private:
  struct Run {
    DumpOperator op;
    uint64_t time = 0;
    std::map<std::pair<bool, size_t>, DumpTensor> tensors;
  };

  std::vector<Run> runs_;
  std::map<std::tuple<std::string, std::string, size_t>, size_t> positions_;
  std::map<std::tuple<std::string, std::string, bool, size_t>, size_t> turns_;
};

void attach_file(const Record& record, bool is_npy, DumpTensor& tensor) {
  tensor.dtype_text = record.dtype;
  tensor.dtype = parse_dumped_dtype(record.dtype);
  if (is_npy) {
    attach_npy(tensor, record.path);
  } else if (tensor.dtype) {
    attach_raw(tensor, record.path, tensor.dtype);
  } else {
    tensor.file = record.path;
    tensor.problem = fmt::format("{}: raw elements of the type '{}' cannot be read", record.path, record.dtype);
    tensor.is_unsupported = true;
  }
  undo_layout(tensor, record.layout, std::nullopt, "");
}

void add_files(const std::vector<DumpFile>& files, Runs& runs, Dump& dump) {
  std::vector<std::pair<Record, bool>> records;
  for (const DumpFile& file : files) {
    if (std::optional<Record> record = parse_file_name(file.name)) {
      record->path = file.path;
      records.emplace_back(std::move(*record), has_ending(file.name, ".npy"));
    } else if (is_loose_file(file.name) || whole_number(file.name)) {
      dump.unreadable.push_back(file.path + ": neither its name nor mapping.csv says whose tensor this is");
    }
  }
  std::stable_sort(records.begin(), records.end(),
                   [](const auto& a, const auto& b) { return a.first.time < b.first.time; });
  for (const auto& [record, is_npy] : records) attach_file(record, is_npy, runs.tensor_of(record));
}

void add_statistics(const std::string& path, Runs& runs, Dump& dump) {
  const std::vector<TextLine> lines = read_lines(path);
  if (lines.empty()) return;
  const std::vector<std::string> headings = headings_in(lines.front(), "IO");
  for (const TextLine& line : std::span(lines).subspan(1)) {
    if (line.text == lines.front().text) continue;
    DumpTensor* tensor = nullptr;
    try {
      const StatisticsRow row(headings, line.text);
      const std::string side = msconv::lower_case(row.at("IO"));
      if (side != "input" && side != "output") throw Error(fmt::format("'IO' is '{}', not input or output", side));
      tensor = &runs.tensor_of(
          {row.at("Op Type"), row.at("Op Name"), row.whole("Timestamp"), side == "output", row.whole("Slot")});
      row.describe(*tensor);
    } catch (const Error& error) {
      const std::string problem = fmt::format("{}: {}", line.place, error.what());
      if (tensor != nullptr && !tensor->has_elements()) {
        tensor->problem = problem;
      } else {
        dump.unreadable.push_back(problem);
      }
    }
  }
}

// Gives operators their scoped names, and their order if the list has each once: a device may write files late.
void apply_execution_order(const std::string& path, std::vector<DumpOperator>& operators) {
  const std::vector<TextLine> lines = read_lines(path);
  std::map<std::string, size_t> positions;
  for (size_t i = 1; i < lines.size(); ++i) {
    const std::string& name = lines[i].text;
    positions.emplace(flattened_name(name), i);
    // Older releases spell the last part alone. 0 marks one that several scopes have.
    const auto [last, is_new] = positions.emplace(flattened_name(name.substr(name.rfind('/') + 1)), i);
    if (!is_new && last->second != i) last->second = 0;
  }
  std::map<size_t, DumpOperator*> ordered;
  for (DumpOperator& op : operators) {
    const auto found = positions.find(flattened_name(op.name));
    if (found == positions.end() || found->second == 0) continue;
    op.scoped_name = lines[found->second].text;
    ordered.emplace(found->second, &op);
  }
  if (ordered.size() != operators.size()) return;
  std::vector<DumpOperator> sorted;
  sorted.reserve(operators.size());
  for (const auto& [position, op] : ordered) sorted.push_back(std::move(*op));
  operators = std::move(sorted);
}

void read_metadata(const std::string& path, Dump& dump) {
  const msconv::Json config = read_python_json(path);
  for (const auto& [key, text] : {std::pair{"ms_version", &dump.release}, {"device_target", &dump.device}}) {
    if (const msconv::Json* value = config.find(key); value != nullptr && value->is_string())
      *text = value->as_string();
  }
}

}  // namespace

bool is_mindspore_file(std::string_view name) { return name == kStatistics || parse_file_name(name); }

void read_mindspore_dump(const std::vector<DumpFile>& files, Dump& dump) {
  // <rank>/<net>/<graph>/<iteration>
  const fs::path graph = fs::weakly_canonical(dump.folder).parent_path();
  const fs::path rank = graph.parent_path().parent_path();
  const auto if_present = [&](const fs::path& path, const auto& read) {
    try {
      if (fs::exists(path)) read(path.string());
    } catch (const Error& error) {
      dump.unreadable.emplace_back(error.what());
    }
  };
  dump.shapes_may_be_stale = true;

  Runs runs;
  add_files(files, runs, dump);
  if_present(graph / "constants", [&](const std::string& path) { add_files(list_dump_files(path), runs, dump); });
  runs.restart();
  if_present(fs::path(dump.folder) / kStatistics, [&](const std::string& path) { add_statistics(path, runs, dump); });
  runs.move_into(dump);

  if_present(rank / "execution_order" / fmt::format("ms_execution_order_graph_{}.csv", graph.filename().string()),
             [&](const std::string& path) { apply_execution_order(path, dump.operators); });
  if_present(rank / ".dump_metadata/config.json", [&](const std::string& path) { read_metadata(path, dump); });
}

}  // namespace msverify
