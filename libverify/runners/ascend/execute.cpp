// Runs a program's calls through aclopCompileAndExecute, and a compiled model through aclmdlExecute.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "libconvert/support/text.h"
#include "libverify/runners/ascend/device.h"

namespace msverify::ascend {
namespace {

namespace ge = msconv::ge;
using msconv::Error;
using msconv::Json;
using msconv::Tensor;

acl::DataType data_type(msconv::DType dtype) { return static_cast<acl::DataType>(ge::type_of(dtype)); }

acl::Format format_called(const std::string& name) {
#define MSVERIFY_IF_CALLED(ours, ...) \
  if (name == #ours) return acl::Format::ours;
  MSVERIFY_ACL_FORMATS(MSVERIFY_IF_CALLED)
#undef MSVERIFY_IF_CALLED
  throw Error(fmt::format("AscendCL has no format {}", name));
}

template <typename T>
int count_of(const std::vector<T>& items) {
  return static_cast<int>(items.size());
}

template <typename One, typename List, typename Convert>
void set_one_or_list(const Cann& cann, acl::Attr* attrs, const ge::TypedAttr& attr, const One& set_one,
                     const List& set_list, Convert convert) {
  if (attr.type.depth == 0) return cann.call(set_one, attrs, attr.name.c_str(), convert(attr.value));
  std::vector<decltype(convert(attr.value))> items;
  for (const Json& item : attr.value.as_array()) items.push_back(convert(item));
  const int count = count_of(items);
  items.emplace_back();  // So that an empty list has an address too.
  cann.call(set_list, attrs, attr.name.c_str(), count, items.data());
}

void set_rows(const Cann& cann, acl::Attr* attrs, const ge::TypedAttr& attr) {
  std::vector<msconv::Sizes> rows;
  std::vector<int> lengths;
  for (const Json& row : attr.value.as_array()) {
    rows.emplace_back();
    for (const Json& item : row.as_array()) rows.back().push_back(item.as_int());
    lengths.push_back(count_of(rows.back()));
    rows.back().emplace_back();
  }
  std::vector<const int64_t*> starts(rows.size() + 1);
  std::transform(rows.begin(), rows.end(), starts.begin(), [](const msconv::Sizes& row) { return row.data(); });
  lengths.emplace_back();
  cann.call(cann.aclopSetAttrListListInt, attrs, attr.name.c_str(), count_of(rows), lengths.data(), starts.data());
}

void set_attr(const Cann& cann, acl::Attr* attrs, const ge::TypedAttr& attr) {
  using Element = ge::AttrType::Element;
  if (attr.type == ge::AttrType{Element::Int, 2}) return set_rows(cann, attrs, attr);
  switch (attr.type.depth > 1 ? Element::Opaque : attr.type.element) {
    case Element::Int:
      return set_one_or_list(cann, attrs, attr, cann.aclopSetAttrInt, cann.aclopSetAttrListInt,
                             [](const Json& item) { return item.as_int(); });
    case Element::Float:
      return set_one_or_list(cann, attrs, attr, cann.aclopSetAttrFloat, cann.aclopSetAttrListFloat,
                             [](const Json& item) { return static_cast<float>(msconv::number_of(item)); });
    case Element::Bool:
      return set_one_or_list(cann, attrs, attr, cann.aclopSetAttrBool, cann.aclopSetAttrListBool,
                             [](const Json& item) { return static_cast<uint8_t>(item.as_bool()); });
    case Element::String:
      return set_one_or_list(cann, attrs, attr, cann.aclopSetAttrString, cann.aclopSetAttrListString,
                             [](const Json& item) { return item.as_string().c_str(); });
    case Element::Type:
      return set_one_or_list(cann, attrs, attr, cann.aclopSetAttrDataType, cann.aclopSetAttrListDataType,
                             [](const Json& item) { return static_cast<acl::DataType>(item.as_int()); });
    case Element::Opaque:
      break;
  }
  throw Error(fmt::format("AscendCL cannot set an attribute of the type of {}", attr.name));
}

// "ReduceSum(float32[2,3], int32[1])"
std::string describe(const ge::OpCall& call) {
  std::string operands;
  for (const ge::Operand& operand : call.inputs) {
    operands += operands.empty() ? "" : ", ";
    const bool is_absent = operand.kind == ge::Operand::Kind::Absent;
    operands += is_absent ? "none" : std::string(name_of(operand.view.dtype)) + msconv::to_string(operand.view.shape);
  }
  return fmt::format("{}({})", call.type, operands);
}

class Chain {
 public:
  Chain(const Device& device, const ge::Program& program)
      : device_(device), cann_(device.cann()), program_(program), blocks_(program.slots.size()) {}

  std::vector<Tensor> run() {
    std::vector<size_t> last_use(program_.slots.size());
    for (size_t i = 0; i < program_.calls.size(); ++i) {
      for (const size_t slot : slots_of(program_.calls[i])) last_use[slot] = i;
    }
    for (const ge::View& result : program_.results) last_use[result.slot] = program_.calls.size();

    for (size_t i = 0; i < program_.calls.size(); ++i) {
      const ge::OpCall& call = program_.calls[i];
      try {
        execute(call);
      } catch (const AclError& error) {
        throw AclError(fmt::format("{}: {}: {}", call.node, describe(call), error.what()), error.status);
      }
      for (const size_t slot : slots_of(call)) {
        if (last_use[slot] == i) blocks_[slot].reset();
      }
    }

    std::vector<Tensor> results;
    for (const ge::View& result : program_.results) {
      results.push_back(Tensor::uninitialised(result.dtype, result.shape));
      device_.download(block(result.slot), results.back());
    }
    return results;
  }

 private:
  struct Tensors {
    std::vector<const acl::TensorDesc*> descs;
    std::vector<acl::DataBuffer*> buffers;
  };

  static std::vector<size_t> slots_of(const ge::OpCall& call) {
    std::vector<size_t> slots;
    for (const ge::Operand& operand : call.inputs) {
      if (operand.kind != ge::Operand::Kind::Absent) slots.push_back(operand.view.slot);
    }
    for (const ge::View& output : call.outputs) slots.push_back(output.slot);
    return slots;
  }

  // Made at its first use.
  const Block& block(size_t index) {
    const ge::Slot& slot = program_.slots[index];
    if (!blocks_[index]) {
      const size_t bytes = static_cast<size_t>(msconv::element_count(slot.shape)) * size_of(slot.dtype);
      blocks_[index] = slot.constant ? device_.upload(*slot.constant) : device_.allocate_result(bytes);
    }
    return *blocks_[index];
  }

  acl::TensorDesc* new_desc(acl::DataType type, const msconv::Sizes& shape, acl::Format format, Releases& scope) const {
    acl::TensorDesc* desc =
        cann_.call(cann_.aclCreateTensorDesc, type, count_of(shape), shape.empty() ? nullptr : shape.data(), format);
    scope.add(cann_.aclDestroyTensorDesc, desc);
    return desc;
  }

  void add(Tensors& tensors, const ge::Operand& operand, size_t member, Releases& scope) {
    if (operand.kind == ge::Operand::Kind::Absent) {
      tensors.descs.push_back(new_desc(acl::DataType::Undefined, {}, acl::Format::Undefined, scope));
      return tensors.buffers.push_back(device_.data_buffer(nullptr, 0, scope));
    }
    const ge::View& view = operand.view;
    acl::TensorDesc* desc = new_desc(data_type(view.dtype), view.shape, format_called(view.format), scope);
    tensors.descs.push_back(desc);
    const std::string& port = operand.dynamic_port;
    if (!port.empty() && !cann_.call_if_offered(cann_.aclSetTensorDynamicInput, desc, port.c_str())) {
      cann_.invoke(cann_.aclSetTensorDescName, desc, fmt::format("{}{}", port, member).c_str());
    }

    const std::optional<Tensor>& constant = program_.slots[view.slot].constant;
    if (operand.kind == ge::Operand::Kind::Setting && constant) {
      void* data = const_cast<std::byte*>(constant->data());  // AscendCL only reads it.
      if (cann_.call_if_offered(cann_.aclSetTensorPlaceMent, desc, acl::Placement::Host)) {
        return tensors.buffers.push_back(device_.data_buffer(data, constant->byte_size(), scope));
      }
      cann_.call(cann_.aclSetTensorConst, desc, data, constant->byte_size());
    }
    const Block& memory = block(view.slot);
    tensors.buffers.push_back(device_.data_buffer(memory.address, memory.bytes, scope));
  }

  // Waiting after each call costs time, but lets a fault be laid at its node and memory be freed early.
  void execute(const ge::OpCall& call) {
    const std::unique_ptr<Releases> scope = device_.new_scope();
    Tensors inputs;
    Tensors outputs;
    size_t member = 0;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      member = i > 0 && call.inputs[i].dynamic_port == call.inputs[i - 1].dynamic_port ? member + 1 : 0;
      add(inputs, call.inputs[i], member, *scope);
    }
    for (const ge::View& output : call.outputs) add(outputs, output, 0, *scope);
    acl::Attr* attrs = cann_.call(cann_.aclopCreateAttr);
    scope->add(cann_.aclopDestroyAttr, attrs);
    for (const ge::TypedAttr& attr : call.attrs) set_attr(cann_, attrs, attr);

    cann_.call(cann_.aclopCompileAndExecute, call.type.c_str(), count_of(inputs.descs), inputs.descs.data(),
               inputs.buffers.data(), count_of(outputs.descs), outputs.descs.data(), outputs.buffers.data(), attrs,
               acl::Engine::System, acl::CompileType::System, nullptr, device_.stream());
    device_.synchronise();
  }

  const Device& device_;
  const Cann& cann_;
  const ge::Program& program_;
  std::vector<std::optional<Block>> blocks_;
};

// How a compiled model describes its inputs, or its outputs.
struct Side {
  std::string_view noun;
  decltype(Cann::aclmdlGetNumInputs) count;
  decltype(Cann::aclmdlGetInputSizeByIndex) bytes;
  decltype(Cann::aclmdlGetInputNameByIndex) name;
  decltype(Cann::aclmdlGetInputDataType) type;
};

// ATC calls an output NODE:INDEX:TENSOR, and MindIR puts GRAPH: before an input.
bool is_same_name(const std::string& compiled, const std::string& ours) {
  return compiled == ours || compiled.ends_with(":" + ours) || ours.ends_with(":" + compiled);
}

// For each of the model's tensors, which of ours it is: by name if the names pair them all off, else by position.
std::vector<size_t> pair_off(const Cann& cann, acl::ModelDesc* desc, const Side& side,
                             std::span<const NamedTensor> ours) {
  std::vector<size_t> by_position(ours.size());
  std::iota(by_position.begin(), by_position.end(), 0);
  std::vector<size_t> by_name;
  for (size_t i = 0; side.name && i < ours.size(); ++i) {
    const char* name = cann.invoke(side.name, desc, i);
    const auto is_it = [&](const NamedTensor& tensor) { return name != nullptr && is_same_name(name, tensor.name); };
    by_name.push_back(static_cast<size_t>(std::find_if(ours.begin(), ours.end(), is_it) - ours.begin()));
  }
  std::vector<size_t> sorted = by_name;
  std::sort(sorted.begin(), sorted.end());
  return sorted == by_position ? by_name : by_position;
}

std::vector<size_t> fit(const Cann& cann, acl::ModelDesc* desc, const Side& side, std::span<const NamedTensor> ours) {
  if (const size_t count = cann.invoke(side.count, desc); count != ours.size()) {
    throw Error(fmt::format("it has {}, but the graph has {}", msconv::counted(count, side.noun), ours.size()));
  }
  std::vector<size_t> order = pair_off(cann, desc, side, ours);
  for (size_t i = 0; i < order.size(); ++i) {
    const auto& [name, tensor] = ours[order[i]];
    const std::string wanted = fmt::format("the graph's '{}' is {}{}, of {} bytes", name, name_of(tensor.dtype()),
                                           msconv::to_string(tensor.shape()), tensor.byte_size());
    const acl::DataType type = side.type ? cann.invoke(side.type, desc, i) : acl::DataType::Undefined;
    if (type != acl::DataType::Undefined && type != data_type(tensor.dtype())) {
      const std::optional<ge::Type> known = ge::find_type_by_number(static_cast<int>(type));
      throw Error(fmt::format("its {} {} is {}, but {}", side.noun, i,
                              known ? ge::type_name(*known) : "of an unknown type", wanted));
    }
    if (const size_t bytes = cann.invoke(side.bytes, desc, i); bytes != tensor.byte_size()) {
      throw Error(fmt::format("its {} {} has {} bytes, but {}", side.noun, i, bytes, wanted));
    }
  }
  return order;
}

acl::Dataset* dataset_of(const Device& device, const std::vector<Block>& blocks, Releases& scope) {
  const Cann& cann = device.cann();
  acl::Dataset* dataset = cann.call(cann.aclmdlCreateDataset);
  scope.add(cann.aclmdlDestroyDataset, dataset);
  for (const Block& block : blocks) {
    cann.call(cann.aclmdlAddDatasetBuffer, dataset, device.data_buffer(block.address, block.bytes, scope));
  }
  return dataset;
}

}  // namespace

std::vector<Tensor> run_program(const Device& device, const ge::Program& program) {
  return Chain(device, program).run();
}

void run_model(const Device& device, const std::string& path, std::span<const NamedTensor> inputs,
               std::span<NamedTensor> outputs) {
  const Cann& cann = device.cann();
  std::vector<Block> input_blocks;
  std::vector<Block> output_blocks;
  const std::unique_ptr<Releases> scope = device.new_scope();
  uint32_t model = 0;
  cann.call(cann.aclmdlLoadFromFile, path.c_str(), &model);
  scope->add(cann.aclmdlUnload, model);
  acl::ModelDesc* desc = cann.call(cann.aclmdlCreateDesc);
  scope->add(cann.aclmdlDestroyDesc, desc);
  cann.call(cann.aclmdlGetDesc, desc, model);

  const Side input_side{"input", cann.aclmdlGetNumInputs, cann.aclmdlGetInputSizeByIndex,
                        cann.aclmdlGetInputNameByIndex, cann.aclmdlGetInputDataType};
  const Side output_side{"output", cann.aclmdlGetNumOutputs, cann.aclmdlGetOutputSizeByIndex,
                         cann.aclmdlGetOutputNameByIndex, cann.aclmdlGetOutputDataType};
  const std::vector<size_t> input_order = fit(cann, desc, input_side, inputs);
  const std::vector<size_t> output_order = fit(cann, desc, output_side, outputs);
  input_blocks.reserve(inputs.size());
  output_blocks.reserve(outputs.size());
  for (const size_t i : input_order) input_blocks.push_back(device.upload(inputs[i].tensor));
  for (const size_t i : output_order) output_blocks.push_back(device.allocate_result(outputs[i].tensor.byte_size()));

  const acl::Dataset* given = dataset_of(device, input_blocks, *scope);
  cann.call(cann.aclmdlExecute, model, given, dataset_of(device, output_blocks, *scope));
  for (size_t i = 0; i < outputs.size(); ++i) device.download(output_blocks[i], outputs[output_order[i]].tensor);
}

}  // namespace msverify::ascend
