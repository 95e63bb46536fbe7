#include "libref/ball/function.h"

#include <algorithm>
#include <array>

namespace msref {
namespace {

// The points of a ball at which a function can be furthest from its value at the midpoint.
class Landmarks {
 public:
  explicit Landmarks(Ball ball) {
    if (ball.radius == 0) {
      points_[size_++] = ball.mid;
      return;
    }
    points_[size_++] = ball.low();
    points_[size_++] = ball.high();
    for (const double point : {-1.0, -0.0, 0.0, 1.0}) {
      if (ball.low() <= point && point <= ball.high()) points_[size_++] = point;
    }
  }

  const double* begin() const { return points_.data(); }
  const double* end() const { return points_.data() + size_; }

 private:
  std::array<double, 6> points_{};
  size_t size_ = 0;
};

// Zero between two NaNs or equal infinities, and infinite between any other pair that has one.
double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

double spread_of(const Function& function, Ball a, Ball b, double value) {
  if (a.radius == 0 && b.radius == 0) return 0;
  if (a.is_unbounded() || b.is_unbounded()) return kInfinity;
  if (function.spread != nullptr) {
    if (const auto spread = function.spread(a, b)) return *spread;
  }
  double spread = 0;
  for (const double x : Landmarks(a)) {
    for (const double y : Landmarks(b)) spread = std::max(spread, distance(function.value(x, y), value));
  }
  return spread;
}

class FloatFunction final : public Elementwise {
 public:
  FloatFunction(const Function& function, const Rounding& rounding) : function_(function), rounding_(rounding) {}

  bool apply(std::span<const Tile> operands, TileBuffer& out) const override {
    const Tile& a = operands.front();
    const Tile& b = operands.back();
    if (!vector::map(function_.fast, operands.data(), rounding_, out.balls()) && !a.has_special && !b.has_special) {
      return false;
    }
    const Tile result{out.mid, out.radius, a.size, rounding_.limit};
    bool has_special = false;
    for (size_t i = 0; i < a.size; ++i) {
      if (!result.is_special(i) && !a.is_special(i) && !b.is_special(i)) continue;
      out.balls().set(i, rounding_(enclose(function_, a.operand(i), operands.size() > 1 ? b.operand(i) : Ball{})));
      has_special |= result.is_special(i);
    }
    return has_special;
  }

  bool keeps_exact() const override { return !rounding_.rounds || rounding_.mode == Mode::Emulation; }
  bool is_identity() const override { return function_.fast == vector::Rule::Copy && !rounding_.rounds; }

 private:
  const Function& function_;
  Rounding rounding_;
};

class IntegerFunction final : public Elementwise {
 public:
  IntegerFunction(const Function& function, DType type) : function_(function), type_(type) {}

  bool apply(std::span<const Tile> operands, TileBuffer& out) const override {
    for (size_t i = 0; i < operands[0].size; ++i) {
      out.balls().set(i, evaluate(operands[0][i], operands.size() > 1 ? operands[1][i] : Ball{}));
    }
    return false;
  }

 private:
  Ball evaluate(Ball a, Ball b) const {
    const Integer x = integer_of(a.mid, type_);
    const Integer y = integer_of(b.mid, type_);
    const std::optional<Integer> value = function_.integer(x, y);
    if (!value) return {0, kInfinity};
    const double radius =
        a.radius + b.radius == 0 ? 0 : spread({static_cast<double>(x), a.radius}, {static_cast<double>(y), b.radius});
    if (function_.kind == Function::Kind::Predicate) return {*value != 0 ? 1.0 : 0.0, std::min(radius, 1.0)};
    return integer_ball(type_, *value, radius);
  }

  // Only an undecided cast or index makes an integer uncertain. The real function then bounds how far the result moves.
  double spread(Ball a, Ball b) const {
    constexpr double kExactIntegers = 0x1p53;
    const Ball real = enclose(function_, a, b);
    const bool is_exact = a.is_within(kExactIntegers) && b.is_within(kExactIntegers) && real.is_within(kExactIntegers);
    return is_exact ? std::ceil(real.radius) : kInfinity;
  }

  const Function& function_;
  DType type_;
};

}  // namespace

Ball enclose(const Function& function, Ball a, Ball b) {
  const double value = function.value(a.mid, b.mid);
  const double spread = spread_of(function, a, b, value);
  return {value, function.kind == Function::Kind::Predicate ? std::min(spread, 1.0) : spread};
}

std::unique_ptr<Elementwise> make_elementwise(const Function& function, DType operands, const Rounding& rounding) {
  if (is_integer(operands)) return std::make_unique<IntegerFunction>(function, operands);
  return std::make_unique<FloatFunction>(function, rounding);
}

}  // namespace msref
