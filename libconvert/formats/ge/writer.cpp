#include "libconvert/formats/ge/writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "libconvert/formats/ge/encodings.h"
#include "libconvert/formats/wire.h"
#include "libconvert/ge/binding.h"
#include "libconvert/ge/catalog.h"
#include "libconvert/ge/signature.h"
#include "libconvert/ops/ge/lookup.h"
#include "libconvert/support/files.h"

namespace msconv {
namespace {

using Element = ge::AttrType::Element;

template <typename Holder>
ge_ir::AttrDef& add_attr(Holder& holder, std::string_view name) {
  ge_ir::Entry& entry = *holder.add_attr();
  entry.set_key(std::string(name));
  return *entry.mutable_value();
}

// For an attribute that no signature names.
ge::AttrType evident_type(const Json& value) {
  if (value.is_array()) {
    const ge::AttrType item = value.as_array().empty() ? ge::AttrType{Element::Int} : evident_type(value.as_array()[0]);
    return {item.element, item.depth + 1};
  }
  if (value.is_number()) return {value.is_int() ? Element::Int : Element::Float};
  return {value.is_bool() ? Element::Bool : value.is_string() ? Element::String : Element::Opaque};
}

int64_t type_number(const Json& value) {
  if (!value.is_string()) return value.as_int();
  const std::optional<ge::Type> type = ge::find_type(value.as_string());
  return static_cast<int64_t>(type ? *type : ge::type_of(parse_dtype(value.as_string()).value()));
}

void set_list(ge_ir::ListValue& list, Element element, const Json::Array& items) {
  constexpr std::array kListTypes{ge_ir::VT_LIST_INT,    ge_ir::VT_LIST_FLOAT,     ge_ir::VT_LIST_BOOL,
                                  ge_ir::VT_LIST_STRING, ge_ir::VT_LIST_DATA_TYPE, ge_ir::VT_LIST_NONE};
  list.set_val_type(kListTypes[static_cast<size_t>(element)]);
  for (const Json& item : items) {
    if (element == Element::Int) list.add_i(item.as_int());
    if (element == Element::Float) list.add_f(static_cast<float>(number_of(item)));
    if (element == Element::Bool) list.add_b(item.as_bool());
    if (element == Element::String) list.add_s(item.as_string());
    if (element == Element::Type) list.add_dt(type_number(item));
  }
}

void set_value(ge_ir::AttrDef& attr, ge::AttrType type, const Json& value) {
  if (type.depth == 1) return set_list(*attr.mutable_list(), type.element, value.as_array());
  if (type.depth > 1) {
    for (const Json& items : value.as_array()) {
      ge_ir::IntRow& row = *attr.mutable_list_list_int()->add_list_list_i();
      for (const Json& item : items.as_array()) row.add_list_i(item.as_int());
    }
    return;
  }
  if (type.element == Element::Int) attr.set_i(value.as_int());
  if (type.element == Element::Float) attr.set_f(static_cast<float>(number_of(value)));
  if (type.element == Element::Bool) attr.set_b(value.as_bool());
  if (type.element == Element::String) attr.set_s(value.as_string());
  if (type.element == Element::Type) attr.set_dt(type_number(value));
}

template <typename Holder>
void add_evident(Holder& holder, std::string_view name, const Json& value) {
  set_value(add_attr(holder, name), evident_type(value), value);
}

void describe(ge_ir::TensorDescriptor& descriptor, const TensorType& type, std::string_view stated_format) {
  const std::string name(ge::type_name(ge::type_of(type.dtype)));
  ge_ir::DataType dtype = ge_ir::DT_UNDEFINED;
  ge_ir::DataType_Parse(name, &dtype);
  descriptor.set_dtype(dtype);
  Sizes sizes;
  for (const Dim& size : type.shape) sizes.push_back(size.is_static() ? size.size() : -1);
  descriptor.mutable_shape()->mutable_dim()->Add(sizes.begin(), sizes.end());
  const bool is_blocked = type.layout == "NC1HWC0";
  const std::string format = is_blocked ? type.layout : std::string(stated_format.empty() ? "ND" : stated_format);
  descriptor.set_layout(format);
  if (is_blocked) return;
  add_evident(descriptor, "origin_format", format);
  add_evident(descriptor, "origin_shape", sizes);
  add_evident(descriptor, "origin_data_type", name);
}

// The message's own fields, then the one message or run of bytes that it gains.
WireMessage around(const google::protobuf::MessageLite& own, int field, WireMessage inner) {
  WireMessage outer(own.SerializeAsString());
  outer.add_message(field, std::move(inner));
  return outer;
}

class Writer {
 public:
  Writer(const Graph& graph, const Target& target) : graph_(graph), target_(target), edges_(graph.values.size()) {
    main_.set_name(graph.name.empty() ? "main" : graph.name);
    // Inputs keep their names, whatever the nodes are called.
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      ge_ir::OpDef& op = add_source("Data", graph.inputs[i]);
      *op.add_input_desc() = op.output_desc(0);
      op.add_input("");
      add_evident(op, "index", i);
      main_.add_input(edges_[graph.inputs[i]]);
    }
    for (const Node& node : graph.nodes) add_node(node);
    add_outputs();
  }

  void write(Encoding encoding, const std::string& path) {
    ge_ir::ModelDef model;
    model.set_name(main_.name());
    model.set_version(1);
    if (encoding == Encoding::Binary) return around(model, ge_ir::ModelDef::kGraphFieldNumber, streamed()).write(path);
    for (const auto& [position, id] : weights_) {
      ge_ir::TensorDef& tensor = *add_attr(*main_.mutable_op(position), "value").mutable_t();
      *tensor.mutable_desc() = main_.op(position).output_desc(0);
      tensor.set_data(std::string(bytes_of(graph_.values[id].constant->data)));
    }
    *model.add_graph() = std::move(main_);
    write_file(path, {ge_format::encode_as_text(model, encoding)});
  }

 private:
  WireMessage streamed() {
    google::protobuf::RepeatedPtrField<ge_ir::OpDef> ops;
    ops.Swap(main_.mutable_op());
    WireMessage encoded(main_.SerializeAsString());
    for (int position = 0; position < ops.size(); ++position) {
      const auto weight = weights_.find(position);
      encoded.add_message(ge_ir::GraphDef::kOpFieldNumber, weight == weights_.end()
                                                               ? WireMessage(ops[position].SerializeAsString())
                                                               : with_value(ops[position], weight->second));
    }
    return encoded;
  }

  WireMessage with_value(const ge_ir::OpDef& op, ValueId id) const {
    ge_ir::TensorDef described;
    *described.mutable_desc() = op.output_desc(0);
    WireMessage tensor(described.SerializeAsString());
    tensor.add_bytes(ge_ir::TensorDef::kDataFieldNumber, bytes_of(graph_.values[id].constant->data));
    ge_ir::Entry entry;
    entry.set_key("value");
    WireMessage attr = around(ge_ir::AttrDef(), ge_ir::AttrDef::kTFieldNumber, std::move(tensor));
    return around(op, ge_ir::OpDef::kAttrFieldNumber, around(entry, ge_ir::Entry::kValueFieldNumber, std::move(attr)));
  }

  ge_ir::OpDef& add_op(std::string_view type, const std::string& wanted_name) {
    std::string name = wanted_name;
    while (!names_.insert(name).second) name = fmt::format("{}_{}", name, names_.size());
    ge_ir::OpDef& op = *main_.add_op();
    op.set_name(name);
    op.set_type(std::string(type));
    return op;
  }

  ge_ir::OpDef& add_source(std::string_view type, ValueId id, std::string_view format = "") {
    ge_ir::OpDef& op = add_op(type, graph_.values[id].name);
    describe(*op.add_output_desc(), graph_.type(id), format);
    edges_[id] = op.name() + ":0";
    return op;
  }

  void add_if_constant(ValueId id, std::string_view format) {
    if (!edges_[id].empty() || !graph_.values[id].constant || graph_.values[id].is_absent) return;
    weights_[main_.op_size()] = id;
    add_source("Const", id, format);
  }

  const ge::Definition* definition_of(std::string_view type) const {
    if (target_.ge_ops != nullptr && !target_.ge_ops->find(type).empty()) return &target_.ge_ops->find(type).front();
    const ge::Definition* of_graphs = ge_ops::find_graph_definition(type);
    return of_graphs != nullptr ? of_graphs : ge::find_builtin(type);
  }

  std::string format_of(const Node& node, size_t position) const {
    const Json* formats = node.attrs.find(ge_ops::kInputFormats);
    if (formats != nullptr) return formats->as_array().at(position).as_string();
    const TensorType& type = graph_.type(node.inputs[position]);
    if (type.layout != kDefaultLayout) return type.layout;
    const std::string implied = node.attrs.text("data_format", "");
    return implied.size() == type.shape.size() ? implied : "";
  }

  void add_node(const Node& node) {
    for (size_t i = 0; i < node.inputs.size(); ++i) add_if_constant(node.inputs[i], format_of(node, i));
    const std::string type = node.op.substr(ge::kOpPrefix.size());
    ge_ir::OpDef& op = add_op(type, node.name);
    const Sizes skipped = node.attrs.integers(ge::kSkippedInputs, {});
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      while (std::count(skipped.begin(), skipped.end(), op.input_size()) > 0) add_unconnected(op);
      if (graph_.values[node.inputs[i]].is_absent) {
        add_unconnected(op);
        continue;
      }
      op.add_input(edges_[node.inputs[i]]);
      describe(*op.add_input_desc(), graph_.type(node.inputs[i]), format_of(node, i));
    }
    // A result has the format of the first operand of its rank.
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const TensorType& result = graph_.type(node.outputs[i]);
      const auto like = std::find_if(op.input_desc().begin(), op.input_desc().end(), [&](const auto& input) {
        return input.shape().dim_size() == std::ssize(result.shape) && input.layout() != "NC1HWC0";
      });
      describe(*op.add_output_desc(), result, like == op.input_desc().end() ? "" : like->layout());
      edges_[node.outputs[i]] = fmt::format("{}:{}", op.name(), i);
    }
    const ge::Definition* definition = definition_of(type);
    add_attributes(op, node.attrs, definition);
    if (definition == nullptr) return;
    name_ports(op, "_input_name", definition->inputs, *op.mutable_input_desc());
    name_ports(op, "_output_name", definition->outputs, *op.mutable_output_desc());
  }

  static void add_unconnected(ge_ir::OpDef& op) {
    op.add_input("");
    op.add_input_desc()->set_layout("RESERVED");
  }

  // A default goes too, since the release that reads the file may have another.
  static void add_attributes(ge_ir::OpDef& op, Attrs attrs, const ge::Definition* definition) {
    for (size_t i = 0; definition != nullptr && i < definition->attrs.size(); ++i) {
      const ge::Attribute& attr = definition->attrs[i];
      const Json& value = attrs.has(attr.name) ? *attrs.find(attr.name) : attr.default_value;
      const ge::AttrType type = ge::find_attr_type(attr.type).value_or(ge::AttrType{});
      if (!value.is_null() && type.element != Element::Opaque) set_value(add_attr(op, attr.name), type, value);
      attrs.erase(attr.name);
    }
    for (const auto& [name, value] : attrs.members()) {
      if (!name.starts_with('_') && !value.is_null()) add_evident(op, name, value);
    }
  }

  // The members of a dynamic port are numbered: x0, x1, ...
  static void name_ports(ge_ir::OpDef& op, const std::string& attr, const std::vector<ge::Port>& ports,
                         google::protobuf::RepeatedPtrField<ge_ir::TensorDescriptor>& descriptors) {
    const auto bound = ge::bind_by_count(ports, static_cast<size_t>(descriptors.size()));
    if (!bound || bound->empty()) return;
    Json::Array names;
    Sizes positions;
    size_t members = 0;
    for (ge_ir::TensorDescriptor& descriptor : descriptors) {
      const ge::Port& port = (*bound)[names.size()].front();
      descriptor.set_name(port.kind == ge::PortKind::Dynamic ? port.name + std::to_string(members++) : port.name);
      positions.push_back(std::ssize(names));
      names.emplace_back(descriptor.name());
    }
    add_evident(op, attr + "_key", std::move(names));
    add_evident(op, attr + "_value", positions);
  }

  void add_outputs() {
    for (const ValueId id : graph_.outputs) add_if_constant(id, "");
    ge_ir::OpDef& op = add_op("NetOutput", "Node_Output");
    Json::Array names;
    for (const ValueId id : graph_.outputs) {
      op.add_input(edges_[id]);
      main_.add_output(edges_[id]);
      describe(*op.add_input_desc(), graph_.type(id), "");
      names.emplace_back(graph_.values[id].name);
    }
    add_evident(op, ge_format::kOutputNames, std::move(names));
  }

  const Graph& graph_;
  const Target& target_;
  ge_ir::GraphDef main_;
  std::vector<std::string> edges_;  // By value.
  std::map<int, ValueId> weights_;  // By the position of the Const, which gets its value last.
  std::set<std::string> names_;
};

}  // namespace

void write_ge(const Graph& graph, const Target& target, Encoding encoding, const std::string& path) {
  Writer(graph, target).write(encoding, path);
}

}  // namespace msconv
