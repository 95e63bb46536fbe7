#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "libconvert/tensor/npy_header.h"
#include "libconvert/tensor/tensor.h"

namespace msconv {

// Named tensors on disk. Every failure throws an Error that names the file.
class TensorStore {
 public:
  // A directory of .npy and .bin files, an .npz, or one .npy or .bin file.
  static std::unique_ptr<TensorStore> open(const std::string& path);
  virtual ~TensorStore() = default;

  virtual std::vector<std::string> names() const = 0;             // Sorted, and without extensions.
  virtual std::string source(const std::string& name) const = 0;  // "dir/in0.npy" or "data.npz:in0"
  virtual bool is_one_file() const { return false; }              // A lone .npy or .bin.

  // What a tensor in an archive says of itself, so that a wrong one need not be unpacked.
  virtual std::optional<NpyHeader> packed_header(const std::string& /*name*/) const { return std::nullopt; }

  // Only a raw file, which does not describe itself, is held to the type and shape.
  virtual Tensor read(const std::string& name, DType dtype, const Shape& shape) const = 0;
};

}  // namespace msconv
