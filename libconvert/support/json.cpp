#include "libconvert/support/json.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace msconv {
namespace {

template <typename T, typename Variant>
auto& expect(Variant& value, const Json& json, std::string_view kind) {
  auto* held = std::get_if<T>(&value);
  if (held == nullptr) throw JsonError(json.where, fmt::format("expected {}, found {}", kind, excerpt(json)));
  return *held;
}

}  // namespace

Json::Json() = default;
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json::~Json() = default;

// Both go through a temporary, because `other` may be a part of this value.
Json& Json::operator=(const Json& other) {
  if (this != &other) *this = Json(other);
  return *this;
}

Json& Json::operator=(Json&& other) noexcept {
  Json taken(std::move(other));
  where = taken.where;
  value_ = std::move(taken.value_);
  return *this;
}

Json::Json(bool value) : value_(value) {}
Json::Json(int64_t value) : value_(value) {}
Json::Json(int value) : value_(int64_t{value}) {}
Json::Json(double value) : value_(value) {}
Json::Json(const char* value) : value_(std::string(value)) {}
Json::Json(std::string_view value) : value_(std::string(value)) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(Array values) : value_(std::move(values)) {}
Json::Json(Object members) : value_(std::move(members)) {}
Json::Json(const std::vector<int64_t>& values) : value_(Array(values.begin(), values.end())) {}

// An integer has one representation: unsigned only where signed is too narrow.
Json::Json(uint64_t value) : value_(value) {
  if (value <= uint64_t{std::numeric_limits<int64_t>::max()}) value_ = static_cast<int64_t>(value);
}

bool Json::is_null() const { return std::holds_alternative<std::monostate>(value_); }
bool Json::is_bool() const { return std::holds_alternative<bool>(value_); }
bool Json::is_int() const {
  return std::holds_alternative<int64_t>(value_) || std::holds_alternative<uint64_t>(value_);
}
bool Json::is_number() const { return is_int() || std::holds_alternative<double>(value_); }
bool Json::is_string() const { return std::holds_alternative<std::string>(value_); }
bool Json::is_array() const { return std::holds_alternative<Array>(value_); }
bool Json::is_object() const { return std::holds_alternative<Object>(value_); }

bool Json::as_bool() const { return expect<bool>(value_, *this, "true or false"); }
const std::string& Json::as_string() const { return expect<std::string>(value_, *this, "a string"); }
const Json::Array& Json::as_array() const { return expect<Array>(value_, *this, "a list"); }
Json::Array& Json::as_array() { return expect<Array>(value_, *this, "a list"); }
const Json::Object& Json::as_object() const { return expect<Object>(value_, *this, "an object"); }
Json::Object& Json::as_object() { return expect<Object>(value_, *this, "an object"); }

int64_t Json::as_int() const {
  return expect<int64_t>(value_, *this, is_int() ? "an integer below 2^63" : "an integer");
}

uint64_t Json::as_uint() const {
  if (const auto* small = std::get_if<int64_t>(&value_); small != nullptr && *small >= 0) {
    return static_cast<uint64_t>(*small);
  }
  return expect<uint64_t>(value_, *this, "an integer that is not negative");
}

double Json::as_double() const {
  if (const auto* small = std::get_if<int64_t>(&value_)) return static_cast<double>(*small);
  if (const auto* large = std::get_if<uint64_t>(&value_)) return static_cast<double>(*large);
  return expect<double>(value_, *this, "a number");
}

const Json* Json::find(std::string_view key) const {
  if (const auto* members = std::get_if<Object>(&value_)) {
    for (const auto& [name, value] : *members) {
      if (name == key) return &value;
    }
  }
  return nullptr;
}

const Json& Json::at(std::string_view key) const {
  if (const Json* member = find(key)) return *member;
  if (is_object()) throw JsonError(where, fmt::format("this object lacks the key \"{}\"", key));
  throw JsonError(where, fmt::format("expected an object with the key \"{}\", found {}", key, excerpt(*this)));
}

Json& Json::set(std::string_view key, Json value) {
  if (is_null()) value_ = Object();
  Object& members = as_object();
  const auto old =
      std::find_if(members.begin(), members.end(), [&](const auto& member) { return member.first == key; });
  if (old == members.end()) {
    members.emplace_back(key, std::move(value));
  } else {
    old->second = std::move(value);
  }
  return *this;
}

bool Json::operator==(const Json& other) const {
  if (is_number() && other.is_number() && is_int() != other.is_int()) return as_double() == other.as_double();
  return value_ == other.value_;
}

}  // namespace msconv
