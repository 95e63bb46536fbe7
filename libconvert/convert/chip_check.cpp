#include "libconvert/convert/chip_check.h"

#include <fmt/core.h>

#include <set>

#include "libconvert/check/types.h"
#include "libconvert/convert/translate.h"
#include "libconvert/ge/signature.h"
#include "libconvert/ops/dynamic.h"

namespace msconv {
namespace {

// GE has dynamic sizes, so what our own conversion cannot say of them is no fault of the model.
void fix_sizes(LoadedGraph& loaded) {
  Findings findings;
  check_types(loaded.graph, loaded.target, {}, findings);
  if (choose_sizes(loaded.graph, findings.open_claims, findings.diagnostics)) check(loaded);
}

// The model is translated with no limits, so that a rule that breaks one is reported and not worked around.
Diagnostics faults_in_ge(LoadedGraph unlimited, const Target& target) {
  fix_sizes(unlimited);
  unlimited.target.ge_ops = nullptr;
  Diagnostics faults;
  const Graph translated = translate(unlimited, dialect_of(Format::Ge), unlimited.target, faults);
  std::erase_if(faults, [&](const Diagnostic& fault) { return fault.node.empty(); });
  for (const Node& step : translated.nodes) {
    if (step.origin.empty() || !step.op.starts_with(ge::kOpPrefix)) continue;
    Findings findings;
    Call call(translated, step, target, findings);
    infer(call);
    for (Diagnostic& found : findings.diagnostics) {
      if (found.severity == Severity::Note) continue;
      found.node = step.origin;
      found.message = fmt::format("{}, as GE's {}: {}", step.origin_op, spelled_op(translated, step), found.message);
      faults.push_back(std::move(found));
    }
  }
  return faults;
}

}  // namespace

void check_for_chip(LoadedGraph& loaded, const std::function<void(LoadedGraph&)>& check_once) {
  if (!loaded.graph.is_model() || loaded.target.chip->name.empty()) return check_once(loaded);

  // A first pass with no chip gives every tensor its type.
  LoadedGraph unlimited = loaded;
  unlimited.target.chip = &find_chip("");
  unlimited.target.process.clear();
  check_once(unlimited);
  loaded.graph = unlimited.graph;
  check_once(loaded);
  if (loaded.target.process != "aicore" || loaded.graph.format == Format::Ge) return;

  std::set<std::string> refused;
  for (const Diagnostic& found : loaded.diagnostics) {
    if (found.severity == Severity::Error) refused.insert(found.node);
  }
  std::set<std::pair<std::string, std::string>> reported;
  for (Diagnostic& fault : faults_in_ge(std::move(unlimited), loaded.target)) {
    if (refused.contains(fault.node) || !reported.emplace(fault.node, fault.message).second) continue;
    loaded.diagnostics.push_back(std::move(fault));
  }
}

}  // namespace msconv
