// A golden file as --inputs or --outputs: "suite.h5", or "suite.h5:CASE".
#include <fmt/core.h>

#include <map>
#include <utility>

#include "libconvert/support/text.h"
#include "libconvert/tensor/golden_store.h"
#include "libverify/golden/golden_file.h"
#include "libverify/golden/recording.h"

namespace msverify {
namespace {

using msconv::Error;
using msconv::Tensor;

class GoldenStore final : public msconv::TensorStore {
 public:
  GoldenStore(std::string path, GoldenCase stored) : path_(std::move(path)), stored_(std::move(stored)) {
    // Positions come first, since a tensor may be named like another's position.
    const size_t inputs = stored_.inputs.size();
    for (size_t i = 0; i < inputs; ++i) entries_.emplace(msconv::positional_input_name(i), i);
    for (size_t i = 0; i < stored_.results.size(); ++i) {
      entries_.emplace(msconv::positional_result_name(stored_.results[i].index), inputs + i);
    }
    for (size_t i = 0; i < inputs; ++i) entries_.emplace(stored_.inputs[i].name, i);
    for (size_t i = 0; i < stored_.results.size(); ++i) entries_.emplace(stored_.results[i].name, inputs + i);
    entries_.erase("");
  }

  std::vector<std::string> names() const override {
    std::vector<std::string> sorted;
    sorted.reserve(entries_.size());
    for (const auto& entry : entries_) sorted.push_back(entry.first);
    return sorted;
  }

  std::string source(const std::string& name) const override {
    return fmt::format("{}:{}:{}", path_, stored_.name, name);
  }

  Tensor read(const std::string& name, msconv::DType /*dtype*/, const msconv::Shape& /*shape*/) const override {
    const size_t entry = entries_.at(name);
    if (entry >= stored_.inputs.size()) return stored_.values_of(stored_.results[entry - stored_.inputs.size()]);
    if (stored_.inputs[entry].data) return *stored_.inputs[entry].data;
    if (generated_.empty()) generate();
    return generated_[entry].reshaped(stored_.inputs[entry].shape);
  }

 private:
  void generate() const {
    Recorder recorder;
    try {
      generated_ = recorder.restore(stored_).inputs;
    } catch (const Error&) {
      throw Error(fmt::format("{}: {}: {}", path_, stored_.name, recorder.current_error()));
    }
  }

  std::string path_;
  GoldenCase stored_;
  std::map<std::string, size_t> entries_;  // The inputs are numbered first, then the results.
  mutable std::vector<Tensor> generated_;
};

// A batch asks for each of its graphs in turn, so the file is opened and searched once.
class OpenSuite {
 public:
  explicit OpenSuite(const std::string& path) : file_(path) {
    for (size_t i = 0; i < file_.names().size(); ++i) by_graph_[file_.describe(i).parts.front().checksum].push_back(i);
  }

  const GoldenReader& file() const { return file_; }

  // The only case, else the one with the graph's bytes, else the one with its name.
  size_t case_for(const msconv::Graph& graph) const {
    if (file_.names().size() == 1) return 0;
    const auto same = by_graph_.find(checksum_of(map_bytes(graph.path)));
    if (same != by_graph_.end() && same->second.size() == 1) return same->second.front();
    try {
      return file_.find(graph.path);
    } catch (const Error&) {
      throw Error(fmt::format("{}: cannot tell which case belongs to {}; name it as {}:CASE, with one of {}",
                              file_.path(), graph.path, file_.path(), msconv::listed(file_.names())));
    }
  }

 private:
  GoldenReader file_;
  std::map<uint64_t, std::vector<size_t>> by_graph_;
};

std::unique_ptr<msconv::TensorStore> open_golden_store(const std::string& spelling, const msconv::Graph& graph) {
  size_t end = spelling.size();
  while (end != std::string::npos && end > 0 && !is_hdf5_file(spelling.substr(0, end)))
    end = spelling.rfind(':', end - 1);
  if (end == std::string::npos || end == 0) return nullptr;
  const std::string path = spelling.substr(0, end);

  const Hdf5Turn turn;
  static std::map<std::string, OpenSuite> opened;
  const OpenSuite& suite = opened.try_emplace(path, path).first->second;
  const size_t index = end == spelling.size() ? suite.case_for(graph) : suite.file().find(spelling.substr(end + 1));
  return std::make_unique<GoldenStore>(path, suite.file().read(index));
}

const msconv::GoldenStoreReader kReader(open_golden_store);

}  // namespace
}  // namespace msverify
