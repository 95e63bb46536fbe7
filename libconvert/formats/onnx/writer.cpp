#include "libconvert/formats/onnx/writer.h"

#include <algorithm>

#include "libconvert/formats/wire.h"
#include "libconvert/ir/dim_expr.h"
#include "libconvert/ops/onnx/conventions.h"
#include "libconvert/support/files.h"
#include "proto/onnx.pb.h"

namespace msconv {
namespace {

using onnx::AttributeProto;

constexpr uint64_t kMostInlineBytes = (uint64_t{2} << 30) - (uint64_t{64} << 20);
constexpr size_t kSmallestExternalBytes = 1024;  // Shape inference has to see the small ones.
constexpr size_t kExternalAlignment = 4096;

void describe(const Tensor& data, onnx::TensorProto& tensor) {
  tensor.set_data_type(onnx_ops::type_number(data.dtype()));
  for (const int64_t size : data.shape()) tensor.add_dims(size);
}

void write_list(const Json::Array& list, AttributeProto& attribute) {
  const auto has = [&](auto is_kind) { return std::any_of(list.begin(), list.end(), is_kind); };
  if (has([](const Json& item) { return item.is_string(); })) {
    attribute.set_type(AttributeProto::STRINGS);
    for (const Json& item : list) attribute.add_strings(item.as_string());
  } else if (has([](const Json& item) { return !item.is_int(); })) {
    attribute.set_type(AttributeProto::FLOATS);
    for (const Json& item : list) attribute.add_floats(static_cast<float>(item.as_double()));
  } else {
    attribute.set_type(AttributeProto::INTS);
    for (const Json& item : list) attribute.add_ints(item.as_int());
  }
}

void write_attribute(const Json& value, AttributeProto& attribute) {
  if (value.is_array()) return write_list(value.as_array(), attribute);
  if (value.is_object()) {
    const Tensor data = onnx_ops::tensor_of_attribute(value);
    attribute.set_type(AttributeProto::TENSOR);
    describe(data, *attribute.mutable_t());
    attribute.mutable_t()->set_raw_data(std::string(bytes_of(data)));
  } else if (value.is_string()) {
    attribute.set_type(AttributeProto::STRING);
    attribute.set_s(value.as_string());
  } else if (value.is_int()) {
    attribute.set_type(AttributeProto::INT);
    attribute.set_i(value.as_int());
  } else {
    attribute.set_type(AttributeProto::FLOAT);
    attribute.set_f(static_cast<float>(value.as_double()));
  }
}

void write_node(const Graph& graph, const Node& node, onnx::NodeProto& written) {
  written.set_name(node.name);
  written.set_op_type(node.op.substr(onnx_ops::kPrefix.size()));
  for (const ValueId id : node.inputs) written.add_input(graph.values[id].is_absent ? "" : graph.values[id].name);
  for (const ValueId id : node.outputs) written.add_output(graph.values[id].name);
  for (const auto& [name, value] : node.attrs.members()) {
    AttributeProto& attribute = *written.add_attribute();
    attribute.set_name(name);
    write_attribute(value, attribute);
  }
}

void declare(const Value& value, onnx::ValueInfoProto& info) {
  info.set_name(value.name);
  onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx_ops::type_number(value.type.dtype));
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const Dim& size : value.type.shape) {
    onnx::TensorShapeProto::Dimension& dimension = *shape.add_dim();
    if (size.is_static()) dimension.set_dim_value(size.size());
    if (const std::string* symbol = as_symbol(size)) dimension.set_dim_param(*symbol);
  }
}

// The oldest that has the opset, but none in which weights have to be inputs too.
int64_t ir_version_for(int64_t opset) { return opset >= 21 ? 10 : opset >= 19 ? 9 : opset >= 15 ? 8 : 7; }

class Weights {
 public:
  Weights(const Graph& graph, const std::string& path) : path_(path + ".data") {
    uint64_t total = 0;
    for (const Value& value : graph.values) total += value.constant ? value.constant->data.byte_size() : 0;
    is_split_ = total > kMostInlineBytes;
  }

  WireMessage initializer(const Value& value) {
    const Tensor& data = value.constant->data;
    onnx::TensorProto tensor;
    tensor.set_name(value.name);
    describe(data, tensor);
    const bool is_external = is_split_ && data.byte_size() >= kSmallestExternalBytes;
    if (is_external) refer(tensor, bytes_of(data));
    WireMessage message(tensor.SerializeAsString());
    if (!is_external) message.add_bytes(onnx::TensorProto::kRawDataFieldNumber, bytes_of(data));
    return message;
  }

  void write() const {
    if (is_split_) write_file(path_, pieces_);
  }

 private:
  void refer(onnx::TensorProto& tensor, std::string_view bytes) {
    const auto add = [&](const char* key, const std::string& value) {
      onnx::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    add("location", path_.substr(path_.rfind('/') + 1));
    add("offset", std::to_string(size_));
    add("length", std::to_string(bytes.size()));
    const size_t gap = (kExternalAlignment - bytes.size() % kExternalAlignment) % kExternalAlignment;
    pieces_.insert(pieces_.end(), {bytes, std::string_view(zeros_).substr(0, gap)});
    size_ += bytes.size() + gap;
  }

  std::string path_;
  std::string zeros_ = std::string(kExternalAlignment, '\0');
  bool is_split_ = false;
  std::vector<std::string_view> pieces_;
  uint64_t size_ = 0;
};

}  // namespace

void write_onnx(const Graph& graph, const std::string& path) {
  onnx::GraphProto structure;
  structure.set_name(graph.name.empty() ? "graph" : graph.name);
  for (const Node& node : graph.nodes) write_node(graph, node, *structure.add_node());
  for (const ValueId id : graph.inputs) declare(graph.values[id], *structure.add_input());
  for (const ValueId id : graph.outputs) declare(graph.values[id], *structure.add_output());

  WireMessage whole_graph(structure.SerializeAsString());
  Weights weights(graph, path);
  for (const Value& value : graph.values) {
    if (!value.constant || value.is_absent) continue;
    whole_graph.add_message(onnx::GraphProto::kInitializerFieldNumber, weights.initializer(value));
  }

  onnx::ModelProto header;
  header.set_ir_version(ir_version_for(graph.opset));
  header.set_producer_name("msconv");
  header.add_opset_import()->set_version(graph.opset);
  WireMessage model(header.SerializeAsString());
  model.add_message(onnx::ModelProto::kGraphFieldNumber, std::move(whole_graph));
  weights.write();
  model.write(path);
}

}  // namespace msconv
