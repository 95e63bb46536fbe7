// What libacl_mdl.so has. A stand-in's model is text: the word IMOD, and then lines of two kinds.
//   input NAME TYPE COUNT
//   output NAME OPERATOR A B     An elementwise operator on the inputs of those numbers.
#include <cstring>
#include <fstream>
#include <sstream>

#include "scripts/tests/stand_in/state.h"

using namespace stand_in;

namespace {

struct Port {
  std::string name;
  int type = kUndefined;
  int64_t count = 0;
  std::string op;
  size_t a = 0;
  size_t b = 0;

  size_t bytes() const { return byte_size(type, {count}); }
};

struct ModelDesc : Object {
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  void read(uint32_t model) {
    require(state().models.contains(model), "a model is loaded before it is used");
    std::istringstream text(state().models[model]);
    for (std::string word; text >> word;) {
      Port port;
      if (word == "input" && text >> port.name >> port.type >> port.count) inputs.push_back(port);
      if (word == "output" && text >> port.name >> port.op >> port.a >> port.b) {
        port.type = inputs.at(port.a).type;
        port.count = inputs.at(port.a).count;
        outputs.push_back(port);
      }
    }
  }
};

struct Dataset : Object {
  std::vector<const void*> buffers;
};

std::byte* bytes_of(const void* dataset, const std::vector<Port>& ports, size_t index) {
  require(live<Dataset>(dataset).buffers.size() == ports.size(), "a dataset has a buffer for each tensor");
  const Buffer& buffer = live<Buffer>(live<Dataset>(dataset).buffers[index]);
  require(buffer.size == ports[index].bytes(), "a model's buffer has the size that the model states");
  return device_bytes(buffer.address, buffer.size);
}

const ModelDesc& described(const void* handle) { return live<ModelDesc>(handle); }

}  // namespace

extern "C" {

void* aclCreateTensorDesc(int type, int rank, const int64_t* dims, int format) {
  Desc* desc = nullptr;
  guarded(__func__, [&] {
    require(rank == 0 || (rank > 0 && dims != nullptr), "a descriptor has a size for each axis");
    require((type == kUndefined) == (format == kUndefined), "only an absent input has no type or format");
    desc = create<Desc>("tensor descriptor");
    desc->type = type;
    desc->format = format;
    desc->shape.assign(dims, dims + rank);
  });
  return desc;
}

void aclDestroyTensorDesc(const void* handle) {
  unfailing(__func__, [&] { destroy<Desc>(handle); });
}

void aclSetTensorDescName(void* handle, const char* name) {
  unfailing(__func__, [&] { live<Desc>(handle).name = name; });
}

int aclSetTensorPlaceMent(void* handle, int placement) {
  return guarded(__func__, [&] { live<Desc>(handle).is_on_host = placement == 1; });
}

int aclSetTensorConst(void* handle, void* data, size_t size) {
  const auto* bytes = static_cast<const std::byte*>(data);
  return guarded(__func__, [&] { live<Desc>(handle).constant.assign(bytes, bytes + size); });
}

int aclSetTensorDynamicInput(void* handle, const char* group) {
  return guarded(__func__, [&] { live<Desc>(handle).group = group; });
}

int aclmdlLoadFromFile(const char* path, uint32_t* model) {
  return guarded(__func__, [&] {
    static uint32_t last = 0;
    require_device();
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    if (!text.str().starts_with("IMOD")) throw Failure(145000, "the file is no model");
    *model = ++last;
    state().models[*model] = text.str();
  });
}

int aclmdlUnload(uint32_t model) {
  const auto body = [&] {
    require_device();
    require(state().models.erase(model) == 1, "a model is unloaded once");
  };
  return guarded(__func__, body, true);
}

void* aclmdlCreateDesc() {
  ModelDesc* desc = nullptr;
  guarded(__func__, [&] { desc = create<ModelDesc>("model description"); });
  return desc;
}

int aclmdlDestroyDesc(void* handle) {
  return guarded(__func__, [&] { destroy<ModelDesc>(handle); }, true);
}

int aclmdlGetDesc(void* handle, uint32_t model) {
  return guarded(__func__, [&] { live<ModelDesc>(handle).read(model); });
}

size_t aclmdlGetNumInputs(void* desc) { return described(desc).inputs.size(); }
size_t aclmdlGetNumOutputs(void* desc) { return described(desc).outputs.size(); }
size_t aclmdlGetInputSizeByIndex(void* desc, size_t i) { return described(desc).inputs.at(i).bytes(); }
size_t aclmdlGetOutputSizeByIndex(void* desc, size_t i) { return described(desc).outputs.at(i).bytes(); }
const char* aclmdlGetInputNameByIndex(const void* desc, size_t i) { return described(desc).inputs.at(i).name.c_str(); }
const char* aclmdlGetOutputNameByIndex(const void* desc, size_t i) {
  return described(desc).outputs.at(i).name.c_str();
}
int aclmdlGetInputDataType(const void* desc, size_t i) { return described(desc).inputs.at(i).type; }
int aclmdlGetOutputDataType(const void* desc, size_t i) { return described(desc).outputs.at(i).type; }

void* aclmdlCreateDataset() {
  Dataset* dataset = nullptr;
  guarded(__func__, [&] { dataset = create<Dataset>("dataset"); });
  return dataset;
}

int aclmdlDestroyDataset(const void* handle) {
  return guarded(__func__, [&] { destroy<Dataset>(handle); }, true);
}

int aclmdlAddDatasetBuffer(void* handle, void* buffer) {
  return guarded(__func__, [&] { live<Dataset>(handle).buffers.push_back(&live<Buffer>(buffer)); });
}

int aclmdlExecute(uint32_t model, const void* inputs, void* outputs) {
  return guarded(__func__, [&] {
    require_device();
    ModelDesc desc;
    desc.read(model);
    for (size_t i = 0; i < desc.outputs.size(); ++i) {
      const Port& port = desc.outputs[i];
      Operation operation{.type = port.op, .result_type = port.type};
      for (const size_t input : {port.a, port.b}) {
        operation.inputs.push_back(decode(port.type, {port.count}, bytes_of(inputs, desc.inputs, input)));
      }
      encode(find_operator(port.op)->compute(operation), bytes_of(outputs, desc.outputs, i), state().saturates);
    }
  });
}
}
