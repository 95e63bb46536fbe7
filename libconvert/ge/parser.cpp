#include "libconvert/ge/parser.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "libconvert/ge/arguments.h"
#include "libconvert/ge/lexer.h"

namespace msconv::ge {
namespace {

const Rule kUnfinished("ge.header.unfinished", Basis::Format, "A definition must run on to OP_END_FACTORY_REG.");
const Rule kBadClause("ge.header.bad-clause", Basis::Format, "A clause must have the arguments that its macro takes.");
const Rule kWrongEnd("ge.header.wrong-end", Basis::Format,
                     "A definition should end with OP_END_FACTORY_REG(its name).");
const Rule kMissingDot("ge.header.missing-dot", Basis::Format, "A dot should lead each clause.");
const Rule kUnknownClause("ge.header.unknown-clause", Basis::Format, "A clause should be one of GE's macros.");
const Rule kUnknownAttrType("ge.header.unknown-attr-type", Basis::Format, "An attribute's type should be one of GE's.");
const Rule kRepeatedName("ge.header.repeated-name", Basis::Format,
                         "Inputs, outputs, subgraphs and attributes should each have distinct names.");
const Rule kUndeclaredVariable("ge.header.undeclared-variable", Basis::Format,
                               "A DATATYPE clause should declare each type variable that a definition uses.");

constexpr std::string_view kStart = "REG_OP";
constexpr size_t kMaxTokenBytes = 4096;  // Each finding repeats the operator's name.

enum class Subject { Input, Output, Subgraph, Attr, Variable, End };

struct ClauseForm {
  std::string_view macro;
  Subject subject;
  PortKind kind;
  size_t argument_count;
  std::string_view usage;
};

constexpr std::array<ClauseForm, 12> kForms{{
    {"INPUT", Subject::Input, PortKind::Required, 2, "name, types"},
    {"OPTIONAL_INPUT", Subject::Input, PortKind::Optional, 2, "name, types"},
    {"DYNAMIC_INPUT", Subject::Input, PortKind::Dynamic, 2, "name, types"},
    {"OUTPUT", Subject::Output, PortKind::Required, 2, "name, types"},
    {"DYNAMIC_OUTPUT", Subject::Output, PortKind::Dynamic, 2, "name, types"},
    {"ATTR", Subject::Attr, PortKind::Optional, 3, "name, type, default"},
    {"REQUIRED_ATTR", Subject::Attr, PortKind::Required, 2, "name, type"},
    {"GRAPH", Subject::Subgraph, PortKind::Required, 1, "name"},
    {"DYNAMIC_GRAPH", Subject::Subgraph, PortKind::Dynamic, 1, "name"},
    {"DATATYPE", Subject::Variable, PortKind::Required, 2, "symbol, types"},
    {"OP_END_FACTORY_REG", Subject::End, PortKind::Required, 1, "name"},
    {"OP_END", Subject::End, PortKind::Required, 0, ""},
}};

const ClauseForm* find_form(std::string_view macro) {
  const auto* form = std::find_if(kForms.begin(), kForms.end(), [&](const ClauseForm& f) { return f.macro == macro; });
  return form == kForms.end() ? nullptr : form;
}

// Every argument but the last is a name. The last is all that remains, because types and defaults hold commas.
bool fits(const ClauseForm& form, Tokens arguments) {
  const size_t last = 2 * (form.argument_count - 1);
  if (arguments.size() <= last || arguments[0].kind != Token::Kind::Word) return false;
  for (size_t i = 0; i < last; i += 2) {
    if (arguments[i].kind != Token::Kind::Word || !arguments[i + 1].is(",")) return false;
  }
  const bool ends_with_name =
      form.subject == Subject::Subgraph || (form.subject == Subject::Attr && form.kind == PortKind::Required);
  return !ends_with_name || (arguments.size() == last + 1 && arguments[last].kind == Token::Kind::Word);
}

std::string_view unquoted(const Token& token) {
  std::string_view text = token.text.substr(1);
  if (text.ends_with('"')) text.remove_suffix(1);
  return text;
}

// The DATATYPE clauses of one definition, which often follow the ports that use them.
struct Variables {
  std::map<std::string_view, PortTypes> types;
  std::vector<std::pair<std::string_view, std::string_view>> promotions;  // A variable, and one that it promotes.
  std::vector<Token> uses;
};

class Parser {
 public:
  Parser(std::string_view text, const Release& release) : lexer_(text), release_(release) {}

  ParsedHeader parse() {
    ParsedHeader header;
    for (advance(); token_.kind != Token::Kind::End;) {
      const Token start = advance();
      if (!start.is(kStart) || !token_.is("(")) continue;
      if (read_definition(start)) header.definitions.push_back(std::move(definition_));
      lexer_.set_subject({});
    }
    header.diagnostics = lexer_.diagnostics();
    return header;
  }

 private:
  Token advance() { return std::exchange(token_, lexer_.next()); }

  void warn(const Rule& rule, const Token& at, std::string message) {
    lexer_.report(rule, Severity::Warning, at, std::move(message));
  }

  bool fail(const Rule& rule, const Token& at, std::string message) {
    lexer_.report(rule, Severity::Error, at, std::move(message));
    return false;
  }

  // Returns false if the definition is too broken to be trusted.
  bool read_definition(const Token& start) {
    if (!read_arguments(start)) return false;
    if (arguments_.size() != 1 || arguments_[0].kind != Token::Kind::Word) {
      return fail(kBadClause, start, fmt::format("found REG_OP({}); it takes one name", spelling_of(arguments_)));
    }
    lexer_.set_subject(arguments_[0].text);
    definition_ = {
        .name = std::string(arguments_[0].text), .where = lexer_.locate(start), .comment = std::string(start.comment)};
    variables_ = {};
    names_.clear();

    bool is_sound = true;
    for (size_t count = 0; count <= kMaxClauses; ++count) {
      const bool has_dot = token_.is(".");
      if (has_dot) advance();
      const ClauseForm* form = find_form(token_.text);
      if (form == nullptr && (!has_dot || token_.kind != Token::Kind::Word || token_.is(kStart))) {
        const std::string_view found = token_.kind == Token::Kind::End ? "the end of the file" : token_.text;
        return fail(kUnfinished, token_,
                    fmt::format("found {}; expected a clause or .OP_END_FACTORY_REG({})", found, definition_.name));
      }
      const Token macro = advance();
      if (!has_dot) warn(kMissingDot, macro, fmt::format("no dot before {}", macro.text));
      if (!read_arguments(macro)) return false;
      if (form == nullptr) {
        warn(kUnknownClause, macro, fmt::format("{} is no GE clause, and is skipped", macro.text));
      } else if (form->subject == Subject::End) {
        finish(*form, macro);
        return is_sound;
      } else if (fits(*form, arguments_)) {
        add_clause(*form);
      } else {
        is_sound = fail(kBadClause, macro,
                        fmt::format("found {}({}); it takes ({})", macro.text, spelling_of(arguments_), form->usage));
      }
    }
    throw Error(
        fmt::format("{}, on line {}, has more than {} clauses", definition_.name, definition_.where.line, kMaxClauses));
  }

  // Takes the tokens between a pair of parentheses. Braces are not counted, because shipped headers lose some.
  bool read_arguments(const Token& macro) {
    arguments_.clear();
    if (!token_.is("(")) return fail(kBadClause, macro, fmt::format("expected '(' after {}", macro.text));
    advance();
    for (size_t depth = 1; token_.kind != Token::Kind::End && !token_.is(kStart);) {
      if (token_.is("(")) ++depth;
      if (token_.is(")") && --depth == 0) {
        advance();
        return true;
      }
      if (!arguments_.empty() && arguments_.back().is(".") && find_form(token_.text) != nullptr) break;
      if (arguments_.size() == kMaxClauseTokens) {
        throw Error(fmt::format("{}, on line {}, has more than {} tokens", macro.text, lexer_.locate(macro).line,
                                kMaxClauseTokens));
      }
      if (token_.text.size() > kMaxTokenBytes) {
        throw Error(fmt::format("a name or a string, on line {}, has more than {} bytes", lexer_.locate(token_).line,
                                kMaxTokenBytes));
      }
      arguments_.push_back(advance());
    }
    return fail(kUnfinished, macro, fmt::format("the '(' after {} is never closed", macro.text));
  }

  void add_clause(const ClauseForm& form) {
    const Token& name = arguments_[0];
    if (!names_.emplace(form.subject, name.text).second) {
      warn(kRepeatedName, name, fmt::format("{} is declared twice", name.text));
    }
    const Tokens last = Tokens(arguments_).subspan(2 * (form.argument_count - 1));
    if (form.subject == Subject::Attr) {
      add_attr(form.kind == PortKind::Required, last);
    } else if (form.subject == Subject::Variable) {
      add_variable(name.text, last);
    } else if (form.subject == Subject::Subgraph) {
      definition_.subgraphs.push_back({std::string(name.text), form.kind});
    } else {
      std::vector<Port>& ports = form.subject == Subject::Input ? definition_.inputs : definition_.outputs;
      ports.push_back({std::string(name.text), form.kind, port_types(last)});
    }
  }

  PortTypes port_types(Tokens tokens) {
    if (tokens.size() != 1 || tokens[0].kind != Token::Kind::String) return read_types(tokens, release_, lexer_);
    variables_.uses.push_back(tokens[0]);
    return {.variable = std::string(unquoted(tokens[0])), .written = std::string(tokens[0].text)};
  }

  void add_attr(bool is_required, Tokens default_tokens) {
    const Token& type_token = arguments_[2];
    const std::optional<AttrType> type = find_attr_type(type_token.text);
    if (!type) {
      warn(kUnknownAttrType, type_token,
           fmt::format("{} is no attribute type, so any value is accepted", type_token.text));
    }
    Attribute attr{std::string(arguments_[0].text), std::string(type_token.text), is_required};
    if (!is_required) {
      attr.default_value = read_default(default_tokens, type.value_or(AttrType{}), lexer_);
      attr.written_default = spelling_of(default_tokens);
    }
    definition_.attrs.push_back(std::move(attr));
  }

  void add_variable(std::string_view name, Tokens tokens) {
    if (std::none_of(tokens.begin(), tokens.end(), [](const Token& token) { return token.is("Promote"); })) {
      variables_.types[name] = read_types(tokens, release_, lexer_);
      return;
    }
    variables_.types[name] = {};
    for (const Token& token : tokens) {
      if (token.kind != Token::Kind::String) continue;
      variables_.uses.push_back(token);
      variables_.promotions.emplace_back(name, unquoted(token));
    }
  }

  void finish(const ClauseForm& form, const Token& macro) {
    const std::string end_name = spelling_of(arguments_);
    if (form.argument_count == 0 || end_name != definition_.name) {
      warn(kWrongEnd, macro,
           fmt::format("found {}({}); expected OP_END_FACTORY_REG({})", macro.text, end_name, definition_.name));
    }
    for (const Token& use : variables_.uses) {
      if (variables_.types.contains(unquoted(use))) continue;
      warn(kUndeclaredVariable, use, fmt::format("no DATATYPE clause declares {}, so any type is accepted", use.text));
    }
    for (const auto& [promoted, source] : variables_.promotions) {
      variables_.types[promoted].allowed |= variables_.types[source].allowed;
    }
    for (std::vector<Port>* ports : {&definition_.inputs, &definition_.outputs}) {
      for (Port& port : *ports) {
        const auto declared = variables_.types.find(port.types.variable);
        if (declared == variables_.types.end()) continue;
        port.types.allowed = declared->second.allowed;
        port.types.unknown = declared->second.unknown;
      }
    }
  }

  Lexer lexer_;
  const Release& release_;
  Token token_;  // The next one to be read.
  std::vector<Token> arguments_;

  Definition definition_;
  Variables variables_;
  std::set<std::pair<Subject, std::string_view>> names_;
};

}  // namespace

ParsedHeader parse_header(std::string_view text, const Release& release) {
  if (text.size() > kMaxHeaderBytes) {
    throw Error(fmt::format("it has {} bytes; a header may have {} MiB", text.size(), kMaxHeaderBytes >> 20U));
  }
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    throw Error(fmt::format("byte {} is NUL, so this is binary or UTF-16; a header must be UTF-8 text", nul + 1));
  }
  return Parser(text, release).parse();
}

}  // namespace msconv::ge
