#include "libconvert/ops/onnx/steps.h"

#include <algorithm>

#include "libconvert/ops/preconditions.h"
#include "libconvert/support/text.h"

namespace msconv::onnx_ops {

const Rule kAttribute{"onnx.arithmetic.attribute", Basis::Format,
                      "The settings of an arithmetic ONNX operator have values that its schema allows."};
const Rule kOperand{"onnx.arithmetic.operand", Basis::Format,
                    "The operands of an arithmetic ONNX operator have the shapes that its schema asks for."};
const Rule kUnsupported{"onnx.arithmetic.unsupported", Basis::Format,
                        "An arithmetic ONNX operator is used for inference, and within the limits of the manual."};

namespace {

constexpr int64_t kLargestTable = int64_t{1} << 26;

}  // namespace

std::string choice(const Builder& b, std::string_view name, std::initializer_list<std::string_view> allowed) {
  std::string found = b.attrs().text(name, *allowed.begin());
  if (std::find(allowed.begin(), allowed.end(), found) != allowed.end()) return found;
  throw RuleError(kAttribute, fmt::format("{} is {}; it must be one of {}", name, excerpt(found),
                                          listed({allowed.begin(), allowed.end()})));
}

Expr wide_input(Builder& b, size_t position) {
  insist(b.call(), b.has_input(position), kOperand, "input {} is left out; it is required", position);
  require_float(b.input(position));
  return widened(b.input(position));
}

Expr widened(Expr x) { return is_float(x.dtype()) && size_of(x.dtype()) == 2 ? cast(x, DType::Float32) : x; }

void require_same_types(Builder& b, size_t count) {
  for (size_t i = 1; i < count; ++i) {
    if (!b.has_input(i)) continue;
    insist(b.call(), b.input(i).dtype() == b.input(0).dtype(), kOperand, "input {} is {}; it must be {}, like input 0",
           i, b.input(i).dtype(), b.input(0).dtype());
  }
}

Expr narrowed(Expr y, DType dtype) {
  if (y.dtype() == dtype || !is_float(dtype) || size_of(dtype) > 2) return cast(y, dtype);
  return cast(allowing(y, shaped(y * (2 * epsilon_of(dtype)), y.shape())), dtype);
}

Expr shaped(Expr x, const Shape& shape) { return x.shape() == shape ? x : reshape(x, shape); }

void add_like_input(Builder& b, Expr y) { b.add_result(shaped(narrowed(y, b.input(0).dtype()), b.input(0).shape())); }

Expr part(Expr x, size_t axis, int64_t first, int64_t count) {
  if (first == 0 && x.shape()[axis] == count) return x;
  Sizes begin(axis + 1, 0);
  Sizes end(axis + 1, 0);
  begin[axis] = first;
  end[axis] = first + count;
  const int64_t others = (int64_t{1} << axis) - 1;
  return x.builder().emit(
      "StridedSlice", {x},
      {{"begin", begin}, {"end", end}, {"strides", Sizes(axis + 1, 1)}, {"begin_mask", others}, {"end_mask", others}});
}

Expr mean(Expr x, const Axes& axes, Reduced reduced) { return reduce("ReduceMean", x, axes, reduced); }

Expr filled(Builder& b, DType dtype, const Sizes& shape, double value) {
  const Expr one = b.constant(Tensor::from_doubles(dtype, {1}, {&value, 1}));
  return element_count(shape) == 1 ? shaped(one, shape_of(shape)) : broadcast_to(one, shape_of(shape));
}

int64_t table_size(const Builder& b, const Dim& length) {
  const int64_t size = b.size(length);
  return length.is_static() ? size : 1;
}

Expr counting(Builder& b, const Dim& count, int64_t step) {
  const int64_t size = table_size(b, count);
  insist(b.call(), size <= kLargestTable, kUnsupported,
         "it numbers {} places; more than 2^26 are unsupported, so split the tensor", size);
  Tensor table = Tensor::uninitialised(DType::Int64, {size});
  for (int64_t i = 0; i < size; ++i) table.set_integer(i, i * step);
  return b.constant(std::move(table));
}

}  // namespace msconv::onnx_ops
