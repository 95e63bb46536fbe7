// What a MindIR attribute holds, in either dialect. Private to the reader. Each function throws RuleError.
#pragma once

#include <optional>
#include <vector>

#include "libconvert/formats/mindir/storage.h"

namespace msconv::mindir {

bool holds_state(const mind_ir::AttributeProto& attribute);  // What orders side effects. It carries no data.
bool holds_tensor(const mind_ir::AttributeProto& attribute);
bool holds_sequence(const mind_ir::AttributeProto& attribute);  // With an entry of `values` for each element.

// A number, bool, string, type name, none, or nested list of those. Empty for anything else, such as a function.
std::optional<Json> literal_of(const mind_ir::AttributeProto& attribute);

// A small tensor as a number or a flat list.
Json literal_of(const Tensor& tensor);

// Whether a node's attribute is the type of its result, as against a setting.
bool declares_result(const mind_ir::AttributeProto& attribute);

// What a node says of its result.
struct Declaration {
  bool is_tuple = false;      // Of tensors. A tuple of sizes is one vector to us, and has no declaration.
  std::vector<Value> values;  // Without names.
};

Declaration declaration_of(const mind_ir::NodeProto& node);

}  // namespace msconv::mindir
