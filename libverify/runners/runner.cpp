#include "libverify/runners/runner.h"

#include <fmt/core.h>

#include <algorithm>

#include "libconvert/support/text.h"
#include "libverify/nodes/shown_run.h"

namespace msverify {
namespace {

using msconv::Error;

std::vector<RunnerKind>& registered_kinds() {
  static std::vector<RunnerKind> kinds;
  return kinds;
}

}  // namespace

msconv::LoadedGraph Job::whole() const {
  if (as_read == nullptr) return loaded;
  msconv::LoadedGraph graph = *as_read;
  msconv::check(graph, std::vector<std::optional<msconv::Tensor>>(inputs.begin(), inputs.end()));
  return graph;
}

std::unique_ptr<ShownRun> Runner::run_showing(const Job& job, const msconv::Graph& /*whole*/) const {
  throw Error(name(job.loaded.target) + " does not show inner values");
}

void register_runner(RunnerKind kind) {
  std::vector<RunnerKind>& kinds = registered_kinds();
  const auto is_later = [&](const RunnerKind& other) { return other.usage > kind.usage; };
  const auto place = std::find_if(kinds.begin(), kinds.end(), is_later);
  kinds.insert(place, std::move(kind));
}

const std::vector<RunnerKind>& runner_kinds() { return registered_kinds(); }

std::string runner_usages() {
  std::vector<std::string> usages;
  for (const RunnerKind& kind : runner_kinds()) usages.push_back(kind.usage);
  return msconv::listed(usages);
}

std::unique_ptr<Runner> make_runner(const std::string& spelling, const RunnerOptions& options) {
  const size_t colon = spelling.find(':');
  const std::string name = spelling.substr(0, colon);
  if (colon == spelling.size() - 1) throw Error(fmt::format("nothing follows the colon in '{}'", spelling));
  for (const RunnerKind& kind : runner_kinds()) {
    if (kind.name() == name) return kind.make(colon == std::string::npos ? "" : spelling.substr(colon + 1), options);
  }
  throw Error(fmt::format("'{}' is not a runner; the runners are {}", name, runner_usages()));
}

}  // namespace msverify
