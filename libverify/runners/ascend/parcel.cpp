#include "libverify/runners/ascend/parcel.h"

#include "libconvert/support/files.h"
#include "libconvert/support/open_file.h"

namespace msverify::ascend {
namespace {

namespace ge = msconv::ge;
using msconv::Json;
using msconv::Tensor;

constexpr size_t kAlignment = 64;

size_t padding_after(size_t bytes) { return kAlignment - bytes % kAlignment; }

template <typename T, typename Convert>
Json::Array to_array(const std::vector<T>& items, Convert convert) {
  Json::Array array;
  array.reserve(items.size());
  for (const T& item : items) array.push_back(convert(item));
  return array;
}

template <typename Convert>
auto from_array(const Json& array, Convert convert) {
  std::vector<decltype(convert(array))> items;
  items.reserve(array.as_array().size());
  for (const Json& item : array.as_array()) items.push_back(convert(item));
  return items;
}

msconv::DType dtype_in(const Json& described) { return msconv::parse_dtype(described.at("dtype").as_string()).value(); }

msconv::Sizes shape_in(const Json& described) {
  return from_array(described.at("shape"), [](const Json& size) { return size.as_int(); });
}

Json write_view(const ge::View& view) {
  Json json = describe_type(view.dtype, view.shape);
  json.set("slot", view.slot);
  json.set("format", view.format);
  return json;
}

ge::View read_view(const Json& json) {
  return {json.at("slot").as_uint(), dtype_in(json), shape_in(json), json.at("format").as_string()};
}

Json write_operand(const ge::Operand& operand) {
  Json json = write_view(operand.view);
  json.set("kind", static_cast<int>(operand.kind));
  json.set("port", operand.dynamic_port);
  return json;
}

ge::Operand read_operand(const Json& json) {
  ge::Operand operand(read_view(json), static_cast<ge::Operand::Kind>(json.at("kind").as_int()));
  operand.dynamic_port = json.at("port").as_string();
  return operand;
}

Json write_attr(const ge::TypedAttr& attr) {
  return Json::Object{{"name", attr.name},
                      {"element", static_cast<int>(attr.type.element)},
                      {"depth", attr.type.depth},
                      {"value", attr.value}};
}

ge::TypedAttr read_attr(const Json& json) {
  return {
      json.at("name").as_string(),
      {static_cast<ge::AttrType::Element>(json.at("element").as_int()), static_cast<int>(json.at("depth").as_int())},
      json.at("value")};
}

Json write_call(const ge::OpCall& call) {
  return Json::Object{{"type", call.type},
                      {"inputs", to_array(call.inputs, write_operand)},
                      {"attrs", to_array(call.attrs, write_attr)},
                      {"outputs", to_array(call.outputs, write_view)},
                      {"node", call.node}};
}

ge::OpCall read_call(const Json& json) {
  return {json.at("type").as_string(), from_array(json.at("inputs"), read_operand),
          from_array(json.at("attrs"), read_attr), from_array(json.at("outputs"), read_view),
          json.at("node").as_string()};
}

}  // namespace

Json describe_type(msconv::DType dtype, const msconv::Sizes& shape) {
  return Json::Object{{"dtype", name_of(dtype)}, {"shape", shape}};
}

Tensor allocate_described(const Json& described) {
  return Tensor::uninitialised(dtype_in(described), shape_in(described));
}

Json ParcelWriter::add(const Tensor& tensor) {
  Json described = describe_type(tensor.dtype(), tensor.shape());
  described.set("offset", size_);
  tensors_.push_back(tensor);
  size_ += tensor.byte_size() + padding_after(tensor.byte_size());
  return described;
}

Json ParcelWriter::add(const ge::Program& program) {
  const auto write_slot = [this](const ge::Slot& slot) {
    return slot.constant ? add(*slot.constant) : describe_type(slot.dtype, slot.shape);
  };
  return Json::Object{{"slots", to_array(program.slots, write_slot)},
                      {"calls", to_array(program.calls, write_call)},
                      {"results", to_array(program.results, write_view)}};
}

void ParcelWriter::write(const std::string& path) const {
  const std::string zeros(kAlignment, '\0');
  std::vector<std::string_view> pieces;
  for (const Tensor& tensor : tensors_) {
    pieces.emplace_back(tensor.data<char>(), tensor.byte_size());
    pieces.emplace_back(zeros.data(), padding_after(tensor.byte_size()));
  }
  pieces.emplace_back(zeros);  // An empty file cannot be mapped.
  msconv::write_file(path, pieces);
}

ParcelReader::ParcelReader(const std::string& path) {
  const msconv::OpenFile file(path);
  mapping_ = file.map();
  size_ = file.size();
}

Tensor ParcelReader::tensor(const Json& described) const {
  const size_t offset = std::min<size_t>(described.at("offset").as_uint(), size_);
  Tensor tensor(dtype_in(described), shape_in(described), static_cast<std::byte*>(mapping_.get()) + offset, mapping_);
  if (tensor.byte_size() > size_ - offset) throw msconv::Error("the file of tensors is too short");
  return tensor;
}

ge::Program ParcelReader::program(const Json& described) const {
  const auto read_slot = [this](const Json& json) {
    return ge::Slot{dtype_in(json), shape_in(json),
                    json.find("offset") != nullptr ? std::optional(tensor(json)) : std::nullopt};
  };
  return {.slots = from_array(described.at("slots"), read_slot),
          .calls = from_array(described.at("calls"), read_call),
          .results = from_array(described.at("results"), read_view)};
}

}  // namespace msverify::ascend
