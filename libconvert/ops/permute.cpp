#include "libconvert/ops/permute.h"

#include <numeric>

namespace msconv {
namespace {

Sizes present_order(Expr x) {
  Sizes order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace

Expr permuted(Expr x, const Sizes& order) {
  return order == present_order(x) ? x : x.builder().emit("Transpose", {x}, {{"perm", order}});
}

Expr swap_axes(Expr x, size_t a, size_t b) {
  Sizes order = present_order(x);
  std::swap(order[a], order[b]);
  return permuted(x, order);
}

}  // namespace msconv
