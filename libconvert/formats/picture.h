// A graph for people to look at: as a listing, as Graphviz DOT and as SVG. The graph need not be valid.
#pragma once

#include <string>
#include <vector>

#include "libconvert/ir/graph.h"

namespace msconv {

std::string type_text(const Value& value);  // As to_string(TensorType), with "?" for what is unknown.

// "y = ReduceSum(x, axis=[1])". Leaves out the attributes that are only hints to a compiler.
std::string node_text(const Graph& graph, const Node& node);

// Boxes and arrows, with no positions yet.
struct Picture {
  enum class Kind { Input, Constant, Operator, Output };
  struct Box {
    Kind kind;
    std::vector<std::string> lines;  // Short, printable, valid UTF-8.
    std::vector<size_t> sources;     // The boxes that point at this one, in the order of the operands.
    std::string node;                // The name of an operator's node, or of an output's value.
    std::string mark;                // A word for a page's style sheet: the class of the box's group in SVG.
  };

  std::string title;
  std::vector<Box> boxes;
  bool may_wrap = false;  // If it is tall, into columns side by side.
};

// A model's constants are lines in their readers' boxes, and a large model's shape arithmetic is left out.
Picture picture_of(const Graph& graph);
std::string_view fill_colour(Picture::Kind kind);

std::string to_dot(const Picture& picture);

// Throws Error if the picture is too large to lay out.
std::string to_svg(const Picture& picture);

}  // namespace msconv
