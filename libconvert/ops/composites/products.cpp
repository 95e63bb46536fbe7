// The cases in which MindSpore rewrites a request for a matrix product or a convolution. Their rules are checked
// already.
#include <fmt/core.h>

#include <utility>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/preconditions.h"

namespace msconv {
namespace {

// What the tensor cores of AKG's CUDA code need.
constexpr int64_t kBatchMultiple = 32;
constexpr int64_t kFilterMultiple = 32;
constexpr int64_t kChannelMultiple = 16;
constexpr int64_t kPixelMultiple = 128;
constexpr int64_t kMostMatMulChannels = 800;
constexpr double kMatMulProductLimit = 3e10;

// With one axis of size 1, a transposition moves nothing.
Expr transposed_vector(Expr x) {
  Shape shape = x.shape();
  std::swap(shape[shape.size() - 2], shape.back());
  return reshape(x, shape);
}

void outer_product(Builder& b) {
  const auto [left, right] = b.inputs<2>();
  expect_attrs(b, {"transpose_a", "transpose_b", "left_format", "right_format"});
  expect_default_layouts(b);
  for (const std::string_view side : {"left_format", "right_format"}) {
    const std::string format = b.attrs().text(side);
    expect_that(b, format == kDefaultLayout,
                fmt::format("{} is {}; the expander takes {}", side, format, kDefaultLayout));
  }
  expect_that(b, b.input_count() == 2, "it has a bias, which the expander would drop");
  expect_that(b, b.on_aicore(), "it is expanded only on aicore, and only with K = 1");
  const Transposes transposes = matmul_transposes(b.attrs());
  const Dim depth = left.shape()[left.rank() - (transposes.a ? 2 : 1)];
  expect_that(b, depth == 1, fmt::format("K is {}; it is expanded only with K = 1", depth.to_string()));
  const Expr column = transposes.a ? transposed_vector(left) : left;
  const Expr row = transposes.b ? transposed_vector(right) : right;
  b.add_result(cast(column * row, b.call().declared(0)->dtype));
}

void expect_multiple(Builder& b, std::string_view what, const Dim& size, int64_t multiple) {
  expect_that(b, b.size(size) % multiple == 0,
              fmt::format("{} is {}; the expander takes multiples of {}", what, size.to_string(), multiple));
}

void expect_aligned_convolution(Builder& b, const ConvGeometry& geometry) {
  const auto [x, weights] = b.inputs<2>();
  expect_attrs(b, {"format", "pad_list", "pad_mode", "groups", "group", "kernel_size", "stride", "dilation"});
  expect_layout(x, {kDefaultLayout, kNhwc});
  expect_same_layouts(b);
  expect_that(b, x.type().layout == kNhwc || b.attrs().text("format") == kNhwc,
              "neither the layout nor the attribute format is NHWC");
  expect_dtype(x, {DType::Float16});
  expect_that(b, geometry.groups == 1, fmt::format("groups is {}; the expander takes 1", geometry.groups));
  expect_that(
      b, geometry.height.dilation == 1 && geometry.width.dilation == 1,
      fmt::format("the dilation is {} by {}; the expander takes 1", geometry.height.dilation, geometry.width.dilation));
  expect_multiple(b, "the batch", x.shape()[0], kBatchMultiple);
  expect_multiple(b, "the count of filters", weights.shape()[0], kFilterMultiple);
  expect_multiple(b, "the count of channels", x.shape()[3], kChannelMultiple);
}

Expr padded(Expr x, const ConvGeometry& geometry) {
  const Sizes head{0, geometry.height.pad_before, geometry.width.pad_before, 0};
  const Sizes tail{0, geometry.height.pad_after, geometry.width.pad_after, 0};
  if (head == Sizes(4, 0) && tail == head) return x;
  return x.builder().emit("PadAkg", {x}, {{"head", head}, {"tail", tail}, {"pad_val", 0}});
}

void convolution(Builder& b) {
  const ConvGeometry geometry = conv_geometry(b.attrs());
  expect_aligned_convolution(b, geometry);
  const Expr x = padded(b.input(0), geometry);
  const Expr weights = b.input(1);
  const TensorType result = *b.call().declared(0);
  const Dim pixels = count_along(result.shape, {0, 1, 2});
  const auto has_stride = [&](int64_t stride) {
    return geometry.height.stride == stride && geometry.width.stride == stride;
  };

  if (has_stride(1) && count_along(weights.shape(), {1, 2}) == 1) {
    const int64_t filters = b.size(weights.shape()[0]);
    const int64_t channels = b.size(weights.shape()[3]);
    const double products = static_cast<double>(b.size(pixels * filters)) * static_cast<double>(channels);
    expect_that(b, channels <= kMostMatMulChannels && products < kMatMulProductLimit,
                fmt::format("as a MatMul it has {} channels and {} products; the expander takes up to {} and below {}",
                            channels, products, kMostMatMulChannels, kMatMulProductLimit));
    const Expr product = b.emit("MatMul", {reshape(x, {pixels, channels}), reshape(weights, {filters, channels})},
                                {{"transpose_a", false}, {"transpose_b", true}, {"dst_type", name_of(result.dtype)}});
    return b.add_result(reshape(product, result.shape, result.layout));
  }

  expect_multiple(b, "N * H * W of the result", pixels, kPixelMultiple);
  expect_that(b, has_stride(2),
              fmt::format("the stride is {} by {}; the expander takes 2 by 2, or 1 by 1 with a 1 by 1 window",
                          geometry.height.stride, geometry.width.stride));
  Attrs attrs = b.attrs();
  attrs.set("pad_list", Sizes(4, 0));
  attrs.set("dst_type", name_of(result.dtype));
  b.add_result(b.emit("Conv2D", {x, weights}, std::move(attrs)));
}

const PrimitiveExpansion kMatMul{"MatMul", outer_product};
const PrimitiveExpansion kBatchMatMul{"BatchMatMul", outer_product};
const PrimitiveExpansion kConv2D{"Conv2D", convolution};

}  // namespace
}  // namespace msconv
