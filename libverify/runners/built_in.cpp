// The runners that compute in this process.
#include <fmt/core.h>

#include "libref/run.h"
#include "libverify/runners/runner.h"

namespace msverify {
namespace {

using msconv::Error;
using msconv::Profile;
using msconv::Target;
using msconv::Tensor;

class ReferenceRunner : public Runner {
 public:
  ReferenceRunner(const std::string& argument, const RunnerOptions& /*options*/) {
    if (!argument.empty()) throw Error(fmt::format("'reference' takes no argument, but has '{}'", argument));
  }

  std::string name(const Target& /*target*/) const override { return "reference"; }
  bool is_built_in() const override { return true; }

  std::vector<Tensor> run(const Job& job) const override {
    return msref::run_reference(job.loaded.graph, job.inputs, job.numerics);
  }
};

// The chip decides the arithmetic alone. The graph stays as the file and --target made it.
class Emulator : public Runner {
 public:
  Emulator(const std::string& chip_name, const RunnerOptions& /*options*/)
      : chip_(chip_name.empty() ? nullptr : &msconv::find_chip(chip_name)) {}

  std::string name(const Target& target) const override { return "emulate:" + chip(target)->name; }

  const Profile* chip(const Target& target) const override {
    if (chip_ != nullptr) return chip_;
    return target.chip->name.empty() ? &msconv::find_chip("ascend910b") : target.chip;
  }

  bool is_emulation() const override { return true; }
  bool is_built_in() const override { return true; }

  std::vector<Tensor> run(const Job& job) const override {
    const Profile& emulated = *chip(job.loaded.target);
    for (const msconv::Value& value : job.loaded.graph.values) {
      if (value.type.dtype == msconv::DType::BFloat16 && !emulated.traits.flag("has_bfloat16", true)) {
        throw Error(fmt::format("{}: '{}' is bfloat16, which the emulated {} does not have", job.loaded.graph.path,
                                value.name, emulated.name));
      }
    }
    return msref::run_emulation(job.loaded.graph, job.inputs, msref::Numerics::of(emulated, job.numerics.accuracy));
  }

 private:
  const Profile* chip_;
};

const RegisteredRunner<ReferenceRunner> kReference("reference");
const RegisteredRunner<Emulator> kEmulator("emulate[:CHIP]");

}  // namespace
}  // namespace msverify
