#include <fmt/core.h>

#include <algorithm>

#include "libconvert/ge/arguments.h"
#include "libconvert/ge/spelling.h"

namespace msconv::ge {
namespace {

const Rule kUnbalanced("ge.header.unbalanced-braces", Basis::Format, "The braces around a port's types should pair.");
const Rule kMalformed("ge.header.malformed-types", Basis::Format,
                      "A port's types should be TensorType({...}), TensorType::Set() or a quoted variable.");
const Rule kMisspelt("ge.header.misspelt-type", Basis::Format, "A type or set should be spelt as GE spells it.");
const Rule kAlias("ge.header.type-alias", Basis::Format, "Names such as DT_FLOAT32 are common, but in no GE enum.");
const Rule kUnknown("ge.header.unknown-type", Basis::Format, "A port's types should be types or sets that GE has.");
const Rule kRepeated("ge.header.repeated-type", Basis::Format, "A port should list each type once.");

constexpr std::string_view kTypePrefix = "DT_";
constexpr std::string_view kWrapper = "TensorType";

std::string digits_of(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](char c) { return c < '0' || c > '9'; });
  return digits;
}

// An expression with each part as one letter: W the wrapper, S a set, T a type. Only these are well formed.
bool is_well_formed(std::string_view outline) {
  if (outline == "W:S()" || outline == "W(W:S())") return true;
  if (outline.starts_with("W(W") && outline.ends_with(')')) outline = outline.substr(2, outline.size() - 3);
  return outline == "W({T})" || outline == "W{T}" || outline == "W(T)" || outline == "W({})";
}

class TypeReader {
 public:
  TypeReader(const Release& release, Lexer& lexer) : release_(release), lexer_(lexer) {}

  PortTypes read(Tokens tokens) {
    types_.written = spelling_of(tokens);
    for (size_t i = 0; i < tokens.size(); ++i) {
      const Token& token = tokens[i];
      if (token.is("ge") && i + 1 < tokens.size() && tokens[i + 1].is("::")) {
        ++i;
      } else if (token.kind == Token::Kind::Word) {
        read_word(token);
      } else {
        outline_ += token.is("::") ? ":" : (token.is(":") ? "?" : token.text);
      }
    }
    std::sort(types_.unknown.begin(), types_.unknown.end());
    types_.unknown.erase(std::unique(types_.unknown.begin(), types_.unknown.end()), types_.unknown.end());

    const auto opened = std::count(outline_.begin(), outline_.end(), '{');
    const auto closed = std::count(outline_.begin(), outline_.end(), '}');
    if (opened != closed) {
      warn(kUnbalanced, tokens.front(),
           fmt::format("{} '{{' but {} '}}' in {}; {}", opened, closed, types_.written, reading()));
    } else if (!is_well_formed(outline_)) {
      warn(kMalformed, tokens.front(), fmt::format("{} is not well formed; {}", types_.written, reading()));
    }
    return std::move(types_);
  }

 private:
  std::string reading() const { return types_.allowed.any() ? "read as " + to_string(types_) : "any type is accepted"; }

  void warn(const Rule& rule, const Token& at, std::string message) {
    lexer_.report(rule, Severity::Warning, at, std::move(message));
  }

  void read_word(const Token& token) {
    if (token.is(kWrapper) || token.is("ListTensorType")) {
      outline_ += 'W';
    } else if (const std::optional<TypeSet> set = release_.find_set(token.text)) {
      add_set(*set);
    } else {
      // A lost comma can join two types into one word.
      for (std::string_view rest = token.text; !rest.empty();) {
        const std::string_view name = rest.substr(0, rest.find(kTypePrefix, 1));
        read_name({Token::Kind::Word, name});
        rest.remove_prefix(name.size());
      }
    }
  }

  void read_name(const Token& token) {
    if (const std::optional<Type> type = find_type(token.text)) {
      if (!token.is(type_name(*type))) {
        lexer_.report(kAlias, Severity::Note, token, fmt::format("{} is read as {}", token.text, type_name(*type)));
      }
      add_type(*type, token);
    } else if (const std::string_view meant = read_misspelt(token); !meant.empty()) {
      warn(kMisspelt, token, fmt::format("GE has no {}; read as {}", token.text, meant));
    } else {
      warn(kUnknown, token, fmt::format("{} is no type or set, so this port's types cannot be enforced", token.text));
      types_.unknown.emplace_back(token.text);
      outline_type();
    }
  }

  // Returns the name that was meant, or nothing if none or several are near.
  std::string_view read_misspelt(const Token& token) {
    const std::string upper = upper_case(token.text);
    std::optional<Type> type = find_type(upper);
    if (!type) type = find_type(std::string(kTypePrefix) + upper);
    if (!type) type = only_near_type(token.text);
    if (type) {
      add_type(*type, token);
      return type_name(*type);
    }
    if (is_near(token.text, kWrapper)) {
      outline_ += 'W';
      return kWrapper;
    }
    for (const NamedSet& set : release_.sets) {
      if (!is_near(token.text, set.name)) continue;
      add_set(set.members);
      return set.name;
    }
    return {};
  }

  // Other digits make another type, perhaps one newer than our table, and not a slip.
  static std::optional<Type> only_near_type(std::string_view typed) {
    std::optional<Type> found;
    for (const std::string_view name : type_names(all_types())) {
      if (!is_near(typed, name) || digits_of(typed) != digits_of(name)) continue;
      if (found) return std::nullopt;
      found = find_type(name);
    }
    return found;
  }

  void add_set(TypeSet members) {
    types_.allowed |= members;
    outline_ += 'S';
  }

  void add_type(Type type, const Token& at) {
    if (listed_[type]) warn(kRepeated, at, fmt::format("{} is listed twice", type_name(type)));
    listed_.set(type);
    types_.allowed.set(type);
    outline_type();
  }

  // A list of types outlines as one.
  void outline_type() {
    if (outline_.ends_with("T,")) {
      outline_.pop_back();
    } else {
      outline_ += 'T';
    }
  }

  const Release& release_;
  Lexer& lexer_;
  PortTypes types_;
  TypeSet listed_;
  std::string outline_;
};

}  // namespace

PortTypes read_types(Tokens tokens, const Release& release, Lexer& lexer) {
  return TypeReader(release, lexer).read(tokens);
}

}  // namespace msconv::ge
