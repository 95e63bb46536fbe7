#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>

#include "libconvert/ir/dim.h"
#include "libconvert/support/json.h"

namespace msconv {

// A size that is unknown until run time, and the values that it may take.
struct Symbol {
  static constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

  std::string label;  // The name that the file gives it, if any. Symbols that are not unique share theirs.
  int64_t min = 1;
  int64_t max = kUnbounded;
  int64_t divisor = 1;  // The size is divisor * k + remainder, for some k >= 1.
  int64_t remainder = 0;
  bool is_unique = false;
  Json declaration;  // The Symbol object of the file. Null for -1 and for a bare name, which may also be 0.

  int64_t first_size() const;  // The smallest that min, divisor and remainder allow.
};

class SymbolTable {
 public:
  // A new symbol for a size of -1. They are named d0, d1, ...
  Dim unknown();

  // For a Symbol object, as in {"divisor": 8, "remainder": 1}. Throws RuleError if it is malformed.
  Dim declare(const Json& object);

  // For an entry of `symbolic_shape`: digits or a name. `definitions` is the file's `symbol_calc_expr`, or null.
  // Throws RuleError.
  Dim named(std::string_view entry, const Json* definitions = nullptr);

  // A size as an entry of `shape`: a number, the Symbol object that declared it, or -1.
  Json shape_entry(const Dim& dim) const;

  bool empty() const { return symbols_.empty(); }
  const std::map<std::string, Symbol>& by_name() const { return symbols_; }
  const Symbol& at(const std::string& name) const;  // A name that was never declared has no limits.

 private:
  Dim add(const std::string& stem, Symbol symbol);
  Dim resolve(std::string_view entry, const Json* definitions, int depth);

  std::map<std::string, Symbol> symbols_;
  std::map<std::string, Dim> by_label_;
  std::map<std::string, int64_t> uses_of_stem_;
};

}  // namespace msconv
