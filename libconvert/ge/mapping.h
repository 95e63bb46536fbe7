// What the table of primitives needs to turn one node into calls.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "libconvert/ge/program.h"

namespace msconv::ge {

TypedAttr flag_attr(std::string name, bool value);
TypedAttr int_attr(std::string name, int64_t value);
TypedAttr ints_attr(std::string name, const Sizes& values);
TypedAttr text_attr(std::string name, std::string_view value);
TypedAttr type_attr(std::string name, DType value);

View reshaped(const View& view, Sizes shape);
View with_format(View view, std::string_view format);
std::vector<Operand> variadic(const std::vector<View>& members, std::string_view port);

// One node on its way into a program.
class Mapping {
 public:
  // `views` has the current contents of each value of the graph.
  Mapping(const Graph& graph, const Node& node, Program& program, std::vector<View>& views)
      : graph_(graph), node_(node), program_(program), views_(views) {}

  const Graph& graph() const { return graph_; }
  const Node& node() const { return node_; }
  const Attrs& attrs() const { return node_.attrs; }
  size_t input_count() const { return node_.inputs.size(); }
  const View& input(size_t position) const { return views_[node_.inputs[position]]; }
  const TensorType& input_type(size_t position) const { return graph_.type(node_.inputs[position]); }
  const TensorType& result_type(size_t position = 0) const { return graph_.type(node_.outputs[position]); }
  DType result_dtype() const { return result_type().dtype; }
  Sizes result_shape(size_t position = 0) const { return sizes_of(result_type(position).shape); }

  View constant(Tensor data);
  View scalar(DType dtype, double value);
  Operand setting(const Sizes& values);  // A vector.
  Operand setting(const Sizes& values, Sizes shape);
  Operand scalar_setting(int64_t value) { return setting({value}, {}); }

  // Adds a call with one result, in the format of the first operand. An empty result needs no call.
  View call(std::string_view type, std::vector<Operand> inputs, DType dtype, Sizes shape,
            std::vector<TypedAttr> attrs = {});
  // Adds a call with the node's own results, whose formats are given.
  void call_for_results(std::string_view type, std::vector<Operand> inputs, std::vector<TypedAttr> attrs,
                        const std::vector<std::string>& formats);

  // These add no call where nothing changes.
  View cast(const View& x, DType dtype);
  View broadcast(const View& x, Sizes shape);
  View filled(DType dtype, Sizes shape, double value) { return broadcast(scalar(dtype, value), std::move(shape)); }

  // Gives the node's next result, cast and reshaped to its declared type.
  void add_result(const View& result);
  void overwrite_first_input(const View& contents);

  [[noreturn]] void refuse(std::string_view why) const;

 private:
  View new_slot(DType dtype, Sizes shape);

  const Graph& graph_;
  const Node& node_;
  Program& program_;
  std::vector<View>& views_;
  size_t results_added_ = 0;
};

struct MappedPrimitive {
  std::string_view primitive;
  void (*map)(Mapping&, std::string_view type);
  std::string_view type;  // GE's operator, if its name is not the primitive's.
};

// Define one at namespace scope. That registers its entries.
struct MappingTable {
  MappingTable(std::initializer_list<MappedPrimitive> entries);
};

// Shared by the tables.
View transposed(Mapping& op, const View& x, const Sizes& order);
View padded(Mapping& op, const View& x, const Sizes& before, const Sizes& after, double fill = 0);
View to_fractals(Mapping& op, const View& matrices);
View from_fractals(Mapping& op, const View& fractals);
Sizes broadcast_shape(Sizes a, const Sizes& b);

// For a `ge.*` node.
void call_as_itself(Mapping& op, const Target& target);

}  // namespace msconv::ge
