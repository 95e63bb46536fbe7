// The geometry of Conv and ConvTranspose, which shape inference, libref and the writers of models share.
//
// Both take x [N, C, spatial...] with 1 to 3 spatial axes, weights, and an optional bias [M] for M result channels.
// Conv's weights are [M, C / groups, taps...] and ConvTranspose's [C, M / groups, taps...].
//
//   strides, dilations   One for each spatial axis; 1 by default.
//   pads                 All begins, then all ends; 0 by default. ConvTranspose crops its result by them, and a
//                        negative one adds to it.
//   output_padding       ConvTranspose only: what is added to the end of each axis of the result; 0 by default.
//   groups               1 by default.
#pragma once

#include <vector>

#include "libconvert/ops/geometry.h"

namespace msconv {

struct Convolution {
  std::vector<ConvAxis> axes;
  Sizes output_padding;
  int64_t groups = 1;
};

// These throw RuleError.
Convolution convolution_of(const Attrs& attrs, size_t spatial_rank);
Convolution transposed_convolution_of(const Attrs& attrs, size_t spatial_rank);

Attrs attributes_of(const Convolution& convolution);  // With `output_padding` only if that is not empty.

// From a window's first tap to its last, both included.
inline Dim window_span(const Dim& taps, const ConvAxis& axis) { return (taps - 1) * axis.dilation + 1; }

}  // namespace msconv
