// The operators of MindSpore's models that reduce, search, gather and scatter.
#include <fmt/core.h>

#include <cmath>

#include "libconvert/ops/geometry.h"
#include "libconvert/ops/models/arguments.h"
#include "libconvert/ops/preconditions.h"

namespace msconv::models {
namespace {

// Reductions. No axes means all of them.

Axes axes_of(Expr x) { return reduced_axes(x.builder().attrs(), x.rank()); }
Reduced as_asked(const Builder& b) { return b.attrs().flag("keep_dims", false) ? Reduced::Kept : Reduced::Dropped; }

// Without `dtype`, bools and integers are summed as int64.
Expr accumulable(Builder& b) {
  const Expr x = b.input(0);
  return b.attrs().has("dtype") || x.dtype() >= DType::Float16 ? in_dtype_setting(x) : cast(x, DType::Int64);
}

void add_reduced(std::string_view op, Expr x) {
  x.builder().add_result(reduce(op, x, axes_of(x), as_asked(x.builder())));
}

void total(Builder& b) { add_reduced("ReduceSum", accumulable(b)); }
void product(Builder& b) { add_reduced("ReduceProd", accumulable(b)); }
void mean(Builder& b) { add_reduced("ReduceMean", in_dtype_setting(b.input(0))); }
void largest(Builder& b) { add_reduced("ReduceMax", b.input(0)); }
void smallest(Builder& b) { add_reduced("ReduceMin", b.input(0)); }

void running_total(Builder& b) {
  b.add_result(b.emit("CumSum", {accumulable(b)}, {{"axis", b.attrs().integer("axis")}}));
}

Expr mean_of_input(Builder& b, Reduced reduced) {
  require_float(b.input(0));
  return reduce("ReduceMean", b.input(0), axes_of(b.input(0)), reduced);
}

Expr variance_of_input(Builder& b, int64_t correction) {
  const Expr x = b.input(0);
  const auto count = static_cast<double>(b.size(count_along(x.shape(), axes_of(x))));
  const Expr squares = sum(square(x - mean_of_input(b, Reduced::Kept)), axes_of(x), as_asked(b));
  return squares / std::max(count - static_cast<double>(correction), 0.0);
}

void variance(Builder& b) { b.add_result(variance_of_input(b, b.attrs().integer("correction", 1))); }
void deviation(Builder& b) { b.add_result(sqrt(variance_of_input(b, b.attrs().integer("correction", 1)))); }

void deviation_and_mean(Builder& b) {
  b.add_result(sqrt(variance_of_input(b, b.attrs().flag("unbiased", true) ? 1 : 0)));
  b.add_result(mean_of_input(b, as_asked(b)));
}

void norm(Builder& b) {
  const Expr x = in_dtype_setting(b.input(0));
  require_float(x);
  const double order = b.attrs().number("p", 2);
  refuse_unless(b, order > 0, fmt::format("the order {} is unsupported; it must be above 0", order));
  const auto summed = [&](Expr terms) { return sum(terms, axes_of(x), as_asked(b)); };
  if (std::isinf(order)) return add_reduced("ReduceMax", abs(x));
  if (order == 1) return b.add_result(summed(abs(x)));
  if (order == 2) return b.add_result(sqrt(summed(square(x))));
  b.add_result(elementwise("Pow", {summed(elementwise("Pow", {abs(x), order})), 1 / order}));
}

void unit_vectors(Builder& b) {
  const Expr x = b.input(0);
  require_float(x);
  const Axes axes = reduced_axes({{"axis", b.attrs().integers("axis", {0})}}, x.rank());
  b.add_result(x / sqrt(maximum(sum(square(x), axes, Reduced::Kept), b.attrs().number("epsilon", 1e-4))));
}

void log_softmax(Builder& b) {
  b.add_result(b.emit("LogSoftmax", {in_dtype_setting(b.input(0))}, {{"axis", b.attrs().integer("axis", -1)}}));
}

// Searches.

struct Search {
  std::string_view of_index;
  std::string_view of_value;
};
constexpr Search kLargest{"Argmax", "ReduceMax"};
constexpr Search kSmallest{"Argmin", "ReduceMin"};

Expr position_of(const Search& search, Expr x, size_t axis, DType dtype) {
  Builder& b = x.builder();
  const Expr found =
      b.emit(search.of_index, {x}, {{"axis", static_cast<int64_t>(axis)}, {"output_type", name_of(dtype)}});
  return as_asked(b) == Reduced::Kept ? with_axis_at(found, axis) : found;
}

template <const Search& kSearch>
void position(Builder& b) {
  const Expr x = b.input(0);
  if (b.attrs().has("axis")) return b.add_result(position_of(kSearch, x, axis_setting(x, "axis", 0), DType::Int64));
  const Expr found = position_of(kSearch, reshape(x, {element_count(x.shape())}), 0, DType::Int64);
  b.add_result(as_asked(b) == Reduced::Kept ? reshape(found, Shape(x.rank(), 1)) : found);
}

template <const Search& kSearch>
void value_and_position(Builder& b) {
  const Expr x = b.input(0);
  const size_t axis = axis_setting(x, "axis", 0);
  b.add_result(reduce(kSearch.of_value, x, {axis}, as_asked(b)));
  b.add_result(position_of(kSearch, x, axis, DType::Int64));
}

// Releases differ in the type of the index, and the file says which.
template <const Search& kSearch>
void position_and_value(Builder& b) {
  const Expr x = b.input(0);
  const size_t axis = axis_setting(x, "axis", 0);
  b.add_result(position_of(kSearch, x, axis, b.attrs().has("dtype") ? b.attrs().dtype("dtype") : DType::Int32));
  b.add_result(reduce(kSearch.of_value, x, {axis}, as_asked(b)));
}

// The operators below mean what ONNX's do, down to indices that count from the end.

void add_ranked(Builder& b, int64_t count, bool is_descending, DType index_type) {
  const std::vector<Expr> found =
      b.emit_many("onnx.TopK", {b.input(0), b.constant(count, DType::Int64)},
                  {{"axis", b.attrs().integer("axis", -1)}, {"largest", int{is_descending}}, {"sorted", 1}}, 2);
  b.add_result(found[0]);
  b.add_result(cast(found[1], index_type));
}

void top_k(Builder& b) { add_ranked(b, b.attrs().integer("k"), b.attrs().flag("largest", true), DType::Int64); }

template <DType kIndexType>
void sort(Builder& b) {
  const Dim length = b.input(0).shape()[axis_setting(b.input(0), "axis", -1)];
  refuse_unless(b, length.is_static(), "sorting a dynamic axis is unsupported; fix its size with --shape or --dim");
  add_ranked(b, length.size(), b.attrs().flag("descending", false), kIndexType);
}

void gather(Builder& b) {
  const int64_t batch_dims = b.attrs().integer("batch_dims", 0);
  refuse_unless(b, batch_dims == 0, fmt::format("batch_dims = {} is unsupported; use GatherD or GatherNd", batch_dims));
  b.add_result(b.emit("onnx.Gather", {b.input(0), b.input(1)}, {{"axis", b.attrs().integer("axis", 0)}}));
}

void gather_elements(Builder& b) {
  b.add_result(b.emit("onnx.GatherElements", {b.input(0), b.input(1)}, {{"axis", b.attrs().integer("axis", 0)}}));
}

std::string reduction_of(Builder& b) {
  const Json* written = b.attrs().find("reduction");
  if (written == nullptr || !written->is_int()) return b.attrs().text("reduction", "none");
  const int64_t number = written->as_int();
  refuse_unless(b, number >= 0 && number <= 2,
                fmt::format("the reduction {} is unsupported; use none, add or multiply", number));
  return number == 0 ? "none" : number == 1 ? "add" : "mul";
}

// The updates may be a number, or be larger than the indices.
void add_scattered(Builder& b, const std::string& reduction) {
  const auto [x, indices, given] = b.inputs<3>();
  Expr updates = converted(given, x.dtype());
  if (updates.rank() == 0) updates = broadcast_to(updates, indices.shape());
  for (size_t axis = 0; axis < std::min(updates.rank(), indices.rank()); ++axis) {
    const Dim count = indices.shape()[axis];
    if (count.is_static() && updates.shape()[axis] != count) updates = sliced(updates, axis, 0, count.size());
  }
  b.add_result(b.emit("onnx.ScatterElements", {x, indices, updates},
                      {{"axis", b.attrs().integer("axis", 0)}, {"reduction", reduction}}));
}

void scatter(Builder& b) { add_scattered(b, reduction_of(b)); }
void scatter_add(Builder& b) { add_scattered(b, "add"); }

void scatter_into_zeros(Builder& b) {
  const auto [indices, updates] = b.inputs<2>();
  const Expr zeros = b.emit("FillV2", {scalar(b, 0, updates.dtype())}, {{"shape", b.attrs().integers("shape")}});
  b.add_result(b.emit("TensorScatterAdd", {zeros, indices, updates}));
}

const OpFamily kReductions{
    "model reductions",
    {
        primitive_of_models("SumExt", "_ axis keep_dims dtype", total, "ReduceSum; of integers, in int64."),
        primitive_of_models("ProdExt", "_ axis keep_dims dtype", product, "ReduceProd; of integers, in int64."),
        primitive_of_models("MeanExt", "_ axis keep_dims dtype", mean, "ReduceMean, in a given type."),
        primitive_of_models("CumsumExt", "_ axis dtype", running_total, "CumSum; of integers, in int64."),
        primitive_of_models("Max", "_", largest, "The largest of all elements."),
        primitive_of_models("Min", "_", smallest, "The smallest of all elements."),
        primitive_of_models("Var", "_ axis correction keep_dims", variance, "The variance over the axes."),
        primitive_of_models("Std", "_ axis correction keep_dims", deviation, "The standard deviation over the axes."),
        primitive_of_models("ReduceStd", "_ axis unbiased keep_dims", deviation_and_mean,
                            "The standard deviation and the mean over the axes."),
        primitive_of_models("LinalgVectorNorm", "_ p axis keep_dims dtype", norm, "The p-norm over the axes.",
                            {"Norm"}),
        primitive_of_models("L2Normalize", "_ @axis @epsilon", unit_vectors,
                            "x / sqrt(max(the sum of squares along the axis, epsilon))."),
        primitive_of_models("LogSoftmaxExt", "_ axis dtype", log_softmax, "LogSoftmax, in a given type."),
        primitive_of_models("ArgMaxExt", "_ axis keep_dims", position<kLargest>,
                            "Argmax as int64, or of all elements."),
        primitive_of_models("ArgMinExt", "_ axis keep_dims", position<kSmallest>,
                            "Argmin as int64, or of all elements."),
        primitive_of_models("MaxDim", "_ axis keep_dims", value_and_position<kLargest>,
                            "The largest element along an axis, and its index."),
        primitive_of_models("MinDim", "_ axis keep_dims", value_and_position<kSmallest>,
                            "The smallest element along an axis, and its index."),
        primitive_of_models("ms.ArgMaxWithValue", "_ axis keep_dims =dtype", position_and_value<kLargest>,
                            "ArgMaxWithValue, with the index in the type that the model declares."),
        primitive_of_models("ms.ArgMinWithValue", "_ axis keep_dims =dtype", position_and_value<kSmallest>,
                            "ArgMinWithValue, with the index in the type that the model declares."),
    }};

const OpFamily kIndexing{
    "model indexing",
    {
        primitive_of_models("TopkExt", "_ k axis largest sorted", top_k,
                            "The k largest or smallest elements along an axis, and their indices."),
        primitive_of_models("Sort", "_ axis descending", sort<DType::Int32>, "The sorted axis, and int32 indices."),
        primitive_of_models("SortExt", "_ axis descending stable", sort<DType::Int64>,
                            "The sorted axis, and int64 indices."),
        primitive_of_models("ms.Gather", "_ _ axis batch_dims", gather,
                            "Gather as MindSpore computes it: a negative index counts from the end.", {"ms.GatherV2"}),
        primitive_of_models("IndexSelect", "_ axis _", gather, "Gather, with the axis before the indices."),
        primitive_of_models("GatherD", "_ axis _", gather_elements, "An element for each index, along one axis."),
        primitive_of_models("TensorScatterElements", "_ _ _ axis reduction", scatter,
                            "The data with an update for each index, along one axis."),
        primitive_of_models("Scatter", "_ axis _ _ reduction", scatter,
                            "TensorScatterElements, with PyTorch's arguments.", {"ScatterValue"}),
        primitive_of_models("ScatterAddExt", "_ axis _ _", scatter_add, "Scatter that adds."),
        primitive_of_models("ScatterNd", "_ _ shape", scatter_into_zeros, "Zeros, with updates added at coordinates."),
    }};

}  // namespace
}  // namespace msconv::models
