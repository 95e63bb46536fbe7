// Primitives that are checked but never computed.
#include <algorithm>

#include "libconvert/ops/operands.h"

namespace msconv {
namespace {

using namespace operands;

const Rule kSizes{"opaque.sizes", Basis::Format,
                  "The windows and strides of Pool2D and LoadIm2Col, and StandardNormal's shape, are positive."};
const Rule kPoolKind{"pool2d.type", Basis::Format, "Pool2D's pool_type is max or avg."};
const Rule kPoolLayout{"pool2d.layout", Basis::Format,
                       "Pool2D's data_layout has a letter for each axis, H and W among them."};
const Rule kLayoutCount{"layout-transform.count", Basis::Mathematics, "LayoutTransform keeps the number of elements."};

Sizes positive_sizes(Call& call, std::string_view name) {
  Sizes sizes = call.attrs().integers(name);
  insist(call, std::all_of(sizes.begin(), sizes.end(), [](int64_t size) { return size > 0; }), kSizes,
         "{} is {}; each must be 1 or more", name, sizes);
  return sizes;
}

void infer_custom(Call& call) {
  call.attrs().text("func_type", "");  // Throws if it is no string.
  call.add_result(stated_result(call, "the body is not read"));
  for (size_t i = 1; call.declared(i) != nullptr; ++i) call.add_result(*call.declared(i));
}

void add_as_stated(Call& call) {
  TensorType result = stated_result(call, "the shape is not inferred");
  result.dtype = call.input(0).dtype;
  call.add_result(std::move(result));
}

void infer_im2col(Call& call) {
  positive_sizes(call, "ksizes");
  positive_sizes(call, "strides");
  add_as_stated(call);
}

void infer_layout_transform(Call& call) {
  const std::string from = call.attrs().text("src_format");
  const std::string to = call.attrs().text("dst_format");
  add_as_stated(call);
  const Shape& input = call.input(0).shape;
  const Shape& result = call.results()[0].shape;
  if (!is_static(result)) return;
  expect(call, equal(element_count(input), element_count(result)), kLayoutCount,
         "{} in {} becomes {} in {}; they must have equally many elements", input, from, result, to);
}

// The sizes of H and W are the file's, unless the pooling is global.
void infer_pool(Call& call) {
  const Attrs& attrs = call.attrs();
  expect_type(call, 0, kReals);
  const std::string kind = attrs.text("pool_type");
  expect(call, kind == "max" || kind == "avg", kPoolKind, "pool_type is {}; it must be max or avg", kind);

  TensorType result = call.input(0);
  const std::string layout = attrs.text("data_layout");
  std::string axes = layout;  // "NCHW8c" has five.
  std::erase_if(axes, [](char letter) { return letter >= '0' && letter <= '9'; });
  const size_t rank = result.shape.size();
  insist(call, axes.size() == rank && axes.find('H') < rank && axes.find('W') < rank, kPoolLayout,
         "data_layout is {}; it must name the {} axes of {}, H and W among them", layout, rank, result.shape);

  Shape pooled(rank, 1);
  if (!attrs.flag("global", false)) {
    positive_sizes(call, "kernel_size");
    positive_sizes(call, "strides");
    pooled = stated_result(call, "the height and the width are not inferred").shape;
    pooled.resize(rank, 1);
  }
  for (const char letter : {'H', 'W'}) result.shape[axes.find(letter)] = pooled[axes.find(letter)];
  call.add_result(std::move(result));
}

void infer_add_min_value(Call& call) {
  expect_type(call, 0, kReals);
  call.add_result(call.input(0));
}

void infer_normal(Call& call) {
  const TensorType* declared = call.declared(0);
  const DType dtype = declared != nullptr && is_float(declared->dtype) ? declared->dtype : DType::Float32;
  call.add_result({dtype, call.attrs().has("shape") ? shape_of(positive_sizes(call, "shape"))
                                                    : stated_result(call, "shape is missing").shape});
}

OpDef refused(std::string_view why, OpDef def) {
  def.not_runnable = why;
  return def;
}

const OpFamily kOpaque{
    "opaque",
    {
        refused("its body is source code, which is not evaluated",
                primitive("Custom", {0, Arity::kAny}, infer_custom, "An operator whose body is in the file.")),
        refused("the order of the patches that it writes is not documented",
                primitive("LoadIm2Col", 1, infer_im2col, "Extracts patches from NC1HWC0 data.")),
        refused("it belongs to AKG's blocked CPU layouts, which have no reference",
                primitive("Pool2D", 1, infer_pool, "AKG's pooling for the CPU.")),
        refused("it belongs to AKG's blocked CPU layouts, which have no reference",
                primitive("LayoutTransform", 1, infer_layout_transform, "Moves data between AKG's CPU layouts.")),
        refused("it is a guard that AKG inserts for itself, and has no reference",
                primitive("AddMinValue", 1, infer_add_min_value, "Adds a tiny constant that keeps a divisor from 0.")),
        refused("its result is random",
                primitive("StandardNormal", {0, 1}, infer_normal, "Draws from the standard normal distribution.")),
    }};

}  // namespace
}  // namespace msconv
