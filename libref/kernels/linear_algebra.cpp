#include "libref/kernels/elementwise.h"
#include "libref/kernels/lowering.h"
#include "libref/kernels/matrix_product.h"
#include "libref/kernels/movement.h"

namespace msref {
namespace {

Sizes batch_of(const Term& matrices) { return {matrices.shape.begin(), matrices.shape.end() - 2}; }

Sizes matrices_shape(Sizes batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

// As [count, rows, columns], stretched to the batch.
Term stacked(const Term& matrices, const Sizes& batch) {
  const int64_t rows = matrices.shape[matrices.rank() - 2];
  const int64_t columns = matrices.shape.back();
  return reshape(broadcast(matrices, matrices_shape(batch, rows, columns)),
                 {msconv::element_count(batch), rows, columns});
}

Term untiled(const Lowering& op, size_t position, const Term& stored) {
  return op.input_type(position).is_tiled() ? from_fractals(stored) : stored;
}

Term matrix_product(const Lowering& op, const Term& a, const Term& b, const std::optional<Term>& bias) {
  const Sizes batch = broadcast_shape(batch_of(a), batch_of(b));
  Product product{stacked(a, batch), stacked(b, batch),
                  std::nullopt,      matmul_transposes(op.attrs()),
                  op.result_dtype(), op.terms().numerics().matmul_fraction_bits};
  if (bias) {
    // The bias need not cover the columns that only pad the last tiles.
    const int64_t columns = product.b.shape[product.transposes.b ? 1 : 2];
    product.bias =
        pad(reshape(*bias, {bias->size()}), {0}, {columns - bias->size()}, op.terms().filled(bias->dtype(), 0));
  }
  const Term stack = multiply(product);
  const Term result = reshape(stack, matrices_shape(batch, stack.shape[1], stack.shape[2]));
  return op.result_type().is_tiled() ? to_fractals(result) : result;
}

void matmul(Lowering& op) {
  const std::optional<Term> bias = op.input_count() > 2 ? std::optional(op.input(2)) : std::nullopt;
  op.add_result(matrix_product(op, untiled(op, 0, op.input(0)), untiled(op, 1, op.input(1)), bias));
}

// Each part is one real product of twice the depth, so that its terms may be added in any order.
void complex_matmul(Lowering& op) {
  const auto [transposes_a, transposes_b] = matmul_transposes(op.attrs());
  const auto deepened = [&](size_t position, bool depth_is_last, const Term& first, const Term& second) {
    const Term matrices = untiled(op, position, first);
    return concat({matrices, untiled(op, position, second)}, matrices.rank() - (depth_is_last ? 1 : 2));
  };
  const Parts& a = op.parts(0);
  const Parts& b = op.parts(1);
  const Term left = deepened(0, !transposes_a, a.real, *a.imaginary);
  const bool has_bias = op.input_count() > 2;
  op.add_result(matrix_product(op, left, deepened(1, transposes_b, b.real, -*b.imaginary),
                               has_bias ? std::optional(op.parts(2).real) : std::nullopt),
                matrix_product(op, left, deepened(1, transposes_b, *b.imaginary, b.real),
                               has_bias ? op.parts(2).imaginary : std::nullopt));
}

const KernelFamily kLinearAlgebra{
    {"MatMul", matmul, complex_matmul},
    {"BatchMatMul", matmul, complex_matmul},
};

}  // namespace
}  // namespace msref
