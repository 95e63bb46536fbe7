#include "libconvert/formats/recognise.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <limits>
#include <optional>
#include <vector>

#include "libconvert/support/open_file.h"
#include "libconvert/support/text.h"
#include "libconvert/support/text_limit.h"

namespace msconv {
namespace {

using namespace std::string_view_literals;

constexpr size_t kHeadBytes = 4096;
constexpr uint64_t kMostReadBytes = 1 << 16;  // Mapping a file this small costs more than reading it.

struct Magic {
  size_t offset;
  std::string_view bytes;
  std::string_view meaning;
};

constexpr std::array<Magic, 3> kCiphers{{
    {0, "\xd8\x5e\x3a\x7f", "AES-GCM"},
    {0, "\xd9\x5e\x3a\x7f", "AES-CBC"},
    {0, "\xda\x5e\x3a\x7f", "SM4"},
}};

constexpr std::array<Magic, 15> kForeignFiles{{
    {0, "IMOD", "a compiled .om model; give the model that it was compiled from"},
    {0, "PK\x03\x04", "a zip archive, such as an .npz or a PyTorch checkpoint"},
    {0, "\x1f\x8b", "a gzip archive; unpack it"},
    {257, "ustar", "a tar archive; unpack it"},
    {0, "\x89HDF", "an HDF5 file, such as a golden file or a Keras model"},
    {0, "\x93NUMPY", "a NumPy array"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {4, "MSL2", "a MindSpore Lite .ms model; give the MindIR file that it was made from"},
    {0, "GGUF", "a GGUF model"},
    {5, "\0\0\0{\""sv, "a safetensors file, which holds weights and no graph"},
    {0, "\x80\x02", "a Python pickle"},
    {0, "\x80\x04", "a Python pickle"},
    {0, "\x7f\x45LF", "a program or a library"},
    {0, "\x89PNG", "a PNG picture"},
    {0, "version https://git-lfs", "a Git LFS pointer; 'git lfs pull' fetches the file itself"},
}};

const Magic* find_magic(std::span<const Magic> table, std::string_view bytes) {
  const auto found = std::find_if(table.begin(), table.end(), [&](const Magic& magic) {
    return bytes.size() > magic.offset && bytes.substr(magic.offset).starts_with(magic.bytes);
  });
  return found == table.end() ? nullptr : &*found;
}

// The outermost fields of a protobuf message. The three formats have no magic number, and differ only in these.
class Fields {
 public:
  struct Field {
    uint64_t number = 0;
    bool is_number = false;
    std::string_view bytes;
  };

  explicit Fields(std::string_view bytes) : rest_(bytes) {
    constexpr size_t kMostKept = 1 << 20;
    while (!rest_.empty() && !is_malformed && missing_bytes == 0 && fields_.size() < kMostKept) read_field();
  }

  const Field* find(uint64_t number, bool is_number) const {
    const auto found = std::find_if(fields_.begin(), fields_.end(), [&](const Field& field) {
      return field.number == number && field.is_number == is_number;
    });
    return found == fields_.end() ? nullptr : &*found;
  }
  bool has_number(uint64_t number) const { return find(number, true) != nullptr; }
  bool has_bytes(uint64_t number) const { return find(number, false) != nullptr; }
  Fields inside(uint64_t number) const { return Fields(has_bytes(number) ? find(number, false)->bytes : ""); }

  bool is_malformed = false;
  uint64_t missing_bytes = 0;  // At least so many, if the last field is cut short.

 private:
  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const std::string_view byte = take(1);
      if (byte.empty()) return value;
      value |= (static_cast<uint64_t>(byte[0]) & 0x7f) << shift;
      if ((byte[0] & 0x80) == 0) return value;
    }
    is_malformed = true;
    return value;
  }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) missing_bytes = count - rest_.size();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void read_field() {
    const uint64_t tag = varint();
    if (missing_bytes > 0) return;
    Field field{.number = tag >> 3, .is_number = (tag & 7) != 2};
    switch (field.number == 0 ? 7 : tag & 7) {
      case 0:
        varint();
        break;
      case 1:
        take(8);
        break;
      case 2:
        field.bytes = take(varint());
        break;
      case 5:
        take(4);
        break;
      default:
        is_malformed = true;
        return;
    }
    fields_.push_back(field);
  }

  std::string_view rest_;
  std::vector<Field> fields_;
};

// All three keep their graph in field 7. Nodes are its field 1 in ONNX and MindIR, and its field 6 in GE, whose field 1
// is the graph's name. Only ONNX has numbers in the model's fields 1 and 5, and only GE in field 2.
std::optional<Format> format_of(const Fields& model) {
  const bool has_graph = model.has_bytes(7);
  if (!has_graph && model.missing_bytes == 0) return std::nullopt;
  if (model.has_number(1)) return has_graph || model.has_bytes(2) ? std::optional(Format::Onnx) : std::nullopt;
  if (model.has_number(2)) return has_graph ? std::optional(Format::Ge) : std::nullopt;
  if (model.has_bytes(2) && (has_graph || model.has_bytes(5))) return Format::MindIr;
  if (!has_graph) return std::nullopt;
  const Fields graph = model.inside(7);
  const Fields node = graph.inside(1);
  if (node.has_bytes(2) && node.has_bytes(4))
    return model.has_bytes(8) && model.inside(8).has_number(2) ? Format::Onnx : Format::MindIr;
  return graph.has_bytes(6) ? std::optional(Format::Ge) : std::nullopt;
}

bool is_text(std::string_view head) {
  return std::none_of(head.begin(), head.end(),
                      [](unsigned char c) { return c < ' ' && c != '\t' && c != '\n' && c != '\r' && c != '\f'; });
}

// A line such as `name: "x"` or `graph {`, after any comments.
bool is_protobuf_text(std::string_view text) {
  while (text.starts_with('#')) {
    text.remove_prefix(std::min(text.find('\n'), text.size()));
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  }
  const std::string_view key = text.substr(0, text.find_first_of(" \t:{"));
  const size_t next = text.find_first_not_of(" \t", key.size());
  if (next == std::string_view::npos || (text[next] != ':' && text[next] != '{')) return false;
  constexpr std::array kFirstKeys{"name"sv,  "version"sv, "custom_version"sv, "graph"sv,        "op"sv,
                                  "input"sv, "attr"sv,    "ir_version"sv,     "producer_name"sv};
  const bool has_nodes = text.find("op {") != std::string_view::npos || text.find("node {") != std::string_view::npos ||
                         text.find("graph {") != std::string_view::npos;
  return has_nodes && std::find(kFirstKeys.begin(), kFirstKeys.end(), key) != kFirstKeys.end();
}

FileKind kind_of_text(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (!text.starts_with('{')) return is_protobuf_text(text) ? FileKind{Format::Ge, Encoding::Text} : FileKind{};
  // A graph kernel has "op_desc", and a single operator has neither key.
  const auto has = [&](std::string_view key) {
    return memmem(text.data(), text.size(), key.data(), key.size()) != nullptr;  // find() stops at every quote.
  };
  const bool is_ge = !has("\"op_desc\"") && has("\"graph\"") && has("\"op\"");
  return is_ge ? FileKind{Format::Ge, Encoding::Json} : FileKind{};
}

std::array<ModelReader::Read, 4>& readers() {
  static std::array<ModelReader::Read, 4> by_format{};
  return by_format;
}

}  // namespace

bool is_named_like_model(const std::string& path) {
  const std::string name = lower_case(path);
  return name.ends_with(".onnx") || name.ends_with(".mindir") || name.ends_with(".air");
}

FileKind recognise(const std::string& path) {
  std::error_code unreachable;
  if (!std::filesystem::is_regular_file(path, unreachable)) return {};  // A pipe can be read only once.
  OpenFile file(path);
  if (file.size() == 0 && is_named_like_model(path)) throw Error(path + ": the file is empty");
  if (file.size() == 0) return {};
  const bool is_small = file.size() <= kMostReadBytes;
  std::string start(is_small ? file.size() : kHeadBytes, '\0');
  start.resize(file.read(start.data(), start.size()));
  const std::string_view head = std::string_view(start).substr(0, kHeadBytes);

  if (const Magic* cipher = find_magic(kCiphers, head)) {
    throw Error(fmt::format("{}: the file is a MindIR model encrypted with {}; export it again without enc_key", path,
                            cipher->meaning));
  }
  const auto foreign = [&](std::string_view what) {
    return ForeignFile(fmt::format("{}: the file is not a graph that can be read, but {}", path, what));
  };
  if (const Magic* magic = find_magic(kForeignFiles, head)) throw foreign(magic->meaning);

  // Only the head is read of a file that is too large. Its reader will state the limit.
  if (file.size() > kMaxTextBytes && is_text(head)) return {};
  if (file.size() > uint64_t{std::numeric_limits<int>::max()}) {
    if (const std::optional<Format> format = format_of(Fields(head))) return {*format, Encoding::Binary};
    throw foreign("binary data of 2 GiB or more, which is over the limit for a model");
  }

  const std::shared_ptr<void> mapped = is_small ? nullptr : file.map();
  const std::string_view bytes =
      is_small ? std::string_view(start) : std::string_view(static_cast<const char*>(mapped.get()), file.size());
  if (is_text(head)) return kind_of_text(bytes);

  const Fields model(bytes);
  const std::optional<Format> format = format_of(model);
  if (model.missing_bytes > 0 && (format || (is_named_like_model(path) && bytes.size() < 64))) {
    throw Error(fmt::format("{}: the {} file is truncated: it ends after {} bytes, and at least {} more should follow",
                            path, format ? name_of(*format) : "model", bytes.size(), model.missing_bytes));
  }
  if (format) return {*format, Encoding::Binary};
  // The JSON parser names UTF-16, and a stray control character, with its place.
  const bool is_like_json = bytes.substr(0, 8).find_first_of("{[") != std::string_view::npos;
  if (is_like_json && !is_named_like_model(path)) return {};
  if (!model.is_malformed && model.missing_bytes == 0)
    throw foreign(
        "a protobuf message with no MindIR, ONNX or GE graph, such as a checkpoint, a tensor, or the first bytes of a "
        "truncated model");
  throw foreign("binary data that is not MindIR, ONNX or a GE graph");
}

ModelReader::ModelReader(Format format, Read read) noexcept { readers()[static_cast<size_t>(format)] = read; }

Graph read_model(const std::string& path, FileKind kind, Diagnostics& diagnostics) {
  const ModelReader::Read read = readers()[static_cast<size_t>(kind.format)];
  if (read == nullptr) throw Error(fmt::format("{}: this build cannot read {}", path, name_of(kind.format)));
  Graph graph = read(path, kind.encoding, diagnostics);
  graph.format = kind.format;
  return graph;
}

std::string_view name_of(Format format) {
  constexpr std::array kNames{"graph-kernel JSON"sv, "MindIR"sv, "ONNX"sv, "GE"sv};
  return kNames[static_cast<size_t>(format)];
}

}  // namespace msconv
