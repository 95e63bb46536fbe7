#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "libconvert/ge/arguments.h"

namespace msconv::ge {
namespace {

const Rule kUnreadableDefault("ge.header.unreadable-default", Basis::Format,
                              "A default should be literals, arithmetic or GE constants of the attribute's type.");

constexpr int kMaxNesting = 32;

using Element = AttrType::Element;

template <typename Number, typename... Base>
Number parse_number(std::string_view digits, Base... base) {
  Number value{};
  const char* const begin = digits.data();
  const char* const end = begin + digits.size();
  const auto [stop, error] = std::from_chars(begin, end, value, base...);
  if (error != std::errc{} || stop != end) throw Error(fmt::format("{} is no number, or is out of range", digits));
  return value;
}

Json number_literal(std::string text) {
  std::erase(text, '\'');
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  const bool is_float = !is_hex && text.find_first_of(".eE") != std::string::npos;
  text.resize(text.find_last_not_of(is_float ? "fFlL" : "uUlL") + 1);
  if (is_float) return parse_number<double>(text);
  if (is_hex) return parse_number<int64_t>(std::string_view(text).substr(2), 16);
  return parse_number<int64_t>(text, text.starts_with('0') ? 8 : 10);
}

std::string string_literal(std::string_view quoted) {
  constexpr std::string_view kEscapes = "\\\"'?nrt";
  constexpr std::string_view kMeanings = "\\\"'?\n\r\t";
  if (quoted.size() < 2 || quoted.front() != '"' || quoted.back() != '"') throw Error("expected a string");
  std::string text;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] != '\\') {
      text += quoted[i];
      continue;
    }
    const size_t escape = kEscapes.find(quoted[++i]);
    if (escape == std::string_view::npos) throw Error(fmt::format("the escape \\{} is not supported", quoted[i]));
    text += kMeanings[escape];
  }
  return text;
}

// Integers stay integers, so 1 / 4 is 0.
Json apply(char op, const Json& left, const Json& right) {
  if (!left.is_int() || !right.is_int()) {
    const double a = left.as_double();
    const double b = right.as_double();
    if (op == '+' || op == '-') return op == '+' ? a + b : a - b;
    return op == '*' ? a * b : a / b;
  }
  const int64_t a = left.as_int();
  const int64_t b = right.as_int();
  int64_t result = 0;
  if (op == '+' && !__builtin_add_overflow(a, b, &result)) return result;
  if (op == '-' && !__builtin_sub_overflow(a, b, &result)) return result;
  if (op == '*' && !__builtin_mul_overflow(a, b, &result)) return result;
  if (op == '/' && b != 0 && (b != -1 || a != std::numeric_limits<int64_t>::min())) return a / b;
  throw Error("it overflows or divides by zero");
}

// GE stores a float32. Its shortest decimal makes 0.1 and 0.1f the same default.
double as_stored_float(double value) {
  constexpr double kRoundsToInfinity = 0x1.ffffffp127;
  constexpr double kLargest = std::numeric_limits<float>::max();
  if (std::isnan(value) || std::abs(value) >= kRoundsToInfinity) throw Error("it is no finite float32");
  return parse_number<double>(fmt::format("{}", static_cast<float>(std::clamp(value, -kLargest, kLargest))));
}

// Each method throws Error with the reason why it cannot go on.
class Evaluator {
 public:
  explicit Evaluator(Tokens tokens) : rest_(tokens) {}

  Json whole(AttrType type) {
    Json result = value(type);
    if (!rest_.empty()) throw Error(fmt::format("unexpected {}", rest_.front().text));
    return result;
  }

 private:
  bool accept(std::string_view spelling) {
    if (rest_.empty() || !rest_.front().is(spelling)) return false;
    rest_ = rest_.subspan(1);
    return true;
  }

  void expect(std::string_view spelling) {
    if (!accept(spelling)) throw Error(fmt::format("expected {}", spelling));
  }

  void skip_scopes() {
    while (rest_.size() > 2 && rest_[0].kind == Token::Kind::Word && rest_[1].is("::")) rest_ = rest_.subspan(2);
  }

  const Token& take() {
    skip_scopes();
    if (rest_.empty()) throw Error("it ends too soon");
    return std::exchange(rest_, rest_.subspan(1)).front();
  }

  Json value(AttrType type) {
    if (type.depth > 0) return list({type.element, type.depth - 1});
    if (type.element == Element::String) return text();
    const Json number = sum(0);
    if (type.element == Element::Float) return as_stored_float(number.as_double());
    if (type.element == Element::Bool) return number.as_double() != 0;
    if (!number.is_int()) throw Error("expected an integer");
    if (type.element == Element::Int) return number.as_int();
    if (const std::optional<Type> named = find_type_by_number(number.as_int())) return type_name(*named);
    throw Error("expected a type such as DT_FLOAT");
  }

  Json list(AttrType item) {
    skip_scopes();
    if (item == AttrType{Element::Int, 0}) {
      if (accept("UNKNOWN_SHAPE")) return std::vector<int64_t>{-1};
      if (accept("UNKNOWN_RANK")) return std::vector<int64_t>{-2};
    }
    expect("{");
    Json::Array items;
    while (!accept("}")) {
      items.push_back(value(item));
      if (accept(",")) continue;
      expect("}");
      break;
    }
    return items;
  }

  Json text() {
    std::string joined = string_literal(take().text);
    while (!rest_.empty() && rest_.front().kind == Token::Kind::String) joined += string_literal(take().text);
    return joined;
  }

  // The next token, if it is one of these operators; else 0.
  char accept_operator(std::string_view operators) {
    for (const char& op : operators) {
      if (accept({&op, 1})) return op;
    }
    return 0;
  }

  Json sum(int nesting) {
    Json result = product(nesting);
    while (const char op = accept_operator("+-")) result = apply(op, result, product(nesting));
    return result;
  }

  Json product(int nesting) {
    Json result = factor(nesting);
    while (const char op = accept_operator("*/")) result = apply(op, result, factor(nesting));
    return result;
  }

  Json factor(int nesting) {
    if (nesting > kMaxNesting) throw Error(fmt::format("it nests deeper than {}", kMaxNesting));
    if (const char sign = accept_operator("+-")) return apply('*', sign == '-' ? -1 : 1, factor(nesting + 1));
    if (accept("(")) {
      Json inner = sum(nesting + 1);
      expect(")");
      return inner;
    }
    const Token& token = take();
    if (token.kind == Token::Kind::Number) return number_literal(std::string(token.text));
    if (token.is("true") || token.is("false")) return token.is("true") ? 1 : 0;
    if (const std::optional<Type> type = find_type(token.text)) return static_cast<int64_t>(*type);
    throw Error(fmt::format("{} is no number or known constant", token.text));
  }

  Tokens rest_;
};

}  // namespace

Json read_default(Tokens tokens, AttrType type, Lexer& lexer) {
  if (type.element == Element::Opaque) return {};
  try {
    return Evaluator(tokens).whole(type);
  } catch (const Error& reason) {
    lexer.report(kUnreadableDefault, Severity::Warning, tokens.front(),
                 fmt::format("the default {} is kept as text: {}", spelling_of(tokens), reason.what()));
    return {};
  }
}

}  // namespace msconv::ge
