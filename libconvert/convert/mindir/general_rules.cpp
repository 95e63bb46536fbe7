// Rewrites arithmetic, movement, indexing, products and norms into calls that MindSpore has kernels for. A rule that
// adds no result leaves the call to a wider type, or to its expansion.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "libconvert/convert/mindir/forms.h"
#include "libconvert/ops/contents.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/models/arguments.h"
#include "libconvert/ops/operands.h"

namespace msconv::to_mindir {
namespace {

using operands::joined;

std::string_view op_of(const Builder& b) { return find_op(b.call().node().op)->name; }
bool has_own_kernel(Builder& b) { return has_kernel(op_of(b), b.input(0).dtype()); }

std::vector<Expr> operands_of(Builder& b) {
  std::vector<Expr> operands;
  operands.reserve(b.input_count());
  for (size_t i = 0; i < b.input_count(); ++i) operands.push_back(b.input(i));
  return operands;
}

[[noreturn]] void decline_dynamic(const std::string& cause) {
  decline(cause + "; fix the sizes with --shape or --dim");
}

Expr stretched(Expr x, const Shape& shape) { return x.shape() == shape ? x : broadcast_to(x, shape); }

// The same call without what its file declares, such as a scalar as [1] or a comparison as a float.
void undeclared(Builder& b) {
  if (has_own_kernel(b)) b.add_result(b.emit(op_of(b), operands_of(b), b.attrs()));
}

// Arithmetic.

// MindSpore's divisions of integers round down or give floats, and the shared one truncates.
void divide(Builder& b) {
  const auto [x, y] = b.inputs<2>();
  if (is_integer(x.dtype())) b.add_result(b.emit("FloorDiv", {x - b.emit("Mod", {x, y}), y}));
  if (is_complex(x.dtype())) b.add_result(b.emit("CDiv", {x, y}));
}

void magnitude(Builder& b) {
  if (is_complex(b.input(0).dtype())) b.add_result(b.emit("CAbs", {b.input(0)}));
}

void round(Builder& b) {
  if (has_own_kernel(b)) b.add_result(b.emit_declared("Round", {b.input(0)}, {}, b.input(0).type()));
}

// Select does not broadcast in 2.0.0. MaskedFill does, and so needs no fixed sizes.
void choose(Builder& b) {
  const auto [given, if_true, if_false] = b.inputs<3>();
  if (!has_kernel("Select", if_true.dtype())) return;
  const Expr condition = cast(given, DType::Bool);
  const Shape shape = result_type(b).shape;
  const auto fills = [&](Expr fill, Expr rest) {
    return element_count(fill.shape()) == 1 && rest.shape() == shape && has_kernel("MaskedFill", rest.dtype()) &&
           !is_static(shape);
  };
  if (fills(if_true, if_false)) return b.add_result(b.emit("MaskedFill", {if_false, condition, reshape(if_true, {})}));
  if (fills(if_false, if_true)) return b.add_result(b.emit("MaskedFill", {if_true, !condition, reshape(if_false, {})}));
  const auto whole = [&](Expr x) { return shape.empty() ? reshape(x, {}) : stretched(x, shape); };
  b.add_result(b.emit("Select", {whole(condition), whole(if_true), whole(if_false)}));
}

// Movement.

void reshape_dynamic(Builder& b) {
  decline_dynamic(fmt::format("the shape {} has several dynamic sizes, and one -1 cannot say them",
                              to_string(result_type(b).shape)));
}

void broadcast(Builder& b) {
  const Shape shape = result_type(b).shape;
  if (element_count(shape) == element_count(b.input(0).shape())) return b.add_result(b.input(0));
  if (!is_static(shape)) decline_dynamic("it stretches to the dynamic shape " + to_string(shape));
}

void move_scalar(Builder& b) {
  const Expr x = b.input(0);
  if (x.rank() == 0) b.add_result(is_static(result_type(b).shape) ? stretched(x, result_type(b).shape) : x);
}

void split(Builder& b) {
  const Expr x = b.input(0);
  const size_t axis = single_axis(b.attrs(), x.rank());
  int64_t begin = 0;
  for (size_t i = 0; i < b.call().node().outputs.size(); ++i) {
    const int64_t end = begin + b.size(b.call().declared(i)->shape[axis]);
    b.add_result(models::sliced(x, axis, std::exchange(begin, end), end));
  }
}

// Without masks. The result is reshaped for us.
void strided_slice(Builder& b) {
  const Expr x = b.input(0);
  Sizes begin;
  Sizes end;
  Sizes strides;
  for (const auto& [first, step, count] : plan_slice(b.attrs(), x.shape()).axes) {
    constexpr int64_t kFar = std::numeric_limits<int64_t>::max();
    const Dim length = x.shape()[begin.size()];
    if (!length.is_static() && step < 0) decline_dynamic("it runs backwards along a dynamic axis");
    // A place that counts from the end of a dynamic axis stays so.
    begin.push_back(first.is_static() ? first.size() : b.size(first - length));
    strides.push_back(count == 1 ? 1 : step);
    if (count == length && step == 1) {
      end.push_back(kFar);
    } else {
      const int64_t stop = begin.back() + (b.size(count) - 1) * strides.back() + (strides.back() > 0 ? 1 : -1);
      end.push_back(count == 0 ? begin.back() : begin.back() < 0 ? (stop == 0 ? kFar : stop) : stop < 0 ? -kFar : stop);
    }
  }
  b.add_result(x.rank() == 0 ? x : b.emit("StridedSlice", {x}, {{"begin", begin}, {"end", end}, {"strides", strides}}));
}

// A constant fill needs no fixed sizes.
void pad_with_constant(Builder& b) {
  const Expr x = b.input(0);
  const size_t last = b.input_count() - 1;
  const bool has_widths = b.attrs().has("paddings");
  const std::optional<Sizes> widths = has_widths ? b.attrs().integers("paddings") : known_integers(b.call(), 1);
  if (last != (has_widths ? 1 : 2) || !widths || !b.attrs().flag("paddings_contiguous", true) || !is_float(x.dtype()) ||
      std::any_of(widths->begin(), widths->end(), [](int64_t width) { return width < 0; })) {
    return;
  }
  const std::optional<std::vector<double>> fill = known_numbers(b.call(), last);
  if (!fill) return;
  Sizes head(x.rank());
  Sizes tail(x.rank());
  for (size_t i = 0; i < widths->size(); ++i) (i % 2 == 0 ? head : tail)[x.rank() - 1 - i / 2] = (*widths)[i];
  b.add_result(b.emit("PadAkg", {x}, {{"head", head}, {"tail", tail}, {"pad_val", fill->at(0)}}));
}

// One axis at a time, as the middle one of the three that PadV3 takes.
void pad(Builder& b) {
  if (!has_own_kernel(b)) return;
  Expr x = b.input(0);
  const Sizes head = b.attrs().integers("head");
  const Sizes tail = b.attrs().integers("tail");
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (head[axis] == 0 && tail[axis] == 0) continue;
    Shape shape = x.shape();
    const Expr planes = reshape(x, {count_along(shape, axes_between(0, axis)), 1, shape[axis],
                                    count_along(shape, axes_between(axis + 1, shape.size()))});
    shape[axis] = shape[axis] + head[axis] + tail[axis];
    x = reshape(b.emit("PadAkg", {planes},
                       {{"head", Sizes{0, 0, head[axis], 0}},
                        {"tail", Sizes{0, 0, tail[axis], 0}},
                        {"pad_val", b.attrs().number("pad_val", 0)}}),
                shape);
  }
  b.add_result(x);
}

// Reductions and indexing.

void reduction(Builder& b) {
  reduced_axes(b.attrs(), b.input(0).rank()).empty() ? b.add_result(b.input(0)) : undeclared(b);
}

void search(Builder& b) {
  const Expr x = b.input(0);
  if (!has_own_kernel(b)) return;
  b.add_result(b.emit(op_of(b), {x},
                      {{"axis", static_cast<int64_t>(search_axis(b.attrs(), x.rank()))},
                       {"output_type", name_of(result_type(b).dtype)}}));
}

Expr index_operand(Builder& b) {
  return b.input(1).dtype() == DType::Int32 ? b.input(1) : cast(b.input(1), DType::Int64);
}

void gather(Builder& b) {
  if (has_own_kernel(b)) b.add_result(b.emit(op_of(b), {b.input(0), index_operand(b)}, b.attrs()));
}

// The shared operators read a vector as that many indices of the first axis.
void scatter(Builder& b) {
  if (!has_own_kernel(b)) return;
  const Expr x = b.input(0);
  const Expr indices = b.input(1).rank() == 1 ? models::with_axis_at(index_operand(b), 1) : index_operand(b);
  const Shape places = indices.shape();
  const Shape updates = joined(without_axes(places, {places.size() - 1}),
                               without_axes(x.shape(), axes_between(0, static_cast<size_t>(places.back().size()))));
  b.add_result(b.emit(op_of(b), {x, indices, reshape(b.input(2), updates)}));
}

// Products and norms.

void product(Builder& b) {
  const TensorType result = result_type(b);
  if (!has_kernel("MatMul", result.dtype)) {
    if (b.input(0).dtype() == result.dtype) return;
    std::vector<Expr> operands = operands_of(b);
    for (Expr& operand : operands) operand = cast(operand, result.dtype);
    return b.add_result(b.emit(op_of(b), operands, b.attrs()));
  }
  const Expr left = cast(b.input(0), result.dtype);
  const Expr right = cast(b.input(1), result.dtype);
  const Transposes transposes = matmul_transposes(b.attrs());
  const Attrs attrs{{"transpose_a", transposes.a}, {"transpose_b", transposes.b}};
  const auto with_bias = [&](Expr y) { return b.has_input(2) ? y + cast(b.input(2), result.dtype) : y; };
  const size_t rank = result.shape.size();
  if (right.rank() == 2 && !transposes.a) {
    const Shape shape = left.shape();
    const Expr rows = reshape(left, {count_along(shape, axes_between(0, rank - 1)), shape.back()});
    return b.add_result(with_bias(reshape(b.emit("MatMul", {rows, right}, attrs), result.shape)));
  }
  const auto batched = [&](Expr x) {
    return stretched(x, joined(operands::axes_between(result.shape, 0, rank - 2),
                               operands::axes_between(x.shape(), x.rank() - 2, x.rank())));
  };
  b.add_result(with_bias(b.emit("BatchMatMul", {batched(left), batched(right)}, attrs)));
}

// The same call, where only its first result is read. Once it lists no other, it is left to its expansion.
void first_result(Builder& b) {
  if (b.call().node().outputs.size() > 1 || b.attrs().has("is_alone")) return;
  Attrs attrs = b.attrs();
  attrs.set("is_alone", true);
  b.add_result(b.emit_many(op_of(b), operands_of(b), std::move(attrs), 1)[0]);
}

}  // namespace

Rules general_rules() {
  Rules rules{
      {"Abs", magnitude},
      {"BatchMatMul", product},
      {"BatchNorm", first_result},
      {"BroadcastTo", broadcast},
      {"LayerNorm", first_result},
      {"MatMul", product},
      {"PadAkg", pad},
      {"PadV3", pad_with_constant},
      {"RealDiv", divide},
      {"Reshape", reshape_dynamic},
      {"Round", round},
      {"Select", choose},
      {"Split", split},
      {"StridedSlice", strided_slice},
      {"Tile", move_scalar},
      {"Transpose", move_scalar},
  };
  const auto add = [&](std::initializer_list<std::string_view> ops, Expansion rule) {
    for (const std::string_view op : ops) rules[op] = rule;
  };
  add({"Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual"}, undeclared);
  add({"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceAll", "ReduceAny"}, reduction);
  add({"Argmax", "Argmin"}, search);
  add({"Gather", "GatherNd"}, gather);
  add({"TensorScatterUpdate", "TensorScatterAdd", "TensorScatterMul", "TensorScatterMax", "TensorScatterMin"}, scatter);
  return rules;
}

}  // namespace msconv::to_mindir
