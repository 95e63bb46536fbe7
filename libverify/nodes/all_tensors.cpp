#include "libverify/nodes/all_tensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "libconvert/support/files.h"
#include "libconvert/tensor/npy.h"
#include "libref/progress.h"
#include "libverify/nodes/node_run.h"
#include "libverify/nodes/shown_run.h"

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Error;
using msconv::Json;
using msconv::ValueId;

// Files are numbered, since a tensor's name may be no file's.
class TensorFiles {
 public:
  // The old index goes first, so that a run that stops half-way leaves none that lies.
  explicit TensorFiles(const std::string& directory) : directory_(directory) {
    std::error_code error;
    fs::create_directories(directory_ / "tensors", error);
    if (!error) fs::remove(tensor_index_path(directory), error);
    for (size_t old = 0; !error && fs::remove(directory_ / file_name(old), error);) ++old;
    if (error) throw Error(fmt::format("{}: cannot write tensors there: {}", directory, error.message()));
  }

  Json write(const std::string& name, const msconv::Tensor& tensor) {
    const std::string file = file_name(count_++);
    msconv::write_npy((directory_ / file).string(), tensor);
    return Json::Object{{"name", name}, {"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}, {"file", file}};
  }

 private:
  static std::string file_name(size_t number) { return fmt::format("tensors/{}.npy", number); }

  fs::path directory_;
  size_t count_ = 0;
};

void save_all(const msconv::Graph& graph, ValueSource& run, const std::string& runner_name, bool is_emulated,
              const std::string& directory) {
  TensorFiles files(directory);
  const auto write_all = [&](const std::vector<ValueId>& values) {
    Json::Array written;
    for (const ValueId id : values) {
      if (run.has(id)) written.push_back(files.write(graph.values[id].name, run.load(id)));
    }
    return written;
  };

  Json index = Json::Object{{"format", "msverify-tensors"},
                            {"path", graph.path},
                            {"runner", runner_name},
                            {"emulated", is_emulated},
                            {"inputs", write_all(graph.inputs)}};
  Json::Array nodes;
  msref::Progress progress("saving nodes", graph.nodes.size());
  for (const msconv::Node& node : graph.nodes) {
    Json::Array inputs;
    for (const ValueId id : node.inputs) inputs.push_back(graph.values[id].is_absent ? Json() : graph.values[id].name);
    nodes.emplace_back(Json::Object{{"order", uint64_t{nodes.size()}},
                                    {"name", node.name},
                                    {"op", spelled_op(graph, node)},
                                    {"inputs", std::move(inputs)},
                                    {"outputs", write_all(node.outputs)}});
    progress.advance();
  }
  index.set("nodes", std::move(nodes));
  msconv::write_file(tensor_index_path(directory), {to_text(index, 1), "\n"});
}

}  // namespace

std::string tensor_index_path(const std::string& directory) { return (fs::path(directory) / "tensors.json").string(); }

std::vector<msconv::Tensor> run_saving_all_tensors(const Job& job, const Runner& runner, const std::string& directory) {
  const std::string runner_name = runner.name(job.loaded.target);
  if (!runner.is_built_in() && !runner.shows_inner_values()) {
    throw Error(fmt::format("--all-tensors takes the runners reference, emulate and onnxruntime, not {}", runner_name));
  }
  const std::vector<msconv::Node>& steps = job.loaded.graph.nodes;
  if (std::any_of(steps.begin(), steps.end(), msconv::is_assignment)) {
    throw Error(job.loaded.graph.path + ": --all-tensors is unsupported for a graph that overwrites its inputs");
  }

  const msconv::LoadedGraph whole = job.whole();
  if (runner.shows_inner_values()) {
    const std::unique_ptr<ShownRun> run = runner.run_showing(job, whole.graph);
    ValueSource& values = run->values();
    run->begin_untouched();
    save_all(whole.graph, values, runner_name, runner.is_emulation(), directory);
    return run->untouched_results();
  }
  NodeRun run(whole, job, runner);
  save_all(whole.graph, run, runner_name, runner.is_emulation(), directory);
  return run.results();
}

}  // namespace msverify
