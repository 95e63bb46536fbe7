#pragma once

#include <string>

#include "libconvert/profiles/profile.h"
#include "libref/ball/accuracy.h"

namespace msref {

// How a device computes: what the reference must allow for, and what emulation imitates.
struct Numerics {
  Accuracy accuracy = Accuracy::load("default");
  bool saturates_float16 = false;  // Overflow gives the largest finite value, and NaN gives 0.
  // The fraction bits that the matrix unit keeps of a float32 operand; 11 is HF32.
  int matmul_fraction_bits = 23;
  int convolution_fraction_bits = 23;

  // Reads the chip traits of the same names.
  static Numerics of(const msconv::Profile& chip, Accuracy accuracy);
};

}  // namespace msref
