#include "libref/numerics.h"

namespace msref {

Numerics Numerics::of(const msconv::Profile& chip, Accuracy accuracy) {
  return {
      .accuracy = std::move(accuracy),
      .saturates_float16 = chip.traits.flag("saturates_float16", false),
      .matmul_fraction_bits = static_cast<int>(chip.traits.integer("matmul_fraction_bits", 23)),
      .convolution_fraction_bits = static_cast<int>(chip.traits.integer("convolution_fraction_bits", 23)),
  };
}

}  // namespace msref
