#include "libverify/runners/ascend/worker.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>

#include "libverify/runners/ascend/device.h"
#include "libverify/runners/ascend/parcel.h"
#include "libverify/runners/child.h"

namespace msverify::ascend {
namespace {

using msconv::Json;

// From here on, statuses are the runtime's and the driver's. After one of those, a device may refuse all further work.
constexpr acl::Status kFirstRuntimeFailure = 500003;

Json::Array texts(const std::vector<std::string>& items) { return {items.begin(), items.end()}; }

class Worker {
 public:
  Json answer(const std::string& line) {
    Json reply = Json::Object{};
    std::string error;
    try {
      reply = perform(msconv::parse_json(line));
    } catch (const AclError& failure) {
      error = failure.what();
      if (failure.status >= kFirstRuntimeFailure || (device_ && device_->has_faulted())) reply.set("is_spoilt", true);
    } catch (const std::bad_alloc&) {
      error = "out of memory";
    } catch (const std::exception& failure) {
      error = failure.what();
    }
    // Only the first is told: the rest most likely follow from it.
    if (!failed_releases_.empty()) error += (error.empty() ? "" : "\nand then ") + failed_releases_.front();
    // Older releases cannot be initialised a second time.
    if (!failed_releases_.empty() || (!error.empty() && !device_)) reply.set("is_spoilt", true);
    failed_releases_.clear();
    if (!error.empty()) reply.set("error", error);
    return reply;
  }

 private:
  Json perform(const Json& request) {
    const std::string& action = request.at("do").as_string();
    if (action == "find") return find();
    if (action == "open") return open(request.at("settings"));
    if (action == "close") {
      device_.reset();
      return Json::Object{};
    }
    const ParcelReader given(request.at("given").as_string());
    const std::vector<msconv::Tensor> results = action == "program"
                                                    ? run_program(device_.value(), given.program(request.at("program")))
                                                    : run_compiled(request, given);
    ParcelWriter made;
    Json::Array described;
    for (const msconv::Tensor& result : results) described.push_back(made.add(result));
    made.write(request.at("made").as_string());
    return Json::Object{{"results", std::move(described)}};
  }

  Json find() const {
    Json::Array searched;
    for (const auto& [place, outcome] : cann_.searched()) {
      searched.emplace_back(Json::Object{{"place", place}, {"outcome", outcome}});
    }
    return Json::Object{{"searched", std::move(searched)},
                        {"libraries", texts(cann_.libraries())},
                        {"problems", texts(cann_.problems())}};
  }

  Json open(const Json& settings) {
    if (!cann_.is_found()) {
      // On one line, since the report of a batch shows only the first.
      std::string places;
      for (const auto& [place, outcome] : cann_.searched()) {
        places += fmt::format("{}{}: {}", places.empty() ? "" : "; ", place, outcome);
      }
      throw msconv::Error("CANN was not found; source its set_env.sh. Searched " + places);
    }
    const Device& device =
        device_.emplace(cann_,
                        DeviceSettings{static_cast<int32_t>(settings.at("device").as_int()),
                                       settings.at("precision_mode").as_string(), settings.at("timeout").as_double()},
                        failed_releases_);
    return Json::Object{{"soc", device.soc()},
                        {"version", device.version()},
                        {"devices", device.device_count() ? Json(int64_t{*device.device_count()}) : Json()}};
  }

  std::vector<msconv::Tensor> run_compiled(const Json& request, const ParcelReader& given) const {
    std::vector<NamedTensor> inputs;
    std::vector<NamedTensor> outputs;
    for (const Json& input : request.at("inputs").as_array()) {
      inputs.push_back({input.at("name").as_string(), given.tensor(input)});
    }
    for (const Json& output : request.at("outputs").as_array()) {
      outputs.push_back({output.at("name").as_string(), allocate_described(output)});
    }
    run_model(device_.value(), request.at("path").as_string(), inputs, outputs);
    std::vector<msconv::Tensor> results;
    results.reserve(outputs.size());
    for (const NamedTensor& output : outputs) results.push_back(output.tensor);
    return results;
  }

  Cann cann_;
  std::vector<std::string> failed_releases_;
  std::optional<Device> device_;
};

bool read_line(std::FILE* channel, std::string& line) {
  line.clear();
  for (int byte = std::getc(channel); byte != EOF; byte = std::getc(channel)) {
    if (byte == '\n') return true;
    line.push_back(static_cast<char>(byte));
  }
  return false;
}

void serve() {
  // CANN starts processes of its own to compile, which must not hold the channel.
  if (fcntl(kChildChannel, F_SETFD, FD_CLOEXEC) != 0) throw msconv::Error("only the runner 'ascend' starts this");
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> channel(fdopen(kChildChannel, "r"), std::fclose);
  if (channel == nullptr) throw msconv::Error("cannot read requests");
  Worker worker;
  for (std::string line; read_line(channel.get(), line);) {
    dprintf(kChildChannel, "%s\n", msconv::to_text(worker.answer(line)).c_str());
  }
}

}  // namespace

int run_worker() noexcept {
  try {
    serve();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "msverify: error: %s\n", error.what());
    return 2;
  }
}

}  // namespace msverify::ascend
