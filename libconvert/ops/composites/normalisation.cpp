// LayerNorm, RmsNorm, BatchNorm, BiasAdd and their gradients.
#include <fmt/core.h>

#include <algorithm>

#include "libconvert/ops/algorithms.h"
#include "libconvert/ops/formula.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/layers/norms.h"
#include "libconvert/ops/preconditions.h"

namespace msconv {
namespace {

const Rule kThirdResult{"layer-norm.third-result", Basis::Release,
                        "LayerNorm's third result is the variance, although later manuals call it rstd."};
const Rule kBatchTooSmall{"batch-norm.training.one-value", Basis::Mathematics,
                          "In training, BatchNorm has two or more values for each channel."};

constexpr double kLayerNormEpsilon = 1e-7;
constexpr double kRmsNormEpsilon = 1e-6;
constexpr double kBatchNormEpsilon = 1e-5;
constexpr double kBatchNormMomentum = 0.1;

double count_of(Builder& b, const Shape& shape, const Axes& axes) {
  return static_cast<double>(b.size(count_along(shape, axes)));
}

size_t first_axis(const Builder& b, std::string_view attribute, size_t rank) {
  const int64_t axis = b.attrs().integer(attribute, 1);
  try {
    return normalise_axis(axis, rank);
  } catch (const RuleError& error) {  // There are two such attributes, so say which.
    throw RuleError(*error.rule, fmt::format("in {}, the {}", attribute, error.what()));
  }
}

Expr at_least_float32(Expr x) { return x.dtype() == DType::Float64 ? x : cast(x, DType::Float32); }

// These four are for a composite that is computed whole.
Expr any_mean(Expr terms, const Axes& axes) {
  const double count = count_of(terms.builder(), logical_shape(terms.type()), axes);
  const Expr total = reduce_logical("ReduceSum", terms, axes);
  const Expr wide = at_least_float32(total);  // Float16 may not hold the count.
  return any_of({total * real_number(1 / count, total), cast(wide / real_number(count, wide), total.dtype())});
}

Expr any_rsqrt(Expr x) { return any_of({rsqrt(x), 1 / sqrt(x)}); }
Expr any_over_root(Expr x, Expr under_root) { return any_of({x * any_rsqrt(under_root), x / sqrt(under_root)}); }

// The mean of the squares less the square of the mean cancels badly where the mean is large.
Expr any_variance(Expr x, Expr centred, const Axes& axes) {
  const Expr wide = at_least_float32(x);
  const Expr one_pass = maximum(any_mean(square(wide), axes) - square(any_mean(wide, axes)), 0);
  return or_reluctantly(any_mean(square(centred), axes), cast(one_pass, x.dtype()), "a one-pass variance");
}

// On aicore, float16 operands are widened and the results narrowed again.
class LayerNormPrecision {
 public:
  explicit LayerNormPrecision(Expr x)
      : widens_(x.builder().on_aicore() && x.dtype() == DType::Float16 &&
                x.builder().release().flag("layer_norm_widens_on_aicore")) {}
  Expr inside(Expr operand) const { return widens_ ? cast(operand, DType::Float32) : operand; }
  Expr outside(Expr result) const { return widens_ ? cast(result, DType::Float16) : result; }

 private:
  bool widens_;
};

// Tiles do not record their padding, so a row's length comes from gamma and the count of rows from the statistics.
Shape unpadded_shape(Expr x, Expr gamma, const TensorType* statistics) {
  Shape shape = logical_shape(x.type());
  if (!x.type().is_tiled()) return shape;
  const size_t rows = shape.size() - 2;
  if (gamma.rank() > 0 && gamma.shape().back() != 1 && !gamma.type().is_tiled()) shape.back() = gamma.shape().back();
  if (gamma.rank() > 1 && gamma.shape()[gamma.rank() - 2] != 1 && !gamma.type().is_tiled()) {
    shape[rows] = gamma.shape()[gamma.rank() - 2];
  } else if (statistics != nullptr && statistics->shape.size() == shape.size() && statistics->shape[rows] != 1 &&
             statistics->shape[rows].is_static()) {
    shape[rows] = statistics->shape[rows];
  }
  return shape;
}

Expr untiled(Expr x, const Shape& shape) {
  if (!x.type().is_tiled()) return x;
  return x.builder().emit_declared("TransData", {x}, {{"src_format", kFractalNz}, {"dst_format", kDefaultLayout}},
                                   {x.dtype(), shape});
}

Expr tiled_like(Expr model, Expr x) {
  if (!model.type().is_tiled() || x.type().is_tiled()) return x;
  return x.builder().emit("TransData", {x}, {{"src_format", kDefaultLayout}, {"dst_format", kFractalNz}});
}

// The expander works on the tiles themselves, which is right only for whole rows with no padding.
Expr layer_norm_data(Builder& b) {
  const auto [x, gamma] = b.inputs<2>();
  if (!x.type().is_tiled()) {
    refuse_blocked_layout(x);
    expect_layout(x, {kDefaultLayout});
    return x;
  }
  if (!b.release().flag("layer_norm_takes_fractal_nz")) expect_layout(x, {kDefaultLayout});
  const Shape shape = unpadded_shape(x, gamma, b.call().declared(1));
  const bool is_padded = shape != logical_shape(x.type());
  const bool is_by_rows = first_axis(b, "begin_norm_axis", shape.size()) + 1 == shape.size();
  expect_that(b, !is_padded, fmt::format("the tiles pad {}; the expander takes no padding", to_string(shape)));
  expect_that(b, is_by_rows, "begin_norm_axis spans rows; in FRACTAL_NZ the expander normalises only the last axis");
  return is_padded || !is_by_rows ? untiled(x, shape) : x;
}

// On a CPU it was seen to be the variance.
void warn_of_third_result(Builder& b) {
  const std::string& process = b.call().target().process;
  if (!b.release().flag("layer_norm_documents_rstd") || b.is_step() || process.empty() || process == "cpu") return;
  b.call().warn(kThirdResult,
                "LayerNorm's third result is taken as the variance, as every expander gives it; this release's manual "
                "calls it rstd, so check which one the device writes");
}

// The steps would take any that broadcast. Tiles hide their padding, so those are left to the steps.
void require_parameter_shapes(Builder& b, const Shape& data) {
  if (!b.attrs().has("begin_params_axis")) return;
  const auto first = static_cast<ptrdiff_t>(first_axis(b, "begin_params_axis", data.size()));
  if (b.input(0).type().is_tiled()) return;
  require_shape(b.input(1), {data.begin() + first, data.end()}, "gamma");
  require_shape(b.input(2), {data.begin() + first, data.end()}, "beta");
}

void layer_norm(Builder& b) {
  require_float(b.input(0));
  expect_default_layouts(b, 1);
  expect_attrs(b, {"begin_norm_axis", "begin_params_axis", "epsilon"});
  warn_of_third_result(b);
  if (b.call().graph().is_single_op) layers::warn_of_coarse_layer_norm(b.call());
  const LayerNormPrecision precision(b.input(0));
  const Expr x = precision.inside(layer_norm_data(b));
  const Expr gamma = precision.inside(b.input(1));
  const Expr beta = precision.inside(b.input(2));
  const Shape shape = logical_shape(x.type());
  const Axes axes = axes_between(first_axis(b, "begin_norm_axis", shape.size()), shape.size());
  require_parameter_shapes(b, shape);
  const double share = 1 / count_of(b, shape, axes);
  const double epsilon = b.attrs().number("epsilon", kLayerNormEpsilon);

  const bool is_whole = is_computed_whole(b);
  const Expr mean = is_whole ? any_mean(x, axes) : reduce_logical("ReduceSum", x, axes) * share;
  const Expr centred = x - mean;
  const Expr variance =
      is_whole ? any_variance(x, centred, axes) : reduce_logical("ReduceSum", square(centred), axes) * share;
  const Expr normalised =
      is_whole ? any_over_root(centred, variance + real_number(epsilon, x)) : centred * rsqrt(variance + epsilon);
  const Expr y = normalised * gamma + beta;

  require_shape(y, x.shape(), "x broadcast with gamma and beta");
  b.add_result(tiled_like(b.input(0), precision.outside(y)));
  b.add_result(precision.outside(mean));
  b.add_result(precision.outside(variance));
}

void layer_norm_grad(Builder& b) {
  const Expr stored = b.input(0);
  require_float(stored);
  require_shape(b.input(1), stored.shape(), "dy");
  expect_default_layouts(b);
  expect_attrs(b, {"begin_norm_axis", "begin_params_axis"});
  const Shape shape = unpadded_shape(stored, b.input(4), &b.call().input(3));
  const LayerNormPrecision precision(stored);
  const Expr x = precision.inside(untiled(stored, shape));
  const Expr dy = precision.inside(untiled(b.input(1), shape));
  const Expr variance = precision.inside(b.input(2));
  const Expr mean = precision.inside(b.input(3));
  const Expr gamma = precision.inside(b.input(4));
  refuse_blocked_layout(x);
  const Axes axes = axes_between(first_axis(b, "begin_norm_axis", shape.size()), shape.size());
  const Axes batch = axes_between(0, first_axis(b, "begin_params_axis", shape.size()));
  expect_that(b, !batch.empty(), "begin_params_axis is the first axis; the expander needs an axis to sum over");
  const double share = 1 / count_of(b, shape, axes);
  const double epsilon = b.attrs().number("epsilon", b.release().number("layer_norm_grad_epsilon"));
  const auto total = [&](Expr terms) { return sum(terms, axes, Reduced::Kept); };

  const Expr rstd = b.release().flag("layer_norm_grad_uses_exp_log") ? exp(log(variance + epsilon) * -0.5)
                                                                     : 1 / sqrt(variance + epsilon);
  const Expr centred = x - mean;
  const Expr scaled = dy * gamma;
  const Expr d_variance = total(scaled * centred) * (rstd * square(rstd)) * -0.5;
  const Expr d_mean = rstd * -1 * total(scaled) + total(-2 * centred) * share * d_variance;
  const Expr dx = scaled * rstd + d_variance * centred * 2 * share + d_mean * share;

  require_shape(dx, shape, "x broadcast with the statistics and gamma");
  b.add_result(tiled_like(stored, precision.outside(dx)));
  b.add_result(precision.outside(sum(dy * (rstd * centred), batch, Reduced::Dropped)));
  b.add_result(precision.outside(sum(dy, batch, Reduced::Dropped)));
}

// How BatchNorm sees its data. The inputs from `first_vector` up to `end` hold a value for each channel.
struct Batch {
  Batch(Expr data, size_t first_vector, size_t end) : x(data), channel(channel_axis(data)) {
    Builder& b = x.builder();
    require_float(x);
    refuse_blocked_layout(x);
    for (size_t i = first_vector; i < end; ++i) {
      require_shape(b.input(i), {x.shape()[channel]}, fmt::format("input {}", i));
    }
    expect_default_layouts(b, first_vector);
    expect_layout(x, {kDefaultLayout, kNchw, kNhwc});
    if (channel != 1) expect_layout(x, {kNhwc});
    expect_that(b, x.rank() == 4, fmt::format("x has rank {}; the expander takes rank 4", x.rank()));
  }

  Axes axes() const { return axes_except(channel, x.rank()); }
  double count() const { return count_of(x.builder(), x.shape(), axes()); }
  Expr total(Expr terms) const { return sum(terms, axes(), Reduced::Dropped); }
  Expr spread(Expr vector) const { return along_channels(vector, x, channel); }

  Expr x;
  size_t channel;
};

// Over as many of the last axes as gamma has. Narrow floats are widened, and rstd stays wide.
void rms_norm(Builder& b) {
  const auto [data, gamma] = b.inputs<2>();
  require_float(data);
  require_float(gamma);
  refuse_blocked_layout(data);
  require_rank_at_least(data, std::max<size_t>(gamma.rank(), 1));
  const Shape shape = data.shape();
  const size_t first = shape.size() - std::max<size_t>(gamma.rank(), 1);
  require_shape(gamma, {shape.begin() + static_cast<ptrdiff_t>(first), shape.end()}, "gamma");
  const Axes axes = axes_between(first, shape.size());

  const Expr x = at_least_float32(data);
  const double epsilon = b.attrs().number("epsilon", kRmsNormEpsilon);
  if (is_computed_whole(b)) {
    const Expr under_root = any_mean(square(x), axes) + real_number(epsilon, x);
    const Expr normalised = any_over_root(x, under_root);
    const Expr y = cast(normalised * cast(gamma, x.dtype()), data.dtype());
    const bool narrows = x.dtype() != data.dtype();
    b.add_result(narrows ? any_of({y, cast(normalised, data.dtype()) * cast(gamma, data.dtype())}) : y);
    return b.add_result(any_rsqrt(under_root));
  }
  const Expr mean_square = sum(square(x), axes, Reduced::Kept) * (1 / count_of(b, shape, axes));
  const Expr rstd = rsqrt(mean_square + epsilon);
  b.add_result(cast(x * rstd * cast(gamma, x.dtype()), data.dtype()));
  b.add_result(rstd);
}

// `momentum` weights the new statistic.
Expr update_running(Expr running, Expr statistic) {
  Builder& b = running.builder();
  const double momentum = b.attrs().number("momentum", kBatchNormMomentum);
  const Expr updated = (1 - momentum) * running + momentum * statistic;
  return b.release().flag("batch_norm_uses_inplace_assign") ? inplace_assign(running, updated, updated)
                                                            : assign(running, updated);
}

// As it is defined, with one factor for each channel, and folded into that factor and a shift.
Expr any_batch_norm(const Batch& batch, Expr x, Expr variance, Expr as_written) {
  const auto [data, scale, offset, mean] = x.builder().inputs<4>();
  const Expr factor = any_over_root(scale, variance);
  return any_of({as_written, (x - batch.spread(mean)) * batch.spread(factor) + batch.spread(offset),
                 x * batch.spread(factor) + batch.spread(offset - mean * factor)});
}

void batch_norm(Builder& b) {
  const auto [data, scale, offset, running_mean, running_variance] = b.inputs<5>();
  const Batch batch(data, 1, 5);
  expect_attrs(b, {"is_training", "momentum", "epsilon"});
  const Expr x = scale.dtype() == DType::Float32 ? at_least_float32(data) : data;
  const double epsilon = b.attrs().number("epsilon", kBatchNormEpsilon);

  if (!b.attrs().flag("is_training", false)) {
    const bool is_whole = is_computed_whole(b);
    const Expr variance = (is_whole ? real_number(epsilon, running_variance) : epsilon) + running_variance;
    const Expr scaled = batch.spread(scale) * (x - batch.spread(running_mean));
    const Expr as_written = batch.spread(offset) + scaled / batch.spread(sqrt(variance));
    b.add_result(cast(is_whole ? any_batch_norm(batch, x, variance, as_written) : as_written, data.dtype()));
    for (int placeholder = 0; placeholder < 4; ++placeholder) b.add_result(variance);
    return;
  }

  const Dim values = count_along(x.shape(), batch.axes());
  b.require(at_most(2, values), kBatchTooSmall,
            fmt::format("x has {} values for each channel; training needs 2 or more", values.to_string()));
  if (b.call().graph().is_single_op) layers::warn_of_biased_variance(b.call());
  const double count = batch.count();
  const Expr mean = batch.total(x) * (1 / count);
  const Expr centred = x - batch.spread(mean);
  const Expr variance = batch.total(square(centred)) * (1 / count);
  const Expr rstd = 1 / sqrt(variance + epsilon);
  b.add_result(cast(batch.spread(scale) * (centred * batch.spread(rstd)) + batch.spread(offset), data.dtype()));
  b.add_result(update_running(running_mean, mean));
  b.add_result(update_running(running_variance, count / (count - 1) * variance));
  b.add_result(mean);
  b.add_result(rstd);
}

void batch_norm_grad(Builder& b) {
  const auto [gradient, data, scale, mean, saved] = b.inputs<5>();
  const Batch batch(data, 2, 5);
  require_float(gradient);
  require_shape(gradient, data.shape(), "dy");
  expect_layout(gradient, {data.type().layout});
  expect_attrs(b, {"is_training", "epsilon"});
  const bool is_training = b.attrs().flag("is_training", false);
  const Expr dy = at_least_float32(gradient);

  const Expr rstd =
      batch.spread(is_training ? saved : 1 / sqrt(saved + b.attrs().number("epsilon", kBatchNormEpsilon)));
  const Expr normalised = (at_least_float32(data) - batch.spread(mean)) * rstd;
  const Expr d_offset = batch.total(dy);
  const Expr d_scale = batch.total(dy * normalised);
  Expr d_normalised = dy;
  if (is_training) {
    const double share = -1 / batch.count();
    d_normalised = dy + batch.spread(share * d_offset) + share * (normalised * batch.spread(d_scale));
  }
  b.add_result(cast(rstd * (batch.spread(scale) * d_normalised), data.dtype()));
  b.add_result(d_scale);
  b.add_result(d_offset);
}

bool is_tiled_matrix(Expr x) { return x.type().is_tiled() && x.rank() == 4; }

void bias_add(Builder& b) {
  const auto [x, bias] = b.inputs<2>();
  if (is_tiled_matrix(x)) {
    require_shape(bias, {logical_shape(x.type()).back()}, "the bias");
    return b.add_result(x + bias);
  }
  refuse_blocked_layout(x);
  const size_t channel = channel_axis(x);
  require_shape(bias, {x.shape()[channel]}, "the bias");
  b.add_result(x + along_channels(bias, x, channel));
}

void bias_add_grad(Builder& b) {
  const Expr dy = b.input(0);
  expect_layout(dy, {kDefaultLayout, kNchw, kNhwc, kFractalNz});
  if (is_tiled_matrix(dy)) {
    return b.add_result(reshape(sum(dy, {1, 2}, Reduced::Dropped), {logical_shape(dy.type()).back()}));
  }
  refuse_blocked_layout(dy);
  size_t kept = channel_axis(dy);
  if (b.release().flag("bias_add_grad_keeps_last_of_three_axes")) {
    expect_that(b, dy.rank() <= 4, fmt::format("dy has rank {}; the expander takes ranks 2 to 4", dy.rank()));
    if (dy.rank() == 3 && kept == 1) {
      // MindSpore notices the fault, and declines, only if the result has the wrong shape.
      const Shape shape = dy.shape();
      const TensorType* declared = b.call().declared(0);
      const bool goes_unnoticed = shape[1] == shape[2] || (declared != nullptr && declared->shape == Shape{shape[2]});
      expect_that(
          b, goes_unnoticed,
          fmt::format("the expander keeps the last axis of {}, and the result has the channels", to_string(shape)));
      if (goes_unnoticed) {
        warn_of_wrong_axis(b, "keeps the last of three axes, not the channel");
        kept = 2;
      }
    }
  }
  b.add_result(sum(dy, axes_except(kept, dy.rank()), Reduced::Dropped));
}

const OpFamily kNormalisation{
    "normalisation",
    {
        composite("LayerNorm", 3, layer_norm, "y, the mean and the biased variance, from x, gamma and beta.",
                  {{3, "begin_norm_axis"}, {4, "begin_params_axis"}, {5, "epsilon"}}),
        composite("LayerNormGrad", 5, layer_norm_grad, "dx, dgamma and dbeta, from x, dy, variance, mean and gamma.",
                  {{5, "begin_norm_axis"}, {6, "begin_params_axis"}}),
        composite("RmsNorm", 2, rms_norm, "x over its root mean square, times gamma; and the reciprocal of that root.",
                  {{2, "epsilon"}}),
        composite("BatchNorm", 5, batch_norm,
                  "y and four statistics, from x, scale, offset, mean and variance. Training overwrites the last two."),
        composite("BatchNormGrad", 6, batch_norm_grad,
                  "dx, dscale and doffset, from dy, x, scale, the two saved statistics and an unused input."),
        composite("BiasAdd", 2, bias_add, "Adds a value for each channel."),
        composite("BiasAddGrad", 1, bias_add_grad, "Sums over all axes but the channel."),
    }};

}  // namespace
}  // namespace msconv
