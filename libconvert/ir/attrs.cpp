#include "libconvert/ir/attrs.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "libconvert/ir/diagnostic.h"

namespace msconv {
namespace {

const Rule kMissing("attr.missing", Basis::Format, "An attribute without a default must be given.");
const Rule kWrongKind("attr.wrong-kind", Basis::Format,
                      "An attribute holds the kind of value that its operator takes.");

// Applies `read` to the attribute, and words a failure in terms of the attribute.
template <typename Read>
auto read_attr(const Attrs& attrs, std::string_view name, std::string_view kind, Read read) {
  if (!attrs.has(name)) throw RuleError(kMissing, fmt::format("attribute '{}' is missing; it must be {}", name, kind));
  const Json& value = *attrs.find(name);
  try {
    return read(value);
  } catch (const JsonError&) {
    throw RuleError(kWrongKind, fmt::format("attribute '{}' is {}; it must be {}", name, excerpt(value), kind));
  }
}

}  // namespace

double number_of(const Json& value) {
  if (value.is_string()) {
    const std::string& word = value.as_string();
    if (word == "nan") return std::numeric_limits<double>::quiet_NaN();
    if (word == "inf") return std::numeric_limits<double>::infinity();
    if (word == "-inf") return -std::numeric_limits<double>::infinity();
  }
  return value.as_double();
}

bool Attrs::has(std::string_view name) const {
  const Json* value = find(name);
  return value != nullptr && !value->is_null();
}

const Json* Attrs::find(std::string_view name) const {
  for (const auto& [key, value] : members_) {
    if (key == name) return &value;
  }
  return nullptr;
}

void Attrs::set(std::string_view name, Json value) {
  for (auto& [key, old] : members_) {
    if (key == name) {
      old = std::move(value);
      return;
    }
  }
  members_.emplace_back(name, std::move(value));
}

void Attrs::erase(std::string_view name) {
  std::erase_if(members_, [&](const auto& member) { return member.first == name; });
}

bool Attrs::flag(std::string_view name) const {
  return read_attr(*this, name, "true or false", [](const Json& value) { return value.as_bool(); });
}

int64_t Attrs::integer(std::string_view name) const {
  return read_attr(*this, name, "a 64-bit integer", [](const Json& value) {
    return value.is_array() && value.as_array().size() == 1 ? value.as_array()[0].as_int() : value.as_int();
  });
}

double Attrs::number(std::string_view name) const { return read_attr(*this, name, "a number", number_of); }

std::string Attrs::text(std::string_view name) const {
  return read_attr(*this, name, "a string", [](const Json& value) { return value.as_string(); });
}

std::vector<int64_t> Attrs::integers(std::string_view name) const {
  return read_attr(*this, name, "a 64-bit integer or a list of them", [](const Json& value) {
    if (!value.is_array()) return std::vector<int64_t>{value.as_int()};
    std::vector<int64_t> list;
    list.reserve(value.as_array().size());
    for (const Json& element : value.as_array()) list.push_back(element.as_int());
    return list;
  });
}

DType Attrs::dtype(std::string_view name) const {
  return read_attr(*this, name, "a type name such as \"float32\"", [](const Json& value) {
    const std::optional<DType> type = parse_dtype(value.as_string());
    if (!type) throw JsonError(value.where, "unknown type");
    return *type;
  });
}

bool Attrs::flag(std::string_view name, bool fallback) const { return has(name) ? flag(name) : fallback; }
int64_t Attrs::integer(std::string_view name, int64_t fallback) const { return has(name) ? integer(name) : fallback; }
double Attrs::number(std::string_view name, double fallback) const { return has(name) ? number(name) : fallback; }

std::string Attrs::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? text(name) : std::string(fallback);
}

std::vector<int64_t> Attrs::integers(std::string_view name, std::vector<int64_t> fallback) const {
  if (has(name)) return integers(name);
  return fallback;
}

}  // namespace msconv
