// ONNX's normalisations.
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/onnx/steps.h"
#include "libconvert/ops/pooling/windows.h"
#include "libconvert/ops/preconditions.h"

namespace msconv::onnx_ops {
namespace {

constexpr double kDeviationFloor = 1e-9;  // MeanVarianceNormalization adds it to the deviation.
constexpr int64_t kFloat32Code = 1;

double epsilon(const Builder& b) { return b.attrs().number("epsilon", 1e-5F); }

Expr parameter(Builder& b, size_t position, Expr x) { return cast(wide_input(b, position), x.dtype()); }

enum class Passes { Two, OneOrTwo };

// ONNX defines some operators by mean(x * x) - mean(x)^2, which errs in proportion to the squared mean.
struct Moments {
  Moments(Expr x, const Axes& axes, Passes passes)
      : centre(mean(x, axes, Reduced::Kept)),
        centred(x - centre),
        variance(mean(square(centred), axes, Reduced::Kept)) {
    if (passes == Passes::Two || !is_for_running(x.builder())) return;
    const auto count = static_cast<double>(x.builder().size(count_along(x.shape(), axes)));
    variance = allowing(variance, square(centre) * ((1.5 * count + 8) * epsilon_of(x.dtype())));
  }

  Expr deviation() const { return sqrt(variance + epsilon(centre.builder())); }

  Expr centre;
  Expr centred;
  Expr variance;
};

// Inputs 1 and 2 have a scale and a shift for each index of axis 1.
Expr scaled_by_channel(Builder& b, Expr x) {
  require_shape(b.input(1), {x.shape()[1]}, "the scale");
  require_shape(b.input(2), {x.shape()[1]}, "the bias");
  return x * along_channels(parameter(b, 1, x), x, 1) + along_channels(parameter(b, 2, x), x, 1);
}

void batch_norm_in_training(Builder& b, Expr x) {
  const Moments moments(x, axes_except(1, x.rank()), Passes::Two);
  add_like_input(b, scaled_by_channel(b, moments.centred / moments.deviation()));
  const double momentum = b.attrs().number("momentum", 0.9F);
  for (const auto& [position, statistic] : {std::pair{size_t{3}, moments.centre}, {4, moments.variance}}) {
    const Expr running = b.input(position);
    require_shape(running, {x.shape()[1]}, fmt::format("input {}", position));
    const Expr updated = parameter(b, position, x) * momentum + shaped(statistic, running.shape()) * (1 - momentum);
    b.add_result(narrowed(updated, running.dtype()));
  }
}

void batch_norm(Builder& b) {
  Expr x = wide_input(b, 0);
  require_rank_at_least(x, 1);
  // Without `spatial`, each element of a sample has statistics of its own.
  const bool is_flat = x.rank() == 1 || !flag(b, "spatial", true);
  if (is_flat) x = shaped(x, {x.shape()[0], count_along(x.shape(), axes_between(1, x.rank()))});
  if (flag(b, "training_mode")) return batch_norm_in_training(b, x);
  insist(b.call(), b.call().node().outputs.size() <= 1, kUnsupported,
         "it has the results of training without training_mode, which is unsupported; export the model for inference");

  std::vector<Expr> inputs{x};
  for (size_t i = 1; i < 5; ++i) {
    const Expr vector = parameter(b, i, x);
    inputs.push_back(is_flat ? shaped(vector, {element_count(vector.shape())}) : vector);
  }
  const Expr y = b.emit("BatchNorm", inputs, {{"is_training", false}, {"momentum", 0.0}, {"epsilon", epsilon(b)}});
  // Runtimes fold the four vectors into one scale and one shift, which rounds the parts of that shift.
  const Expr shift = abs(inputs[3] * inputs[1] / sqrt(inputs[4] + epsilon(b))) * 2 + abs(inputs[2]);
  add_like_input(b, allowing(y, along_channels(shift * epsilon_of(x.dtype()), x, 1)));
}

void instance_norm(Builder& b) {
  const Expr x = wide_input(b, 0);
  require_rank_at_least(x, 2);
  const Moments moments(x, axes_between(2, x.rank()), Passes::Two);
  add_like_input(b, scaled_by_channel(b, moments.centred / moments.deviation()));
}

// Before opset 21 the scale and the bias are for each group, and from then on for each channel.
void group_norm(Builder& b) {
  const Expr x = wide_input(b, 0);
  require_rank_at_least(x, 2);
  const Shape shape = x.shape();
  const int64_t groups = b.attrs().integer("num_groups");
  insist(b.call(), groups >= 1, kAttribute, "num_groups is {}; it must be 1 or more", groups);
  b.require(multiple_of(shape[1], groups), kAttribute,
            fmt::format("num_groups is {}; it must divide the {} channels", groups, shape[1].to_string()));
  const Dim members = floor_div(shape[1], groups) * count_along(shape, axes_between(2, x.rank()));
  const Moments moments(reshape(x, {shape[0], groups, members}), {2}, Passes::OneOrTwo);
  const Expr normalised = moments.centred / moments.deviation();
  add_like_input(b, scaled_by_channel(b, is_before(b, 21) ? normalised : shaped(normalised, shape)));
}

void layer_norm(Builder& b) {
  const Expr x = wide_input(b, 0);
  require_same_types(b, 3);
  insist(b.call(), b.attrs().integer("stash_type", kFloat32Code) == kFloat32Code, kUnsupported,
         "stash_type is {}, which is unsupported; make it 1, for float32", b.attrs().integer("stash_type", 1));
  const size_t first = normalise_axis(b.attrs().integer("axis", -1), x.rank());
  const Shape row = operands::axes_between(x.shape(), first, x.rank());
  const Expr scale = wide_input(b, 1);
  const auto add_results = [&](Expr y, Expr centre, Expr deviation) {
    add_like_input(b, y);
    b.add_result(cast(centre, DType::Float32));
    b.add_result(cast(1 / deviation, DType::Float32));
  };

  if (is_static(row) && scale.shape() == row && (!b.has_input(2) || b.input(2).shape() == row)) {
    const Expr bias = b.has_input(2) ? wide_input(b, 2) : filled(b, x.dtype(), sizes_of(row), 0);
    const auto axis = static_cast<int64_t>(first);
    const std::vector<Expr> results =
        b.emit_many("LayerNorm", {x, scale, bias},
                    {{"begin_norm_axis", axis}, {"begin_params_axis", axis}, {"epsilon", epsilon(b)}});
    return add_results(results[0], results[1], sqrt(results[2] + epsilon(b)));
  }
  const Moments moments(x, axes_between(first, x.rank()), Passes::OneOrTwo);
  const Expr scaled = moments.centred / moments.deviation() * scale;
  const Expr y = b.has_input(2) ? scaled + wide_input(b, 2) : scaled;
  require_shape(y, x.shape(), "x broadcast with the scale and the bias");
  add_results(y, moments.centre, moments.deviation());
}

void mean_variance_norm(Builder& b) {
  const Expr x = wide_input(b, 0);
  const Moments moments(x, reduced_axes({{"axis", b.attrs().integers("axes", {0, 2, 3})}}, x.rank()), Passes::OneOrTwo);
  add_like_input(b, moments.centred / (sqrt(maximum(moments.variance, 0)) + kDeviationFloor));
}

void lp_norm(Builder& b) {
  const Expr x = wide_input(b, 0);
  const Axes axis{normalise_axis(b.attrs().integer("axis", -1), x.rank())};
  const int64_t p = b.attrs().integer("p", 2);
  insist(b.call(), p == 1 || p == 2, kAttribute, "p is {}; it must be 1 or 2", p);
  const Expr norm = p == 1 ? sum(abs(x), axis, Reduced::Kept) : sqrt(sum(square(x), axis, Reduced::Kept));
  add_like_input(b, x / select(is_equal(norm, 0), 1, norm));
}

void local_response_norm(Builder& b) {
  const Expr x = wide_input(b, 0);
  require_rank_at_least(x, 2);
  const int64_t size = b.attrs().integer("size");
  insist(b.call(), size >= 1 && size <= pooling::kLargestSetting, kAttribute, "size is {}; it must be from 1 to {}",
         size, pooling::kLargestSetting);
  const pooling::Windows windows{
      .first_axis = 1, .axes = {{.size = size, .before = (size - 1) / 2, .after = size / 2}}, .divisor = size};
  const Expr squares = square(x) * b.attrs().number("alpha", 1e-4F);
  const double bias = b.attrs().number("bias", 1);
  const auto base = [&](Expr terms) { return b.emit("PoolMean", {terms}, windows.attrs()) + bias; };
  // A runtime may keep a running sum, which rounds twice for each channel.
  const Expr drift = sum(abs(base(squares)), {1}, Reduced::Kept) * (2 * epsilon_of(x.dtype()));
  add_like_input(b, x * elementwise("Pow", {allowing(base(squares), drift), -b.attrs().number("beta", 0.75)}));
}

const OpFamily kNormalisation{
    "ONNX normalisation",
    {
        composite("onnx.BatchNormalization", 5, batch_norm, "Normalises each channel, then scales and shifts it."),
        composite("onnx.InstanceNormalization", 3, instance_norm, "Normalises each channel of each sample."),
        composite("onnx.GroupNormalization", 3, group_norm, "Normalises each group of a sample's channels."),
        composite("onnx.LayerNormalization", {2, 3}, layer_norm,
                  "Normalises over the axes from `axis` on; and the mean and the reciprocal of the deviation."),
        composite("onnx.MeanVarianceNormalization", 1, mean_variance_norm, "x less its mean, over its deviation."),
        composite("onnx.LpNormalization", 1, lp_norm, "x over its 1-norm or 2-norm along the axis; 0 where that is 0."),
        composite("onnx.LRN", 1, local_response_norm, "x over a power of the squares in the neighbouring channels."),
    }};

}  // namespace
}  // namespace msconv::onnx_ops
