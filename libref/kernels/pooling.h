// What the pooling kernels share.
#pragma once

#include "libconvert/ops/pooling/windows.h"
#include "libref/ball/rounding.h"
#include "libref/kernels/term.h"

namespace msref {

// A tensor as [outer, plane, inner].
class Planes {
 public:
  Planes(const Sizes& shape, size_t first_axis, size_t axes);

  int64_t count() const { return outer_ * inner_; }
  int64_t inner() const { return inner_; }
  const Sizes& sizes() const { return sizes_; }

  // To [outer * inner, plane] and back, for any tensor that differs from this one only in its plane.
  Term split(const Term& x) const;
  Term merge(const Term& planes) const;

 private:
  int64_t outer_;
  int64_t inner_;
  Sizes sizes_;
};

// Multiplies by scale / divisor and rounds. The radius allows for a division, for a factor that was first rounded to
// the type, and for a sum that was.
class Weighting {
 public:
  Weighting(const Terms& terms, DType type, double scale);
  Ball operator()(Ball x, double divisor) const;

  double relative_error() const { return relative_error_; }
  const Rounding& rounding() const { return rounding_; }

 private:
  double scale_;
  double relative_error_;
  Rounding rounding_;
};

// For [planes, cells] and an index for each window: [planes, windows].
Term argmax_in_planes(const Term& planes, const msconv::pooling::WindowGrid& grid);

}  // namespace msref
