#include "libverify/runners/survey.h"

#include <fmt/core.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>

#include "libref/kernels/blas.h"
#include "libverify/inputs/generate.h"
#include "libverify/judge/judge.h"
#include "libverify/report/batch.h"
#include "libverify/runners/ascend/runner.h"

namespace msverify {
namespace {

using msconv::Error;
using msconv::Json;

struct SelfTest {
  std::string_view name;
  std::string_view description;
};

// Between them they need copies, both compute units, a host constant, attributes, variadic inputs and a chain.
constexpr std::array<SelfTest, 6> kSelfTests{{
    {"Add float32", R"({"name": "Add", "input_desc": [{"shape": [8, 33], "data_type": "float32"},
                                                      {"shape": [33], "data_type": "float32"}]})"},
    {"Cast float16", R"({"name": "Cast", "attr": {"dst_type": "float16"},
                         "input_desc": [{"shape": [70], "data_type": "float32"}]})"},
    {"ReduceSum float32", R"({"name": "ReduceSum", "attr": {"axis": [1], "keep_dims": false},
                              "input_desc": [{"shape": [8, 33], "data_type": "float32"}]})"},
    {"Concat int32", R"({"name": "Concat", "attr": {"axis": 1},
                         "input_desc": [{"shape": [2, 3], "data_type": "int32"},
                                        {"shape": [2, 5], "data_type": "int32"}]})"},
    {"MatMul float16", R"({"name": "MatMul", "attr": {"transpose_a": false, "transpose_b": true},
                           "input_desc": [{"shape": [16, 32], "data_type": "float16"},
                                          {"shape": [48, 32], "data_type": "float16"}]})"},
    {"Softmax float32", R"({"name": "Softmax", "attr": {"axis": [-1]},
                            "input_desc": [{"shape": [4, 20], "data_type": "float32"}]})"},
}};

Json run_self_test(const SelfTest& test, const Runner& runner) {
  Json entry = Json::Object{{"name", test.name}};
  try {
    msconv::LoadedGraph loaded = msconv::parse_graph(test.description, "self-test", {});
    msconv::make_runnable(loaded);
    const msconv::Profile* chip = runner.chip(loaded.target);
    const auto numerics =
        msref::Numerics::of(chip != nullptr ? *chip : *loaded.target.chip, msref::Accuracy::load("default"));
    const std::vector<msconv::Tensor> inputs = complete_inputs(loaded.graph, {}, {}, numerics).tensors;
    const std::vector<msconv::Tensor> results = runner.run({loaded, inputs, numerics});
    const std::vector<std::optional<msconv::Tensor>> actual(results.begin(), results.end());
    entry.set("verdict", verdict_name(judge(loaded.graph, inputs, actual, numerics).verdict));
  } catch (const Error& error) {
    entry.set("verdict", verdict_name(Verdict::Error));
    entry.set("error", error.what());
  }
  return entry;
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

void survey_ascend(const SurveyOptions& options, Survey& survey) {
  const ascend::AscendRunner runner(options.device, options.runner);
  Json cann = Json::Object{
      {"found", false}, {"searched", Json::Array()}, {"libraries", Json::Array()}, {"problems", Json::Array()}};
  Json device;
  Json::Array tests;
  try {
    const Json found = runner.find_libraries();
    for (const auto& [key, value] : found.as_object()) cann.set(key, value);
    cann.set("found", !found.at("libraries").as_array().empty());
    if (cann.at("found").as_bool()) {
      const ascend::Card& card = runner.card();
      cann.set("version", text_or_null(card.version));
      cann.set("device_count", card.device_count ? Json(*card.device_count) : Json());
      device = Json::Object{{"runner", runner.name({})},
                            {"soc", text_or_null(card.soc)},
                            {"profile", card.profile != nullptr ? Json(card.profile->name) : Json()},
                            {"precision_mode", runner.precision_mode()}};
      for (const SelfTest& test : kSelfTests) tests.push_back(run_self_test(test, runner));
    }
  } catch (const Error& error) {
    cann.set("error", error.what());
  }
  survey.lacks_what_was_named |= !options.device.empty() && device.is_null();
  survey.self_test_failed = std::any_of(
      tests.begin(), tests.end(), [](const Json& test) { return test.at("verdict") != verdict_name(Verdict::Pass); });
  survey.report.set("cann", std::move(cann));
  survey.report.set("device", std::move(device));
  survey.report.set("self_test", std::move(tests));
}

Json survey_runner(const std::string& spelling, const RunnerOptions& options) {
  Json entry = Json::Object{{"runner", spelling}, {"found", false}};
  try {
    const RunnerInfo info = make_runner(spelling, options)->info();
    entry.set("found", true);
    entry.set("software", info.software);
    entry.set("device", info.device);
    entry.set("details", Json::Object(info.details.begin(), info.details.end()));
  } catch (const Error& error) {
    entry.set("error", error.what());
  }
  return entry;
}

// Every runner that takes an interpreter. One that was named should have at least one of them.
void survey_pythons(const SurveyOptions& options, Survey& survey) {
  Json::Array entries;
  for (const std::string& python : options.pythons.empty() ? std::vector<std::string>{""} : options.pythons) {
    bool has_any = false;
    for (const RunnerKind& kind : runner_kinds()) {
      if (!kind.usage.ends_with("[:PYTHON]")) continue;
      entries.push_back(survey_runner(kind.name() + (python.empty() ? "" : ":" + python), options.runner));
      has_any |= entries.back().at("found").as_bool();
    }
    survey.lacks_what_was_named |= !python.empty() && !has_any;
  }
  survey.report.set("frameworks", std::move(entries));
}

// The best target has the lowest bit.
std::string vector_target() {
  const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  return hwy::TargetName(usable & -usable);
}

Json survey_blas() {
  try {
    return Json::Object{{"found", true}, {"software", msref::describe_blas()}};
  } catch (const Error& error) {
    return Json::Object{{"found", false}, {"error", error.what()}};
  }
}

class Rows {
 public:
  // A text of several lines keeps to its column.
  void add(std::string_view label, std::string_view text) {
    for (size_t begin = 0; begin <= text.size(); label = "") {
      const size_t end = std::min(text.find('\n', begin), text.size());
      lines.push_back(fmt::format("{:<12} {}", label, text.substr(begin, end - begin)));
      begin = end + 1;
    }
  }

  std::vector<std::string> lines;
};

std::string text_at(const Json& object, std::string_view key, std::string_view otherwise = "") {
  const Json* value = object.find(key);
  return value != nullptr && value->is_string() ? value->as_string() : std::string(otherwise);
}

void add_ascend_rows(const Json& report, Rows& rows) {
  const Json& cann = report.at("cann");
  const std::string version = text_at(cann, "version");
  rows.add("CANN", !cann.at("found").as_bool() ? "not found" : version.empty() ? "found" : "AscendCL " + version);
  for (const Json& place : cann.at("searched").as_array()) {
    rows.add("  searched", text_at(place, "place") + ": " + text_at(place, "outcome"));
  }
  for (const Json& library : cann.at("libraries").as_array()) rows.add("  loaded", library.as_string());
  for (const Json& problem : cann.at("problems").as_array()) rows.add("  problem", problem.as_string());
  if (cann.find("error") != nullptr) rows.add("device", "none usable: " + text_at(cann, "error"));

  const Json& device = report.at("device");
  if (device.is_null()) return;
  if (const Json& count = cann.at("device_count"); !count.is_null()) rows.add("devices", msconv::to_text(count));
  rows.add(
      text_at(device, "runner"),
      fmt::format("{}, profile {}, precision mode {}", text_at(device, "soc", "an unnamed SoC"),
                  text_at(device, "profile", "none (choose one with --target)"), text_at(device, "precision_mode")));
  for (const Json& test : report.at("self_test").as_array()) {
    const std::string error = text_at(test, "error");
    rows.add("  self-test", fmt::format("{}: {}{}{}", text_at(test, "name"), text_at(test, "verdict"),
                                        error.empty() ? "" : "\n", error));
  }
}

}  // namespace

Survey survey_machine(const SurveyOptions& options) {
  Survey survey;
  survey_ascend(options, survey);
  survey_pythons(options, survey);
  survey.report.set("vector_target", vector_target());
  survey.report.set("blas", survey_blas());
  return survey;
}

std::vector<std::string> survey_text(const Json& report) {
  Rows rows;
  add_ascend_rows(report, rows);
  for (const Json& entry : report.at("frameworks").as_array()) {
    const std::string runner = text_at(entry, "runner");
    const std::string name = runner.substr(0, runner.find(':'));
    if (!entry.at("found").as_bool()) {
      rows.add(name, "not found: " + text_at(entry, "error"));
      continue;
    }
    const std::string device = text_at(entry, "device");
    rows.add(name, text_at(entry, "software") + (device.empty() ? "" : " on " + device));
    for (const auto& [key, value] : entry.at("details").as_object()) rows.add("", key + ": " + value.as_string());
  }
  rows.add("vectors", text_at(report, "vector_target"));
  rows.add("BLAS", text_at(report.at("blas"), "software", "not found: " + text_at(report.at("blas"), "error")));
  return std::move(rows.lines);
}

}  // namespace msverify
