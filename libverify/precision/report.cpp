#include "libverify/precision/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>

#include "libconvert/support/text.h"

namespace msverify::precision {
namespace {

using msconv::counted;
using msconv::Json;

constexpr size_t kNodesShown = 10;
constexpr size_t kRanked = 5;

const char* kind_name(Kind kind) {
  constexpr std::array<const char*, 4> kNames{"overflow", "underflow", "accuracy", "not_compared"};
  return kNames.at(static_cast<size_t>(kind));
}

const char* place_name(Place place) {
  constexpr std::array<const char*, 4> kNames{"weight", "operand", "step", "result"};
  return kNames.at(static_cast<size_t>(place));
}

// ATC trims each line, and takes one with "OpType::" for all operators of a type.
bool is_read_back(const std::string& name) {
  return !name.empty() && msconv::printable(name) == name && name.front() != ' ' && name.back() != ' ' &&
         name.find("OpType::") == std::string::npos;
}

// The narrowed nodes, worst first.
std::vector<const NodeForecast*> ranked(const Forecast& forecast) {
  std::vector<const NodeForecast*> nodes;
  for (const NodeForecast& node : forecast.nodes) {
    if (node.is_narrowed) nodes.push_back(&node);
  }
  std::sort(nodes.begin(), nodes.end(), [](const NodeForecast* a, const NodeForecast* b) {
    return a->error != b->error ? a->error > b->error : a < b;
  });
  return nodes;
}

std::vector<const NodeForecast*> only_noted(const Forecast& forecast) {
  std::vector<const NodeForecast*> nodes;
  for (const NodeForecast& node : forecast.nodes) {
    if (!node.hazards.empty() && !node.is_flagged()) nodes.push_back(&node);
  }
  return nodes;
}

std::vector<std::string> generated_names(const Forecast& forecast) {
  std::vector<std::string> names;
  for (const InputRecord& input : forecast.setting.inputs) {
    if (input.is_generated()) names.push_back(input.name);
  }
  return names;
}

std::string percent(double error) { return std::isinf(error) ? "not finite" : fmt::format("{:.3g}%", 100 * error); }

void add_row(Lines& lines, std::string_view label, std::string_view text) {
  lines.push_back({fmt::format("  {:<10}{}", label, text)});
}

void add_nodes(Lines& lines, std::string_view label, const std::vector<const NodeForecast*>& nodes, bool verbose) {
  const size_t shown = verbose ? nodes.size() : std::min(nodes.size(), kNodesShown);
  for (size_t i = 0; i < shown; ++i) {
    const NodeForecast& node = *nodes[i];
    add_row(lines, i == 0 ? label : "",
            fmt::format("{} ({}), error {}", node.node.name, node.node.op, percent(node.error)));
    for (const Hazard& hazard : node.hazards) {
      const bool is_harmless = hazard.kind == Kind::Overflow && !node.is_flagged();
      add_row(lines, "",
              fmt::format("  {}{}: {}", kind_name(hazard.kind), is_harmless ? ", harmless here" : "", hazard.message));
    }
  }
  if (shown < nodes.size()) add_row(lines, "", fmt::format("and {} more; -v lists all", nodes.size() - shown));
}

void add_outputs(Lines& lines, const Forecast& forecast, bool verbose) {
  const bool has_flags = !forecast.flagged().empty();
  const size_t shown = verbose ? forecast.outputs.size() : std::min(forecast.outputs.size(), kRanked);
  for (size_t i = 0; i < shown; ++i) {
    const OutputForecast& output = forecast.outputs[i];
    std::string text = fmt::format("{}: error {} with all nodes narrowed", output.name, percent(output.all_narrowed));
    if (has_flags) text += fmt::format(", {} with the flagged ones in float32", percent(output.flagged_kept));
    add_row(lines, i == 0 ? "outputs" : "", text);
  }
  const auto is_far = [&](const OutputForecast& output) { return output.flagged_kept > forecast.tolerance; };
  if (std::any_of(forecast.outputs.begin(), forecast.outputs.end(), is_far)) {
    add_row(lines, "", "an output stays above the tolerance as errors add up; a lower --tolerance keeps more nodes");
  }
}

// JSON has no infinity.
Json finite(double value) { return std::min(value, std::numeric_limits<double>::max()); }

Json node_summary(const NodeForecast& node) {
  return Json::Object{{"name", node.node.name}, {"op", node.node.op}, {"error", finite(node.error)}};
}

Json::Array nodes_with_findings(const std::vector<const NodeForecast*>& nodes) {
  Json::Array array;
  for (const NodeForecast* node : nodes) {
    Json::Array kinds;
    Json::Array findings;
    for (const Hazard& hazard : node->hazards) {
      const Json kind = kind_name(hazard.kind);
      if (std::find(kinds.begin(), kinds.end(), kind) == kinds.end()) kinds.push_back(kind);
      findings.emplace_back(Json::Object{{"kind", kind},
                                         {"place", place_name(hazard.place)},
                                         {"value", hazard.value ? Json(*hazard.value) : Json()},
                                         {"message", hazard.message}});
    }
    Json& json = array.emplace_back(node_summary(*node));
    json.set("kinds", std::move(kinds));
    json.set("findings", std::move(findings));
  }
  return array;
}

Json::Array strings(const std::vector<std::string>& texts) { return {texts.begin(), texts.end()}; }

}  // namespace

KeepList keep_list(const Forecast& forecast) {
  KeepList list;
  std::set<std::string_view> seen;
  for (const NodeForecast* flagged : forecast.flagged()) {
    const std::string& name = flagged->node.name;
    if (!seen.insert(name).second) continue;
    if (is_read_back(name)) {
      list.text += name + '\n';
      ++list.names;
    } else {
      list.left_out.push_back(name);
    }
  }
  return list;
}

Lines forecast_text(const Forecast& forecast, const std::string& list_path, bool verbose) {
  const CaseSetting& setting = forecast.setting;
  const std::vector<const NodeForecast*> flagged = forecast.flagged();
  const std::vector<const NodeForecast*> worst = ranked(forecast);
  Lines lines;
  lines.push_back({fmt::format("{} in {}{}: {} of {} flagged (a forecast, not a device)", setting.path,
                               name_of(forecast.narrow), setting.chip.empty() ? "" : " on " + setting.chip,
                               flagged.size(), counted(worst.size(), "narrowed node")),
                   flagged.empty() ? Verdict::Pass : Verdict::Fail});
  lines.emplace_back();
  add_nodes(lines, "flagged", flagged, verbose);
  add_nodes(lines, "notes", only_noted(forecast), verbose);
  for (size_t i = 0; i < worst.size() && (verbose || i < kRanked); ++i) {
    add_row(lines, i == 0 ? "worst" : "",
            fmt::format("{:<11}{} ({})", percent(worst[i]->error), worst[i]->node.name, worst[i]->node.op));
  }
  add_outputs(lines, forecast, verbose);
  add_row(lines, "rules",
          fmt::format("a node may err by {}; an overflow {}", percent(forecast.tolerance),
                      forecast.saturates ? "saturates" : "gives infinity"));
  if (const std::vector<std::string> generated = generated_names(forecast); !generated.empty()) {
    add_row(lines, "inputs",
            fmt::format("generated with seed {}: {}; ranges depend on the data, so give real --inputs", setting.seed,
                        msconv::listed(generated, kRanked)));
  }
  if (list_path.empty()) return lines;
  const size_t names = keep_list(forecast).names;
  add_row(lines, "keep",
          names == 0 ? fmt::format("{} is empty{}", list_path, flagged.empty() ? ": no operator needs keeping" : "")
                     : fmt::format("{} lists {}, for atc --keep_dtype", list_path, counted(names, "operator")));
  return lines;
}

Json forecast_report(const Forecast& forecast, const std::string& list_path) {
  const CaseSetting& setting = forecast.setting;
  const std::vector<const NodeForecast*> flagged = forecast.flagged();
  Json::Array ranking;
  for (const NodeForecast* node : ranked(forecast)) ranking.push_back(node_summary(*node));
  Json::Array outputs;
  for (const OutputForecast& output : forecast.outputs) {
    outputs.emplace_back(Json::Object{{"name", output.name},
                                      {"error_all_narrowed", finite(output.all_narrowed)},
                                      {"error_flagged_kept", finite(output.flagged_kept)}});
  }
  return Json::Object{{"path", setting.path},
                      {"verdict", verdict_name(flagged.empty() ? Verdict::Pass : Verdict::Fail)},
                      {"dtype", name_of(forecast.narrow)},
                      {"chip", setting.chip.empty() ? Json() : Json(setting.chip)},
                      {"saturates", forecast.saturates},
                      {"tolerance", forecast.tolerance},
                      {"seed", setting.seed},
                      {"generated_inputs", strings(generated_names(forecast))},
                      {"nodes", static_cast<int64_t>(forecast.nodes.size())},
                      {"failing_nodes", nodes_with_findings(flagged)},
                      {"noted_nodes", nodes_with_findings(only_noted(forecast))},
                      {"ranking", std::move(ranking)},
                      {"end_to_end", std::move(outputs)},
                      {"keep_dtype_file", list_path.empty() ? Json() : Json(list_path)},
                      {"unlistable_names", strings(keep_list(forecast).left_out)}};
}

}  // namespace msverify::precision
