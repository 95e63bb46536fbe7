#include "libconvert/ir/dim.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/dim_expr.h"

namespace msconv {
namespace {

const Rule kOverflow{"shape.overflow", Basis::Format, "Sizes and element counts fit in a signed 64-bit integer."};
const Rule kDivisionByZero{"shape.division-by-zero", Basis::Mathematics, "No size is the result of dividing by zero."};
const Rule kTooComplex{"shape.too-complex", Basis::Format, "A symbolic size takes at most 2,000 characters to write."};

using FactorPtr = std::shared_ptr<const Factor>;

[[noreturn]] void overflow(int64_t a, char operation, int64_t b) {
  throw RuleError(kOverflow, fmt::format("the size {} {} {} overflows; the limit is {}", a, operation, b,
                                         std::numeric_limits<int64_t>::max()));
}

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) overflow(a, '+', b);
  return result;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) overflow(a, '*', b);
  return result;
}

int64_t checked_floor_div(int64_t a, int64_t b) {
  if (b == 0) throw RuleError(kDivisionByZero, fmt::format("the size {} is divided by zero", a));
  if (b == -1) return checked_product(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

bool divides(int64_t divisor, int64_t value) {
  if (divisor == 0) return value == 0;
  return divisor == -1 || value % divisor == 0;
}

bool by_text(const FactorPtr& a, const FactorPtr& b) { return a->text < b->text; }

std::string text_of(const Term& term) {
  std::string text;
  for (const FactorPtr& factor : term.factors) text += (text.empty() ? "" : "*") + factor->text;
  return text;
}

void require_short(size_t length) {
  if (length <= kMaxDimText) return;
  throw RuleError(kTooComplex, fmt::format("a symbolic size grows past {} characters; fix the sizes with --shape or "
                                           "--dim",
                                           kMaxDimText));
}

// The constant, unless it is 0, is a last term without factors.
std::vector<Term> terms_of(const Dim& dim) {
  std::vector<Term> terms;
  if (!dim.is_static()) terms = dim.expr()->terms;
  const int64_t constant = dim.is_static() ? dim.size() : dim.expr()->constant;
  if (constant != 0) terms.push_back({constant, {}});
  return terms;
}

Dim sum_of(const std::vector<Term>& terms) {
  DimExpr expr;
  std::map<std::string, Term> like_terms;
  for (const Term& term : terms) {
    int64_t& total = term.factors.empty()
                         ? expr.constant
                         : like_terms.try_emplace(text_of(term), Term{0, term.factors}).first->second.coefficient;
    total = checked_sum(total, term.coefficient);
  }
  for (auto& [text, term] : like_terms) {
    if (term.coefficient == 0) continue;
    if (term.coefficient > 0 && !expr.terms.empty()) expr.text += '+';
    if (term.coefficient == -1) {
      expr.text += '-';
    } else if (term.coefficient != 1) {
      expr.text += std::to_string(term.coefficient) + '*';
    }
    expr.text += text;
    expr.terms.push_back(std::move(term));
  }
  if (expr.terms.empty()) return expr.constant;
  if (expr.constant != 0) expr.text += fmt::format("{:+}", expr.constant);
  require_short(expr.text.size());
  return Dim(std::make_shared<const DimExpr>(std::move(expr)));
}

Dim from_factor(Factor factor) { return sum_of({{1, {std::make_shared<const Factor>(std::move(factor))}}}); }

Dim quotient_factor(const Dim& a, const Dim& b) {
  const auto operand = [](const Dim& dim) {
    return dim.is_static() || as_factor(dim) != nullptr ? dim.to_string() : '(' + dim.to_string() + ')';
  };
  return from_factor({Factor::Kind::FloorDiv, {a, b}, fmt::format("floor({}/{})", operand(a), operand(b))});
}

std::optional<Term> exact_quotient(const Term& term, const Term& divisor) {
  if (!divides(divisor.coefficient, term.coefficient) ||
      !std::includes(term.factors.begin(), term.factors.end(), divisor.factors.begin(), divisor.factors.end(),
                     by_text)) {
    return std::nullopt;
  }
  Term quotient{checked_floor_div(term.coefficient, divisor.coefficient), {}};
  std::set_difference(term.factors.begin(), term.factors.end(), divisor.factors.begin(), divisor.factors.end(),
                      std::back_inserter(quotient.factors), by_text);
  return quotient;
}

// a = whole * b + rest, where `whole` takes every term that b divides.
struct Division {
  Dim whole;
  Dim rest;
};

Division divide_terms(const Dim& a, const Dim& b) {
  if (a == b) return {1, 0};
  const std::vector<Term> divisor = terms_of(b);
  if (divisor.size() != 1) return {0, a};
  std::vector<Term> whole;
  std::vector<Term> rest;
  for (const Term& term : terms_of(a)) {
    if (const std::optional<Term> quotient = exact_quotient(term, divisor[0])) {
      whole.push_back(*quotient);
    } else {
      rest.push_back(term);
    }
  }
  return {sum_of(whole), sum_of(rest)};
}

// floor((floor(x / c) + k) / b) is floor((x + k * c) / (b * c)), which keeps a chain of strides short.
Dim divide_by_positive(const Dim& a, int64_t b) {
  const int64_t constant = a.expr()->constant;
  const Dim variable = a - constant;
  const Factor* inner = as_factor(variable);
  if (inner != nullptr && inner->kind == Factor::Kind::FloorDiv) {
    const Dim& c = inner->operands[1];
    if (c.is_static() && c.size() > 0) return floor_div(inner->operands[0] + c * constant, c * b);
  }
  const Dim carried = floor_div(Dim(constant), b);
  return quotient_factor(a - carried * b, b) + carried;
}

// Nested maxima are flattened, so that their order does not matter. Minima likewise.
Dim extreme(Factor::Kind kind, const Dim& a, const Dim& b) {
  const auto first_wins = [&](int64_t x, int64_t y) { return kind == Factor::Kind::Max ? x >= y : x <= y; };
  if (a.is_static() && b.is_static()) return first_wins(a.size(), b.size()) ? a : b;
  if (const Dim gap = a - b; gap.is_static()) return first_wins(gap.size(), 0) ? a : b;

  // max(a, min(a, c)) is a, and so is min(a, max(a, c)).
  const auto absorbs = [&](const Dim& plain, const Dim& other) {
    const Factor* inner = as_factor(other);
    return inner != nullptr && inner->kind == (kind == Factor::Kind::Max ? Factor::Kind::Min : Factor::Kind::Max) &&
           std::find(inner->operands.begin(), inner->operands.end(), plain) != inner->operands.end();
  };
  if (absorbs(a, b)) return a;
  if (absorbs(b, a)) return b;

  std::map<std::string, Dim> distinct;
  for (const Dim& side : {a, b}) {
    const Factor* nested = as_factor(side);
    for (const Dim& operand : nested != nullptr && nested->kind == kind ? nested->operands : Shape{side}) {
      distinct.emplace(operand.to_string(), operand);
    }
  }
  Factor factor{kind, {}, kind == Factor::Kind::Max ? "max(" : "min("};
  for (const auto& [text, operand] : distinct) {
    factor.text += (factor.operands.empty() ? "" : ",") + text;
    factor.operands.push_back(operand);
  }
  factor.text += ')';
  return from_factor(std::move(factor));
}

}  // namespace

Dim Dim::symbol(std::string name) { return from_factor({Factor::Kind::Symbol, {}, std::move(name)}); }

int64_t Dim::size() const {
  if (!is_static()) throw Error(fmt::format("the size {} is not fixed; give --shape or --dim", expr_->text));
  return size_;
}

std::string Dim::to_string() const { return is_static() ? std::to_string(size_) : expr_->text; }

bool Dim::operator==(const Dim& other) const {
  if (is_static() || other.is_static()) return expr_ == other.expr_ && size_ == other.size_;
  return expr_->text == other.expr_->text;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return checked_sum(a.size_, b.size_);
  std::vector<Term> terms = terms_of(a);
  for (Term& term : terms_of(b)) terms.push_back(std::move(term));
  return sum_of(terms);
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return checked_product(a.size_, b.size_);
  const std::vector<Term> left = terms_of(a);
  const std::vector<Term> right = terms_of(b);
  require_short(left.size() * right.size());
  std::vector<Term> products;
  for (const Term& x : left) {
    for (const Term& y : right) {
      Term& product = products.emplace_back(Term{checked_product(x.coefficient, y.coefficient), {}});
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(product.factors), by_text);
    }
  }
  return sum_of(products);
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return checked_floor_div(a.size_, b.size_);
  if (b == 0) throw RuleError(kDivisionByZero, fmt::format("the size {} is divided by zero", a.to_string()));
  const auto [whole, rest] = divide_terms(a, b);
  if (rest == 0) return whole;
  if (rest.is_static() && b.is_static()) return whole + checked_floor_div(rest.size_, b.size_);
  return whole + (b.is_static() && b.size_ > 0 ? divide_by_positive(rest, b.size_) : quotient_factor(rest, b));
}

Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a - 1, b) + 1; }
Dim max(const Dim& a, const Dim& b) { return extreme(Factor::Kind::Max, a, b); }
Dim min(const Dim& a, const Dim& b) { return extreme(Factor::Kind::Min, a, b); }

bool plainly_holds(const Claim& claim) {
  const auto& [kind, left, right] = claim;
  if (left == right) return true;
  const bool is_fixed = left.is_static() && right.is_static();
  switch (kind) {
    case Claim::Kind::Equal:
      return false;
    case Claim::Kind::AtMost: {
      if (is_fixed) return left.size() <= right.size();
      const Dim slack = right - left;
      return slack.is_static() && slack.size() >= 0;
    }
    case Claim::Kind::MultipleOf:
      return is_fixed ? divides(right.size(), left.size()) : divide_terms(left, right).rest == 0;
    case Claim::Kind::Broadcasts:
      return left == 1 || right == 1;
  }
  return false;
}

bool plainly_fails(const Claim& claim) {
  const auto& [kind, left, right] = claim;
  const bool is_about_gap = kind == Claim::Kind::Equal || kind == Claim::Kind::AtMost;
  const bool is_decided = (left.is_static() && right.is_static()) || (is_about_gap && (right - left).is_static());
  return is_decided && !plainly_holds(claim);
}

const Factor* as_factor(const Dim& dim) {
  const DimExpr* expr = dim.expr();
  if (expr == nullptr || expr->constant != 0 || expr->terms.size() != 1) return nullptr;
  const Term& term = expr->terms[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

const std::string* as_symbol(const Dim& dim) {
  const Factor* factor = as_factor(dim);
  return factor != nullptr && factor->kind == Factor::Kind::Symbol ? &factor->text : nullptr;
}

void collect_symbols(const Dim& dim, std::set<std::string>& names) {
  if (dim.is_static()) return;
  for (const Term& term : dim.expr()->terms) {
    for (const FactorPtr& factor : term.factors) {
      if (factor->kind == Factor::Kind::Symbol) names.insert(factor->text);
      for (const Dim& operand : factor->operands) collect_symbols(operand, names);
    }
  }
}

std::set<std::string> symbols_of(const Claim& claim) {
  std::set<std::string> names;
  collect_symbols(claim.left, names);
  collect_symbols(claim.right, names);
  return names;
}

Dim combine(Factor::Kind kind, const Dim& a, const Dim& b) {
  return kind == Factor::Kind::FloorDiv ? floor_div(a, b) : extreme(kind, a, b);
}

Dim rebuild(const Dim& dim, const SymbolRewrite& for_symbol, const OperationRewrite& for_operation) {
  if (dim.is_static()) return dim;
  const auto rebuild_factor = [&](const Factor& factor) {
    if (factor.kind == Factor::Kind::Symbol) return for_symbol(factor.text);
    Dim result = rebuild(factor.operands[0], for_symbol, for_operation);
    for (size_t i = 1; i < factor.operands.size(); ++i) {
      result = for_operation(factor.kind, result, rebuild(factor.operands[i], for_symbol, for_operation));
    }
    return result;
  };
  if (const Factor* factor = as_factor(dim)) return rebuild_factor(*factor);
  Dim sum = dim.expr()->constant;
  for (const Term& term : dim.expr()->terms) {
    Dim product = term.coefficient;
    for (const FactorPtr& factor : term.factors) product = product * rebuild_factor(*factor);
    sum = sum + product;
  }
  return sum;
}

Dim substitute(const Dim& dim, const Bindings& bindings) {
  const auto bound_value = [&](const std::string& name) {
    const auto bound = bindings.find(name);
    return bound == bindings.end() ? Dim::symbol(name) : bound->second;
  };
  return rebuild(dim, bound_value, combine);
}

Claim substitute(const Claim& claim, const Bindings& bindings) {
  return {claim.kind, substitute(claim.left, bindings), substitute(claim.right, bindings)};
}

bool is_static(const Shape& shape) {
  return std::all_of(shape.begin(), shape.end(), [](const Dim& dim) { return dim.is_static(); });
}

Sizes sizes_of(const Shape& shape) {
  Sizes sizes;
  sizes.reserve(shape.size());
  for (const Dim& dim : shape) sizes.push_back(dim.size());
  return sizes;
}

Shape shape_of(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }

Dim element_count(const Shape& shape) {
  Dim count = 1;
  for (const Dim& dim : shape) count = count * dim;
  return count;
}

int64_t element_count(const Sizes& sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) count = checked_product(count, size);
  return count;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const Dim& dim : shape) text += (text.size() == 1 ? "" : ",") + dim.to_string();
  return text + ']';
}

std::string to_string(const Sizes& sizes) { return to_string(shape_of(sizes)); }

}  // namespace msconv
