#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "libconvert/load.h"
#include "libref/numerics.h"

namespace msverify {

// Anything that turns a graph and its inputs into results.
class Runner {
 public:
  virtual ~Runner() = default;

  // As --runner spells it, with the chip that this target implies filled in.
  virtual std::string name(const msconv::Target& target) const = 0;

  // The chip that the runner is or imitates, or null.
  virtual const msconv::Profile* chip(const msconv::Target& /*target*/) const { return nullptr; }

  virtual bool is_emulation() const { return false; }

  // A tensor for each of msconv::results_of(). `numerics` is what the reference will allow for. Throws Error if the
  // runner refuses the graph or breaks.
  virtual std::vector<msconv::Tensor> run(const msconv::LoadedGraph& loaded, std::span<const msconv::Tensor> inputs,
                                          const msref::Numerics& numerics) const = 0;
};

// Takes NAME or NAME:ARGUMENT, as in "emulate:ascend910b". Throws Error.
std::unique_ptr<Runner> make_runner(const std::string& spelling);

}  // namespace msverify
