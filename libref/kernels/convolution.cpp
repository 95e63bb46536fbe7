// Convolutions, as products with the matrix of all windows. That matrix is only a view of the padded data, which the
// product reads block by block.
#include "libconvert/ops/convolution.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "libref/kernels/elementwise.h"
#include "libref/kernels/lowering.h"
#include "libref/kernels/matrix_product.h"
#include "libref/kernels/movement.h"

namespace msref {
namespace {

using msconv::ConvAxis;
using msconv::Dim;

// Along one axis, tap k of window i lies at origin + i * stride + k * dilation. Outside the data it meets a zero.
struct Sweep {
  int64_t origin;
  int64_t stride;
  int64_t windows;
  int64_t dilation;  // May be negative.
  int64_t taps;
};

Sweep sweep_of(const ConvAxis& axis, int64_t windows, int64_t taps) {
  return {-axis.pad_before, axis.stride, windows, axis.dilation, taps};
}

// Some axes of a view.
struct Axes {
  Sizes sizes;
  Sizes strides;

  // A step that is never taken may be too long to multiply out.
  void add(int64_t size, int64_t distance, int64_t unit = 1) {
    sizes.push_back(size);
    strides.push_back(size > 1 ? distance * unit : 0);
  }
  void add(const Axes& inner) {
    sizes.insert(sizes.end(), inner.sizes.begin(), inner.sizes.end());
    strides.insert(strides.end(), inner.strides.begin(), inner.strides.end());
  }
  int64_t count() const { return msconv::element_count(sizes); }
};

// The windows over data whose spatial axes start at `first_axis`.
struct Windows {
  Windows(const Term& data, size_t first_axis, const std::vector<Sweep>& sweeps) {
    Sizes before(data.rank());
    Sizes after(data.rank());
    for (size_t axis = first_axis; const Sweep& sweep : sweeps) {
      const Dim reach = Dim(sweep.taps - 1) * sweep.dilation;
      const Dim end = Dim(sweep.windows - 1) * sweep.stride + sweep.origin + max(reach, 0) + 1;
      before[axis] = max(0 - (min(reach, 0) + sweep.origin), 0).size();
      after[axis] = max(end - data.shape[axis], 0).size();
      ++axis;
    }
    padded = pad(data, before, after, data.terms->filled(data.dtype(), 0));
    pitches = pitches_of(padded.shape);
    for (size_t axis = first_axis; const Sweep& sweep : sweeps) {
      offset += (before[axis] + sweep.origin) * pitches[axis];
      places.add(sweep.windows, sweep.stride, pitches[axis]);
      taps.add(sweep.taps, sweep.dilation, pitches[axis]);
      ++axis;
    }
  }

  Term view(const Axes& axes, const Sizes& shape) const {
    return reshape(padded.terms->view(padded, axes.sizes, axes.strides, offset), shape);
  }

  Term padded;
  Sizes pitches;
  int64_t offset = 0;
  Axes places;
  Axes taps;
};

std::optional<Term> bias_of(const Lowering& op) {
  // One that is left out has no elements.
  return op.input_count() > 2 && op.input(2).size() > 0 ? std::optional(op.input(2)) : std::nullopt;
}

// Of the node's [N, C, ...] data with [groups, M / groups, C / groups, taps...] weights. Gives [N, M, windows...].
Term correlate(const Lowering& op, const Term& weights, const std::vector<Sweep>& sweeps) {
  const Windows windows(op.input(0), 2, sweeps);
  const int64_t samples = op.input(0).shape[0];
  const int64_t groups = weights.shape[0];
  const int64_t rows = weights.shape[1];
  const int64_t channels = weights.shape[2];
  const int64_t depth = channels * windows.taps.count();
  const int64_t products = samples * groups;
  Axes axes;
  axes.add(products * channels, windows.pitches[1]);
  axes.add(windows.taps);
  axes.add(windows.places);

  const auto for_each_sample = [&](const Term& x, int64_t width) {
    return reshape(broadcast(reshape(x, {x.size()}), {samples, x.size()}), {products, rows, width});
  };
  Product product{.a = for_each_sample(weights, depth),
                  .b = windows.view(axes, {products, depth, windows.places.count()}),
                  .result = op.result_dtype(),
                  .fraction_bits = op.terms().numerics().convolution_fraction_bits,
                  .has_bias_by_row = true};
  if (const std::optional<Term> bias = bias_of(op)) product.bias = for_each_sample(*bias, 1);
  Sizes shape{samples, groups * rows};
  shape.insert(shape.end(), windows.places.sizes.begin(), windows.places.sizes.end());
  return reshape(multiply(product), shape);
}

// The first axis becomes [groups, the rest of it].
Term in_groups(const Term& weights, int64_t groups) {
  Sizes shape = weights.shape;
  shape[0] /= groups;
  shape.insert(shape.begin(), groups);
  return reshape(weights, shape);
}

// Gives the result at once if it has no elements.
bool gave_empty_result(Lowering& op) {
  const bool is_empty = msconv::element_count(op.result_shape()) == 0;
  if (is_empty) op.add_result(op.terms().filled(op.result_dtype(), 0, op.result_shape()));
  return is_empty;
}

void convolve(Lowering& op) {
  if (gave_empty_result(op)) return;
  const Term& weights = op.input(1);
  const Sizes result = op.result_shape();
  const msconv::Convolution convolution = msconv::convolution_of(op.attrs(), weights.rank() - 2);
  std::vector<Sweep> sweeps;
  for (size_t axis = 2; axis < weights.rank(); ++axis) {
    sweeps.push_back(sweep_of(convolution.axes[axis - 2], result[axis], weights.shape[axis]));
  }
  op.add_result(correlate(op, in_groups(weights, convolution.groups), sweeps));
}

// With the channels last, the windows are the rows of the left matrix, so that they too are read in runs.
void convolve_nhwc(Lowering& op) {
  if (gave_empty_result(op)) return;
  const auto [height, width, groups] = conv_geometry(op.attrs());
  const Sizes& taps = op.input(1).shape;
  const Sizes result = op.result_shape();
  const Windows windows(op.input(0), 1, {sweep_of(height, result[1], taps[1]), sweep_of(width, result[2], taps[2])});
  Axes axes;
  axes.add(groups, taps[3]);
  axes.add(result[0], windows.pitches[0]);
  axes.add(windows.places);
  axes.add(windows.taps);
  axes.add(taps[3], 1);
  const int64_t depth = count_between(taps, 1, 4);
  const Term by_group = multiply({.a = windows.view(axes, {groups, count_between(result, 0, 3), depth}),
                                  .b = reshape(op.input(1), {groups, taps[0] / groups, depth}),
                                  .transposes = {false, true},
                                  .result = op.result_dtype(),
                                  .fraction_bits = op.terms().numerics().convolution_fraction_bits});
  op.add_result(transpose(by_group, {1, 0, 2}));
}

// Results that lie a multiple of the stride apart, a phase, meet the same taps. So each phase is a plain convolution
// with those taps alone, and no zero is ever put between the data.
class TransposedConvolution {
 public:
  explicit TransposedConvolution(const Lowering& op)
      : op_(op),
        result_(op.result_shape()),
        convolution_(msconv::transposed_convolution_of(op.attrs(), result_.size() - 2)) {}

  Term result() const {
    const Term weights = in_groups(op_.input(1), convolution_.groups);
    std::vector<size_t> order(weights.rank());
    std::iota(order.begin(), order.end(), size_t{0});
    std::swap(order[1], order[2]);
    return interleaved(transpose(weights, order), {});
  }

 private:
  // `sweeps` has chosen a phase of each of the first spatial axes. The result is whole along the others.
  Term interleaved(const Term& weights, const std::vector<Sweep>& sweeps) const {
    if (sweeps.size() == convolution_.axes.size()) return correlate(op_, weights, sweeps);
    const ConvAxis& along = convolution_.axes[sweeps.size()];
    const size_t axis = sweeps.size() + 2;
    const int64_t phases = std::min(along.stride, result_[axis]);
    const int64_t windows = (result_[axis] - 1) / phases + 1;
    const int64_t common = std::gcd(along.stride, along.dilation);
    const int64_t tap_step = along.stride / common;
    const int64_t taps = weights.shape[axis + 1];

    Sizes shape = result_;
    for (size_t i = 0; i < sweeps.size(); ++i) shape[i + 2] = sweeps[i].windows;
    const auto phases_shape = [&](int64_t count) {
      return Sizes{shape[0], shape[1], count_between(shape, 2, axis) * windows, count,
                   count_between(shape, axis + 1, shape.size())};
    };
    std::map<int64_t, Term> reached;
    for (int64_t first_tap = 0; first_tap < std::min(tap_step, taps); ++first_tap) {
      // Where this tap puts the first element of the data.
      const Dim place = Dim(first_tap) * along.dilation - along.pad_before;
      const Dim delay = floor_div(place, along.stride);
      const int64_t phase = (place - delay * along.stride).size();
      if (phase >= phases) continue;
      const int64_t count = (taps - first_tap - 1) / tap_step + 1;
      std::vector<Sweep> chosen = sweeps;
      chosen.push_back({(0 - delay).size(), 1, windows, -along.dilation / common, count});
      const Term own_taps = slice(weights, axis + 1, {first_tap, tap_step, count});
      reached[phase] = reshape(interleaved(own_taps, chosen), phases_shape(1));
    }

    std::vector<Term> parts;
    int64_t next = 0;
    for (const auto& [phase, part] : reached) {
      parts.insert(parts.end(), {bias_alone(phases_shape(phase - next)), part});
      next = phase + 1;
    }
    parts.push_back(bias_alone(phases_shape(phases - next)));
    const Term whole = concat(parts, 3);
    Sizes uncropped = shape;
    uncropped[axis] = windows * phases;
    return crop(reshape(whole, uncropped), shape);
  }

  Term bias_alone(const Sizes& shape) const {
    const std::optional<Term> bias = bias_of(op_);
    if (!bias) return op_.terms().filled(op_.result_dtype(), 0, shape);
    return broadcast(reshape(cast(*bias, op_.result_dtype()), {shape[1], 1, 1, 1}), shape);
  }

  const Lowering& op_;
  Sizes result_;
  msconv::Convolution convolution_;
};

void convolve_transposed(Lowering& op) {
  if (!gave_empty_result(op)) op.add_result(TransposedConvolution(op).result());
}

const KernelFamily kConvolution{
    {"Conv", convolve},
    {"ConvTranspose", convolve_transposed},
    {"Conv2D", convolve_nhwc},
};

}  // namespace
}  // namespace msref
