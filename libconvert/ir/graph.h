#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ir/attrs.h"
#include "libconvert/ir/dim.h"
#include "libconvert/ir/dtype.h"
#include "libconvert/ir/symbol.h"
#include "libconvert/support/json.h"
#include "libconvert/tensor/tensor.h"

namespace msconv {

inline constexpr std::string_view kDefaultLayout = "DefaultFormat";
inline constexpr std::string_view kFractalNz = "FRACTAL_NZ";

struct TensorType {
  DType dtype = DType::Float32;
  Shape shape;  // As stored, row-major.
  std::string layout{kDefaultLayout};

  bool is_tiled() const { return layout == kFractalNz; }
};

std::string to_string(const TensorType& type);  // "float16[2,3]", then the layout unless it is the default.

struct Constant {
  Tensor data;   // Rounded to the value's type, as a device holds it.
  Json written;  // The number or list as the file or the expansion spells it. Null for a model's weights.
};

struct Contents;  // See ops/contents.h.

using ValueId = size_t;

struct Value {
  std::string name;
  TensorType type;
  bool has_type = true;  // False until check() infers it, where a file declares none.
  std::optional<Constant> constant;
  Location where;
  bool has_rank = true;             // False for the shape [-2], until an input or check() gives the rank.
  bool is_declared_scalar = false;  // A fake output that the file declares [1], whatever its real shape.
  Json extra;                       // Keys of the file that mean nothing to us, kept for the writer.

  bool is_absent = false;                    // Holds the place of an optional operand that the node leaves out.
  std::shared_ptr<const Contents> contents;  // What check() worked out for a small tensor, such as a shape; or null.
};

// A constant with no elements, which stands where a node leaves out an optional operand.
Value absent_operand();

struct Node {
  std::string op;    // As the file spells it, after its dialect's prefix if any. find_op() knows the aliases.
  std::string name;  // In a graph kernel, the name of the first result.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attrs attrs;  // Also holds the settings that a file passes as constant inputs, such as a reduce's axis.
  Location where;
  Json extra;             // Keys of the file that mean nothing to us, kept for the writer.
  std::string origin;     // For a node that an expansion made, the name of the composite's node in the file.
  std::string origin_op;  // And that node's operator.
};

enum class Format { KernelJson, MindIr, Onnx, Ge };

// Nodes are in execution order. An assignment overwrites a graph input, and later nodes read the new contents.
struct Graph {
  std::string name;
  std::string path;           // The file, for messages.
  std::string process;        // "aicore", "cuda", "cpu", or empty.
  std::string ms_version;     // The release that the file names, or empty.
  std::string chip;           // The SoC that the file names, or empty.
  bool is_single_op = false;  // A request for one operator, as against a kernel with an op list.
  Format format = Format::KernelJson;
  int64_t opset = 0;  // The version of ONNX's operators that the nodes mean; 0 for the newest known.
  Json extra;

  SymbolTable symbols;
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  ValueId add_value(Value value);
  const TensorType& type(ValueId id) const { return values[id].type; }
  bool is_model() const { return format != Format::KernelJson; }
};

// The operator as the graph's file spells it: "Conv" for onnx.Conv in an ONNX model.
std::string_view spelled_op(const Graph& graph, const Node& node);

// Whether the node stores its second operand in its first.
bool is_assignment(const Node& node);

// Whether the node is an assignment whose result a device leaves undefined as a kernel output.
bool has_fake_result(const Node& node);

// A tensor that a run leaves behind.
struct Result {
  ValueId value = 0;
  bool is_fake = false;               // Listed only to keep an assignment alive; a device leaves it undefined.
  bool is_overwritten_input = false;  // The input's contents after the last node, also where it is listed as an output.
};

// Declared outputs, then overwritten inputs in the order of the inputs. Composites must have been expanded.
std::vector<Result> results_of(const Graph& graph);

}  // namespace msconv
