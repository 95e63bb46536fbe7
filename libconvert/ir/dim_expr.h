// What a size that is not static is made of. Only code that reasons about symbols needs this.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "libconvert/ir/dim.h"

namespace msconv {

// A symbol, or an operation that sums and products cannot express.
struct Factor {
  enum class Kind { Symbol, FloorDiv, Max, Min };
  Kind kind;
  std::vector<Dim> operands;
  std::string text;  // A symbol's name. Equal factors have equal texts.
};

struct Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Factor>> factors;  // At least one, sorted by text.
};

// A polynomial in a normal form, so that N + N and 2 * N are the same expression.
struct DimExpr {
  std::vector<Term> terms;  // At least one.
  int64_t constant = 0;
  std::string text;
};

// The longest expression, in characters. It bounds the time and the depth of everything that walks one.
inline constexpr size_t kMaxDimText = 2000;

const Factor* as_factor(const Dim& dim);       // Null unless the size is one factor and nothing else.
const std::string* as_symbol(const Dim& dim);  // The name, or null unless the size is a bare symbol.

void collect_symbols(const Dim& dim, std::set<std::string>& names);
std::set<std::string> symbols_of(const Claim& claim);

// The floor quotient, the maximum or the minimum.
Dim combine(Factor::Kind kind, const Dim& a, const Dim& b);

// Builds the size anew from the inside out, with these in place of its symbols and of combine().
using SymbolRewrite = std::function<Dim(const std::string&)>;
using OperationRewrite = std::function<Dim(Factor::Kind, const Dim&, const Dim&)>;
Dim rebuild(const Dim& dim, const SymbolRewrite& for_symbol, const OperationRewrite& for_operation);

using Bindings = std::map<std::string, Dim>;

// Symbols without a binding stay. Throws RuleError on overflow or a division by zero.
Dim substitute(const Dim& dim, const Bindings& bindings);
Claim substitute(const Claim& claim, const Bindings& bindings);

}  // namespace msconv
