#include "libverify/golden/recording.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <new>
#include <set>
#include <utility>

#include "libconvert/support/files.h"
#include "libconvert/support/open_file.h"
#include "libconvert/support/opened_files.h"
#include "libverify/calibrate/limits.h"
#include "libverify/golden/golden_file.h"

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Error;
using msconv::Tensor;

// The last `count` components of a path.
std::string tail_of(const std::string& path, size_t count) {
  size_t start = path.size();
  for (; count > 0 && start > 0; --count) start = path.rfind('/', start - 1);
  return path.substr(start + 1);
}

size_t depth_under(const std::set<std::string>& arguments, const std::string& path) {
  if (arguments.contains(path)) return 1;
  for (size_t slash = path.find('/'); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    if (!arguments.contains(path.substr(0, slash)) && !arguments.contains(path.substr(0, slash + 1))) continue;
    return static_cast<size_t>(std::count(path.begin() + static_cast<ptrdiff_t>(slash), path.end(), '/'));
  }
  return 1;
}

GoldenPart part_from(const std::string& path, std::string name) {
  Tensor bytes = map_bytes(path);
  return {std::move(name), bytes.byte_size(), checksum_of(bytes), bytes};
}

std::vector<GoldenPart> parts_of(const std::string& graph_path, const std::set<std::string>& opened) {
  const fs::path graph = fs::absolute(graph_path).lexically_normal();
  std::vector<GoldenPart> parts{part_from(graph_path, graph.filename().string())};
  const auto is_inside = [](const fs::path& path) { return !path.empty() && *path.begin() != ".."; };
  std::map<std::string, std::string> others;
  for (const std::string& path : opened) {
    if (msconv::is_same_file(path, graph_path)) continue;
    fs::path relative = fs::absolute(path).lexically_normal().lexically_relative(graph.parent_path());
    if (!is_inside(relative)) relative = fs::relative(path, graph.parent_path());  // A reader may resolve links.
    if (!is_inside(relative)) {
      throw Error(fmt::format("{}: needs {}, which cannot be stored, since it is outside the graph's directory",
                              graph_path, path));
    }
    others.emplace(relative.string(), path);
  }
  for (const auto& [name, path] : others) parts.push_back(part_from(path, name));
  return parts;
}

// Takes those of an earlier recording that the graph still has a place for.
void add_stored_inputs(const GoldenCase& earlier, const msconv::Graph& graph, msconv::GivenTensors& given) {
  given.tensors.resize(graph.inputs.size());
  given.sources.resize(graph.inputs.size());
  for (size_t i = 0; i < std::min(graph.inputs.size(), earlier.inputs.size()); ++i) {
    if (given.tensors[i] || !earlier.inputs[i].data) continue;
    given.tensors[i] = earlier.inputs[i].data;
    given.sources[i] = earlier.name;
  }
}

// A later release may choose other sizes, and stored values need no range.
void pin_inputs(const GoldenCase& stored, CaseOptions& options) {
  for (size_t i = 0; i < stored.inputs.size(); ++i) {
    const GoldenInput& input = stored.inputs[i];
    if (input.has_chosen_size) options.load.shapes.emplace(input.name, input.shape);
    if (!input.data) continue;
    options.generation.ranges.erase(input.name);
    options.generation.ranges.erase(msconv::positional_input_name(i));
  }
}

void require_same_inputs(const GoldenCase& stored, const GoldenCase& today) {
  if (today.inputs.size() != stored.inputs.size()) {
    throw Error(
        fmt::format("the graph has {} inputs, but {} were recorded", today.inputs.size(), stored.inputs.size()));
  }
  for (size_t i = 0; i < stored.inputs.size(); ++i) {
    const GoldenInput& then = stored.inputs[i];
    const GoldenInput& now = today.inputs[i];
    if (then.checksum == now.checksum && then.type_text() == now.type_text()) continue;
    throw Error(fmt::format(
        "input '{}' cannot be generated again, so nothing was judged: its checksum is {:016x}, and was {:016x}\n"
        "it was {} '{}' from generator version {} (msverify {}), and is {} '{}' from version {}\n"
        "check with that msverify, or record the case anew with `golden update`",
        then.name, now.checksum, then.checksum, then.type_text(), then.recipe, stored.generator_version,
        stored.tool_version, now.type_text(), now.recipe, kGeneratorVersion));
  }
}

void add_results(Recording& recording, const Runner* runner) {
  std::vector<Tensor> actual;
  if (runner != nullptr) actual = runner->run(recording.prepared.job());
  recording.golden.results = compute_reference(recording.prepared);
  if (runner == nullptr) return;
  for (GoldenResult& result : recording.golden.results) {
    const Tensor& tensor = actual.at(result.index);
    const auto at_least_1d = [](const msconv::Sizes& shape) { return shape.empty() ? msconv::Sizes{1} : shape; };
    if (tensor.dtype() != result.dtype || at_least_1d(tensor.shape()) != at_least_1d(result.shape)) {
      throw Error(fmt::format("the runner's result '{}' is {}{}, and must be {}", result.name, name_of(tensor.dtype()),
                              msconv::to_string(tensor.shape()), result.type_text()));
    }
    result.from_runner = tensor.reshaped(result.shape);
  }
}

void store_generated_inputs(Recording& recording) {
  for (size_t i = 0; i < recording.golden.inputs.size(); ++i) {
    recording.golden.inputs[i].is_stored = true;
    recording.golden.inputs[i].data = recording.prepared.inputs[i];
  }
}

}  // namespace

std::vector<std::string> case_names(const std::vector<std::string>& arguments, const std::vector<std::string>& paths) {
  const std::set<std::string> given(arguments.begin(), arguments.end());
  std::vector<std::string> absolute;
  std::vector<size_t> depths;
  for (const std::string& path : paths) {
    absolute.push_back(fs::absolute(path).lexically_normal().string());
    depths.push_back(depth_under(given, path));
  }
  std::vector<std::string> names(paths.size());
  for (bool clashes = true; clashes;) {
    std::map<std::string, std::set<std::string>> files;
    for (size_t i = 0; i < paths.size(); ++i) {
      names[i] = tail_of(absolute[i], depths[i]);
      files[names[i]].insert(absolute[i]);
    }
    clashes =
        files.end() != std::find_if(files.begin(), files.end(), [](auto& each) { return each.second.size() > 1; });
    for (size_t i = 0; i < paths.size(); ++i) depths[i] += files[names[i]].size() > 1 ? 1 : 0;
  }
  std::set<std::string> taken(names.begin(), names.end());
  std::map<std::string, int> copies;
  for (std::string& name : names) {
    int& copy = copies[name];
    if (++copy == 1) continue;
    while (!taken.insert(fmt::format("{}#{}", name, copy)).second) ++copy;
    name = fmt::format("{}#{}", name, copy);
  }
  return names;
}

CaseOptions options_of(const GoldenCase& stored) {
  return {.load = stored.load, .generation = stored.generation, .accuracy = stored.numerics().accuracy};
}

std::string Recorder::unpack(const GoldenCase& stored) {
  unpacked_ = scratch_.fresh_directory("case") + "/";
  for (const GoldenPart& part : stored.parts) {
    const fs::path path = unpacked_ + part.path;
    fs::create_directories(path.parent_path());
    msconv::write_file(path.string(), {{part.bytes.data<char>(), part.bytes.byte_size()}});
  }
  return unpacked_ + stored.parts.front().path;
}

Recording Recorder::prepare(const std::string& path, const CaseOptions& options, const Runner* runner,
                            const GoldenCase* earlier) {
  if (options.load.ge_ops) throw Error("a golden file cannot hold the headers of --ge-ops; use it with `msconv check`");
  CaseOptions pinned = options;
  if (earlier != nullptr) {
    pin_inputs(*earlier, pinned);
    pinned.generation.was_chosen = [earlier](std::span<const Tensor> tensors) {
      return std::equal(tensors.begin(), tensors.end(), earlier->inputs.begin(), earlier->inputs.end(),
                        [](const Tensor& now, const GoldenInput& then) { return checksum_of(now) == then.checksum; });
    };
  }
  std::optional<msconv::OpenedFiles> opened(std::in_place);
  msconv::LoadedGraph loaded = msconv::read_graph(path, pinned.load);
  const std::set<std::string> files = opened->paths();
  opened.reset();

  msconv::GivenTensors given;
  if (!msconv::has_errors(loaded.diagnostics)) {
    if (!options.inputs_path.empty()) given = msconv::read_inputs(options.inputs_path, loaded.graph);
    if (earlier != nullptr) add_stored_inputs(*earlier, loaded.graph, given);
  }
  CaseSetting setting;
  PreparedCase prepared = prepare_case(std::move(loaded), std::move(given), runner, pinned, setting);

  GoldenCase golden{
      .tool_version = tool_version(),
      .runner = runner != nullptr ? setting.runner : "",
      .runner_software = setting.runner_info.software,
      .is_emulated = setting.is_emulated,
      .load = {setting.release, options.load.chip, options.load.shapes, options.load.dims},
      .judged_chip = setting.chip,
      .accuracy_name = fs::path(setting.accuracy).filename().string(),
      .accuracy_text = profile_text(options.accuracy),
      .generation = options.generation,
      .parts = parts_of(path, files),
  };
  for (size_t i = 0; i < setting.inputs.size(); ++i) {
    const InputRecord& record = setting.inputs[i];
    const Tensor tensor = prepared.inputs[i].reshaped(msconv::sizes_of(record.type.shape));
    GoldenInput& input = golden.inputs.emplace_back(GoldenInput{{record.name, tensor.dtype(), tensor.shape()},
                                                                record.recipe,
                                                                checksum_of(tensor),
                                                                record.has_chosen_size,
                                                                !record.is_generated()});
    if (input.is_stored) input.data = tensor;
    if (earlier == nullptr || i >= earlier->inputs.size() || earlier->inputs[i].checksum != input.checksum) continue;
    input.has_chosen_size |= earlier->inputs[i].has_chosen_size;
    if (input.is_stored && earlier->inputs[i].is_stored) input.recipe = earlier->inputs[i].recipe;
  }
  if (earlier != nullptr && earlier->accuracy_text == golden.accuracy_text)
    golden.accuracy_name = earlier->accuracy_name;
  return {std::move(golden), std::move(prepared)};
}

Recording Recorder::record(const std::string& path, const CaseOptions& options, const Runner* runner,
                           bool stores_inputs) {
  std::string readable = path;
  if (std::error_code unreachable; fs::is_fifo(path, unreachable)) {  // It can be read only once.
    unpacked_ = scratch_.fresh_directory("case") + "/";
    readable = unpacked_ + fs::path(path).filename().string();
    msconv::write_file(readable, {msconv::read_file(path)});
  }
  Recording recording = prepare(readable, options, runner, nullptr);
  if (stores_inputs) store_generated_inputs(recording);
  add_results(recording, runner);
  return recording;
}

PreparedCase Recorder::restore(const GoldenCase& stored) {
  Recording recording = prepare(unpack(stored), options_of(stored), nullptr, &stored);
  require_same_inputs(stored, recording.golden);
  return std::move(recording.prepared);
}

Recording Recorder::repeat(const GoldenCase& stored, const Runner* runner) {
  Recording recording = prepare(unpack(stored), options_of(stored), runner, &stored);
  require_same_inputs(stored, recording.golden);
  recording.prepared.numerics = stored.numerics();
  recording.golden.judged_chip = stored.judged_chip;
  add_results(recording, runner);
  return recording;
}

Recording Recorder::renew(const GoldenCase& stored, const CaseOptions& options, const std::string& graph_path,
                          const Runner* runner) {
  const bool draws_anew = options.generation.seed != stored.generation.seed ||
                          options.generation.family != stored.generation.family ||
                          ranges_text(options.generation) != ranges_text(stored.generation) ||
                          options.load.shapes != stored.load.shapes || options.load.dims != stored.load.dims;
  GoldenCase earlier = stored;
  bool stores_inputs = false;
  for (GoldenInput& input : earlier.inputs) {
    if (input.recipe.empty()) continue;
    stores_inputs |= input.is_stored;
    if (!draws_anew && graph_path.empty()) continue;
    input.data.reset();
    input.has_chosen_size = false;
  }
  Recording recording = prepare(graph_path.empty() ? unpack(stored) : graph_path, options, runner, &earlier);
  recording.golden.name = stored.name;
  if (stores_inputs) store_generated_inputs(recording);
  add_results(recording, runner);
  return recording;
}

std::string Recorder::current_error() const {
  std::string message;
  try {
    throw;
  } catch (const Error& error) {
    message = error.what();
  } catch (const fs::filesystem_error& error) {
    message = error.what();
  } catch (const std::bad_alloc&) {
    message = "out of memory";
  } catch (const std::exception& error) {
    message = std::string("internal error: ") + error.what();
  }
  for (size_t at = 0; !unpacked_.empty() && (at = message.find(unpacked_, at)) != std::string::npos;) {
    message.erase(at, unpacked_.size());
  }
  return message;
}

}  // namespace msverify
