#include "libverify/calibrate/limits.h"

#include <array>

#include "libconvert/support/embedded.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Json;

constexpr std::string_view kFolder = "accuracy/";
constexpr std::string_view kDefaultFile = "accuracy/default.json";
constexpr std::array kFloatTypes{DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

std::vector<std::string> function_names() {
  std::vector<std::string> names{"Add", "Cast", "Mul", "Sub"};
  for (const auto& [path, text] : msconv::embedded_files()) {
    if (path != kDefaultFile) continue;
    const Json profile = msconv::parse_json(text);
    for (const auto& function : profile.at("functions").as_object()) names.push_back(function.first);
  }
  return names;
}

}  // namespace

Limits limits_of(const msref::Accuracy& accuracy) {
  static const std::vector<std::string> functions = function_names();
  Limits limits;
  for (const std::string& function : functions) {
    for (const DType type : kFloatTypes) limits[{function, type}] = accuracy.tolerance(function, type);
  }
  return limits;
}

Json functions_json(const Limits& limits) {
  Json::Object functions;
  for (const auto& [key, limit] : limits) {
    if (functions.empty() || functions.back().first != key.first) functions.emplace_back(key.first, Json());
    const Json with_floor = Json::Object{{"ulps", limit.ulps}, {"floor", limit.floor}};
    functions.back().second.set(name_of(key.second), limit.floor == 0 ? Json(limit.ulps) : with_floor);
  }
  return functions;
}

std::string profile_text(const msref::Accuracy& accuracy) {
  Json accumulators;
  for (const DType type : kFloatTypes) accumulators.set(name_of(type), name_of(accuracy.accumulator(type)));
  return to_text(Json(Json::Object{{"flushes_subnormals", accuracy.flushes_subnormals()},
                                   {"accumulators", accumulators},
                                   {"functions", functions_json(limits_of(accuracy))}}));
}

std::vector<std::string> measured_profiles() {
  std::vector<std::string> names;
  for (const auto& [path, text] : msconv::embedded_files()) {
    if (!path.starts_with(kFolder) || path == kDefaultFile) continue;
    names.emplace_back(path.substr(kFolder.size(), path.rfind('.') - kFolder.size()));
  }
  return names;
}

}  // namespace msverify
