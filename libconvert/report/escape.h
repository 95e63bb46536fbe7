// Users' names and messages, made to stay text in each kind of report.
#pragma once

#include <string>
#include <string_view>

namespace msconv::report {

// One line of valid UTF-8. Bytes that are none become U+FFFD. Control characters, those that XML has no place for, and
// those that reverse the text around them are spelled out. The functions below all begin with this.
std::string plain_line(std::string_view text);

// Cuts between characters, and marks the cut with "...".
std::string cut_short(std::string_view text, size_t most_bytes);

std::string xml_text(std::string_view text);   // For an element or a quoted attribute, in HTML too.
std::string csv_field(std::string_view text);  // Never a formula, unless it is a plain number.
std::string code_span(std::string_view text);  // Markdown. Nothing in one is a link, a tag or a mention.

}  // namespace msconv::report
