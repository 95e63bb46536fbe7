#pragma once

#include <array>
#include <string_view>

#include "libverify/runners/child.h"
#include "libverify/runners/runner.h"

namespace msverify::ascend {

// The first is the default, since it never narrows a type. CANN's own defaults compute float32 in float16.
inline constexpr std::array<std::string_view, 6> kPrecisionModes{
    "must_keep_origin_dtype", "allow_fp32_to_fp16", "force_fp16", "force_fp32",
    "cube_fp16in_fp32out",    "allow_mix_precision"};

struct Card {
  std::string soc;  // Empty if CANN does not say.
  const msconv::Profile* profile = nullptr;
  std::string version;  // AscendCL's; may be empty.
  std::optional<int64_t> device_count;
};

// A card, through AscendCL in a child process. It runs a graph operator by operator, or a compiled model in its place.
class AscendRunner : public Runner {
 public:
  AscendRunner(const std::string& argument, RunnerOptions options);
  AscendRunner(const AscendRunner&) = delete;
  AscendRunner& operator=(const AscendRunner&) = delete;
  ~AscendRunner() override;

  std::string name(const msconv::Target& target) const override;
  RunnerInfo info() const override;
  const msconv::Profile* chip(const msconv::Target& target) const override;
  std::vector<msconv::Tensor> run(const Job& job) const override;

  msconv::Json find_libraries() const;  // The worker's reply to "find".
  const Card& card() const;             // Opens it the first time. Throws Error.
  std::string precision_mode() const;   // Empty with a compiled model.

 private:
  void open() const;
  msconv::Json ask(const msconv::Json& request) const;

  std::optional<int32_t> number_;
  RunnerOptions options_;
  mutable Child child_;
  mutable std::optional<Card> card_;
  mutable bool is_open_ = false;  // In the child that is running now.
};

}  // namespace msverify::ascend
