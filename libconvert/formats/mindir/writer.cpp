#include "libconvert/formats/mindir/writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "libconvert/formats/mindir/codes.h"
#include "libconvert/formats/wire.h"
#include "libconvert/support/files.h"
#include "proto/mind_ir.pb.h"

namespace msconv::mindir {
namespace {

using mind_ir::AttributeProto;
using mind_ir::TensorProto;

constexpr uint64_t kMostInlineBytes = (uint64_t{2} << 30) - (uint64_t{64} << 20);
constexpr uint64_t kDataFileBytes = uint64_t{1} << 30;  // MindSpore reads a data file whole.
constexpr size_t kDataAlignment = 64;

constexpr int kPrimitive = 1;
constexpr int kPrimitiveFunction = 2;
constexpr int64_t kVersionWithAttributes = 1;
constexpr int64_t kVersionWithFunctions = 2;

void describe(DType dtype, const Shape& shape, TensorProto& tensor) {
  tensor.set_data_type(code_of(dtype));
  for (const Dim& size : shape) tensor.add_dims(size.is_static() ? size.size() : -1);
}

// An element of a tuple keeps its value in the lists.
void encode(const Json& value, AttributeProto& attribute, bool is_element) {
  if (value.is_null()) {
    attribute.set_type(kNone);
  } else if (value.is_array()) {
    attribute.set_type(kTuple);
    for (const Json& element : value.as_array()) encode(element, *attribute.add_values(), true);
  } else if (value.is_string()) {
    attribute.set_type(kString);
    is_element ? attribute.add_strings(value.as_string()) : attribute.set_s(value.as_string());
  } else if (value.is_bool() || value.is_int()) {
    attribute.set_type(value.is_bool() ? kBool : kInt64);
    const int64_t whole = value.is_bool() ? int64_t{value.as_bool()} : value.as_int();
    is_element ? attribute.add_ints(whole) : attribute.set_i(whole);
  } else {
    attribute.set_type(kFloat);
    const auto number = static_cast<float>(value.as_double());
    is_element ? attribute.add_floats(number) : attribute.set_f(number);
  }
}

void encode(const Argument& argument, AttributeProto& attribute, bool uses_numbers) {
  if (const auto* value = std::get_if<Json>(&argument)) return encode(*value, attribute, false);
  if (const auto* choice = std::get_if<Enum>(&argument)) {
    return encode(uses_numbers ? Json(choice->number) : Json(choice->name), attribute, false);
  }
  const auto* type = std::get_if<DType>(&argument);
  if (type != nullptr && uses_numbers) return encode(Json(number_of_type(*type)), attribute, false);
  attribute.set_type(kTensors);
  TensorProto& tensor = *attribute.add_tensors();
  tensor.set_name(type != nullptr ? "tensor0" : "value0");
  if (type != nullptr) return tensor.set_data_type(code_of(*type));
  const auto& data = std::get<Tensor>(argument);
  describe(data.dtype(), shape_of(data.shape()), tensor);
  tensor.set_raw_data(std::string(bytes_of(data)));
}

// Each file starts with a header whose first byte says little-endian.
class DataFiles {
 public:
  explicit DataFiles(std::string model_path) : model_path_(std::move(model_path)) {}

  void add(std::string_view bytes, TensorProto::ExternalData& place) {
    if (files_.empty() || (size_ > kDataAlignment && size_ + bytes.size() > kDataFileBytes)) {
      files_.push_back({header_});
      size_ = kDataAlignment;
    }
    const std::string path = path_of(files_.size() - 1);
    place.set_location(path.substr(path.rfind('/') + 1));
    place.set_offset(static_cast<int64_t>(size_));
    place.set_length(static_cast<int64_t>(bytes.size()));
    const size_t gap = (kDataAlignment - bytes.size() % kDataAlignment) % kDataAlignment;
    files_.back().insert(files_.back().end(), {bytes, std::string_view(header_).substr(1, gap)});
    size_ += bytes.size() + gap;
  }

  void write() const {
    for (size_t i = 0; i < files_.size(); ++i) write_file(path_of(i), files_[i]);
  }

 private:
  std::string path_of(size_t file) const { return fmt::format("{}.data_{}", model_path_, file); }

  std::string model_path_;
  std::string header_ = '\1' + std::string(kDataAlignment - 1, '\0');
  std::vector<std::vector<std::string_view>> files_;
  uint64_t size_ = 0;
};

class Writer {
 public:
  Writer(const Graph& graph, const Profile& release)
      : graph_(graph), has_functions_(has_settings_as_inputs(release)), names_(graph.values.size()) {
    std::string name = graph.name.empty() ? "graph" : graph.name;
    std::replace(name.begin(), name.end(), ':', '_');
    prefix_ = name + ":";
    for (const Value& value : graph.values) taken_.insert(value.name);
    structure_.set_name(taken_.contains(name) ? prefix_ : name);  // The loader looks both up in one table.
    header_.set_ir_version("0.1.1");
    header_.set_producer_name("msconv");
    header_.set_model_version(release.name);
    header_.set_little_endian(true);
    header_.set_mind_ir_version(has_functions_ ? kVersionWithFunctions : kVersionWithAttributes);
  }

  void write(const std::vector<Form>& forms, const std::string& path) {
    for (const ValueId id : graph_.inputs) declare(id, names_[id] = graph_.values[id].name, *structure_.add_input());
    for (size_t i = 0; i < forms.size(); ++i) add(graph_.nodes[i], forms[i]);
    if (graph_.outputs.size() == 1) {
      declare(graph_.outputs[0], reference(graph_.outputs[0]), *structure_.add_output());
    } else {
      structure_.add_output()->set_name(reference(Tuple{graph_.outputs}));
    }

    WireMessage whole_graph(structure_.SerializeAsString());
    uint64_t total = whole_graph.size();
    for (const ValueId id : weights_) total += graph_.values[id].constant->data.byte_size();
    DataFiles files(path);
    for (const ValueId id : weights_) {
      whole_graph.add_message(mind_ir::GraphProto::kParameterFieldNumber,
                              parameter(id, total > kMostInlineBytes ? &files : nullptr));
    }
    WireMessage model(header_.SerializeAsString());
    model.add_message(mind_ir::ModelProto::kGraphFieldNumber, std::move(whole_graph));
    files.write();
    model.write(path);
  }

 private:
  void declare(ValueId id, const std::string& name, mind_ir::ValueInfoProto& info) const {
    info.set_name(name);
    describe(graph_.type(id).dtype, graph_.type(id).shape, *info.add_tensor());
  }

  WireMessage parameter(ValueId id, DataFiles* files) const {
    const Value& weight = graph_.values[id];
    TensorProto tensor;
    tensor.set_name(names_[id]);
    tensor.set_ref_key(weight.name);
    describe(weight.type.dtype, weight.type.shape, tensor);
    if (files != nullptr) files->add(bytes_of(weight.constant->data), *tensor.mutable_external_data());
    WireMessage message(tensor.SerializeAsString());
    if (files == nullptr) message.add_bytes(TensorProto::kRawDataFieldNumber, bytes_of(weight.constant->data));
    return message;
  }

  std::string own_name(const std::string& stem) {
    std::string name = prefix_ + stem;
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  mind_ir::NodeProto& add_node(const std::string& output) {
    const std::string name = output.empty() ? own_name(std::to_string(structure_.node_size())) : output;
    mind_ir::NodeProto& node = *structure_.add_node();
    node.set_name(name);
    node.add_output(name);
    return node;
  }

  // Calls with the same attributes do not share a primitive, since MindSpore records inferred ones on it.
  mind_ir::PrimitiveProto& add_primitive(std::string_view op, mind_ir::NodeProto& node,
                                         const std::vector<std::string>& inputs) {
    mind_ir::PrimitiveProto& primitive = *header_.add_primitives();
    primitive.set_name(fmt::format("{}:{}", op, header_.primitives_size()));
    primitive.set_op_type(std::string(op));
    primitive.set_prim_type(kPrimitive);
    node.set_op_type(std::string(kReference) + primitive.name());
    for (const std::string& input : inputs) node.add_input(input);
    return primitive;
  }

  std::string add_structure(std::string_view op, const std::vector<std::string>& inputs, const std::string& output) {
    mind_ir::NodeProto& node = add_node(output);
    add_primitive(op, node, inputs);
    return node.name();
  }

  std::string add_constant(const Argument& value, const std::string& output) {
    mind_ir::NodeProto& node = add_node(output);
    node.set_op_type("Constant");
    AttributeProto& attribute = *node.add_attribute();
    attribute.set_name("value");
    encode(value, attribute, has_functions_);
    return node.name();
  }

  // The name of the argument in the file. A constant is added when it is first met.
  std::string reference(const Argument& argument) {
    if (const auto* tuple = std::get_if<Tuple>(&argument)) {
      std::vector<std::string> elements;
      elements.reserve(tuple->elements.size());
      for (const ValueId id : tuple->elements) elements.push_back(reference(id));
      return add_structure("MakeTuple", elements, "");
    }
    const auto* id = std::get_if<ValueId>(&argument);
    if (id == nullptr) return add_constant(argument, "");
    std::string& name = names_[*id];
    if (!name.empty()) return name;
    const Value& value = graph_.values[*id];
    const Tensor data = value.constant.value().data.reshaped(sizes_of(value.type.shape));
    if (data.size() <= 1) return name = add_constant(data, value.name);
    weights_.push_back(*id);
    return name = own_name(value.name);
  }

  void add(const Node& node, const Form& form) {
    std::vector<std::string> inputs;
    inputs.reserve(form.inputs.size() + form.settings.size());
    for (const Argument& input : form.inputs) inputs.push_back(reference(input));
    std::vector<NamedArgument> attributes = form.attributes;
    for (const NamedArgument& setting : form.settings) {
      has_functions_ ? inputs.push_back(reference(setting.value)) : attributes.push_back(setting);
    }
    for (const ValueId id : node.outputs) names_[id] = graph_.values[id].name;

    mind_ir::NodeProto& written = add_node(form.gives_tuple ? "" : names_[node.outputs[0]]);
    written.set_domain(node.name);
    mind_ir::PrimitiveProto& primitive = add_primitive(form.primitive, written, inputs);
    if (has_functions_ && !form.settings.empty()) primitive.set_prim_type(kPrimitiveFunction);
    for (const auto& [name, value] : attributes) {
      AttributeProto& attribute = *primitive.add_attribute();
      attribute.set_name(std::string(name));
      encode(value, attribute, false);
    }
    for (size_t i = 0; form.gives_tuple && i < node.outputs.size(); ++i) {
      add_structure("TupleGetItem", {written.name(), reference(Json(static_cast<int64_t>(i)))},
                    names_[node.outputs[i]]);
    }
  }

  const Graph& graph_;
  bool has_functions_;
  std::string prefix_;
  std::vector<std::string> names_;  // By value; empty until it is in the file.
  std::unordered_set<std::string> taken_;
  std::vector<ValueId> weights_;
  mind_ir::ModelProto header_;
  mind_ir::GraphProto structure_;
};

}  // namespace

void write_model(const Graph& graph, const std::vector<Form>& forms, const Profile& release, const std::string& path) {
  Writer(graph, release).write(forms, path);
}

}  // namespace msconv::mindir
