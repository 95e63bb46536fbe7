#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "libconvert/support/error.h"

namespace msconv {

// A JSON value that remembers where it was read. It also keeps nlohmann_json, which parses and prints it, out of
// every other file.
class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;  // In file order.

  Json();
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  Json(bool value);
  Json(int64_t value);
  Json(uint64_t value);
  Json(int value);
  Json(double value);
  Json(const char* value);
  Json(std::string_view value);
  Json(std::string value);
  Json(Array values);
  Json(Object members);
  Json(const std::vector<int64_t>& values);

  bool is_null() const;
  bool is_bool() const;
  bool is_int() const;
  bool is_number() const;  // An integer or a float.
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  // Each throws JsonError, located at this value, if it holds another kind.
  bool as_bool() const;
  int64_t as_int() const;
  uint64_t as_uint() const;
  double as_double() const;
  const std::string& as_string() const;
  const Array& as_array() const;
  Array& as_array();
  const Object& as_object() const;
  Object& as_object();

  const Json* find(std::string_view key) const;  // Null if this is no object or lacks the key.
  const Json& at(std::string_view key) const;    // Throws JsonError.
  Json& set(std::string_view key, Json value);   // Adds or replaces a member; null becomes an object first.

  bool operator==(const Json& other) const;  // Ignores locations.

  Location where;

 private:
  friend class JsonBuilder;
  friend class JsonPrinter;

  std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string, Array, Object> value_;
};

// Malformed JSON, or a value of the wrong kind. The message has the cause alone; the catcher adds file and place.
class JsonError : public Error {
 public:
  JsonError(Location place, const std::string& cause) : Error(cause), where(place) {}
  Location where;
};

inline constexpr int kMaxJsonDepth = 64;

Json parse_json(std::string_view text);

// One line if `indent` is negative. Non-finite numbers become the strings "nan", "inf" and "-inf".
std::string to_text(const Json& json, int indent = -1);

// The value on one line, cut short if it is long. For messages.
std::string excerpt(const Json& json);

}  // namespace msconv
