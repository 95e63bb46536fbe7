#include "scripts/tests/stand_in/state.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace stand_in {
namespace {

std::string quoted(const std::string& text) { return '"' + text + '"'; }

int report(const char* function, const Failure& failure) {
  state().error = std::string("EZ9999: ") + function + ": " + failure.what() + "\n";
  return failure.status;
}

}  // namespace

State& state() {
  static State only;
  return only;
}

State::~State() {
  std::string leaks;
  const auto add = [&](const std::string& kind) { leaks += (leaks.empty() ? "" : ", ") + quoted(kind); };
  for (const auto& [handle, object] : objects) add(object->kind);
  if (!memory.empty()) add("memory");
  if (!models.empty()) add("model");
  if (device != kUndefined) add("device");
  if (phase == Phase::Initialised) add("initialisation");
  log("\"leaks\": [" + leaks + "]");
}

std::string setting(const char* variable, const char* otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : otherwise;
}

void log(const std::string& members) {
  const char* path = std::getenv("STAND_IN_LOG");
  std::FILE* file = path != nullptr ? std::fopen(path, "a") : nullptr;
  if (file == nullptr) return;
  std::fprintf(file, "{\"pid\": %d, %s}\n", getpid(), members.c_str());
  std::fclose(file);
}

void require(bool holds, const std::string& rule, int status) {
  if (holds) return;
  log("\"broken\": " + quoted(rule));
  throw Failure(status, rule);
}

std::string fault_at(const std::string& where) {
  const std::string fault = setting("STAND_IN_FAULT", "");
  return fault.ends_with(":" + where) ? fault.substr(0, fault.find(':')) : "";
}

void strike(const std::string& how) {
  if (how == "fail") throw Failure(500000, "an injected failure");
  if (how == "unsupported") throw Failure(207000, "not on this chip");
  if (how == "crash") {
    prctl(PR_SET_DUMPABLE, 0);
    std::signal(SIGSEGV, SIG_DFL);
    std::raise(SIGSEGV);
  }
  if (how != "hang") return;
  while (true) pause();
}

int guarded(const char* function, const std::function<void()>& body, bool is_release) {
  static int calls = 0;
  const std::string number = std::to_string(++calls);
  log("\"call\": " + quoted(function) + ", \"number\": " + number);
  try {
    if (is_release) body();
    strike(fault_at(function) + fault_at(number));
    if (!is_release) body();
    return 0;
  } catch (const Failure& failure) {
    return report(function, failure);
  }
}

void unfailing(const char* function, const std::function<void()>& body) {
  log("\"call\": " + quoted(function));
  try {
    body();
    strike(fault_at(function));
  } catch (const Failure& failure) {
    report(function, failure);
  }
}

void require_device() {
  require(state().phase == State::Phase::Initialised, "aclInit comes first, and aclFinalize last", 100001);
  require(state().device != kUndefined, "aclrtSetDevice comes before any use of a device", 107002);
}

std::byte* device_bytes(const void* address, size_t size) {
  if (size == 0) return nullptr;
  const auto found = state().memory.find(const_cast<void*>(address));
  require(found != state().memory.end(), "an address is not that of live device memory");
  require(size <= found->second.bytes.size(), "an access goes past the end of device memory");
  return found->second.bytes.data();
}

}  // namespace stand_in
