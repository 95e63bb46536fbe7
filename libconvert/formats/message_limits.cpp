#include "libconvert/formats/message_limits.h"

#include <fmt/core.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <array>
#include <initializer_list>

#include "libconvert/support/error.h"

namespace msconv {
namespace {

using google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

constexpr int kMostMessageDepth = 100;  // As in protobuf's parser.

// What a field of bytes holds. The wire format cannot tell a message from a weight, and the classes that parse these
// messages have no descriptors, so kNestings repeats from the schemas which fields hold messages.
enum Payload : uint8_t {
  Bytes,
  PackedSizes,
  FlatMessage,
  // clang-format off
  MindIrModel, MindIrGraph, MindIrNode, MindIrPrimitive, MindIrValue, MindIrAttribute, MindIrTensor,
  OnnxModel, OnnxTraining, OnnxFunction, OnnxGraph, OnnxNode, OnnxAttribute, OnnxValue, OnnxType, OnnxWrapper,
  OnnxTensorType, OnnxSparse, OnnxTensor,
  GeModel, GeGraph, GeOp, GeEntry, GeAttribute, GeRows, GeTensor, GeDescriptor,
  CannHeader, CannInput, CannOutput,
  ShapeMessage,
  // clang-format on
  PayloadCount
};

constexpr int kFieldNumbers = 35;
using Nestings = std::array<std::array<Payload, kFieldNumbers>, PayloadCount>;

constexpr Nestings kNestings = [] {
  Nestings table{};
  const auto nest = [&](Payload outer, std::initializer_list<std::pair<size_t, Payload>> fields) {
    for (const auto& [number, inner] : fields) table[outer][number] = inner;
  };
  nest(MindIrModel, {{7, MindIrGraph}, {8, MindIrGraph}, {12, MindIrPrimitive}});
  nest(MindIrGraph, {{1, MindIrNode}, {3, MindIrTensor}, {5, MindIrValue}, {6, MindIrValue}});
  nest(MindIrNode, {{5, MindIrAttribute}});
  nest(MindIrPrimitive, {{3, MindIrAttribute}});
  nest(MindIrValue, {{2, MindIrTensor}, {5, MindIrAttribute}});
  nest(MindIrAttribute, {{12, MindIrTensor}, {17, MindIrAttribute}});
  nest(MindIrTensor, {{1, PackedSizes}});

  nest(OnnxModel, {{7, OnnxGraph}, {20, OnnxTraining}, {25, OnnxFunction}});
  nest(OnnxTraining, {{1, OnnxGraph}, {2, OnnxGraph}});
  nest(OnnxFunction, {{7, OnnxNode}, {11, OnnxAttribute}});
  nest(OnnxGraph, {{1, OnnxNode}, {5, OnnxTensor}, {11, OnnxValue}, {12, OnnxValue}, {13, OnnxValue}});
  nest(OnnxGraph, {{14, FlatMessage}, {15, OnnxSparse}});
  nest(OnnxNode, {{5, OnnxAttribute}});
  nest(OnnxAttribute, {{5, OnnxTensor}, {6, OnnxGraph}, {10, OnnxTensor}, {11, OnnxGraph}});
  nest(OnnxAttribute, {{14, OnnxType}, {15, OnnxType}, {22, OnnxSparse}, {23, OnnxSparse}});
  nest(OnnxValue, {{2, OnnxType}});
  nest(OnnxType, {{1, OnnxTensorType}, {4, OnnxWrapper}, {5, OnnxValue}, {8, OnnxTensorType}, {9, OnnxWrapper}});
  nest(OnnxWrapper, {{1, OnnxType}});
  nest(OnnxTensorType, {{2, FlatMessage}});
  nest(OnnxSparse, {{1, OnnxTensor}, {2, OnnxTensor}, {3, PackedSizes}});
  nest(OnnxTensor, {{1, PackedSizes}});

  nest(GeModel, {{7, GeGraph}});
  nest(GeGraph, {{6, GeOp}});
  nest(GeOp, {{10, GeEntry}, {33, GeDescriptor}, {34, GeDescriptor}});
  nest(GeEntry, {{2, GeAttribute}});
  nest(GeAttribute, {{1, FlatMessage}, {12, GeTensor}, {14, GeRows}});
  nest(GeRows, {{1, ShapeMessage}});
  nest(GeTensor, {{1, GeDescriptor}});
  nest(GeDescriptor, {{3, ShapeMessage}, {5, GeEntry}});

  nest(CannHeader, {{3, CannOutput}, {4, CannInput}});
  nest(CannInput, {{3, ShapeMessage}, {6, ShapeMessage}});
  nest(CannOutput, {{3, ShapeMessage}, {7, ShapeMessage}});
  nest(ShapeMessage, {{1, PackedSizes}});
  return table;
}();

[[noreturn]] void refuse_field_count(const std::string& path) {
  throw Error(fmt::format("{}: the file has more than {} protobuf fields", path, kMostFields));
}

class FieldCounter {
 public:
  FieldCounter(std::string_view bytes, const std::string& path)
      : input_(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size())), path_(path) {}

  // Returns false at damage.
  bool count(Payload message, int depth) {
    if (depth > kMostMessageDepth) {
      throw Error(fmt::format("{}: its protobuf messages nest more than {} deep", path_, kMostMessageDepth));
    }
    while (const uint32_t tag = input_.ReadTag()) {
      add(1);
      const uint32_t number = tag >> 3;
      const bool has_bytes = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
      const Payload inner = has_bytes && number < kFieldNumbers ? kNestings[message][number] : Bytes;
      if (!(inner == Bytes ? Wire::SkipField(&input_, tag) : count_inside(inner, depth))) return false;
    }
    return input_.ConsumedEntireMessage();
  }

 private:
  bool count_inside(Payload inner, int depth) {
    int length = 0;
    if (!input_.ReadVarintSizeAsInt(&length) || length > input_.BytesUntilLimit()) return false;
    if (inner == PackedSizes) {
      add(static_cast<size_t>(length));
      return input_.Skip(length);
    }
    const CodedInputStream::Limit outer = input_.PushLimit(length);
    const bool is_sound = count(inner, depth + 1);
    input_.PopLimit(outer);
    return is_sound;
  }

  void add(size_t fields) {
    fields_ += fields;
    if (fields_ > kMostFields) refuse_field_count(path_);
  }

  CodedInputStream input_;
  const std::string& path_;
  size_t fields_ = 0;
};

}  // namespace

void require_message_limits(std::string_view bytes, FileMessage kind, const std::string& path) {
  constexpr std::array kOutermost{MindIrModel, MindIrGraph, OnnxModel, OnnxTensor, GeModel, CannHeader};
  FieldCounter(bytes, path).count(kOutermost.at(static_cast<size_t>(kind)), 0);
}

void require_text_message_limits(std::string_view text, const std::string& path) {
  if (text.size() <= kMostFields) return;
  size_t fields = 0;
  char closing = 0;  // Of the string or the comment that is open.
  for (const char *at = text.data(), *end = at + text.size(); at < end; ++at) {
    const char c = *at;
    if (closing != 0) {
      if (c == '\\' && closing != '\n' && at + 1 < end) ++at;
      if (c == closing) closing = 0;
    } else if (c == '"' || c == '\'' || c == '#') {
      closing = c == '#' ? '\n' : c;
    } else if ((c == ':' || c == '{' || c == '<' || c == ',') && ++fields > kMostFields) {
      refuse_field_count(path);
    }
  }
}

}  // namespace msconv
