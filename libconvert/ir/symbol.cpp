#include "libconvert/ir/symbol.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <tuple>
#include <utility>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/dim_expr.h"

namespace msconv {
namespace {

const Rule kField{"symbol.field", Basis::Format,
                  "A Symbol has only the integers min, max, divisor and remainder, the bool unique and a name."};
const Rule kMin{"symbol.min.not-positive", Basis::Format, "A Symbol's min is 1 or more."};
const Rule kDivisor{"symbol.divisor.not-positive", Basis::Format, "A Symbol's divisor is 1 or more."};
const Rule kRemainder{"symbol.remainder.out-of-range", Basis::Format,
                      "A Symbol's remainder is from 0 to its divisor minus 1."};
const Rule kNoSize{"symbol.no-size", Basis::Mathematics, "At least one size meets all the limits of a Symbol."};
const Rule kRedefined{"symbol.redefined", Basis::Format, "Symbols with one name state the same limits, or none."};
const Rule kExpression{"symbol.expression", Basis::Format,
                       "A symbolic size is a number, a name or a function of two sizes. Definitions have no cycle and "
                       "are at most 200 deep."};

constexpr int kMaxDefinitionDepth = 200;
constexpr size_t kMaxNameLength = 64;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_character(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// Expressions are compared as text, so a name must not read as anything else.
std::string identifier_for(std::string_view label) {
  std::string name(label.substr(0, kMaxNameLength));
  std::replace_if(name.begin(), name.end(), [](char c) { return !is_name_character(c); }, '_');
  return is_digit(name[0]) ? '_' + name : name;
}

Symbol symbol_from(const Json& object) {
  Symbol symbol{.declaration = object};
  int64_t max = 0;
  const std::array<std::pair<std::string_view, int64_t*>, 4> integers{
      {{"min", &symbol.min}, {"max", &max}, {"divisor", &symbol.divisor}, {"remainder", &symbol.remainder}}};
  for (const auto& member : object.as_object()) {
    const auto& [key, value] = member;
    const auto* integer =
        std::find_if(integers.begin(), integers.end(), [&](const auto& field) { return field.first == member.first; });
    if (integer == integers.end() && key != "unique" && key != "name") {
      throw RuleError(kField, fmt::format("a Symbol has the key {}; its keys are min, max, divisor, remainder, unique "
                                          "and name",
                                          excerpt(key)));
    }
    try {
      if (integer != integers.end()) *integer->second = value.as_int();
      if (key == "unique") symbol.is_unique = value.as_bool();
      if (key == "name") symbol.label = value.as_string();
    } catch (const JsonError&) {
      const std::string_view kind = key == "unique" ? "true or false" : key == "name" ? "a string" : "an integer";
      throw RuleError(kField, fmt::format("a Symbol's {} is {}; it must be {}", key, excerpt(value), kind));
    }
  }
  if (max > symbol.min) symbol.max = max;  // MindSpore ignores any other.
  return symbol;
}

void require_sound(const Symbol& symbol) {
  if (symbol.min < 1) throw RuleError(kMin, fmt::format("a Symbol's min is {}; it must be 1 or more", symbol.min));
  if (symbol.divisor < 1) {
    throw RuleError(kDivisor, fmt::format("a Symbol's divisor is {}; it must be 1 or more", symbol.divisor));
  }
  if (symbol.remainder < 0 || symbol.remainder >= symbol.divisor) {
    throw RuleError(kRemainder, fmt::format("a Symbol's remainder is {}; with divisor {} it must be from 0 to {}",
                                            symbol.remainder, symbol.divisor, symbol.divisor - 1));
  }
  if (const int64_t first = symbol.first_size(); first > symbol.max) {
    throw RuleError(kNoSize, fmt::format("a Symbol's max is {}; it must be at least {}, the first size that its min, "
                                         "divisor and remainder allow",
                                         symbol.max, first));
  }
}

auto limits_of(const Symbol& symbol) {
  return std::tuple(symbol.min, symbol.max, symbol.divisor, symbol.remainder, symbol.is_unique);
}

using Operation = Dim (*)(const Dim&, const Dim&);

Operation operation_named(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, Operation>, 8> kOperations{{
      {"ScalarMax", [](const Dim& a, const Dim& b) { return max(a, b); }},
      {"ScalarMin", [](const Dim& a, const Dim& b) { return min(a, b); }},
      {"ScalarAdd", [](const Dim& a, const Dim& b) { return a + b; }},
      {"ScalarSub", [](const Dim& a, const Dim& b) { return a - b; }},
      {"ScalarMul", [](const Dim& a, const Dim& b) { return a * b; }},
      {"ScalarDiv", floor_div},
      {"ScalarFloorDiv", floor_div},
      {"ScalarCeilDiv", ceil_div},
  }};
  for (const auto& [known, operation] : kOperations) {
    if (known == name) return operation;
  }
  return nullptr;
}

std::string_view trimmed(std::string_view text) {
  const size_t begin = text.find_first_not_of(' ');
  return begin == std::string_view::npos ? "" : text.substr(begin, text.find_last_not_of(' ') + 1 - begin);
}

// The first comma outside any parentheses, or the length.
size_t end_of_argument(std::string_view arguments) {
  int64_t depth = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == ',' && depth == 0) return i;
    depth += (arguments[i] == '(' ? 1 : 0) - (arguments[i] == ')' ? 1 : 0);
  }
  return arguments.size();
}

[[noreturn]] void malformed(const Json& entry) {
  throw RuleError(kExpression, fmt::format("the symbolic size {} must be a size, a name, or a function such as "
                                           "ScalarMax(s1, s2)",
                                           excerpt(entry)));
}

}  // namespace

int64_t Symbol::first_size() const {
  const Dim multiples = msconv::max(ceil_div(min - remainder, divisor), 1);
  return (multiples * divisor + remainder).size();
}

Dim SymbolTable::add(const std::string& stem, Symbol symbol) {
  std::string name;
  do {
    const int64_t use = uses_of_stem_[stem]++;
    name = stem.empty() ? fmt::format("d{}", use) : use == 0 ? stem : fmt::format("{}.{}", stem, use + 1);
  } while (symbols_.contains(name));
  symbols_.emplace(name, std::move(symbol));
  return Dim::symbol(name);
}

Dim SymbolTable::unknown() { return add("", {}); }

Dim SymbolTable::declare(const Json& object) {
  Symbol symbol = symbol_from(object);
  require_sound(symbol);
  const std::string label = symbol.label;
  if (label.empty()) return add("", std::move(symbol));

  const auto earlier = by_label_.find(label);
  if (earlier == by_label_.end()) {
    return by_label_.emplace(label, add(identifier_for(label), std::move(symbol))).first->second;
  }
  const Symbol& first = at(earlier->second.to_string());
  if (object.as_object().size() > 1 && limits_of(symbol) != limits_of(first)) {
    throw RuleError(kRedefined, fmt::format("the Symbol {} must repeat the limits of the earlier {}, or have its name "
                                            "alone",
                                            excerpt(object), excerpt(first.declaration)));
  }
  return first.is_unique ? earlier->second : add(identifier_for(label), first);
}

Dim SymbolTable::named(std::string_view entry, const Json* definitions) { return resolve(entry, definitions, 0); }

Dim SymbolTable::resolve(std::string_view entry, const Json* definitions, int depth) {
  entry = trimmed(entry);
  if (entry.empty()) malformed(entry);
  if (depth > kMaxDefinitionDepth) {
    throw RuleError(kExpression, fmt::format("the definition of {} has a cycle, or is more than {} deep",
                                             excerpt(entry), kMaxDefinitionDepth));
  }
  if (is_digit(entry[0])) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(entry.data(), entry.data() + entry.size(), size);
    if (error != std::errc() || end != entry.data() + entry.size()) malformed(entry);
    return size;
  }

  const std::string label(entry);
  if (const auto known = by_label_.find(label); known != by_label_.end()) return known->second;
  if (const size_t open = entry.find('('); open != std::string_view::npos) {
    if (entry.back() != ')') malformed(entry);
    const Operation operation = operation_named(trimmed(entry.substr(0, open)));
    if (operation == nullptr) return by_label_[label] = unknown();  // Inference finds the size without it.
    const std::string_view arguments = entry.substr(open + 1, entry.size() - open - 2);
    const size_t comma = end_of_argument(arguments);
    if (comma == arguments.size()) malformed(entry);
    const Dim left = resolve(arguments.substr(0, comma), definitions, depth + 1);
    return operation(left, resolve(arguments.substr(comma + 1), definitions, depth + 1));
  }

  if (!std::all_of(entry.begin(), entry.end(), is_name_character)) malformed(entry);
  const Json* definition = definitions == nullptr ? nullptr : definitions->find(entry);
  if (definition != nullptr && !definition->is_string()) malformed(*definition);
  const bool is_free = definition == nullptr || trimmed(definition->as_string()) == entry;
  return by_label_[label] = is_free ? add(identifier_for(label), {.label = label, .is_unique = true})
                                    : resolve(definition->as_string(), definitions, depth + 1);
}

Json SymbolTable::shape_entry(const Dim& dim) const {
  if (dim.is_static()) return dim.size();
  const std::string* name = as_symbol(dim);
  return name == nullptr || at(*name).declaration.is_null() ? Json(-1) : at(*name).declaration;
}

const Symbol& SymbolTable::at(const std::string& name) const {
  static const Symbol kAnySize;
  const auto found = symbols_.find(name);
  return found == symbols_.end() ? kAnySize : found->second;
}

}  // namespace msconv
