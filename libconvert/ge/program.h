// A graph as calls of the Graph Engine's operators, for a device to run or a writer to save.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ge/definition.h"
#include "libconvert/ir/graph.h"
#include "libconvert/profiles/profile.h"

namespace msconv::ge {

inline constexpr std::string_view kPlainFormat = "ND";

// Holds one tensor, and is written once: it is an input, a constant, or a result of one call.
struct Slot {
  DType dtype = DType::Float32;
  Sizes shape;
  std::optional<Tensor> constant;  // An empty result, which no call computes, is a constant too.
};

// A slot's elements under a shape. Where that is not the slot's own, it stands for a reshape that moves no data.
struct View {
  size_t slot = 0;
  DType dtype = DType::Float32;
  Sizes shape;
  std::string format{kPlainFormat};  // As GE spells it.

  bool is_empty() const { return element_count(shape) == 0; }
};

struct Operand {
  enum class Kind {
    Data,
    Setting,  // The compiler needs its contents, such as axes. The slot is a constant or an input.
    Absent,   // Keeps the place of an optional port.
  };

  Operand(View of = {}, Kind as = Kind::Data) : view(std::move(of)), kind(as) {}

  View view;
  Kind kind;
  std::string dynamic_port;  // The name of the variadic port that it belongs to, or empty.
};

struct TypedAttr {
  std::string name;
  AttrType type;
  Json value;  // An element of the kind Type is its number, as type_of() gives it.
};

struct OpCall {
  std::string type;  // As in "ReduceSum".
  std::vector<Operand> inputs;
  std::vector<TypedAttr> attrs;
  std::vector<View> outputs;  // New slots, under their own shapes.
  std::string node;           // The name of the node that it computes or helps to compute.
};

// No call works in place. An assignment only changes the slot that later nodes read.
struct Program {
  std::vector<Slot> slots;
  std::vector<size_t> inputs;  // A slot for each input of the graph.
  std::vector<OpCall> calls;   // In execution order.
  std::vector<View> results;   // One for each of results_of().
};

// Takes a checked graph with static sizes, of primitives and `ge.*` operators; the latter are called as themselves.
// Nodes that no result needs are left out. Throws an Error that names the first node that GE has no operator for.
Program make_program(const Graph& graph, const Target& target);

std::vector<std::string_view> mapped_primitives();  // Sorted.

}  // namespace msconv::ge
