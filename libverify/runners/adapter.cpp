#include "libverify/runners/adapter.h"

#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "libverify/runners/case_directory.h"

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Error;
using msconv::Json;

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

}  // namespace

AdapterRunner::AdapterRunner(const std::string& back_end, const std::string& python, const RunnerOptions& options,
                             std::vector<std::string> environment)
    : spelling_(python.empty() ? back_end : back_end + ":" + python),
      child_({.name = spelling_,
              .words = {python.empty() ? "python3" : python, adapter_path(), back_end},
              .environment = std::move(environment),
              .timeout_seconds = options.timeout_seconds,
              .works_in_directory = false}) {}

void AdapterRunner::warm_up() const {
  if (found_ || !absence_.empty() || child_.is_running()) return;
  try {
    ask_for_description();
  } catch (const Error& error) {
    absence_ = error.what();
  }
}

// A framework that is missing is looked for once, and not for each case.
const AdapterRunner::Found& AdapterRunner::found() const {
  warm_up();
  if (!found_ && absence_.empty()) {
    try {
      found_ = description();
    } catch (const Error& error) {
      absence_ = error.what();
    }
  }
  if (!found_) throw Error(absence_);
  return *found_;
}

void AdapterRunner::ask_for_description() const {
  std::error_code unreachable;
  if (!fs::exists(adapter_path(), unreachable)) {
    throw Error(fmt::format("{} needs {}, which `cmake --install` puts there", spelling_, adapter_path()));
  }
  child_.post(to_text(Json::Object{{"scratch", child_.directory()}}));
}

AdapterRunner::Found AdapterRunner::description() const {
  const Json answer = reply("is not usable", kLeastSecondsToStart);
  Found found{{text_at(answer, "software"), text_at(answer, "device"), text_at(answer, "release")}};
  for (const auto& [key, value] : answer.at("details").as_object()) {
    found.info.details.emplace_back(key, value.as_string());
  }
  found.chip = &msconv::find_chip(text_at(answer, "chip"));
  return found;
}

Json AdapterRunner::reply(std::string_view on_error, double least_seconds) const {
  const std::string line = child_.reply(least_seconds);
  Json answer;
  try {
    answer = msconv::parse_json(line);
  } catch (const msconv::JsonError& error) {
    child_.stop();
    throw Error(fmt::format("{} sent a reply that is not JSON: {}", spelling_, error.what()));
  }
  const std::string crash = text_at(answer, "crash");
  const std::string error = text_at(answer, "error");
  if (crash.empty() && error.empty()) return answer;
  const std::string message = crash.empty() ? fmt::format("{} {}: {}", spelling_, on_error, error)
                                            : fmt::format("{} {}{}", spelling_, crash, child_.last_output());
  if (answer.find("was_used") != nullptr) throw UsedProcessError(message);
  throw Error(message);
}

std::string AdapterRunner::fresh_directory(std::string_view name) const {
  // The first case need not wait for the framework's import: its request follows the one for the description.
  warm_up();
  if (!absence_.empty() || has_unfinished_case_) found();
  // The reply to a case that was given up must not pass for the next one's.
  if (std::exchange(has_unfinished_case_, false)) child_.stop();
  if (!child_.is_running()) {  // Starting again after a time-out is not part of the case's time.
    ask_for_description();
    description();
  }
  return child_.fresh_directory(name);
}

void AdapterRunner::begin_case(const std::string& directory, bool is_alone) const {
  child_.post(to_text(Json::Object{{"directory", directory}, {"alone", is_alone}}));
  has_unfinished_case_ = true;
}

std::vector<msconv::Tensor> AdapterRunner::finish_case(const Job& job, const std::string& directory) const {
  found();
  has_unfinished_case_ = false;
  reply("cannot run it");
  return read_case_results(job, directory, spelling_);
}

}  // namespace msverify
