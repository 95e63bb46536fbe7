#include <algorithm>

#include "libref/kernels/elementwise.h"

namespace msref {
namespace {

class FromInteger final : public Elementwise {
 public:
  FromInteger(DType from, DType to, const Rounding& rounding) : from_(from), to_(to), rounding_(rounding) {}

  bool apply(std::span<const Tile> operands, TileBuffer& out) const override {
    const Tile& x = operands[0];
    for (size_t i = 0; i < x.size; ++i) {
      const Integer value = integer_of(x.mid[i], from_);
      out.balls().set(i, is_integer(to_) ? integer_ball(to_, value, x.radius[i]) : as_float(value, x.radius[i]));
    }
    return !is_integer(to_) && rounding_.apply(out, x.size);
  }

 private:
  static Ball as_float(Integer value, double radius) {
    const auto nearest = static_cast<double>(value);
    if (std::abs(nearest) < 0x1p53) return {nearest, radius};
    return {nearest, radius + std::abs(static_cast<double>(value - static_cast<Integer>(nearest)))};
  }

  DType from_;
  DType to_;
  Rounding rounding_;
};

class FloatToInteger final : public Elementwise {
 public:
  FloatToInteger(DType to, Mode mode)
      : to_(to),
        mode_(mode),
        lowest_(static_cast<double>(lowest_of(to))),
        beyond_(static_cast<double>(highest_of(to) + 1)) {}

  bool apply(std::span<const Tile> operands, TileBuffer& out) const override {
    for (size_t i = 0; i < operands[0].size; ++i) out.balls().set(i, convert(operands[0].operand(i)));
    return false;
  }

 private:
  // Where C leaves the result undefined, the midpoint is the nearest integer of the type, or 0 for NaN.
  Ball convert(Ball x) const {
    const double whole = std::isnan(x.mid) ? 0 : std::clamp(std::trunc(x.mid), lowest_, beyond_);
    const double bits = wrap_to(to_, std::min(static_cast<Integer>(whole), highest_of(to_)));
    if (mode_ == Mode::Emulation) return {bits, 0};
    const double low = std::trunc(x.low());
    const double high = std::trunc(x.high());
    return {bits, low >= lowest_ && high < beyond_ ? std::max(high - whole, whole - low) : kInfinity};
  }

  DType to_;
  Mode mode_;
  double lowest_;
  double beyond_;
};

}  // namespace

Term cast(const Term& x, DType type) {
  Terms& terms = *x.terms;
  const DType from = x.dtype();
  if (from == type) return x;
  if (type == DType::Bool) return msref::apply(functions::kNotEqual, {x, terms.filled(from, 0)});

  const Rounding unrounded = Rounding::none(type, terms.mode());
  const bool always_fits = size_of(type) > size_of(from);
  const Rounding rounding = always_fits ? unrounded : terms.rounding("Cast", type);
  if (is_integer(from)) return terms.elementwise(std::make_unique<FromInteger>(from, type, rounding), type, {x});
  if (is_integer(type)) return terms.elementwise(std::make_unique<FloatToInteger>(type, terms.mode()), type, {x});
  const Term converted = terms.elementwise(make_elementwise(functions::kIdentity, from, rounding), type, {x});
  return always_fits ? converted : terms.flushed(converted);
}

}  // namespace msref
