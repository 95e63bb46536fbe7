// Golden files as --inputs and --outputs. Their reader needs HDF5 and the input generator, so msverify supplies it.
#pragma once

#include <memory>
#include <string>

#include "libconvert/ir/graph.h"
#include "libconvert/tensor/tensor_store.h"

namespace msconv {

struct GoldenStoreReader {
  // The tensors of the case that belongs to the graph, or null if the path names no golden file.
  using Open = std::unique_ptr<TensorStore> (*)(const std::string& path, const Graph& graph);

  explicit GoldenStoreReader(Open reader) noexcept { open = reader; }

  static inline Open open = nullptr;
};

}  // namespace msconv
