#include "libconvert/ge/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace msconv::ge {
namespace {

const Rule kUnclosedComment("ge.header.unclosed-comment", Basis::Format, "A block comment in a header must end.");

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_part(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c); }
bool is_utf8_tail(char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U; }

size_t number_length(std::string_view text) {
  size_t length = 1;
  for (; length < text.size(); ++length) {
    const char c = text[length];
    const bool is_exponent_sign = (c == '+' || c == '-') && (text[length - 1] == 'e' || text[length - 1] == 'E');
    if (!is_word_part(c) && c != '.' && c != '\'' && !is_exponent_sign) break;
  }
  return length;
}

// A literal that is never closed ends with its line.
size_t quoted_length(std::string_view text) {
  size_t length = 1;
  for (; length < text.size() && text[length] != '\n'; ++length) {
    if (text[length] == text[0]) return length + 1;
    if (text[length] == '\\') ++length;
  }
  return std::min(length, text.size());
}

template <bool (*belongs)(char)>
size_t length_while(std::string_view text) {
  size_t length = 1;
  while (length < text.size() && belongs(text[length])) ++length;
  return length;
}

}  // namespace

std::string spelling_of(Tokens tokens) {
  std::string text;
  const char* previous_end = nullptr;
  for (const Token& token : tokens) {
    if (previous_end != nullptr && previous_end != token.text.data()) text += ' ';
    text += token.text;
    previous_end = token.text.data() + token.text.size();
  }
  return text;
}

Lexer::Lexer(std::string_view source) {
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  text_.reserve(source.size());
  size_t next_lf = source.find('\n');
  size_t next_cr = source.find('\r');
  for (size_t start = 0; start < source.size();) {
    if (next_lf < start) next_lf = source.find('\n', start);
    if (next_cr < start) next_cr = source.find('\r', start);
    const size_t end = std::min({next_lf, next_cr, source.size()});
    const std::string_view line = source.substr(start, end - start);
    start = end + (source.substr(end).starts_with("\r\n") ? 2 : 1);

    line_starts_.push_back(text_.size());
    // Compilers allow blanks after the backslash that continues a line.
    const size_t last = line.find_last_not_of(" \t");
    if (last != std::string_view::npos && line[last] == '\\') {
      text_ += line.substr(0, last);
    } else {
      text_.append(line).push_back('\n');
    }
  }
  if (line_starts_.empty()) line_starts_.push_back(0);
}

Token Lexer::next() {
  while (true) {
    const std::string_view comment = skip_blanks(false);
    const bool was_line_start = is_line_start_;
    Token token = scan();
    token.comment = comment;
    if (was_line_start && token.is("#")) {
      read_directive();
    } else if (disabled_depth_ == 0 || token.kind == Token::Kind::End) {
      return token;
    }
  }
}

// Returns the last comment that began a line. Neighbouring `//` lines are one comment.
std::string_view Lexer::skip_blanks(bool stop_at_line_end) {
  std::string_view comment;
  int line_ends_since_comment = 0;
  while (at_ < text_.size()) {
    const std::string_view rest = std::string_view(text_).substr(at_);
    if (rest[0] == '\n') {
      if (stop_at_line_end) break;
      is_line_start_ = true;
      ++line_ends_since_comment;
    }
    if (rest[0] == ' ' || (rest[0] >= '\t' && rest[0] <= '\r')) {
      ++at_;
      continue;
    }
    const bool is_block = rest.starts_with("/*");
    if (!is_block && !rest.starts_with("//")) break;

    const size_t close = is_block ? rest.find("*/", 2) : rest.find('\n');
    if (is_block && close == std::string_view::npos) {
      report(kUnclosedComment, Severity::Error, {.text = rest}, "this comment has no */, so it hides the rest");
    }
    const size_t length = close == std::string_view::npos ? rest.size() : close + (is_block ? 2 : 0);
    if (is_line_start_) {
      const bool continues = !is_block && comment.starts_with("//") && line_ends_since_comment == 1;
      comment = std::string_view(continues ? comment.data() : rest.data(), rest.data() + length);
      line_ends_since_comment = 0;
    }
    at_ += length;
  }
  return comment;
}

Token Lexer::scan() {
  const std::string_view rest = std::string_view(text_).substr(at_);
  if (rest.empty()) return {Token::Kind::End, rest};
  Token token;
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]))) {
    token = {Token::Kind::Number, rest.substr(0, number_length(rest))};
  } else if (is_word_part(rest[0])) {
    token = {Token::Kind::Word, rest.substr(0, length_while<is_word_part>(rest))};
  } else if (rest[0] == '"' || rest[0] == '\'') {
    token = {Token::Kind::String, rest.substr(0, quoted_length(rest))};
  } else {
    token = {Token::Kind::Symbol, rest.substr(0, rest.starts_with("::") ? 2 : length_while<is_utf8_tail>(rest))};
  }
  at_ += token.text.size();
  is_line_start_ = false;
  return token;
}

void Lexer::read_directive() {
  std::string_view name;
  std::string_view argument;
  size_t count = 0;
  for (skip_blanks(true); at_ < text_.size() && text_[at_] != '\n'; skip_blanks(true)) {
    (count++ == 0 ? name : argument) = scan().text;
  }
  const bool is_false = count == 2 && argument == "0";
  if (disabled_depth_ == 0) {
    if ((name == "if" || name == "elif") && is_false) disabled_depth_ = 1;
  } else if (name.starts_with("if")) {
    ++disabled_depth_;
  } else if (name == "endif" || (disabled_depth_ == 1 && (name == "else" || (name == "elif" && !is_false)))) {
    --disabled_depth_;
  }
}

Location Lexer::locate(const Token& token) const {
  const auto offset = static_cast<size_t>(token.text.data() - text_.data());
  const auto after = std::upper_bound(line_starts_.begin(), line_starts_.end(), offset);
  return {static_cast<int>(after - line_starts_.begin()), static_cast<int>(offset - *(after - 1) + 1)};
}

void Lexer::report(const Rule& rule, Severity severity, const Token& at, std::string message) {
  if (diagnostics_.size() == kMaxDiagnostics) {
    throw Error(fmt::format("more than {} problems by line {}; the first, on line {}: {}", kMaxDiagnostics,
                            locate(at).line, diagnostics_.front().where.line, diagnostics_.front().message));
  }
  diagnostics_.push_back({&rule, severity, std::move(message), locate(at), std::string(subject_)});
}

}  // namespace msconv::ge
