// A stand-in for AscendCL, written from its manual. It is a test double and no model of a chip.
//
//   STAND_IN_LOG      A file that gains a line of JSON for each call, each broken rule, and the leaks at exit.
//   STAND_IN_SOC      What aclrtGetSocName gives; Ascend910B2 by default.
//   STAND_IN_DEVICES  How many there are; 2 by default.
//   STAND_IN_FAULT    HOW:WHERE. WHERE is a function, an operator, or the number of a call that can fail. HOW is fail,
//                     unsupported, crash or hang; for an operator also trap or stall (both show on synchronising),
//                     wrong or idle (it writes nothing).
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "scripts/tests/stand_in/arrays.h"

namespace stand_in {

struct Failure : std::runtime_error {
  Failure(int code, const std::string& message) : std::runtime_error(message), status(code) {}
  int status;
};

inline constexpr int kBadParameter = 100000;
inline constexpr int kUndefined = -1;

// A rule of the interface. Breaking one is logged as the caller's fault.
void require(bool holds, const std::string& rule, int status = kBadParameter);

struct Object {
  virtual ~Object() = default;
  std::string kind;
};

struct Desc : Object {
  int type = kUndefined;
  int format = kUndefined;
  Shape shape;
  std::string name;
  std::string group;
  bool is_on_host = false;
  std::vector<std::byte> constant;
};

struct Buffer : Object {
  void* address = nullptr;
  size_t size = 0;
};

struct AttrSet : Object {
  Attributes values;
};

struct Stream : Object {
  bool saturates = false;
  std::vector<std::function<void()>> queued;  // Work is done only when it is waited for.
};

// Its address is that of pages which cannot be read or written.
struct Memory {
  std::vector<std::byte> bytes;
};

struct State {
  enum class Phase { Fresh, Initialised, Finalised } phase = Phase::Fresh;
  int device = kUndefined;
  bool has_trapped = false;
  bool saturates = true;  // Until told otherwise, so that a caller who forgets to is found out.
  std::string precision_mode;
  std::string error;
  size_t queued_work = 0;
  std::map<const void*, std::unique_ptr<Object>> objects;
  std::map<void*, Memory> memory;
  std::map<uint32_t, std::string> models;  // Their text.

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();  // Logs the leaks.
};

State& state();
std::string setting(const char* variable, const char* otherwise);
void log(const std::string& members);  // Of a JSON object.

// The HOW of STAND_IN_FAULT, if its WHERE is this.
std::string fault_at(const std::string& where);
void strike(const std::string& how);

// Runs a function's body as a call that can fail, and returns its status. A release that is made to fail still
// releases.
int guarded(const char* function, const std::function<void()>& body, bool is_release = false);
// The same for a function that has no status to give.
void unfailing(const char* function, const std::function<void()>& body);

void require_device();
std::byte* device_bytes(const void* address, size_t size);

template <typename T>
T* create(const char* kind) {
  auto made = std::make_unique<T>();
  made->kind = kind;
  T* handle = made.get();
  state().objects[handle] = std::move(made);
  return handle;
}

template <typename T>
T& live(const void* handle) {
  const auto found = state().objects.find(handle);
  T* object = found == state().objects.end() ? nullptr : dynamic_cast<T*>(found->second.get());
  require(object != nullptr, "a handle is null, destroyed or of another kind");
  return *object;
}

template <typename T>
void destroy(const void* handle) {
  live<T>(handle);
  state().objects.erase(handle);
}

}  // namespace stand_in
