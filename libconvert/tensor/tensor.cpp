#include "libconvert/tensor/tensor.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <utility>

#include "libconvert/support/error.h"
#include "libconvert/tensor/memory.h"
#include "libconvert/tensor/narrow_float.h"

namespace msconv {
namespace {

// Throws unless the size in bytes fits an int64_t too.
int64_t checked_count(DType dtype, const Sizes& shape) {
  bool is_empty = false;
  for (const int64_t size : shape) {
    if (size < 0) throw Error(fmt::format("a tensor cannot have the size {}", size));
    is_empty = is_empty || size == 0;
  }
  if (is_empty) return 0;
  const auto width = static_cast<int64_t>(size_of(dtype));
  int64_t bytes = width;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) throw Error("a tensor of 2^63 bytes or more is too large");
  }
  return bytes / width;
}

Tensor allocated(DType dtype, Sizes shape, bool zeroed) {
  std::shared_ptr<void> owner = allocate(static_cast<size_t>(checked_count(dtype, shape)) * size_of(dtype), zeroed);
  void* data = owner.get();
  return {dtype, std::move(shape), data, std::move(owner)};
}

// A complex tensor takes one real value for each element, or both parts of each.
template <typename T>
Tensor filled(DType dtype, Sizes shape, std::span<const T> values, void (Tensor::*set)(int64_t, T)) {
  Tensor tensor = Tensor::zeros(dtype, std::move(shape));
  Tensor parts = tensor.parts();
  const auto count = static_cast<int64_t>(values.size());
  if (count != tensor.size() && count != parts.size()) {
    throw Error(fmt::format("{} values cannot fill a tensor of {} elements", count, tensor.size()));
  }
  const int64_t stride = count == parts.size() ? 1 : 2;
  for (int64_t i = 0; i < count; ++i) (parts.*set)(i * stride, values[static_cast<size_t>(i)]);
  return tensor;
}

// Calls `action` with a zero of the C++ type that stores this integer type.
template <typename Action>
auto with_integer_type(DType dtype, const Action& action) {
  switch (dtype) {
    case DType::Int8:
      return action(int8_t{});
    case DType::Int16:
      return action(int16_t{});
    case DType::Int32:
      return action(int32_t{});
    case DType::Int64:
      return action(int64_t{});
    case DType::UInt8:
      return action(uint8_t{});
    case DType::UInt16:
      return action(uint16_t{});
    case DType::UInt32:
      return action(uint32_t{});
    case DType::UInt64:
      return action(uint64_t{});
    default:
      throw Error(fmt::format("an element of {} cannot be used as one real number", name_of(dtype)));
  }
}

template <typename T>
T clamped(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<T>(value);
}

}  // namespace

Tensor::Tensor(DType dtype, Sizes shape, void* data, std::shared_ptr<void> owner)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(checked_count(dtype_, shape_)),
      data_(data),
      owner_(std::move(owner)) {}

Tensor Tensor::uninitialised(DType dtype, Sizes shape) { return allocated(dtype, std::move(shape), false); }

Tensor Tensor::zeros(DType dtype, Sizes shape) { return allocated(dtype, std::move(shape), true); }

Tensor Tensor::from_doubles(DType dtype, Sizes shape, std::span<const double> values) {
  return filled(dtype, std::move(shape), values, &Tensor::set_number);
}

Tensor Tensor::from_integers(DType dtype, Sizes shape, std::span<const int64_t> values) {
  return filled(dtype, std::move(shape), values, &Tensor::set_integer);
}

Tensor Tensor::reshaped(Sizes shape) const {
  Tensor result(dtype_, std::move(shape), data_, owner_);
  if (result.size_ != size_) throw Error(fmt::format("cannot reshape {} elements into {}", size_, result.size_));
  return result;
}

Tensor Tensor::parts() const {
  if (!is_complex(dtype_)) return *this;
  Sizes shape = shape_;
  shape.push_back(2);
  return {part_type(dtype_), std::move(shape), data_, owner_};
}

double Tensor::number(int64_t index) const {
  switch (dtype_) {
    case DType::Float16:
      return from_float16(data<uint16_t>()[index]);
    case DType::BFloat16:
      return from_bfloat16(data<uint16_t>()[index]);
    case DType::Float32:
      return data<float>()[index];
    case DType::Float64:
      return data<double>()[index];
    case DType::UInt64:
      return static_cast<double>(data<uint64_t>()[index]);
    default:
      return static_cast<double>(integer(index));
  }
}

int64_t Tensor::integer(int64_t index) const {
  if (dtype_ == DType::Bool) return data<uint8_t>()[index] != 0 ? 1 : 0;
  if (is_float(dtype_)) return clamped<int64_t>(number(index));
  return with_integer_type(dtype_, [&]<typename T>(T) { return static_cast<int64_t>(data<T>()[index]); });
}

void Tensor::set_number(int64_t index, double value) {
  switch (dtype_) {
    case DType::Bool:
      mutable_data<uint8_t>()[index] = value != 0 ? 1 : 0;
      break;
    case DType::Float16:
      mutable_data<uint16_t>()[index] = to_float16(value);
      break;
    case DType::BFloat16:
      mutable_data<uint16_t>()[index] = to_bfloat16(value);
      break;
    case DType::Float32:
      mutable_data<float>()[index] = static_cast<float>(value);
      break;
    case DType::Float64:
      mutable_data<double>()[index] = value;
      break;
    default:
      with_integer_type(dtype_, [&]<typename T>(T) { mutable_data<T>()[index] = clamped<T>(value); });
  }
}

void Tensor::set_integer(int64_t index, int64_t value) {
  if (is_integer(dtype_)) {
    with_integer_type(dtype_, [&]<typename T>(T) { mutable_data<T>()[index] = static_cast<T>(value); });
  } else if (dtype_ == DType::Float32) {
    mutable_data<float>()[index] = static_cast<float>(value);  // Going through a double would round twice.
  } else {
    set_number(index, static_cast<double>(value));
  }
}

}  // namespace msconv
