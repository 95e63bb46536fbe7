#include "libverify/runners/ascend/runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "libconvert/ge/signature.h"
#include "libconvert/ops/algorithms.h"
#include "libconvert/support/open_file.h"
#include "libverify/runners/ascend/device.h"
#include "libverify/runners/ascend/parcel.h"
#include "libverify/runners/ascend/worker.h"

namespace msverify::ascend {
namespace {

namespace ge = msconv::ge;
using msconv::Error;
using msconv::Graph;
using msconv::Json;
using msconv::Tensor;

std::optional<int32_t> device_number(const std::string& text) {
  if (text.empty()) return std::nullopt;
  int32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) {
    throw Error(fmt::format("'{}' is not the number of a device; write ascend, or as in ascend:0", text));
  }
  return number;
}

// It works in our directory, since the paths in CANN's variables and after --om may be relative.
ChildSetup worker_setup(const RunnerOptions& options) {
  return {.name = "the runner ascend",
          .words = {own_executable(), std::string(kWorkerWord)},
          .timeout_seconds = options.timeout_seconds,
          .works_in_directory = false};
}

// GE's own operators go as themselves, and not as the steps by which the reference computes them.
bool goes_whole(const Job& job) {
  if (job.as_read == nullptr || job.as_read->graph.is_model()) return false;
  const std::vector<msconv::Node>& nodes = job.as_read->graph.nodes;
  const auto is_ges = [](const msconv::Node& node) { return node.op.starts_with(ge::kOpPrefix); };
  return !nodes.empty() && std::all_of(nodes.begin(), nodes.end(), is_ges);
}

Json program_request(const Job& job, ParcelWriter& parcel) {
  ge::Program program = goes_whole(job)
                            ? ge::make_program(job.whole().graph, job.loaded.target)
                            : ge::make_program(msconv::with_first_algorithms(job.loaded.graph), job.loaded.target);
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    ge::Slot& slot = program.slots[program.inputs[i]];
    slot.constant = job.inputs[i].reshaped(slot.shape);
  }
  return Json::Object{{"do", "program"}, {"program", parcel.add(program)}};
}

Json model_request(const Job& job, const std::string& path, ParcelWriter& parcel) {
  const Graph& graph = job.loaded.graph;
  const msconv::OpenFile readable(path);
  Json::Array inputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    inputs.push_back(parcel.add(job.inputs[i]));
    inputs.back().set("name", graph.values[graph.inputs[i]].name);
  }
  Json::Array outputs;
  for (const msconv::Result& result : msconv::results_of(graph)) {
    const msconv::Value& value = graph.values[result.value];
    if (result.is_overwritten_input) {
      throw Error(fmt::format("{}: it overwrites its input '{}', which --om cannot show", graph.path, value.name));
    }
    outputs.push_back(describe_type(value.type.dtype, sizes_of(value.type.shape)));
    outputs.back().set("name", value.name);
  }
  return Json::Object{{"do", "model"}, {"path", path}, {"inputs", std::move(inputs)}, {"outputs", std::move(outputs)}};
}

const RegisteredRunner<AscendRunner> kAscend("ascend[:DEVICE]");

}  // namespace

AscendRunner::AscendRunner(const std::string& argument, RunnerOptions options)
    : number_(device_number(argument)), options_(std::move(options)), child_(worker_setup(options_)) {}

// The verdicts are in by now, so a failure to close is only told.
AscendRunner::~AscendRunner() {
  try {
    if (is_open_) ask(Json::Object{{"do", "close"}});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "msverify: warning: the device did not close: %s\n", msconv::printable(error.what()).c_str());
  }
}

std::string AscendRunner::name(const msconv::Target& /*target*/) const {
  return number_ ? fmt::format("ascend:{}", *number_) : "ascend";
}

std::string AscendRunner::precision_mode() const {
  if (!options_.compiled_model.empty()) return "";
  return options_.precision_mode.empty() ? std::string(kPrecisionModes.front()) : options_.precision_mode;
}

RunnerInfo AscendRunner::info() const {
  const Card& found = card();
  const std::string soc = found.soc.empty() ? "an unnamed SoC" : found.soc;
  const std::string mode = precision_mode();
  return {.software = found.version.empty() ? "AscendCL" : "AscendCL " + found.version,
          .device = fmt::format("{}{}, {}", soc, found.profile != nullptr ? "" : " (which has no profile)",
                                mode.empty() ? "running " + options_.compiled_model : "precision mode " + mode)};
}

const msconv::Profile* AscendRunner::chip(const msconv::Target& /*target*/) const { return card().profile; }

Json AscendRunner::ask(const Json& request) const {
  Json reply;
  try {
    reply = msconv::parse_json(child_.request(msconv::to_text(request)));
  } catch (const Error&) {
    is_open_ = false;
    child_.stop();
    throw;
  }
  if (reply.find("is_spoilt") != nullptr) {
    is_open_ = false;
    child_.stop();
  }
  if (const Json* error = reply.find("error")) throw Error(error->as_string());
  return reply;
}

Json AscendRunner::find_libraries() const { return ask(Json::Object{{"do", "find"}}); }

void AscendRunner::open() const {
  if (is_open_ && child_.is_running()) return;
  const Json::Object settings{
      {"device", number_.value_or(0)}, {"precision_mode", precision_mode()}, {"timeout", options_.timeout_seconds}};
  const Json reply = ask(Json::Object{{"do", "open"}, {"settings", settings}});
  is_open_ = true;
  const std::string& soc = reply.at("soc").as_string();
  const Json& count = reply.at("devices");
  card_ = {soc, profile_of_soc(soc), reply.at("version").as_string(),
           count.is_null() ? std::nullopt : std::optional(count.as_int())};
}

const Card& AscendRunner::card() const {
  if (!card_) open();
  return *card_;
}

std::vector<Tensor> AscendRunner::run(const Job& job) const {
  const std::string& model = options_.compiled_model;
  const msconv::Profile* profile = card().profile;
  if (model.empty() && profile != nullptr && !profile->traits.flag("compiles_single_operators", true)) {
    throw Error(fmt::format("{}: {} has no aclopCompileAndExecute; compile the graph with ATC and give it as --om",
                            job.loaded.graph.path, card().soc));
  }
  ParcelWriter given;
  Json request = model.empty() ? program_request(job, given) : model_request(job, model, given);
  const std::string folder = child_.fresh_directory("case");
  given.write(folder + "/given");
  request.set("given", folder + "/given");
  request.set("made", folder + "/made");
  try {
    open();
    const Json reply = ask(request);
    const ParcelReader made(folder + "/made");
    std::vector<Tensor> results;
    for (const Json& result : reply.at("results").as_array()) results.push_back(made.tensor(result));
    return results;
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", model.empty() ? job.loaded.graph.path : model, error.what()));
  }
}

}  // namespace msverify::ascend
