#pragma once

#include <atomic>

#include "libconvert/tensor/narrow_float.h"
#include "libref/ball/accuracy.h"
#include "libref/ball/ball.h"

namespace msref {

// The reference widens a ball where a device rounds. Emulation rounds the midpoint and keeps radius 0.
enum class Mode { Reference, Emulation };

// What happened to the values of one node.
struct Events {
  std::atomic<bool> may_overflow = false;
  std::atomic<bool> saturated = false;  // The chip's mode replaced a NaN or an infinity.
};

// The last step of an operator: from the exact result and the spread of its operands to what a device may store.
struct Rounding {
  // For an operator that only picks or moves values.
  static Rounding none(DType type, Mode mode);
  static Rounding to(DType type, Tolerance tolerance, Mode mode, bool saturates = false, Events* events = nullptr);
  // To nearest, for a unit that keeps only some bits of a float32 operand.
  static Rounding to_fraction_bits(int bits, Mode mode);

  Ball operator()(Ball exact) const;

  // In place, on the first `count` elements. Returns whether a result may be special.
  bool apply(TileBuffer& buffer, size_t count) const;

  Mode mode = Mode::Reference;
  bool rounds = false;
  msconv::FloatFormat format = msconv::float_format(DType::Float64);
  double limit = kInfinity;
  double error_per_binade = 0;  // The allowed error, over the power of two below the result.
  double floor = 0;
  double error_cap = 0;      // The error is at most this many times the result.
  bool keeps_exact = false;  // An exact result that the type can hold is stored as it is.
  bool saturates = false;
  Events* events = nullptr;
};

}  // namespace msref
