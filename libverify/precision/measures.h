// What a narrow type does to one tensor, and how far one tensor is from another.
#pragma once

#include <cstdint>

#include "libconvert/tensor/tensor.h"

namespace msverify::precision {

// A value below this is taken for an attention mask, which works as well if it is any other huge negative number.
inline constexpr double kMaskLevel = -1e8;

// Of the finite elements of a tensor, held against a narrow type. All zero for a tensor that is not float.
struct RangeUse {
  double extreme = 0;  // The element of the largest magnitude.
  int64_t overflowing = 0;
  int64_t masking = 0;    // Those of them that are below kMaskLevel.
  int64_t subnormal = 0;  // Not zero, and below the smallest normal number.
  int64_t vanishing = 0;  // Those of them that round to zero.
  double smallest = 0;    // The one of them with the least magnitude.
  int64_t nans = 0;
  int64_t infinities = 0;
};

RangeUse range_use(const msconv::Tensor& tensor, msconv::DType narrow);

// Rounds a float tensor to another float type. If `saturates`, an overflow gives the largest finite value.
msconv::Tensor converted(const msconv::Tensor& tensor, msconv::DType type, bool saturates = false);

// As float64, with the elements that are subnormal in `narrow` rounded as it would, and all others as they are.
msconv::Tensor with_underflow(const msconv::Tensor& tensor, msconv::DType narrow, bool flushes);

// The largest error of an element, over its exact magnitude or the tensor's root mean square, whichever is more. It is
// infinite if a finite element is lost; those whose exact value is not finite are left out. For integers and bools it
// is the share of elements that differ, and for floats that are all whole numbers the lesser of the two.
//
// If `allows_masks`, an element below kMaskLevel is left out too, provided that it stays hugely negative.
double scaled_error(const msconv::Tensor& exact, const msconv::Tensor& actual, bool allows_masks = false);

// Whether some element that is about `value` in `exact` is zero in `actual`.
bool loses_value(const msconv::Tensor& exact, const msconv::Tensor& actual, double value);

}  // namespace msverify::precision
