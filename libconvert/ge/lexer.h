#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ir/diagnostic.h"

namespace msconv::ge {

struct Token {
  enum class Kind { Word, Number, String, Symbol, End };
  Kind kind = Kind::End;
  std::string_view text;     // A string keeps its quotes. Every symbol but "::" is one character.
  std::string_view comment;  // The comment that stands on its own lines just before the token.

  bool is(std::string_view spelling) const { return text == spelling; }
};

using Tokens = std::span<const Token>;

// The tokens' text, with one space wherever the source separates two.
std::string spelling_of(Tokens tokens);

// Cuts a header into C++ tokens, leaving out comments, preprocessor lines and what `#if 0` disables. It also collects
// the header's diagnostics, because it alone can turn a token into a place.
class Lexer {
 public:
  static constexpr size_t kMaxDiagnostics = 10000;

  explicit Lexer(std::string_view source);
  Lexer(const Lexer&) = delete;
  Lexer& operator=(const Lexer&) = delete;

  Token next();
  Location locate(const Token& token) const;

  // Throws Error past kMaxDiagnostics.
  void report(const Rule& rule, Severity severity, const Token& at, std::string message);
  void set_subject(std::string_view op) { subject_ = op; }
  const Diagnostics& diagnostics() const { return diagnostics_; }

 private:
  std::string_view skip_blanks(bool stop_at_line_end);
  Token scan();
  void read_directive();

  std::string text_;                 // With "\n" line ends, and continued lines joined.
  std::vector<size_t> line_starts_;  // Where in text_ each line of the source begins.
  size_t at_ = 0;
  bool is_line_start_ = true;
  size_t disabled_depth_ = 0;  // Conditionals open since `#if 0`, counting that one.
  std::string_view subject_;
  Diagnostics diagnostics_;
};

}  // namespace msconv::ge
