// The CSR primitives of graph kernels, and the methods of CSRTensor, which mostly lower to them. A CSRTensor's inputs
// and results are indptr [rows + 1], indices [count] and values [count, ...].
#include "libconvert/ops/formula.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/operands.h"
#include "libconvert/ops/sparse/methods.h"

namespace msconv::sparse {
namespace {

using namespace operands;
using enum DType;

const Rule kNotMatrix{"sparse.csr.not-a-matrix", Basis::Release,
                      "Conversions, sums of two tensors and matrix products take a CSRTensor of rank 2."};
const Rule kInnerSize{"sparse.product.inner-size", Basis::Mathematics,
                      "The right operand of a sparse product is a matrix with a row for each column of the left."};
const Rule kConversionSize{"sparse.conversion.size", Basis::Mathematics,
                           "CSR2COO's nnz is not negative, and COO2CSR's height is positive."};

constexpr size_t kValues = 2;  // Positions among the inputs.
constexpr size_t kDense = 3;

// The rules that a method shares with its primitive. Each gives the shape of the result.

void insist_on_matrix(const Call& call, const Components& x) {
  insist(call, x.shape.size() == 2, kNotMatrix, "the dense shape is {}; here it must have 2 sizes", x.shape);
}

// MindSpore's primitives take no other index type.
void warn_unless_int32(Call& call) {
  warn_unless_typed(call, 0, {Int32});
  if (call.input(0).dtype == Int32) warn_unless_typed(call, 1, {Int32});
}

Shape product_shape(Call& call, const Components& x, const Shape& right) {
  insist_on_matrix(call, x);
  insist(call, right.size() == 2, kInnerSize, "the right operand is {}; it must be a matrix", right);
  expect(call, equal(right[0], x.shape[1]), kInnerSize, "the right operand is {}; after {} it must have {} rows", right,
         x.shape, x.shape[1]);
  return {x.shape[0], right[1]};
}

Shape dense_product_shape(Call& call, const Components& x, bool is_vector) {
  const Shape& right = call.input(kDense).shape;
  Shape result = product_shape(call, x, right);
  if (is_vector) expect_dense_shape(call, right, {right[0], 1});
  warn_unless_int32(call);
  return result;
}

// Only the rows and the columns stretch.
void expect_stretches(Call& call, size_t position, const Components& x) {
  const Shape& dense = call.input(position).shape;
  const Shape sparse = shape_of(x.shape);
  const size_t rank = sparse.size();
  const Shape padded = joined(Shape(rank - std::min(rank, dense.size()), 1), dense);
  Shape wanted = sparse;
  for (size_t axis = 0; axis < 2; ++axis) {
    if (padded[axis] == 1) wanted[axis] = 1;
  }
  const bool has_extra_axes = dense.size() > rank;
  expect_dense_shape(call, padded, has_extra_axes ? sparse : wanted);
  warn_unless_int32(call);
}

Shape summed_shape(Call& call, const Components& x) {
  const size_t axis = normalise_axis(call.attrs().integer("axis"), x.shape.size());
  expect_type(call, kValues, kReals);
  warn_unless_int32(call);
  if (axis != 1 && call.target().release->traits.flag("csr_sum_takes_only_axis_1")) {
    warn_of_refusal(call, fmt::format("a sum along axis {}, and takes only axis 1", axis));
  }
  Shape shape = shape_of(x.shape);
  shape[axis] = 1;
  return shape;
}

// Primitives. A kernel's file gives them further attributes, which mean nothing here.

CheckedTensor check_primitive(Call& call) {
  check_platform(call, Platforms::CpuAndGpu);
  return check_tensor(call);
}

template <bool IsVector>
void infer_product(Call& call) {
  const CheckedTensor x = check_primitive(call);
  const DType dtype = shared_type(call, kReals, kValues, kDense + 1);
  call.add_result({dtype, dense_product_shape(call, x, IsVector)});
}

void infer_elementwise(Call& call) {
  const CheckedTensor x = check_primitive(call);
  shared_type(call, kReals, kValues, kDense + 1);
  expect_stretches(call, kDense, x);
  call.add_result(call.input(kValues));
}

void infer_reduce_sum(Call& call) {
  const CheckedTensor x = check_primitive(call);
  call.add_result({call.input(kValues).dtype, summed_shape(call, x)});
}

void infer_gather(Call& call) {
  const CheckedTensor x = check_primitive(call);
  expect_stretches(call, 2, x);
  call.add_result({call.input(2).dtype, joined({x.count}, axes_between(shape_of(x.shape), 2, x.shape.size()))});
}

int64_t conversion_size(Call& call, std::string_view name, int64_t least) {
  check_platform(call, Platforms::CpuAndGpu);
  const int64_t size = call.attrs().integer(name);
  insist(call, size >= least, kConversionSize, "{} is {}; it must be {} or more", name, size, least);
  return size;
}

void infer_rows(Call& call) {
  const bool is_vector = check_index_vector(call, 0, "indptr");
  const int64_t count = conversion_size(call, "nnz", 0);
  if (!is_vector) return;
  const TensorType& pointers = call.input(0);
  check_index_fits(call, pointers.dtype, count, "indptr");
  check_index_fits(call, pointers.dtype, pointers.shape[0] - 2, "the result");
  expect(call, at_most(count == 0 ? 0 : 2, pointers.shape[0]), kConversionSize,
         "indptr has {} elements; for {} values it must have 2 or more", pointers.shape[0], count);
  const Tensor* data = call.input_data(0);
  if (data != nullptr && !call.has_failed()) check_pointer_data(call, integers_in(*data), count, "indptr");
  warn_unless_typed(call, 0, {Int32});
  call.add_result({pointers.dtype, {count}});
}

void infer_pointers(Call& call) {
  const bool is_vector = check_index_vector(call, 0, "row_indices");
  const int64_t height = conversion_size(call, "height", 1);
  if (!is_vector) return;
  const TensorType& rows = call.input(0);
  check_index_fits(call, rows.dtype, rows.shape[0], "the result");
  if (const Tensor* data = call.input_data(0)) {
    for (const Fault& fault : row_index_faults(integers_in(*data), height)) {
      expect(call, false, *fault.rule, "{}", fault.message);
    }
  }
  call.add_result({rows.dtype, {Dim(height) + 1}});
}

// Methods.

DType promoted_inputs(const Call& call, size_t a, size_t b) {
  return promoted(call.input(a).dtype, call.input(b).dtype);
}

// For a result that comes from two CSRTensors.
void add_csr(Call& call, const Components& left, std::optional<size_t> places) {
  const Dim count = stored_count(call, places);
  check_index_fits(call, promoted_inputs(call, 0, 3), count, "the result's indptr");
  call.add_result({promoted_inputs(call, 0, 3), {Dim(left.shape[0]) + 1}});
  call.add_result({promoted_inputs(call, 1, 4), {count}});
  call.add_result({promoted_inputs(call, 2, 5), {count}});
}

void infer_to_dense(Call& call) {
  const CheckedTensor x = check_method(call, Platforms::CpuAndGpu);
  insist_on_matrix(call, x);
  warn_unless_typed(call, 0, {Int32, Int64});
  if (call.input(0).dtype != Int16) warn_unless_typed(call, 1, {Int32, Int64});
  call.add_result({call.input(kValues).dtype, shape_of(x.shape)});
}

void infer_to_coo(Call& call) {
  const CheckedTensor x = check_method(call, Platforms::CpuAndGpu);
  insist_on_matrix(call, x);
  if (call.has_failed()) return;
  const DType index = promoted_inputs(call, 0, 1);
  check_index_fits(call, index, x.shape[0] - 1, "the result's indices");
  warn_unless_int32(call);
  call.add_result({index, {x.count, 2}});
  call.add_result(call.input(kValues));
}

void expand_to_coo(Builder& b) {
  const std::vector<Expr> x = b.emit_many("CSRTensor.to_tuple", {b.input(0), b.input(1), b.input(2)}, b.attrs());
  const DType index = promoted(x[0].dtype(), x[1].dtype());
  const int64_t count = b.size(x[1].shape()[0]);
  const Expr rows = b.emit("CSR2COO", {cast(x[0], index)}, {{"nnz", count}});
  b.add_result(b.emit("Concat", {reshape(rows, {count, 1}), reshape(cast(x[1], index), {count, 1})}, {{"axis", 1}}));
  b.add_result(x[2]);
}

void infer_add(Call& call) {
  insist_on_inputs(call, 6, 8);
  const CheckedTensor a = check_method(call, Platforms::CpuAndGpu, {"other_shape"});
  const CheckedTensor b = check_addend(call, a);
  for (size_t i = 6; i < call.input_count(); ++i) expect_scalar(call, i, i == 6 ? "alpha" : "beta");
  insist_on_matrix(call, a);
  if (call.has_failed()) return;
  const std::optional<Places> places = joined_places(a, b);
  add_csr(call, a, places ? std::optional(merge(*places).places.size()) : std::nullopt);
}

void expand_sub(Builder& b) { subtract_sparse(b, "CSRTensor.add"); }

void infer_sparse_product(Call& call) {
  const CheckedTensor a = check_method(call, Platforms::Gpu, {"other_shape"});
  call.attrs().integers("other_shape");  // Here it has no default.
  const CheckedTensor b = check_tensor(call, 1);
  expect_type(call, kValues, kNumbers);
  expect_same_type(call, b.values(), kValues);
  product_shape(call, a, shape_of(b.shape));
  if (call.has_failed()) return;
  std::optional<size_t> count;
  if (a.places && b.places) {
    count = 0;
    for_products(*a.places, *b.places, [&](const Product& term) { *count += term.is_first ? 1 : 0; });
  }
  add_csr(call, a, count);
}

// The primitive on the method's inputs, with the values and the dense operand promoted.
Expr emit_primitive(Builder& b, std::string_view op) {
  const DType dtype = promoted(b.input(kValues).dtype(), b.input(kDense).dtype());
  return b.emit(op, {b.input(0), b.input(1), cast(b.input(kValues), dtype), cast(b.input(kDense), dtype)},
                {{"dense_shape", b.attrs().integers("shape")}});
}

DType promoted_with_dense(Call& call) {
  expect_type(call, kValues, kReals);
  expect_type(call, kDense, kOrdered);
  return promoted_inputs(call, kValues, kDense);
}

void infer_mv(Call& call) {
  const CheckedTensor x = check_method(call, Platforms::CpuAndGpu);
  const DType dtype = promoted_with_dense(call);
  call.add_result({dtype, dense_product_shape(call, x, true)});
}

void expand_mv(Builder& b) { b.add_result(emit_primitive(b, "CSRMV")); }

void infer_mm(Call& call) {
  insist_on_inputs(call, 4, 6);
  if (call.input_count() == 6) return infer_sparse_product(call);
  const CheckedTensor x = check_method(call, Platforms::CpuAndGpu);
  const DType dtype = shared_type(call, kReals, kValues, kDense + 1);
  call.add_result({dtype, dense_product_shape(call, x, false)});
}

void expand_mm(Builder& b) {
  b.input_count() == 6 ? expand_as(b, "CSRTensorProduct") : b.add_result(emit_primitive(b, "CSRMM"));
}

void infer_scaled(Call& call) {
  const CheckedTensor x = check_method(call, Platforms::CpuAndGpu);
  const Shape& dense = call.input(kDense).shape;
  const DType dtype = promoted_with_dense(call);
  expect_stretches(call, kDense, x);
  const bool is_scalar = dense.size() <= 2 && element_count(dense) == 1;
  if (is_scalar && call.target().release->traits.flag("csr_times_scalar_gives_values")) {
    warn_of_difference(call, "returns the values alone where the dense operand has one element");
  }
  add_same_places(call, x, dtype);
}

template <bool Divides>
void expand_scaled(Builder& b) {
  keep_places(b);
  b.add_result(emit_primitive(b, Divides ? "CSRDiv" : "CSRMul"));
}

void infer_sum(Call& call) {
  const CheckedTensor x = check_method(call, Platforms::CpuAndGpu, {"axis"});
  call.add_result({call.input(kValues).dtype, summed_shape(call, x)});
}

void expand_sum(Builder& b) {
  b.add_result(b.emit("CSRReduceSum", {b.input(0), b.input(1), b.input(2)},
                      {{"dense_shape", b.attrs().integers("shape")}, {"axis", b.attrs().integer("axis")}}));
}

constexpr Setting kDenseShape{3, "dense_shape"};

const OpFamily kCsr{
    "sparse",
    {
        primitive("CSRMV", 4, infer_product<true>, "A CSR matrix times a dense column.", {kDenseShape}),
        primitive("CSRMM", 4, infer_product<false>, "A CSR matrix times a dense matrix.", {kDenseShape}),
        primitive("CSRMul", 4, infer_elementwise, "Each stored value times the dense operand's element at its place.",
                  {kDenseShape}),
        primitive("CSRDiv", 4, infer_elementwise, "Each stored value over the dense operand's element at its place.",
                  {kDenseShape}),
        primitive("CSRReduceSum", 3, infer_reduce_sum, "The dense sum of a CSR tensor along an axis, which is kept.",
                  {kDenseShape, {4, "axis"}}),
        primitive("CSRGather", 3, infer_gather, "The elements of a dense tensor at the stored places.", {kDenseShape}),
        primitive("CSR2COO", 1, infer_rows, "The row of each stored value, from the row pointers.", {{1, "nnz"}}),
        primitive("COO2CSR", 1, infer_pointers, "The row pointers, from the sorted rows of the stored values.",
                  {{1, "height"}}),

        also_called(primitive("CSRTensor.to_tuple", 3, infer_to_tuple, "The components of a legal CSRTensor."),
                    {"CSRTensor"}),
        primitive("CSRTensor.to_dense", 3, infer_to_dense, "The dense matrix."),
        primitive("CSRTensor.add", {6, 8}, infer_add,
                  "The sum of two CSRTensors, each times its factor if alpha and beta are given."),
        primitive("CSRTensorProduct", 6, infer_sparse_product, "The step of `mm` on two CSRTensors."),
        method("CSRTensor.to_coo", 3, infer_to_coo, expand_to_coo, "The same values as a COOTensor, in their order."),
        method("CSRTensor.abs", 3, infer_abs, expand_abs, "The magnitude of each stored value."),
        method("CSRTensor.neg", 3, infer_neg, expand_neg, "Negates each stored value."),
        method("CSRTensor.astype", 3, infer_astype, expand_astype, "Converts the stored values to `dtype`."),
        method("CSRTensor.sub", 6, infer_add, expand_sub, "The difference of two CSRTensors."),
        method("CSRTensor.mul", 4, infer_scaled, expand_scaled<false>,
               "Multiplies the stored values by a dense tensor, whose rows and columns broadcast."),
        method("CSRTensor.div", 4, infer_scaled, expand_scaled<true>,
               "Divides the stored values by a dense tensor, whose rows and columns broadcast."),
        method("CSRTensor.sum", 3, infer_sum, expand_sum, "The dense sum along `axis`, which is kept."),
        method("CSRTensor.mv", 4, infer_mv, expand_mv, "The product with a dense column."),
        method("CSRTensor.mm", {4, 6}, infer_mm, expand_mm,
               "The product with a dense matrix, or with a CSRTensor of the shape `other_shape`."),
    }};

}  // namespace
}  // namespace msconv::sparse
