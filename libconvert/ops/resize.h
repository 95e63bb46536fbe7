// The settings of the composite Resize, to which every dialect's resizing expands. They mean what ONNX's do.
#pragma once

#include <string>
#include <vector>

#include "libconvert/ir/graph.h"

namespace msconv {

// Each member is the attribute of that name. The lists have an entry for each of `axes`.
struct Resizing {
  Sizes axes;                  // Distinct, and not negative.
  Sizes sizes;                 // If empty, each length times its scale, rounded down.
  std::vector<double> scales;  // If empty, each size over its length.
  std::vector<double> roi;     // For tf_crop_and_resize: all starts, then all ends.

  std::string mode = "nearest";  // Or linear or cubic.
  // Or half_pixel_symmetric, pytorch_half_pixel, align_corners, asymmetric, tf_half_pixel_for_nn or tf_crop_and_resize.
  std::string coordinate_transformation_mode = "half_pixel";
  std::string nearest_mode = "round_prefer_floor";  // Or round_prefer_ceil, floor or ceil.
  double cubic_coeff_a = -0.75;
  double extrapolation_value = 0;
  bool exclude_outside = false;
  bool antialias = false;

  Shape resized(Shape shape) const;  // Throws RuleError.
  Attrs attrs() const;
};

// The reverse of Resizing::attrs, for a tensor of this rank. Throws RuleError.
Resizing resizing_of(const Attrs& attrs, size_t rank);

}  // namespace msconv
