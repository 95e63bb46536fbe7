#pragma once

#include <cstddef>
#include <initializer_list>
#include <limits>
#include <string_view>
#include <vector>

namespace msconv {

class Builder;
class Call;

struct Arity {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();
  Arity(size_t exactly) : least(exactly), most(exactly) {}
  Arity(size_t at_least, size_t at_most) : least(at_least), most(at_most) {}
  size_t least;
  size_t most;
};

// A setting that newer files pass as a constant input and older ones as an attribute.
struct Setting {
  size_t position;
  std::string_view attr;
};

// Everything that libconvert knows of an operator. A primitive has `infer`, and libref computes it. A composite has
// `expand`, which also gives its result types if it lacks `infer`.
struct OpDef {
  std::string_view name;
  std::vector<std::string_view> aliases;
  Arity inputs = 1;  // Without the settings.
  std::vector<Setting> settings;
  void (*infer)(Call&) = nullptr;
  void (*expand)(Builder&) = nullptr;
  bool is_primitive = false;      // If it also has `expand`, that applies to a single-op request only, and once.
  std::string_view not_runnable;  // Why it is checked but never computed.
  std::string_view summary;       // One sentence for the manual.
};

// Define one at namespace scope in the family's file. That registers its operators.
struct OpFamily {
  OpFamily(std::string_view name, std::initializer_list<OpDef> ops);
};

const OpDef* find_op(std::string_view name);  // By name or alias; null if unknown.

struct ListedOp {
  std::string_view family;
  const OpDef* def;
};
std::vector<ListedOp> all_ops();  // Sorted by family, then name.

}  // namespace msconv
