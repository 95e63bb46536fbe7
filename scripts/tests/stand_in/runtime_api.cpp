// What libacl_rt.so has.
#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "scripts/tests/stand_in/state.h"

using namespace stand_in;
using Phase = State::Phase;

namespace {

constexpr int kHostToDevice = 1;
constexpr int kDeviceToHost = 2;

int device_count() { return std::stoi(setting("STAND_IN_DEVICES", "2")); }
std::string soc_name() { return setting("STAND_IN_SOC", "Ascend910B2"); }

bool can_switch_overflow_mode() {
  const std::string soc = soc_name();
  return soc.starts_with("Ascend910_9") || soc.starts_with("Ascend950") ||
         (soc.starts_with("Ascend910B") && soc != "Ascend910B");
}

void require_idle(const char* what) {
  require(state().queued_work == 0, std::string(what) + " comes after the stream has been synchronised");
}

int synchronise(const char* function, void* handle, bool has_limit) {
  std::vector<std::function<void()>> work;
  const auto found = state().objects.find(handle);
  if (auto* stream = found == state().objects.end() ? nullptr : dynamic_cast<Stream*>(found->second.get())) {
    work = std::exchange(stream->queued, {});
    state().queued_work -= work.size();
  }
  return guarded(function, [&] {
    require_device();
    live<Stream>(handle);
    try {
      for (const std::function<void()>& step : work) step();
    } catch (const Failure& failure) {
      if (failure.status == 507046 && !has_limit) strike("hang");
      state().has_trapped = true;
      throw;
    }
  });
}

}  // namespace

extern "C" {

int aclInit(const char* /*config*/) {
  return guarded(__func__, [] {
    require(state().phase == Phase::Fresh, "aclInit is called once", 100002);
    state().phase = Phase::Initialised;
  });
}

int aclFinalize() {
  const auto body = [] {
    require(state().phase == Phase::Initialised, "aclFinalize follows aclInit, once", 100037);
    require(state().device == kUndefined, "aclrtResetDevice comes before aclFinalize");
    state().phase = Phase::Finalised;
  };
  return guarded(__func__, body, true);
}

const char* aclGetRecentErrMsg() {
  std::string& error = state().error;
  static std::string given;
  given = std::exchange(error, "");
  return given.empty() ? nullptr : given.c_str();
}

const char* aclrtGetSocName() {
  static const std::string name = soc_name();
  unfailing(__func__, require_device);
  return name.empty() ? nullptr : name.c_str();
}

int aclrtGetVersion(int32_t* major, int32_t* minor, int32_t* patch) {
  return guarded(__func__, [&] {
    *major = 0;
    *minor = 0;
    *patch = 1;
  });
}

int aclrtGetDeviceCount(uint32_t* count) {
  return guarded(__func__, [&] { *count = static_cast<uint32_t>(device_count()); });
}

int aclrtSetDevice(int32_t device) {
  return guarded(__func__, [&] {
    require(state().phase == Phase::Initialised, "aclInit comes first", 100001);
    if (device < 0 || device >= device_count()) throw Failure(107001, "no such device");
    log("\"device\": " + std::to_string(device));
    state().device = device;
  });
}

int aclrtResetDevice(int32_t device) {
  const auto body = [&] {
    require_device();
    require(device == state().device, "the device that is reset is the one that was set");
    for (const auto& [handle, object] : state().objects) {
      require(object->kind != "stream", "streams are destroyed before their device is reset");
    }
    state().device = kUndefined;
  };
  return guarded(__func__, body, true);
}

int aclrtSetDeviceSatMode(int mode) {
  return guarded(__func__, [&] {
    require_device();
    require(mode == 0 || mode == 1, "an overflow mode is 0 or 1");
    require(can_switch_overflow_mode(), "only Atlas A2 and later have a choice of overflow mode", 207000);
    state().saturates = mode == 0;
  });
}

int aclrtCreateStream(void** handle) {
  return guarded(__func__, [&] {
    require_device();
    auto* stream = create<Stream>("stream");
    stream->saturates = state().saturates;
    *handle = stream;
  });
}

int aclrtDestroyStream(void* handle) {
  const auto body = [&] {
    require_device();
    require_idle("aclrtDestroyStream");
    destroy<Stream>(handle);
  };
  return guarded(__func__, body, true);
}

int aclrtSynchronizeStream(void* handle) { return synchronise(__func__, handle, false); }

int aclrtSynchronizeStreamWithTimeout(void* handle, int32_t milliseconds) {
  return synchronise(__func__, handle, milliseconds > 0);
}

int aclrtMalloc(void** address, size_t size, int policy) {
  return guarded(__func__, [&] {
    require_device();
    require(size > 0, "aclrtMalloc takes no size of 0");
    require(policy >= 0 && policy <= 2, "a policy is from 0 to 2");
    void* pages = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) throw Failure(207001, "out of memory");
    state().memory[pages].bytes.resize(size);
    *address = pages;
  });
}

int aclrtFree(void* address) {
  const auto body = [&] {
    require_device();
    require_idle("aclrtFree");
    device_bytes(address, 1);
    munmap(address, state().memory[address].bytes.size());
    state().memory.erase(address);
  };
  return guarded(__func__, body, true);
}

int aclrtMemcpy(void* target, size_t room, const void* source, size_t size, int kind) {
  return guarded(__func__, [&] {
    require_device();
    require(target != nullptr && source != nullptr && size > 0 && size <= room, "a copy has two addresses and fits");
    require(kind == kHostToDevice || kind == kDeviceToHost, "a copy is between the host and the device");
    if (kind == kDeviceToHost) require_idle("a copy to the host");
    log("\"copy\": " + std::to_string(kind));
    std::memcpy(kind == kHostToDevice ? device_bytes(target, room) : target,
                kind == kDeviceToHost ? device_bytes(source, size) : source, size);
  });
}

int aclrtMemset(void* target, size_t room, int32_t value, size_t size) {
  return guarded(__func__, [&] {
    require_device();
    require(size > 0 && size <= room, "a fill fits");
    std::memset(device_bytes(target, room), value, size);
  });
}

void* aclCreateDataBuffer(void* address, size_t size) {
  Buffer* buffer = nullptr;
  guarded(__func__, [&] {
    buffer = create<Buffer>("data buffer");
    buffer->address = address;
    buffer->size = size;
  });
  return buffer;
}

int aclDestroyDataBuffer(const void* handle) {
  return guarded(__func__, [&] { destroy<Buffer>(handle); }, true);
}
}
