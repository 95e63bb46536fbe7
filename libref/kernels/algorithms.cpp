// AnyOf, whose ball covers those of several algorithms for one value.
#include <algorithm>

#include "libref/exec/storage.h"
#include "libref/kernels/lowering.h"

namespace msref {
namespace {

class Cover final : public Elementwise {
 public:
  explicit Cover(DType type) : type_(type) {}

  bool apply(std::span<const Tile> operands, TileBuffer& out) const override {
    const Tile first = operands[0];
    copy(first, 0, first.size, out.balls());
    for (const Tile other : operands.subspan(1)) {
      if (first.has_special || other.has_special) {
        for (size_t i = 0; i < first.size; ++i) out.radius[i] = std::max(out.radius[i], reach(first.mid[i], other[i]));
        continue;
      }
      for (size_t i = 0; i < first.size; ++i) {
        const double distance = std::abs(other.mid[i] - out.mid[i]) + other.radius[i];
        out.radius[i] = distance > out.radius[i] ? distance : out.radius[i];
      }
    }
    return tile_of(out.balls(), first.size, type_).has_special;
  }

 private:
  static double reach(double from, Ball other) {
    if (from == other.mid || (std::isnan(from) && std::isnan(other.mid))) return other.radius;
    return std::isfinite(from - other.mid) ? std::abs(from - other.mid) + other.radius : kInfinity;
  }

  DType type_;
};

void any_of(Lowering& op) {
  const bool is_held_back = op.attrs().has("lossy") && !op.attrs().flag("is_admitted", false);
  if (op.terms().mode() == Mode::Emulation || is_held_back) return op.add_result(op.input(0));
  std::vector<Term> operands;
  operands.reserve(op.input_count());
  for (size_t i = 0; i < op.input_count(); ++i) operands.push_back(op.input(i));
  op.add_result(op.terms().elementwise(std::make_unique<Cover>(op.result_dtype()), op.result_dtype(), operands));
}

const KernelFamily kAlgorithms{{"AnyOf", any_of}};

}  // namespace
}  // namespace msref
