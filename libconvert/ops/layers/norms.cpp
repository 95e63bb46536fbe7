// The layer, group, batch and instance norms of mindspore.nn.
#include "libconvert/ops/layers/norms.h"

#include <cmath>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/layers/layer.h"
#include "libconvert/ops/operands.h"

namespace msconv::layers {
namespace {

using namespace operands;

const Rule kRank{"norm.rank", Basis::Release, "A normalisation layer takes only the ranks that its manual lists."};
const Rule kChannels{"norm.channels", Basis::Mathematics, "The data has as many channels as its layer was built for."};
const Rule kParameterShape{"norm.parameter.shape", Basis::Mathematics,
                           "A layer's scale, shift and statistics have the shape that its arguments give them."};
const Rule kParameterCount{"norm.parameter.count", Basis::Format,
                           "nn.LayerNormExt has the parameters that elementwise_affine and bias ask for."};
const Rule kEpsilonRange{"norm.epsilon.range", Basis::Release,
                         "The eps of a batch or instance norm is above 0 and at most 1."};
const Rule kEpsilonSign{"norm.epsilon.negative", Basis::Mathematics,
                        "An epsilon that is negative or not finite can turn a result into NaN."};
const Rule kMomentum{"norm.momentum.range", Basis::Release, "The momentum of a batch or instance norm is from 0 to 1."};
const Rule kShapeListed{"layer-norm.shape.empty", Basis::Release, "normalized_shape lists one or more positive sizes."};
const Rule kTrailingShape{"layer-norm.shape.trailing", Basis::Mathematics,
                          "The data's shape ends in normalized_shape."};
const Rule kAxis{"layer-norm.axis.range", Basis::Release, "The axes of nn.LayerNorm are from -1 to the rank less 1."};
const Rule kChipAxes{"layer-norm.chip.axes", Basis::Chip, "On Ascend, nn.LayerNorm's two axes are the same."};
const Rule kCoarse{"layer-norm.rounding", Basis::Release, "The CPU kernel of some releases rounds LayerNorm coarsely."};
const Rule kGroups{"group-norm.groups", Basis::Mathematics, "num_groups divides num_channels."};
const Rule kWidens{"group-norm.result-type", Basis::Release,
                   "In some releases nn.GroupNorm turns float16 into float32."};
const Rule kFormat{"batch-norm.format", Basis::Format, "data_format is NCHW or NHWC."};
const Rule kChipFormat{"batch-norm.chip.format", Basis::Chip, "Only on a GPU does a batch norm layer take NHWC."};
const Rule kOneValue{"batch-norm.statistics.one-value", Basis::Mathematics,
                     "With use_batch_statistics, each channel has two or more values."};
const Rule kBiased{"batch-norm.moving-variance", Basis::Release,
                   "The CPU kernel of some releases updates the moving variance with the biased variance."};
const Rule kUnbuildable{"instance-norm.constructor", Basis::Release,
                        "Some releases fail to construct an instance norm."};

constexpr double kEpsilon = 1e-5;
constexpr double kLayerNormEpsilon = 1e-7;
constexpr double kBatchNormMomentum = 0.9;

// Rules that the layers share.

void expect_floats(Call& call) {
  for (size_t i = 0; i < call.input_count(); ++i) expect_type(call, i, kFloats);
  expect_type_name(call, "dtype");
}

bool expect_rank(Call& call, size_t least, size_t most) {
  const size_t rank = data_shape(call).size();
  const std::string upwards = most == Arity::kAny ? " or more" : most == least ? "" : " or " + std::to_string(most);
  return expect(call, rank >= least && rank <= most, kRank, "the data {} has rank {}; it must have {}{}",
                data_shape(call), rank, least, upwards);
}

void expect_parameters(Call& call, const Shape& shape) {
  for (size_t i = 1; i < call.input_count(); ++i) {
    expect_shape(call, call.input(i).shape, shape, kParameterShape, "input " + std::to_string(i));
  }
}

// `channel` is empty if the data's rank is wrong.
std::optional<int64_t> expect_channels(Call& call, std::string_view name, std::optional<size_t> channel) {
  const std::optional<int64_t> count = positive_size(call, name);
  if (!count) return count;
  expect_parameters(call, {*count});
  if (channel) {
    const Dim& found = data_shape(call)[*channel];
    expect(call, equal(found, *count), kChannels, "the data has {} channels; it must have {}, as {} says", found,
           *count, name);
  }
  return count;
}

void warn_of_bad_epsilon(Call& call, std::string_view name) {
  passes(call, [&] {
    const double epsilon = call.attrs().number(name, kEpsilon);
    if (epsilon >= 0 && std::isfinite(epsilon)) return;
    call.warn(kEpsilonSign,
              message(call, "{} is {}; it should be finite and 0 or more", name, fmt::format("{}", epsilon)));
  });
}

void expect_epsilon_and_momentum(Call& call) {
  passes(call, [&] {
    const double epsilon = call.attrs().number("eps", kEpsilon);
    expect(call, epsilon > 0 && epsilon <= 1, kEpsilonRange, "eps is {}; it must be above 0 and at most 1",
           fmt::format("{}", epsilon));
  });
  passes(call, [&] {
    const double momentum = call.attrs().number("momentum", 0);
    expect(call, momentum >= 0 && momentum <= 1, kMomentum, "momentum is {}; it must be from 0 to 1",
           fmt::format("{}", momentum));
  });
}

// Steps that the layers share.

Expr widened_data(Builder& b) { return cast(b.input(0), working_type(b.input(0).dtype())); }
Expr widened(Builder& b, size_t position) { return cast(b.input(position), working_type(b.input(0).dtype())); }

// For a layer that casts its parameters to the data's type first.
Expr narrowed_first(Builder& b, size_t position) {
  const DType dtype = b.input(0).dtype();
  return cast(cast(b.input(position), dtype), working_type(dtype));
}

// The radius of a quotient also covers a product with the reciprocal. That of the mean covers a device that folds it
// into the shift.
struct Moments {
  Moments(Expr x, const Axes& axes)
      : count(static_cast<double>(x.builder().size(count_along(x.shape(), axes)))),
        mean(sum(x, axes, Reduced::Kept) / count),
        centred(x - mean),
        squares(sum(square(centred), axes, Reduced::Kept)) {}

  Expr deviation(double epsilon) const { return sqrt(squares / count + epsilon); }
  Expr normalised(double epsilon) const { return centred / deviation(epsilon); }

  double count;
  Expr mean;
  Expr centred;
  Expr squares;
};

Expr normalised_from(Expr x, size_t first_axis, double epsilon) {
  return Moments(x, msconv::axes_between(first_axis, x.rank())).normalised(epsilon);
}

Expr scaled_by_channel(Expr x, size_t channel, Expr scale, Expr shift) {
  return x * along_channels(scale, x, channel) + along_channels(shift, x, channel);
}

// Layer norms.

// Empty, with the cause recorded, if the attribute is wrong.
std::optional<Shape> normalized_shape(Call& call) {
  Sizes sizes;
  if (!passes(call, [&] { sizes = call.attrs().integers("normalized_shape"); })) return std::nullopt;
  bool is_positive = !sizes.empty();
  for (const int64_t size : sizes) is_positive = is_positive && size >= 1;
  if (!expect(call, is_positive, kShapeListed, "normalized_shape is {}; it must list one or more sizes of 1 or more",
              sizes)) {
    return std::nullopt;
  }
  return shape_of(sizes);
}

std::optional<size_t> layer_norm_axis(Call& call, std::string_view name) {
  int64_t axis = 0;
  if (!passes(call, [&] { axis = call.attrs().integer(name, -1); })) return std::nullopt;
  const auto rank = static_cast<int64_t>(data_shape(call).size());
  if (!expect(call, axis >= -1 && axis < rank, kAxis, "{} is {}; for rank {} it must be from -1 to {}", name, axis,
              rank, rank - 1)) {
    return std::nullopt;
  }
  return normalise_axis(axis, data_shape(call).size());
}

// nn.LayerNorm takes no bare integer, and old releases do not look at an empty list.
std::optional<Shape> parameter_shape(Call& call) {
  const Json* listed = call.attrs().find("normalized_shape");
  if (listed != nullptr && listed->is_int()) {
    call.require(false, kShapeListed, message(call, "normalized_shape is {}; it must be a list", excerpt(*listed)));
    return std::nullopt;
  }
  if (listed == nullptr || *listed != Json(Json::Array{}) || release_has(call, "layer_norm_refuses_empty_shape")) {
    return normalized_shape(call);
  }
  call.warn(kShapeListed, message(call,
                                  "normalized_shape is empty, which later releases refuse; MindSpore {} is known "
                                  "to differ, and takes the scale's shape",
                                  release_name(call)));
  return call.input(1).shape;
}

void infer_layer_norm(Call& call) {
  expect_usable(call, {"normalized_shape", "begin_norm_axis", "begin_params_axis", "gamma_init", "beta_init", "epsilon",
                       "dtype"});
  expect_floats(call);
  warn_of_bad_epsilon(call, "epsilon");
  const std::optional<Shape> shape = parameter_shape(call);
  if (shape) expect_parameters(call, *shape);
  if (!expect_rank(call, 1, Arity::kAny)) return;
  const std::optional<size_t> first = layer_norm_axis(call, "begin_norm_axis");
  const std::optional<size_t> first_scaled = layer_norm_axis(call, "begin_params_axis");
  const Shape& data = data_shape(call);
  if (shape && first_scaled) {
    expect_shape(call, operands::axes_between(data, *first_scaled, data.size()), *shape, kTrailingShape,
                 "the data's shape from begin_params_axis on");
  }
  const Profile& chip = *call.target().chip;
  if (first && first_scaled && chip.traits.flag("layer_norm_needs_equal_axes")) {
    expect(call, *first == *first_scaled, kChipAxes,
           "begin_params_axis is axis {}; on {} it must be {}, like begin_norm_axis", *first_scaled, chip.name, *first);
  }
  warn_of_coarse_layer_norm(call);
  call.add_result(call.input(0));
}

// Off Ascend, only the statistics are wider than the data: MindSpore's CPU kernel rounds every other step.
void expand_layer_norm(Builder& b) {
  const Expr wide = widened_data(b);
  const size_t first = normalise_axis(b.attrs().integer("begin_norm_axis", -1), wide.rank());
  const Moments moments(wide, msconv::axes_between(first, wide.rank()));
  const Expr deviation = moments.deviation(b.attrs().number("epsilon", kLayerNormEpsilon));
  const DType stored = b.input(0).dtype();
  if (stored == wide.dtype() || b.on_aicore()) {
    return add_declared_result(moments.centred / deviation * narrowed_first(b, 1) + narrowed_first(b, 2));
  }
  const Expr normalised = (b.input(0) - cast(moments.mean, stored)) / cast(deviation, stored);
  add_declared_result(normalised * cast(b.input(1), stored) + cast(b.input(2), stored));
}

void infer_layer_norm_ext(Call& call) {
  expect_usable(call, {"normalized_shape", "eps", "elementwise_affine", "bias", "dtype"});
  expect_floats(call);
  warn_of_bad_epsilon(call, "eps");
  passes(call, [&] {
    const bool has_bias = call.attrs().flag("bias", true);
    const size_t count = !call.attrs().flag("elementwise_affine", true) ? 1 : has_bias ? 3 : 2;
    expect(call, call.input_count() == count, kParameterCount,
           "the count of inputs is {}; with these elementwise_affine and bias it must be {}", call.input_count(),
           count);
  });
  const std::optional<Shape> shape = normalized_shape(call);
  if (!shape) return;
  expect_parameters(call, *shape);
  if (!expect_rank(call, shape->size(), Arity::kAny)) return;
  const Shape& data = data_shape(call);
  expect_shape(call, operands::axes_between(data, data.size() - shape->size(), data.size()), *shape, kTrailingShape,
               "the end of the data's shape");
  call.add_result(call.input(0));
}

void expand_layer_norm_ext(Builder& b) {
  const Expr x = widened_data(b);
  const size_t first = x.rank() - b.attrs().integers("normalized_shape").size();
  Expr y = normalised_from(x, first, b.attrs().number("eps", kEpsilon));
  if (b.input_count() > 1) y = y * widened(b, 1);
  if (b.input_count() > 2) y = y + widened(b, 2);
  add_declared_result(y);
}

// Group and instance norms.

void infer_group_norm(Call& call) {
  expect_usable(call, {"num_groups", "num_channels", "eps", "affine", "gamma_init", "beta_init", "dtype"});
  expect_floats(call);
  expect_flags(call, {"affine"});
  warn_of_bad_epsilon(call, "eps");
  const bool is_by_steps = release_has(call, "group_norm_is_written_in_steps");
  const bool has_rank = is_by_steps ? expect_rank(call, 4, 4) : expect_rank(call, 2, Arity::kAny);
  const auto channels = expect_channels(call, "num_channels", has_rank ? std::optional<size_t>(1) : std::nullopt);
  const auto groups = positive_size(call, "num_groups");
  if (channels && groups) {
    expect(call, *channels % *groups == 0, kGroups, "num_groups is {}; it must divide num_channels, which is {}",
           *groups, *channels);
  }
  if (is_by_steps && call.input(0).dtype == DType::Float16) {
    call.warn(kWidens, message(call,
                               "the result is float16 like the data, but MindSpore {} is known to differ: with "
                               "float32 parameters it gives float32",
                               release_name(call)));
  }
  call.add_result(call.input(0));
}

void expand_group_norm(Builder& b) {
  const Expr x = widened_data(b);
  const Shape shape = x.shape();
  const int64_t groups = b.attrs().integer("num_groups");
  const Dim members =
      count_along(shape, msconv::axes_between(2, x.rank())) * (b.attrs().integer("num_channels") / groups);
  const Expr grouped = reshape(x, {shape[0], groups, b.size(members)});
  const Expr normalised = reshape(normalised_from(grouped, 2, b.attrs().number("eps", kEpsilon)), shape);
  add_declared_result(scaled_by_channel(normalised, 1, narrowed_first(b, 1), narrowed_first(b, 2)));
}

template <size_t kRankTaken>
void infer_instance_norm(Call& call) {
  expect_usable(call, {"num_features", "eps", "momentum", "affine", "gamma_init", "beta_init", "dtype"});
  expect_floats(call);
  expect_flags(call, {"affine"});
  expect_epsilon_and_momentum(call);
  const bool has_rank = expect_rank(call, kRankTaken, kRankTaken);
  expect_channels(call, "num_features", has_rank ? std::optional<size_t>(1) : std::nullopt);
  if (release_has(call, "instance_norm_constructor_fails")) {
    call.warn(kUnbuildable, message(call,
                                    "MindSpore {} is known to fail with an AttributeError when it constructs this "
                                    "layer",
                                    release_name(call)));
  }
  call.add_result(call.input(0));
}

void expand_instance_norm(Builder& b) {
  const Expr normalised = normalised_from(widened_data(b), 2, b.attrs().number("eps", kEpsilon));
  add_declared_result(scaled_by_channel(normalised, 1, widened(b, 1), widened(b, 2)));
}

// Batch norms.

size_t batch_norm_channel(const Call& call) {
  const std::string format = call.attrs().text("data_format", "NCHW");
  insist(call, format == "NCHW" || format == "NHWC", kFormat, "data_format is {}; it must be NCHW or NHWC",
         excerpt(format));
  return format == "NHWC" ? data_shape(call).size() - 1 : 1;
}

bool uses_batch_statistics(const Call& call) { return call.attrs().flag("use_batch_statistics", false); }

template <size_t kLeastRank, size_t kMostRank>
void infer_batch_norm(Call& call) {
  expect_usable(call, {"num_features", "eps", "momentum", "affine", "gamma_init", "beta_init", "moving_mean_init",
                       "moving_var_init", "use_batch_statistics", "data_format", "dtype"});
  expect_floats(call);
  expect_flags(call, {"affine"});
  expect_epsilon_and_momentum(call);
  std::optional<size_t> channel;
  if (expect_rank(call, kLeastRank, kMostRank)) passes(call, [&] { channel = batch_norm_channel(call); });
  expect_channels(call, "num_features", channel);
  if (channel && call.attrs().text("data_format", "") == "NHWC") {
    const Profile& chip = *call.target().chip;
    expect(call, kMostRank < 5, kFormat, "data_format is NHWC; for data of rank 5 it must be NCHW");
    expect(call, chip.traits.flag("batch_norm_layers_take_nhwc"), kChipFormat,
           "data_format is NHWC; on {} it must be NCHW", chip.name);
  }
  if (uses_batch_statistics(call) && channel) {
    const Dim values = count_along(data_shape(call), axes_except(*channel, data_shape(call).size()));
    expect(call, at_most(2, values), kOneValue, "the count of values in a channel is {}; it must be 2 or more", values);
    expect_writable(call, 3);
    expect_writable(call, 4);
    warn_of_biased_variance(call);
  }
  call.add_result(call.input(0));
}

// A kernel gets the weight of the new value, and finds that of the old one by itself.
void update_moving(Builder& b, size_t position, Expr statistic) {
  const Expr moving = b.input(position);
  const Expr weight = b.constant(1 - b.attrs().number("momentum", kBatchNormMomentum), statistic.dtype());
  const Expr updated = (1 - weight) * widened(b, position) + weight * reshape(statistic, moving.shape());
  assign(moving, cast(updated, moving.dtype()));
}

void expand_batch_norm(Builder& b) {
  const Expr x = widened_data(b);
  const size_t channel = batch_norm_channel(b.call());
  const double epsilon = b.attrs().number("eps", kEpsilon);
  if (!uses_batch_statistics(b.call())) {
    // Folded into one scale and one shift, whose radius also covers the textbook order.
    const Expr scale = widened(b, 1) / sqrt(widened(b, 4) + epsilon);
    return add_declared_result(scaled_by_channel(x, channel, scale, widened(b, 2) - widened(b, 3) * scale));
  }
  const Moments moments(x, axes_except(channel, x.rank()));
  add_declared_result(scaled_by_channel(moments.normalised(epsilon), channel, widened(b, 1), widened(b, 2)));
  update_moving(b, 3, moments.mean);
  update_moving(b, 4, moments.squares / (moments.count - 1));
}

const OpFamily kNorms{
    "normalisation",
    {
        layer("nn.LayerNorm", 3, infer_layer_norm, expand_layer_norm,
              "Normalises x over the axes from begin_norm_axis on, then applies gamma and beta."),
        layer("nn.LayerNormExt", {1, 3}, infer_layer_norm_ext, expand_layer_norm_ext,
              "Normalises x over its last axes, then applies the weight and the bias if it has them."),
        layer("nn.GroupNorm", 3, infer_group_norm, expand_group_norm,
              "Normalises each group of a sample's channels, then applies gamma and beta by channel."),
        layer("nn.InstanceNorm1d", 3, infer_instance_norm<3>, expand_instance_norm,
              "Normalises each channel of each sample in [N,C,L], then applies gamma and beta."),
        layer("nn.InstanceNorm2d", 3, infer_instance_norm<4>, expand_instance_norm,
              "Normalises each channel of each sample in [N,C,H,W], then applies gamma and beta."),
        layer("nn.InstanceNorm3d", 3, infer_instance_norm<5>, expand_instance_norm,
              "Normalises each channel of each sample in [N,C,D,H,W], then applies gamma and beta."),
        layer("nn.BatchNorm1d", 5, infer_batch_norm<2, 3>, expand_batch_norm,
              "Normalises each channel of [N,C] or [N,C,L], from x, gamma, beta, the moving mean and variance."),
        layer("nn.BatchNorm2d", 5, infer_batch_norm<4, 4>, expand_batch_norm,
              "Normalises each channel of [N,C,H,W], from x, gamma, beta, the moving mean and variance."),
        layer("nn.BatchNorm3d", 5, infer_batch_norm<5, 5>, expand_batch_norm,
              "Normalises each channel of [N,C,D,H,W], from x, gamma, beta, the moving mean and variance."),
    }};

}  // namespace

void warn_of_coarse_layer_norm(Call& call) {
  if (!may_run_on_cpu(call) || !release_has(call, "cpu_layer_norm_rounds_coarsely")) return;
  call.warn(kCoarse, message(call,
                             "the CPU kernel of MindSpore {} is known to differ: its rounding error is far larger "
                             "than that of later releases",
                             release_name(call)));
}

void warn_of_biased_variance(Call& call) {
  if (!may_run_on_cpu(call) || !release_has(call, "cpu_batch_norm_keeps_biased_variance")) return;
  call.warn(kBiased, message(call,
                             "the moving variance is updated with the unbiased variance, but the CPU kernel of "
                             "MindSpore {} is known to differ: it uses the biased one",
                             release_name(call)));
}

}  // namespace msconv::layers
