// Looking up rows of a table, and the table's gradient.
#include <cmath>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/layers/layer.h"
#include "libconvert/ops/operands.h"

namespace msconv::layers {
namespace {

using namespace operands;

const Rule kTableShape{"embedding.table.shape", Basis::Mathematics,
                       "An embedding's table is a matrix, of the sizes that its layer was built for."};
const Rule kIndexRange{"embedding.index.range", Basis::Mathematics, "Each index names a row of the table."};
const Rule kIndexDiffers{"embedding.index.outside", Basis::Release,
                         "nn.Embedding gives zeros for an index outside the table, where releases wrap it or refuse."};
const Rule kPaddingIndex{"embedding.padding-idx.range", Basis::Release,
                         "padding_idx names a row. Except in nn.Embedding, it may count from the end."};
const Rule kNotNumber{"embedding.norm.nan", Basis::Mathematics, "max_norm and norm_type are not NaN."};
const Rule kSparse{"embedding.sparse", Basis::Release, "nn.EmbeddingExt has no sparse gradient."};
const Rule kGradientShape{"embedding.gradient.shape", Basis::Mathematics, "The gradient has one row for each index."};

// MindSpore adds this to a norm before it divides.
constexpr double kNormGuard = 1e-7;

// Rules.

// Says which index is the first outside the table, if the indices are given and one is.
std::optional<std::string> first_outside(const Call& call, size_t position, const Dim& rows) {
  const Tensor* indices = call.input_data(position);
  if (indices == nullptr || !is_integer(indices->dtype()) || !rows.is_static()) return std::nullopt;
  for (int64_t i = 0; i < indices->size(); ++i) {
    const int64_t index = indices->integer(i);
    if (index >= 0 && index < rows.size()) continue;
    Sizes place(indices->shape().size());
    int64_t rest = i;
    for (size_t axis = place.size(); axis-- > 0; rest /= indices->shape()[axis]) {
      place[axis] = rest % indices->shape()[axis];
    }
    return message(call, "the index at {} is {}", place, index);
  }
  return std::nullopt;
}

void expect_indices(Call& call, size_t position, const Dim& rows) {
  if (const auto found = first_outside(call, position, rows)) {
    call.require(false, kIndexRange, fmt::format("{}; it must be from 0 to {}", *found, rows.size() - 1));
  }
}

void expect_padding_index(Call& call, const Dim& least, const Dim& rows) {
  if (!call.attrs().has("padding_idx")) return;
  passes(call, [&] {
    const int64_t index = call.attrs().integer("padding_idx");
    for (const Claim& claim : {at_most(least, index), at_most(index, rows - 1)}) {
      expect(call, claim, kPaddingIndex, "padding_idx is {}; it must be from {} to {}", index, least, rows - 1);
    }
  });
}

// Returns whether the table is a matrix.
bool add_looked_up(Call& call) {
  expect_type(call, 0, kIndexTypes);
  expect_type(call, 1, kNumbers);
  const TensorType& table = call.input(1);
  if (!expect(call, table.shape.size() == 2, kTableShape, "the table is {}; it must have two axes", table.shape)) {
    return false;
  }
  call.add_result({table.dtype, joined(call.input(0).shape, {table.shape[1]})});
  return true;
}

void expect_built_table(Call& call, std::string_view rows_name, std::string_view columns_name) {
  const auto rows = positive_size(call, rows_name);
  const auto columns = positive_size(call, columns_name);
  const Shape& table = call.input(1).shape;
  if (rows && columns && table.size() == 2) expect_shape(call, table, {*rows, *columns}, kTableShape, "the table");
  expect_type_name(call, "dtype");
}

void infer_embedding_layer(Call& call) {
  expect_usable(call, {"vocab_size", "embedding_size", "use_one_hot", "embedding_table", "dtype", "padding_idx"});
  expect_built_table(call, "vocab_size", "embedding_size");
  bool is_one_hot = false;
  passes(call, [&] { is_one_hot = call.attrs().flag("use_one_hot", false); });
  if (!add_looked_up(call)) return;
  const Dim& rows = call.input(1).shape[0];
  expect_padding_index(call, 0, rows);
  if (const auto found = first_outside(call, 0, rows); found && !is_one_hot) {
    call.warn(
        kIndexDiffers,
        fmt::format("{}, outside 0 to {}; the reference gives zeros, as documented, but MindSpore {} is known to "
                    "differ: it counts a negative index from the end{}",
                    *found, rows.size() - 1, release_name(call),
                    release_has(call, "gather_refuses_large_index") ? ", and refuses one that is too large" : ""));
  }
}

void check_lookup(Call& call) {
  expect_flags(call, {"scale_grad_by_freq"});
  for (const std::string_view name : {"max_norm", "norm_type"}) {
    passes(call, [&] {
      expect(call, !std::isnan(call.attrs().number(name, 0)), kNotNumber, "{} is NaN; it must be a number", name);
    });
  }
  if (!add_looked_up(call)) return;
  if (call.attrs().has("max_norm")) {
    if (call.input(1).dtype != DType::Bool) expect_type(call, 1, kFloats);
    expect_writable(call, 1);
  }
  const Dim& rows = call.input(1).shape[0];
  expect_padding_index(call, Dim(0) - rows, rows);
  expect_indices(call, 0, rows);
}

void infer_embedding(Call& call) {
  expect_usable(call, {"padding_idx", "max_norm", "norm_type", "scale_grad_by_freq"});
  check_lookup(call);
}

void infer_embedding_ext(Call& call) {
  expect_usable(call, {"num_embeddings", "embedding_dim", "padding_idx", "max_norm", "norm_type", "scale_grad_by_freq",
                       "sparse", "_weight", "_freeze", "dtype"});
  expect_built_table(call, "num_embeddings", "embedding_dim");
  expect_flags(call, {"_freeze"});
  passes(call, [&] { expect(call, !call.attrs().flag("sparse", false), kSparse, "sparse is true; it must be false"); });
  check_lookup(call);
}

void infer_gradient(Call& call) {
  expect_usable(call, {"num_weights", "padding_idx", "scale_grad_by_freq"});
  expect_flags(call, {"scale_grad_by_freq"});
  expect_type(call, 0, kFloats);
  expect_type(call, 1, kIndexTypes);
  const std::optional<int64_t> rows = positive_size(call, "num_weights");
  if (rows) {
    expect_padding_index(call, -*rows, *rows);
    expect_indices(call, 1, *rows);
  }
  insist_on_rank(call, 0, 1, Arity::kAny);
  const TensorType& gradient = call.input(0);
  expect_shape(call, gradient.shape, joined(call.input(1).shape, {gradient.shape.back()}), kGradientShape,
               "the gradient");
  if (rows) call.add_result({gradient.dtype, {*rows, gradient.shape.back()}});
}

// Steps.

Expr flattened(Expr indices) { return reshape(indices, {indices.builder().size(element_count(indices.shape()))}); }

Expr rows_at(Expr table, Expr indices) { return table.builder().emit("Gather", {table, indices}, {{"axis", 0}}); }

// How often each row is named, as a column.
Expr frequencies(Expr flat_indices, int64_t rows) {
  Builder& b = flat_indices.builder();
  const Expr ones = broadcast_to(b.constant(1, DType::Int64), {flat_indices.shape()[0], 1});
  return b.emit("UnsortedSegmentSum", {ones, flat_indices}, {{"num_segments", rows}});
}

Expr row_norms(Expr table, double order) {
  const auto total = [](Expr terms) { return sum(terms, {1}, Reduced::Kept); };
  if (order == 2) return sqrt(total(square(table)));
  if (order == 1) return total(abs(table));
  if (order == 0) return total(cast(elementwise("NotEqual", {table, 0}), table.dtype()));
  if (std::isinf(order)) return reduce(order > 0 ? "ReduceMax" : "ReduceMin", abs(table), {1}, Reduced::Kept);
  return elementwise("Pow", {total(elementwise("Pow", {abs(table), order})), 1 / order});
}

// Scales a row once, however often it is named.
Expr renormalised(Expr table, Expr indices) {
  Builder& b = table.builder();
  const double most = b.attrs().number("max_norm");
  const Expr wide = cast(table, working_type(table.dtype()));
  // A kernel may keep the norms in the table's type.
  const Expr norms = cast(cast(row_norms(wide, b.attrs().number("norm_type", 2)), table.dtype()), wide.dtype());
  const Expr is_named = frequencies(flattened(indices), b.size(table.shape()[0])) > 0;
  return select(is_named & (norms > most), cast(wide * (most / (norms + kNormGuard)), table.dtype()), table);
}

void expand_lookup(Builder& b) {
  const auto [indices, stored] = b.inputs<2>();
  Expr table = stored;
  if (b.attrs().has("max_norm") && stored.shape()[1] != 0) {
    table = renormalised(stored, indices);
    assign(stored, table);
  }
  add_declared_result(rows_at(table, indices));
}

void expand_gradient(Builder& b) {
  const int64_t rows = b.attrs().integer("num_weights");
  Expr indices = flattened(b.input(1));
  Expr terms = reshape(b.input(0), {indices.shape()[0], b.input(0).shape().back()});
  if (b.attrs().flag("scale_grad_by_freq", false)) {
    // Dividing each term gives a radius that also covers dividing their sum.
    const DType wide = working_type(terms.dtype());
    terms = cast(cast(terms, wide) / cast(rows_at(frequencies(indices, rows), indices), wide), terms.dtype());
  }
  if (b.attrs().has("padding_idx")) {
    const int64_t given = b.attrs().integer("padding_idx");
    const Expr wide = cast(indices, DType::Int64);
    const Expr padding = b.constant(given < 0 ? given + rows : given, DType::Int64);
    indices = select(is_equal(wide, padding), -1, wide);  // A term whose index is -1 is dropped.
  }
  add_declared_result(b.emit("UnsortedSegmentSum", {terms, indices}, {{"num_segments", rows}}));
}

const OpFamily kEmbedding{
    "embedding",
    {
        layer("nn.Embedding", 2, infer_embedding_layer, expand_lookup,
              "The table's row for each index, from the indices and the table; zeros for an index outside it."),
        layer("nn.EmbeddingExt", 2, infer_embedding_ext, expand_lookup,
              "The table's row for each index. With max_norm, longer rows that are named shrink in place first."),
        layer("Embedding", 2, infer_embedding, expand_lookup, "The primitive behind nn.EmbeddingExt."),
        layer("EmbeddingDenseBackward", 2, infer_gradient, expand_gradient,
              "The table's gradient, from that of the rows and the indices. The row at padding_idx stays zero."),
    }};

}  // namespace
}  // namespace msconv::layers
