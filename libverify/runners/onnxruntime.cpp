// The runner onnxruntime. Its Python side is onnxruntime_back_end.py.
#include <fmt/core.h>

#include <filesystem>
#include <map>
#include <utility>

#include "libconvert/convert/translate.h"
#include "libconvert/support/files.h"
#include "libconvert/tensor/npy.h"
#include "libverify/nodes/shown_run.h"
#include "libverify/runners/adapter.h"
#include "libverify/runners/case_directory.h"

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Format;
using msconv::Graph;
using msconv::Json;
using msconv::LoadedGraph;
using msconv::Tensor;
using msconv::ValueId;

// An ONNX file that stands for a job's graph.
struct ModelFile {
  std::string path;
  bool has_numbered_names = false;
};

// A source may give one name to several values, or none, and a conversion would then change them.
std::string numbered_name(const Graph& graph, ValueId id) { return fmt::format("{}#{}", graph.values[id].name, id); }

std::string converted(const LoadedGraph& source, const std::string& directory) {
  const msconv::Dialect& dialect = msconv::dialect_of(Format::Onnx);
  std::string path = directory + "/graph.onnx";
  dialect.write(msconv::translate(source, dialect, source.target), source.target, msconv::Encoding::Binary, path);
  return path;
}

// An ONNX file is not read here, so it may have operators that only onnxruntime knows.
ModelFile other_model_file(const Job& job, const std::string& directory) {
  if (msconv::recognise(job.runner_model).format == Format::Onnx) return {fs::absolute(job.runner_model).string()};
  LoadedGraph other = msconv::read_graph(job.runner_model, {});
  msconv::check(other);
  return {converted(other, directory)};
}

ModelFile model_file(const Job& job, const std::string& directory) {
  if (!job.runner_model.empty()) return other_model_file(job, directory);
  if (job.loaded.graph.format == Format::Onnx) return {fs::absolute(job.loaded.graph.path).string()};
  LoadedGraph source = job.whole();
  for (ValueId id = 0; id < source.graph.values.size(); ++id) {
    source.graph.values[id].name = numbered_name(source.graph, id);
  }
  return {converted(source, directory), true};
}

std::string file_of(ValueId id) { return fmt::format("more/{}.npy", id); }

// The results of nodes, by their names in the file. NumPy has no bfloat16 for onnxruntime to give.
Json wanted_values(const Graph& graph, const ModelFile& file) {
  std::map<std::string_view, size_t> uses;
  for (const msconv::Value& value : graph.values) ++uses[value.name];
  Json::Array wanted;
  for (const msconv::Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      const msconv::Value& value = graph.values[id];
      const bool is_named = file.has_numbered_names || (!value.name.empty() && uses[value.name] == 1);
      if (!is_named || value.type.dtype == msconv::DType::BFloat16) continue;
      wanted.emplace_back(Json::Object{{"name", file.has_numbered_names ? numbered_name(graph, id) : value.name},
                                       {"file", file_of(id)},
                                       {"dtype", name_of(value.type.dtype)},
                                       {"shape", sizes_of(value.type.shape)}});
    }
  }
  return wanted;
}

// The inputs and results of a case, and the inner values that the back end has left in its directory.
class ShownValues final : public ValueSource {
 public:
  ShownValues(const Graph& graph, const Job& job, const std::vector<Tensor>& results, const std::string& directory)
      : directory_(directory + "/") {
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      held_.emplace(graph.inputs[i], job.inputs[i].reshaped(sizes_of(graph.type(graph.inputs[i]).shape)));
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      if (!graph.values[graph.outputs[i]].constant) held_.emplace(graph.outputs[i], results.at(i));
    }
  }

  bool has(ValueId value) const override {
    std::error_code unreachable;
    return held_.contains(value) || fs::exists(directory_ + file_of(value), unreachable);
  }

  Tensor load(ValueId value) override {
    const auto held = held_.find(value);
    return held != held_.end() ? held->second : msconv::read_npy(directory_ + file_of(value));
  }

 private:
  std::string directory_;
  std::map<ValueId, Tensor> held_;
};

std::vector<std::string> python_environment() {
  return {"ORT_DISABLE_TELEMETRY=1",
          "OPENBLAS_NUM_THREADS=1",  // NumPy only carries the tensors.
          // A session copies each weight several times as it opens, and most of that time goes to fresh pages. So
          // freed blocks of up to 32 MiB are kept for the next copy. Huge pages are slower in a VM that returns them.
          "GLIBC_TUNABLES=glibc.malloc.mmap_threshold=33554432:"
          "glibc.malloc.trim_threshold=268435456"};
}

class OnnxRuntime final : public AdapterRunner {
 public:
  OnnxRuntime(const std::string& python, const RunnerOptions& options)
      : AdapterRunner("onnxruntime", python, options, python_environment()) {}

  const msconv::Profile* chip(const msconv::Target& /*target*/) const override { return &msconv::find_chip(""); }
  bool takes_runner_model() const override { return true; }
  bool shows_inner_values() const override { return true; }

  std::vector<Tensor> run(const Job& job) const override {
    return finish_case(job, begin_untouched(job, model_file(job, fresh_directory("model"))));
  }

  std::unique_ptr<ShownRun> run_showing(const Job& job, const Graph& whole) const override {
    return std::make_unique<Runs>(*this, job, whole);
  }

 private:
  class Runs final : public ShownRun {
   public:
    Runs(const OnnxRuntime& runner, const Job& job, const Graph& whole)
        : runner_(runner),
          job_(job),
          whole_(whole),
          file_(model_file(job, runner.fresh_directory("model"))),
          directory_(runner.begin_shown(job, whole, file_)) {}

    ValueSource& values() override {
      return values_.emplace(whole_, job_, runner_.finish_case(job_, directory_), directory_);
    }
    void begin_untouched() override { directory_ = runner_.begin_untouched(job_, file_); }
    std::vector<Tensor> untouched_results() override { return runner_.finish_case(job_, directory_); }

   private:
    const OnnxRuntime& runner_;
    Job job_;
    const Graph& whole_;
    ModelFile file_;
    std::string directory_;  // Of the run that is under way.
    std::optional<ShownValues> values_;
  };

  // Both return the case's directory.
  std::string begin_untouched(const Job& job, const ModelFile& file) const {
    std::string directory = fresh_directory("case");
    write_case(job, directory, file.path);
    begin_case(directory, false);
    return directory;
  }

  std::string begin_shown(const Job& job, const Graph& whole, const ModelFile& file) const {
    std::string directory = fresh_directory("shown");
    write_case(job, directory, file.path);
    const Json request =
        Json::Object{{"other_model", !job.runner_model.empty()}, {"values", wanted_values(whole, file)}};
    msconv::write_file(directory + "/more/shown.json", {to_text(request)});
    begin_case(directory, false);
    return directory;
  }
};

const RegisteredRunner<OnnxRuntime> kOnnxRuntime("onnxruntime[:PYTHON]");

}  // namespace
}  // namespace msverify
