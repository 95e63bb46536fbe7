#include "libconvert/ops/layers/pad_steps.h"

#include <algorithm>
#include <limits>

#include "libconvert/ops/formula.h"

namespace msconv::layers {
namespace {

constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

// Python's x[..., begin:end:step] along one axis. Bounds that count from the end suit symbolic sizes too.
Expr slice(Expr x, size_t axis, int64_t begin, int64_t end, int64_t step = 1) {
  const auto listed = [axis](int64_t for_earlier_axes, int64_t value) {
    Sizes list(axis, for_earlier_axes);
    list.push_back(value);
    return list;
  };
  return x.builder().emit("StridedSlice", {x},
                          {{"begin", listed(0, begin)}, {"end", listed(kToTheEnd, end)}, {"strides", listed(1, step)}});
}

Expr repeat(Expr x, size_t axis, int64_t times) {
  if (times == 1) return x;
  Sizes multiples(x.rank(), 1);
  multiples[axis] = times;
  return x.builder().emit("Tile", {x}, {{"multiples", multiples}});
}

Expr crop(Expr x, const Pads& pads) {
  for (size_t axis = 0; axis < pads.size(); ++axis) {
    const auto [before, after] = pads[axis];
    if (before < 0 || after < 0) x = slice(x, axis, std::max<int64_t>(-before, 0), after < 0 ? after : kToTheEnd);
  }
  return x;
}

Expr grow_with_number(Expr x, const Pads& pads, double fill) {
  Sizes head;
  Sizes tail;
  bool grows = false;
  for (const auto [before, after] : pads) {
    head.push_back(std::max<int64_t>(before, 0));
    tail.push_back(std::max<int64_t>(after, 0));
    grows = grows || before > 0 || after > 0;
  }
  return grows ? x.builder().emit("PadAkg", {x}, {{"head", head}, {"tail", tail}, {"pad_val", fill}}) : x;
}

enum class Side { Before, After };

// `make_border` gets the tensor so far, an axis, a side and a positive width.
template <typename MakeBorder>
Expr grow(Expr x, const Pads& pads, MakeBorder make_border) {
  for (size_t axis = pads.size(); axis-- > 0;) {
    std::vector<Expr> parts;
    if (pads[axis].before > 0) parts.push_back(make_border(x, axis, Side::Before, pads[axis].before));
    parts.push_back(x);
    if (pads[axis].after > 0) parts.push_back(make_border(x, axis, Side::After, pads[axis].after));
    if (parts.size() > 1) x = x.builder().emit("Concat", parts, {{"axis", static_cast<int64_t>(axis)}});
  }
  return x;
}

Expr outermost(Expr x, size_t axis, Side side, int64_t count) {
  return side == Side::Before ? slice(x, axis, 0, count) : slice(x, axis, -count, kToTheEnd);
}

Expr edge_border(Expr x, size_t axis, Side side, int64_t width) {
  return repeat(outermost(x, axis, side, 1), axis, width);
}

Expr wrapped_border(Expr x, size_t axis, Side side, int64_t width) {
  const int64_t turns = (width - 1) / x.builder().size(x.shape()[axis]) + 1;
  return outermost(repeat(x, axis, turns), axis, side == Side::Before ? Side::After : Side::Before, width);
}

// Leaves out the outermost `kSkipped` elements.
template <int64_t kSkipped>
Expr mirrored_border(Expr x, size_t axis, Side side, int64_t width) {
  if (side == Side::After) return slice(x, axis, -1 - kSkipped, -1 - kSkipped - width, -1);
  return slice(x, axis, width + kSkipped - 1, kSkipped == 0 ? -kToTheEnd : 0, -1);
}

}  // namespace

Expr pad_with_number(Expr x, const Pads& pads, double fill) { return crop(grow_with_number(x, pads, fill), pads); }

Expr pad_with_tensor(Expr x, const Pads& pads, Expr fill) {
  const auto filled = [fill](Expr data, size_t axis, Side /*side*/, int64_t width) {
    Shape shape = data.shape();
    shape[axis] = width;
    return broadcast_to(fill, shape);
  };
  return crop(grow(x, pads, filled), pads);
}

Expr pad_by_mask(Expr x, const Pads& pads, Expr fill) {
  const Expr mask = grow_with_number(broadcast_to(x.builder().constant(1, x.dtype()), x.shape()), pads, 0);
  return crop(mask * grow_with_number(x, pads, 0) + (1 - mask) * fill, pads);
}

Expr pad_from_data(Expr x, const Pads& pads, Border border) {
  if (border == Border::Wrap) return grow(crop(x, pads), pads, wrapped_border);
  if (border == Border::Edge) return crop(grow(x, pads, edge_border), pads);
  return crop(grow(x, pads, border == Border::Reflect ? mirrored_border<1> : mirrored_border<0>), pads);
}

}  // namespace msconv::layers
