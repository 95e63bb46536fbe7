// Everything that the programs print goes through here, so that a name in a user's file cannot steer the terminal.
#pragma once

#include <string_view>

namespace app {

enum class Colour { Plain, Bold, Red, Green, Yellow };

// Writes to stdout. Control characters other than newline and tab are spelled out. The colour shows only on a
// terminal, and not under NO_COLOR. A name that must stay on its line goes through msconv::printable() first.
void print(std::string_view text, Colour colour = Colour::Plain);

// Writes a document, such as JSON or SVG, to stdout byte for byte.
void print_verbatim(std::string_view text);

// Writes a line to stderr, as harmless as print() makes it.
void log_line(std::string_view text);

// Replaces the progress line on stderr, if that is a terminal. Any other output erases it.
void show_progress(std::string_view text);

// Throws Error if anything written to stdout was lost. run_program() calls it.
void finish_output();

}  // namespace app
