#include "libverify/runners/runner.h"

#include <fmt/core.h>

#include <array>
#include <string_view>

#include "libref/run.h"

namespace msverify {
namespace {

using msconv::Error;
using msconv::LoadedGraph;
using msconv::Profile;
using msconv::Target;
using msconv::Tensor;

constexpr std::string_view kUsableRunners = "reference and emulate[:CHIP]";

class ReferenceRunner : public Runner {
 public:
  explicit ReferenceRunner(const std::string& argument) {
    if (!argument.empty()) throw Error(fmt::format("'reference' takes no argument, but has '{}'", argument));
  }

  std::string name(const Target& /*target*/) const override { return "reference"; }

  std::vector<Tensor> run(const LoadedGraph& loaded, std::span<const Tensor> inputs,
                          const msref::Numerics& numerics) const override {
    return msref::run_reference(loaded.graph, inputs, numerics);
  }
};

// The chip decides the arithmetic alone. The graph stays as the file and --target made it.
class Emulator : public Runner {
 public:
  explicit Emulator(const std::string& chip_name)
      : chip_(chip_name.empty() ? nullptr : &msconv::find_chip(chip_name)) {}

  std::string name(const Target& target) const override { return "emulate:" + chip(target)->name; }

  const Profile* chip(const Target& target) const override {
    if (chip_ != nullptr) return chip_;
    return target.chip->name.empty() ? &msconv::find_chip("ascend910b") : target.chip;
  }

  bool is_emulation() const override { return true; }

  std::vector<Tensor> run(const LoadedGraph& loaded, std::span<const Tensor> inputs,
                          const msref::Numerics& numerics) const override {
    const Profile& emulated = *chip(loaded.target);
    for (const msconv::Value& value : loaded.graph.values) {
      if (value.type.dtype == msconv::DType::BFloat16 && !emulated.traits.flag("has_bfloat16", true)) {
        throw Error(fmt::format("{}: '{}' is bfloat16, which the emulated {} does not have", loaded.graph.path,
                                value.name, emulated.name));
      }
    }
    return msref::run_emulation(loaded.graph, inputs, msref::Numerics::of(emulated, numerics.accuracy));
  }

 private:
  const Profile* chip_;
};

template <typename T>
std::unique_ptr<Runner> make(const std::string& argument) {
  return std::make_unique<T>(argument);
}

struct RunnerKind {
  std::string_view name;
  std::unique_ptr<Runner> (*make)(const std::string& argument);  // Null for a name that is only reserved.
};

constexpr std::array<RunnerKind, 7> kRunnerKinds{{
    {"reference", make<ReferenceRunner>},
    {"emulate", make<Emulator>},
    {"ascend", nullptr},
    {"mindspore", nullptr},
    {"akg", nullptr},
    {"onnxruntime", nullptr},
    {"exec", nullptr},
}};

}  // namespace

std::unique_ptr<Runner> make_runner(const std::string& spelling) {
  const size_t colon = spelling.find(':');
  const std::string name = spelling.substr(0, colon);
  if (spelling.ends_with(':')) throw Error(fmt::format("nothing follows the colon in '{}'", spelling));
  for (const RunnerKind& kind : kRunnerKinds) {
    if (kind.name != name) continue;
    if (kind.make != nullptr) return kind.make(colon == std::string::npos ? "" : spelling.substr(colon + 1));
    throw Error(fmt::format("this version has no '{}' runner, only {}; --outputs judges results made elsewhere", name,
                            kUsableRunners));
  }
  throw Error(fmt::format("'{}' is not a runner; the runners are {}", name, kUsableRunners));
}

}  // namespace msverify
