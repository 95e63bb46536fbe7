#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ir/dtype.h"
#include "libconvert/support/json.h"

namespace msconv {

// A JSON number, or one of the strings "nan", "inf" and "-inf". Throws JsonError.
double number_of(const Json& value);

// A node's settings. A getter throws RuleError for a value of the wrong kind, and for a missing one unless it is given
// a default. Null counts as missing.
class Attrs {
 public:
  Attrs() = default;
  Attrs(std::initializer_list<Json::Object::value_type> members) : members_(members) {}

  bool has(std::string_view name) const;
  const Json* find(std::string_view name) const;  // Null if absent; may point to a JSON null.
  void set(std::string_view name, Json value);
  void erase(std::string_view name);
  const Json::Object& members() const { return members_; }

  bool flag(std::string_view name) const;
  bool flag(std::string_view name, bool fallback) const;
  int64_t integer(std::string_view name) const;  // A list of one counts too.
  int64_t integer(std::string_view name, int64_t fallback) const;
  double number(std::string_view name) const;  // "nan", "inf" and "-inf" count too.
  double number(std::string_view name, double fallback) const;
  std::string text(std::string_view name) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  std::vector<int64_t> integers(std::string_view name) const;  // A bare integer is a list of one.
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> fallback) const;
  DType dtype(std::string_view name) const;

 private:
  Json::Object members_;
};

}  // namespace msconv
