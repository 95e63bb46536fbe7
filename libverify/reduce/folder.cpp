#include "libverify/reduce/folder.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <filesystem>

#include "libconvert/support/files.h"
#include "libconvert/support/staging.h"
#include "libconvert/tensor/npy.h"
#include "libref/evaluation.h"
#include "libref/run.h"
#include "libverify/golden/golden_case.h"
#include "libverify/reduce/graph_file.h"
#include "libverify/reduce/script.h"

namespace msverify::reducing {
namespace {

namespace fs = std::filesystem;
using msconv::DType;
using msconv::Error;
using msconv::Json;
using msconv::Tensor;

constexpr std::string_view kManifest = "files.json";
constexpr std::string_view kManifestFormat = "msverify-reduced";
constexpr std::string_view kExpected = "expected";

// What a case may have, and what `compare` would take for a part of it.
bool is_claimed(const std::string& name) {
  for (const char* pattern :
       {"graph.json", "graph.onnx", "graph.mindir", "graph.air", "in[0-9]*.npy", "in[0-9]*.bin", "out[0-9]*.npy",
        "out[0-9]*.bin", "expected/out[0-9]*.npy", "expected/radius[0-9]*.npy"}) {
    if (fnmatch(pattern, name.c_str(), FNM_PATHNAME) == 0) return true;
  }
  return name == kScriptFile || name == kScriptModelFile || name == kScriptKernelFile;
}

std::vector<std::string> claimed_files(const fs::path& directory) {
  std::vector<std::string> names;
  for (const std::string_view part : {std::string_view(), kExpected}) {
    if (!fs::exists(directory / part)) continue;
    for (const fs::directory_entry& entry : fs::directory_iterator(directory / part)) {
      std::string name = (fs::path(part) / entry.path().filename()).string();
      if (is_claimed(name)) names.push_back(std::move(name));
    }
  }
  std::sort(names.begin(), names.end());
  return names;
}

Json checksum_at(const fs::path& path) { return fmt::format("{:016x}", checksum_of(map_bytes(path.string()))); }

[[noreturn]] void refuse(const fs::path& path) {
  throw Error(
      fmt::format("{}: is not as an earlier reduction left it, and would be replaced; move it, or give -o another "
                  "directory",
                  path.string()));
}

Json earlier_checksums(const fs::path& directory) {
  const fs::path path = directory / kManifest;
  if (!fs::exists(fs::symlink_status(path))) return {};
  try {
    const Json manifest = fs::is_regular_file(path) ? msconv::parse_json(msconv::read_file(path.string())) : Json();
    if (manifest.at("format") == Json(kManifestFormat)) return manifest.at("xxh3");
  } catch (const msconv::JsonError&) {
    refuse(path);
  }
  refuse(path);
}

class BallWriter final : public msref::Sink {
 public:
  explicit BallWriter(const msconv::Sizes& shape)
      : midpoints(Tensor::zeros(DType::Float64, shape)), radii(Tensor::zeros(DType::Float64, shape)) {}

  void take(size_t /*task*/, int64_t position, const msref::Tile& tile) override {
    std::copy_n(tile.mid, tile.size, midpoints.mutable_data<double>() + position);
    std::copy_n(tile.radius, tile.size, radii.mutable_data<double>() + position);
  }

  Tensor midpoints;
  Tensor radii;
};

void write_expected(const PreparedCase& prepared, const ClassicTolerance& classic, const fs::path& directory) {
  const msconv::Graph& graph = prepared.loaded.graph;
  const std::vector<Tensor> rounded = msref::run_reference(graph, prepared.inputs, prepared.numerics);
  const msref::Evaluation evaluation(graph, prepared.inputs, prepared.numerics, msref::Mode::Reference);
  std::deque<BallWriter> writers;
  std::vector<msref::Output> outputs;
  outputs.reserve(rounded.size());
  for (size_t i = 0; i < rounded.size(); ++i) {
    outputs.push_back({evaluation.results()[i].expr, &writers.emplace_back(rounded[i].parts().shape())});
  }
  evaluation.run(outputs);

  const std::vector<msconv::Result> results = msconv::results_of(graph);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].is_fake) continue;
    // Integers keep all their digits, and a tolerance counts from the rounded result.
    const Tensor parts = rounded[i].parts();
    const bool is_classic = classic.rtol || classic.atol;
    for (int64_t at = 0; is_classic && at < parts.size(); ++at) {
      const double size = std::abs(parts.number(at));
      writers[i].radii.set_number(at,
                                  std::isfinite(size) ? classic.atol.value_or(0) + classic.rtol.value_or(0) * size : 0);
    }
    msconv::write_npy((directory / fmt::format("out{}.npy", i)).string(),
                      is_float(parts.dtype()) && !is_classic ? writers[i].midpoints : parts);
    msconv::write_npy((directory / fmt::format("radius{}.npy", i)).string(), writers[i].radii);
  }
}

// The very file that was run, unless that is the user's, which may have its weights elsewhere.
std::string write_graph(const Trial& trial, const fs::path& directory) {
  const fs::path source = trial.report.setting.path;
  const msconv::LoadedGraph whole = trial.prepared->job().whole();
  if (source.stem() != "graph" || !is_claimed(source.filename().string())) {
    return fs::path(write_graph_file(whole, (directory / "graph").string())).filename().string();
  }
  fs::copy_file(source, directory / source.filename());
  return source.filename().string();
}

Folder fill(const Trial& trial, const ClassicTolerance& classic, const fs::path& directory) {
  const PreparedCase& prepared = *trial.prepared;
  fs::create_directories(directory / kExpected);
  Folder folder{write_graph(trial, directory)};
  const auto write_all = [&](const std::vector<Tensor>& tensors, std::string (*name_of)(size_t)) {
    for (size_t i = 0; i < tensors.size(); ++i)
      msconv::write_npy((directory / name_of(i)).string() + ".npy", tensors[i]);
  };
  write_all(prepared.inputs, msconv::positional_input_name);
  write_all(trial.results, msconv::positional_result_name);
  write_expected(prepared, classic, directory / kExpected);
  folder.script_obstacle = write_script(trial, directory.string(), folder.graph_file);
  folder.files = claimed_files(directory);
  return folder;
}

// Words the errors of <filesystem> as ours are.
template <typename Work>
auto in_directory(const std::string& directory, const Work& work) {
  try {
    return work();
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("{}: cannot write a case there: {}", directory, error.code().message()));
  }
}

}  // namespace

void require_usable_folder(const std::string& directory) {
  in_directory(directory, [&] {
    if (fs::exists(directory) && !fs::is_directory(directory))
      throw Error(directory + ": is a file; -o needs a directory");
    const Json checksums = earlier_checksums(directory);
    for (const std::string& name : claimed_files(directory)) {
      const fs::path path = fs::path(directory) / name;
      const Json* checksum = checksums.find(name);
      if (checksum == nullptr || !fs::is_regular_file(fs::symlink_status(path)) || *checksum != checksum_at(path))
        refuse(path);
    }
  });
}

Folder write_folder(const Trial& trial, const ClassicTolerance& classic, const std::string& directory) {
  require_usable_folder(directory);
  return in_directory(directory, [&] {
    const fs::path root(directory);
    fs::create_directories(root / kExpected);
    // The earlier case stays whole until the new one is complete.
    const msconv::Staging staging((root / kManifest).string());
    const fs::path staged = fs::path(staging.path()).parent_path();
    Folder folder = fill(trial, classic, staged);
    Json checksums;
    for (const std::string& name : folder.files) checksums.set(name, checksum_at(staged / name));
    msconv::write_file(staging.path(),
                       {to_text(Json::Object{{"format", kManifestFormat}, {"xxh3", checksums}}, 1), "\n"});

    for (const std::string& name : claimed_files(root)) fs::remove(root / name);
    folder.files.insert(folder.files.begin(), std::string(kManifest));
    for (const std::string& name : folder.files) fs::rename(staged / name, root / name);
    return folder;
  });
}

}  // namespace msverify::reducing
