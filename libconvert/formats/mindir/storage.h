// The files of a MindIR model, and the tensors in them. Private to the reader.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/graph.h"
#include "proto/mind_ir.pb.h"

namespace msconv::mindir {

// With the parameters of the older split form joined to the graph. Throws Error.
mind_ir::ModelProto decode_model(const std::string& path);

// These throw RuleError.
DType element_type(const mind_ir::TensorProto& tensor);
Sizes stated_sizes(const mind_ir::TensorProto& tensor);  // May hold -1, or be [-2].

class Storage {
 public:
  explicit Storage(std::string model_path) : model_path_(std::move(model_path)) {}

  // Moves the elements out of the message, or maps them from their file. Throws RuleError.
  Tensor take(mind_ir::TensorProto& tensor);

 private:
  struct Mapping {
    std::shared_ptr<void> data;
    uint64_t size = 0;
  };

  const Mapping& mapped(const std::string& location);
  Tensor external(const mind_ir::TensorProto::ExternalData& place, DType dtype, const Sizes& sizes);

  std::string model_path_;
  std::map<std::string, Mapping> files_;
  std::map<const mind_ir::TensorProto*, Tensor> taken_;  // A function's constants are met once for each call.
};

}  // namespace msconv::mindir
