#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "libconvert/ir/dim.h"
#include "libconvert/ir/dtype.h"

namespace msconv {

// Row-major elements in their own type and the host's byte order, on the heap or mapped from a file. Copies share
// the elements. Float16 and bfloat16 are uint16_t bits; a bool is a byte, and any but 0 is true.
class Tensor {
 public:
  Tensor() = default;
  // `data` is aligned for the element type, and `owner` keeps it alive.
  Tensor(DType dtype, Sizes shape, void* data, std::shared_ptr<void> owner);

  static Tensor uninitialised(DType dtype, Sizes shape);
  static Tensor zeros(DType dtype, Sizes shape);
  static Tensor from_doubles(DType dtype, Sizes shape, std::span<const double> values);
  static Tensor from_integers(DType dtype, Sizes shape, std::span<const int64_t> values);

  DType dtype() const { return dtype_; }
  const Sizes& shape() const { return shape_; }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * size_of(dtype_); }

  template <typename T = std::byte>
  const T* data() const {
    return static_cast<const T*>(data_);
  }
  // Only for a tensor that the caller has just allocated.
  template <typename T = std::byte>
  T* mutable_data() {
    return static_cast<T*>(data_);
  }

  Tensor reshaped(Sizes shape) const;
  Tensor parts() const;  // A complex tensor as a real one with a last axis of 2; any other is unchanged.

  // One element of a tensor that is not complex. Too slow for bulk work.
  double number(int64_t index) const;
  int64_t integer(int64_t index) const;          // For integers and bool; uint64 keeps its bits.
  void set_number(int64_t index, double value);  // Rounds to nearest even; clamps and truncates for integers.
  void set_integer(int64_t index, int64_t value);

 private:
  DType dtype_ = DType::Float32;
  Sizes shape_{0};
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

}  // namespace msconv
