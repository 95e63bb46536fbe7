// What the runner and its child process hand each other. Descriptions are JSON, and elements lie in a file beside them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "libconvert/ge/program.h"

namespace msverify::ascend {

class ParcelWriter {
 public:
  msconv::Json add(const msconv::Tensor& tensor);
  msconv::Json add(const msconv::ge::Program& program);  // Its inputs must have been made constants.
  void write(const std::string& path) const;

 private:
  std::vector<msconv::Tensor> tensors_;
  size_t size_ = 0;
};

// Throws Error for a description that does not fit the file.
class ParcelReader {
 public:
  explicit ParcelReader(const std::string& path);

  msconv::Tensor tensor(const msconv::Json& described) const;  // Mapped from the file.
  msconv::ge::Program program(const msconv::Json& described) const;

 private:
  std::shared_ptr<void> mapping_;
  size_t size_ = 0;
};

// A tensor's type and shape without its elements, and a new tensor of that kind.
msconv::Json describe_type(msconv::DType dtype, const msconv::Sizes& shape);
msconv::Tensor allocate_described(const msconv::Json& described);

}  // namespace msverify::ascend
