// What a REG_OP definition says about an operator.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ge/types.h"
#include "libconvert/support/json.h"

namespace msconv::ge {

// The element types that a port takes.
struct PortTypes {
  TypeSet allowed;
  std::vector<std::string> unknown;  // Names that mean nothing to us, sorted.
  std::string variable;              // Ports that share a variable have the same type.
  std::string written;

  // Whether a type outside `allowed` is known to be refused.
  bool is_complete() const { return allowed.any() && unknown.empty(); }
};

enum class PortKind { Required, Optional, Dynamic };

std::string_view name_of(PortKind kind);  // "required", "optional" or "dynamic"

struct Port {
  std::string name;
  PortKind kind = PortKind::Required;
  PortTypes types;  // Empty for a subgraph.
};

// An attribute's type, taken apart: ListListInt is Int at depth 2.
struct AttrType {
  enum class Element { Int, Float, Bool, String, Type, Opaque };
  Element element = Element::Opaque;
  int depth = 0;

  bool operator==(const AttrType&) const = default;
};

std::optional<AttrType> find_attr_type(std::string_view name);

struct Attribute {
  std::string name;
  std::string type;  // As in "ListInt".
  bool is_required = false;
  Json default_value;  // Null if required, or if the default is no number, string, type or list of them.
  std::string written_default;

  std::string default_text() const;  // The same for every spelling of a value.
};

struct Definition {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> subgraphs;
  std::vector<Attribute> attrs;

  std::string path;  // Empty if built in.
  Location where;
  std::string comment;  // The one just before it, as written.

  std::string_view header() const;  // The file's name without its folder.
  std::string doc() const;          // The comment without its frame.
  std::string brief() const;        // Its @brief paragraph, on one line.

  // Equal for definitions that differ only in spelling or in place.
  std::string signature_key() const;
};

// The types as a reader wants them: "DT_FLOAT, DT_FLOAT16", then any unknown names.
std::string to_string(const PortTypes& types);

}  // namespace msconv::ge
