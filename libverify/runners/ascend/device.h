// One card, from aclInit to aclFinalize. All of this runs in the child process.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "libconvert/ge/program.h"
#include "libverify/runners/ascend/cann.h"

namespace msverify::ascend {

struct DeviceSettings {
  int32_t number = 0;
  std::string precision_mode;  // Empty if no operator is to be compiled.
  double timeout_seconds = 0;
};

// Releases what was acquired, last first, however its scope is left. A release that fails is added to `failures`.
class Releases {
 public:
  Releases(const Cann& cann, std::vector<std::string>& failures) : cann_(cann), failures_(failures) {}
  Releases(const Releases&) = delete;
  Releases& operator=(const Releases&) = delete;
  ~Releases() { release_all(); }

  template <typename Result, typename... Parameters, typename... Arguments>
  void add(const acl::Function<Result(Parameters...)>& release, Arguments... arguments) {
    if (!release) return;
    steps_.emplace_back([this, &release, arguments...] {
      if constexpr (std::is_void_v<Result>) {
        cann_.invoke(release, arguments...);
      } else {
        cann_.call(release, arguments...);
      }
    });
  }

  void release_all() noexcept;

 private:
  const Cann& cann_;
  std::vector<std::string>& failures_;
  std::vector<std::function<void()>> steps_;
};

// Device memory. A block for no bytes has no address.
struct Block {
  void* address = nullptr;
  size_t bytes = 0;
  std::unique_ptr<Releases> owner;
};

class Device {
 public:
  // Throws AclError, having released what it had acquired.
  Device(const Cann& cann, const DeviceSettings& settings, std::vector<std::string>& failed_releases);

  const Cann& cann() const { return cann_; }
  acl::Stream stream() const { return stream_; }
  std::unique_ptr<Releases> new_scope() const { return std::make_unique<Releases>(cann_, failed_releases_); }

  // Each is empty where CANN does not say.
  const std::string& soc() const { return soc_; }
  const std::string& version() const { return version_; }
  std::optional<uint32_t> device_count() const { return device_count_; }

  Block upload(const msconv::Tensor& tensor) const;
  Block allocate_result(size_t bytes) const;
  void download(const Block& block, msconv::Tensor& tensor) const;
  acl::DataBuffer* data_buffer(void* address, size_t bytes, Releases& scope) const;
  void synchronise() const;
  bool has_faulted() const { return has_faulted_; }  // Work was waited for and failed. The device may refuse all more.

 private:
  Block allocate(size_t bytes) const;

  const Cann& cann_;
  DeviceSettings settings_;
  std::vector<std::string>& failed_releases_;
  Releases releases_;
  acl::Stream stream_ = nullptr;
  std::string soc_;
  std::string version_;
  std::optional<uint32_t> device_count_;
  mutable bool has_faulted_ = false;
};

// Null for a SoC that has no profile.
const msconv::Profile* profile_of_soc(const std::string& soc);

// Runs the calls one by one, each on the device memory that earlier ones wrote. Inputs are constants of the program.
std::vector<msconv::Tensor> run_program(const Device& device, const msconv::ge::Program& program);

struct NamedTensor {
  std::string name;
  msconv::Tensor tensor;
};

// Runs a compiled model, and fills in the tensors of `outputs`.
void run_model(const Device& device, const std::string& path, std::span<const NamedTensor> inputs,
               std::span<NamedTensor> outputs);

}  // namespace msverify::ascend
