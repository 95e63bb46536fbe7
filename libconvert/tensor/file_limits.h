// The limits on a tensor that a file of data holds or describes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "libconvert/tensor/tensor.h"

namespace msconv {

inline constexpr size_t kMostStoredAxes = 64;

// Why the product of the sizes is too large, if it is. Sizes below 1 count as 1, since the strides of an empty tensor
// are products of its other sizes.
std::optional<std::string> excess_of(const Sizes& shape);

// Throws an Error with the cause alone. Past it, no product of the sizes overflows, even in bytes.
void require_stored_shape(const Sizes& shape);

// Whether deflate, at its best, gives so many bytes. A file that claims more is refused before memory is taken for it.
inline bool may_unpack_to(uint64_t packed_bytes, uint64_t bytes) { return bytes / 1032 <= packed_bytes; }

// Uninitialised. If memory is short, the Error names `source`.
Tensor tensor_for_file(const std::string& source, DType dtype, const Sizes& shape);

}  // namespace msconv
