#include "libconvert/convert/simpler.h"

#include <map>
#include <numbers>
#include <numeric>

#include "libconvert/convert/gathered_pooling.h"
#include "libconvert/convert/kernel_conventions.h"
#include "libconvert/convert/translate.h"
#include "libconvert/ops/convolution.h"
#include "libconvert/ops/formula.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/operands.h"
#include "libconvert/ops/permute.h"

namespace msconv {
namespace {

// The order that moves the last axes as `tail` says, counting from the first of them.
Sizes moving_last(size_t rank, const Sizes& tail) {
  Sizes order(rank);
  std::iota(order.begin(), order.end(), 0);
  const size_t first = rank - tail.size();
  for (size_t i = 0; i < tail.size(); ++i) order[first + i] = static_cast<int64_t>(first) + tail[i];
  return order;
}

Expr leading_part(Expr x, const Shape& shape) {
  if (x.shape() == shape) return x;
  Sizes end;
  for (const Dim& size : shape) end.push_back(x.builder().size(size));
  return x.builder().emit("StridedSlice", {x}, {{"begin", Sizes(end.size())}, {"end", end}});
}

void add_n(Builder& b) {
  Expr total = b.input(0);
  for (size_t i = 1; i < b.input_count(); ++i) total = total + b.input(i);
  b.add_result(total);
}

void select_where(Builder& b, Expr condition) { b.add_result(select(condition, b.input(2), b.input(3))); }

void truncate(Builder& b) {
  const Expr x = b.input(0);
  b.add_result(select(x < 0, b.emit("Ceil", {x}), b.emit("Floor", {x})));
}

void floor_divide(Builder& b) {
  const auto [x, y] = b.inputs<2>();
  b.add_result(is_float(x.dtype()) ? b.emit("Floor", {x / y}) : (x - b.emit("FloorMod", {x, y})) / y);
}

void floor_mod(Builder& b) {
  const auto [x, y] = b.inputs<2>();
  const Expr rest = b.emit("Mod", {x, y});
  b.add_result(select(((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), rest + y, rest));
}

Expr widened(Expr x) { return cast(x, size_of(x.dtype()) == 2 ? DType::Float32 : DType::Float64); }

// These two keep their accuracy near 0 in Kahan's way. In the operand's own type, their steps would together round by
// more than the function may.
void log_one_plus(Builder& b) {
  const Expr x = widened(b.input(0));
  const Expr sum = x + 1;
  const Expr y = select(is_equal(sum, 1), x, select(abs(x) < 0.5, log(sum) * x / (sum - 1), log(sum)));
  b.add_result(cast(y, b.input(0).dtype()));
}

void exp_minus_one(Builder& b) {
  const Expr x = widened(b.input(0));
  const Expr e = exp(x);
  const Expr y = select(is_equal(e, 1), x, select(abs(x) < 0.5, (e - 1) * x / log(e), e - 1));
  b.add_result(cast(y, b.input(0).dtype()));
}

void angle(Builder& b) {
  const auto [y, x] = b.inputs<2>();
  const auto is_negative = [](Expr v) { return (v < 0) | (1 / v < 0); };  // Minus zero counts.
  const Expr ratio = select(is_equal(y, 0) & is_equal(x, 0), y, y / x);
  const Expr principal = b.emit("Atan", {ratio});
  const Expr turned = select(is_negative(y), principal - std::numbers::pi, principal + std::numbers::pi);
  b.add_result(select(is_negative(x), turned, principal));
}

void test_whole(Builder& b, std::string_view reduction, Expr truths) {
  const Expr found = reduce(reduction, truths, axes_between(0, truths.rank()), Reduced::Dropped);
  b.add_result(reshape(cast(found, result_type(b).dtype), result_type(b).shape));
}

// FRACTAL_NZ stores [..., M, N] as [..., N / 16, M / 16, 16, 16].
void trans_data(Builder& b) {
  Expr x = b.input(0);
  const Shape result = result_type(b).shape;
  if (b.attrs().text("dst_format") != kFractalNz) {
    const Shape tiles = x.shape();
    const size_t rank = tiles.size();
    const Shape padded = operands::joined(operands::axes_between(tiles, 0, rank - 4),
                                          {tiles[rank - 3] * kFractalSide, tiles[rank - 4] * kFractalSide});
    return b.add_result(leading_part(reshape(permuted(x, moving_last(rank, {1, 2, 0, 3})), padded), result));
  }
  const size_t rank = x.rank();
  const Dim& rows = result[rank - 1];
  const Dim& columns = result[rank - 2];
  Sizes tail(rank);
  tail[rank - 2] = b.size(rows * kFractalSide - x.shape()[rank - 2]);
  tail[rank - 1] = b.size(columns * kFractalSide - x.shape()[rank - 1]);
  if (tail != Sizes(rank)) x = b.emit("PadAkg", {x}, {{"head", Sizes(rank)}, {"tail", tail}});
  const Shape split =
      operands::joined(operands::axes_between(result, 0, rank - 2), {rows, kFractalSide, columns, kFractalSide});
  b.add_result(permuted(reshape(x, split), moving_last(rank + 2, {2, 0, 1, 3})));
}

void channels_last_convolution(Builder& b) {
  const auto [height, width, groups] = conv_geometry(b.attrs());
  const auto channels_first = [&](size_t position) {
    return permuted(cast(b.input(position), result_type(b).dtype), {0, 3, 1, 2});
  };
  const Expr y = b.emit("Conv", {channels_first(0), channels_first(1)}, attributes_of({{height, width}, {}, groups}));
  b.add_result(permuted(y, {0, 2, 3, 1}));
}

void one_hot(Builder& b) {
  const auto [indices, on, off] = b.inputs<3>();
  const Shape result = result_type(b).shape;
  const size_t axis = one_hot_axis(b.attrs(), indices.rank());
  if (result.size() != indices.rank() + 1) pass_to_expansion();
  Sizes along(result.size(), 1);
  along[axis] = b.size(result[axis]);
  Tensor places = Tensor::uninitialised(DType::Int64, along);
  std::iota(places.mutable_data<int64_t>(), places.mutable_data<int64_t>() + places.size(), 0);
  const Expr spread = reshape(cast(indices, DType::Int64), with_ones_at(result, {axis}));
  b.add_result(select(is_equal(spread, b.constant(places)), on, off));
}

const std::map<std::string_view, Expansion> kSimplerForms{
    {"AddN", add_n},
    {"Allow", [](Builder& b) { b.add_result(b.input(0)); }},
    {"Atan2", angle},
    {"Conv2D", channels_last_convolution},
    {"Div", [](Builder& b) { b.add_result(b.input(0) / b.input(1)); }},
    {"ElemAll", [](Builder& b) { test_whole(b, "ReduceAll", cast(b.input(0), DType::Bool)); }},
    {"ElemAny", [](Builder& b) { test_whole(b, "ReduceAny", cast(b.input(0), DType::Float32) > 0); }},
    {"EquivFormat", [](Builder& b) { b.add_result(b.input(0)); }},
    {"Expm1", exp_minus_one},
    {"FloorDiv", floor_divide},
    {"FloorMod", floor_mod},
    {"IsFinite", [](Builder& b) { b.add_result(!(b.emit("IsNan", {b.input(0)}) | b.emit("IsInf", {b.input(0)}))); }},
    {"Log1p", log_one_plus},
    {"NotEqual", [](Builder& b) { b.add_result(!is_equal(b.input(0), b.input(1))); }},
    {"OneHot", one_hot},
    {"PoolArgmax", gathered_argmax},
    {"PoolMax", gathered_maximum},
    {"PoolMean", gathered_mean},
    {"Reciprocal", [](Builder& b) { b.add_result(1 / b.input(0)); }},
    {"ResolveIndex",
     [](Builder& b) {
       b.add_result(select(b.input(0) < 0, b.input(0) + cast(b.input(1), b.input(0).dtype()), b.input(0)));
     }},
    {"Rsqrt", [](Builder& b) { b.add_result(b.emit("Reciprocal", {sqrt(b.input(0))})); }},
    {"SelectGE", [](Builder& b) { select_where(b, b.input(0) >= b.input(1)); }},
    {"SelectGT", [](Builder& b) { select_where(b, b.input(0) > b.input(1)); }},
    {"SelectLE", [](Builder& b) { select_where(b, b.input(0) <= b.input(1)); }},
    {"SelectLT", [](Builder& b) { select_where(b, b.input(0) < b.input(1)); }},
    {"Tan", [](Builder& b) { b.add_result(b.emit("Sin", {b.input(0)}) / b.emit("Cos", {b.input(0)})); }},
    {"TransData", trans_data},
    {"Trunc", truncate},
    {"UnPadAkg", [](Builder& b) { b.add_result(leading_part(b.input(0), result_type(b).shape)); }},
    {"UnsortedSegmentSum", guarded_segment_sum},
};

}  // namespace

Expansion simpler_form(std::string_view primitive) {
  const auto found = kSimplerForms.find(primitive);
  return found == kSimplerForms.end() ? nullptr : found->second;
}

}  // namespace msconv
