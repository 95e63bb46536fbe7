// The two kinds of expression inside a clause. Both readers take at least one token, and report to the lexer.
#pragma once

#include "libconvert/ge/definition.h"
#include "libconvert/ge/lexer.h"

namespace msconv::ge {

// GE's macros discard a port's types, so no compiler has checked them. A slip is read as it was meant, with a warning.
PortTypes read_types(Tokens tokens, const Release& release, Lexer& lexer);

// Evaluates an attribute's default as C++ would. Null if the type has no JSON form or, with a warning, if the
// expression is beyond literals, arithmetic and GE's constants.
Json read_default(Tokens tokens, AttrType type, Lexer& lexer);

}  // namespace msconv::ge
