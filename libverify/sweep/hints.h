// What an operator's signature does not say about its calls. A hint only makes a legal call likely; the checker
// decides.
//
// A form is a list of words, whose values are expressions (expression.h):
//
//   SHAPE  TYPE:SHAPE    An input, in the type under test or in another       name=VALUE    An attribute
//   #VALUE  TYPE#VALUE   A constant                                           name?=VALUE   One that may be left out
//   _                    An optional operand that is left out                 +name         The same, true or false
//   ...?                 The operands may end before this one                 $name=VALUE   Sets a variable
//
// TYPE is a type's name or a variable that holds one, or `tiled` for FRACTAL_NZ. A form without operands gets as many
// as the signature has, in one shape or broadcasting. A setting that it does not mention is drawn by its name.
#pragma once

#include <string_view>
#include <vector>

namespace msverify::sweeping {

std::vector<std::string_view> forms_of(std::string_view op);  // Empty if it needs none.

bool only_marks_reference(std::string_view op);  // It says what a device may give, and no device computes it.

// Each is an expression, or empty.
std::string_view variable_hint(std::string_view name);
std::string_view setting_hint(std::string_view name);

std::vector<std::string_view> words_of(std::string_view text);

}  // namespace msverify::sweeping
