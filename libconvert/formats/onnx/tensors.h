// Decodes ONNX's messages and the tensors in them. Private to this folder, as it includes protobuf.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/formats/message_limits.h"
#include "libconvert/tensor/tensor.h"
#include "proto/onnx.pb.h"

namespace msconv::onnx_format {

// Reads the file in pieces, so that its bytes are held once. Throws Error.
void parse_file(const std::string& path, FileMessage kind, google::protobuf::MessageLite& message);

// The length-delimited fields with this number among a message's unknown ones: those newer than the installed schema.
std::vector<std::string> newer_fields(const std::string& unknown_fields, int number);

void require_shape_limits(const Sizes& shape);  // Throws RuleError.
DType supported_dtype(int64_t number);          // Throws RuleError for strings, float8 and the like.

class TensorDecoder {
 public:
  // External data must lie in the folder of this file, or below it.
  explicit TensorDecoder(std::string path) : path_(std::move(path)) {}

  // Moves the elements out of the message, or maps them. Throws RuleError.
  Tensor take(::onnx::TensorProto& tensor);

 private:
  struct MappedFile {
    std::shared_ptr<void> bytes;
    uint64_t size = 0;
  };

  const MappedFile& external_file(const std::string& location);
  Tensor external(const ::onnx::TensorProto& tensor, DType dtype, const Sizes& shape, uint64_t bytes);

  std::string path_;
  std::map<std::string, MappedFile> files_;
};

}  // namespace msconv::onnx_format
