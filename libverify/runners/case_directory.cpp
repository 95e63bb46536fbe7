#include "libverify/runners/case_directory.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "libconvert/formats/kernel_json.h"
#include "libconvert/ops/algorithms.h"
#include "libconvert/ops/op.h"
#include "libconvert/support/files.h"
#include "libconvert/tensor/graph_data.h"
#include "libconvert/tensor/npy.h"

namespace msverify {
namespace {

using msconv::Error;
using msconv::Graph;
using msconv::Json;

constexpr int kProtocolVersion = 1;

// Without its version, a kernel is written with its settings as attributes: one form, which every AKG takes.
void write_kernel(Graph graph, const std::string& path) {
  if (graph.extra.is_object()) {
    std::erase_if(graph.extra.as_object(), [](const auto& member) { return member.first == "version"; });
  }
  // Some compilers do write a fake output, and would overrun one that is declared [1].
  for (msconv::Value& value : graph.values) value.is_declared_scalar = false;
  msconv::write_file(path, {to_text(msconv::write_kernel_json(graph)), "\n"});
}

Json tensor_entry(const std::string& stem, const msconv::Value& value) {
  return Json::Object{{"file", stem + ".npy"},
                      {"name", value.name},
                      {"dtype", name_of(value.type.dtype)},
                      {"shape", msconv::sizes_of(value.type.shape)}};
}

Json result_entries(const Graph& graph) {
  std::map<msconv::ValueId, int64_t> positions;
  for (const msconv::ValueId id : graph.inputs) positions.emplace(id, static_cast<int64_t>(positions.size()));
  Json::Array entries;
  for (const msconv::Result& result : msconv::results_of(graph)) {
    Json entry = tensor_entry(msconv::positional_result_name(entries.size()), graph.values[result.value]);
    entry.set("fake", result.is_fake);
    entry.set("input", result.is_overwritten_input ? Json(positions.at(result.value)) : Json());
    entries.push_back(std::move(entry));
  }
  return entries;
}

// What the table of operators knows of those in the graph, by the names that the graph uses.
Json operator_entries(const Graph& graph) {
  static const std::vector<msconv::ListedOp> listed = msconv::all_ops();
  std::set<std::string> names;
  for (const msconv::Node& node : graph.nodes) names.insert(node.op);
  Json::Object entries;
  for (const std::string& name : names) {
    const msconv::OpDef* def = msconv::find_op(name);
    const auto op = std::find_if(listed.begin(), listed.end(), [&](const auto& each) { return each.def == def; });
    if (op == listed.end()) continue;
    Json::Object settings;
    for (const auto& [position, attr] : def->settings) settings.emplace_back(attr, static_cast<int64_t>(position));
    entries.emplace_back(name, Json::Object{{"name", def->name},
                                            {"family", op->family},
                                            {"primitive", def->is_primitive},
                                            {"settings", std::move(settings)}});
  }
  return entries;
}

// The directory is gone by the time that a message is read.
std::string without_directory(std::string text, const std::string& directory) {
  for (size_t at = 0; (at = text.find(directory, at)) != std::string::npos;) {
    const bool names_file = text.compare(at + directory.size(), 1, "/") == 0;
    text.replace(at, directory.size() + (names_file ? 1 : 0), names_file ? "" : "its directory");
  }
  return text;
}

msconv::GivenTensors find_results(const Graph& graph, const std::string& directory) {
  msconv::GivenTensors given = msconv::read_results(directory, graph, directory);
  const auto is_told = [](const std::string& problem) { return !problem.empty(); };
  const auto problem = std::find_if(given.problems.begin(), given.problems.end(), is_told);
  if (problem != given.problems.end()) throw Error(*problem);
  return given;
}

}  // namespace

void write_case(const Job& job, const std::string& directory, const std::string& model) {
  const Graph& graph = job.loaded.graph;
  const std::string more = directory + "/more";
  if (mkdir(more.c_str(), S_IRWXU) != 0) {
    throw Error(fmt::format("{}: cannot create the directory: {}", more, std::strerror(errno)));
  }
  Json::Array inputs;
  for (size_t i = 0; i < job.inputs.size(); ++i) {
    inputs.push_back(tensor_entry(msconv::positional_input_name(i), graph.values[graph.inputs[i]]));
    msconv::write_npy(directory + "/" + inputs.back().at("file").as_string(), job.inputs[i]);
  }
  Json manifest = Json::Object{{"protocol", kProtocolVersion},
                               {"ms_version", job.loaded.target.release->name},
                               {"model", model.empty() ? Json() : Json(model)},
                               {"inputs", std::move(inputs)},
                               {"results", result_entries(graph)}};
  if (model.empty()) {
    Graph whole = job.whole().graph;
    manifest.set("operators", operator_entries(whole));
    write_kernel(std::move(whole), directory + "/graph.json");
    write_kernel(msconv::with_first_algorithms(graph), more + "/expanded.json");
  }
  msconv::write_file(more + "/case.json", {to_text(manifest, 1), "\n"});
}

std::vector<msconv::Tensor> read_case_results(const Job& job, const std::string& directory, const std::string& writer) {
  const Graph& graph = job.loaded.graph;
  msconv::GivenTensors given;
  try {
    given = find_results(graph, directory);
  } catch (const Error& error) {
    throw Error(fmt::format("{} gave no usable result: {}", writer, without_directory(error.what(), directory)));
  }
  std::vector<msconv::Tensor> tensors;
  for (const msconv::Result& result : msconv::results_of(graph)) {
    const msconv::TensorType& type = graph.type(result.value);
    tensors.push_back(result.is_fake ? msconv::Tensor::zeros(type.dtype, msconv::sizes_of(type.shape))
                                     : *given.tensors[tensors.size()]);
  }
  return tensors;
}

}  // namespace msverify
