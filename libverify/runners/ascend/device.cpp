#include "libverify/runners/ascend/device.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "libconvert/support/text.h"

namespace msverify::ascend {

using msconv::Tensor;

void Releases::release_all() noexcept {
  for (; !steps_.empty(); steps_.pop_back()) {
    try {
      steps_.back()();
    } catch (const std::exception& error) {
      failures_.emplace_back(error.what());
    }
  }
}

const msconv::Profile* profile_of_soc(const std::string& soc) {
  try {
    return soc.empty() ? nullptr : &msconv::find_chip(soc);
  } catch (const msconv::Error&) {
    return nullptr;
  }
}

Device::Device(const Cann& cann, const DeviceSettings& settings, std::vector<std::string>& failed_releases)
    : cann_(cann), settings_(settings), failed_releases_(failed_releases), releases_(cann, failed_releases) {
  const acl::Status status = cann.invoke(cann.aclInit, nullptr);
  if (status != acl::kSuccess && status != acl::kInitialisedTwice) cann.fail(cann.aclInit.name, status);
  releases_.add(cann.aclFinalize);

  int32_t major = 0;
  int32_t minor = 0;
  int32_t patch = 0;
  if (cann.call_if_offered(cann.aclrtGetVersion, &major, &minor, &patch)) {
    version_ = fmt::format("{}.{}.{}", major, minor, patch);
  }
  if (uint32_t count = 0; cann.call_if_offered(cann.aclrtGetDeviceCount, &count)) device_count_ = count;
  if (device_count_ && static_cast<uint32_t>(settings.number) >= *device_count_) {
    throw msconv::Error(
        fmt::format("there is no device {}; CANN sees {}", settings.number, msconv::counted(*device_count_, "device")));
  }
  cann.call(cann.aclrtSetDevice, settings.number);
  releases_.add(cann.aclrtResetDevice, settings.number);
  if (const char* name = cann.aclrtGetSocName ? cann.invoke(cann.aclrtGetSocName) : nullptr) soc_ = name;

  // A chip that can do either is set to what its profile says. That reaches only streams created afterwards.
  const msconv::Profile* profile = profile_of_soc(soc_);
  if (profile != nullptr && !profile->traits.flag("saturates_float16", false)) {
    cann.call_if_offered(cann.aclrtSetDeviceSatMode, acl::OverflowMode::InfNan);
  }
  cann.call(cann.aclrtCreateStream, &stream_);
  releases_.add(cann.aclrtDestroyStream, stream_);
  if (!settings.precision_mode.empty()) {
    cann.call(cann.aclSetCompileopt, acl::CompileOption::PrecisionMode, settings.precision_mode.c_str());
  }
}

Block Device::allocate(size_t bytes) const {
  Block block{nullptr, bytes, new_scope()};
  if (bytes == 0) return block;
  cann_.call(cann_.aclrtMalloc, &block.address, bytes, acl::MallocPolicy::HugeFirst);
  block.owner->add(cann_.aclrtFree, block.address);
  return block;
}

Block Device::upload(const Tensor& tensor) const {
  Block block = allocate(tensor.byte_size());
  if (block.bytes > 0) {
    cann_.call(cann_.aclrtMemcpy, block.address, block.bytes, tensor.data(), block.bytes, acl::CopyKind::HostToDevice);
  }
  return block;
}

// Memory is reused, so an element that a kernel skips could hold the right value from an earlier call. These bytes
// are NaN in every float type.
Block Device::allocate_result(size_t bytes) const {
  Block block = allocate(bytes);
  if (bytes > 0) cann_.call_if_offered(cann_.aclrtMemset, block.address, bytes, 0xFF, bytes);
  return block;
}

void Device::download(const Block& block, Tensor& tensor) const {
  const size_t bytes = tensor.byte_size();
  if (bytes == 0) return;
  cann_.call(cann_.aclrtMemcpy, tensor.mutable_data(), bytes, block.address, bytes, acl::CopyKind::DeviceToHost);
}

acl::DataBuffer* Device::data_buffer(void* address, size_t bytes, Releases& scope) const {
  acl::DataBuffer* buffer = cann_.call(cann_.aclCreateDataBuffer, address, bytes);
  scope.add(cann_.aclDestroyDataBuffer, buffer);
  return buffer;
}

// CANN's limit is shorter than the parent's, so that a stuck kernel is named and the device is released in order.
void Device::synchronise() const {
  constexpr double kShareOfLimit = 0.5;
  const double milliseconds =
      std::clamp<double>(settings_.timeout_seconds * 1000 * kShareOfLimit, 1, std::numeric_limits<int32_t>::max());
  has_faulted_ = true;  // Unless the wait returns.
  if (settings_.timeout_seconds == 0 ||
      !cann_.call_if_offered(cann_.aclrtSynchronizeStreamWithTimeout, stream_, static_cast<int32_t>(milliseconds))) {
    cann_.call(cann_.aclrtSynchronizeStream, stream_);
  }
  has_faulted_ = false;
}

}  // namespace msverify::ascend
