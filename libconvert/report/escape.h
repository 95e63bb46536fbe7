// Users' names and messages, made to stay text in each kind of report.
#pragma once

#include <string>
#include <string_view>

namespace msconv::report {

// One line of valid UTF-8. Bytes that are none become U+FFFD. Control characters, those that XML has no place for, and
// those that reverse the text around them are spelled out.
std::string plain_line(std::string_view text);

// Cuts between characters, and marks the cut with "...".
std::string cut_short(std::string_view text, size_t most_bytes);

// Each begins with plain_line().
std::string xml_text(std::string_view text);   // For an element or a quoted attribute, in HTML too.
std::string csv_field(std::string_view text);  // Never a formula, unless it is a plain number.
std::string code_span(std::string_view text);  // Markdown. Nothing in one is a link, a tag or a mention.

// One word of a command line for sh. Only a word with control characters or stray bytes needs bash's $'...'.
std::string shell_quoted(const std::string& word);

}  // namespace msconv::report
