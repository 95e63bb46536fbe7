// What libacl_op_compiler.so has.
#include <algorithm>

#include "scripts/tests/stand_in/state.h"

using namespace stand_in;

namespace {

struct Argument {
  Desc desc;
  Buffer buffer;

  bool is_constant() const { return desc.is_on_host || !desc.constant.empty(); }

  Array read() const {
    if (!desc.constant.empty()) return decode(desc.type, desc.shape, desc.constant.data());
    const auto* host = static_cast<const std::byte*>(buffer.address);
    return decode(desc.type, desc.shape, desc.is_on_host ? host : device_bytes(buffer.address, buffer.size));
  }
};

std::vector<Argument> arguments_of(int count, const void* const* descs, const void* const* buffers) {
  std::vector<Argument> arguments;
  for (int i = 0; i < count; ++i) {
    const auto& [desc, buffer] = arguments.emplace_back(Argument{live<Desc>(descs[i]), live<Buffer>(buffers[i])});
    const size_t size = desc.type == kUndefined ? 0 : byte_size(desc.type, desc.shape);
    require(buffer.size == size, "a buffer has its descriptor's size");
    require(desc.constant.empty() || desc.constant.size() == size, "a constant has its descriptor's size");
    if (desc.is_on_host) {
      require(!state().memory.contains(buffer.address), "a tensor placed on the host has a host address");
    } else {
      device_bytes(buffer.address, size);
    }
  }
  return arguments;
}

void require_ports(const Operator& op, const std::vector<Argument>& inputs) {
  const bool is_variadic = op.ports == "*";
  const auto optional = static_cast<size_t>(std::count(op.ports.begin(), op.ports.end(), '?'));
  require(is_variadic || (inputs.size() <= op.ports.size() && inputs.size() + optional >= op.ports.size()),
          "an operator has an input for each port", 100021);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Desc& desc = inputs[i].desc;
    const bool is_member = desc.group == "x" || desc.name == "x" + std::to_string(i);
    require(is_member == is_variadic, "the members of a variadic input, and no others, are named so", 100021);
    const char port = is_variadic ? 'T' : op.ports[i];
    require(port != 'c' || inputs[i].is_constant(), "an input that decides a shape is a host constant", 100021);
    require((port != 'c' && port != 'i') || desc.type == kInt32 || desc.type == kInt64,
            "an index or a size is int32 or int64", 100026);
    const size_t first = is_variadic ? 0 : op.ports.find('T');
    require(port != 'T' || desc.type == inputs[first].desc.type, "operands have one type", 100026);
    require(port != 'b' || desc.type == kBool, "a condition is bool", 100026);
  }
}

void log_operator(const std::string& type, const std::vector<Argument>& inputs, const Attributes& attrs) {
  const auto listed = [&](int Desc::* field) {
    std::string list;
    for (const Argument& input : inputs) list += (list.empty() ? "" : ", ") + std::to_string(input.desc.*field);
    return "[" + list + "]";
  };
  std::string kinds;
  for (const auto& [name, attr] : attrs) {
    kinds.append(kinds.empty() ? "\"" : ", \"").append(name).append("\": \"").append(attr.type).append("\"");
  }
  log("\"op\": \"" + type + "\", \"types\": " + listed(&Desc::type) + ", \"formats\": " + listed(&Desc::format) +
      ", \"attrs\": {" + kinds + "}");
}

void narrow_to_float16(Array& array) {
  if (array.type != kFloat32) return;
  array.type = kFloat16;
  std::vector<std::byte> bytes(byte_size(kFloat16, array.shape));
  encode(array, bytes.data(), false);
  array = decode(kFloat16, array.shape, bytes.data());
  array.type = kFloat32;
}

void run(const Operator& op, Operation operation, const std::vector<Argument>& inputs, const Argument& output,
         bool saturates) {
  const std::string fault = fault_at(operation.type);
  if (fault == "trap") throw Failure(507015, "the kernel read out of bounds");
  if (fault == "stall") throw Failure(507046, "the stream did not finish");
  if (fault == "idle") return;
  for (const Argument& input : inputs) {
    operation.inputs.push_back(input.read());
    if (state().precision_mode == "force_fp16") narrow_to_float16(operation.inputs.back());
  }
  Array result = op.compute(operation);
  require(result.shape == output.desc.shape, operation.type + " has another shape than was declared", 100022);
  require(result.type == output.desc.type, operation.type + " has another type than was declared", 100022);
  if (fault == "wrong") result.values.back() += 1;
  encode(result, device_bytes(output.buffer.address, output.buffer.size), saturates);
}

}  // namespace

extern "C" {

int aclSetCompileopt(int option, const char* value) {
  return guarded(__func__, [&] {
    require_device();
    const std::set<std::string> modes{"force_fp16", "allow_fp32_to_fp16",  "must_keep_origin_dtype",
                                      "force_fp32", "cube_fp16in_fp32out", "allow_mix_precision"};
    require(option == 0 && value != nullptr && modes.contains(value), "a precision mode is one that the manual lists");
    state().precision_mode = value;
    log(std::string("\"precision_mode\": \"") + value + '"');
  });
}

int aclopCompileAndExecute(const char* type, int input_count, const void* const* input_descs,
                           const void* const* input_buffers, int output_count, const void* const* output_descs,
                           void* const* output_buffers, const void* attrs, int engine, int compile_type,
                           const char* path, void* stream_handle) {
  return guarded(__func__, [&] {
    require_device();
    if (state().has_trapped) throw Failure(507015, "the device has not recovered");
    require(!state().precision_mode.empty(), "the precision mode is set before the first operator");
    require(engine == 0 && compile_type == 0 && path == nullptr, "a built-in operator takes no engine or path");
    Stream& stream = live<Stream>(stream_handle);
    const std::vector<Argument> inputs = arguments_of(input_count, input_descs, input_buffers);
    const std::vector<Argument> outputs = arguments_of(output_count, output_descs, output_buffers);
    const Attributes& values = live<AttrSet>(attrs).values;
    log_operator(type, inputs, values);
    strike(fault_at(type));

    const Operator* op = find_operator(type);
    if (op == nullptr) throw Failure(100024, std::string("the stand-in has no ") + type);
    require_ports(*op, inputs);
    require(outputs.size() == 1, "an operator has a buffer for each output", 100022);
    const Operation operation{type, {}, values, outputs[0].desc.type, inputs.at(0).desc.format};
    stream.queued.emplace_back(
        [=, saturates = stream.saturates] { run(*op, operation, inputs, outputs[0], saturates); });
    ++state().queued_work;
  });
}
}
