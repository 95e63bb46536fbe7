// The runners that work through the adapter in scripts/adapter, in a framework's own Python.
#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "libconvert/convert/translate.h"
#include "libverify/runners/case_directory.h"
#include "libverify/runners/child.h"

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Error;
using msconv::Json;
using msconv::Tensor;

// Importing a framework can take longer than a time-out that suits a case.
constexpr double kLeastSecondsToStart = 120;

// The build tree is laid out as an installation is.
std::string adapter_path() {
  return (fs::path(own_executable()).parent_path().parent_path() / "share/msverify/adapter/serve.py").string();
}

std::string text_at(const Json& object, std::string_view key) {
  const Json* value = object.find(key);
  return value != nullptr ? value->as_string() : "";
}

class AdapterRunner : public Runner {
 public:
  AdapterRunner(const std::string& back_end, const std::string& python, const RunnerOptions& options)
      : spelling_(python.empty() ? back_end : back_end + ":" + python),
        child_({.name = spelling_,
                .words = {python.empty() ? "python3" : python, adapter_path(), back_end},
                .timeout_seconds = options.timeout_seconds,
                .works_in_directory = false}) {}

  std::string name(const msconv::Target& /*target*/) const override { return spelling_; }

  RunnerInfo info() const override { return found().info; }

  const msconv::Profile* chip(const msconv::Target& /*target*/) const override { return found().chip; }

  // A model changes the framework's mode, so it shares its process with no other case.
  std::vector<Tensor> run(const Job& job) const override { return run_case(job, job.loaded.graph.is_model()); }

  std::optional<std::vector<Tensor>> run_afresh(const Job& job) const override {
    if (job.loaded.graph.is_model()) return std::nullopt;
    return run_case(job, true);
  }

 private:
  struct Found {
    RunnerInfo info;
    const msconv::Profile* chip = nullptr;
  };

  // The absolute path of a file with the job's model, which the back end can load. `directory` may take a new one.
  virtual std::string model_file(const Job& job, const std::string& directory) const = 0;

  // A framework that is missing is looked for once, and not for each case.
  const Found& found() const {
    if (!found_ && absence_.empty()) {
      try {
        found_ = describe();
      } catch (const Error& error) {
        absence_ = error.what();
      }
    }
    if (!found_) throw Error(absence_);
    return *found_;
  }

  Found describe() const {
    std::error_code unreachable;
    if (!fs::exists(adapter_path(), unreachable)) {
      throw Error(fmt::format("{} needs {}, which `cmake --install` puts there", spelling_, adapter_path()));
    }
    const Json reply = ask(Json::Object{{"scratch", child_.directory()}}, "is not usable", kLeastSecondsToStart);
    Found found{{text_at(reply, "software"), text_at(reply, "device"), text_at(reply, "release")}};
    for (const auto& [key, value] : reply.at("details").as_object()) {
      found.info.details.emplace_back(key, value.as_string());
    }
    found.chip = &msconv::find_chip(text_at(reply, "chip"));
    return found;
  }

  Json ask(const Json& request, std::string_view on_error, double least_seconds = 0) const {
    const std::string line = child_.request(to_text(request), least_seconds);
    Json reply;
    try {
      reply = msconv::parse_json(line);
    } catch (const msconv::JsonError& error) {
      child_.stop();
      throw Error(fmt::format("{} sent a reply that is not JSON: {}", spelling_, error.what()));
    }
    const std::string crash = text_at(reply, "crash");
    const std::string error = text_at(reply, "error");
    if (crash.empty() && error.empty()) return reply;
    const std::string message = crash.empty() ? fmt::format("{} {}: {}", spelling_, on_error, error)
                                              : fmt::format("{} {}{}", spelling_, crash, child_.last_output());
    if (reply.find("was_used") != nullptr) throw UsedProcessError(message);
    throw Error(message);
  }

  std::vector<Tensor> run_case(const Job& job, bool is_alone) const {
    found();
    if (!child_.is_running()) describe();  // Starting again after a time-out is not part of the case's time.
    const std::string directory = child_.fresh_directory("case");
    write_case(job, directory, job.loaded.graph.is_model() ? model_file(job, directory) : "");
    ask(Json::Object{{"directory", directory}, {"alone", is_alone}}, "cannot run it");
    return read_case_results(job, directory, spelling_);
  }

  std::string spelling_;
  mutable Child child_;
  mutable std::optional<Found> found_;
  mutable std::string absence_;
};

class MindSporeRunner : public AdapterRunner {
 public:
  MindSporeRunner(const std::string& python, const RunnerOptions& options)
      : AdapterRunner("mindspore", python, options) {}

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

class AkgRunner : public AdapterRunner {
 public:
  AkgRunner(const std::string& python, const RunnerOptions& options) : AdapterRunner("akg", python, options) {}

 private:
  std::string model_file(const Job& job, const std::string& /*directory*/) const override {
    throw Error(job.loaded.graph.path + ": AKG compiles graph kernels and single operators, and this is a model");
  }
};

const RegisteredRunner<MindSporeRunner> kMindSpore("mindspore[:PYTHON]");
const RegisteredRunner<AkgRunner> kAkg("akg[:PYTHON]");

}  // namespace
}  // namespace msverify
