#include "libconvert/ops/allowance.h"

#include "libconvert/ops/operands.h"
#include "libconvert/tensor/narrow_float.h"

namespace msconv {
namespace {

using namespace operands;

void infer_allow(Call& call) {
  shared_type(call, kFloats, 0, 2);
  expect_broadcasts_to(call, call.input(1).shape, call.input(0).shape);
  call.add_result(call.input(0));
}

const OpFamily kAllowance{
    "elementwise", {primitive("Allow", 2, infer_allow, "a, from which a device may stray by the size of b more.")}};

}  // namespace

Expr allowing(Expr x, const Operand& error) {
  Builder& b = x.builder();
  if (!is_for_running(b)) return x;
  const Expr size = error.tensor ? *error.tensor : b.constant(Tensor::from_doubles(x.dtype(), {}, {&error.number, 1}));
  return b.emit("Allow", {x, size});
}

double epsilon_of(DType dtype) { return float_format(dtype).epsilon; }

}  // namespace msconv
