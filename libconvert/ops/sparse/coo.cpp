// The methods of COOTensor. Its inputs and results are indices [count, 2] and values [count].
#include <algorithm>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/operands.h"
#include "libconvert/ops/sparse/methods.h"

namespace msconv::sparse {
namespace {

using namespace operands;
using enum DType;

const Rule kNotCoalesced{"sparse.coo.not-coalesced", Basis::Release,
                         "Warns of COO places that repeat or are unsorted, where the release's result depends on it."};

constexpr size_t kWithDense = 3;  // Inputs.
constexpr size_t kWithThreshold = 5;

bool has_trait(const Call& call, std::string_view trait) { return call.target().release->traits.flag(trait); }

void add_coo(Call& call, DType indices, DType values, const Dim& count) {
  call.add_result({indices, {count, 2}});
  call.add_result({values, {count}});
}

void infer_to_dense(Call& call) {
  const CheckedTensor x = check_method(call, Platforms::CpuAndGpu);
  warn_unless_typed(call, 0, {Int32, Int64});
  call.add_result({call.input(1).dtype, shape_of(x.shape)});
}

// to_csr sorts by row alone.
void warn_of_rows(Call& call, const Places& places) {
  if (const std::string repeats = repeated_places(places); !repeats.empty()) {
    call.warn(kNotCoalesced, message(call, "{}, so the result is no legal CSRTensor; coalesce first", repeats));
    return;
  }
  const Places result = reordered(places, order_by_row(places));
  if (const std::string falling = falling_columns(result); !falling.empty()) {
    call.warn(kNotCoalesced, message(call,
                                     "in the result, {}; MindSpore {} keeps the order of the columns, and is known to "
                                     "differ in that from PyTorch, which sorts them",
                                     falling, call.target().release->name));
  }
}

void infer_to_csr(Call& call) {
  constexpr int64_t kExactInFloat32 = int64_t{1} << 24;
  const CheckedTensor x = check_method(call, Platforms::CpuAndGpu);
  const DType index = call.input(0).dtype;
  if (call.has_failed() || !check_index_fits(call, index, x.count, "the result's indptr")) return;
  warn_unless_typed(call, 0, {Int32});
  if (x.places) warn_of_rows(call, *x.places);
  if (x.shape[0] > kExactInFloat32 + 1 && has_trait(call, "coo_to_csr_sorts_rows_as_float32")) {
    warn_of_difference(call, fmt::format("rounds the rows to float32, which changes some above {}", kExactInFloat32));
  }
  call.add_result({index, {Dim(x.shape[0]) + 1}});
  call.add_result({index, {x.count}});
  call.add_result(call.input(1));
}

void infer_coalesce(Call& call) {
  const CheckedTensor x = check_method(call, Platforms::CpuAndGpu);
  if (call.has_failed()) return;
  warn_unless_typed(call, 0, {Int64});
  const auto count = x.places ? std::optional(merge(*x.places).places.size()) : std::nullopt;
  add_coo(call, call.input(0).dtype, call.input(1).dtype, stored_count(call, count));
}

void warn_unless_coalesced(Call& call, const CheckedTensor& x) {
  if (!x.places) return;
  const auto late = std::adjacent_find(x.places->begin(), x.places->end(), std::greater_equal<>());
  if (late == x.places->end()) return;
  call.warn(kNotCoalesced, message(call,
                                   "place {} of input {} does not follow the one before it in row-major order; "
                                   "MindSpore merges the operands as if they were coalesced, so it may differ",
                                   late - x.places->begin() + 1, x.first));
}

// Whether the threshold has dropped a place that has a single value.
bool drops_lone_value(const Integers& slots_before, const Merged& after) {
  Integers values_at(slots_before.size());
  for (const int64_t slot : slots_before) ++values_at[static_cast<size_t>(slot)];
  for (size_t i = 0; i < slots_before.size(); ++i) {
    if (after.slots[i] < 0 && values_at[static_cast<size_t>(slots_before[i])] == 1) return true;
  }
  return false;
}

std::optional<size_t> count_above_threshold(Call& call, const std::optional<Places>& places, DType dtype) {
  const Tensor* threshold = call.input_data(4);
  bool may_differ = threshold == nullptr || threshold->number(0) > 0;
  std::optional<size_t> count;
  if (places && threshold != nullptr && call.input_data(1) != nullptr && call.input_data(3) != nullptr) {
    Merged merged = merge(*places);
    const Integers slots_before = merged.slots;
    drop_small_sums(merged, *call.input_data(1), *call.input_data(3), *threshold, dtype);
    may_differ = drops_lone_value(slots_before, merged);
    count = merged.places.size();
  }
  if (may_differ && has_trait(call, "coo_threshold_needs_both_operands")) {
    warn_of_difference(call, "keeps a value below the threshold where only one operand stores a value");
  }
  return count;
}

void infer_sparse_sum(Call& call) {
  const CheckedTensor a = check_method(call, Platforms::CpuAndGpu, {"other_shape"});
  const CheckedTensor b = check_addend(call, a);
  const bool has_threshold = call.input_count() == kWithThreshold;
  if (has_threshold) {
    expect_scalar(call, 4, "the threshold");
    expect_type(call, 4, kReals);
  }
  if (call.has_failed()) return;
  const DType index = promoted(call.input(0).dtype, call.input(2).dtype);
  const DType dtype = promoted(call.input(1).dtype, call.input(3).dtype);
  if (index != Int64) warn_unless_typed(call, 0, {Int64});
  warn_unless_coalesced(call, a);
  warn_unless_coalesced(call, b);

  const std::optional<Places> places = joined_places(a, b);
  std::optional<size_t> count;
  if (has_threshold) {
    count = count_above_threshold(call, places, dtype);
  } else if (places) {
    count = merge(*places).places.size();
  }
  add_coo(call, index, dtype, stored_count(call, count));
}

CheckedTensor check_with_dense(Call& call) {
  CheckedTensor x = check_method(call, Platforms::All);
  expect_dense_shape(call, call.input(2).shape, shape_of(x.shape));
  warn_unless_typed(call, 0, {Int32, Int64});
  return x;
}

void infer_sum(Call& call) {
  if (call.input_count() != kWithDense) return infer_sparse_sum(call);
  const CheckedTensor x = check_with_dense(call);
  call.add_result({shared_type(call, kReals, 1, 3), shape_of(x.shape)});
}

DType product_type(DType values, DType dense, bool divides) {
  const DType dtype = promoted(values, dense);
  return divides && is_integer(dtype) ? Float32 : dtype;  // Python's `/` is a true division.
}

template <bool Divides>
void infer_scaled(Call& call) {
  const CheckedTensor x = check_with_dense(call);
  expect_type(call, 1, kNumbers);
  add_same_places(call, x, product_type(call.input(1).dtype, call.input(2).dtype, Divides));
}

// The indices of a tensor with no values may be [0].
Expr as_pairs(Expr indices) { return indices.rank() == 2 ? indices : reshape(indices, {0, 2}); }

void add_to_dense(Builder& b, Expr dense) {
  const std::vector<Expr> x = b.emit_many("COOTensor.to_tuple", {b.input(0), b.input(1)}, b.attrs());
  b.add_result(b.emit("TensorScatterAdd", {dense, as_pairs(x[0]), b.input(1)}));
}

void expand_add(Builder& b) {
  b.input_count() == kWithDense ? add_to_dense(b, b.input(2)) : expand_as(b, "COOTensorSum");
}

void expand_sub(Builder& b) {
  b.input_count() == kWithDense ? add_to_dense(b, -b.input(2)) : subtract_sparse(b, "COOTensorSum");
}

template <bool Divides>
void expand_scaled(Builder& b) {
  const DType dtype = product_type(b.input(1).dtype(), b.input(2).dtype(), Divides);
  const Expr indices = as_pairs(keep_places(b));
  const Expr values = cast(b.input(1), dtype);
  const Expr others = cast(b.emit("GatherNd", {b.input(2), indices}), dtype);
  b.add_result(Divides ? values / others : values * others);
}

const OpFamily kCoo{
    "sparse",
    {
        also_called(primitive("COOTensor.to_tuple", 2, infer_to_tuple, "The components of a legal COOTensor."),
                    {"COOTensor"}),
        primitive("COOTensor.to_dense", 2, infer_to_dense, "The dense tensor. Values that share a place are added."),
        primitive("COOTensor.to_csr", 2, infer_to_csr, "The same values as a CSRTensor, in their order within a row."),
        primitive("COOTensor.coalesce", 2, infer_coalesce, "Sorts the places, and adds the values that share one."),
        primitive("COOTensorSum", {4, 5}, infer_sparse_sum, "The step of `add` and `sub` on two COOTensors."),
        method("COOTensor.abs", 2, infer_abs, expand_abs, "The magnitude of each stored value."),
        method("COOTensor.neg", 2, infer_neg, expand_neg, "Negates each stored value."),
        method("COOTensor.astype", 2, infer_astype, expand_astype, "Converts the stored values to `dtype`."),
        method("COOTensor.add", {3, 5}, infer_sum, expand_add,
               "Adds a dense tensor, or a COOTensor; a threshold then drops the sums of smaller magnitude."),
        method("COOTensor.sub", {3, 4}, infer_sum, expand_sub, "Subtracts a dense tensor or a COOTensor."),
        method("COOTensor.mul", 3, infer_scaled<false>, expand_scaled<false>,
               "Multiplies each stored value by the element of a dense tensor at its place."),
        method("COOTensor.div", 3, infer_scaled<true>, expand_scaled<true>,
               "Divides each stored value by the element of a dense tensor at its place."),
    }};

}  // namespace
}  // namespace msconv::sparse
