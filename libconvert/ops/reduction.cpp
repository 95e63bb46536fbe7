// Primitives that combine the elements along axes.
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/operands.h"

namespace msconv {
namespace {

using namespace operands;

const Rule kEmptyAxis{"reduce.axis.empty", Basis::Mathematics,
                      "A maximum, a minimum or the place of one is taken over at least one element."};
const Rule kResultType{"reduce.result.dtype", Basis::Format,
                       "Argmax and Argmin give int32 or int64, and ElemAny gives no complex type."};

void add_reduced(Call& call, DType dtype, const std::vector<size_t>& axes) {
  const Shape& input = call.input(0).shape;
  const bool keeps_axes = call.attrs().flag("keep_dims", false);
  Shape shape;
  auto next = axes.begin();
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (next == axes.end() || *next != axis) {
      shape.push_back(input[axis]);
      continue;
    }
    ++next;
    if (keeps_axes) shape.emplace_back(1);
  }
  call.add_result({dtype, result_shape(call, std::move(shape)), stated_layout(call, kDefaultLayout)});
}

void expect_elements_along(Call& call, size_t axis) {
  const Shape& shape = call.input(0).shape;
  expect(call, at_most(1, shape[axis]), kEmptyAxis, "axis {} of {} has {} elements; it must have 1 or more", axis,
         shape, shape[axis]);
}

template <const TypeSet& allowed>
void infer_reduce(Call& call) {
  expect_type(call, 0, allowed);
  add_reduced(call, call.input(0).dtype, reduced_axes(call.attrs(), call.input(0).shape.size()));
}

void infer_extreme(Call& call) {
  infer_reduce<kReals>(call);
  for (const size_t axis : reduced_axes(call.attrs(), call.input(0).shape.size())) expect_elements_along(call, axis);
}

void infer_search(Call& call) {
  expect_type(call, 0, kReals);
  const TensorType* declared = call.declared(0);
  DType dtype = declared != nullptr && declared->dtype == DType::Int64 ? DType::Int64 : DType::Int32;
  if (call.attrs().has("output_type")) dtype = call.attrs().dtype("output_type");
  expect(call, dtype == DType::Int32 || dtype == DType::Int64, kResultType,
         "output_type is {}; it must be int32 or int64", dtype);
  const size_t axis = search_axis(call.attrs(), call.input(0).shape.size());
  expect_elements_along(call, axis);
  add_reduced(call, dtype, {axis});
}

void infer_whole_test(Call& call) {
  expect_type(call, 0, kOrdered);
  DType dtype = call.input(0).dtype;
  if (call.attrs().has("dst_type")) {
    dtype = call.attrs().dtype("dst_type");
    expect(call, kOrdered.contains(dtype), kResultType, "dst_type is {}; it must be {}", dtype, kOrdered.description);
  } else if (call.declared(0) != nullptr && kOrdered.contains(call.declared(0)->dtype)) {
    dtype = call.declared(0)->dtype;
  }
  call.add_result({dtype, {1}});
}

void infer_scan(Call& call) {
  expect_type(call, 0, kReals);
  // Each throws if the setting is of the wrong kind or out of range.
  single_axis(call.attrs(), call.input(0).shape.size());
  call.attrs().flag("exclusive", false);
  call.attrs().flag("reverse", false);
  call.add_result(call.input(0));
}

OpDef along_axis(std::string_view name, void (*infer)(Call&), std::string_view summary) {
  return primitive(name, 1, infer, summary, {{1, "axis"}});
}

const OpFamily kReduction{
    "reduction",
    {
        along_axis("ReduceSum", infer_reduce<kNumbers>, "The sum over the axes."),
        along_axis("ReduceProd", infer_reduce<kReals>, "The product over the axes."),
        along_axis("ReduceMax", infer_extreme, "The largest element over the axes."),
        along_axis("ReduceMin", infer_extreme, "The smallest element over the axes."),
        along_axis("ReduceAll", infer_reduce<kBools>, "Whether all elements over the axes are true."),
        along_axis("ReduceAny", infer_reduce<kBools>, "Whether any element over the axes is true."),
        along_axis("Argmax", infer_search, "The index of the largest element along the axis."),
        along_axis("Argmin", infer_search, "The index of the smallest element along the axis."),
        along_axis("CumSum", infer_scan, "Running sums along the axis."),
        along_axis("CumProd", infer_scan, "Running products along the axis."),
        primitive("ElemAny", 1, infer_whole_test, "1 if any element is above zero, else 0."),
        primitive("ElemAll", 1, infer_whole_test, "1 if no element is zero, else 0."),
    }};

}  // namespace
}  // namespace msconv
