// Allow, which widens a radius and changes no value.
#include <algorithm>

#include "libref/ball/vector.h"
#include "libref/kernels/lowering.h"

namespace msref {
namespace {

class Allow final : public Elementwise {
 public:
  bool apply(std::span<const Tile> operands, TileBuffer& out) const override {
    const Tile& x = operands[0];
    const Tile& error = operands[1];
    if (!x.has_special && !error.has_special) {
      std::copy_n(x.mid, x.size, out.mid);
      for (size_t i = 0; i < x.size; ++i) out.radius[i] = x.radius[i] + (std::abs(error.mid[i]) + error.radius[i]);
      return vector::has_special({out.mid, out.radius, x.size}, x.limit);
    }
    bool has_special = false;
    for (size_t i = 0; i < x.size; ++i) {
      // NaN and the infinities stay exact.
      const double size = std::isfinite(x.mid[i]) ? std::abs(error.mid[i]) + error.radius[i] : 0;
      out.mid[i] = x.mid[i];
      out.radius[i] = std::isnan(size) ? kInfinity : x.radius[i] + size;
      has_special |= !(std::abs(out.mid[i]) + out.radius[i] < x.limit);
    }
    return has_special;
  }
};

void allow(Lowering& op) {
  if (op.terms().mode() != Mode::Reference) return op.add_result(op.input(0));
  op.add_result(op.terms().elementwise(std::make_unique<Allow>(), op.result_dtype(), {op.input(0), op.input(1)}));
}

const KernelFamily kAllowance{{"Allow", allow}};

}  // namespace
}  // namespace msref
