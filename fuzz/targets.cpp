// A libFuzzer target for each reader; MSVERIFY_FUZZ_TARGET chooses one. A reader may throw an Error that names the
// file. Any other exception is a finding, like a crash, a leak, undefined behaviour or a hang.
#include <fmt/core.h>
#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/unknown_field_set.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "libconvert/convert/chip_check.h"
#include "libconvert/ge/catalog.h"
#include "libconvert/ge/diff.h"
#include "libconvert/load.h"
#include "libconvert/tensor/memory.h"
#include "libconvert/tensor/tensor_store.h"
#include "libverify/dumps/dump.h"
#include "libverify/dumps/name_map.h"
#include "libverify/golden/golden_file.h"
#include "libverify/golden/seal.h"

namespace fuzz {
namespace {

namespace fs = std::filesystem;
using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;
using msconv::Error;
using msconv::Tensor;

const fs::path& scratch() {
  static const fs::path folder = fs::temp_directory_path() / fmt::format("msverify-fuzz-{}", getpid());
  return folder;
}

std::string saved(const fs::path& name, std::string_view bytes) {
  const fs::path path = scratch() / name;
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  std::ofstream(path, std::ios::binary) << bytes;
  return path.string();
}

// Reading the elements shows whether they are all there.
void touch(const Tensor& tensor) { [[maybe_unused]] const volatile uint64_t sum = msverify::checksum_of(tensor); }

// As `msconv check` does, and then as `msverify run` does before it computes.
void read_and_check(const std::string& path, size_t variant) {
  const std::array<const char*, 4> chips{"", "", "cpu", "ascend910b"};
  msconv::LoadedGraph loaded = msconv::read_graph(path, {.chip = chips.at(variant % chips.size())});
  try {
    msconv::check_for_chip(loaded, [](msconv::LoadedGraph& graph) { check(graph); });
    for (const msconv::Diagnostic& diagnostic : loaded.diagnostics) to_string(diagnostic, path);
    if (!has_errors(loaded.diagnostics)) make_runnable(loaded);
  } catch (const Error&) {
    return;  // From here on, it is the command that names the file.
  }
}

void read_kernel(const std::string& bytes) { read_and_check(saved("kernel.json", bytes), bytes.size()); }
void read_model(const std::string& bytes) { read_and_check(saved("model", bytes), bytes.size()); }

void read_header(const std::string& bytes) {
  const msconv::ge::Catalog catalog({saved("ops.h", bytes)}, msconv::ge::find_release(""));
  const std::vector<msconv::ge::Definition>& found = catalog.definitions();
  if (found.empty()) return;
  msconv::ge::Definition renamed = found.back();
  renamed.name = found.front().name;
  msconv::ge::compare({&found.front(), 1}, {&renamed, 1});
}

void read_tensors(const std::string& bytes) {
  const char* name = bytes.starts_with("PK") ? "x.npz" : bytes.starts_with('\x08') ? "x.pb" : "x.npy";
  const auto store = msconv::TensorStore::open(saved(name, bytes));
  for (const std::string& tensor : store->names()) touch(store->read(tensor, msconv::DType::Float32, {}));
}

// Dumps and golden files are many parts, so their inputs are protobuf messages that describe them.
// scripts/tests/fuzz_seeds.py writes the same fields.
class Description {
 public:
  explicit Description(const std::string& bytes) {
    UnknownFieldSet fields;
    if (!fields.ParseFromString(bytes)) return;
    for (int i = 0; i < fields.field_count(); ++i) {
      const UnknownField& field = fields.field(i);
      if (field.type() == UnknownField::TYPE_VARINT) numbers[field.number()].push_back(field.varint());
      if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED)
        texts[field.number()].push_back(field.length_delimited());
    }
  }

  std::string text(int field) { return texts[field].empty() ? "" : texts[field].back(); }

  std::map<int, std::vector<std::string>> texts;
  std::map<int, std::vector<uint64_t>> numbers;
};

enum Field { kName = 1, kBytes, kMember, kCannHeader, kAttribute, kNumber, kType, kSize };

void read_dump(const std::string& bytes) {
  const fs::path root = "a/b/c/dump";  // The readers look up to three folders above an iteration.
  fs::remove_all(scratch() / root);
  Description files(bytes);
  for (const std::string& member : files.texts[kMember]) {
    Description file(member);
    const std::string name = file.text(kName);
    if (name.starts_with('/') || name.find("..") != std::string::npos) continue;
    const std::string header = file.text(kCannHeader);
    const uint64_t length = header.size();
    const std::string prefix(reinterpret_cast<const char*>(&length), header.empty() ? 0 : sizeof(length));
    const std::string path = saved(root / name, prefix + header + file.text(kBytes));
    if (name == "map.txt") msverify::read_name_map(path);
  }
  const msverify::Dump dump = msverify::open_dump((scratch() / root).string());
  const auto load = [](const std::vector<msverify::DumpTensor>& tensors) {
    for (const msverify::DumpTensor& tensor : tensors) {
      if (tensor.has_elements()) touch(tensor.load());
    }
  };
  load(dump.parameters);
  for (const msverify::DumpOperator& op : dump.operators) {
    load(op.inputs);
    load(op.outputs);
  }
}

Tensor described_tensor(Description& dataset) {
  const auto dtype = static_cast<msconv::DType>(dataset.numbers[kType].back() % 15);
  const std::vector<uint64_t>& sizes = dataset.numbers[kSize];
  Tensor tensor = Tensor::zeros(dtype, {sizes.begin(), sizes.end()});
  if (tensor.size() > 4096) throw Error("too slow to write");
  dataset.text(kBytes).copy(tensor.mutable_data<char>(), tensor.byte_size());
  return tensor;
}

void write_object(const msverify::Hdf5Object& object, Description& described) {
  for (const std::string& bytes : described.texts[kAttribute]) {
    Description attribute(bytes);
    const std::string name = attribute.text(kName);
    if (attribute.numbers[kNumber].empty()) {
      object.set_text(name.c_str(), attribute.text(kBytes));
    } else {
      object.set_number(name.c_str(), attribute.numbers[kNumber].back());
    }
  }
  for (const std::string& bytes : described.texts[kMember]) {
    Description member(bytes);
    const std::string name = member.text(kName);
    const bool is_group = member.numbers[kType].empty();
    write_object(is_group ? object.add_group(name) : object.add_dataset(name, described_tensor(member)), member);
  }
}

// Changed bytes would only meet checksums. This is sound HDF5 with any contents, which is what our layer must judge.
void read_golden(const std::string& bytes) {
  const std::string path = saved("golden.h5", "");
  try {
    Description root(bytes);
    write_object(msverify::Hdf5Object::create_file(path, path), root);
    msverify::append_seal(path, path);
  } catch (const Error&) {
    return;
  }
  const msverify::GoldenReader file(path);
  for (const std::string& name : file.names()) {
    file.describe(file.find(name));
    file.read(file.find(name));
  }
}

using Target = void (*)(const std::string& bytes);

Target chosen_target() {
  // The formats of models are recognised by content, so those targets differ only in their seeds.
  const std::map<std::string_view, Target> targets{
      {"kernel", read_kernel}, {"header", read_header}, {"npy", read_tensors}, {"mindir", read_model},
      {"ge", read_model},      {"onnx", read_model},    {"dump", read_dump},   {"golden", read_golden}};
  const char* name = std::getenv("MSVERIFY_FUZZ_TARGET");
  const auto found = targets.find(name == nullptr ? "" : name);
  if (found != targets.end()) return found->second;
  fmt::print(stderr, "MSVERIFY_FUZZ_TARGET names no target; see scripts/fuzz\n");
  std::_Exit(2);
}

Target target = nullptr;

}  // namespace
}  // namespace fuzz

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  fuzz::target = fuzz::chosen_target();
  msconv::set_memory_limit(uint64_t{256} << 20);
  google::protobuf::SetLogHandler(nullptr);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    fuzz::target({data, data + size});
  } catch (const msconv::Error& error) {
    if (std::string_view(error.what()).find(fuzz::scratch().filename().string()) != std::string_view::npos) return 0;
    fmt::print(stderr, "SUMMARY: the message names no file: {}\n", error.what());
    std::abort();
  }
  return 0;
}
