// The runners mindspore and akg.
#include <filesystem>

#include "libconvert/convert/translate.h"
#include "libverify/runners/adapter.h"
#include "libverify/runners/case_directory.h"

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Error;
using msconv::Tensor;

// Runs kernels and single operators as they are, and models from a file.
class FrameworkRunner : public AdapterRunner {
 public:
  using AdapterRunner::AdapterRunner;

  // A model changes the framework's mode, so it shares its process with no other case.
  std::vector<Tensor> run(const Job& job) const override { return run_case(job, job.loaded.graph.is_model()); }

  std::optional<std::vector<Tensor>> run_afresh(const Job& job) const override {
    if (job.loaded.graph.is_model()) return std::nullopt;
    return run_case(job, true);
  }

 private:
  // The absolute path of a file with the job's model, which the back end can load. `directory` may take a new one.
  virtual std::string model_file(const Job& job, const std::string& directory) const = 0;

  std::vector<Tensor> run_case(const Job& job, bool is_alone) const {
    const std::string directory = fresh_directory("case");
    write_case(job, directory, job.loaded.graph.is_model() ? model_file(job, directory) : "");
    begin_case(directory, is_alone);
    return finish_case(job, directory);
  }
};

class MindSporeRunner : public FrameworkRunner {
 public:
  MindSporeRunner(const std::string& python, const RunnerOptions& options)
      : FrameworkRunner("mindspore", python, options) {}

 private:
  // MindSpore loads only MindIR, and not every release's, so another format is converted for this one.
  std::string model_file(const Job& job, const std::string& directory) const override {
    const msconv::Graph& graph = job.loaded.graph;
    if (graph.format == msconv::Format::MindIr) return fs::absolute(graph.path).string();
    const msconv::Dialect& dialect = msconv::dialect_of(msconv::Format::MindIr);
    msconv::Target target = job.loaded.target;
    target.release = &msconv::find_release(info().release);
    std::string path = directory + "/graph.mindir";
    dialect.write(msconv::translate(job.whole(), dialect, target), target, msconv::Encoding::Binary, path);
    return path;
  }
};

class AkgRunner : public FrameworkRunner {
 public:
  AkgRunner(const std::string& python, const RunnerOptions& options) : FrameworkRunner("akg", python, options) {}

 private:
  std::string model_file(const Job& job, const std::string& /*directory*/) const override {
    throw Error(job.loaded.graph.path + ": AKG compiles graph kernels and single operators, and this is a model");
  }
};

const RegisteredRunner<MindSporeRunner> kMindSpore("mindspore[:PYTHON]");
const RegisteredRunner<AkgRunner> kAkg("akg[:PYTHON]");

}  // namespace
}  // namespace msverify
