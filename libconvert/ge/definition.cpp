#include "libconvert/ge/definition.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace msconv::ge {
namespace {

std::string_view trimmed(std::string_view text, std::string_view leading, std::string_view trailing) {
  text.remove_prefix(std::min(text.find_first_not_of(leading), text.size()));
  return text.substr(0, text.find_last_not_of(trailing) + 1);
}

// Without comment marks, and without the "\n" by which Doxygen breaks a line.
std::string_view unframed(std::string_view line) {
  line = trimmed(line, " \t", " \t");
  if (line.ends_with("*/")) line.remove_suffix(2);
  line = trimmed(trimmed(line, "/*!", ""), " \t", " \t");
  if (line.ends_with("\\n")) line.remove_suffix(2);
  return trimmed(line, "", " \t");
}

}  // namespace

std::string_view name_of(PortKind kind) {
  constexpr std::array<std::string_view, 3> kNames{"required", "optional", "dynamic"};
  return kNames[static_cast<size_t>(kind)];
}

std::optional<AttrType> find_attr_type(std::string_view name) {
  using Element = AttrType::Element;
  constexpr std::array<std::pair<std::string_view, Element>, 9> kElements{{{"Int", Element::Int},
                                                                           {"Float", Element::Float},
                                                                           {"Bool", Element::Bool},
                                                                           {"String", Element::String},
                                                                           {"AscendString", Element::String},
                                                                           {"Type", Element::Type},
                                                                           {"Tensor", Element::Opaque},
                                                                           {"Bytes", Element::Opaque},
                                                                           {"NamedAttrs", Element::Opaque}}};
  constexpr std::string_view kList = "List";
  int depth = 0;
  for (; depth < 2 && name.starts_with(kList); ++depth) name.remove_prefix(kList.size());
  for (const auto& [known, element] : kElements) {
    if (name == known) return AttrType{element, depth};
  }
  return std::nullopt;
}

std::string Attribute::default_text() const {
  if (!default_value.is_null()) return to_text(default_value);
  std::string text = written_default;
  std::erase(text, ' ');
  return text;
}

std::string_view Definition::header() const { return std::string_view(path).substr(path.find_last_of('/') + 1); }

std::string Definition::doc() const {
  std::string text;
  for (size_t start = 0; start < comment.size();) {
    const size_t end = std::min(comment.find('\n', start), comment.size());
    const std::string_view line = unframed(std::string_view(comment).substr(start, end - start));
    if (!line.empty() || !text.ends_with("\n\n")) text.append(line).push_back('\n');
    start = end + 1;
  }
  const auto is_control = [](char c) { return c != '\n' && static_cast<unsigned char>(c) < ' '; };
  std::replace_if(text.begin(), text.end(), is_control, ' ');
  return std::string(trimmed(text, "\n", "\n"));
}

std::string Definition::brief() const {
  constexpr std::string_view kTag = "@brief";
  std::string text = doc();
  if (const size_t tag = text.find(kTag); tag != std::string::npos) text.erase(0, tag + kTag.size());
  if (text.starts_with('@')) return "";
  text.resize(std::min({text.find("\n\n"), text.find("\n@"), text.size()}));
  std::replace(text.begin(), text.end(), '\n', ' ');
  return std::string(trimmed(text, " :", " "));
}

std::string Definition::signature_key() const {
  std::string key = name;
  for (const std::vector<Port>* ports : {&inputs, &outputs, &subgraphs}) {
    key += '\n';
    for (const Port& port : *ports) {
      key += fmt::format("{} {} {} {};", port.name, name_of(port.kind), port.types.variable, to_string(port.types));
    }
  }
  for (const Attribute& attr : attrs) key += fmt::format("\n{} {} {}", attr.name, attr.type, attr.default_text());
  return key;
}

std::string to_string(const PortTypes& types) {
  std::vector<std::string_view> names = type_names(types.allowed);
  names.insert(names.end(), types.unknown.begin(), types.unknown.end());
  std::string text;
  for (const std::string_view name : names) text.append(text.empty() ? "" : ", ").append(name);
  return text;
}

}  // namespace msconv::ge
