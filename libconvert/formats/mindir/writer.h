#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libconvert/profiles/profile.h"

namespace msconv::mindir {

// A setting whose encoding depends on the release.
struct Enum {
  std::string_view name;
  int64_t number;
};

struct Tuple {
  std::vector<ValueId> elements;
};

// A list is written as a tuple, and null as None.
using Argument = std::variant<ValueId, Tuple, Json, DType, Enum, Tensor>;

struct NamedArgument {
  std::string_view name;
  Argument value;
};

// A node as MindSpore takes it.
struct Form {
  std::string_view primitive;
  std::vector<Argument> inputs;
  std::vector<NamedArgument> settings;    // Attributes, or in later releases further inputs in this order.
  std::vector<NamedArgument> attributes;  // In every release.
  bool gives_tuple = false;
};

inline bool has_settings_as_inputs(const Profile& release) { return release.traits.flag("mindir_settings_are_inputs"); }

// `forms` has an entry for each node, and values have unique names. Weights go from where they lie to the file. Those
// that would pass protobuf's limit of 2 GiB go to `path` + ".data_0", ".data_1" and so on.
void write_model(const Graph& graph, const std::vector<Form>& forms, const Profile& release, const std::string& path);

}  // namespace msconv::mindir
