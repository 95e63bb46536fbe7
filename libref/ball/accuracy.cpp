#include "libref/ball/accuracy.h"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "libconvert/support/embedded.h"
#include "libconvert/support/files.h"
#include "libconvert/support/json.h"

namespace msref {
namespace {

using msconv::DType;
using msconv::Json;
using msconv::JsonError;

constexpr std::string_view kFolder = "accuracy/";
constexpr std::string_view kExtension = ".json";

std::map<std::string, std::string_view> built_in_profiles() {
  std::map<std::string, std::string_view> profiles;
  for (const auto& [path, text] : msconv::embedded_files()) {
    if (!path.starts_with(kFolder)) continue;
    profiles.emplace(path.substr(kFolder.size(), path.size() - kFolder.size() - kExtension.size()), text);
  }
  return profiles;
}

DType float_type(const std::string& name, const Json& place) {
  const auto type = msconv::parse_dtype(name);
  if (!type || !is_float(*type)) {
    throw JsonError(place.where, fmt::format("'{}' is none of float16, bfloat16, float32 and float64", name));
  }
  return *type;
}

double at_least(const Json& value, double least, std::string_view what) {
  const double number = value.as_double();
  if (number < least || !std::isfinite(number)) {
    throw JsonError(value.where, fmt::format("{} is {}, and must be at least {}", what, number, least));
  }
  return number;
}

// An object changes only the parts of `tolerance` that it names.
Tolerance read_tolerance(const Json& entry, Tolerance tolerance) {
  if (!entry.is_object()) return {at_least(entry, 0.5, "ulps"), 0};
  for (const auto& [key, value] : entry.as_object()) {
    if (key == "ulps") {
      tolerance.ulps = at_least(value, 0.5, key);
    } else if (key == "floor") {
      tolerance.floor = at_least(value, 0, key);
    } else {
      throw JsonError(value.where, fmt::format("unknown key '{}'; a limit has ulps and floor", key));
    }
  }
  return tolerance;
}

}  // namespace

Accuracy Accuracy::load(const std::string& name_or_path) {
  static const auto built_in = built_in_profiles();
  static const Accuracy defaults = [] {
    Accuracy accuracy;
    accuracy.apply(built_in.at("default"), "default");
    return accuracy;
  }();
  if (name_or_path.empty() || name_or_path == defaults.name_) return defaults;

  Accuracy accuracy = defaults;
  if (name_or_path.starts_with('{')) {
    accuracy.apply(name_or_path, "inline");
    return accuracy;
  }
  const auto known = built_in.find(name_or_path);
  accuracy.apply(known != built_in.end() ? std::string(known->second) : msconv::read_file(name_or_path), name_or_path);
  return accuracy;
}

void Accuracy::apply(std::string_view text, const std::string& source) {
  Tolerances tolerances = *tolerances_;
  // The default profile lists every approximate function, so that a misspelt one in another profile is caught.
  std::set<std::string> functions{"Add", "Cast", "Mul", "Sub"};
  for (const auto& entry : tolerances) functions.insert(entry.first.first);
  const bool is_default = tolerances.empty();

  const auto read_function = [&](const std::string& name, const Json& by_type) {
    if (!is_default && !functions.contains(name)) {
      std::string known;
      for (const std::string& function : functions) known += (known.empty() ? "" : ", ") + function;
      throw JsonError(by_type.where, fmt::format("unknown function '{}'; known are {}", name, known));
    }
    for (const auto& [type, entry] : by_type.as_object()) {
      Tolerance& limit = tolerances[{name, float_type(type, entry)}];
      limit = read_tolerance(entry, limit);
    }
  };
  const auto read_accumulator = [&](const std::string& name, const Json& wider) {
    const DType type = float_type(name, wider);
    const DType accumulator = float_type(wider.as_string(), wider);
    if (accumulator != type && size_of(accumulator) <= size_of(type)) {
      throw JsonError(wider.where, fmt::format("{} cannot hold every {}", wider.as_string(), name));
    }
    accumulators_[type] = accumulator;
  };

  try {
    const Json root = msconv::parse_json(text);
    for (const auto& [key, value] : root.as_object()) {
      if (key == "functions") {
        for (const auto& [name, by_type] : value.as_object()) read_function(name, by_type);
      } else if (key == "accumulators") {
        for (const auto& [name, wider] : value.as_object()) read_accumulator(name, wider);
      } else if (key == "flushes_subnormals") {
        flushes_subnormals_ = value.as_bool();
      } else if (key != "description") {
        throw JsonError(value.where, fmt::format("unknown key '{}'; an accuracy profile has description, functions, "
                                                 "accumulators and flushes_subnormals",
                                                 key));
      }
    }
  } catch (const JsonError& error) {
    throw msconv::Error(fmt::format("{}:{}:{}: {}", source, error.where.line, error.where.column, error.what()));
  }
  name_ = source;
  tolerances_ = std::make_shared<const Tolerances>(std::move(tolerances));
}

Tolerance Accuracy::tolerance(std::string_view function, DType type) const {
  const auto found = tolerances_->find({std::string(function), type});
  return found == tolerances_->end() ? Tolerance{} : found->second;
}

DType Accuracy::accumulator(DType type) const {
  const auto found = accumulators_.find(type);
  return found == accumulators_.end() ? type : found->second;
}

}  // namespace msref
