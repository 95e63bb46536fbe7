// Sparse primitives. The indices are computed and checked while the node is lowered, since they decide which values
// meet. The values then go through gathers and segment sums, like any others.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "libconvert/ops/sparse/invariants.h"
#include "libref/exec/cursor.h"
#include "libref/exec/execute.h"
#include "libref/kernels/elementwise.h"
#include "libref/kernels/indexing.h"
#include "libref/kernels/lowering.h"
#include "libref/kernels/movement.h"
#include "libref/kernels/reduction.h"

namespace msref {
namespace {

using msconv::Tensor;
using namespace msconv::sparse;

const msconv::Rule kUndecided{"sparse.indices.undecided", msconv::Basis::Mathematics,
                              "A run needs sparse indices that do not depend on how a device rounds."};
const msconv::Rule kCountDiffers{"sparse.result.count", msconv::Basis::Mathematics,
                                 "A sparse result has the number of values that its operands give."};

// Rows [count, inner] at rising positions, with rows of zeros between them.
class Scatter final : public Kernel {
 public:
  Scatter(Integers positions, int64_t inner) : positions_(std::move(positions)), inner_(inner) {}

  int64_t chunk() const override { return 1; }
  bool reads_in_order() const override { return true; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    copy({zero_radii(), zero_radii()}, 0, static_cast<size_t>(count), out);
    const int64_t first = stored_before(begin);
    const int64_t end = stored_before(begin + count);
    if (first == end) return;
    const Tile tile = operands[0].read(first, end - first);
    for (int64_t i = first; i < end; ++i) {
      const int64_t position = positions_[static_cast<size_t>(i / inner_)] * inner_ + i % inner_;
      out.set(static_cast<size_t>(position - begin), tile[static_cast<size_t>(i - first)]);
    }
  }

 private:
  int64_t stored_before(int64_t position) const {
    const auto row = std::lower_bound(positions_.begin(), positions_.end(), position / inner_);
    const bool is_inside = row != positions_.end() && *row == position / inner_;
    return (row - positions_.begin()) * inner_ + (is_inside ? position % inner_ : 0);
  }

  Integers positions_;
  int64_t inner_;
};

// From the sorted row of each value. There may be far more rows than values, so the pointers are never stored.
class RowPointers final : public Kernel {
 public:
  explicit RowPointers(Integers rows) : rows_(std::move(rows)) {}

  int64_t chunk() const override { return 1; }

  void compute(int64_t begin, int64_t count, Operands& /*operands*/, Balls out) const override {
    auto next = std::lower_bound(rows_.begin(), rows_.end(), begin);
    for (int64_t i = 0; i < count; ++i) {
      while (next != rows_.end() && *next < begin + i) ++next;
      out.set(static_cast<size_t>(i), {std::bit_cast<double>(int64_t{next - rows_.begin()}), 0});
    }
  }

 private:
  Integers rows_;
};

// Reading the indices.

struct Collector final : Sink {
  explicit Collector(const Term& term) : tensor(Tensor::uninitialised(term.dtype(), {term.size()})) {}

  void take(size_t /*task*/, int64_t position, const Tile& tile) override {
    store(tile, tensor, position);
    if (std::any_of(tile.radius, tile.radius + tile.size, [](double radius) { return radius > 0; })) is_exact = false;
  }

  Tensor tensor;
  std::atomic<bool> is_exact = true;
};

// The midpoints, now.
Tensor computed(const Term& term) {
  if (term.expr->kind == Expr::Kind::Stored) return term.expr->stored;
  Collector collector(term);
  const Output output{term.expr, &collector};
  execute(term.terms->exprs(), {&output, 1});
  if (is_integer(term.dtype()) && !collector.is_exact) {
    throw msconv::RuleError(kUndecided, "the indices come from rounded numbers, and a device may find others");
  }
  return collector.tensor;
}

Tensor computed(const Parts& parts) {
  if (!parts.imaginary) return computed(parts.real);
  const int64_t count = parts.real.size();
  const Tensor pairs = computed(concat({reshape(parts.real, {count, 1}), reshape(*parts.imaginary, {count, 1})}, 1));
  Tensor numbers =
      Tensor::uninitialised(pairs.dtype() == DType::Float32 ? DType::Complex64 : DType::Complex128, {count});
  std::copy_n(pairs.data(), pairs.byte_size(), numbers.mutable_data());
  return numbers;
}

Integers integers_at(const Lowering& op, size_t position) { return integers_in(computed(op.parts(position).real)); }

// `check` has seen the indices that the user gave, but not those that the graph computes.
void refuse(const Faults& faults) {
  if (!faults.empty()) throw msconv::RuleError(*faults[0].rule, faults[0].message);
}

Sizes dense_shape(const Lowering& op, size_t first = 0) {
  if (first > 0 && op.attrs().has("other_shape")) return op.attrs().integers("other_shape");
  return op.attrs().integers(op.attrs().has("dense_shape") ? "dense_shape" : "shape");
}

Places coo_at(const Lowering& op, size_t first = 0) {
  Places places = coo_places(integers_at(op, first));
  refuse(place_faults(places, dense_shape(op, first), "indices"));
  return places;
}

Places csr_at(const Lowering& op, size_t first = 0) {
  const Integers pointers = integers_at(op, first);
  const Integers columns = integers_at(op, first + 1);
  refuse(pointer_faults(pointers, std::ssize(columns), "indptr"));
  refuse(column_faults(columns, dense_shape(op, first)[1], "indices"));
  return csr_places(pointers, columns);
}

Places joined(Places first, const Places& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Moving and adding the values.

Term stored(Terms& terms, const Integers& integers, DType type = DType::Int64) {
  return terms.stored(Tensor::from_integers(type, {std::ssize(integers)}, integers));
}

Term as_column(const Term& x) { return reshape(x, {x.size(), 1}); }

Term take_rows(const Term& matrix, const Term& positions) {
  const Term taken = take(reshape(matrix, {1, matrix.shape[0], matrix.shape[1]}), positions);
  return reshape(taken, {positions.size(), matrix.shape[1]});
}

Term sum_rows(const Term& matrix, const Term& slots, int64_t count) {
  if (matrix.dtype() != DType::Bool) return sum_segments(matrix, slots, count);
  return fold_segments(matrix, slots, count, make_extreme(DType::Bool, Extreme::Largest));
}

// One row for each merged place, from one for each value.
Term merged_rows(const Term& matrix, const Merged& merged) {
  Terms& terms = *matrix.terms;
  const Integers& slots = merged.slots;
  if (slots.size() != merged.places.size()) return sum_rows(matrix, stored(terms, slots), std::ssize(merged.places));
  Integers sources(slots.size());
  for (size_t i = 0; i < slots.size(); ++i) sources[static_cast<size_t>(slots[i])] = static_cast<int64_t>(i);
  return take_rows(matrix, stored(terms, sources));
}

// In a tensor whose first two sizes are these. A size of 1 stands for every row, or every column.
Integers positions_in(const Places& places, const Sizes& shape) {
  Integers positions;
  positions.reserve(places.size());
  for (const Place& place : places) {
    positions.push_back((shape[0] == 1 ? 0 : place.row) * shape[1] + (shape[1] == 1 ? 0 : place.column));
  }
  return positions;
}

// Gives the dense result, in which the values that meet at a place are added.
void add_dense(Lowering& op, Places places, const Term& values) {
  const Sizes shape = op.result_shape();
  for (Place& place : places) place = {shape[0] == 1 ? 0 : place.row, shape[1] == 1 ? 0 : place.column};
  const Merged merged = merge(places);
  const int64_t inner = count_between(shape, 2, shape.size());
  op.add_result(op.terms().kernel(std::make_unique<Scatter>(positions_in(merged.places, shape), inner), values.dtype(),
                                  shape, {merged_rows(reshape(values, {std::ssize(places), inner}), merged)}));
}

// The elements of a dense input at the places, as [count, inner].
Term gathered(const Lowering& op, size_t position) {
  const Term& dense = op.input(position);
  Sizes shape = dense.shape;
  shape.insert(shape.begin(), dense_shape(op).size() - shape.size(), 1);
  return take_rows(reshape(dense, {shape[0] * shape[1], count_between(shape, 2, shape.size())}),
                   stored(op.terms(), positions_in(csr_at(op), shape)));
}

// Sums and products of sparse tensors, whose values may be complex.

template <typename Step>
Parts each_part(const Parts& x, Step step) {
  return {step(x.real), x.imaginary ? std::optional(step(*x.imaginary)) : std::nullopt};
}

// An input as a column, in the type of the result's values.
Parts promoted_input(const Lowering& op, size_t position) {
  const DType type = op.result_type(op.result_count() - 1).dtype;
  const Parts whole = is_complex(type) ? op.complex_operand(position) : Parts{op.parts(position).real, std::nullopt};
  return each_part(whole, [&](const Term& part) { return as_column(cast(part, part_type(type))); });
}

Parts times(const Parts& a, const Parts& b) {
  if (!a.imaginary) return {a.real * b.real, std::nullopt};
  return {a.real * b.real - *a.imaginary * *b.imaginary, a.real * *b.imaginary + *a.imaginary * b.real};
}

Parts merged_sum(const Parts& a, const Parts& b, const Merged& merged) {
  Parts both{concat({a.real, b.real}, 0), std::nullopt};
  if (a.imaginary) both.imaginary = concat({*a.imaginary, *b.imaginary}, 0);
  return each_part(both, [&](const Term& part) { return merged_rows(part, merged); });
}

void add_values(Lowering& op, const Parts& values) {
  values.imaginary ? op.add_result(values.real, *values.imaginary) : op.add_result(values.real);
}

void add_indices(Lowering& op, const Integers& indices) {
  op.add_result(stored(op.terms(), indices, op.result_dtype(op.results().size())));
}

void expect_count(const Lowering& op, const Places& places) {
  const int64_t declared = op.result_shape(op.result_count() - 1)[0];
  if (declared == std::ssize(places)) return;
  throw msconv::RuleError(kCountDiffers,
                          fmt::format("the result has {} values, and is declared with {}", places.size(), declared));
}

void add_coo_indices(Lowering& op, const Places& places) {
  expect_count(op, places);
  add_indices(op, pairs_of(places));
}

void add_pointers(Lowering& op, Integers rows) {
  const Sizes shape = op.result_shape();
  op.add_result(op.terms().kernel(std::make_unique<RowPointers>(std::move(rows)), op.result_dtype(), shape, {}));
}

void add_csr_indices(Lowering& op, const Places& places) {
  expect_count(op, places);
  add_pointers(op, rows_of(places));
  add_indices(op, columns_of(places));
}

// Kernels.

void pass_on(Lowering& op) {
  for (size_t i = 0; i < op.input_count(); ++i) op.add_result(op.input(i));
}

void coo_to_tuple(Lowering& op) {
  coo_at(op);
  pass_on(op);
}

void csr_to_tuple(Lowering& op) {
  csr_at(op);
  pass_on(op);
}

void coo_to_dense(Lowering& op) { add_dense(op, coo_at(op), op.input(1)); }

void csr_to_dense(Lowering& op) { add_dense(op, csr_at(op), op.input(2)); }

void coo_to_csr(Lowering& op) {
  const Places places = coo_at(op);
  const Integers order = order_by_row(places);
  add_csr_indices(op, reordered(places, order));
  op.add_result(take_rows(as_column(op.input(1)), stored(op.terms(), order)));
}

void coalesce(Lowering& op) {
  const Merged merged = merge(coo_at(op));
  add_coo_indices(op, merged.places);
  op.add_result(merged_rows(as_column(op.input(1)), merged));
}

void coo_sum(Lowering& op) {
  Merged merged = merge(joined(coo_at(op), coo_at(op, 2)));
  if (op.input_count() > 4) {
    drop_small_sums(merged, computed(op.parts(1)), computed(op.parts(3)), computed(op.parts(4)),
                    op.result_type(1).dtype);
  }
  add_coo_indices(op, merged.places);
  add_values(op, merged_sum(promoted_input(op, 1), promoted_input(op, 3), merged));
}

void csr_sum(Lowering& op) {
  const Merged merged = merge(joined(csr_at(op), csr_at(op, 3)));
  const auto scaled = [&](size_t values, size_t factor) {
    const Parts x = promoted_input(op, values);
    return factor < op.input_count() ? times(x, promoted_input(op, factor)) : x;
  };
  add_csr_indices(op, merged.places);
  add_values(op, merged_sum(scaled(2, 6), scaled(5, 7), merged));
}

void sparse_product(Lowering& op) {
  const Places a = csr_at(op);
  const Places b = csr_at(op, 3);
  const Sizes count{count_products(a, b)};
  Tensor lefts = Tensor::uninitialised(DType::Int64, count);
  Tensor rights = Tensor::uninitialised(DType::Int64, count);
  Tensor slots = Tensor::uninitialised(DType::Int64, count);
  Places places;
  int64_t next = 0;
  for_products(a, b, [&](const msconv::sparse::Product& term) {
    if (term.is_first) places.push_back(term.place);
    lefts.mutable_data<int64_t>()[next] = term.left;
    rights.mutable_data<int64_t>()[next] = term.right;
    slots.mutable_data<int64_t>()[next++] = std::ssize(places) - 1;
  });
  add_csr_indices(op, places);

  Terms& terms = op.terms();
  const auto factors = [&](size_t values, const Tensor& positions) {
    return each_part(promoted_input(op, values), [&](const Term& x) { return take_rows(x, terms.stored(positions)); });
  };
  add_values(op, each_part(times(factors(2, lefts), factors(5, rights)),
                           [&](const Term& x) { return sum_rows(x, terms.stored(slots), std::ssize(places)); }));
}

void dense_product(Lowering& op) {
  const Places places = csr_at(op);
  const Term products = as_column(op.input(2)) * take_rows(op.input(3), stored(op.terms(), columns_of(places)));
  op.add_result(sum_rows(products, stored(op.terms(), rows_of(places)), op.result_shape()[0]));
}

void multiply_stored(Lowering& op) { op.add_result(op.input(2) * reshape(gathered(op, 3), op.input(2).shape)); }

void divide_stored(Lowering& op) { op.add_result(op.input(2) / reshape(gathered(op, 3), op.input(2).shape)); }

void reduce_stored(Lowering& op) {
  const size_t axis = msconv::normalise_axis(op.attrs().integer("axis"), dense_shape(op).size());
  add_dense(op, csr_at(op), axis < 2 ? op.input(2) : sum_over(op.input(2), {axis - 1}));
}

void gather_stored(Lowering& op) { op.add_result(gathered(op, 2)); }

void pointers_to_rows(Lowering& op) {
  const Integers pointers = integers_at(op, 0);
  refuse(pointer_faults(pointers, op.result_shape()[0], "indptr"));
  add_indices(op, rows_of(pointers));
}

void rows_to_pointers(Lowering& op) {
  const Integers rows = integers_at(op, 0);
  refuse(row_index_faults(rows, op.attrs().integer("height")));
  add_pointers(op, rows);
}

const KernelFamily kSparse{
    {"COOTensor.to_tuple", coo_to_tuple},
    {"COOTensor.to_dense", coo_to_dense},
    {"COOTensor.to_csr", coo_to_csr},
    {"COOTensor.coalesce", coalesce},
    {"COOTensorSum", coo_sum, coo_sum},
    {"CSRTensor.to_tuple", csr_to_tuple},
    {"CSRTensor.to_dense", csr_to_dense},
    {"CSRTensor.add", csr_sum, csr_sum},
    {"CSRTensorProduct", sparse_product, sparse_product},
    {"CSRMV", dense_product},
    {"CSRMM", dense_product},
    {"CSRMul", multiply_stored},
    {"CSRDiv", divide_stored},
    {"CSRReduceSum", reduce_stored},
    {"CSRGather", gather_stored},
    {"CSR2COO", pointers_to_rows},
    {"COO2CSR", rows_to_pointers},
};

}  // namespace
}  // namespace msref
