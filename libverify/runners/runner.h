// A runner is a class in a file of its own, which registers itself:
//
//   class Card : public Runner {
//    public:
//     Card(const std::string& argument, const RunnerOptions& options);
//     ...
//   };
//   const RegisteredRunner<Card> kCard("card[:NUMBER]");
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "libconvert/load.h"
#include "libref/numerics.h"

namespace msverify {

class ShownRun;  // See nodes/shown_run.h.

struct RunnerOptions {
  double timeout_seconds = 300;  // For one case; 0 is no limit.

  // For `ascend` alone. Either may be empty.
  std::string precision_mode;
  std::string compiled_model;  // An .om file, which runs in place of the graph's operators.
};

// One graph on one set of inputs.
struct Job {
  const msconv::LoadedGraph& loaded;  // After msconv::make_runnable(): static primitives alone.
  std::span<const msconv::Tensor> inputs;
  const msref::Numerics& numerics;               // What the reference will allow for.
  const msconv::LoadedGraph* as_read = nullptr;  // Before it; null where `loaded` is all there is.
  std::string runner_model;                      // A file that the runner is to run in the graph's place, or empty.

  // The graph as the file has it, composites whole, checked, and with the sizes of these inputs. Its values have the
  // same ids in `loaded`.
  msconv::LoadedGraph whole() const;
};

// What a runner found on this machine. Any field may be empty.
struct RunnerInfo {
  std::string software;  // "MindSpore 2.0.0"
  std::string device;    // "CPU"
  std::string release;   // The MindSpore release whose rules apply where neither a flag nor the file names one.
  std::vector<std::pair<std::string, std::string>> details;  // For `doctor`, as in {"Python", "3.9.18"}.
};

// Anything that turns a graph and its inputs into results. Making one only checks its argument: what it needs is
// looked for at first use. One that keeps a child process holds it in a mutable member.
class Runner {
 public:
  virtual ~Runner() = default;

  // As --runner spells it, with the chip that this target implies filled in. Never throws.
  virtual std::string name(const msconv::Target& target) const = 0;

  // May begin a slow start, so that it overlaps with the caller's work. Never throws.
  virtual void warm_up() const {}

  // Throws Error if what the runner needs is missing.
  virtual RunnerInfo info() const { return {}; }

  // The chip that the runner is or imitates, or null. May throw as info() does.
  virtual const msconv::Profile* chip(const msconv::Target& /*target*/) const { return nullptr; }

  virtual bool is_emulation() const { return false; }

  // It is our own arithmetic, which computes a node alone just as it does within a graph.
  virtual bool is_built_in() const { return false; }

  virtual bool takes_runner_model() const { return false; }

  // It runs a model whole, and can expose its inner values. `whole` is job.whole().graph, and outlives the run.
  virtual bool shows_inner_values() const { return false; }
  virtual std::unique_ptr<ShownRun> run_showing(const Job& job, const msconv::Graph& whole) const;

  // A tensor for each of msconv::results_of(job.loaded.graph). Throws Error if the runner refuses the graph or breaks.
  virtual std::vector<msconv::Tensor> run(const Job& job) const = 0;

  // The job that has just run, again in a process that has run nothing else. Empty if every run has such a process.
  virtual std::optional<std::vector<msconv::Tensor>> run_afresh(const Job& /*job*/) const { return std::nullopt; }
};

struct RunnerKind {
  std::string usage;  // "emulate[:CHIP]"
  std::unique_ptr<Runner> (*make)(const std::string& argument, const RunnerOptions& options);

  std::string name() const { return usage.substr(0, usage.find_first_of("[:")); }
};

void register_runner(RunnerKind kind);
const std::vector<RunnerKind>& runner_kinds();  // By name.
std::string runner_usages();                    // All of them, for help and messages.

template <typename T>
struct RegisteredRunner {
  explicit RegisteredRunner(const char* usage) {
    register_runner({usage, [](const std::string& argument, const RunnerOptions& options) -> std::unique_ptr<Runner> {
                       return std::make_unique<T>(argument, options);
                     }});
  }
};

// Takes NAME or NAME:ARGUMENT, as in "emulate:ascend910b". Throws Error.
std::unique_ptr<Runner> make_runner(const std::string& spelling, const RunnerOptions& options = {});

}  // namespace msverify
