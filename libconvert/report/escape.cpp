#include "libconvert/report/escape.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/support/json.h"

namespace msconv::report {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

char32_t code_point(std::string_view character) {
  char32_t code = static_cast<unsigned char>(character[0]) & (0x7FU >> character.size());
  for (const char byte : character.substr(1)) code = code << 6U | (static_cast<unsigned char>(byte) & 0x3FU);
  return code;
}

bool must_be_spelled_out(char32_t code) {
  const bool breaks_or_turns_line = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code <= 0x9F || breaks_or_turns_line || code == 0xFFFE || code == 0xFFFF;
}

bool is_plain_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

std::string plain_line(std::string_view text) {
  const auto is_ascii = [](char c) { return static_cast<unsigned char>(c) < 0x80; };
  if (std::all_of(text.begin(), text.end(), is_ascii)) return printable(text);
  const std::string valid = printable(parse_json(to_text(text)).as_string());
  std::string line;
  for (size_t start = 0, end = 0; start < valid.size(); start = end) {
    for (end = start + 1; end < valid.size() && continues_character(valid[end]);) ++end;
    const std::string_view character = std::string_view(valid).substr(start, end - start);
    if (character.size() > 1 && must_be_spelled_out(code_point(character))) {
      line += fmt::format("\\u{:04x}", static_cast<uint32_t>(code_point(character)));
    } else {
      line += character;
    }
  }
  return line;
}

std::string cut_short(std::string_view text, size_t most_bytes) {
  if (text.size() <= most_bytes) return std::string(text);
  while (most_bytes > 0 && continues_character(text[most_bytes])) --most_bytes;
  return std::string(text.substr(0, most_bytes)) + "...";
}

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : plain_line(text)) {
    switch (c) {
      case '&':
        escaped += "&amp;";
        break;
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      case '"':
        escaped += "&quot;";
        break;
      case '\'':
        escaped += "&#39;";
        break;
      default:
        escaped += c;
    }
  }
  return escaped;
}

std::string csv_field(std::string_view text) {
  std::string field = plain_line(text);
  const size_t first = field.find_first_not_of(' ');
  if (first != std::string::npos && first == field.find_first_of("=+-@") && !is_plain_number(field)) {
    field.insert(0, "'");
  }
  // Some spreadsheets split at semicolons.
  if (field.find_first_of(",;\"") == std::string::npos) return field;
  std::string quoted = "\"";
  for (const char c : field) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string code_span(std::string_view text) {
  const std::string line = plain_line(text);
  if (line.empty()) return "";
  size_t longest_run = 0;
  size_t run = 0;
  for (const char c : line) {
    run = c == '`' ? run + 1 : 0;
    longest_run = std::max(longest_run, run);
  }
  const std::string fence(longest_run + 1, '`');
  // A reader drops one space from each end.
  const std::string_view padding = longest_run > 0 || line.front() == ' ' ? " " : "";
  return fmt::format("{0}{1}{2}{1}{0}", fence, padding, line);
}

std::string shell_quoted(const std::string& word) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-+./:,=@").find(c) != std::string::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return word;

  const bool has_controls = plain_line(word) != word;
  std::string quoted = has_controls ? "$'" : "'";
  for (const char c : word) {
    if (has_controls && !is_plain(c)) {
      quoted += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    } else {
      quoted += c == '\'' ? "'\\''" : std::string(1, c);
    }
  }
  return quoted + "'";
}

}  // namespace msconv::report
